//! The agent's questions. Each gets exactly one answer, and no policy gives it.

use serde_json::Value;

use super::{Caller, Machine, Reply, approvals::find_waiting};
use crate::model::{
    EventKind, Question, Response, Result, limits,
    record::{Announcement, Order, PendingQuestion},
};

impl Machine {
    pub(super) fn on_questioned(&mut self, request: String, form: Value, mut question: Question) {
        self.session.counts.questions += 1;
        question.id = self.session.counts.questions.to_string();
        let (id, index) = (question.id.clone(), self.session.questions.len());
        self.tell(EventKind::QuestionAsked(question.clone()));
        self.session.questions.push(PendingQuestion { question, request, form });
        if self.is_turn_ending() {
            self.settle_question(index, Response::cancel(), "cancel");
        } else if index >= limits::PENDING_QUESTIONS {
            let message =
                format!("{index} questions are waiting already, so this one is cancelled");
            self.tell(EventKind::notice("too_many_questions", message));
            self.settle_question(index, Response::cancel(), "cancel");
        } else {
            self.announce(self.delivered_turn(), |news| Announcement {
                question: Some(id),
                ..news
            });
        }
    }

    pub(super) fn respond(
        &mut self,
        caller: Caller,
        id: Option<String>,
        response: Response,
    ) -> Result<()> {
        let waiting = &self.session.questions;
        let ids: Vec<_> = waiting.iter().map(|pending| &*pending.question.id).collect();
        let index = find_waiting("question", id.as_deref(), &ids, self.session.counts.questions)?;
        self.check_can_answer()?;
        let question = &waiting[index].question;
        let (id, response) = (question.id.clone(), question.check(response)?);
        self.settle_question(index, response, "person");
        self.reply(caller, Ok(Reply::Responded(id)));
        Ok(())
    }

    pub(super) fn on_fulfilled(&mut self, form: &Value) {
        if let Some(index) = self.session.questions.iter().position(|it| it.form == *form) {
            self.settle_question(index, Response::default(), "agent");
        }
    }

    pub(super) fn withdraw_question(&mut self, request: &str) {
        if let Some(index) = self.session.questions.iter().position(|it| it.request == request) {
            self.settle_question(index, Response::cancel(), "cancel");
        }
    }

    pub(super) fn cancel_questions(&mut self) {
        while !self.session.questions.is_empty() {
            self.settle_question(0, Response::cancel(), "cancel");
        }
    }

    fn settle_question(&mut self, index: usize, response: Response, by: &str) {
        let PendingQuestion { question, request, form } = self.session.questions.remove(index);
        let (action, content) =
            (response.action, question.without_secrets(response.content.clone()));
        self.order(Order::Respond { request, form, response });
        self.tell(EventKind::QuestionAnswered { id: question.id, action, content, by: by.into() });
    }
}

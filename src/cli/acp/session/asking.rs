//! Putting approvals and questions to the editor. One that the editor does not settle stays for
//! another client to answer.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Input, Open};
use crate::{
    cli::acp::updates,
    model::{Code, Response, ResponseAction, Result},
};

/// Begins the last part of a request's id if it is about a question, and not an approval.
const QUESTION: &str = "q";

/// The session that an editor's response is for, and what it says. The id of our request tells
/// what it is about, which spares a table of them.
pub fn read_response(id: &Value, result: Value) -> Option<(&str, Input)> {
    let (session, about) = id.as_str()?.split_once('/')?;
    let Some(question) = about.strip_prefix(QUESTION) else {
        let option = result["outcome"]["optionId"].as_str()?.to_owned();
        return Some((session, Input::Answer { approval: about.to_owned(), option }));
    };
    let response = match ResponseAction::deserialize(&result["action"]).ok()? {
        ResponseAction::Accept => {
            Response::accept(result["content"].as_object().cloned().unwrap_or_default())
        }
        ResponseAction::Decline => Response::decline(),
        _ => Response::cancel(),
    };
    Some((session, Input::Respond { question: question.to_owned(), response }))
}

impl Open {
    fn approval_id(&self, approval: &str) -> String {
        format!("{}/{approval}", self.name)
    }

    fn question_id(&self, question: &str) -> String {
        format!("{}/{QUESTION}{question}", self.name)
    }

    pub(super) async fn ask_approval(&mut self, approval: &str) {
        let Some(approval) = self.session.pending.iter().find(|it| it.id == approval) else {
            return;
        };
        let params = updates::permission_request(&self.name, approval);
        self.ask(self.approval_id(&approval.id), "session/request_permission", params).await;
    }

    pub(super) async fn ask_question(&mut self, question: &str) {
        let Some(question) = self.session.questions.iter().find(|it| it.id == question) else {
            return;
        };
        let (id, editor) = (self.question_id(&question.id), self.face.editor.get());
        if if question.url.is_some() { editor.links } else { editor.forms } {
            let params = updates::elicitation(&self.name, &id, question);
            return self.ask(id, "elicitation/create", params).await;
        }
        self.say_where_to_answer(&question.id.clone()).await;
    }

    /// The turn waits, so this must be seen even by an editor that takes no notices.
    async fn say_where_to_answer(&mut self, question: &str) {
        let Some(question) = self.session.questions.iter().find(|it| it.id == question) else {
            return;
        };
        let (summary, name) = (question.summary(), &self.session.name);
        let text = format!(
            "\n\n{summary}\n\nAnswer with `hostler answer {name}`, or in the dashboard.\n\n"
        );
        self.show(&crate::model::EventKind::Text { text }).await;
    }

    async fn ask(&mut self, id: String, method: &str, params: Value) {
        if !self.asked.contains(&id) {
            self.face.peer.ask(&id, method, params).await;
            self.asked.push(id);
        }
    }

    pub(super) async fn withdraw_approval(&mut self, approval: &str) {
        self.withdraw(self.approval_id(approval)).await;
    }

    pub(super) async fn withdraw_question(&mut self, question: &str) {
        self.withdraw(self.question_id(question)).await;
    }

    async fn withdraw(&mut self, id: String) {
        if self.asked.extract_if(.., |asked| *asked == id).count() > 0 {
            self.face.peer.notify("$/cancel_request", json!({"requestId": id})).await;
        }
    }

    pub(super) async fn answer(&mut self, approval: &str, option: String) -> Result<()> {
        let id = self.approval_id(approval);
        self.asked.retain(|asked| *asked != id);
        let call = self.call(Method::POST, &["approvals", approval]);
        self.face.client.call::<Value>(call.body(json!({"option": option}))).await.map(drop)
    }

    pub(super) async fn respond(&mut self, question: &str, response: Response) -> Result<()> {
        let id = self.question_id(question);
        self.asked.retain(|asked| *asked != id);
        // An editor dismisses a form when it closes too, and the question must outlive that.
        if response.action == ResponseAction::Cancel {
            self.say_where_to_answer(question).await;
            return Ok(());
        }
        let call = self.call(Method::POST, &["questions", question]);
        let sent = self.face.client.call::<Value>(call.body(json!(response))).await.map(drop);
        if sent.as_ref().is_err_and(|error| error.code == Code::InvalidRequest) {
            self.say_where_to_answer(question).await;
        }
        sent
    }
}

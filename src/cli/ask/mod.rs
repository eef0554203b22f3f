//! Asking the person at the terminal about an approval, or putting an agent's question to them.

pub mod form;

use std::io::IsTerminal;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use self::form::Form;
use super::{
    client::{Call, Client},
    exit::{CANCELLED, Outcome},
    interrupts::Interrupts,
    view::{self, Output},
};
use crate::{
    model::{Approval, Code, Error, EventKind, OptionKind, Response, Result, Session},
    os::console::{self, RawMode},
};

/// What a session that waits for a person leaves the user with, if it cannot ask them. A host is
/// asked about only where one `can_ask`, since the work goes on without an answer.
pub fn needs_person(session: &Session, can_ask: bool) -> Option<Error> {
    let (name, mut approvals) = (&session.name, session.pending.iter());
    let approval = approvals.find(|approval| can_ask || approval.host.is_none());
    let (message, hint) = match (approval, session.questions.first()) {
        (Some(Approval { id, tool, .. }), _) => (
            format!("`{name}` asks for permission: {}", tool.title),
            format!("`hostler approve {name} {id}` or `hostler deny {name} {id}`"),
        ),
        (None, Some(question)) => (
            format!("`{name}` has a question: {}", question.summary()),
            format!("`hostler answer {name}` shows it and answers it"),
        ),
        (None, None) => return None,
    };
    Some(
        Error::new(Code::NeedsPerson, message)
            .with_hint(format!("{hint}, then `hostler wait {name}`")),
    )
}

/// Runs a command that may ask. Ctrl-C unwinds it, which turns the echo back on after a secret.
pub async fn interruptible(out: &Output, command: impl Future<Output = Outcome>) -> Outcome {
    if !Asker::can_ask(out) {
        return command.await;
    }
    let mut interrupts = Interrupts::catch()?;
    tokio::select! {
        outcome = command => outcome,
        () = interrupts.next() => Ok(CANCELLED),
    }
}

/// Fails with `cancelled` unless the user says yes.
pub async fn confirm(out: &Output, question: &str) -> Result<()> {
    out.aside(&format!("{question} [y/N] "));
    // On a thread, so that Ctrl-C is seen meanwhile.
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok()).await;
    match line.ok().flatten().unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::new(Code::Cancelled, "nothing was changed")),
    }
}

pub fn approval_call(session: &Session, request: &str, body: Value) -> Call {
    Call::on(Method::POST, session.id.as_str(), &["approvals", request]).body(body)
}

pub fn question_call(session: &Session, question: &str, response: &Response) -> Call {
    Call::on(Method::POST, session.id.as_str(), &["questions", question]).body(json!(response))
}

/// Whether the event changes what waits for a person.
pub fn concerns_person(event: &EventKind) -> bool {
    matches!(
        event,
        EventKind::ApprovalRequested(_)
            | EventKind::ApprovalAnswered { .. }
            | EventKind::QuestionAsked(_)
            | EventKind::QuestionAnswered { .. }
    )
}

enum Asking {
    Approval(Box<Approval>),
    Question(Box<Form>),
}

/// What the person has said, for the approval or the question with this id.
pub enum Said {
    Option(String, String),
    Response(String, Response),
}

#[derive(Default)]
pub struct Asker {
    /// What is on the screen.
    asking: Option<Asking>,
    /// A read of the terminal cannot be given up, so the next question takes it over.
    reading: Option<JoinHandle<Option<String>>>,
    /// While a secret is typed.
    hidden: Option<RawMode>,
}

impl Asker {
    pub fn can_ask(out: &Output) -> bool {
        let is_terminal = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        !out.json && is_terminal && !console::is_in_background()
    }

    pub fn is_asking(&self) -> bool {
        self.asking.is_some()
    }

    pub fn stop(&mut self) {
        (self.asking, self.hidden) = (None, None);
    }

    /// Takes what an event has settled off the screen, and out of `session`.
    pub fn on_event(&mut self, event: &EventKind, session: &mut Session, out: &Output) {
        let is_settled = match (event, &self.asking) {
            (EventKind::ApprovalAnswered { id, .. }, asking) => {
                session.pending.retain(|approval| approval.id != *id);
                matches!(asking, Some(Asking::Approval(approval)) if approval.id == *id)
            }
            (EventKind::QuestionAnswered { id, .. }, asking) => {
                session.questions.retain(|question| question.id != *id);
                matches!(asking, Some(Asking::Question(form)) if form.question.id == *id)
            }
            _ => false,
        };
        if is_settled {
            self.stop();
            out.aside("\n");
        }
    }

    /// Shows the first thing that waits for a person, if any does.
    pub fn ask(&mut self, session: &Session, out: &Output) {
        let palette = out.aside_palette;
        let (shown, asking) = match (session.pending.first(), session.questions.first()) {
            (Some(it), _) => {
                (view::tool::request(&it.tool, palette), Asking::Approval(it.clone().into()))
            }
            (None, Some(it)) => (
                view::question::heading(it, palette),
                Asking::Question(Form::new(it.clone()).into()),
            ),
            (None, None) => return,
        };
        // What was typed before the question is no answer to it.
        self.reading.take_if(|reading| reading.is_finished());
        console::discard_typed();
        out.aside(&shown);
        self.asking = Some(asking);
        self.prompt(out);
    }

    fn prompt(&mut self, out: &Output) {
        self.hidden = None;
        match &self.asking {
            Some(Asking::Approval(approval)) => out.aside(&approval_prompt(approval, out)),
            Some(Asking::Question(form)) => {
                self.hidden = form.is_secret().then(RawMode::without_echo).and_then(Result::ok);
                out.aside(&form.prompt(out.aside_palette));
            }
            None => {}
        }
    }

    /// What the person says; none at the end of input. It never returns while nothing is asked,
    /// and nothing is lost if it is dropped.
    pub async fn said(&mut self, out: &Output) -> Option<Said> {
        loop {
            let Some(asking) = &mut self.asking else { return std::future::pending().await };
            let read = || std::io::stdin().lines().next()?.ok();
            let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read)).await;
            self.reading = None;
            let Ok(Some(line)) = line else {
                self.stop();
                return None;
            };
            let said = match asking {
                Asking::Approval(approval) => chosen(approval, line.trim())
                    .map(|option| Said::Option(approval.id.clone(), option)),
                Asking::Question(form) => {
                    let response = form.take(line.trim()).unwrap_or_else(|error| {
                        out.aside(&format!("  {}\n", view::plain(&error.message)));
                        None
                    });
                    response.map(|response| Said::Response(form.question.id.clone(), response))
                }
            };
            if said.is_some() {
                self.stop();
                return said;
            }
            self.prompt(out);
        }
    }
}

impl Said {
    /// Someone else may have answered first, which is no failure.
    pub async fn send(self, client: &Client, session: &mut Session) -> Result<()> {
        let call = match self {
            Self::Option(id, option) => {
                session.pending.retain(|approval| approval.id != id);
                approval_call(session, &id, json!({"option": option}))
            }
            Self::Response(id, response) => {
                session.questions.retain(|question| question.id != id);
                question_call(session, &id, &response)
            }
        };
        match client.call::<Value>(call).await {
            Err(error) if error.code != Code::AlreadyAnswered => Err(error),
            _ => Ok(()),
        }
    }
}

/// Whether `y`, `a` and `n` cannot say which of the options is meant.
fn has_several_of_a_kind(approval: &Approval) -> bool {
    approval.options.iter().any(|option| approval.option(&[option.kind]) != Some(option))
}

fn approval_prompt(approval: &Approval, out: &Output) -> String {
    let name = |option: &crate::model::ApprovalOption| view::one_line(&option.name, 80);
    let numbered = approval.options.iter().enumerate().filter(|_| has_several_of_a_kind(approval));
    let numbered: String =
        numbered.map(|(index, it)| format!("  [{}] {}\n", index + 1, name(it))).collect();
    let always =
        approval.option(&[OptionKind::AllowAlways]).map(|it| format!("  [a] {}", name(it)));
    let allow = out.aside_palette.bold("Allow?");
    format!("{numbered}  {allow} [y] yes{}  [n] no: ", always.unwrap_or_default())
}

/// The id of the option that was typed, or the kind of a refusal, which needs no option.
fn chosen(approval: &Approval, typed: &str) -> Option<String> {
    let option = match typed.to_lowercase().as_str() {
        "y" | "yes" => approval.option(&[OptionKind::AllowOnce]),
        "a" | "always" => approval.option(&[OptionKind::AllowAlways]),
        "n" | "no" => return Some("reject_once".into()),
        number if has_several_of_a_kind(approval) => {
            approval.options.get(number.parse::<usize>().ok()?.checked_sub(1)?)
        }
        _ => None,
    };
    option.map(|option| option.id.clone())
}

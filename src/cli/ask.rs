//! Asking the person at the terminal about an approval.

use std::io::IsTerminal;

use reqwest::Method;
use serde_json::json;
use tokio::task::JoinHandle;

use super::{
    client::{Call, Client},
    view::{self, Output},
};
use crate::{
    model::{Approval, Code, Error, OptionKind, Result, Session, word},
    server::Answered,
};

/// What an agent that cannot be asked about leaves the user with.
pub fn needs_person(session: &Session, approval: &Approval) -> Error {
    let (name, id) = (&session.name, &approval.id);
    Error::new(Code::NeedsPerson, format!("`{name}` asks for permission: {}", approval.tool.title))
        .with_hint(format!("`hostler approve {name} {id}` or `hostler deny {name} {id}`, then `hostler wait {name}`"))
}

pub async fn answer(
    client: &Client,
    session: &Session,
    request: &str,
    kind: OptionKind,
) -> Result<Answered> {
    let call = Call::on(Method::POST, session.id.as_str(), &["approvals", request]);
    client.call(call.body(json!({"option": word(&kind)}))).await
}

#[derive(Default)]
pub struct Asker {
    /// The approval on the screen.
    pub asking: Option<Approval>,
    /// A read of the terminal cannot be given up, so the next question takes it over.
    reading: Option<JoinHandle<Option<String>>>,
}

impl Asker {
    pub fn can_ask(out: &Output) -> bool {
        !out.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    pub fn ask(&mut self, approval: Approval, out: &Output) {
        // What was typed before the question is no answer to it.
        self.reading.take_if(|reading| reading.is_finished());
        crate::os::console::discard_typed();
        out.aside(&view::tool::request(&approval.tool, out.aside_palette));
        self.asking = Some(approval);
        self.prompt(out);
    }

    fn prompt(&self, out: &Output) {
        let always =
            self.asking.as_ref().and_then(|approval| approval.option(&[OptionKind::AllowAlways]));
        let always = always
            .map(|option| format!("  [a] {}", view::one_line(&option.name, 60)))
            .unwrap_or_default();
        out.aside(&format!("  {} [y] yes{always}  [n] no: ", out.aside_palette.bold("Allow?")));
    }

    /// The person's choice; none at the end of input. It never returns while nothing is asked.
    pub async fn choice(&mut self, out: &Output) -> Option<OptionKind> {
        let Some(approval) = &self.asking else { return std::future::pending().await };
        let offered = |kinds: &[OptionKind]| approval.option(kinds).map(|option| option.kind);
        loop {
            let read = || std::io::stdin().lines().next()?.ok();
            let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read)).await;
            self.reading = None;
            let kind = match line.ok()??.trim().to_lowercase().as_str() {
                "y" | "yes" => offered(&[OptionKind::AllowOnce]),
                "a" | "always" => offered(&[OptionKind::AllowAlways]),
                "n" | "no" => Some(OptionKind::RejectOnce),
                _ => None,
            };
            match kind {
                Some(kind) => return Some(kind),
                None => self.prompt(out),
            }
        }
    }
}

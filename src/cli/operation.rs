//! Requests that the daemon carries out as operations, and cancelling them on Ctrl-C.

use std::{convert::Infallible, pin::pin, time::Duration};

use reqwest::Method;
use serde::de::DeserializeOwned;

use super::{
    client::{Call, Client},
    interrupts::Interrupts,
    view::{self, Output},
    waits::{self, Reasons},
};
use crate::model::{Code, Error, Operation, OperationId, OperationKind, Result, SessionName};

/// How often to look for an operation whose request the daemon is still checking.
const SEARCH_INTERVAL: Duration = Duration::from_millis(100);

/// The operations in progress: those of the project at `cwd`, or all.
pub async fn running(client: &Client, cwd: Option<&str>) -> Result<Vec<Operation>> {
    client.call(Call::new(Method::GET, &["operations"]).query("cwd", cwd)).await
}

pub fn get(reference: &str) -> Call {
    Call::new(Method::GET, &["operations", reference])
}

/// Returns the operation once it has ended.
pub async fn cancel(client: &Client, id: &OperationId) -> Result<Operation> {
    client.call(Call::new(Method::POST, &["operations", id.as_str(), "cancel"]).repeatable()).await
}

pub fn is_creation(operation: &Operation) -> bool {
    matches!(operation.kind, OperationKind::Create | OperationKind::Import)
}

/// Whether `reference` is the name of one of the operation's sessions, or the start of its id.
pub fn is_about(operation: &Operation, reference: &str) -> bool {
    let is_meant = |SessionName { id, name }: &SessionName| {
        name.eq_ignore_ascii_case(reference) || id.as_str().starts_with(reference)
    };
    !reference.is_empty() && operation.sessions.iter().any(is_meant)
}

pub fn reason(operation: &Operation) -> Option<String> {
    let name = match operation.sessions.as_slice() {
        [only] => Some(only.name.as_str()),
        _ => operation.current.as_ref().map(|session| session.name.as_str()),
    };
    operation.activity.as_ref().map(|activity| waits::reason(name, activity))
}

pub fn cancelling(kind: OperationKind) -> String {
    format!("cancelling the {}; Ctrl-C again leaves without waiting", view::operation::noun(kind))
}

/// An interrupted step's error, such as "`git push` was stopped", does not say what became of the job.
pub fn explain_cancel(kind: OperationKind, error: Error) -> Error {
    if error.code != Code::Cancelled || error.message.ends_with("was cancelled") {
        return error;
    }
    error.context(format_args!("the {} was cancelled", view::operation::noun(kind)))
}

/// The error after a second Ctrl-C.
pub fn left_running(kind: OperationKind) -> Error {
    let message = format!("the {} may not have ended yet", view::operation::noun(kind));
    Error::new(Code::Cancelled, message).with_hint("`hostler ops --all` shows how it ends")
}

/// How to recognise the operation that a request starts, whose id the client is not told.
#[derive(Clone)]
pub struct Expected {
    kind: OperationKind,
    key: Option<String>,
    session: Option<String>,
    /// These were in progress before the request, so they belong to other clients.
    earlier: Vec<OperationId>,
}

impl Expected {
    pub fn new(kind: OperationKind, session: Option<&str>) -> Self {
        Self { kind, key: None, session: session.map(str::to_owned), earlier: Vec::new() }
    }

    pub fn creation(key: Option<&str>) -> Self {
        Self { key: key.map(str::to_owned), ..Self::new(OperationKind::Create, None) }
    }

    fn matches(&self, operation: &Operation) -> bool {
        operation.kind == self.kind
            && !self.earlier.contains(&operation.id)
            && self.key.as_ref().is_none_or(|key| operation.key.as_ref() == Some(key))
            && self.session.as_ref().is_none_or(|session| is_about(operation, session))
    }

    async fn find(&self, client: &Client) -> Result<Option<Operation>> {
        Ok(running(client, None).await?.into_iter().find(|operation| self.matches(operation)))
    }

    /// Makes the call, and says why if it has to wait. An interrupt cancels its operation, and the
    /// call's own answer then tells how that ended.
    pub async fn call<T: DeserializeOwned>(
        mut self,
        out: &Output,
        client: &Client,
        call: Call,
        interrupts: &mut Interrupts,
    ) -> Result<T> {
        let earlier = interrupts.guard(async {
            // A run may not list operations. Any other failure happens to the call as well.
            Ok(match self.key {
                Some(_) => Vec::new(),
                None => running(client, None).await.unwrap_or_default(),
            })
        });
        self.earlier = earlier.await?.into_iter().map(|operation| operation.id).collect();

        let (expected, reader) = (self.clone(), client.clone());
        let reasons = Reasons::poll(async move || {
            Ok(expected.find(&reader).await?.as_ref().and_then(reason))
        });
        let mut answer = pin!(async {
            let answer = reasons.print_during(out, client.call(call)).await;
            answer.map_err(|error| explain_cancel(self.kind, error))
        });
        tokio::select! {
            biased;
            answer = &mut answer => return answer,
            () = interrupts.next() => out.note(&cancelling(self.kind)),
        }
        let answer = tokio::select! {
            biased;
            answer = answer => answer?,
            () = interrupts.next() => return Err(left_running(self.kind)),
            never = self.cancel_once_found(out, client) => match never {},
        };
        out.note(&format!("it was too late to cancel the {}", view::operation::noun(self.kind)));
        Ok(answer)
    }

    async fn cancel_once_found(&self, out: &Output, client: &Client) -> Infallible {
        let cancelled = async {
            loop {
                match self.find(client).await? {
                    Some(operation) => return cancel(client, &operation.id).await,
                    None => tokio::time::sleep(SEARCH_INTERVAL).await,
                }
            }
        };
        match cancelled.await {
            // It has just ended, and left no record.
            Err(error) if error.code == Code::NotFound => {}
            Err(error) => out.note(&format!("it could not be cancelled: {}", error.message)),
            Ok(_) => {}
        }
        std::future::pending().await
    }
}

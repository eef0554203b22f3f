//! What scenarios do to a host.

use std::{
    pin::Pin,
    task::{self, Poll, Waker},
};

use hostler::model::{Answer, Context, OptionKind, Overlay};
use serde_json::Value;

use super::{EventKind, NewSession, NewTurn, Rig, SessionId, TurnStatus};

/// A prompt that tells the run's credential, and then goes on until it is ended.
pub const BUSY: &str = "env HOSTLER_CREDENTIAL\nsleep 600";

pub fn context(object: Value) -> Context {
    serde_json::from_value(object).unwrap()
}

pub fn lending(prompt: &str, overlay: Value) -> NewTurn {
    let mut turn = NewTurn::new(prompt);
    turn.overlay = Some(Overlay::new(context(overlay)));
    turn
}

pub fn allow() -> Answer {
    Answer::Kind(OptionKind::AllowOnce)
}

/// Polls once. That is enough to post a request to its session.
pub fn now_or_never<F: Future>(future: &mut Pin<Box<F>>) -> Option<F::Output> {
    match future.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

impl Rig {
    /// A session in the repository's own directory, which all such sessions share.
    pub fn in_place(&self) -> NewSession {
        let mut new = NewSession::new(&self.sandbox.repo);
        new.worktree = Some(false);
        new
    }

    pub async fn create(&self, adjust: impl FnOnce(&mut NewSession)) -> SessionId {
        let mut new = self.in_place();
        adjust(&mut new);
        self.host.create(new).await.unwrap().id
    }

    /// A session with no turn and no run.
    pub async fn blank(&self) -> SessionId {
        self.create(|new| new.context = context(super::json!({"who": "owner"}))).await
    }

    /// One turn has completed, and run 1 is idle.
    pub async fn idle(&self) -> SessionId {
        let id = self.blank().await;
        self.complete(&id, "say first").await;
        let mut events = self.host.follow(&id, 0);
        while self.host.session(&id).await.unwrap().checkpointing {
            events.next().await.unwrap();
        }
        id
    }

    /// One turn has completed, and its run is gone.
    pub async fn cold(&self) -> SessionId {
        let id = self.idle().await;
        self.host.release(&id, 1).await.unwrap();
        id
    }

    /// One turn has completed and the second is active on the same run, with this credential.
    pub async fn warm(&self) -> (SessionId, String) {
        let id = self.blank().await;
        let first = self.complete(&id, "env HOSTLER_CREDENTIAL").await;
        let credential = self.begin(&id).await;
        assert_eq!(first, format!("HOSTLER_CREDENTIAL={credential}"));
        let scope = self.host.authenticate(&credential).unwrap();
        assert_eq!(scope.workspace, self.session(&id).await.workspace.id);
        assert_eq!(self.totals(&id).await, (2, 2, 1));
        (id, credential)
    }

    /// Runs a turn to its end, and returns the reply.
    pub async fn complete(&self, id: &SessionId, prompt: &str) -> String {
        let turn = self.host.send(id, NewTurn::new(prompt)).await.unwrap();
        self.reply(id, turn.number).await
    }

    pub async fn reply(&self, id: &SessionId, turn: u32) -> String {
        let turn = self.host.wait(id, turn).await.unwrap();
        assert_eq!(turn.status, TurnStatus::Completed, "{turn:?}");
        turn.reply.unwrap()
    }

    /// Starts a turn that does not end by itself, and returns the credential that it sees.
    pub async fn begin(&self, id: &SessionId) -> String {
        let turn = self.host.deliver(id, NewTurn::new(BUSY)).await.unwrap();
        let is_text = |kind: &EventKind| matches!(kind, EventKind::Text { .. });
        self.until(id, turn.number, is_text).await;
        self.text(id, turn.number).await.strip_prefix("HOSTLER_CREDENTIAL=").unwrap().to_owned()
    }

    pub async fn until(&self, id: &SessionId, turn: u32, wanted: impl Fn(&EventKind) -> bool) {
        let mut follower = self.host.follow(id, 0);
        loop {
            let events = follower.next().await.unwrap();
            if events.iter().any(|event| event.turn == Some(turn) && wanted(&event.kind)) {
                return;
            }
        }
    }

    pub async fn until_asked(&self, id: &SessionId, turn: u32) {
        self.until(id, turn, |kind| matches!(kind, EventKind::ApprovalRequested(_))).await;
    }

    /// Returns once the session has seen every earlier request, and the effects of those have
    /// begun. Releasing a run that does not exist is answered in order and does nothing.
    pub async fn catch_up(&self, id: &SessionId) {
        for _ in 0..2 {
            self.host.release(id, 0).await.unwrap();
        }
    }

    /// Makes a request, and checks that the session has seen it and keeps it waiting.
    pub async fn waiting<F: Future>(&self, id: &SessionId, request: F) -> Pin<Box<F>> {
        let mut request = Box::pin(request);
        assert!(now_or_never(&mut request).is_none(), "the request was answered at once");
        self.catch_up(id).await;
        assert!(now_or_never(&mut request).is_none(), "the request did not wait");
        request
    }
}

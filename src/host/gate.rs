//! A workspace's gate, which every launch in it passes.

use std::sync::Arc;

use tokio::sync::watch;

use super::Host;
use crate::{
    lifecycle::Request,
    model::{Code, ListSessions, Result, SessionId},
};

#[derive(Default)]
pub struct Gate(watch::Sender<Counts>);

#[derive(Default)]
struct Counts {
    /// Disconnects that keep it shut.
    holders: usize,
    /// Checkpoints that keep it shut.
    checkpoints: usize,
    /// Launches in progress.
    inside: usize,
}

impl Counts {
    fn is_open(&self) -> bool {
        self.holders == 0 && self.checkpoints == 0
    }
}

/// One of a gate's counts, until it is dropped.
pub struct Pass {
    gate: Arc<Gate>,
    count: fn(&mut Counts) -> &mut usize,
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gate.0.send_modify(|counts| *(self.count)(counts) -= 1);
    }
}

impl Gate {
    async fn until(&self, condition: impl FnMut(&Counts) -> bool) {
        let _ = self.0.subscribe().wait_for(condition).await;
    }

    pub async fn reconnection(&self) {
        self.until(|counts| counts.holders == 0).await;
    }

    pub async fn checkpoints(&self) {
        self.until(|counts| counts.checkpoints == 0).await;
    }

    /// Waits for the checkpoints. None if the gate is shut all the same.
    pub async fn enter(self: &Arc<Self>) -> Option<Pass> {
        self.until(|counts| counts.checkpoints == 0 || counts.holders > 0).await;
        let entered = self.0.send_if_modified(|counts| {
            counts.inside += usize::from(counts.is_open());
            counts.is_open()
        });
        entered.then(|| Pass { gate: self.clone(), count: |counts| &mut counts.inside })
    }

    fn hold(self: &Arc<Self>, count: fn(&mut Counts) -> &mut usize) -> Pass {
        self.0.send_modify(|counts| *count(counts) += 1);
        Pass { gate: self.clone(), count }
    }

    pub fn hold_for_checkpoint(self: &Arc<Self>) -> Pass {
        self.hold(|counts| &mut counts.checkpoints)
    }
}

/// Keeps a workspace free of runs. Launches wait until the last of these is dropped.
pub struct Disconnected {
    _shut: Pass,
}

impl Host {
    /// Shuts the gate of the workspace with this id, lets the launches inside finish, and closes
    /// its runs. Conversations and history are kept, and no prompt is sent again.
    pub async fn disconnect(&self, workspace: &str) -> Result<Disconnected> {
        let shut = self.shut_gate(workspace).await;
        let query =
            ListSessions { workspace: Some(workspace.to_owned()), ..ListSessions::default() };
        let release = |id: &SessionId| self.shared.request(id, Request::Release { run: None });
        for released in self.all_sessions(query).await?.iter().map(release).collect::<Vec<_>>() {
            match released.await {
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => {}
            }
        }
        // The turns that this ended have checkpoints of their own.
        shut.gate.checkpoints().await;
        Ok(Disconnected { _shut: shut })
    }

    /// Returns once no launch and no checkpoint is in progress.
    pub(super) async fn shut_gate(&self, workspace: &str) -> Pass {
        let gate = self.shared.gates.get(&workspace.to_owned());
        let shut = gate.hold(|counts| &mut counts.holders);
        gate.until(|counts| counts.inside == 0 && counts.checkpoints == 0).await;
        shut
    }

    pub(super) async fn all_sessions(&self, query: ListSessions) -> Result<Vec<SessionId>> {
        Ok(self.shared.every(query).await?.into_iter().map(|session| session.id).collect())
    }
}

//! All that is held at one moment: each workspace's machine, and the locks on shared names.
//!
//! Whoever needs several claims takes them in the order in which this file and [`Mode`] are used
//! by every operation: key, name, branch, conversation, directory, pull request or comments, session,
//! then the workspace (members, files, services, place), then target or children, and the workspace's
//! record last. Of two sessions or workspaces, the lower id goes first. So no two can wait for each other.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Waiter,
    workspace::{Mode, WorkspaceMachine},
};
use crate::model::{OperationId, SessionId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Session(SessionId),
    Operation(OperationId),
    /// A request of one step, which holds its claim until it says that it is done.
    Lease(Waiter),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Claim {
    /// The workspace with this id.
    Workspace(String, Mode),
    Lock(Lock),
}

/// What has one holder at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lock {
    /// The idempotency key of a session that is being created.
    Key(String),
    /// A placement, and a name in it that is being given out.
    Name(String, String),
    /// A repository, and a branch that is being made.
    Branch(PathBuf, String),
    /// An agent's conversation that is being imported.
    Conversation(String),
    /// A directory of the user's that is being made a workspace.
    Directory(PathBuf),
    /// A workspace whose pull request is being opened or updated.
    PullRequest(String),
    /// A workspace whose held comments are being settled.
    Comments(String),
    /// A session that an operation is working on.
    Session(SessionId),
    /// A repository, and a branch of it that is being moved. No check runs under this lock.
    Target(PathBuf, String),
    /// The number of a session's children.
    Children(SessionId),
    /// Who waits for whom in a placement.
    Needs(String),
    /// Today's budget, while it is being changed.
    DailyBudget,
}

pub(super) enum Verdict {
    Admitted,
    /// Behind this holder.
    Queued(Holder),
    /// Because of this holder.
    Refused(Holder),
}

#[derive(Debug, Default)]
pub(crate) struct Claims {
    /// Only those that someone holds or waits for.
    workspaces: BTreeMap<String, WorkspaceMachine>,
    /// Each lock's holder, and then its queue.
    locks: BTreeMap<Lock, Vec<Holder>>,
    /// After a restart: the sessions that may have a turn or a checkpoint, and have not said yet.
    pub(super) loading: Vec<SessionId>,
}

impl Claims {
    /// Unless the holder `waits`, a lock that is taken is refused.
    pub(super) fn request(&mut self, holder: &Holder, claim: &Claim, waits: bool) -> Verdict {
        match claim {
            Claim::Workspace(id, mode) => {
                let loading = self.loading_blocker(claim);
                let workspace = self.workspaces.entry(id.clone()).or_default();
                let Some(blocker) = loading else { return workspace.request(holder, *mode) };
                workspace.enqueue(holder, *mode);
                Verdict::Queued(blocker)
            }
            Claim::Lock(lock) => {
                let queue = self.locks.entry(lock.clone()).or_default();
                let first = queue.first().filter(|first| *first != holder).cloned();
                if !queue.contains(holder) && (waits || first.is_none()) {
                    queue.push(holder.clone());
                }
                match first {
                    None => Verdict::Admitted,
                    Some(first) if waits => Verdict::Queued(first),
                    Some(first) => Verdict::Refused(first),
                }
            }
        }
    }

    /// Takes note of a claim that is a fact already.
    pub(super) fn hold(&mut self, holder: &Holder, claim: &Claim) {
        match claim {
            Claim::Workspace(id, mode) => {
                self.workspaces.entry(id.clone()).or_default().hold(holder, *mode);
            }
            Claim::Lock(lock) => self.locks.entry(lock.clone()).or_default().push(holder.clone()),
        }
    }

    /// Ends a hold, or withdraws a request.
    pub(super) fn release(&mut self, holder: &Holder, claim: &Claim) {
        match claim {
            Claim::Workspace(id, mode) => {
                let Some(workspace) = self.workspaces.get_mut(id) else { return };
                workspace.release(holder, *mode);
                if workspace.is_idle() {
                    self.workspaces.remove(id);
                }
            }
            Claim::Lock(lock) => {
                let Some(queue) = self.locks.get_mut(lock) else { return };
                queue.retain(|other| other != holder);
                if queue.is_empty() {
                    self.locks.remove(lock);
                }
            }
        }
    }

    pub(super) fn launch_blocker(&self, workspace: &str, session: &SessionId) -> Option<&Holder> {
        self.workspaces.get(workspace)?.blocker(&Holder::Session(session.clone()), Mode::Launch)
    }

    /// The session that `claim` must wait for after a restart. Until a session has loaded, nobody
    /// knows whether it has a turn running.
    pub(super) fn loading_blocker(&self, claim: &Claim) -> Option<Holder> {
        let depends =
            matches!(claim, Claim::Workspace(_, Mode::Exclusive | Mode::Read | Mode::Disconnect));
        self.loading.first().filter(|_| depends).cloned().map(Holder::Session)
    }

    pub(super) fn can_measure(&self, workspace: &str) -> bool {
        let anyone = Holder::Lease(Waiter(0));
        let machine = self.workspaces.get(workspace);
        self.loading.is_empty()
            && machine.is_none_or(|machine| machine.blocker(&anyone, Mode::Measure).is_none())
    }

    pub(super) fn spoils_measurement(&self, workspace: &str) -> bool {
        self.workspaces.get(workspace).is_some_and(WorkspaceMachine::spoils_measurement)
    }

    pub(crate) fn is_locked(&self, lock: &Lock) -> bool {
        self.locks.contains_key(lock)
    }

    /// Whether an agent is at work in the workspace, other than that of the session `but`.
    pub(crate) fn has_turn(&self, workspace: &str, but: Option<&SessionId>) -> bool {
        let is_other = |holder: &Holder| !matches!(holder, Holder::Session(id) if Some(id) == but);
        let machine = self.workspaces.get(workspace);
        machine.is_some_and(|machine| machine.holders_of(Mode::Turn).any(is_other))
    }

    /// For one who holds the workspace alone: whether an agent has begun a turn there all the same.
    /// That turn's checkpoint waits for the holder, so a turn that has ended still shows.
    pub(crate) fn has_had_turn(&self, workspace: &str) -> bool {
        let machine = self.workspaces.get(workspace);
        let is_held = |mode| machine.is_some_and(|it| it.holders_of(mode).next().is_some());
        is_held(Mode::Turn) || is_held(Mode::Unsaved)
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        self.workspaces.is_empty() && self.locks.is_empty()
    }
}

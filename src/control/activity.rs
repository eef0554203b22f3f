//! What clients are shown of the operations in progress, and of every wait.
//!
//! All of it is derived from the queues themselves, so a reason is never stale.

use super::{Coordinator, Kind, claims::Holder, running::Phase};
use crate::model::{
    Activity, ActivityKind, Code, Error, Operation, OperationId, OperationKind, SessionId, word,
};

/// Returns whether the activity has changed. One of the same kind keeps its start time.
pub(super) fn replace(current: &mut Option<Activity>, mut next: Option<Activity>) -> bool {
    if let (Some(current), Some(next)) = (&current, &mut next)
        && current.kind == next.kind
    {
        next.since = current.since;
    }
    std::mem::replace(current, next) != *current
}

impl Coordinator {
    pub(super) fn activity(
        &self,
        kind: ActivityKind,
        message: String,
        operation: Option<OperationId>,
    ) -> Activity {
        Activity { kind, since: self.now, message, operation }
    }

    pub(super) fn waiting_for(&self, kind: ActivityKind, holder: &Holder) -> Activity {
        let (what, operation) = self.describe(holder);
        self.activity(kind, format!("waiting for {what}"), operation)
    }

    /// What a holder is doing, such as "the merge of `fix`", and the operation that does it.
    pub(super) fn describe(&self, holder: &Holder) -> (String, Option<OperationId>) {
        let mut listed = self.operations.iter().filter(|running| running.kind().is_some());
        let running = match holder {
            Holder::Operation(id) => listed.find(|running| running.id() == id),
            // A session holds its workspace through its set-up and its checkpoints.
            Holder::Session(id) => listed.find(|running| {
                running.is_about(id)
                    && matches!(
                        running.kind(),
                        Some(OperationKind::Setup | OperationKind::Checkpoint)
                    )
            }),
            Holder::Lease(_) => None,
        };
        if let Some(running) = running {
            let what = format!("the {}", running.kind().as_ref().map(word).unwrap_or_default())
                .replace('_', " ");
            // A batch's subject is only one of its members, and perhaps not the one asked about.
            let of = match &running.record.state {
                Kind::Merge(merge) if merge.is_in_batch() => {
                    Some(format!(" of {} sessions", merge.members().count()))
                }
                _ => running.subject().map(|subject| format!(" of `{}`", subject.name)),
            };
            return (what + &of.unwrap_or_default(), Some(running.id().clone()));
        }
        let what = match holder {
            Holder::Session(id) => match self.scheduler.sessions.get(id) {
                Some(entry) if entry.demand.is_unsaved => {
                    format!("the checkpoint of `{}`", entry.identity.name)
                }
                Some(entry) => format!("the launch of `{}`", entry.identity.name),
                None => "the sessions to be loaded".to_owned(),
            },
            _ => "another request".to_owned(),
        };
        (what, None)
    }

    /// Why a claim that `holder` stands in the way of is refused.
    pub(super) fn refusal(&self, holder: &Holder) -> Error {
        if let Holder::Session(id) = holder
            && let Some(entry) = self.scheduler.sessions.get(id)
        {
            let name = &entry.identity.name;
            return Error::new(Code::SessionActive, format!("`{name}` has a turn in progress"))
                .with_hint(format!("`hostler wait {name}` waits for it"));
        }
        let (what, operation) = self.describe(holder);
        let is_rewind =
            |id| self.running(id).is_some_and(|it| it.kind() == Some(OperationKind::Rewind));
        let code = match operation.as_ref().is_some_and(is_rewind) {
            true => Code::EditRetryInProgress,
            false => Code::SessionActive,
        };
        let hint =
            operation.map(|id| format!("wait for it, or end it with `hostler ops cancel {id}`"));
        Error { hint, ..Error::new(code, format!("{what} is in progress")) }
    }

    /// What is being done for a session, or else what it waits for.
    pub fn activity_of(&self, session: &SessionId) -> Option<Activity> {
        let entry = self.scheduler.sessions.get(session);
        let unreachable = entry.and_then(|entry| entry.unreachable_since).map(|since| {
            let message = "its node does not answer".to_owned();
            Activity { since, ..self.activity(ActivityKind::NodeUnreachable, message, None) }
        });
        let launch = entry.and_then(|entry| entry.waiting.clone());
        if launch.as_ref().is_some_and(|launch| launch.kind == ActivityKind::AwaitingSlot) {
            return launch;
        }
        let own = self.operations.iter().filter(|running| running.is_about(session));
        // An operation's child says more of what is being done.
        let own = own.filter(|running| match &running.phase {
            Phase::AwaitingChild(child) => {
                self.running(child).is_some_and(|it| !it.is_about(session))
            }
            _ => true,
        });
        let mut own: Vec<_> = own.filter_map(|running| running.activity.clone()).collect();
        // An operation that is running comes first, since it explains why the others wait.
        own.sort_by_key(|activity| {
            matches!(
                activity.kind,
                ActivityKind::AwaitingWorkspace | ActivityKind::AwaitingOperation
            )
        });
        let own = own.into_iter().next();
        let says_why =
            |own: &Activity| unreachable.is_none() || own.kind == ActivityKind::NodeUnreachable;
        own.filter(says_why).or(unreachable).or(launch).or_else(|| {
            let merge = self.operations.iter().find(|running| running.is_yet_to_reach(session))?;
            let message = format!("waiting for its turn in a {}", word(&merge.kind()?));
            let queued =
                self.activity(ActivityKind::AwaitingOperation, message, Some(merge.id().clone()));
            Some(Activity { since: merge.record.created_at, ..queued })
        })
    }

    /// The operations in progress, oldest first. With `all`, the latest ended ones go before them.
    pub fn list(&self, all: bool) -> Vec<Operation> {
        let ended = self.ended.iter().filter(|_| all).cloned();
        ended.chain(self.operations.iter().filter_map(|running| running.view())).collect()
    }

    /// The operation whose id this is, or is the start of.
    pub fn find(&self, reference: &str) -> Result<Operation, Error> {
        let mut found = self.list(true);
        found.retain(|operation| {
            !reference.is_empty() && operation.id.as_str().starts_with(reference)
        });
        match found.pop() {
            Some(only) if found.is_empty() => Ok(only),
            Some(_) => {
                let message = format!("`{reference}` fits {} operations", found.len() + 1);
                Err(Error::new(Code::Ambiguous, message))
            }
            None => Err(no_such_operation(reference)),
        }
    }

    /// Turns that count under `max_running`.
    pub fn slots_in_use(&self) -> usize {
        self.scheduler.slots_in_use()
    }

    /// Whether an agent may be changing the workspace's files.
    pub fn has_turn_in(&self, workspace: &str) -> bool {
        self.claims.has_turn(workspace, None)
    }
}

pub(super) fn no_such_operation(id: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no operation `{id}`"))
        .with_hint("`hostler ops --all` lists them")
}

//! The kinds of operation. Each is a stored value with two pure functions: the step that its state
//! calls for, and the state that follows from that step's result.
//!
//! A new capability is a new kind here. It gets storage, recovery, claims, cancelling, retries and
//! its place in `hostler ops` from the runner.

mod ask;
mod attempts;
mod background;
mod checkpoint;
mod create;
mod describe;
mod goal;
mod merge;
mod merged_upstream;
mod nodes;
mod pick;
mod prune;
mod publish;
mod push;
mod restore;
mod review;
mod rewind;
mod schedule;
mod set_up;
mod settle;
mod shelve;
pub(super) mod stack;
mod sync;
mod track;
mod unblock;

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    attempts::Attempts,
    background::{Measure, Query, Retarget},
    checkpoint::Checkpoint,
    create::{Create, Draft, Origin, Site},
    describe::{Describe, Wish},
    goal::Goal,
    merge::{Merge, no_check},
    merged_upstream::MergedUpstream,
    nodes::{Examine, Move, Provision, Tend},
    pick::Pick,
    prune::Prune,
    publish::Publish,
    push::Push,
    restore::Restore,
    review::Review,
    rewind::{LegacyRewind, Replacement, Rewind},
    schedule::{Amendment, Schedule},
    set_up::SetUp,
    settle::Settle,
    shelve::{Fate, Shelve},
    sync::Syncing,
    track::{Load, Track},
    unblock::Unblock,
};
use super::{Claim, Command, Lock, Measured, Mode, Order, Reply, Subject, Survey, claims::Claims};
use crate::model::{
    ActivityKind, Code, Error, EventKind, MachineInfo, Merged, Moved, Operation, OperationId,
    OperationKind, Pushed, Result, Rewound, Session, SessionId, SessionName, Shelved, Synced, Time,
};

pub(crate) trait Steps {
    /// What users see it as. None for background work.
    fn listed_as(&self) -> Option<OperationKind>;

    /// The session that its current step is about.
    fn subject(&self) -> Option<&Subject>;

    /// Whether the operation is working on a matching session. Only a merge may have several.
    fn is_about(&self, is_it: &dyn Fn(&Subject) -> bool) -> bool {
        self.subject().is_some_and(is_it)
    }

    fn sessions(&self) -> Vec<SessionName> {
        self.subject().map(Subject::session_name).into_iter().collect()
    }

    /// Whether its sessions exist yet. A client that is told of a change to a session, and does
    /// not find it, takes it for removed.
    fn has_stored_sessions(&self) -> bool {
        true
    }

    fn merged(&self) -> Vec<Merged> {
        Vec::new()
    }

    fn synced(&self) -> Vec<Synced> {
        Vec::new()
    }

    /// Whether its subject's work is to be measured again once it has ended.
    fn changes_work(&self) -> bool {
        true
    }

    /// Whether it is meant to go on for hours. A shutdown then leaves it to the next host, as a
    /// crash does, and a stop of its session does not hurry it.
    fn outlasts_shutdown(&self) -> bool {
        false
    }

    fn step(&self, context: &Context<'_>) -> Step;

    /// An error goes on to [`on_error`](Self::on_error).
    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow>;

    /// The command failed, perhaps half way; or it was cancelled, or a claim was refused.
    fn on_error(&mut self, error: Error, _: &Context<'_>) -> Flow {
        Flow::End(Err(error))
    }

    /// What to do about a node that has failed the command.
    fn remedy(&self, error: &Error, _: &Context<'_>) -> Remedy {
        Remedy::usual(error)
    }

    /// Called once on a stored operation, whose step may or may not have been carried out. The
    /// step that it leaves may need no claim that comes before one that is held.
    fn resume(&mut self) {}
}

pub(crate) struct Context<'a> {
    pub id: &'a OperationId,
    pub now: Time,
    pub cancelled: bool,
    /// The step has kept failing, and a person wants it tried no more.
    pub gives_up: bool,
    /// The step's command may have been carried out.
    pub has_acted: bool,
    /// How often this host has moved a target.
    pub landings: u64,
    pub load: Load,
    pub claims: &'a Claims,
}

pub(crate) enum Flow {
    Next,
    /// As `Next`, and a target has moved.
    Landed,
    /// The same step again, after a pause.
    Retry(Error),
    End(Result<Output>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// The same step again, after a pause.
    Wait,
    /// The same step again, once the workspace has a place.
    Provision,
    /// It goes to [`Steps::on_error`].
    Fail,
}

#[derive(Clone, Debug)]
pub(crate) enum Output {
    Done,
    Operation(Box<Operation>),
    /// The session, and whether an earlier request with the same key created it.
    Created {
        id: SessionId,
        is_repeat: bool,
    },
    /// What a checkpoint has to add to the transcript.
    Events(Vec<EventKind>),
    Pushed(Pushed),
    Rewound(Box<Rewound>),
    Shelved(Shelved),
    Moved(Moved),
    /// What a node says of itself, and how many milliseconds an exchange with it takes.
    Machine(Box<(MachineInfo, u64)>),
    Pruned(Vec<Session>),
    Projects(Vec<String>),
    Survey(Survey),
    Stamps(Vec<u64>),
    Measured(Measured),
    Passed(Box<crate::model::record::Passed>),
}

impl Output {
    pub fn unexpected(&self) -> Error {
        Error::new(Code::Internal, format!("an operation gave an unexpected answer: {self:?}"))
    }
}

#[derive(Debug)]
pub(crate) struct Step {
    /// For people, such as "running the check".
    pub name: &'static str,
    pub activity: Option<ActivityKind>,
    /// All that it needs, in the order in which claims are taken.
    pub claims: Vec<Claim>,
    pub command: Command,
    /// The operation must be on record before this step. Once it is, it stays so.
    pub is_recorded: bool,
    on_cancel: OnCancel,
    /// If this lock is taken, the step is refused instead of queued.
    pub must_be_free: Option<Lock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OnCancel {
    Abort,
    AbortUnlessBegun,
    Finish,
}

impl Step {
    /// A step that is not shown or recorded, and that a cancel ends at once.
    fn new(name: &'static str, command: Command) -> Self {
        let (claims, on_cancel) = (Vec::new(), OnCancel::Abort);
        Self {
            name,
            activity: None,
            claims,
            command,
            is_recorded: false,
            on_cancel,
            must_be_free: None,
        }
    }

    /// A step that runs another operation to its end, and fails if that does. It may hold no claim
    /// that the other needs.
    fn child(name: &'static str, kind: impl Into<Kind>, key: String) -> Self {
        let order = Order { key: Some(key), ..Order::from(kind.into()) };
        Self::new(name, Command::Child(Box::new(order)))
    }

    /// For a state that lacks what its step needs.
    fn failing(error: Error) -> Self {
        Self::new("giving up", Command::Fail(error))
    }

    fn shown_as(self, activity: ActivityKind) -> Self {
        Self { activity: self.activity.or(Some(activity)), ..self }
    }

    fn recorded(self) -> Self {
        Self { is_recorded: true, ..self }
    }

    /// Adds claims that are taken before the step's own.
    fn holding(mut self, claims: impl IntoIterator<Item = Claim>) -> Self {
        self.claims.splice(..0, claims);
        self
    }

    /// A cancel does not skip the step, which is past the point of no return or cleans up.
    fn must_finish(self) -> Self {
        Self { on_cancel: OnCancel::Finish, ..self }
    }

    /// The step is the point of no return: a cancel skips it only if it has not begun.
    fn decisive(self) -> Self {
        Self { on_cancel: OnCancel::AbortUnlessBegun, ..self }
    }

    /// A step that changes the workspace's record.
    fn update(name: &'static str, subject: &Subject, change: super::WorkspaceChange) -> Self {
        Self::new(name, Command::UpdateWorkspace(subject.workspace.clone(), change))
            .holding([subject.claim(Mode::Record)])
            .must_finish()
    }

    pub fn can_abort(&self, may_have_acted: bool) -> bool {
        match self.on_cancel {
            OnCancel::Abort => true,
            OnCancel::AbortUnlessBegun => !may_have_acted,
            OnCancel::Finish => false,
        }
    }

    /// Which of the `held` claims it keeps. Those that come after one that it lacks are given up
    /// and taken again, or it could wait for an operation that waits for them.
    pub fn kept(&self, held: &[Claim]) -> &[Claim] {
        &self.claims[..self.claims.iter().take_while(|claim| held.contains(claim)).count()]
    }

    pub fn waits_for(&self, claim: &Claim) -> bool {
        !matches!(claim, Claim::Lock(lock) if Some(lock) == self.must_be_free.as_ref())
    }
}

impl Subject {
    pub fn claim(&self, mode: Mode) -> Claim {
        Claim::Workspace(self.workspace.clone(), mode)
    }

    pub fn lock(&self) -> Lock {
        Lock::Session(self.session.clone())
    }
}

/// Whether the store or the host failed, so that the same step may well succeed later.
fn is_transient(error: &Error) -> bool {
    use Code::*;
    matches!(error.code, StoreLocked | StoreFailed | DiskFull | Busy | DaemonUnavailable | Internal)
}

/// As [`is_transient`], without Hostler's own faults, which nobody would see being retried.
fn is_outage(error: &Error) -> bool {
    is_transient(error) && error.code != Code::Internal
}

/// A step cannot be reached without what an earlier one found, unless its record was damaged.
fn missing(what: &str) -> Error {
    Error::new(Code::Internal, format!("the operation has lost its {what}"))
}

macro_rules! kinds {
    ($($kind:ident $name:literal),* $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum Kind { $($kind(Box<$kind>)),* }

        impl Kind {
            pub fn name(&self) -> &'static str {
                match self { $(Self::$kind(_) => $name),* }
            }

            pub fn steps(&self) -> &dyn Steps {
                match self { $(Self::$kind(state) => &**state),* }
            }

            pub fn steps_mut(&mut self) -> &mut dyn Steps {
                match self { $(Self::$kind(state) => &mut **state),* }
            }
        }

        $(impl From<$kind> for Kind {
            fn from(state: $kind) -> Self {
                Self::$kind(Box::new(state))
            }
        })*
    };
}

kinds! {
    Create "creation",
    SetUp "set-up",
    Checkpoint "checkpoint",
    Merge "merge",
    Push "push",
    Syncing "sync",
    Describe "description",
    Publish "pull request",
    Track "watch",
    MergedUpstream "sync",
    Settle "settling of comments",
    Rewind "rewind",
    Shelve "archive",
    Restore "restore",
    Prune "prune",
    Unblock "unblocking",
    Measure "measurement",
    Retarget "change of target",
    Query "query",
    Goal "goal",
    Review "review",
    Attempts "attempts",
    Pick "pick",
    Schedule "schedule",
    Provision "provisioning",
    Move "move",
    Tend "upkeep of a node",
    Examine "check of a node",
}

impl Kind {
    /// Whether a launch or the end of a turn waits for it.
    pub fn is_for_a_turn(&self) -> bool {
        match self {
            Self::SetUp(set_up) => set_up.is_for_a_launch(),
            other => matches!(other, Self::Checkpoint(_)),
        }
    }

    /// Whether its client starts it with a key, and repeats that to each new daemon.
    pub fn is_joined_by_key(&self) -> bool {
        matches!(
            self,
            Self::Merge(_)
                | Self::Syncing(_)
                | Self::Describe(_)
                | Self::Publish(_)
                | Self::Attempts(_)
        )
    }

    /// Whether a request with this one's key is a repeat of it.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rewind(first), Self::Rewind(other)) => first.has_the_prompt_of(other),
            _ => true,
        }
    }
}

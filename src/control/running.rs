//! An operation in progress: its record, and what only this host knows of it.

use std::time::Duration;

use super::{Claim, Kind, Output, Subject, Until, Waiter, operations::Step, record::OpenRecord};
use crate::model::{
    Activity, Code, Error, Operation, OperationId, OperationKind, OperationStatus, Result, Secrets,
    SessionId, Time,
};

/// After this many failures in a row, those who wait are told. The operation goes on trying.
const FAILURES_BEFORE_TELLING: u32 = 3;

#[derive(Debug, PartialEq)]
pub(super) enum Phase {
    /// It has no command and no write in flight. It may be waiting for a claim.
    Ready,
    Saving,
    Executing {
        since: Time,
        is_interrupted: bool,
    },
    Paused {
        until: Time,
    },
    /// Its step is to wait until then.
    Sleeping {
        until: Time,
    },
    AwaitingChild(OperationId),
    /// It has yet to take its `child_result`.
    ChildEnded,
}

/// A cancel or an amendment is stored at once, beside the command or the pause. The command may take
/// long to end, and a host that started meanwhile would not know of it.
#[derive(Debug, PartialEq)]
pub(super) enum ExtraWrite {
    NotDue,
    Due,
    InFlight,
}

#[derive(Debug)]
pub(super) struct Running {
    pub record: OpenRecord,
    pub secrets: Secrets,
    pub waiters: Vec<(Waiter, Until)>,
    pub phase: Phase,
    /// The current step. Its command is gone once that has been issued.
    pub step: Step,
    /// The step's command may have been carried out, by this host or an earlier one.
    pub may_have_acted: bool,
    /// The claim that it is queued for.
    pub queued_for: Option<Claim>,
    /// Whether the store has the operation's record, and whether that record is out of date.
    pub is_stored: bool,
    pub is_dirty: bool,
    pub extra_write: ExtraWrite,
    pub child_result: Option<Result<Output>>,
    /// The operation was cancelled while it kept failing, so its step gets one last try.
    pub gives_up: bool,
    /// There is news that it has not seen, so its next sleep ends at once.
    pub is_woken: bool,
    /// When to interrupt its command, counted from the start of the command.
    pub interrupt_after: Option<Duration>,
    /// The failures in a row of its command or its write, and the last of them.
    pub failures: Option<(u32, Error)>,
    /// The new places that its step has been given, and whether its child is making one.
    pub places_tried: u32,
    pub awaits_place: bool,
    pub activity: Option<Activity>,
    /// How it ends, once that is on record.
    pub outcome: Option<(Result<Output>, Time)>,
}

impl Running {
    pub fn id(&self) -> &OperationId {
        &self.record.id
    }

    /// None for background work, which users are not shown.
    pub fn kind(&self) -> Option<OperationKind> {
        self.record.state.steps().listed_as()
    }

    pub fn subject(&self) -> Option<&Subject> {
        self.record.state.steps().subject()
    }

    pub fn is_about(&self, session: &SessionId) -> bool {
        self.record.state.steps().is_about(&|subject| subject.session == *session)
    }

    /// Whether it is a merge that has other sessions to land first.
    pub fn is_yet_to_reach(&self, session: &SessionId) -> bool {
        matches!(&self.record.state, Kind::Merge(merge) if merge.is_yet_to_reach(session))
    }

    pub fn wake(&mut self) {
        match &mut self.phase {
            Phase::Sleeping { until } => *until = Time::default(),
            _ => self.is_woken = true,
        }
    }

    /// Whoever started it is back, with values that a restart has lost.
    pub fn rejoin(&mut self, secrets: &Secrets) {
        self.secrets = std::mem::take(&mut self.secrets).with(secrets);
        if matches!(self.phase, Phase::Paused { .. }) {
            self.phase = Phase::Ready;
        }
    }

    /// Has its record written, whatever step it is in.
    pub fn store_now(&mut self) {
        // An operation that has an outcome is already being stored.
        if !self.has_outcome() {
            self.is_dirty = true;
            if self.extra_write == ExtraWrite::NotDue {
                self.extra_write = ExtraWrite::Due;
            }
        }
    }

    pub fn outlasts_shutdown(&self) -> bool {
        self.record.state.steps().outlasts_shutdown()
    }

    pub fn has_outcome(&self) -> bool {
        self.outcome.is_some()
    }

    /// Whether it keeps failing, so that nobody should wait for it.
    pub fn is_stuck(&self) -> bool {
        self.failures.as_ref().is_some_and(|(count, error)| {
            *count >= FAILURES_BEFORE_TELLING && error.code != Code::NodeStarting
        })
    }

    /// Whether a launch or the end of a turn waits for it. Nobody else would start it again.
    pub fn is_for_a_turn(&self) -> bool {
        self.record.state.is_for_a_turn()
    }

    pub fn deadline(&self, is_set_aside: bool) -> Option<Time> {
        match self.phase {
            Phase::Paused { until } | Phase::Sleeping { until }
                if !is_set_aside && self.extra_write != ExtraWrite::InFlight =>
            {
                Some(until)
            }
            Phase::Executing { since, is_interrupted: false } => {
                Some(since + self.interrupt_after?)
            }
            _ => None,
        }
    }

    pub fn view(&self) -> Option<Operation> {
        let steps = self.record.state.steps();
        Some(Operation {
            id: self.id().clone(),
            kind: self.kind()?,
            status: OperationStatus::Running,
            sessions: steps.sessions(),
            current: steps.subject().map(|subject| subject.session_name()),
            placement: steps.subject().map(|subject| subject.placement.clone()),
            key: self.record.key.clone(),
            activity: self.activity.clone(),
            cancelling: self.record.cancelled,
            error: self.failures.as_ref().map(|failures| failures.1.clone()),
            merged: steps.merged(),
            synced: steps.synced(),
            created_at: self.record.created_at,
            ended_at: None,
        })
    }

    pub fn ended_view(&self) -> Option<Operation> {
        let (result, at) = self.outcome.as_ref()?;
        let error = result.as_ref().err().cloned();
        let status = match &error {
            None => OperationStatus::Succeeded,
            Some(error) if error.code == Code::Cancelled => OperationStatus::Cancelled,
            Some(_) => OperationStatus::Failed,
        };
        let ended_at = Some(*at);
        Some(Operation {
            status,
            current: None,
            error,
            ended_at,
            activity: None,
            cancelling: false,
            ..self.view()?
        })
    }

    pub fn needs_saving(&self) -> bool {
        self.is_dirty && (self.is_stored || (self.outcome.is_none() && self.step.is_recorded))
    }
}

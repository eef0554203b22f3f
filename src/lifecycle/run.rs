//! The run that a session has not confirmed gone.

use super::journal::Epoch;
use crate::model::{Cleanup, Error, Prepared, Proof, Time, record::RunRecord};

pub(super) struct LiveRun {
    pub record: RunRecord,
    pub birth: Birth,
    pub close: Option<Close>,
    /// How its output ended, once it has.
    pub end: Option<End>,

    /// Orders up to this number came from an earlier host, which may have sent them.
    pub inherited_orders: u64,
    /// The commit that holds its newest order.
    pub orders_epoch: Epoch,
    /// The order that the driver is handing off.
    pub handing_off: Option<u64>,

    /// When its handshake or a setting has taken too long.
    pub answer_by: Option<Time>,
    /// When an ordered cancel escalates to a close.
    pub cancel_by: Option<Time>,
    /// The start of the wait for `idle_after`.
    pub idle_since: Time,
    /// When the agent last showed that it was at work.
    pub active_at: Time,
    /// When its memory was last looked at; none while that is in progress.
    pub inspected_at: Option<Time>,

    /// Its node does not answer, so its silence means nothing.
    pub is_unreachable: bool,
    /// The transcript says so.
    pub has_told_of_cut: bool,
    /// A person wants the session to go on without proof of its end.
    pub is_given_up: bool,
}

/// Record, then run: a run gets its command only after its identity is committed.
pub(super) enum Birth {
    Reserving(Box<Prepared>),
    Registering(Box<Prepared>, Epoch),
    /// Adopted, and not yet known to be alive.
    Attaching,
    Running,
    /// It was closed, or failed, before it had a command. It has no output.
    NeverStarted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Close {
    /// Waits for the reservation or the hand-off to unwind.
    Wanted,
    Killing,
    /// The tree is empty. Waits for the last output and the preparer's cleanup.
    Draining(Proof),
    /// Waits for the next commit.
    Empty(Proof),
    Recording(Proof),
    /// The close failed, and is retried then.
    Retained(Time),
    /// The write failed, and it alone is retried then.
    Unrecorded(Proof, Time),
    Quarantined,
}

#[derive(Clone)]
pub(super) struct End {
    pub cause: Error,
    pub stderr: String,
}

impl LiveRun {
    pub fn new(record: RunRecord, birth: Birth, now: Time) -> Self {
        Self {
            inherited_orders: record.orders,
            record,
            birth,
            close: None,
            end: None,
            orders_epoch: Epoch::default(),
            handing_off: None,
            answer_by: None,
            cancel_by: None,
            idle_since: now,
            active_at: now,
            inspected_at: Some(now),
            is_unreachable: false,
            has_told_of_cut: false,
            is_given_up: false,
        }
    }

    pub fn adopted(mut record: RunRecord, now: Time) -> Self {
        record.checkpoint = None;
        let close = match record.run.cleanup {
            Cleanup::Active => None,
            Cleanup::Quarantined => Some(Close::Quarantined),
            _ => Some(Close::Wanted),
        };
        Self { close, ..Self::new(record, Birth::Attaching, now) }
    }

    pub fn number(&self) -> u32 {
        self.record.run.number
    }

    /// Whether the transcript has yet to say that its node does not answer.
    pub fn tell_of_cut(&mut self) -> bool {
        !std::mem::replace(&mut self.has_told_of_cut, true)
    }

    /// Whether it has an identity, and so belongs in the store.
    pub fn exists(&self) -> bool {
        !matches!(self.birth, Birth::Reserving(_))
    }

    /// Whether its credential is valid.
    pub fn is_trusted(&self) -> bool {
        self.close.is_none() && matches!(self.birth, Birth::Running)
    }

    /// Whether it can take a prompt.
    pub fn is_ready(&self) -> bool {
        self.is_trusted() && self.record.resumable.is_some()
    }

    pub fn is_quarantined(&self) -> bool {
        self.close == Some(Close::Quarantined)
    }

    /// Whether all that depended on it has been ended, so that nothing may wait for it now.
    pub fn is_settled(&self) -> bool {
        matches!(
            self.close,
            Some(
                Close::Empty(_) | Close::Recording(_) | Close::Unrecorded(..) | Close::Quarantined
            )
        )
    }

    /// Whether its processes are known to be gone.
    pub fn is_empty(&self) -> bool {
        matches!(
            self.close,
            Some(
                Close::Draining(_) | Close::Empty(_) | Close::Recording(_) | Close::Unrecorded(..)
            )
        )
    }
}

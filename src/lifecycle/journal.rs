//! What is committed, and what waits for that.
//!
//! Most changes are *facts*: they are true already, so they are offered until the store takes
//! them. A *proposal* is true only once it is stored, so it is tried once. One commit is in flight
//! at a time, and everything that happens meanwhile goes into the next.

use std::time::Duration;

use super::{Caller, Effect, Machine, Reply, queue::Acceptance};
use crate::model::{
    Context, Error, Result, Time,
    record::{Change, Commit, Proposal, RunRecord, SessionRecord, Snapshot, TurnRecord},
};

const RETRY_FIRST: Duration = Duration::from_millis(100);
const RETRY_LONGEST: Duration = Duration::from_secs(2);

/// Names a commit, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Epoch(u64);

/// What to do once the store has ruled on a proposal.
pub(super) enum Proposed {
    Accept(Box<Acceptance>),
    Confirm,
    Swap(Context),
}

struct InFlight {
    epoch: Epoch,
    changes: Vec<Change>,
    sync: bool,
}

struct Failure {
    error: Error,
    delay: Duration,
    retry_at: Time,
}

/// The records as the journal last wrote them, to tell which have changed.
struct Written {
    session: SessionRecord,
    turns: Vec<TurnRecord>,
    run: Option<RunRecord>,
    busy: Option<bool>,
}

pub(super) struct Journal {
    changes: Vec<Change>,
    sync: bool,
    /// The commit that is being gathered.
    epoch: Epoch,
    durable: Epoch,
    /// Something waits for the commit that is being gathered.
    awaited: bool,
    held: Vec<(Epoch, Effect)>,
    in_flight: Option<InFlight>,
    pub proposed: Option<Proposed>,
    failure: Option<Failure>,
    written: Written,
}

impl Journal {
    pub fn after(stored: &Snapshot) -> Self {
        let Snapshot { session, turns, run, .. } = stored.clone();
        Self {
            changes: Vec::new(),
            sync: false,
            epoch: Epoch(1),
            durable: Epoch(0),
            awaited: false,
            held: Vec::new(),
            in_flight: None,
            proposed: None,
            failure: None,
            written: Written { session, turns, run, busy: None },
        }
    }

    pub fn push(&mut self, change: Change) {
        self.changes.push(change);
    }

    /// The synced commit that will hold the state as this step leaves it.
    pub fn mark(&mut self) -> Epoch {
        self.sync = true;
        self.next_commit()
    }

    /// The commit, synced or not, that will hold the state as this step leaves it.
    pub fn next_commit(&mut self) -> Epoch {
        self.awaited = true;
        self.epoch
    }

    pub fn is_durable(&self, epoch: Epoch) -> bool {
        epoch <= self.durable
    }

    /// Releases `effect` once the state as this step leaves it is committed.
    pub fn hold(&mut self, effect: Effect) {
        self.awaited = true;
        self.held.push((self.epoch, effect));
    }

    /// Notes what an accepted proposal wrote. A verdict came later, so it is still to be written.
    pub fn accepted(&mut self, session: SessionRecord, turn: &TurnRecord) {
        self.written.session = session;
        self.written.turns.push(TurnRecord { verdict: None, ..turn.clone() });
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_none() && self.changes.is_empty() && self.held.is_empty()
    }

    pub fn can_propose(&self) -> bool {
        self.in_flight.is_none()
    }

    /// Why the last commit failed, until one succeeds.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().map(|failure| &failure.error)
    }

    pub fn retry_at(&self) -> Option<Time> {
        self.failure.as_ref().filter(|_| self.in_flight.is_none()).map(|failure| failure.retry_at)
    }

    fn release(&mut self, durable: Epoch, effects: &mut Vec<Effect>) {
        self.durable = durable;
        effects.extend(self.held.extract_if(.., |held| held.0 <= durable).map(|held| held.1));
    }

    fn next_epoch(&mut self) -> Epoch {
        let epoch = self.epoch;
        self.epoch = Epoch(epoch.0 + 1);
        self.awaited = false;
        epoch
    }
}

impl Machine {
    /// Answers once the answer is true of the store as well.
    pub(super) fn reply(&mut self, caller: Caller, result: Result<Reply>) {
        self.journal.mark();
        self.journal.hold(Effect::Reply(caller, result));
    }

    pub(super) fn reply_now(&mut self, caller: Caller, result: Result<Reply>) {
        self.effects.push(Effect::Reply(caller, result));
    }

    /// Nothing more will be committed, so nobody may wait for that.
    pub(super) fn answer_all(&mut self, error: &Error) {
        let held = std::mem::take(&mut self.journal.held).into_iter();
        let held = held.filter_map(|held| {
            if let Effect::Reply(caller, _) = held.1 { Some(caller) } else { None }
        });
        let closers = std::mem::take(&mut self.closers).into_iter().map(|closer| closer.0);
        let resting = std::mem::take(&mut self.awaiting_rest).into_iter().map(|waiting| waiting.0);
        held.chain(closers)
            .chain(resting)
            .for_each(|caller| self.reply_now(caller, Err(error.clone())));
    }

    /// Starts the next commit if one is due. Returns whether an epoch ended without one.
    pub(super) fn flush(&mut self) -> bool {
        if self.journal.in_flight.is_some() {
            return false;
        }
        self.gather();
        let proposal = self.propose_confirm().or_else(|| self.propose_swap());
        let proposal = proposal.or_else(|| self.propose_accept());
        let busy = self.is_busy() || proposal.is_some();
        let journal = &mut self.journal;
        if proposal.is_none() {
            if journal.changes.is_empty() && *journal.written.busy.get_or_insert(busy) == busy {
                journal.failure = None;
                journal.sync = false;
                let awaited = journal.awaited || !journal.held.is_empty();
                let epoch = journal.next_epoch();
                journal.release(epoch, &mut self.effects);
                return awaited;
            }
            let someone_waits = journal.held.iter().any(|held| matches!(held.1, Effect::Reply(..)));
            if !someone_waits && journal.retry_at().is_some_and(|at| self.now < at) {
                return false;
            }
        }
        let (proposal, proposed): (Option<Proposal>, _) = proposal.unzip();
        let changes = std::mem::take(&mut journal.changes);
        let sync = std::mem::take(&mut journal.sync) || proposal.is_some();
        let epoch = journal.next_epoch();
        journal.in_flight = Some(InFlight { epoch, changes: changes.clone(), sync });
        journal.proposed = proposed;
        journal.written.busy = Some(busy);
        self.effects.push(Effect::Commit(Commit { at: self.now, changes, proposal, busy, sync }));
        false
    }

    /// Adds the records that differ from what was written.
    fn gather(&mut self) {
        let Journal { changes, written, .. } = &mut self.journal;
        if self.session != written.session {
            written.session.clone_from(&self.session);
            changes.push(Change::Session(Box::new(self.session.clone())));
        }
        if !self.turns.iter().eq(&written.turns) {
            let changed = self.turns.iter().filter(|turn| !written.turns.contains(turn));
            changes.extend(changed.map(|turn| Change::Turn(Box::new(turn.clone()))));
            written.turns = self.turns.iter().cloned().collect();
        }
        let run = self.run.as_ref().filter(|run| run.exists()).map(|run| &run.record);
        if run != written.run.as_ref() {
            written.run = run.cloned();
            changes.extend(run.map(|run| Change::Run(Box::new(run.clone()))));
        }
    }

    pub(super) fn on_committed(&mut self, result: Result<bool>) {
        let journal = &mut self.journal;
        let Some(InFlight { epoch, changes, sync }) = journal.in_flight.take() else { return };
        // The run's output may have been waiting for this commit.
        self.run
            .iter_mut()
            .filter(|_| journal.failure.is_some())
            .for_each(|run| run.active_at = self.now);
        match &result {
            Ok(_) => {
                journal.failure = None;
                journal.release(epoch, &mut self.effects);
            }
            Err(error) => {
                journal.changes.splice(..0, changes);
                journal.sync |= sync;
                journal.awaited = true;
                // The flag may or may not have been written, so write it again.
                journal.written.busy = Some(true);
                let delay = journal.failure.as_ref().map_or(RETRY_FIRST, |last| last.delay * 2);
                let delay = delay.min(RETRY_LONGEST);
                let retry_at = self.now + delay;
                journal.failure = Some(Failure { error: error.clone(), delay, retry_at });
            }
        }
        match self.journal.proposed.take() {
            Some(Proposed::Accept(acceptance)) => self.on_accepted(*acceptance, result.clone()),
            Some(Proposed::Confirm) => self.on_confirmed(result.clone()),
            Some(Proposed::Swap(context)) => self.on_swapped(context, result.clone()),
            None => {}
        }
        self.resume_output();
        if let Err(error) = result {
            self.give_up_waiting_for_store(&error);
        }
    }

    /// Nobody waits for a store that is failing. What they asked for still holds in memory.
    fn give_up_waiting_for_store(&mut self, cause: &Error) {
        let unrecorded =
            cause.clone().context("the change took effect, but could not be saved yet");
        let replies = self.journal.held.extract_if(.., |held| matches!(held.1, Effect::Reply(..)));
        for (_, effect) in replies {
            if let Effect::Reply(caller, result) = effect {
                self.effects.push(Effect::Reply(caller, result.and(Err(unrecorded.clone()))));
            }
        }
        self.fail_connection_attempt(cause);
    }
}

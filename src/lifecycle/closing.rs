//! How a run ends and is confirmed gone.
//!
//! ```text
//! wanted -> killing -> draining -> empty -> recording -> gone
//!             `-> retained (kill again)        `-> unrecorded (only write again)
//! ```

use std::time::Duration;

use super::{
    Caller, Effect, Machine, Reply,
    attempt::Stage,
    journal::Proposed,
    nodes::for_turn,
    run::{Birth, Close, End, LiveRun},
};
use crate::model::{
    Cleanup, Code, Error, EventKind, Proof, Result, Time, TurnOrigin, TurnStatus,
    record::{Change, Order, Outcome, Proposal},
};

/// The waits before each retry, in seconds. The last one repeats.
const RETRY_AFTER: [u64; 5] = [1, 5, 30, 120, 300];

/// Why a caller waits for the run to be gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Closer {
    Stop,
    /// A stop that also waits for the preparer, since nothing will be left to clean up from.
    Removal,
    Release,
    Cleanup,
    Yield,
}

impl Machine {
    /// Begins to close the run, or after a failure tries again at once.
    pub(super) fn close_run(&mut self) {
        self.note_closing();
        self.retry_close_now();
    }

    /// The credential is invalid from here on.
    pub(super) fn note_closing(&mut self) {
        let Some(run) = self.run.as_mut().filter(|run| run.close.is_none()) else { return };
        run.close = Some(Close::Wanted);
        run.record.run.cleanup = Cleanup::Pending;
        (run.answer_by, run.cancel_by) = (None, None);
        if run.handing_off.is_some() {
            self.effects.push(Effect::Unwind { run: run.number() });
        }
        let unsent = run.record.owed.extract_if(.., |owed| Some(owed.0) != run.handing_off);
        // An earlier host may have sent those that it left.
        let unsent: Vec<_> = unsent.filter(|owed| owed.0 > run.inherited_orders).collect();
        for (_, order) in unsent {
            match order {
                Order::Prompt { .. } => self.take_back_delivery(None),
                Order::Steer { turn } => self.queue_instead(turn, "the run is ending"),
                _ => {}
            }
        }
    }

    pub(super) fn retry_close_now(&mut self) {
        let Some(run) = &mut self.run else { return };
        match run.close {
            Some(Close::Retained(_)) => run.close = Some(Close::Wanted),
            Some(Close::Unrecorded(proof, _)) => run.close = Some(Close::Empty(proof)),
            _ => {}
        }
    }

    pub(super) fn advance_close(&mut self) -> bool {
        let Some(run) = &mut self.run else { return false };
        match run.close {
            Some(Close::Wanted) if run.exists() && run.handing_off.is_none() => {
                if matches!(run.birth, Birth::Registering(..)) {
                    run.birth = Birth::NeverStarted;
                }
                run.close = Some(Close::Killing);
                let identity = run.record.identity.clone();
                self.effects.push(Effect::Close { run: run.number(), identity });
                true
            }
            Some(Close::Draining(proof)) => {
                let drained = run.end.is_some() || matches!(run.birth, Birth::NeverStarted);
                if drained && !self.session.prepared.contains(&run.record.launch) {
                    run.close = Some(Close::Empty(proof));
                    self.settle_run();
                    return true;
                }
                // The rest of the output cannot be read until what came before is stored.
                let stuck = self.journal.failure().filter(|_| !drained).map(unconfirmed);
                stuck.is_some_and(|error| self.fail_closers(&error))
            }
            _ => false,
        }
    }

    pub(super) fn on_closed(&mut self, number: u32, result: Result<Proof>) {
        let now = self.now;
        let Some(run) = self.run.as_mut().filter(|run| run.number() == number) else { return };
        match result {
            Ok(proof) => (run.close, run.is_unreachable) = (Some(Close::Draining(proof)), false),
            Err(_) if run.is_given_up => run.is_unreachable = true,
            Err(error) if error.code == Code::NodeUnreachable => {
                run.close = Some(Close::Retained(count_failure(run, &error, now)));
                run.is_unreachable = true;
                let error = error
                    .context("the run has lost its credential, and ends once its node answers");
                self.fail_closers(&error);
                // A turn can wait for that.
                if self.attempt.as_ref().is_some_and(|attempt| attempt.purpose.turn().is_none()) {
                    self.fail_attempt_that_needs_close(&error);
                }
            }
            Err(error) if error.code == Code::RunQuarantined => {
                run.close = Some(Close::Quarantined);
                run.record.run.cleanup = Cleanup::Quarantined;
                run.record.run.error = Some(error.message.clone());
                run.end = Some(End { cause: error.clone(), stderr: String::new() });
                self.tell(EventKind::notice("run_quarantined", error.message.clone()));
                self.settle_run();
                let error = self.quarantine().unwrap_or(error);
                self.fail_closers(&error);
                self.fail_attempt_that_needs_close(&error);
                // No run can follow, so nothing stays under way.
                self.withdraw_attempt(&error);
                self.condemn_running(Outcome::because(TurnStatus::Failed, error));
            }
            Err(error) => {
                run.close = Some(Close::Retained(count_failure(run, &error, now)));
                let error = Error::new(Code::CloseFailed, error.message)
                    .with_hint(format!("`hostler ps {}` shows what is left", self.name));
                self.fail_closers(&error);
                self.fail_attempt_that_needs_close(&error);
            }
        }
    }

    /// Ends what depended on the run, now that nothing more can come from it.
    pub(super) fn settle_run(&mut self) {
        let Some(run) = &mut self.run else { return };
        let End { cause, stderr } = run.end.clone().unwrap_or_else(|| End {
            cause: Error::new(Code::Interrupted, "the run was closed"),
            stderr: String::new(),
        });
        let with_stderr = |mut error: Error| {
            let is_unexplained = matches!(error.code, Code::AgentExited | Code::StartTimeout);
            if is_unexplained && !stderr.trim().is_empty() {
                error.message += &format!("; its stderr ends with:\n{}", stderr.trim_end());
            }
            error
        };
        self.cancel_requests();
        self.give_up_steering();
        if let Some(turn) = self.turns.front_mut().filter(|turn| turn.delivered) {
            let hint = format!("`hostler retry {0}` or `hostler send {0}` carries on", self.name);
            let cause = for_turn(cause.clone(), Code::Interrupted);
            let failed = !matches!(cause.code, Code::Interrupted | Code::RunQuarantined);
            let status = if failed { TurnStatus::Failed } else { TurnStatus::Interrupted };
            let lost = || Outcome::because(status, with_stderr(cause.clone()).with_hint(hint));
            let outcome = turn.verdict.take().unwrap_or_else(lost);
            // A replay is matched to a turn by its prompt.
            if outcome.status != TurnStatus::Cancelled && turn.origin == TurnOrigin::User {
                self.session.cut_short = Some(turn.number);
            }
            self.confirm_delivery();
            self.end_turn(outcome);
        }
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.is_readying()) {
            match attempt.refusal.take().or(attempt.spawned.then_some(cause)) {
                Some(error) => self.end_attempt(Err(with_stderr(error))),
                None => self.abandon_attempt(),
            }
        }
    }

    pub(super) fn propose_confirm(&mut self) -> Option<(Proposal, Proposed)> {
        let run = self.run.as_mut()?;
        let Some(Close::Empty(proof)) = run.close else { return None };
        run.close = Some(Close::Recording(proof));
        let mut record = Box::new(run.record.clone());
        record.run.cleanup = Cleanup::Confirmed;
        record.run.proof = Some(proof);
        record.run.error = None;
        record.run.ended_at = Some(self.now);
        Some((Proposal::Confirm { run: record, proof }, Proposed::Confirm))
    }

    /// Only a write that the store vouches for turns "the tree is empty" into "confirmed".
    pub(super) fn on_confirmed(&mut self, stored: Result<bool>) {
        let now = self.now;
        let Some(run) = &mut self.run else { return };
        let Some(Close::Recording(proof)) = run.close else { return };
        let error = match stored {
            Ok(true) => {
                self.effects.push(Effect::Discard { run: run.number() });
                self.run = None;
                return;
            }
            Ok(false) => Error::new(Code::CleanupUnconfirmed, "the store did not write it"),
            Err(error) => error,
        };
        let error = unconfirmed(&error);
        run.close = Some(Close::Unrecorded(proof, count_failure(run, &error, now)));
        self.fail_closers(&error);
        self.fail_attempt_that_needs_close(&error);
    }

    pub(super) fn answer_closers(&mut self) -> bool {
        if let Some(error) = self.quarantine() {
            return self.fail_closers(&error);
        }
        if self.run.is_some() {
            return false;
        }
        let done = self.closers.extract_if(.., |closer| match closer.1 {
            Closer::Stop => !self.session.stopping,
            Closer::Removal => !self.session.stopping && self.session.prepared.is_empty(),
            _ => true,
        });
        let done: Vec<_> = done.collect();
        for &(caller, closer) in &done {
            let reply = match closer {
                Closer::Yield => Reply::Yielded(self.session.conversation.clone()),
                _ => Reply::Done,
            };
            self.reply(caller, Ok(reply));
        }
        !done.is_empty()
    }

    /// Tells all who wait on this try at cleanup that it failed. Says whether there were any.
    fn fail_closers(&mut self, error: &Error) -> bool {
        let any = !self.closers.is_empty() || !self.parked.is_empty();
        let pending = cleanup_pending(error);
        for (caller, closer) in std::mem::take(&mut self.closers) {
            let asked_for_it = matches!(closer, Closer::Stop | Closer::Removal | Closer::Release);
            self.reply(caller, Err(if asked_for_it { error } else { &pending }.clone()));
        }
        for caller in
            std::mem::take(&mut self.parked).into_iter().filter_map(|parked| parked.caller)
        {
            self.reply(caller, Err(pending.clone()));
        }
        any
    }

    fn fail_attempt_that_needs_close(&mut self, error: &Error) {
        let Some(attempt) = &mut self.attempt else { return };
        if matches!(attempt.stage, Stage::Replacing(..) | Stage::Readying) {
            let error = attempt.refusal.take().unwrap_or_else(|| cleanup_pending(error));
            self.end_attempt(Err(error));
        }
    }

    pub(super) fn quarantine(&self) -> Option<Error> {
        let run = &self.run.as_ref().filter(|run| run.is_quarantined())?.record.run;
        let cause = run.error.as_deref().unwrap_or_default();
        let error =
            Error::new(Code::RunQuarantined, format!("run {} is quarantined: {cause}", run.number));
        Some(error.with_hint("`hostler doctor` shows the way out"))
    }

    /// The way out of quarantine. The run stays `quarantined` on record: nothing proves it clean.
    pub(super) fn forget_run(&mut self, caller: Caller) -> Result<()> {
        let mut run = self
            .run
            .take_if(|run| run.is_quarantined())
            .ok_or_else(|| Error::new(Code::InvalidState, "the session has no quarantined run"))?;
        run.record.run.ended_at = Some(self.now);
        let message = format!("run {} was forgotten, with no proof that it is gone", run.number());
        self.tell(EventKind::notice("run_forgotten", message));
        self.journal.push(Change::Run(Box::new(run.record)));
        self.reply(caller, Ok(Reply::Done));
        Ok(())
    }

    /// Cleans up one preparation that nothing holds any more.
    pub(super) fn clean_up_preparations(&mut self) -> bool {
        let attempt = self.attempt.as_ref().and_then(|attempt| attempt.stage.launch());
        let run = self.run.as_ref().filter(|run| !run.is_empty() && !run.is_quarantined());
        let held = [attempt, run.map(|run| run.record.launch)];
        let is_free =
            |launch: &u32| !held.contains(&Some(*launch)) && !self.with_preparer.contains(launch);
        let Some(launch) = self.session.prepared.iter().copied().find(is_free) else {
            return false;
        };
        self.with_preparer.push(launch);
        self.effects.push(Effect::CleanUp { launch });
        true
    }

    pub(super) fn on_cleaned_up(&mut self, launch: u32) {
        self.with_preparer.retain(|&other| other != launch);
        self.session.prepared.retain(|&other| other != launch);
    }
}

/// Puts a failed try on the run's record, and says when the next one is due.
fn count_failure(run: &mut LiveRun, error: &Error, now: Time) -> Time {
    let record = &mut run.record.run;
    let wait = RETRY_AFTER[(record.attempts as usize).min(RETRY_AFTER.len() - 1)];
    record.attempts += 1;
    record.cleanup = Cleanup::Failed;
    record.error = Some(error.message.clone());
    now + Duration::from_secs(wait)
}

/// Keeps the cause's code, so that a locked database or a full disk is reported as that.
fn unconfirmed(cause: &Error) -> Error {
    let message =
        format!("the run's processes are gone, but that is not durably confirmed: {cause}");
    Error { message, ..cause.clone() }
}

fn cleanup_pending(cause: &Error) -> Error {
    if cause.code == Code::RunQuarantined {
        return cause.clone();
    }
    let error =
        Error::new(Code::RuntimeCleanupPending, format!("the last run is not cleaned up: {cause}"));
    Error { hint: cause.hint.clone(), ..error }
}

//! What a session does when its run's node is out of reach, or its workspace is in a new place.
//!
//! Unreachable is not gone: the run keeps its turn, and no other starts until its end is proven or
//! a person gives the node up.

use super::{
    Caller, Machine, Reply,
    closing::Closer,
    run::{Close, End},
};
use crate::model::{
    Cleanup, Code, Error, EventKind, Time,
    record::{Change, Evidence},
};

/// How often in a row a turn is launched again because its node failed the launch.
const RELAUNCHES: u32 = 3;

const MOVED: &str = "your working directory has been made again from its last checkpoint, on \
                     another machine or in a new container. Its path may differ. Edits since that \
                     checkpoint, ignored files and programs that you had left running are gone.";

impl Machine {
    pub(super) fn on_unreachable(&mut self, why: String) {
        let Some(run) = &mut self.run else { return };
        run.is_unreachable = true;
        // Between turns it would only be noise, each time that a laptop sleeps.
        if self.delivered_turn().is_some() && self.run.as_mut().is_some_and(|run| run.tell_of_cut())
        {
            self.tell(EventKind::notice("node_unreachable", why));
        }
    }

    pub(super) fn on_reachable(&mut self) {
        let Some(run) = self.run.as_mut().filter(|run| run.is_unreachable) else { return };
        // The agent could not be heard, so its time to answer begins anew.
        (run.is_unreachable, run.active_at, run.idle_since) = (false, self.now, self.now);
        run.answer_by = run.answer_by.map(|_| self.now + self.rules.start_timeout);
        run.cancel_by = run.cancel_by.map(|_| self.now + self.rules.cancel_grace);
        if std::mem::take(&mut run.has_told_of_cut) {
            self.tell(EventKind::notice("node_reachable", "the node answers again"));
        }
        self.retry_close_now();
    }

    /// Leaves the run behind if the workspace is no longer where that is.
    pub(super) fn follow_workspace(&mut self, place: Option<String>) {
        if std::mem::replace(&mut self.session.place, place) == self.session.place {
            return;
        }
        self.close_run();
        // The agent's own history may have come along, as on a volume, so a resume is still tried.
        if let Some(conversation) = &mut self.session.conversation {
            conversation.owes_recap |= conversation.evidence > Evidence::None;
            conversation.evidence = conversation.evidence.min(Evidence::Prompted);
            if !self.session.news.iter().any(|news| news == MOVED) {
                self.session.news.push(MOVED.to_owned());
            }
        }
    }

    /// Whether a turn's launch that has failed with `error` is simply made again. The next one
    /// waits for the node, or gets a new place.
    pub(super) fn relaunches_after(&mut self, error: &Error) -> bool {
        let is_wanted = self.turns.front().is_some_and(|turn| turn.verdict.is_none());
        let relaunches = error.is_node_fault() && is_wanted && self.relaunches < RELAUNCHES;
        self.relaunches = if relaunches { self.relaunches + 1 } else { 0 };
        relaunches
    }

    /// Closes a run that began `before` then, and forgets it if its node does not answer.
    pub(super) fn give_up(&mut self, caller: Caller, before: Time) {
        let is_meant = |run: &&mut super::LiveRun| run.record.run.started_at <= before;
        let Some(run) = self.run.as_mut().filter(is_meant) else {
            return self.reply(caller, Ok(Reply::Done));
        };
        run.is_given_up = true;
        self.close_run();
        self.closers.push((caller, Closer::Release));
    }

    /// The run stays `quarantined` on record, since nothing proves it clean.
    pub(super) fn forget_given_up_run(&mut self) -> bool {
        let Some(run) = self.run.as_mut().filter(|run| {
            let is_still = run.exists() && run.handing_off.is_none() && !run.is_settled();
            run.is_given_up && run.is_unreachable && is_still
        }) else {
            return false;
        };
        let cause = Error::new(Code::Interrupted, "its node was given up");
        let had_ended = run.end.is_some();
        run.end.get_or_insert(End { cause: cause.clone(), stderr: String::new() });
        if run.is_empty() {
            // Only the rest of its output is out of reach.
            let message = format!(
                "run {} has ended, and any last output of it was given up with its node",
                run.number()
            );
            if !had_ended {
                self.tell(EventKind::notice("output_given_up", message));
            }
            return !had_ended;
        }
        run.close = Some(Close::Quarantined);
        let record = &mut run.record.run;
        (record.cleanup, record.error) = (Cleanup::Quarantined, Some(cause.message));
        record.ended_at = Some(self.now);
        let message = format!(
            "run {} was given up with its node; it is ended if that answers again",
            run.number()
        );
        self.tell(EventKind::notice("run_forgotten", message));
        self.settle_run();
        if let Some(run) = self.run.take() {
            self.journal.push(Change::Run(Box::new(run.record)));
        }
        true
    }
}

/// A turn's error. With a node's own code, an operation that awaits the turn would wait for the node.
pub(super) fn for_turn(error: Error, code: Code) -> Error {
    if error.is_node_fault() { Error { code, ..error } } else { error }
}

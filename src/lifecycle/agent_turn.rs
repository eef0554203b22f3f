//! Work that the agent begins by itself, such as a goal's next step or its answer to a background
//! command. It is a turn like any other, but nobody admits it and no answer ends it.

use std::time::Duration;

use super::{Machine, attempt::Stage};
use crate::model::{
    Code, Error, EventKind, Runtime, Time, ToolPatch, ToolStatus, TurnOrigin, TurnStatus,
    record::{Change, Order, Outcome, Tenure, TurnRecord},
    report::Report,
};

/// How long an agent that never says when it works is silent before its turn ends.
const QUIET_TIME: Duration = Duration::from_secs(10);
/// The same for one that has said that it has stopped. Codex says so between the steps of a goal.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// Beyond these, a call that has not ended no longer keeps the turn open.
const OPEN_CALLS: usize = 16;

/// Whether the report shows the agent at work. Usage, titles and the late end of an earlier call
/// do not. Nor does a call that has failed at once, which is how Codex says that a server is down.
pub(super) fn shows_work(report: &Report) -> bool {
    match report {
        Report::Working(is_working) => *is_working,
        Report::Tool(patch) => patch.announces && patch.status != Some(ToolStatus::Failed),
        Report::Asked { .. } | Report::Questioned { .. } => true,
        Report::Event(EventKind::Text { text } | EventKind::Thought { text }) => {
            !text.trim().is_empty()
        }
        Report::Event(EventKind::Image { .. }) => true,
        _ => false,
    }
}

impl Machine {
    fn agent_turn(&self) -> Option<&TurnRecord> {
        self.turns.front().filter(|turn| turn.origin == TurnOrigin::Agent)
    }

    /// Sees every report before anything else is made of it.
    pub(super) fn watch_for_work(&mut self, report: &Report) {
        // A prompt that is being handed off may yet be refused.
        let has_turn = self.delivered_turn().is_some() && self.attempt.is_none();
        let Some(run) = &mut self.run else { return };
        if let Report::Working(is_working) = report {
            run.record.agent.working = Some(*is_working);
            run.record.agent.unclaimed = *is_working && !has_turn;
        }
        if shows_work(report) || matches!(report, Report::Working(_) | Report::Tool(_)) {
            run.active_at = self.now;
        }
        if shows_work(report) && self.can_begin_agent_turn() {
            self.begin_agent_turn();
        }
        let Some(is_cancelled) = self.agent_turn().map(|turn| turn.verdict.is_some()) else {
            return;
        };
        let Some(agent) = self.run.as_mut().map(|run| &mut run.record.agent) else { return };
        match report {
            Report::Failing(error) => agent.failure = Some(error.clone()),
            Report::Working(true) => {
                agent.failure = None;
                // The last cancel fell between two steps, and so ended neither.
                if is_cancelled {
                    self.order(Order::Cancel);
                }
            }
            Report::Tool(patch) if agent.working.is_none() => track(&mut agent.open_calls, patch),
            _ => {}
        }
    }

    /// Gives a turn to work that began during a launch, if that launch has sent no prompt.
    pub(super) fn claim_work(&mut self) -> bool {
        let is_due = self.run.as_ref().is_some_and(|run| run.record.agent.unclaimed)
            && self.accepting().is_none()
            && self.can_begin_agent_turn();
        if is_due {
            self.begin_agent_turn();
        }
        is_due
    }

    fn can_begin_agent_turn(&self) -> bool {
        let Some(run) = self.run.as_ref().filter(|run| run.is_ready()) else { return false };
        let record = &run.record;
        // What comes before any prompt is a greeting or a replay, unless the agent says otherwise.
        let has_cause = record.first_prompt_at.is_some() || record.agent.working == Some(true);
        // A launch that has been let in holds the workspace, and the work joins its turn.
        let is_launching =
            self.attempt.as_ref().is_some_and(|it| !matches!(it.stage, Stage::Queued));
        has_cause
            && record.run.runtime == Runtime::Acp
            && record.tenure == Tenure::Lasting
            && !self.is_running()
            && !is_launching
    }

    fn begin_agent_turn(&mut self) {
        self.withdraw_attempt(&Error::new(Code::SessionActive, "the agent has begun to work"));
        self.session.counts.turns += 1;
        let turn = TurnRecord {
            number: self.session.counts.turns,
            origin: TurnOrigin::Agent,
            ahead_of: self.turns.front().map(|turn| turn.number),
            // Otherwise a prompt that only sets a goal would escape its timeout.
            timeout: self.session.last.and_then(|last| last.timeout),
            started_at: Some(self.now),
            shown: true,
            delivered: true,
            ..TurnRecord::default()
        };
        self.session
            .goal
            .iter_mut()
            .flat_map(|goal| &mut goal.shown.review)
            .for_each(|review| review.outdated = true);
        self.journal.push(Change::AgentTurn(Box::new(turn.clone())));
        self.journal.mark();
        self.turns.push_front(turn);
        self.tell(EventKind::TurnStarted);
        self.tell(EventKind::notice("began_by_itself", "the agent goes on by itself"));
        if let Some(run) = &mut self.run {
            run.record.agent.open_calls.clear();
            (run.record.agent.failure, run.record.agent.unclaimed) = (None, false);
        }
    }

    /// When the agent's own turn ends, unless it shows more work before then.
    pub(super) fn agent_turn_deadline(&self) -> Option<Time> {
        let (turn, run) = (self.agent_turn()?, self.run.as_ref().filter(|run| run.is_ready())?);
        let agent = &run.record.agent;
        let quiet = match agent.working {
            Some(true) => return None,
            Some(false) => SETTLING_TIME,
            None if !agent.open_calls.is_empty() => return None,
            None => agent.quiet_after.unwrap_or(QUIET_TIME),
        };
        // An agent that has heeded a cancel is found to have done so before the cancel escalates.
        let quiet = match turn.verdict {
            Some(_) => quiet.min(SETTLING_TIME).min(self.rules.cancel_grace / 2),
            None => quiet,
        };
        // Output is read only as fast as it is stored, so a stalled store looks like silence.
        let is_heard = self.journal.is_idle() && self.deferred.is_empty();
        (is_heard && !self.session.awaits_person()).then(|| run.active_at + quiet)
    }

    pub(super) fn end_agent_turn(&mut self) {
        let verdict = self.turns.front_mut().and_then(|turn| turn.verdict.take());
        let failure = self.run.as_mut().and_then(|run| run.record.agent.failure.take());
        let failure = failure.map(|error| Outcome::because(TurnStatus::Failed, error));
        self.conclude(verdict.or(failure).unwrap_or(Outcome::plain(TurnStatus::Completed)));
    }

    /// Tells the agent to end the turn in progress.
    pub(super) fn order_cancel(&mut self) {
        let is_own = self.agent_turn().is_some();
        if let Some(run) = self.run.as_mut().filter(|_| is_own) {
            run.active_at = self.now;
            if run.record.agent.working.is_some() {
                self.order(Order::Pause);
            }
        }
        self.order(Order::Cancel);
    }
}

fn track(open_calls: &mut Vec<String>, patch: &ToolPatch) {
    if patch.ends_call() {
        open_calls.retain(|id| *id != patch.id);
    } else if patch.announces && open_calls.len() < OPEN_CALLS && !open_calls.contains(&patch.id) {
        open_calls.push(patch.id.clone());
    }
}

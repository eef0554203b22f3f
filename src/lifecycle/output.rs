//! What a run's reports mean for the session.

use std::sync::Arc;

use super::{
    Effect, Machine,
    agent_turn::shows_work,
    run::{Birth, End},
};
use crate::model::{
    Code, EventKind, Settings, ToolPatch, TurnStatus,
    record::{Change, Conversation, Evidence, LastAgent, Order, Outcome},
    report::{Output, Report},
};

impl Machine {
    pub(super) fn on_output(&mut self, run: u32, output: Output) {
        if self.run.as_ref().is_none_or(|live| live.number() != run || live.is_settled()) {
            return self.effects.push(Effect::Acknowledge { run });
        }
        let may_begin_turn = self.accepting().is_some() && output.reports.iter().any(shows_work);
        if may_begin_turn || !self.deferred.is_empty() {
            // The run's credential does not outlast its end, whatever else has to wait.
            let is_end = |report: &Report| matches!(report, Report::Closing | Report::Ended { .. });
            if output.reports.iter().any(is_end) {
                self.note_closing();
            }
            return self.deferred.push((run, output));
        }
        for report in output.reports {
            self.watch_for_work(&report);
            self.on_report(report);
        }
        if let Some(checkpoint) = output.checkpoint {
            self.journal.push(Change::Checkpoint { run, checkpoint });
        }
        if output.sync {
            self.journal.mark();
        }
        self.journal.hold(Effect::Acknowledge { run });
    }

    pub(super) fn resume_output(&mut self) {
        for (run, output) in std::mem::take(&mut self.deferred) {
            self.on_output(run, output);
        }
    }

    fn on_report(&mut self, report: Report) {
        let turn = self.delivered_turn();
        let Some(run) = &mut self.run else { return };
        match report {
            Report::Attached if matches!(run.birth, Birth::Attaching) => {
                (run.birth, run.active_at) = (Birth::Running, self.now);
                let awaits_answer =
                    run.record.resumable.is_none() || run.pending_setting().is_some();
                run.answer_by = awaits_answer.then(|| self.now + self.rules.start_timeout);
            }
            Report::Attached => {}
            Report::Started { pid, identity } => {
                run.record.run.pid = Some(pid);
                run.record.identity = identity;
            }
            // Loading a long conversation gets time of its own.
            Report::Greeted => run.answer_by = Some(self.now + self.rules.start_timeout),
            Report::Introduced { name, steers, takes_instructions } => {
                self.on_introduced(&name, steers, takes_instructions);
            }
            Report::Ready { .. } if run.close.is_some() => {}
            Report::Ready { conversation, resumed, resumable, current } => {
                self.on_ready(conversation, resumed, resumable, current);
            }
            Report::Refused(error) => self.fail_run(error),
            Report::Set(result) => self.on_set(result),
            Report::ModeChanged(mode) => self.on_mode_changed(mode),
            Report::InForce(settings) => self.on_in_force(settings),
            Report::Titled(title) => self.session.title = Some(title),
            Report::Working(_) | Report::Failing(_) => {}
            Report::Event(kind @ (EventKind::Notice { .. } | EventKind::Diagnostic { .. })) => {
                self.tell(kind);
            }
            Report::Event(kind) => {
                if let EventKind::Usage { cost: Some(cost), .. } = &kind {
                    self.on_cost(cost);
                }
                self.tell_of(turn, kind);
            }
            Report::Quota(quota) => self.journal.push(Change::Quota(quota)),
            Report::Tool(patch) => self.patch_tool(turn, patch),
            Report::Recovered { turn, text, tools } => {
                tools.into_iter().for_each(|patch| self.patch_tool(Some(turn), patch));
                if !text.is_empty() {
                    self.tell_of(Some(turn), EventKind::Text { text });
                }
            }
            Report::Asked { request, tool, options, within_workspace } => {
                self.on_asked(request, *tool, options, within_workspace);
            }
            Report::Questioned { request, form, question } => {
                self.on_questioned(request, form, *question);
            }
            Report::Fulfilled { form } => self.on_fulfilled(&form),
            Report::Steered { turn, taken } => self.on_steered(turn, taken),
            Report::Withdrawn { request } => self.on_withdrawn(&request),
            Report::Answered { turn: answered, outcome } if turn == Some(answered) => {
                self.on_answered(*outcome);
            }
            Report::Answered { .. } => {}
            Report::Unreachable(why) => self.on_unreachable(why),
            Report::Reachable => self.on_reachable(),
            Report::Closing => self.note_closing(),
            Report::Exited(status) => run.record.run.exit_code = Some(status),
            Report::Ended { cause, stderr } => {
                run.end = Some(End { cause, stderr });
                self.note_closing();
            }
        }
    }

    fn patch_tool(&mut self, turn: Option<u32>, patch: ToolPatch) {
        self.journal.push(Change::Tool { turn, patch: Arc::new(patch) });
    }

    fn on_ready(&mut self, id: String, resumed: bool, resumable: bool, current: Settings) {
        let Some(run) = &mut self.run else { return };
        (run.record.resumable, self.relaunches) = (Some(resumable), 0);
        if !run.record.run.takeover {
            let (oversight, mode) = (&run.record.agent.oversight, &run.record.defaults.mode);
            self.session.last_agent =
                Some(LastAgent { oversight: oversight.clone(), mode: mode.clone() });
        }
        self.session.in_force.clone_from(&current);
        run.record.applied = current;
        run.answer_by = None;
        run.idle_since = self.now;
        self.session.cut_short = None;
        self.session.behind &= run.record.run.takeover;
        if !run.record.run.takeover && std::mem::take(&mut self.session.owes_pause) && resumed {
            self.order(Order::Pause);
        }
        let Some(run) = self.run.as_mut().filter(|_| !resumed) else { return };
        let its_turn = self.turns.front_mut().filter(|turn| Some(turn.number) == run.record.turn);
        let fresh = its_turn.is_some_and(|turn| std::mem::take(&mut turn.fresh));
        let former = self.session.conversation.take();
        // A fresh start that was cancelled meanwhile must not cost the conversation.
        if !fresh && former.as_ref().is_some_and(|former| former.evidence == Evidence::Answered) {
            self.session.conversation = former;
            return self.close_run();
        }
        let fresh = std::mem::take(&mut self.session.begins_anew) || fresh;
        let owes_recap = fresh || former.as_ref().is_some_and(|former| former.owes_recap);
        let conversation =
            Conversation { owes_recap, ..Conversation::new(id, self.id.clone(), Evidence::None) };
        run.record.conversation = Some(conversation.key());
        (self.session.conversation, self.session.title) = (Some(conversation), None);
        if fresh {
            let message = "a new conversation begins here, with a recap of the earlier one";
            self.tell(EventKind::notice("fresh_conversation", message));
        } else if former.is_some() {
            let message = "the agent had not saved the conversation, so a new one begins here";
            self.tell(EventKind::notice("new_conversation", message));
        }
    }

    fn on_answered(&mut self, mut outcome: Outcome) {
        self.confirm_delivery();
        if outcome.stop_reason.is_some()
            && outcome.status != TurnStatus::Cancelled
            && let Some(conversation) = &mut self.session.conversation
        {
            conversation.evidence = Evidence::Answered;
            conversation.owes_recap = false;
        }
        let gave_up = outcome.status == TurnStatus::Cancelled
            && self.turns.front().is_some_and(|turn| turn.verdict.is_none());
        // However the agent words giving up, the verdict says why it was asked to.
        if outcome.status != TurnStatus::Completed
            && let Some(verdict) = self.turns.front_mut().and_then(|turn| turn.verdict.take())
        {
            outcome = Outcome { status: verdict.status, error: verdict.error, ..outcome };
        }
        let number = self.turns.front().map(|turn| turn.number);
        self.conclude(outcome);
        if let Some(last) = self.session.last.as_mut().filter(|last| Some(last.number) == number) {
            last.gave_up = gave_up;
        }
    }

    /// Ends the turn that the agent has finished with.
    pub(super) fn conclude(&mut self, outcome: Outcome) {
        // Agents read their login when they start, so the next turn needs a new run to see one.
        if outcome.error.as_ref().is_some_and(|error| error.code == Code::AuthRequired) {
            self.close_run();
        }
        self.meter_turn(&outcome);
        self.end_turn(outcome);
    }
}

//! Deadlines. Each is derived from the state, so none can be left over from an earlier one.

use std::time::Duration;

use super::{Effect, Machine, Usage, requests::Work, run::Close};
use crate::model::{Code, Error, EventKind, Runtime, Time, TurnStatus, record::Outcome};

const MEMORY_POLL: Duration = Duration::from_secs(1);
/// How soon a scheduled retry is tried again if it could not be accepted.
const RETRY_AGAIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Timer {
    Answer,
    AgentTurn,
    Steering,
    Cancel,
    Turn,
    Cleanup,
    Inspect,
    Retry,
    Reading,
}

impl Machine {
    /// When the machine next needs a tick.
    pub fn deadline(&self) -> Option<Time> {
        self.timers().map(|(at, _)| at).chain(self.journal.retry_at()).min()
    }

    fn timers(&self) -> impl Iterator<Item = (Time, Timer)> + use<> {
        let run = self.run.as_ref();
        let is_heard = run.is_none_or(|run| !run.is_unreachable);
        let open = run.filter(|run| run.close.is_none() && is_heard);
        let turn = self.turns.front().filter(|turn| turn.verdict.is_none());
        let cleanup = run.and_then(|run| match run.close? {
            Close::Retained(at) | Close::Unrecorded(_, at) => Some(at),
            _ => None,
        });
        let inspected =
            open.filter(|run| run.is_trusted()).and_then(|run| run.inspected_at.zip(Some(run)));
        let memory =
            inspected.and_then(|(at, run)| run.record.max_memory.map(|_| at + MEMORY_POLL));
        let retry = self.session.pause.as_ref().filter(|_| !self.shutting_down);
        [
            (open.and_then(|run| run.answer_by), Timer::Answer),
            (self.agent_turn_deadline().filter(|_| is_heard), Timer::AgentTurn),
            (self.steering_deadline().filter(|_| is_heard), Timer::Steering),
            (open.and_then(|run| run.cancel_by), Timer::Cancel),
            (turn.and_then(|turn| Some(turn.started_at? + turn.timeout?)), Timer::Turn),
            (cleanup, Timer::Cleanup),
            (memory, Timer::Inspect),
            (inspected.and(self.idle_until()), Timer::Inspect),
            (retry.and_then(|pause| pause.until), Timer::Retry),
            (self.reading_deadline(), Timer::Reading),
        ]
        .into_iter()
        .filter_map(|(at, timer)| Some((at?, timer)))
    }

    fn idle_until(&self) -> Option<Time> {
        let is_idle = !self.is_running() && self.attempt.is_none() && !self.session.awaits_person();
        // A terminal program is used between turns too, and keeps its state only in itself.
        let run = self
            .run
            .as_ref()
            .filter(|run| is_idle && run.is_ready() && run.record.run.runtime == Runtime::Acp)?;
        Some(run.idle_since + self.rules.idle_after)
    }

    pub(super) fn fire_timers(&mut self) {
        let now = self.now;
        while let Some((_, timer)) = self.timers().find(|(at, _)| *at <= now) {
            self.fire(timer);
        }
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Answer => {
                let waited = humantime::format_duration(self.rules.start_timeout);
                let message = format!("the agent did not answer within {waited} of starting");
                let hint = "check that its command starts an ACP agent, or raise `start_timeout`";
                self.fail_run(Error::new(Code::StartTimeout, message).with_hint(hint));
            }
            Timer::AgentTurn => self.end_agent_turn(),
            Timer::Steering => self.give_up_steering(),
            Timer::Cancel => {
                let message = "the agent did not heed the cancel, so its run is being closed";
                self.tell(EventKind::notice("cancel_escalated", message));
                self.close_run();
            }
            Timer::Turn => {
                let allowed = self.turns.front().and_then(|turn| turn.timeout).unwrap_or_default();
                let message =
                    format!("the turn took longer than {}", humantime::format_duration(allowed));
                let error = Error::new(Code::TimedOut, message);
                self.condemn_running(Outcome::because(TurnStatus::Cancelled, error));
            }
            Timer::Reading => self.read_allowance(),
            Timer::Cleanup => self.retry_close_now(),
            Timer::Inspect => {
                if let Some(run) = &mut self.run {
                    run.inspected_at = None;
                    let (identity, agent) = (run.record.identity.clone(), run.record.run.pid);
                    self.effects.push(Effect::Inspect { run: run.number(), identity, agent });
                }
            }
            Timer::Retry => {
                // The pause ends when the retry is accepted, so a crash before that loses nothing.
                let asked = self.accepting().is_some()
                    || self.parked.iter().any(|parked| matches!(parked.work, Work::Retry));
                let hopeless = !asked && self.turn_to_retry().is_err_and(|error| !error.retryable);
                let hopeless = hopeless || (!asked && self.park(None, Work::Retry).is_err());
                if let Some(pause) = &mut self.session.pause {
                    pause.until = (!hopeless).then(|| self.now + RETRY_AGAIN);
                }
            }
        }
    }

    pub(super) fn on_inspected(&mut self, number: u32, usage: Option<Usage>) {
        let idle_too_long = self.idle_until().is_some_and(|until| until <= self.now);
        let Some(run) = self.run.as_mut().filter(|run| run.number() == number) else { return };
        run.inspected_at = Some(self.now);
        if run.close.is_some() {
            return;
        }
        let Some(usage) = usage else {
            // A run that cannot be inspected may have a live job, so it is not released.
            return run.idle_since = self.now;
        };
        if let Some(limit) = run.record.max_memory.filter(|limit| usage.memory_bytes > *limit) {
            let (used, limit) = (usage.memory_bytes >> 20, limit >> 20);
            let message = format!("the run used {used} MiB, past its `max_memory` of {limit} MiB");
            self.tell(EventKind::notice("memory_limit", message.clone()));
            let error = Error::new(Code::MemoryLimit, message);
            self.condemn_running(Outcome::because(TurnStatus::Failed, error.clone()));
            self.fail_run(error);
        } else if idle_too_long {
            let started_in_a_turn =
                |at: Time| run.record.first_prompt_at.is_some_and(|first| at >= first);
            if usage.youngest_child.is_some_and(started_in_a_turn) {
                run.idle_since = self.now;
            } else {
                self.tell(EventKind::notice("idle_release", "the idle run is being released"));
                self.close_run();
            }
        }
    }
}

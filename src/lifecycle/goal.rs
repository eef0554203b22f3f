//! When a session's goal begins, takes a round and ends. The goal's operation does the checking.
//!
//! A round is counted in the commit that accepts its turn, so a crash can neither repeat nor lose
//! one. What the operation asks for names the last turn that it saw, and is refused after another.

use super::{Caller, GoalChange, Machine, Reply, Round};
use crate::model::{
    Code, Error, EventKind, Goal, GoalStatus, Result, TurnStatus, Verdict, counted, limits,
    record::{Announcement, GoalRecord, Outcome, Pause, SessionRecord, TurnRecord},
    word,
};

impl GoalRecord {
    fn resume(&mut self) {
        let Goal { status, error, ended_at, dismissed, review, .. } = &mut self.shown;
        (*status, *error, *ended_at, *dismissed) = (GoalStatus::Running, None, None, false);
        review.take_if(|review| review.verdict.is_none());
        self.awaits_retry = false;
    }
}

impl SessionRecord {
    /// What accepting a turn does to the goal that the session has.
    pub(super) fn take_turn_into_goal(&mut self, turn: &TurnRecord, round: Option<&Round>) {
        let Some(goal) = &mut self.goal else { return };
        goal.shown.review.iter_mut().for_each(|review| review.outdated = true);
        match round {
            Some(round) => {
                goal.shown.round += 1;
                goal.shown.protected.clear();
                goal.failures.push(round.digests);
                if goal.shown.is_running() {
                    goal.shown.error = Some(round.failure.clone());
                }
            }
            None if goal.shown.is_running() => {}
            None if turn.retry_of.is_some() && goal.awaits_retry => goal.resume(),
            None => (goal.shown.dismissed, goal.awaits_retry) = (true, false),
        }
    }
}

fn overtaken() -> Error {
    Error::new(Code::SessionActive, "the session has had a turn since its work was checked")
}

impl Machine {
    /// The goal that needs an operation now, by its first turn.
    pub(super) fn goal_to_pursue(&self) -> Option<u32> {
        let has_started = !self.session.draft && self.session.needs.is_empty();
        Some(self.session.running_goal().filter(|_| has_started)?.shown.first_turn)
    }

    /// Whether the next turn begins a goal whose command has yet to be tried.
    pub(super) fn awaits_opening(&self) -> bool {
        let goal = self.session.running_goal().filter(|goal| goal.is_opening);
        // A goal can be resumed while that turn launches, and the check would then wait for it.
        goal.zip(self.turns.front().filter(|turn| turn.started_at.is_none()))
            .is_some_and(|(goal, turn)| goal.shown.first_turn == turn.number)
    }

    pub(super) fn check_no_goal(&self) -> Result<()> {
        let error =
            Error::new(Code::SessionActive, "the session has a goal that has not ended").with_hint(
                format!("`hostler cancel {}` ends it, and a plain prompt joins it", self.name),
            );
        self.session.running_goal().map_or(Ok(()), |_| Err(error))
    }

    pub(super) fn check_round(&self, round: &Round) -> Result<()> {
        let is_current = self.goal_to_pursue() == Some(round.first_turn)
            && self.has_had_no_turn_after(round.after_turn);
        is_current.then_some(()).ok_or_else(overtaken)
    }

    fn has_had_no_turn_after(&self, turn: u32) -> bool {
        self.session.counts.turns == turn && self.turns.is_empty() && self.accepting().is_none()
    }

    pub(super) fn change_goal(&mut self, first_turn: u32, change: GoalChange) -> Result<()> {
        let is_overtaken = matches!(change, GoalChange::End { after_turn: Some(turn), .. }
            if !self.has_had_no_turn_after(turn));
        let is_meant = |goal: &&mut Box<GoalRecord>| {
            goal.shown.is_running() && goal.shown.first_turn == first_turn
        };
        let Some(goal) = self.session.goal.as_mut().filter(is_meant) else { return Ok(()) };
        match change {
            GoalChange::Opened { passes } => {
                if std::mem::take(&mut goal.is_opening) && passes {
                    goal.shown.passed_at_start = true;
                    let message = "the goal's command passes already, so it cannot tell whether \
                                   the task gets done";
                    self.tell_of(
                        Some(first_turn),
                        EventKind::notice("goal_passes_already", message),
                    );
                }
            }
            GoalChange::Passed(passed) => {
                (goal.shown.protected, goal.passed) = (passed.protected(), Some(*passed));
            }
            GoalChange::Reviewed(review) if review.number > goal.reviews => {
                let by = goal.shown.review_by.as_deref().unwrap_or_default();
                let message = match &review.verdict {
                    Some(Verdict { approved: true, .. }) => format!("`{by}` approves"),
                    Some(_) => format!("`{by}` asks for changes"),
                    None => format!("`{by}` gave no verdict that counts"),
                };
                (goal.reviews, goal.shown.review) = (review.number, Some(*review));
                self.tell_of(None, EventKind::notice("reviewed", message));
            }
            GoalChange::Reviewed(_) => {}
            GoalChange::End { .. } if is_overtaken => return Err(overtaken()),
            GoalChange::End { status, error, .. } => {
                // The first turn was held for the goal's opening check, and ends with the goal.
                if self.awaits_opening() && !self.queue_is_held() {
                    let cancelled = Outcome::plain(TurnStatus::Cancelled);
                    self.turns[0]
                        .verdict
                        .get_or_insert(Outcome { error: error.clone(), ..cancelled });
                }
                self.end_goal(status, error);
            }
        }
        Ok(())
    }

    pub(super) fn end_goal(&mut self, status: GoalStatus, error: Option<Error>) {
        let Some(goal) = self.session.goal.as_mut().filter(|goal| goal.shown.is_running()) else {
            return;
        };
        let shown = &mut goal.shown;
        let rounds = counted(shown.round, "round");
        let message = match (status, &error) {
            (GoalStatus::Met, Some(error)) => {
                format!("the goal is met after {rounds}, but its work has not landed: {error}")
            }
            (_, error) => {
                let cause = error.as_ref().and_then(|error| error.message.lines().next());
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                format!("the goal is {} after {rounds}{cause}", word(&status))
            }
        };
        (shown.status, shown.error, shown.ended_at) = (status, error, Some(self.now));
        let code = format!("goal_{}", word(&status));
        self.tell_of(None, EventKind::notice(&code, message));
        self.journal.mark();
        if status != GoalStatus::Cancelled {
            let notice = Some((format!("goal/{}", self.now.millis()), code));
            self.announce(None, |news| Announcement { notice, ..news });
        }
    }

    /// A turn has paused the queue until a person acts.
    pub(super) fn end_goal_for(&mut self, error: &Error) {
        let Some(goal) = self.session.goal.as_mut().filter(|goal| goal.shown.is_running()) else {
            return;
        };
        goal.awaits_retry = true;
        let is_spent = error.code == Code::BudgetReached;
        let status = if is_spent { GoalStatus::Exhausted } else { GoalStatus::Stuck };
        self.end_goal(status, Some(error.clone()));
    }

    /// Ends a goal whose session has given up a retry that it had planned.
    pub(super) fn end_paused_goal(&mut self) -> bool {
        let pause = self.session.pause.as_ref().filter(|pause| pause.until.is_none());
        let Some(pause) = pause.filter(|_| self.session.running_goal().is_some()) else {
            return false;
        };
        let error = Error::new(pause.code, format!("turn {} could not be retried", pause.turn));
        self.end_goal_for(&error);
        true
    }

    /// A person wants no more of what goes on unasked.
    pub(super) fn call_off(&mut self) {
        self.session.review.iter_mut().for_each(|task| task.is_abandoned = true);
        if let Some(goal) = self.session.goal.as_mut().filter(|goal| goal.shown.needs_person()) {
            (goal.shown.dismissed, goal.awaits_retry) = (true, false);
        }
        if self.session.running_goal().is_some() {
            self.cancel_accepting_round();
            self.session.pause.iter_mut().for_each(|pause| pause.until = None);
            self.end_goal(GoalStatus::Cancelled, None);
        }
    }

    pub(super) fn resume_goal(&mut self, max_rounds: Option<u32>) -> Result<()> {
        self.check_not_moved()?;
        self.check_not_fenced()?;
        let refusal = |message: &str| Err(Error::new(Code::InvalidState, message));
        if self.session.stopping || self.accepting().is_some() {
            return Err(Error::new(Code::SessionActive, "the session is taking another request"));
        }
        let Some(goal) = &mut self.session.goal else { return refusal("the session has no goal") };
        let (shown, last) = (&mut goal.shown, self.session.last);
        let first_turn = shown.first_turn;
        let is_queued = self.turns.iter().any(|turn| turn.number == first_turn);
        if shown.status == GoalStatus::Met {
            return refusal("the goal is met");
        } else if !is_queued && last.is_none_or(|last| last.number < first_turn) {
            return refusal("the goal's prompt was withdrawn, so it has to be sent again");
        } else if max_rounds.is_some_and(|most| most < shown.round) {
            return Err(Error::invalid(format!("the goal is in round {} already", shown.round)));
        }
        let more = if shown.round >= shown.max_rounds { limits::ROUNDS } else { 0 };
        shown.max_rounds = max_rounds.unwrap_or(limits::GOAL_ROUNDS.min(shown.max_rounds + more));
        if !shown.is_running() {
            goal.failures.clear();
            // A review that the cancel cut short has had the next number.
            goal.reviews += u32::from(goal.shown.status == GoalStatus::Cancelled);
            goal.is_opening &= is_queued;
            // The agent has never had the task, so that turn is retried.
            if last.is_some_and(|last| last.number == first_turn && !last.delivered) {
                let pause =
                    Pause { turn: first_turn, code: Code::Cancelled, until: None, cause: None };
                self.session.pause.get_or_insert(pause);
            }
            self.take_goal_up();
        }
        Ok(())
    }

    /// A budget that it may be under has changed, so whatever a budget has ended is tried again.
    pub(super) fn replenish(&mut self) {
        let is_ended_by_budget = |goal: &&GoalRecord| {
            goal.shown.needs_person()
                && goal.shown.error.as_ref().is_some_and(|error| error.code.is_of_budget())
        };
        if self.accepting().is_some() {
            return;
        } else if self.session.goal.as_deref().filter(is_ended_by_budget).is_some() {
            return self.take_goal_up();
        }
        if let Some(pause) = self.session.pause.as_mut().filter(|pause| pause.code.is_of_budget()) {
            pause.until = Some(self.now);
        }
    }

    fn take_goal_up(&mut self) {
        self.session.goal.iter_mut().for_each(|goal| goal.resume());
        self.session.retries = 0;
        self.session.pause.iter_mut().for_each(|pause| pause.until = Some(self.now));
        self.tell_of(None, EventKind::notice("goal_resumed", "the goal goes on"));
    }

    pub(super) fn take_verdict(&mut self, caller: Caller, verdict: Verdict) -> Result<()> {
        let has_turn = self.delivered_turn().is_some();
        let Some(task) = self.session.review.as_mut().filter(|_| has_turn) else {
            return Err(Error::new(Code::InvalidState, "the session is not reviewing anything"));
        };
        task.verdict = Some(verdict);
        self.reply(caller, Ok(Reply::Done));
        Ok(())
    }
}

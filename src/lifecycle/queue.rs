//! Which turns are accepted, and how they end.

use std::{sync::Arc, time::Duration};

use super::{
    Caller, Machine, Reply, Round, Submission,
    attempt::Purpose,
    journal::Proposed,
    requests::{Work, fenced, stopped_first},
    run::LiveRun,
};
use crate::model::{
    ApprovalPolicy, Budget, Code, Error, EventKind, Extras, NewGoal, Overlay, Result,
    ReviewComment, Secrets, Settings, TurnOrigin, TurnStatus, head, limits,
    record::{
        Change, GoalRecord, LastTurn, Outcome, Pause, Proposal, SessionRecord, Steer, TurnRecord,
    },
};

/// How long to wait out a usage limit whose reset time is unknown. It doubles each time.
const LIMIT_WAIT: Duration = Duration::from_secs(15 * 60);
/// Added to a reset time, which agents round down.
const LIMIT_MARGIN: Duration = Duration::from_secs(1);
/// The prompt with which a turn that had none is retried.
const CARRY_ON_OWN_WORK: &str = "Carry on with the work that you had begun.";
/// After this many failures with the same error, the conversation itself is the likely cause.
const SAME_FAILURES: u32 = 3;
/// What a listing says of a failed turn's error.
const CAUSE_BYTES: usize = 300;

/// A turn on its way into the store.
pub(super) struct Acceptance {
    pub caller: Option<Caller>,
    pub turn: TurnRecord,
    overlay: Option<Overlay>,
    secrets: Secrets,
    approve: Option<ApprovalPolicy>,
    extras: Extras,
    interrupt: bool,
    is_next: bool,
    ends_rewind: bool,
    await_delivery: bool,
    goal: Option<NewGoal>,
    round: Option<Round>,
    budget: Budget,
    comments: Vec<ReviewComment>,
    /// The session as the proposal stores it.
    stored_session: SessionRecord,
}

impl Acceptance {
    /// What accepting the turn does to the session, in the store and then in memory.
    fn apply(&self, session: &mut SessionRecord) {
        session.counts.turns = self.turn.number;
        session.draft = false;
        session.pause = None;
        session.rewind.take_if(|_| self.ends_rewind);
        session.launch.add(&self.secrets);
        session.extras.add(&self.extras);
        session.budget = session.budget.with(self.budget);
        // A comment that was edited while the turn was being stored stays, for a later turn.
        session.comments.retain(|comment| !self.comments.contains(comment));
        match &self.goal {
            Some(goal) => session.goal = Some(Box::new(GoalRecord::new(goal, self.turn.number))),
            None => session.take_turn_into_goal(&self.turn, self.round.as_ref()),
        }
        if self.approve.is_some_and(|policy| policy < session.approve) {
            session.tightening = Some(self.turn.number - 1);
        }
        if self.turn.retry_of.is_some() {
            session.tightening = session.tightening.map(|_| self.turn.number);
        }
        session.approve = self.approve.unwrap_or(session.approve);
        if self.turn.fresh && session.moved_to.take().is_some() {
            session.conversation = None;
        }
    }
}

impl Machine {
    pub(super) fn accepting(&self) -> Option<&Acceptance> {
        match &self.journal.proposed {
            Some(Proposed::Accept(acceptance)) => Some(acceptance),
            _ => None,
        }
    }

    /// When a goal is cancelled, so is a round that is being committed or is still parked.
    pub(super) fn cancel_accepting_round(&mut self) {
        if let Some(Proposed::Accept(acceptance)) = &mut self.journal.proposed
            && (acceptance.round.is_some() || acceptance.caller.is_none())
        {
            acceptance.turn.verdict.get_or_insert(Outcome::plain(TurnStatus::Cancelled));
        }
        self.parked.retain(|parked| parked.caller.is_some());
    }

    /// The turn that the agent has, or may have.
    pub(super) fn delivered_turn(&self) -> Option<u32> {
        self.turns.front().filter(|turn| turn.delivered).map(|turn| turn.number)
    }

    pub(super) fn queue_is_held(&self) -> bool {
        self.session.draft
            || !self.session.needs.is_empty()
            || self.session.pause.is_some()
            || self.run.as_ref().is_some_and(LiveRun::is_quarantined)
    }

    pub(super) fn check_send(&self, submission: &Submission) -> Result<()> {
        if !submission.fresh {
            self.check_not_moved()?;
        }
        if submission.goal.is_some() {
            self.check_no_goal()?;
        }
        self.check_comments(&submission.comments)?;
        submission.round.iter().try_for_each(|round| self.check_round(round))?;
        match submission.overlay {
            // An overlay must not wait in a queue. The fence is checked when it is delivered.
            Some(_) => self.check_needs_met().and_then(|()| self.check_inactive()),
            None if self.session.fenced => Err(fenced()),
            None => Ok(()),
        }
    }

    pub(super) fn turn_to_retry(&self) -> Result<LastTurn> {
        self.check_not_moved()?;
        self.check_not_fenced()?;
        if self.session.pause.is_none() {
            self.check_inactive()?;
        }
        let hint = format!("`hostler send {} PROMPT` gives it a new turn", self.name);
        // A turn that was cancelled pauses the queue only if it is still wanted.
        let is_owed = |pause: &Pause| pause.code.is_of_budget() || pause.code == Code::Cancelled;
        match self.session.last {
            Some(last)
                if self.session.pause.as_ref().is_some_and(is_owed)
                    || matches!(last.status, TurnStatus::Failed | TurnStatus::Interrupted) =>
            {
                let message = "that turn had an overlay, which is not kept";
                (!last.lent).then_some(last).ok_or(Error::new(Code::OverlayLost, message))
            }
            _ => Err(Error::new(Code::InvalidState, "the session has no failed turn to retry")),
        }
        .map_err(|error| error.with_hint(hint))
    }

    /// Offers the oldest parked send, which `unpark` has checked, to the store.
    pub(super) fn propose_accept(&mut self) -> Option<(Proposal, Proposed)> {
        if self.is_winding_down() || !self.journal.is_durable(self.agent_epoch) {
            return None;
        }
        let is_send = |work: &Work| matches!(work, Work::Send(_) | Work::Retry);
        let index = self.parked.iter().position(|parked| is_send(&parked.work))?;
        let retried = self.turn_to_retry().ok();
        let parked = self.parked.remove(index)?;
        let (submission, retried) = match parked.work {
            Work::Send(submission) => (*submission, None),
            _ => (
                Submission { prompt: Arc::new(CARRY_ON_OWN_WORK.into()), ..Submission::default() },
                retried,
            ),
        };
        let in_progress = self.turns.front().filter(|_| self.is_running() || !self.queue_is_held());
        let steer = in_progress.filter(|_| submission.steer);
        let is_next = submission.is_next || submission.interrupt;
        let first_waiting = self.turns.get(self.first_waiting());
        let turn = TurnRecord {
            number: self.session.counts.turns + 1,
            settings: retried.map_or(submission.settings, |_| self.session.unapplied.clone()),
            effort: Settings::effort_in(&submission.prompt),
            is_command: submission.prompt.text().starts_with('/'),
            ahead_of: first_waiting.filter(|_| is_next).map(|turn| turn.number),
            steer: steer.map(|turn| Steer { into: turn.number, sent: false }),
            timeout: retried.map_or(submission.timeout, |last| last.timeout),
            lent: submission.overlay.is_some(),
            fresh: retried.map_or(submission.fresh, |last| last.fresh),
            retry_of: retried.map(|last| last.number),
            continues: retried.is_some_and(|last| last.delivered),
            ..TurnRecord::default()
        };
        let mut acceptance = Acceptance {
            caller: parked.caller,
            turn: turn.clone(),
            overlay: submission.overlay,
            secrets: self.take_offer(parked.caller),
            approve: submission.approve,
            extras: submission.extras,
            interrupt: submission.interrupt,
            is_next,
            ends_rewind: submission.ends_rewind,
            await_delivery: submission.await_delivery,
            goal: submission.goal,
            round: submission.round,
            budget: submission.budget,
            comments: submission.comments,
            stored_session: SessionRecord::default(),
        };
        let mut session = Box::new(self.session.clone());
        acceptance.apply(&mut session);
        acceptance.stored_session.clone_from(&session);
        let prompt = retried
            .is_none_or(|last| last.origin == TurnOrigin::Agent)
            .then_some(submission.prompt);
        let accept =
            Proposal::Accept { turn: Box::new(turn), prompt, key: submission.key, session };
        Some((accept, Proposed::Accept(Box::new(acceptance))))
    }

    pub(super) fn on_accepted(&mut self, acceptance: Acceptance, stored: Result<bool>) {
        let refusal = match stored {
            Ok(true) => None,
            Ok(false) => Some(Error::new(Code::KeyConflict, "the key has been used")),
            Err(error) => Some(error),
        };
        if let Some(error) = refusal {
            if let Some(caller) = acceptance.caller {
                self.reply_now(caller, Err(error));
            }
            return;
        }
        acceptance.apply(&mut self.session);
        if !acceptance.budget.is_empty() {
            self.note_new_budget();
        }
        if let Some(goal) = self.session.goal.as_ref().filter(|_| acceptance.round.is_some()) {
            let message = format!("round {} of {}", goal.shown.round, goal.shown.max_rounds);
            self.tell_of(Some(acceptance.turn.number), EventKind::notice("goal_round", message));
        }
        self.keep_secrets(&acceptance.secrets);
        self.journal.accepted(acceptance.stored_session, &acceptance.turn);
        let Acceptance { caller, mut turn, overlay, interrupt, is_next, await_delivery, .. } =
            acceptance;
        let number = turn.number;
        if let Some(overlay) = overlay {
            self.lent = Some((number, overlay));
        }
        let first_waiting = self.first_waiting();
        if let Some(first) = self.turns.front_mut().filter(|_| interrupt && first_waiting > 0) {
            first.verdict.get_or_insert(Outcome::plain(TurnStatus::Cancelled));
        }
        if is_next || turn.retry_of.is_some() {
            // The turn that was first may be waiting for the workspace.
            if first_waiting == 0
                && self.attempt.as_ref().is_some_and(|it| it.purpose.turn().is_some())
            {
                self.abandon_attempt();
            }
            turn.ahead_of = self.turns.get(first_waiting).filter(|_| is_next).map(|it| it.number);
            self.turns.insert(first_waiting, turn);
        } else {
            self.turns.push_back(turn);
        }
        match caller {
            Some(caller) if await_delivery => {
                self.awaiting_delivery.push((number, caller));
            }
            Some(caller) => self.reply_now(caller, Ok(Reply::Turn(number))),
            None => {}
        }
    }

    /// The index of the first turn that another may go ahead of. One whose workspace is being set
    /// up has not started, but is in progress all the same.
    fn first_waiting(&self) -> usize {
        usize::from(self.is_running() || self.is_admitting_turn())
    }

    pub(super) fn begin_next_turn(&mut self) -> bool {
        let free = self.attempt.is_none()
            && !self.queue_is_held()
            && !self.is_winding_down()
            && self.journal.is_durable(self.agent_epoch)
            && self.journal.is_durable(self.charge_epoch)
            && !self.awaits_opening()
            && (self.is_running() || !self.is_taken_over())
            && !self.shutting_down;
        let next = self
            .turns
            .front()
            .filter(|turn| free && !turn.delivered && !turn.is_steered())
            .map(|turn| turn.number);
        if let Some(turn) = next {
            self.begin_attempt(Purpose::Turn(turn));
        }
        next.is_some()
    }

    pub(super) fn cancel(&mut self, turn: Option<u32>) -> Result<()> {
        let cancelled = Outcome::plain(TurnStatus::Cancelled);
        let is_moving = self.is_running() || !self.queue_is_held();
        let index = match turn {
            Some(number) if number == 0 || number > self.session.counts.turns => {
                return Err(Error::new(Code::NotFound, format!("there is no turn {number}")));
            }
            Some(number) => self.turns.iter().position(|turn| turn.number == number),
            None => self.turns.front().filter(|_| is_moving).map(|_| 0),
        };
        let first = self.session.running_goal().map(|goal| goal.shown.first_turn);
        let is_goals_own = index.is_some() && turn == first;
        if turn.is_none() || is_goals_own || (index == Some(0) && self.is_running()) {
            self.call_off();
        }
        match index {
            Some(0) if is_moving => {
                self.turns[0].verdict.get_or_insert(cancelled);
            }
            // Withdrawn from the queue: it says nothing about the state of the session's work.
            Some(index) => {
                self.finish_turn(index, cancelled);
                self.session.draft &= !self.turns.is_empty();
            }
            None => {}
        }
        Ok(())
    }

    /// Decides how the turn in progress ends, unless that is decided or the agent finishes first.
    pub(super) fn condemn_running(&mut self, verdict: Outcome) {
        if let Some(turn) = self.turns.front_mut().filter(|turn| turn.started_at.is_some()) {
            turn.verdict.get_or_insert(verdict);
        }
    }

    /// Carries out the first turn's verdict: at once if the agent does not have it, otherwise by
    /// asking the agent. If the run is closing, that ends it.
    pub(super) fn enforce_verdict(&mut self) -> bool {
        let Some(turn) = self.turns.front() else { return false };
        let Some(verdict) = turn.verdict.clone() else { return false };
        if turn.is_steered() {
            self.finish_turn(0, verdict);
            return true;
        }
        if !turn.delivered {
            if self.attempt.as_ref().is_some_and(|attempt| attempt.purpose.turn().is_some()) {
                self.abandon_attempt();
            }
            self.end_turn(verdict);
            return true;
        }
        let cancel_by = self.now + self.rules.cancel_grace;
        let Some(run) = self.run.as_mut().filter(|run| run.close.is_none()) else { return false };
        if run.cancel_by.is_some() {
            return false;
        }
        run.cancel_by = Some(cancel_by);
        self.order_cancel();
        self.cancel_requests();
        true
    }

    /// Ends the first turn, with all that follows from that for the session.
    pub(super) fn end_turn(&mut self, mut outcome: Outcome) {
        self.cancel_requests();
        self.note_repeated_failure(&mut outcome);
        let carries_on =
            outcome.error.as_ref().is_some_and(|error| error.code == Code::PolicyChanged);
        let pauses = |error: &Error| match outcome.status {
            TurnStatus::Failed => true,
            TurnStatus::Interrupted => self.is_unattended() && !carries_on,
            _ => error.code.is_of_budget(),
        };
        let failure = outcome.error.clone().filter(pauses);
        let Some(turn) = self.finish_turn(0, outcome) else { return };
        let TurnRecord { number, delivered, lent, origin, .. } = turn;
        let status = turn.status();
        // A goal announces its own end, and its reviewer's.
        let is_news =
            (turn.started_at.is_some() || status != TurnStatus::Cancelled || failure.is_some())
                && self.session.running_goal().is_none()
                && self.session.review.is_none();
        if is_news {
            self.announce(Some(number), |news| news);
        }
        let last = LastTurn {
            number,
            status,
            delivered: delivered || turn.continues,
            lent,
            fresh: turn.fresh,
            timeout: turn.timeout,
            origin,
            started_at: turn.started_at,
            gave_up: false,
        };
        // Only a person moves on from a turn that was cut short. Whatever the agent adds by itself,
        // that turn stays the session's status and the one to retry, and its files stay uncommitted.
        let is_paused = self.session.pause.is_some() && origin == TurnOrigin::Agent;
        let follows_cut = origin == TurnOrigin::Agent
            && status == TurnStatus::Completed
            && self.session.last.is_some_and(|last| last.status != TurnStatus::Completed);
        if !is_paused && !follows_cut {
            self.session.last = Some(last);
            // A setting that the agent has refused would only fail the retry too.
            let is_refused = failure.as_ref().is_some_and(|error| error.code == Code::Unsupported);
            let is_owed = !delivered && !is_refused;
            self.session.unapplied =
                if is_owed { turn.settings.clone() } else { Settings::default() };
        }
        if status == TurnStatus::Completed {
            (self.session.limit_waits, self.session.retries) = (0, 0);
        }
        if let Some(run) = &mut self.run {
            run.cancel_by = None;
            run.idle_since = self.now;
        }
        if delivered {
            self.checkpoint(&turn, status == TurnStatus::Completed && !follows_cut);
        }
        match failure {
            _ if self.session.stopping || is_paused => {}
            Some(error) => self.pause(number, lent, &error),
            None if carries_on && !lent => {
                let (code, until) = (Code::PolicyChanged, Some(self.now));
                self.session.pause = Some(Pause { turn: number, code, until, cause: None });
            }
            None => {}
        }
    }

    fn note_repeated_failure(&mut self, outcome: &mut Outcome) {
        let error = outcome.error.as_mut().filter(|error| error.code == Code::AgentError);
        let former = self.session.repeated_error.take();
        let Some(error) = error else { return };
        // The end of a message often has the id of a request.
        let start = head(&error.message, 80).to_owned();
        let count = former.filter(|former| former.0 == start).map_or(1, |former| former.1 + 1);
        self.session.repeated_error = Some((start, count));
        if count >= SAME_FAILURES {
            error.hint = Some(format!(
                "this has failed {count} times in a row; `hostler send {0} /compact` shortens the \
                 conversation, and `hostler send {0} --fresh PROMPT` begins a new one",
                self.name
            ));
        }
    }

    pub(super) fn finish_turn(&mut self, index: usize, outcome: Outcome) -> Option<TurnRecord> {
        let mut turn = self.turns.remove(index)?;
        if turn.is_steered() {
            let overtaken = self.turns.iter().take(index).find(|other| !other.delivered);
            (turn.delivered, turn.ahead_of) = (true, overtaken.map(|other| other.number));
        } else {
            // A steered prompt that was never sent is no part of the turn that it was meant for.
            turn.steer = None;
        }
        let number = turn.number;
        if !std::mem::replace(&mut turn.shown, true) {
            self.journal.push(Change::ShowPrompt { turn: number });
        }
        turn.verdict = None;
        turn.ended = Some((outcome.clone(), self.now));
        self.journal.push(Change::Turn(Box::new(turn.clone())));
        self.journal.mark();
        self.lent.take_if(|lent| lent.0 == number);
        let delivery = match (&outcome.error, turn.delivered) {
            (_, true) => Ok(Reply::Turn(number)),
            (Some(error), _) => Err(error.clone()),
            (None, _) if self.session.stopping => Err(stopped_first()),
            (None, _) => Err(Error::cancelled_before_delivery()),
        };
        self.answer_awaiting_delivery(number, &delivery);
        let Outcome { status, stop_reason, error, usage } = outcome;
        let cost = if index == 0 { self.take_turn_cost() } else { None };
        self.tell_of(
            Some(number),
            EventKind::TurnEnded { status, stop_reason, error, usage, cost },
        );
        Some(turn)
    }

    fn pause(&mut self, turn: u32, lent: bool, error: &Error) {
        let waits = self.session.limit_waits;
        let carries_on = error.code == Code::UsageLimit
            && (self.is_unattended() || (self.rules.wait_on_limit && waits < limits::LIMIT_WAITS))
            && !lent;
        let until = carries_on.then(|| match error.resets_at.filter(|at| *at > self.now) {
            Some(at) => at + LIMIT_MARGIN,
            None => self.now + LIMIT_WAIT * 2u32.pow(waits.min(limits::LIMIT_WAITS - 1)),
        });
        self.session.limit_waits += u32::from(carries_on);
        let until = until.or_else(|| if lent { None } else { self.plan_retry(error) });
        let cause = error.message.lines().next().map(|line| head(line, CAUSE_BYTES).to_owned());
        self.session.pause = Some(Pause { turn, code: error.code, until, cause });
        if let Some(until) = until {
            let code = if carries_on { "waiting_for_limit" } else { "retrying" };
            return self.tell(EventKind::notice(code, format!("carrying on at {until}")));
        } else if !self.turns.is_empty() {
            let message = format!("turn {turn} failed, so the queue is paused");
            self.tell(EventKind::notice("queue_paused", message));
        }
        self.end_goal_for(error);
    }

    pub(super) fn answer_awaiting_delivery(&mut self, turn: u32, result: &Result<Reply>) {
        let waiting = self.awaiting_delivery.extract_if(.., |waiting| waiting.0 == turn);
        for (_, caller) in waiting.collect::<Vec<_>>() {
            self.reply(caller, result.clone());
        }
    }

    /// Fails a caller who awaits a delivery from a stalled queue. The turn stays queued.
    pub(super) fn refuse_stalled_delivery(&mut self) -> bool {
        let is_queued = |number: u32| {
            let mut queued =
                self.turns.iter().filter(|turn| !turn.delivered && turn.verdict.is_none());
            queued.any(|turn| turn.number == number)
        };
        let index = self.awaiting_delivery.iter().position(|waiting| is_queued(waiting.0));
        let Some((index, error)) = index.and_then(|index| Some((index, self.stall()?))) else {
            return false;
        };
        let (turn, caller) = self.awaiting_delivery.remove(index);
        let message = format!("turn {turn} stays queued: {error}");
        self.reply(caller, Err(Error { message, ..error }));
        true
    }

    fn stall(&self) -> Option<Error> {
        let pause = self.session.pause.as_ref().filter(|pause| pause.until.is_none());
        let paused = pause.map(|pause| {
            let message = format!("turn {} failed, so the queue is paused", pause.turn);
            Error::new(Code::NeedsPerson, message)
        });
        let unmet = self.check_needs_met().err();
        self.shutting_down.then(Error::shutting_down).or(self.quarantine()).or(paused).or(unmet)
    }
}

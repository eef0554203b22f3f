//! What a caller's request means in the state that it meets.

use super::{
    Audience, Caller, Effect, Machine, Reply, Request, Submission,
    attempt::{Purpose, Stage},
    closing::Closer,
    journal::Proposed,
    run::LiveRun,
};
use crate::model::{
    Code, ContextSwap, Error, EventKind, Need, Overlay, Result, Secrets, SessionId, Time,
    TurnStatus, limits,
    record::{Announcement, Outcome, Pause, RewindStage},
};

/// How many of the latest notices for the agent are kept until its next prompt.
const NEWS: usize = 5;

/// A request that waits in memory, for a run to finish closing or for the next commit.
pub(super) struct Parked {
    /// None when the session retries unasked.
    pub caller: Option<Caller>,
    pub work: Work,
}

pub(super) enum Work {
    Send(Box<Submission>),
    Retry,
    Ensure,
    Takeover,
    Reprepare { overlay: Option<Overlay>, swap: Option<Box<ContextSwap>> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Removal {
    Underway,
    Done,
}

pub(crate) fn stopped_first() -> Error {
    Error::new(Code::SessionNotAdmitted, "the session was stopped before this could begin")
}

fn was_removed() -> Error {
    Error::new(Code::NotFound, "the session was removed")
}

pub(crate) fn fenced() -> Error {
    Error::new(Code::EditRetryInProgress, "the session's history is being rewritten")
        .with_hint("send again when that has finished")
}

impl Machine {
    pub(super) fn on_request(&mut self, caller: Caller, request: Request, secrets: Secrets) {
        let served = self
            .check_open_for(&request)
            .and_then(|()| self.offer_secrets(caller, secrets))
            .and_then(|()| self.serve(caller, request));
        if let Err(error) = served {
            self.reply_now(caller, Err(error));
        }
    }

    fn check_open_for(&self, request: &Request) -> Result<()> {
        let begins_work = matches!(
            request,
            Request::Send(_)
                | Request::Start { .. }
                | Request::Retry { .. }
                | Request::Ensure
                | Request::Takeover
                | Request::Reprepare { .. }
                | Request::Fence(_)
                | Request::Policy(_)
                | Request::Connect(_)
                | Request::BeginRewind { .. }
                | Request::Retract { .. }
                | Request::Handoff { .. }
                | Request::Needs(_)
                | Request::NeedsMet { .. }
                | Request::Tell { .. }
                | Request::Report { .. }
                | Request::Yield { .. }
                | Request::ResumeGoal { .. }
                | Request::Budget(_)
                | Request::SaveComment(_)
        );
        let is_refused_in_rewind = match request {
            Request::Send(submission) => !submission.ends_rewind,
            Request::Start { .. } | Request::Reprepare { .. } | Request::Yield { .. } => true,
            _ => false,
        };
        match self.removal {
            _ if matches!(request, Request::Restored) => Ok(()),
            Some(Removal::Done) => Err(was_removed()),
            Some(Removal::Underway) if begins_work => {
                Err(Error::new(Code::SessionNotAdmitted, "the session is being archived"))
            }
            _ if self.archived && begins_work => {
                Err(Error::new(Code::InvalidState, "the session is archived")
                    .with_hint(format!("`hostler restore {}` brings it back", self.name)))
            }
            _ if self.shutting_down
                && (begins_work || matches!(request, Request::BeginRemoval)) =>
            {
                Err(Error::shutting_down())
            }
            _ if self.session.rewind.is_some() && is_refused_in_rewind => Err(fenced()),
            _ => Ok(()),
        }
    }

    /// Either refuses, or sees to it that `caller` is answered.
    fn serve(&mut self, caller: Caller, request: Request) -> Result<()> {
        match request {
            Request::Wake(overlay) => {
                let first = self.turns.front().filter(|turn| turn.lent).map(|turn| turn.number);
                self.lent = first.zip(overlay).or(self.lent.take());
                self.reply_now(caller, Ok(Reply::Done));
            }
            Request::Send(submission) => self.park(Some(caller), Work::Send(submission))?,
            Request::Retry { at: None } => self.park(Some(caller), Work::Retry)?,
            Request::Retry { at: Some(at) } => self.retry_later(caller, at)?,
            Request::Ensure => self.park(Some(caller), Work::Ensure)?,
            Request::Takeover => self.park(Some(caller), Work::Takeover)?,
            Request::Reprepare { overlay, swap } => {
                self.park(Some(caller), Work::Reprepare { overlay, swap })?;
            }
            Request::Start { await_delivery } => self.start(caller, await_delivery)?,
            Request::Cancel { turn } => {
                self.cancel(turn)?;
                self.reply(caller, Ok(Reply::Done));
            }
            Request::Answer { id, answer } => self.answer(caller, id, &answer)?,
            Request::Respond { id, response } => self.respond(caller, id, response)?,
            Request::Policy(policy) => self.set_policy(caller, policy),
            Request::Connect(connection) => {
                let passage = self.connect(connection);
                self.reply(caller, Ok(Reply::Passage(passage)));
            }
            Request::Hosts(change) => {
                self.change_hosts(change)?;
                self.reply(caller, Ok(Reply::Done));
            }
            Request::Stop => self.stop(caller, Closer::Stop),
            Request::Release { run } => self.release(caller, run, Closer::Release),
            Request::Cleanup { run } => self.release(caller, Some(run), Closer::Cleanup),
            Request::Forget => self.forget_run(caller)?,
            Request::GiveUp { before } => self.give_up(caller, before),
            Request::KeepSecrets => {
                self.accept_offer(caller);
                self.reply(caller, Ok(Reply::Done));
            }
            Request::Fence(fenced) => {
                // No rewind is in progress, so a mark of one can only be left over.
                (self.session.fenced, self.session.rewind) = (fenced, None);
                self.reply(caller, Ok(Reply::Done));
            }
            Request::BeginRewind { through } => self.begin_rewind(caller, through)?,
            Request::AdoptRewind => {
                if std::mem::take(&mut self.session.fenced) {
                    self.session.rewind = Some(RewindStage::Begun);
                }
                self.reply(caller, Ok(Reply::Done));
            }
            Request::EndRewind => {
                self.session.rewind = None;
                self.reply(caller, Ok(Reply::Done));
            }
            Request::Retract { from, through, kept } => {
                self.retract(caller, (from, through), kept)?
            }
            Request::Handoff { agent } => self.hand_over(caller, agent)?,
            Request::Needs(needs) => {
                if !needs.is_empty() && (self.session.counts.launches > 0 || self.attempt.is_some())
                {
                    return Err(Error::new(Code::InvalidState, "the session has started already"));
                }
                self.session.needs = needs;
                self.reply(caller, Ok(Reply::Done));
            }
            Request::NeedsMet { had, unmet } => {
                // Not by their names, which a rename changes.
                let ids =
                    |needs: &[Need]| needs.iter().map(|it| it.session.clone()).collect::<Vec<_>>();
                if ids(&self.session.needs) == ids(&had) {
                    self.session.needs = unmet;
                }
                self.reply(caller, Ok(Reply::Done));
            }
            Request::Tell { turn, kind, key } => {
                if key.is_none() || key != self.session.last_notice {
                    self.tell_of(turn, *kind);
                    self.session.last_notice = key.or(self.session.last_notice.take());
                }
                self.journal.hold(Effect::Reply(caller, Ok(Reply::Done)));
            }
            Request::Report { key, code, message, to } => {
                if self.session.last_notice.replace(key.clone()).as_ref() != Some(&key) {
                    self.tell_of(None, EventKind::notice(code, &message));
                    self.pass_on(to, (key, code.to_owned()), message);
                }
                self.journal.hold(Effect::Reply(caller, Ok(Reply::Done)));
            }
            Request::Restored => {
                self.archived = false;
                self.removal.take_if(|removal| *removal == Removal::Done);
                self.reply_now(caller, Ok(Reply::Done));
            }
            Request::Yield { to } => self.yield_conversation(caller, to)?,
            Request::BeginRemoval => {
                self.removal = Some(Removal::Underway);
                self.withdraw_hosts(|_| true);
                self.stop(caller, Closer::Removal);
            }
            Request::EndRemoval { archived, removed } => {
                self.archived = archived;
                self.removal = removed.then_some(Removal::Done);
                if removed {
                    self.answer_all(&was_removed());
                }
                self.reply_now(caller, Ok(Reply::Done));
            }
            Request::Shutdown => self.shut_down(caller),
            Request::Await(wait) => self.awaiting_rest.push((caller, wait)),
            Request::Goal { first_turn, change } => {
                self.change_goal(first_turn, change)?;
                self.reply(caller, Ok(Reply::Done));
            }
            Request::ResumeGoal { max_rounds } => {
                self.resume_goal(max_rounds)?;
                self.accept_offer(caller);
                self.reply(caller, Ok(Reply::Done));
            }
            Request::Dismiss(dismissed) => {
                self.session.dismissed_at = dismissed.then(|| self.session.progress());
                self.reply(caller, Ok(Reply::Done));
            }
            Request::SaveComment(comment) => {
                self.save_comment(*comment)?;
                self.reply(caller, Ok(Reply::Done));
            }
            Request::DeleteComment(id) => {
                self.session.comments.retain(|comment| comment.id != id);
                self.reply(caller, Ok(Reply::Done));
            }
            Request::Renamed(name) => {
                self.name = name;
                self.reply_now(caller, Ok(Reply::Done));
            }
            Request::Verdict(verdict) => self.take_verdict(caller, verdict)?,
            Request::Budget(change) => {
                let former = self.session.budget;
                self.session.budget = change.map_or(former, |change| change.applied_to(former));
                self.note_new_budget();
                self.reply(caller, Ok(Reply::Done));
            }
        }
        Ok(())
    }

    pub(super) fn pass_on(
        &mut self,
        to: Audience,
        key_and_code: (String, String),
        message: String,
    ) {
        match to {
            Audience::Agent => {
                let news = &mut self.session.news;
                news.drain(..news.len().saturating_sub(NEWS - 1));
                news.push(message);
            }
            Audience::Person => {
                self.announce(None, |news| Announcement { notice: Some(key_and_code), ..news });
            }
        }
    }

    fn start(&mut self, caller: Caller, await_delivery: bool) -> Result<()> {
        if self.session.stopping || !self.journal.is_durable(self.stop_epoch) {
            return Err(stopped_first());
        }
        if !self.session.draft || await_delivery {
            self.check_needs_met()?;
        }
        let first = self.turns.front().filter(|_| self.session.draft).map(|turn| turn.number);
        let first = first.ok_or_else(|| {
            Error::new(Code::InvalidState, "the session is not a draft with a prompt")
                .with_hint(format!("`hostler send {} PROMPT` gives it a turn", self.name))
        })?;
        self.session.draft = false;
        self.accept_offer(caller);
        if await_delivery {
            self.awaiting_delivery.push((first, caller));
        } else {
            self.reply(caller, Ok(Reply::Turn(first)));
        }
        Ok(())
    }

    fn retry_later(&mut self, caller: Caller, at: Time) -> Result<()> {
        let turn = self.turn_to_retry()?.number;
        let code = self.session.pause.as_ref().map_or(Code::Interrupted, |pause| pause.code);
        let cause = self.session.pause.take().and_then(|pause| pause.cause);
        self.session.pause = Some(Pause { turn, code, until: Some(at), cause });
        self.accept_offer(caller);
        self.reply(caller, Ok(Reply::Done));
        Ok(())
    }

    /// Nothing here waits: the credential dies, and the driver is told, in this very step.
    fn stop(&mut self, caller: Caller, closer: Closer) {
        self.call_off();
        self.session.stopping = true;
        self.session.owes_pause |= self.delivered_turn().is_some()
            && self.run.as_ref().is_some_and(|run| run.record.agent.working.is_some());
        self.session.draft = false;
        self.session.needs.clear();
        self.session.pause = None;
        self.refuse_parked(&stopped_first());
        let accepting = match &mut self.journal.proposed {
            Some(Proposed::Accept(acceptance)) => Some(&mut acceptance.turn),
            _ => None,
        };
        for turn in self.turns.iter_mut().chain(accepting) {
            turn.verdict.get_or_insert(Outcome::plain(TurnStatus::Cancelled));
        }
        self.close_run();
        self.withdraw_attempt(&stopped_first());
        self.closers.push((caller, closer));
    }

    pub(super) fn finish_stop(&mut self) -> bool {
        let finished = self.session.stopping
            && self.run.as_ref().is_none_or(LiveRun::is_quarantined)
            && self.attempt.is_none()
            && self.turns.is_empty()
            && self.accepting().is_none();
        if finished {
            // A turn that was on its way into the store may have begun a goal, or taken one up.
            self.call_off();
            self.session.stopping = false;
            self.stop_epoch = self.journal.mark();
        }
        finished
    }

    fn release(&mut self, caller: Caller, run: Option<u32>, closer: Closer) {
        if self.run.is_none() || run.is_some_and(|run| Some(run) != self.run_number()) {
            // The latest run may have been forgotten just now, which the store has yet to say.
            let is_latest = run.is_some_and(|run| run > 0 && run == self.session.counts.runs);
            return if is_latest {
                self.reply(caller, Ok(Reply::Done))
            } else {
                self.reply_now(caller, Ok(Reply::Done))
            };
        }
        self.close_run();
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.stage.uses_run()) {
            let message = "the run was closed before it could be used";
            attempt.refusal.get_or_insert(Error::new(Code::RuntimeAdmissionCancelled, message));
        }
        self.closers.push((caller, closer));
    }

    fn yield_conversation(&mut self, caller: Caller, to: SessionId) -> Result<()> {
        if self.session.moved_to.as_ref() != Some(&to) {
            self.check_not_moved()?;
            self.check_inactive()?;
        }
        self.call_off();
        self.session.moved_to = Some(to);
        self.session.pause = None;
        self.close_run();
        self.closers.push((caller, Closer::Yield));
        Ok(())
    }

    fn shut_down(&mut self, caller: Caller) {
        self.shutting_down = true;
        self.refuse_parked(&Error::shutting_down());
        self.close_run();
        self.withdraw_attempt(&Error::shutting_down());
        self.closers.push((caller, Closer::Release));
    }

    pub(super) fn park(&mut self, caller: Option<Caller>, work: Work) -> Result<()> {
        if let Some(error) = self.quarantine() {
            return Err(error);
        }
        let waiting = self.turns.len() - usize::from(self.is_running())
            + self.parked.len()
            + usize::from(self.accepting().is_some());
        // A retry is how a full, paused queue gets moving again, so it is allowed past the limit.
        if waiting >= limits::QUEUED_TURNS + usize::from(matches!(work, Work::Retry)) {
            let message = format!("{} turns are waiting already", limits::QUEUED_TURNS);
            return Err(Error::new(Code::QueueFull, message)
                .with_hint(format!("`hostler wait {}` waits for them", self.name)));
        }
        self.retry_close_now();
        self.parked.push_back(Parked { caller, work });
        Ok(())
    }

    /// Whether new work has to wait in memory.
    pub(super) fn is_winding_down(&self) -> bool {
        self.session.stopping || self.run.as_ref().is_some_and(|run| run.close.is_some())
    }

    /// Serves or refuses one parked request. Sends leave through `propose_accept`, in order.
    pub(super) fn unpark(&mut self) -> bool {
        if self.is_winding_down() || !self.journal.is_durable(self.agent_epoch) {
            return false;
        }
        let mut first_send = self.journal.can_propose();
        for index in 0..self.parked.len() {
            let verdict = match &self.parked[index].work {
                Work::Send(_) | Work::Retry if !std::mem::take(&mut first_send) => continue,
                Work::Send(submission) => self.check_send(submission).map(|()| false),
                Work::Retry => self.turn_to_retry().map(|_| false),
                Work::Ensure => self.check_not_moved().map(|()| self.can_ensure()),
                Work::Takeover => self.check_takeover(),
                Work::Reprepare { swap, .. } => {
                    self.check_reprepare(swap.as_deref()).map(|()| true)
                }
            };
            if verdict == Ok(false) {
                continue;
            }
            let Some(Parked { caller: Some(caller), work }) = self.parked.remove(index) else {
                return true;
            };
            if verdict.is_ok() {
                self.accept_offer(caller);
            }
            match (verdict, work, self.live()) {
                (Err(error), ..) => self.reply_now(caller, Err(error)),
                (_, Work::Reprepare { overlay, swap }, _) => {
                    self.begin_attempt(Purpose::Reprepare { caller, overlay, swap });
                }
                (_, Work::Takeover, _)
                    if self.run.as_ref().is_none_or(|run| !run.record.run.takeover) =>
                {
                    self.begin_attempt(Purpose::Takeover { caller });
                }
                (_, _, Some(live)) => self.reply_now(caller, Ok(Reply::Live(live))),
                (_, _, None) => self.begin_attempt(Purpose::Ensure { caller }),
            }
            return true;
        }
        false
    }

    fn can_ensure(&self) -> bool {
        let settled = self.attempt.as_ref().is_none_or(|attempt| {
            matches!(attempt.stage, Stage::HandingOff) && self.live().is_some()
        });
        settled && self.session.rewind.is_none() && (self.run.is_none() || self.live().is_some())
    }

    fn check_reprepare(&self, swap: Option<&ContextSwap>) -> Result<()> {
        self.check_not_moved()?;
        self.check_inactive()?;
        match swap {
            Some(swap) if swap.expected != self.context => Err(self.context_conflict()),
            _ => Ok(()),
        }
    }

    pub(super) fn context_conflict(&self) -> Error {
        Error::new(Code::ContextConflict, "the stored context is not the expected one")
            .with_hint(format!("`hostler show {} --json` has the stored one", self.name))
    }

    pub(super) fn check_inactive(&self) -> Result<()> {
        if self.turns.is_empty() && self.attempt.is_none() && self.accepting().is_none() {
            return Ok(());
        }
        Err(Error::new(Code::SessionActive, "the session has a turn or a launch in progress")
            .with_hint(format!("`hostler wait {}` waits for it", self.name)))
    }

    pub(super) fn check_needs_met(&self) -> Result<()> {
        match self.session.blocked(&self.name, None).filter(|why| why.code == Code::NeedsUnmet) {
            Some(why) => Err(Error { hint: why.hint, ..Error::new(why.code, why.message) }),
            None => Ok(()),
        }
    }

    pub(super) fn check_not_moved(&self) -> Result<()> {
        let Some(to) = &self.session.moved_to else { return Ok(()) };
        let hint = format!("send to {to}, or begin anew with `hostler send {} --fresh`", self.name);
        let message = format!("session {to} has taken this conversation over");
        Err(Error::new(Code::ConversationMoved, message).with_hint(hint))
    }

    pub(super) fn refuse_parked(&mut self, error: &Error) {
        for caller in
            std::mem::take(&mut self.parked).into_iter().filter_map(|parked| parked.caller)
        {
            self.reply_now(caller, Err(error.clone()));
        }
    }
}

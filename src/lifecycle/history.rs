//! Checkpoints, and the ways in which a conversation is left behind or lent to a person.

use super::{
    Caller, Effect, Machine, Recovery, Reply,
    attempt::Purpose,
    closing::Closer,
    requests::{Work, fenced},
};
use crate::model::{
    Code, Error, EventKind, Result, Settings, TurnOrigin,
    record::{Change, Evidence, Follows, Meter, RewindStage, TurnRecord, Unsaved},
};

/// Why a session cannot be rewound now.
pub(crate) fn unended_turn(name: &str) -> Error {
    Error::new(Code::SessionActive, "the session has a turn that has not ended")
        .with_hint(format!("`hostler stop {name}` ends it, and `hostler wait {name}` waits for it"))
}

impl Machine {
    pub(super) fn checkpoint(&mut self, ended: &TurnRecord, completed: bool) {
        if self.rules.checkpoints {
            let turn = ended.number;
            let former = self.session.last_saved.replace(turn);
            let follows =
                former.filter(|_| ended.origin == TurnOrigin::Agent).zip(ended.started_at);
            let follows = follows.map(|(turn, began_at)| Follows { turn, began_at });
            let unsaved = Unsaved { turn, completed, follows };
            self.session.unsaved = Some(unsaved);
            self.effects.push(Effect::Checkpoint(unsaved));
        }
    }

    pub(super) fn on_checkpointed(&mut self, turn: u32, events: Vec<EventKind>) {
        self.session.unsaved.take_if(|unsaved| unsaved.turn == turn);
        self.checkpoint_epoch = self.journal.next_commit();
        events.into_iter().for_each(|kind| self.tell_of(Some(turn), kind));
    }

    pub(super) fn check_not_fenced(&self) -> Result<()> {
        if self.session.fenced || self.session.rewind.is_some() { Err(fenced()) } else { Ok(()) }
    }

    /// A repeat, after a crash, only closes the run again.
    pub(super) fn begin_rewind(&mut self, caller: Caller, through: u32) -> Result<()> {
        if self.session.rewind.is_none() {
            self.check_not_fenced()?;
            let has_new_turn = self.session.counts.turns != through || self.accepting().is_some();
            if has_new_turn || !self.turns.is_empty() || !self.can_withdraw_attempt() {
                return Err(unended_turn(&self.name));
            }
            self.session.rewind = Some(RewindStage::Begun);
            self.refuse_parked(&fenced());
            self.withdraw_attempt(&fenced());
        }
        self.close_run();
        self.closers.push((caller, Closer::Release));
        Ok(())
    }

    pub(super) fn retract(
        &mut self,
        caller: Caller,
        (from, through): (u32, u32),
        kept: Option<String>,
    ) -> Result<()> {
        match self.session.rewind {
            None => return Err(Error::new(Code::InvalidState, "no rewind has begun")),
            Some(RewindStage::Retracted) => {}
            Some(RewindStage::Begun) => {
                self.session.rewind = Some(RewindStage::Retracted);
                self.call_off();
                self.leave_conversation();
                (self.session.last, self.session.last_saved) = (None, None);
                self.journal.push(Change::Retract { from, through });
                self.tell(EventKind::Rewound { from, through, kept });
            }
        }
        self.reply(caller, Ok(Reply::Done));
        Ok(())
    }

    pub(super) fn hand_over(&mut self, caller: Caller, agent: String) -> Result<()> {
        self.check_not_fenced()?;
        if self.is_running() || self.attempt.is_some() || self.accepting().is_some() {
            let hint =
                format!("`hostler cancel {0}` ends it, and `hostler wait {0}` waits", self.name);
            return Err(Error::new(Code::SessionActive, "the session has a turn in progress")
                .with_hint(hint));
        }
        self.leave_conversation();
        self.accept_offer(caller);
        // Models and modes are each agent's own. The other settings are tried on the next one.
        (self.session.settings.mode, self.session.settings.model) = (None, None);
        if !std::mem::take(&mut self.session.in_force).options.is_empty() {
            self.tell(EventKind::Settings { settings: Vec::new() });
        }
        // Otherwise the last agent's would stand until the next one happens to report its own.
        if self.session.counts.runs > 0 {
            self.tell(EventKind::Options { mode: None, model: None });
            self.tell(EventKind::Commands { commands: Vec::new() });
            self.tell(EventKind::Plan { entries: Vec::new() });
        }
        self.session.unapplied = Settings::default();
        (self.session.last_agent, self.session.unenforced) = (None, None);
        self.turns.iter_mut().for_each(|turn| turn.settings = Settings::default());
        (self.session.limit_waits, self.session.retries) = (0, 0);
        self.session.meter = Meter::default();
        self.tell(EventKind::notice("handed_off", format!("`{agent}` takes over from here")));
        self.journal.push(Change::Agent(agent));
        self.agent_epoch = self.journal.mark();
        self.closers.push((caller, Closer::Release));
        Ok(())
    }

    fn leave_conversation(&mut self) {
        self.close_run();
        let session = &mut self.session;
        session.begins_anew = session.counts.turns > 0 || session.begins_anew;
        (session.conversation, session.follows, session.moved_to) = (None, None, None);
        (session.cut_short, session.behind, session.pause) = (None, false, None);
    }

    pub(super) fn recovery(&self) -> Option<Recovery> {
        self.session
            .behind
            .then_some(Recovery::History)
            .or(self.session.cut_short.map(Recovery::Turn))
    }

    /// Whether a takeover is wanted or under way, so that no turn may begin.
    pub(super) fn is_taken_over(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.record.run.takeover)
            || self
                .attempt
                .as_ref()
                .is_some_and(|attempt| matches!(attempt.purpose, Purpose::Takeover { .. }))
            || self.parked.iter().any(|parked| matches!(parked.work, Work::Takeover))
    }

    /// Whether a takeover can begin now.
    pub(super) fn check_takeover(&self) -> Result<bool> {
        self.check_not_moved()?;
        self.check_not_fenced()?;
        if self.is_running() || self.attempt.is_some() || self.accepting().is_some() {
            return Ok(false);
        }
        match &self.session.conversation {
            Some(known) if known.evidence == Evidence::Answered => Ok(true),
            _ => Err(Error::new(
                Code::InvalidState,
                "the agent has not saved a conversation to take over yet",
            )
            .with_hint(format!("`hostler send {} PROMPT` begins one", self.name))),
        }
    }
}

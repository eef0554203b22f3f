//! Making the approval policy hold, and saying so when it does not.
//!
//! A policy decides only what the agent asks about, and in most of its modes an agent does not ask.

use super::{Caller, Machine, Reply, attempt::Stage, run::LiveRun};
use crate::model::{
    ApprovalPolicy, Code, Error, EventKind, Oversight, Settings, TurnOrigin, TurnStatus, head,
    record::Outcome, word,
};

impl Machine {
    pub(super) fn set_policy(&mut self, caller: Caller, policy: ApprovalPolicy) {
        // Naming the policy that it has is how a person takes back a mode that does not ask.
        if policy <= self.session.approve {
            self.session.tightening = Some(self.session.counts.turns);
        }
        self.session.approve = policy;
        self.reply(caller, Ok(Reply::Done));
    }

    pub(super) fn on_introduced(&mut self, name: &str, steers: bool, takes_instructions: bool) {
        let Some(LiveRun { record, .. }) = &mut self.run else { return };
        (record.agent.steers, record.agent.takes_instructions) = (steers, takes_instructions);
        if let Some(known) = std::mem::take(&mut record.agent.may_be).remove(name) {
            record.defaults.mode = record.defaults.mode.take().or(known.mode);
            record.editing_mode = known.editing_mode;
            record.agent.oversight = Some(known.oversight);
        }
    }

    /// The run, if it is ready and all that it has been told is answered.
    fn attentive_run(&self) -> Option<&LiveRun> {
        self.run.as_ref().filter(|run| run.is_ready() && run.pending_setting().is_none())
    }

    /// Takes the agent out of a mode that does not ask, once the policy has become stricter.
    pub(super) fn tighten(&mut self) -> bool {
        let Some((run, through)) = self.attentive_run().zip(self.session.tightening) else {
            return false;
        };
        let oversight = run.record.agent.oversight.clone().unwrap_or_default();
        self.session.tightening = None;
        if self.session.approve == ApprovalPolicy::All || oversight.asking_modes.is_empty() {
            return true;
        }
        let asks = |mode: &String| oversight.asking_modes.contains(mode);
        self.session.settings.mode.take_if(|mode| !asks(mode));
        self.session.unapplied.mode.take_if(|mode| !asks(mode));
        for turn in self.turns.iter_mut().filter(|turn| turn.number <= through) {
            turn.settings.mode.take_if(|mode| !asks(mode));
        }
        let is_lax = self.session.in_force.mode.as_ref().is_some_and(|mode| !asks(mode));
        let Some(mode) = self.wanted_settings().mode.filter(|mode| is_lax && asks(mode)) else {
            return true;
        };
        self.order_setting(Settings::MODE, mode);
        if oversight.keeps_mode_for_turn && self.delivered_turn().is_some() {
            let message =
                "the policy became stricter, and this agent keeps its mode for a whole turn";
            let hint = format!("`hostler wait {}` waits for the turn that carries on", self.name);
            let error = Error::new(Code::PolicyChanged, message).with_hint(hint);
            if self.turns.front().is_some_and(|turn| turn.origin == TurnOrigin::Agent) {
                let message = format!(
                    "this pauses any goal of the agent's; `hostler send {} '/goal resume'` resumes it",
                    self.name
                );
                self.tell(EventKind::notice("goal_paused", message));
            }
            self.condemn_running(Outcome::because(TurnStatus::Interrupted, error));
        }
        true
    }

    /// Keeps what the session says of its policy true.
    pub(super) fn review_policy(&mut self) -> bool {
        // A run that is being readied may yet be given another mode.
        let is_readying =
            self.attempt.as_ref().is_some_and(|it| !matches!(it.stage, Stage::HandingOff));
        let gap = match self.attentive_run().filter(|_| !is_readying) {
            _ if self.session.approve == ApprovalPolicy::All => None,
            Some(run) if !run.record.run.takeover => {
                self.gap(run.record.agent.oversight.as_ref(), self.session.in_force.mode.as_ref())
            }
            None if self.run.is_none() && self.session.last_agent.is_some() => self.next_gap(),
            _ => return false,
        };
        if gap == self.session.unenforced {
            return false;
        }
        if let Some(gap) = &gap {
            let policy = word(&self.session.approve);
            let message =
                format!("the policy `{policy}` does not decide all that the agent does: {gap}");
            self.tell(EventKind::notice("policy_unenforced", message));
        }
        self.session.unenforced = gap;
        true
    }

    /// The gap that the next run will have.
    fn next_gap(&self) -> Option<String> {
        let agent = self.session.last_agent.as_ref()?;
        let chosen =
            self.session.settings.mode.as_ref().filter(|_| self.session.tightening.is_none());
        self.gap(agent.oversight.as_ref(), chosen.or(agent.mode.as_ref()))
    }

    fn gap(&self, oversight: Option<&Oversight>, mode: Option<&String>) -> Option<String> {
        // Only one who relies on a refusal needs to be told what holds for a shell, a
        // terminal program and every unknown agent.
        let is_relied_on = self.session.approve == ApprovalPolicy::Deny;
        let Some(oversight) = oversight else {
            return is_relied_on.then(|| "nothing makes it ask before it acts".to_owned());
        };
        let modes = &oversight.asking_modes;
        let mode = mode.filter(|mode| !modes.is_empty() && !modes.contains(mode));
        let mode = mode.map(|mode| head(mode, 64));
        oversight
            .gap
            .clone()
            .or(mode.map(|mode| format!("in mode `{mode}` it acts without asking")))
    }
}

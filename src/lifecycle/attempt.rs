//! How a turn, or a caller who wants a live session, gets a run.
//!
//! ```text
//! queued -> admitting -> claiming -> preparing -> replacing -> readying -> handing off
//!               `------------- on the live run --------------------^   `-> swapping
//! ```

use super::{
    Admitted, Caller, Effect, Machine, Opening, Preparation, Reply, Ticket,
    journal::{Epoch, Proposed},
    nodes::for_turn,
    requests::fenced,
    run::{Birth, LiveRun},
};
use crate::model::{
    Cleanup, Code, Context, ContextSwap, Ensured, Error, EventKind, Overlay, Result, Run, Runtime,
    Settings, TurnStatus,
    record::{
        AgentRecord, Change, Conversation, Evidence, LaunchOutcome, Outcome, Proposal, RunRecord,
        Tenure,
    },
    report::Reserved,
};

pub(super) struct Attempt {
    pub ticket: Ticket,
    pub purpose: Purpose,
    pub stage: Stage,
    /// The attempt spawned the run. If a run that it only meant to reuse ends, it starts again.
    pub spawned: bool,
    /// The error that the attempt fails with once its run is closed.
    pub refusal: Option<Error>,
}

pub(super) enum Purpose {
    Turn(u32),
    Ensure { caller: Caller },
    Takeover { caller: Caller },
    Reprepare { caller: Caller, overlay: Option<Overlay>, swap: Option<Box<ContextSwap>> },
}

pub(super) enum Stage {
    /// Waits for the workspace and, if it is for a turn, a slot.
    Queued,
    /// The workspace is being set up and saved. `cold` says that a new run is to follow.
    Admitting {
        cold: bool,
    },
    /// The claim is on its way to the store, so that no preparation is unknown to it.
    Claiming(u32, Epoch),
    Preparing(u32),
    /// Waits for the former run to be confirmed gone.
    Replacing(u32, Box<Preparation>),
    /// Waits for the handshake and the settings.
    Readying,
    Swapping,
    HandingOff,
}

impl Attempt {
    pub fn is_readying(&self) -> bool {
        matches!(self.stage, Stage::Readying)
    }
}

impl Purpose {
    pub fn turn(&self) -> Option<u32> {
        match self {
            Self::Turn(turn) => Some(*turn),
            _ => None,
        }
    }

    fn caller(&self) -> Option<Caller> {
        match self {
            Self::Turn(_) => None,
            Self::Ensure { caller }
            | Self::Takeover { caller }
            | Self::Reprepare { caller, .. } => Some(*caller),
        }
    }

    fn swap(&self) -> Option<&ContextSwap> {
        match self {
            Self::Reprepare { swap, .. } => swap.as_deref(),
            _ => None,
        }
    }
}

impl Stage {
    pub fn uses_run(&self) -> bool {
        matches!(self, Self::Readying | Self::Swapping | Self::HandingOff)
    }

    /// The launch whose preparation it holds.
    pub fn launch(&self) -> Option<u32> {
        match self {
            Self::Claiming(launch, _) | Self::Preparing(launch) | Self::Replacing(launch, _) => {
                Some(*launch)
            }
            _ => None,
        }
    }
}

impl Machine {
    pub(super) fn begin_attempt(&mut self, purpose: Purpose) {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        let stage = Stage::Queued;
        self.attempt = Some(Attempt { ticket, purpose, stage, spawned: false, refusal: None });
    }

    pub(super) fn on_granted(&mut self, ticket: Ticket) {
        let is_it =
            |attempt: &&Attempt| attempt.ticket == ticket && matches!(attempt.stage, Stage::Queued);
        let Some(attempt) = self.attempt.as_ref().filter(is_it) else { return };
        let (turn, cold) = (attempt.purpose.turn(), !self.can_reuse_run(&attempt.purpose));
        // Before the set-up, which must not run without the session's variables either.
        if cold && let Err(error) = self.session.launch.check_supplied(&self.secrets, &self.name) {
            return self.fail_attempt(error);
        }
        let follows = self.session.follows.clone();
        self.effects.push(Effect::Admit { ticket, turn, cold, follows });
        self.enter(Stage::Admitting { cold });
    }

    pub(super) fn is_admitting_turn(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| {
            attempt.purpose.turn().is_some() && matches!(attempt.stage, Stage::Admitting { .. })
        })
    }

    fn can_reuse_run(&self, purpose: &Purpose) -> bool {
        let (Some(run), Some(turn), Purpose::Turn(_)) = (&self.run, self.turns.front(), purpose)
        else {
            return false;
        };
        let is_its_own = run.record.turn == Some(turn.number);
        let suits = run.record.tenure == Tenure::Lasting
            && !run.record.run.takeover
            && run.record.agent.extras == self.session.extras
            && !turn.lent
            && !turn.fresh;
        run.close.is_none() && (is_its_own || suits)
    }

    pub(super) fn on_admitted(&mut self, ticket: Ticket, result: Result<Admitted>) {
        if let Some(admitted) = result.as_ref().ok().filter(|_| self.ticket() == Some(ticket))
            && self.session.follows.is_none()
        {
            self.follow_workspace(admitted.place.clone());
        }
        let Some(mut attempt) = self.attempt.take_if(|attempt| attempt.ticket == ticket) else {
            return;
        };
        let reuses = self.can_reuse_run(&attempt.purpose);
        if !reuses && matches!(attempt.stage, Stage::Admitting { cold: false }) {
            // The run ended meanwhile. Once it is gone, the turn asks again for a new one.
            return;
        }
        let turn = attempt.purpose.turn();
        let is_outdated =
            |run: &LiveRun| run.close.is_none() && run.record.agent.extras != self.session.extras;
        if !reuses && self.run.as_ref().is_some_and(is_outdated) {
            let message = "the agent is restarted to give it the new directories or instructions, \
                           which ends anything that it has left running";
            self.tell_of(turn, EventKind::notice("restarted", message));
        }
        let overlay_lost = turn.is_some() && self.turns[0].lent && self.lent.is_none() && !reuses;
        let lost = Error::new(Code::OverlayLost, "the turn's overlay was lost in a restart")
            .with_hint("send the prompt again, with the overlay");
        let admitted = match result.and_then(|it| (!overlay_lost).then_some(it).ok_or(lost)) {
            Ok(admitted) => admitted,
            Err(error) => {
                self.attempt = Some(attempt);
                return self.fail_attempt(error);
            }
        };
        if self.session.follows.take().is_some() {
            self.session.conversation = admitted.taken_over;
            self.follow_workspace(admitted.place);
        }
        if turn.is_some() && self.turns[0].started_at.is_none() {
            self.turns[0].started_at = Some(self.now);
            // The agent can leave its mode unasked, so one that a turn names is always sent.
            if let Some(run) = self.run.as_mut().filter(|_| self.turns[0].settings.mode.is_some()) {
                run.record.applied.mode = None;
            }
        }
        self.session.counts.launches += 1;
        let launch = self.session.counts.launches;
        self.session.open_launch = Some(launch);
        self.journal.push(Change::Claim { launch, turn });
        attempt.stage = if reuses {
            Stage::Readying
        } else {
            self.session.prepared.push(launch);
            Stage::Claiming(launch, self.journal.mark())
        };
        self.attempt = Some(attempt);
    }

    /// Gives the open launch, if there is one, its outcome.
    pub(super) fn resolve(&mut self, outcome: LaunchOutcome) {
        if let Some(launch) = self.session.open_launch.take() {
            self.journal.push(Change::Resolve { launch, outcome });
        }
    }

    pub(super) fn advance_attempt(&mut self) -> bool {
        let Some(attempt) = &self.attempt else { return false };
        match attempt.stage {
            Stage::Claiming(launch, epoch) if self.journal.is_durable(epoch) => {
                let context = self.launch_context(&attempt.purpose);
                let conversation = self.session.conversation.as_ref().map(|known| known.id.clone());
                let takeover =
                    conversation.filter(|_| matches!(attempt.purpose, Purpose::Takeover { .. }));
                self.effects.push(Effect::Prepare { launch, context, takeover });
                self.with_preparer.push(launch);
                self.enter(Stage::Preparing(launch));
            }
            Stage::Replacing(..) if self.run.is_none() => self.reserve_run(),
            Stage::Readying => return self.advance_readying(),
            _ => return false,
        }
        true
    }

    pub(super) fn enter(&mut self, stage: Stage) -> Option<Stage> {
        self.attempt.as_mut().map(|attempt| std::mem::replace(&mut attempt.stage, stage))
    }

    fn launch_context(&self, purpose: &Purpose) -> Context {
        let mut context = purpose.swap().map_or(&self.context, |swap| &swap.replacement).clone();
        let overlay = match (purpose, &self.lent) {
            (Purpose::Reprepare { overlay, .. }, _) => overlay.as_ref(),
            (Purpose::Turn(turn), Some((lent_to, overlay))) if turn == lent_to => Some(overlay),
            _ => None,
        };
        if let Some(overlay) = overlay {
            overlay.apply(&mut context);
        }
        context
    }

    pub(super) fn on_prepared(&mut self, launch: u32, result: Result<Box<Preparation>>) {
        self.with_preparer.retain(|&other| other != launch);
        if result.is_err() {
            self.session.prepared.retain(|&other| other != launch);
        }
        // If the attempt is over, nothing holds the preparation, and so it is cleaned up.
        if self.attempt.as_ref().and_then(|attempt| attempt.stage.launch()) != Some(launch) {
            return;
        }
        match result {
            Ok(mut preparation) => {
                for notice in std::mem::take(&mut preparation.prepared.notices) {
                    self.tell(EventKind::notice("launch", notice));
                }
                if let Some(names) = self.lost_mcp_servers() {
                    let message = format!(
                        "this run lacks the MCP servers {names}, which Hostler keeps only until it restarts"
                    );
                    self.tell(EventKind::notice("mcp_servers_lost", message));
                }
                self.enter(Stage::Replacing(launch, preparation));
                self.close_run();
            }
            Err(error) => self.fail_attempt(error),
        }
    }

    fn reserve_run(&mut self) {
        let Some(Stage::Replacing(launch, preparation)) = self.enter(Stage::Readying) else {
            return;
        };
        let Some(attempt) = &mut self.attempt else { return };
        attempt.spawned = true;
        let turn = attempt.purpose.turn();
        let tenure = match turn {
            Some(turn) if self.turns[0].lent => Tenure::OneTurn(turn),
            _ if attempt.purpose.swap().is_some() => Tenure::Provisional,
            _ => Tenure::Lasting,
        };
        let takeover = matches!(attempt.purpose, Purpose::Takeover { .. });
        self.session.behind |= takeover;
        let Preparation { prepared, credential } = *preparation;
        self.session.counts.runs += 1;
        let number = self.session.counts.runs;
        let record = RunRecord {
            run: Run {
                number,
                runtime: if prepared.pty.is_some() { Runtime::Pty } else { Runtime::Acp },
                takeover,
                pid: None,
                keeper_pid: None,
                cleanup: Cleanup::Active,
                proof: None,
                attempts: 0,
                error: None,
                exit_code: None,
                started_at: self.now,
                ended_at: None,
            },
            launch,
            turn,
            identity: serde_json::Value::Null,
            credential,
            conversation: self.conversation_to_resume(turn).map(Conversation::key),
            tenure,
            resumable: None,
            defaults: prepared.defaults.clone(),
            editing_mode: prepared.editing_mode.clone(),
            applied: Settings::default(),
            max_memory: prepared.max_memory,
            first_prompt_at: None,
            orders: 0,
            owed: Vec::new(),
            setting: None,
            option: None,
            agent: AgentRecord {
                oversight: prepared.oversight.clone(),
                may_be: prepared.known_agents.clone(),
                extras: self.session.extras.clone(),
                quiet_after: prepared.quiet_after,
                ..AgentRecord::default()
            },
            checkpoint: None,
        };
        self.run = Some(LiveRun::new(record, Birth::Reserving(Box::new(prepared)), self.now));
        self.effects.push(Effect::Reserve { run: number });
    }

    fn conversation_to_resume(&self, turn: Option<u32>) -> Option<&Conversation> {
        let fresh =
            self.turns.front().is_some_and(|first| first.fresh && Some(first.number) == turn);
        self.session.conversation.as_ref().filter(|known| !fresh && known.evidence > Evidence::None)
    }

    pub(super) fn on_reserved(&mut self, number: u32, result: Result<Reserved>) {
        let Some(mut run) = self.run.take_if(|run| run.number() == number) else { return };
        let reserved = match result {
            Ok(reserved) => reserved,
            Err(error) => {
                self.resolve(LaunchOutcome::NoChild);
                self.effects.push(Effect::Discard { run: number });
                if self.attempt.as_ref().is_some_and(|attempt| attempt.spawned) {
                    self.fail_attempt(error);
                }
                return;
            }
        };
        run.record.identity = reserved.identity;
        run.record.run.keeper_pid = reserved.keeper_pid;
        if let Birth::Reserving(prepared) = run.birth {
            run.birth = Birth::Registering(prepared, self.journal.mark());
        }
        self.run = Some(run);
        self.resolve(LaunchOutcome::Spawned);
        self.tell(EventKind::RunStarted { run: number });
    }

    /// Gives a registered run its command, and closes one whose only turn is over.
    pub(super) fn advance_run(&mut self) -> bool {
        let Some(run) = self.run.as_ref().filter(|run| run.close.is_none()) else { return false };
        let (number, turn) = (run.number(), run.record.turn);
        if let Tenure::OneTurn(turn) = run.record.tenure
            && self.turns.front().is_none_or(|first| first.number != turn)
        {
            self.close_run();
            return true;
        }
        if !matches!(run.birth, Birth::Registering(_, epoch) if self.journal.is_durable(epoch)) {
            return false;
        }
        let resume = self.conversation_to_resume(turn).cloned();
        let recover = self.recovery().filter(|_| resume.is_some());
        let Some(run) = &mut self.run else { return false };
        run.answer_by = Some(self.now + self.rules.start_timeout);
        if let Birth::Registering(prepared, _) = std::mem::replace(&mut run.birth, Birth::Running) {
            let (takeover, extras) = (run.record.run.takeover, run.record.agent.extras.clone());
            let opening = Opening { resume, recover, turn, takeover, extras };
            self.effects.push(Effect::Open { run: number, prepared, opening });
        }
        true
    }

    pub(super) fn on_open_failed(&mut self, number: u32, error: Error) {
        if let Some(run) = self.run.as_mut().filter(|run| run.number() == number) {
            run.birth = Birth::NeverStarted;
            self.fail_run(error);
        }
    }

    fn advance_readying(&mut self) -> bool {
        let (Some(attempt), Some(live)) = (&self.attempt, self.live()) else { return false };
        let (turn, swaps) = (attempt.purpose.turn(), attempt.purpose.swap().is_some());
        let Some(configured) = self.configure_run() else { return false };
        match turn {
            _ if !configured => {}
            Some(_) if self.session.fenced => self.fail_attempt(fenced()),
            Some(_) => self.dispatch(),
            None if swaps => drop(self.enter(Stage::Swapping)),
            None => self.end_attempt(Ok(Reply::Live(live))),
        }
        true
    }

    pub(super) fn live(&self) -> Option<Ensured> {
        let run = self.run.as_ref().filter(|run| run.is_ready())?;
        Some(Ensured { run: run.number(), resumable: run.record.resumable? })
    }

    pub(super) fn propose_swap(&self) -> Option<(Proposal, Proposed)> {
        let attempt =
            self.attempt.as_ref().filter(|attempt| matches!(attempt.stage, Stage::Swapping))?;
        let swap = attempt.purpose.swap()?;
        Some((Proposal::Swap(swap.clone()), Proposed::Swap(swap.replacement.clone())))
    }

    pub(super) fn on_swapped(&mut self, replacement: Context, stored: Result<bool>) {
        self.enter(Stage::Readying);
        match stored {
            Ok(true) => {
                self.context = replacement;
                let run = self.run.as_mut().map(|run| {
                    run.record.tenure = Tenure::Lasting;
                    Ensured { run: run.number(), resumable: run.record.resumable == Some(true) }
                });
                let run =
                    run.unwrap_or(Ensured { run: self.session.counts.runs, resumable: false });
                // The context swap is already committed, so a later commit failure must not be
                // reported as a failed swap.
                if let Some(caller) =
                    self.drop_attempt().and_then(|attempt| attempt.purpose.caller())
                {
                    self.reply_now(caller, Ok(Reply::Live(run)));
                }
            }
            Ok(false) => self.fail_attempt(self.context_conflict()),
            Err(error) => self.fail_attempt(error),
        }
    }

    /// Closes a run that cannot be used. An attempt that depends on it fails with `error`.
    pub(super) fn fail_run(&mut self, error: Error) {
        self.close_run();
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.stage.uses_run()) {
            attempt.refusal.get_or_insert(error);
        }
    }

    /// Fails the attempt: at once, or if its run is of no further use, once that is closed.
    pub(super) fn fail_attempt(&mut self, error: Error) {
        let Some(attempt) = &self.attempt else { return };
        let run = self.run.as_ref().filter(|_| attempt.stage.uses_run());
        let is_useful = |run: &LiveRun| {
            run.is_ready()
                && run.record.tenure == Tenure::Lasting
                && attempt.purpose.turn().is_some()
        };
        match run {
            Some(run) if !is_useful(run) && !run.is_settled() => self.fail_run(error),
            _ => self.end_attempt(Err(error)),
        }
    }

    /// A caller who only wants a live session is not kept waiting for a failing store.
    pub(super) fn fail_connection_attempt(&mut self, error: &Error) {
        if let Some(caller) = self.attempt.as_ref().and_then(|attempt| attempt.purpose.caller()) {
            self.abandon_attempt();
            self.reply_now(caller, Err(error.clone()));
        }
    }

    pub(super) fn end_attempt(&mut self, result: Result<Reply>) {
        let Some(attempt) = self.drop_attempt() else { return };
        match (attempt.purpose.caller(), result) {
            (Some(caller), result) => self.reply(caller, result),
            (None, Err(error)) if self.relaunches_after(&error) => {}
            (None, Err(error)) => {
                let error = for_turn(error, Code::LaunchFailed);
                let verdict = self.turns.front_mut().and_then(|turn| turn.verdict.take());
                let is_of_budget = error.code.is_of_budget();
                let status = if is_of_budget { TurnStatus::Cancelled } else { TurnStatus::Failed };
                self.end_turn(verdict.unwrap_or(Outcome::because(status, error)));
            }
            (None, Ok(_)) => {}
        }
    }

    /// Ends the attempt for a stop, a shutdown or a quarantine, unless its outcome is in the hands
    /// of the driver or the store. A turn stays where it is.
    pub(super) fn withdraw_attempt(&mut self, error: &Error) {
        let Some(attempt) = &self.attempt else { return };
        if !self.can_withdraw_attempt() {
            return;
        }
        let caller = attempt.purpose.caller();
        self.abandon_attempt();
        if let Some(caller) = caller {
            self.reply_now(caller, Err(error.clone()));
        }
    }

    pub(super) fn can_withdraw_attempt(&self) -> bool {
        let is_handing_off = |attempt: &Attempt| matches!(attempt.stage, Stage::HandingOff);
        !matches!(self.journal.proposed, Some(Proposed::Swap(_)))
            && !self.attempt.as_ref().is_some_and(is_handing_off)
    }

    /// Ends the attempt with no answer, and closes a run that only it had a use for.
    pub(super) fn abandon_attempt(&mut self) {
        let unfit = |run: &LiveRun| !run.is_ready() || run.record.tenure != Tenure::Lasting;
        if self.drop_attempt().is_some_and(|attempt| attempt.spawned)
            && self.run.as_ref().is_some_and(unfit)
        {
            self.close_run();
        }
    }

    fn drop_attempt(&mut self) -> Option<Attempt> {
        let attempt = self.attempt.take()?;
        if let Stage::Claiming(launch, _) = attempt.stage {
            self.session.prepared.retain(|&other| other != launch);
        }
        // A reservation in flight resolves its launch when it returns.
        if self.run.as_ref().is_none_or(LiveRun::exists) {
            self.resolve(LaunchOutcome::NoChild);
        }
        Some(attempt)
    }
}

//! The state machine that decides everything about one session.
//!
//! It is a value: an [`Input`] and the time go in, [`Effect`]s come out. A race is two inputs in
//! some order. Every step first takes note of its input, then [`Machine::advance`] starts
//! whatever the state now calls for, so no input has to know what may follow it.
//!
//! | File | Decides |
//! | --- | --- |
//! | `requests` | what a caller's request means in this state |
//! | `queue` | which turns are accepted, and how they end |
//! | `attempt` | how a turn or a connection gets a run |
//! | `orders` | what a run is told, and when |
//! | `settings` | which settings a run is given |
//! | `steering` | how a prompt gets into the turn in progress |
//! | `agent_turn` | when work that the agent starts itself begins and ends |
//! | `output` | what a run's reports mean |
//! | `approvals` | who answers the agent's requests |
//! | `policy` | whether the agent is in a mode that asks |
//! | `questions` | who answers the agent's questions |
//! | `closing` | how a run ends and is confirmed gone |
//! | `nodes` | what an unreachable node or a new place means for the run |
//! | `history` | checkpoints, rewinds, hand-offs and takeovers |
//! | `comments` | which review comments wait, and when they are sent |
//! | `goal` | when a goal takes a round, and when it ends |
//! | `unattended` | when a session that nobody watches retries, and when it is at rest |
//! | `metering` | what a session uses, and when a budget ends its turn |
//! | `secrets` | when a caller's environment becomes the session's |
//! | `demand` | what the session needs of its workspace and of the scheduler |
//! | `journal` | what is committed, and what waits for that |

mod agent_turn;
mod approvals;
mod attempt;
mod closing;
mod comments;
mod demand;
mod goal;
mod history;
mod hosts;
mod journal;
mod messages;
mod metering;
mod nodes;
mod orders;
mod output;
mod policy;
#[cfg(test)]
pub(crate) mod probes;
mod questions;
mod queue;
mod requests;
mod run;
mod secrets;
mod settings;
mod steering;
mod timers;
mod unattended;

use std::{cmp::Reverse, collections::VecDeque, sync::Arc, time::Duration};

pub(crate) use self::messages::{
    Admitted, Audience, Caller, Effect, GoalChange, Input, Opening, Preparation, Recovery, Reply,
    Request, Rest, Round, Submission, Ticket, Usage, Wait,
};
use self::{
    attempt::Attempt,
    closing::Closer,
    journal::{Epoch, Journal},
    metering::Reading,
    requests::{Parked, Removal},
    run::LiveRun,
};
pub(crate) use self::{
    demand::Demand,
    history::unended_turn,
    hosts::{Connection, HostsChange, Passage},
    requests::stopped_first,
};
use crate::model::{
    Cleanup, Code, Context, Error, EventKind, Overlay, Secrets, SessionId, Time, TurnStatus,
    record::{
        Announcement, Change, LaunchOutcome, Outcome, SessionRecord, Snapshot, Tenure, TurnRecord,
    },
    report::Output,
};

/// Far more than any state calls for. A loop then ends one session's task, and holds no core.
const MOVES_PER_STEP: u32 = 100_000;

/// The settings that the lifecycle goes by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub start_timeout: Duration,
    pub cancel_grace: Duration,
    pub idle_after: Duration,
    /// Carry on unasked after a usage limit.
    pub wait_on_limit: bool,
    /// Whether there is anything to do for a checkpoint.
    pub checkpoints: bool,
}

pub(crate) struct Machine {
    id: SessionId,
    /// For hints that name a command.
    name: String,
    rules: Rules,
    now: Time,
    effects: Vec<Effect>,
    journal: Journal,

    session: SessionRecord,
    context: Context,
    /// The turns that have not ended, in the order that they run. Only the first can have started.
    turns: VecDeque<TurnRecord>,
    /// The only run that is not confirmed gone.
    run: Option<LiveRun>,

    /// Output that may begin a turn, while the store has yet to say whose the next number is. A
    /// driver sends no more than two before one is committed.
    deferred: Vec<(u32, Output)>,

    attempt: Option<Attempt>,
    tickets: u64,
    /// The launches in a row that a node has failed.
    relaunches: u32,
    /// The overlay lent to a turn.
    lent: Option<(u32, Overlay)>,
    /// The values for `session.launch`, as far as this host has them.
    secrets: Secrets,
    /// The values that came with requests that are neither accepted nor refused yet.
    offers: Vec<(Caller, Secrets)>,
    /// Launches that the preparer is working on, to prepare or to clean up.
    with_preparer: Vec<u32>,

    parked: VecDeque<Parked>,
    awaiting_delivery: Vec<(u32, Caller)>,
    awaiting_rest: Vec<(Caller, Wait)>,
    closers: Vec<(Caller, Closer)>,
    /// A stop is in flight until this is durable.
    stop_epoch: Epoch,
    /// A launch reads its agent from the store, so none begins until this is durable.
    agent_epoch: Epoch,
    /// The workspace is held for the last checkpoint until this is committed.
    checkpoint_epoch: Epoch,
    /// A launch reads what is left of its budgets from the store, so none begins until this is
    /// committed.
    charge_epoch: Epoch,
    reading: Reading,
    /// A budget has changed since the reading in flight began.
    is_budget_new: bool,
    removal: Option<Removal>,
    archived: bool,
    shutting_down: bool,
}

impl Machine {
    /// Picks a session up from its records, as after a crash. Its first step carries on.
    pub fn recover(id: SessionId, name: String, stored: Snapshot, rules: Rules, now: Time) -> Self {
        let journal = Journal::after(&stored);
        let Snapshot { session, context, mut turns, run, archived } = stored;
        // Each turn that jumped the queue went ahead of all that waited then.
        turns.sort_by_key(|turn| {
            let has_jumped = turn.retry_of.is_some() || turn.ahead_of.is_some();
            (turn.started_at.is_none(), Reverse(has_jumped.then_some(turn.number)), turn.number)
        });
        let mut machine = Self {
            id,
            name,
            rules,
            now,
            effects: Vec::new(),
            journal,
            session,
            context,
            turns: turns.into(),
            run: None,
            deferred: Vec::new(),
            attempt: None,
            tickets: 0,
            relaunches: 0,
            lent: None,
            secrets: Secrets::default(),
            offers: Vec::new(),
            with_preparer: Vec::new(),
            parked: VecDeque::new(),
            awaiting_delivery: Vec::new(),
            awaiting_rest: Vec::new(),
            closers: Vec::new(),
            stop_epoch: Epoch::default(),
            agent_epoch: Epoch::default(),
            checkpoint_epoch: Epoch::default(),
            charge_epoch: Epoch::default(),
            reading: Reading::Due(now),
            is_budget_new: false,
            removal: None,
            archived,
            shutting_down: false,
        };
        machine.effects.extend(machine.session.unsaved.map(Effect::Checkpoint));
        let delivered = machine.delivered_turn().is_some();
        machine.resolve(if delivered { LaunchOutcome::Reused } else { LaunchOutcome::NoChild });
        if let Some(record) = run {
            if record.run.cleanup != Cleanup::Quarantined {
                let recover = machine.recovery().filter(|_| record.resumable.is_none());
                machine.effects.push(Effect::Attach { run: Box::new(record.clone()), recover });
            }
            let provisional = record.tenure == Tenure::Provisional;
            machine.run = Some(LiveRun::adopted(record, now));
            if provisional || machine.session.stopping {
                machine.close_run();
            }
        }
        machine.end_turn_of_unknown_delivery();
        machine
    }

    /// Version 0.1 sent some prompts before their delivery was synced. Such a turn is never resent.
    fn end_turn_of_unknown_delivery(&mut self) {
        let is_unknown = |turn: &&mut TurnRecord| turn.meant_for.is_some() && !turn.shown;
        if let Some(turn) = self.turns.front_mut().filter(is_unknown) {
            let error = Error::new(Code::Interrupted, "the agent may have got this prompt already");
            turn.verdict.get_or_insert(Outcome::because(TurnStatus::Interrupted, error));
        }
    }

    pub fn step(&mut self, input: Input, now: Time) -> Vec<Effect> {
        self.now = now;
        match input {
            Input::Request(caller, request, secrets) => self.on_request(caller, request, secrets),
            Input::Tick => {}
            Input::Committed(result) => self.on_committed(result),
            Input::Granted(ticket) => self.on_granted(ticket),
            Input::Admitted(ticket, result) => self.on_admitted(ticket, result),
            Input::Prepared { launch, result } => self.on_prepared(launch, result),
            Input::CleanedUp { launch } => self.on_cleaned_up(launch),
            Input::Reserved { run, result } => self.on_reserved(run, result),
            Input::OpenFailed { run, error } => self.on_open_failed(run, error),
            Input::Output { run, output } => self.on_output(run, output),
            Input::HandedOff { run, order, result } => self.on_handed_off(run, order, result),
            Input::Inspected { run, usage } => self.on_inspected(run, usage),
            Input::Closed { run, result } => self.on_closed(run, result),
            Input::Checkpointed { turn, events } => self.on_checkpointed(turn, events),
            Input::Allowance(allowance) => self.on_allowance(allowance),
        }
        self.fire_timers();
        let at_rest = (0..MOVES_PER_STEP).any(|_| !self.advance() && !self.flush());
        assert!(at_rest, "a step of session {} does not terminate", self.id);
        self.drop_refused_offers();
        std::mem::take(&mut self.effects)
    }

    /// Takes the first step that the state calls for, and says whether there was one.
    fn advance(&mut self) -> bool {
        self.apply_policy()
            || self.forget_given_up_run()
            || self.advance_close()
            || self.clean_up_preparations()
            || self.tighten()
            || self.enforce_verdict()
            || self.keep_time()
            || self.end_paused_goal()
            || self.advance_steering()
            || self.refuse_stalled_delivery()
            || self.finish_stop()
            || self.answer_closers()
            || self.advance_attempt()
            || self.advance_run()
            || self.claim_work()
            || self.begin_next_turn()
            || self.unpark()
            || self.review_policy()
            || self.send_order()
            || self.answer_at_rest()
    }

    /// The hash of the credential that is valid now.
    pub fn credential(&self) -> Option<&str> {
        self.run.as_ref().filter(|run| run.is_trusted()).map(|run| run.record.credential.as_str())
    }

    /// The launch that waits for the workspace, or is in progress there.
    pub fn ticket(&self) -> Option<Ticket> {
        self.attempt.as_ref().map(|attempt| attempt.ticket)
    }

    /// Whether a turn is in progress.
    fn is_running(&self) -> bool {
        self.turns.front().is_some_and(|turn| turn.started_at.is_some())
    }

    /// The run that the driver still has to look after.
    pub fn run_number(&self) -> Option<u32> {
        self.run.as_ref().map(LiveRun::number)
    }

    /// Whether the store holds all that there is to know, so the machine can be dropped.
    pub fn is_cold(&self) -> bool {
        self.removal == Some(Removal::Done)
            || (!self.is_busy()
                && self.journal.is_idle()
                && self.attempt.is_none()
                && self.parked.is_empty()
                && self.closers.is_empty()
                && self.awaiting_delivery.is_empty()
                && self.awaiting_rest.is_empty()
                && self.removal.is_none())
    }

    /// Whether a new host has to pick the session up unasked.
    fn is_busy(&self) -> bool {
        let session = &self.session;
        self.run.as_ref().is_some_and(|run| !run.is_quarantined())
            || (!self.turns.is_empty() && !self.queue_is_held())
            || session.pause.as_ref().is_some_and(|pause| pause.until.is_some())
            || !session.prepared.is_empty()
            || session.open_launch.is_some()
            || session.unsaved.is_some()
            || session.stopping
            || self.goal_to_pursue().is_some()
    }

    /// Adds to the transcript, under the turn in progress.
    fn tell(&mut self, kind: EventKind) {
        let turn = self.turns.front().filter(|turn| turn.started_at.is_some());
        self.tell_of(turn.map(|turn| turn.number), kind);
    }

    /// In the same commit as what it announces, so that neither is without the other.
    fn announce(&mut self, turn: Option<u32>, about: impl FnOnce(Announcement) -> Announcement) {
        let news = Announcement { turn, ..Announcement::new(self.id.clone(), self.now) };
        self.journal.push(Change::Announce(about(news)));
    }

    fn tell_of(&mut self, turn: Option<u32>, kind: EventKind) {
        self.journal.push(Change::Event { turn, kind: Arc::new(kind) });
    }
}

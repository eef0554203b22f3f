//! Everything around the machines, and the choice of what happens next.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use super::{
    audit::Audit,
    coverage::Coverage,
    daemon::Daemon,
    dice::{Dice, Fault},
    forge::Forge,
    git::Git,
    keeper::Keeper,
    overnight::Night,
    places::{Far, Link},
    store::Store,
    task::Task,
    users::Habit,
};
use crate::{
    control::{self, Measured, Record, Subject},
    lifecycle::{Input, Request, Rules},
    model::{
        Answer, Code, Context, OperationId, OptionKind, Response, Secrets, SessionId, Time,
        TurnOrigin, Workspace,
        record::{Header, TurnRecord},
    },
};

/// A world that takes more moves than this to settle never will.
const MOVES_TO_SETTLE: u32 = 20_000;

pub struct Preparation {
    pub context: Context,
    pub is_cleaned_up: bool,
}

/// All that there is of one session. Elsewhere, `at` is its index in the world.
pub struct SimSession {
    pub header: Header,
    pub key: Option<String>,
    /// False until its creation stores it, and once it is deleted.
    pub is_stored: bool,
    pub store: Store,
    /// Its rows as a power cut would leave them, if they have changed since.
    pub on_disk: Option<Box<Store>>,
    pub keepers: Vec<Keeper>,
    pub preparations: BTreeMap<u32, Preparation>,
    /// The turns that a keeper has taken.
    pub delivered: Vec<u32>,
    /// The turns whose prompts a keeper has taken for another turn.
    pub steered: Vec<u32>,
    /// The turns that a caller cancelled by number.
    pub withdrawn: Vec<u32>,
    /// Each turn that has edited the files, with its edit.
    pub edits: Vec<(u32, u64)>,
    /// The number of turns that its latest budget pays for.
    pub turns_budgeted: u64,

    // What a crash wipes out.
    pub task: Option<Box<Task>>,
    pub secrets: Secrets,
    pub cleaned_up: Vec<u32>,
}

impl SimSession {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            key: None,
            is_stored: false,
            store: Store::default(),
            on_disk: None,
            keepers: Vec::new(),
            preparations: BTreeMap::new(),
            delivered: Vec::new(),
            steered: Vec::new(),
            withdrawn: Vec::new(),
            edits: Vec::new(),
            turns_budgeted: 0,
            task: None,
            secrets: Secrets::default(),
            cleaned_up: Vec::new(),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject::from(&self.header)
    }

    /// Whether the store finds it by its id, which it does not once it is removed.
    pub fn can_load(&self) -> bool {
        self.is_stored && self.store.removed_at.is_none()
    }

    pub fn is_current(&self) -> bool {
        self.is_stored && self.store.archived_at.is_none()
    }

    /// The turn that its agent is at work on.
    pub fn turn_at_work(&self) -> Option<u32> {
        self.keepers.last()?.turn()
    }

    /// The turn on record for what its agent is doing with no prompt.
    pub fn own_turn(&self) -> Option<u32> {
        self.keepers.last().filter(|keeper| keeper.works_unasked && keeper.is_open())?;
        let is_own = |turn: &&TurnRecord| turn.origin == TurnOrigin::Agent;
        let number = self.store.open_turns().find(is_own)?.number;
        // Its end may be on its way to the store.
        let is_open = |task: &Task| task.machine.open_turns().any(|turn| turn.number == number);
        self.task.as_deref().is_none_or(is_open).then_some(number)
    }
}

const LOOKS_TO_REST: u32 = 12;
const WARM_UP_MOVES: usize = 150;

pub struct World {
    pub dice: Dice,
    pub now: Time,
    pub rules: Rules,
    pub control_rules: control::Rules,
    pub sessions: Vec<SimSession>,
    pub workspaces: Vec<Workspace>,
    pub operations: BTreeMap<OperationId, Record>,
    pub measured: BTreeMap<String, Measured>,
    pub git: Git,
    pub forge: Forge,
    pub night: Night,
    pub far: Far,
    /// What a crash wipes out.
    pub daemon: Daemon,
    pub audit: Audit,
    /// What has happened, in the words of `coverage`.
    pub seen: BTreeSet<(&'static str, &'static str)>,
    /// Numbers the callers, the waiters and all else that needs a name.
    pub serial: u64,
    pub steps: u64,
    pub crashes: u64,
    /// They go on doing so when the faults stop.
    pub agents_delegate: bool,
    is_traced: bool,
}

/// What is next due when nothing can happen at once.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Session(usize),
    Operation,
    HungCommand,
    Halt,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut dice = Dice::new(seed);
        let rules = Rules {
            start_timeout: Duration::from_secs(8),
            cancel_grace: Duration::from_secs(2),
            idle_after: Duration::from_secs(5),
            wait_on_limit: dice.one_in(2),
            checkpoints: dice.one_in(4),
        };
        let max_running = dice.pick(&[1, 2]);
        let control_rules = control::Rules {
            max_running,
            grace: Duration::from_secs(2),
            forge_poll: Duration::from_secs(1),
        };
        Self {
            git: Git::new(&mut dice),
            forge: Forge::default(),
            night: Night::default(),
            far: Far::default(),
            agents_delegate: dice.one_in(4),
            daemon: Daemon::new(control_rules, 0, Vec::new(), Vec::new(), Time::default()),
            dice,
            now: Time::default(),
            rules,
            control_rules,
            sessions: Vec::new(),
            workspaces: Vec::new(),
            operations: BTreeMap::new(),
            measured: BTreeMap::new(),
            audit: Audit::default(),
            seen: BTreeSet::new(),
            serial: 0,
            steps: 0,
            crashes: 0,
            is_traced,
        }
    }

    pub fn trace(&self, line: fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>8} {line}", self.now.millis());
        }
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn index_of(&self, id: &SessionId) -> Option<usize> {
        self.sessions.iter().position(|session| session.header.id == *id)
    }

    /// Half of the schedules keep to one session outside git, and so go deeper into its machine.
    pub fn play(mut self, coverage: &mut Coverage) {
        let has_project = self.dice.one_in(2);
        if has_project && self.dice.one_in(2) {
            self.dice.stop_session_faults();
        }
        self.far = Far::new(has_project && self.dice.one_in(3), self.dice.one_in(2));
        self.populate(has_project);
        let (mut moves, mut calm) = (20 + self.dice.below(180), self.dice.pick(&[3, 8, 20]));
        if has_project && self.dice.one_in(16) {
            moves *= 4;
        }
        let mut habits = self.choose_habits(has_project);
        if self.far.is_used {
            moves += 100;
            habits.extend(vec![
                Habit::Act(Self::move_workspace);
                self.dice.index(1 + habits.len() / 4)
            ]);
        }
        if has_project && self.dice.one_in(12) {
            (moves, calm) = (moves.min(200) * 5, 100);
            habits.extend(vec![Habit::Act(Self::meddle); 1 + habits.len() / 2]);
            self.begin_night();
        } else if has_project && self.dice.can_strike(Fault::OwnWork) && self.dice.one_in(4) {
            self.warm_up(coverage);
        } else if has_project && self.dice.one_in(16) {
            self.open_pull_request(0);
        }
        for _ in 0..moves {
            self.now = self.now + Duration::from_millis(1);
            if self.dice.one_in(8) {
                self.disturb();
            } else if (self.is_in_a_recorded_step()
                && self.dice.one_in(2)
                && self.dice.strikes(Fault::CrashInOperation))
                || (calm == 100 && self.is_landing_an_attempt() && self.dice.one_in(16))
            {
                self.crash();
            } else if let Some(at) = self.idle_agent()
                && has_project
                && self.dice.one_in(2)
                && self.dice.strikes(Fault::OwnWork)
            {
                self.race_own_work(at);
            } else if self.dice.one_in(calm)
                || !(self.progress() || (calm == 100 && self.let_night_pass()))
            {
                self.act_as_user(&habits);
            }
            coverage.observe(&self);
        }
        self.settle(coverage);
        self.check_settled();
        self.check_pull_requests();
        self.check_places();
        coverage.count(&self);
    }

    fn let_night_pass(&mut self) -> bool {
        self.approve() || (!self.dice.one_in(4) && (self.await_look() || self.wait_for_deadline()))
    }

    fn is_in_a_recorded_step(&self) -> bool {
        self.operations.values().any(|record| matches!(record, Record::Open(_)))
    }

    /// Lets a turn run to its end. Few do in a project, where operations take most of the moves.
    fn warm_up(&mut self, coverage: &mut Coverage) {
        let at = self.dice.index(self.sessions.len());
        let send = Request::Send(Box::new(self.random_submission()));
        self.request(at, send);
        for _ in 0..WARM_UP_MOVES {
            if !self.progress() && self.idle_agent().is_some() {
                return;
            }
            coverage.observe(self);
        }
    }

    fn idle_agent(&self) -> Option<usize> {
        self.sessions.iter().position(|session| session.keepers.last().is_some_and(Keeper::is_idle))
    }

    /// An agent is idle only briefly here, so by chance alone it would seldom wake during a merge.
    fn race_own_work(&mut self, at: usize) {
        if !self.is_in_a_recorded_step() {
            self.merge(at);
        } else if self.dice.one_in(4) {
            self.sessions[at].keepers.last_mut().unwrap().go_back_to_work();
        }
    }

    fn disturb(&mut self) {
        if self.dice.strikes(Fault::Crash) {
            return if self.dice.one_in(8) { self.halt() } else { self.crash() };
        }
        if self.dice.can_strike(Fault::PowerCut) && self.dice.one_in(8) {
            // The system writes the log out when it likes.
            self.sync();
        } else if self.dice.strikes(Fault::PowerCut) {
            return self.cut_power();
        }
        if self.far.is_used {
            self.disturb_node();
        }
        if self.dice.strikes(Fault::ForeignCommit) {
            self.trace(format_args!("someone commits to the target"));
            self.git.targets[0] |= self.git.new_edit();
        }
        let at = self.dice.index(self.sessions.len());
        match self.sessions[at].keepers.last_mut() {
            Some(keeper) if self.dice.strikes(Fault::LostKeeper) => keeper.end(),
            Some(keeper) if keeper.has_agent() && self.dice.strikes(Fault::AgentExit) => {
                keeper.begin_closing(Code::AgentExited);
            }
            Some(keeper) if keeper.is_idle() && self.dice.strikes(Fault::OwnWork) => {
                keeper.go_back_to_work();
            }
            _ if self.dice.one_in(4) => drop(self.wait_for_deadline()),
            // The next input may then arrive ahead of a tick that is due.
            _ => self.now = self.now + Duration::from_millis(self.dice.pick(&[1, 50, 1000])),
        }
    }

    /// Makes one of the moves that need no caller and no time, and says whether there was one.
    pub fn progress(&mut self) -> bool {
        let (jobs, sessions) = (self.daemon.jobs.len(), self.sessions.len());
        let choices = jobs + 2 * sessions;
        let first = self.dice.index(choices);
        for choice in (first..choices).chain(0..first) {
            match choice.checked_sub(jobs).map(|rest| (rest / 2, rest % 2)) {
                None if self.is_stalled(choice) => continue,
                None => {
                    let job = self.daemon.jobs.swap_remove(choice);
                    self.perform(job);
                }
                Some((at, 0)) if self.can_hear(at) => self.emit(at),
                Some((at, 1)) if self.can_agent_act(at) && !self.agent_dawdles(at) => {
                    self.agent_acts(at)
                }
                _ => continue,
            }
            return true;
        }
        false
    }

    fn can_agent_act(&self, at: usize) -> bool {
        let is_busy = |child: usize| {
            let child = &self.sessions[child];
            child.can_load() && child.store.open_turns().next().is_some() && !child.store.is_held()
        };
        let keeper = self.sessions[at].keepers.last();
        keeper.is_some_and(|keeper| keeper.can_act(keeper.awaits.is_some_and(is_busy)))
    }

    fn agent_dawdles(&mut self, at: usize) -> bool {
        let is_slow = self.dice.can_strike(Fault::SlowAgent) && self.sessions.len() > 1;
        let session = &self.sessions[at];
        let works_unasked = session.keepers.last().is_some_and(|keeper| keeper.works_unasked);
        (is_slow && session.turn_at_work().is_some() && !self.dice.one_in(16))
            || (works_unasked && self.dice.can_strike(Fault::OwnWork) && !self.dice.one_in(4))
    }

    fn agent_acts(&mut self, at: usize) {
        if let Some(turn) = self.sessions[at].turn_at_work() {
            self.check_agent_may_work(at);
            if !self.work_unattended(at, turn) {
                self.edit_files(at, turn);
            }
            let has_delegated = self.sessions[at].keepers.last().unwrap().awaits.is_some();
            if !has_delegated && self.agents_delegate && self.dice.one_in(2) {
                return self.delegate(at);
            }
        } else if let Some(turn) = self.sessions[at].own_turn() {
            self.edit_files(at, turn);
        }
        self.sessions[at].keepers.last_mut().unwrap().act(&mut self.dice, self.now);
    }

    fn next_timer(&self) -> Option<(Time, Timer)> {
        let sessions = self.sessions.iter().enumerate().filter_map(|(at, session)| {
            Some((session.task.as_ref()?.machine.deadline()?, Timer::Session(at)))
        });
        let daemon = &self.daemon;
        // A step that a shutdown lets finish has its deadline at the end of time.
        let operation = daemon
            .coordinator
            .operation_deadline()
            .filter(|at| at.since(self.now) < Duration::from_secs(3600));
        sessions
            .chain(operation.map(|at| (at, Timer::Operation)))
            .chain(daemon.hung.iter().map(|hung| (hung.times_out_at, Timer::HungCommand)))
            .chain(daemon.halt_at.map(|at| (at, Timer::Halt)))
            .min()
    }

    pub fn deadline(&self) -> Option<Time> {
        self.next_timer().map(|timer| timer.0)
    }

    pub fn wait_for_deadline(&mut self) -> bool {
        let Some((deadline, timer)) = self.next_timer() else { return false };
        self.now = self.now.max(deadline);
        match timer {
            Timer::Session(at) => self.step(at, Input::Tick),
            Timer::Operation => self.tell_control(control::Input::Tick),
            Timer::HungCommand => self.time_out(deadline),
            Timer::Halt => self.halt(),
        }
        true
    }

    /// Answers an approval or a question that waits for a person, and says whether one did.
    pub fn approve(&mut self) -> bool {
        let pending = self.sessions.iter().enumerate().find_map(|(at, session)| {
            let machine = &session.task.as_ref()?.machine;
            let can_answer = machine.credential().is_some() && !machine.has_failing_store();
            let approval = machine.record().pending.first().map(|pending| Request::Answer {
                id: Some(pending.approval.id.clone()),
                answer: Answer::Kind(OptionKind::AllowOnce),
            });
            let question = machine.record().questions.first().map(|pending| Request::Respond {
                id: Some(pending.question.id.clone()),
                response: Response::default(),
            });
            Some((at, approval.or(question).filter(|_| can_answer)?))
        });
        pending.map(|(at, answer)| self.request(at, answer)).is_some()
    }

    fn lift_fence(&mut self) -> bool {
        let holds_up_a_retry = |session: &SimSession| {
            let record = session.task.as_ref().map(|task| task.machine.record());
            session.is_current()
                && record.is_some_and(|record| record.fenced && record.pause.is_some())
        };
        let at = self.sessions.iter().position(holds_up_a_retry);
        // The fence takes the session's lock, and is refused while an operation has that.
        let is_free = |at: &usize| {
            self.daemon.coordinator.activity_of(&self.sessions[*at].header.id).is_none()
        };
        match at.filter(|_| !self.daemon.is_shutting_down) {
            Some(at) if is_free(&at) => self.fence(at, false),
            // That operation may be waiting for a turn behind the retry.
            Some(_) => return self.cancel_stalled_fix(),
            None => return false,
        }
        true
    }

    /// Lets the reconciler look at the refs, unless it found nothing to do the last time.
    fn poll(&mut self) -> bool {
        let is_due = std::mem::take(&mut self.audit.has_news);
        let Some(deadline) = self.daemon.coordinator.deadline().filter(|_| is_due) else {
            return false;
        };
        self.now = self.now.max(deadline);
        self.tell_control(control::Input::Tick);
        true
    }

    /// Lets each pull request be looked at, until several looks have found nothing to do.
    fn look(&mut self) -> bool {
        let Some(left) = self.forge.looks_due.checked_sub(1) else { return false };
        self.forge.looks_due = left;
        self.await_look()
    }

    pub fn note_news(&mut self) {
        (self.audit.has_news, self.forge.looks_due) = (true, LOOKS_TO_REST);
    }

    fn settle(&mut self, coverage: &mut Coverage) {
        self.trace(format_args!("the faults stop"));
        self.dice.stop_faults();
        self.far.link = Link::Up;
        self.note_news();
        let settled = (0..MOVES_TO_SETTLE).any(|_| {
            self.now = self.now + Duration::from_millis(1);
            coverage.observe(self);
            !(self.progress()
                || self.approve()
                || self.reconnect()
                || self.lift_fence()
                || self.wait_for_deadline()
                || self.cancel_stalled_fix()
                || self.end_night()
                || self.poll()
                || self.look()
                || self.await_tending())
        });
        check!(Settles, settled, "the world never comes to rest");
    }
}

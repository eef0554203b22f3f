//! Everything around the machine, and the choice of what happens next.

use std::{collections::BTreeMap, fmt, time::Duration};

use super::{
    super::{Input, Request, Rules},
    coverage::Coverage,
    daemon::Daemon,
    dice::{Dice, Fault},
    keeper::Keeper,
    store::Store,
};
use crate::model::{Answer, Code, Context, OptionKind, Time};

/// A session that takes more moves than this to settle never will.
const MOVES_TO_SETTLE: u32 = 20_000;

pub struct Preparation {
    pub context: Context,
    pub is_cleaned_up: bool,
}

pub struct World {
    pub dice: Dice,
    pub now: Time,
    pub rules: Rules,
    pub store: Store,
    pub keepers: Vec<Keeper>,
    pub preparations: BTreeMap<u32, Preparation>,
    /// The turns that a keeper has taken.
    pub delivered: Vec<u32>,
    /// What a crash wipes out.
    pub daemon: Daemon,
    pub requests: u64,
    pub steps: u64,
    pub crashes: u64,
    is_traced: bool,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut dice = Dice::new(seed);
        let rules = Rules {
            start_timeout: Duration::from_secs(8),
            cancel_grace: Duration::from_secs(2),
            idle_after: Duration::from_secs(5),
            wait_on_limit: dice.one_in(2),
            checkpoints: dice.one_in(2),
            announces: true,
        };
        Self {
            dice,
            now: Time::default(),
            rules,
            store: Store::default(),
            keepers: Vec::new(),
            preparations: BTreeMap::new(),
            delivered: Vec::new(),
            daemon: Daemon::default(),
            requests: 0,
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

    pub fn play(mut self, coverage: &mut Coverage) {
        self.create_session();
        let (moves, calm) = (20 + self.dice.below(180), self.dice.pick(&[3, 8, 20]));
        let habits = self.choose_habits();
        for _ in 0..moves {
            if self.store.deleted {
                break;
            }
            if self.dice.one_in(8) {
                self.disturb();
            } else if self.dice.one_in(calm) || !self.progress() {
                self.random_request(&habits);
            }
            coverage.observe(&self);
        }
        self.settle();
        self.check_settled();
        coverage.count(&self);
    }

    fn disturb(&mut self) {
        if self.dice.strikes(Fault::Crash) {
            return self.crash();
        }
        match self.keepers.last_mut() {
            Some(keeper) if self.dice.strikes(Fault::LostKeeper) => keeper.end(),
            Some(keeper) if keeper.has_agent() && self.dice.strikes(Fault::AgentExit) => {
                keeper.begin_closing(Code::AgentExited);
            }
            _ if self.dice.one_in(4) => drop(self.wait_for_deadline()),
            // The next input may then arrive ahead of a tick that is due.
            _ => self.now = self.now + Duration::from_millis(self.dice.pick(&[1, 50, 1000])),
        }
    }

    /// Makes one of the moves that need no caller and no time, and says whether there was one.
    pub fn progress(&mut self) -> bool {
        let jobs = self.daemon.jobs.len();
        let can_emit = usize::from(self.can_emit());
        let can_act = usize::from(self.keepers.last().is_some_and(Keeper::can_act));
        if jobs + can_emit + can_act == 0 {
            return false;
        }
        match self.dice.index(jobs + can_emit + can_act) {
            index if index < jobs => {
                let job = self.daemon.jobs.swap_remove(index);
                self.perform(job);
            }
            index if index < jobs + can_emit => self.emit(),
            _ => self.keepers.last_mut().unwrap().act(&mut self.dice, self.now),
        }
        true
    }

    pub fn deadline(&self) -> Option<Time> {
        self.daemon.machine.as_ref()?.deadline()
    }

    pub fn wait_for_deadline(&mut self) -> bool {
        let Some(deadline) = self.deadline() else { return false };
        self.now = self.now.max(deadline);
        self.step(Input::Tick);
        true
    }

    /// Answers an approval that waits for a person, and says whether one did.
    pub fn approve(&mut self) -> bool {
        let machine = self.daemon.machine.as_ref();
        let can_answer = machine.filter(|machine| {
            machine.credential().is_some() && machine.journal.failure().is_none()
        });
        let Some(pending) = can_answer.and_then(|machine| machine.session.pending.first()) else {
            return false;
        };
        let id = Some(pending.approval.id.clone());
        self.request(Request::Answer { id, answer: Answer::Kind(OptionKind::AllowOnce) });
        true
    }

    fn lift_fence(&mut self) -> bool {
        let machine = self.daemon.machine.as_ref();
        let holds_up_work = machine.is_some_and(|machine| {
            let session = &machine.session;
            session.rewind.is_some() || (session.fenced && session.pause.is_some())
        });
        let lifts = holds_up_work && !self.daemon.shutting_down && !self.is_removing();
        if lifts {
            self.request(Request::Fence(false));
        }
        lifts
    }

    fn settle(&mut self) {
        self.trace(format_args!("the faults stop"));
        self.dice.stop_faults();
        let settled = (0..MOVES_TO_SETTLE).any(|_| {
            !(self.progress() || self.approve() || self.lift_fence() || self.wait_for_deadline())
        });
        check!(Settles, settled, "the session never comes to rest");
    }
}

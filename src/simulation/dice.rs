//! All the chance in a schedule.

use crate::model::{Code, Error, Result};

#[derive(Clone, Copy)]
pub enum Fault {
    Commit,
    SkippedProposal,
    Admit,
    Prepare,
    Reserve,
    Open,
    HandOff,
    Close,
    Quarantine,
    LostKeeper,
    AgentExit,
    RefusedResume,
    RefusedSetting,
    FailedTurn,
    UsageLimit,
    IgnoredCancel,
    /// The agent never says whether it has taken a prompt into its turn.
    IgnoredSteer,
    Memory,
    BusyChild,
    /// A read or a write of the store, other than a session's commit.
    Store,
    Git,
    Hang,
    Conflict,
    Script,
    /// Someone outside Hostler commits to the target.
    ForeignCommit,
    /// A command that writes a worktree's files fails, though git otherwise works.
    Checkout,
    /// A request to the forge fails, before or after its effect.
    Forge,
    SlowAgent,
    /// A busy session is slow to load after a restart.
    SlowLoad,
    /// An agent goes back to work with no prompt.
    OwnWork,
    /// The link to the other node goes half open, is cut or comes back.
    Link,
    SlowLink,
    LostPod,
    PendingPod,

    PowerCut,
    CrashInOperation,
    Crash,
}

pub struct Dice {
    rng: fastrand::Rng,
    percent: [u32; Fault::Crash as usize + 1],
}

impl Dice {
    /// Each schedule has faults of its own: with all of them at once, few would get far.
    pub fn new(seed: u64) -> Self {
        let mut dice = Self { rng: fastrand::Rng::with_seed(seed), percent: [0; _] };
        dice.percent = dice.percent.map(|_| dice.pick(&[0, 0, 0, 0, 5, 15, 40]));
        // These have few chances to strike.
        use Fault::*;
        for fault in [RefusedResume, RefusedSetting, UsageLimit, Memory, Script, Checkout, OwnWork]
        {
            dice.percent[fault as usize] = dice.pick(&[0, 0, 40, 80]);
        }
        dice
    }

    pub fn stop_faults(&mut self) {
        self.percent.fill(0);
    }

    /// Lets turns run undisturbed, so that the operations have more to work on.
    pub fn stop_session_faults(&mut self) {
        self.percent[..Fault::Store as usize].fill(0);
    }

    /// Makes rare the faults that would keep work of many steps from ever getting far.
    pub fn calm_down(&mut self) {
        for (fault, percent) in self.percent.iter_mut().enumerate() {
            if fault != Fault::Script as usize {
                *percent = percent.div_ceil(8);
            }
        }
        self.set(Fault::CrashInOperation, self.percent[Fault::CrashInOperation as usize].min(2));
    }

    pub fn set(&mut self, fault: Fault, percent: u32) {
        self.percent[fault as usize] = percent;
    }

    pub fn can_strike(&self, fault: Fault) -> bool {
        self.percent[fault as usize] > 0
    }

    pub fn strikes(&mut self, fault: Fault) -> bool {
        self.can_strike(fault) && self.below(100) < self.percent[fault as usize]
    }

    pub fn fail_if(&mut self, fault: Fault, code: Code) -> Result<()> {
        if self.strikes(fault) { Err(Error::new(code, "injected")) } else { Ok(()) }
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        self.rng.u32(..bound)
    }

    pub fn index(&mut self, len: usize) -> usize {
        self.below(len as u32) as usize
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.below(times) == 0
    }

    pub fn bits(&mut self) -> u64 {
        self.rng.u64(..)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }
}

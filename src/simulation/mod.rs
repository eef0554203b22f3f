//! The production session machines and coordinator in a simulated world, where one seed decides
//! every order of events, every fault and every crash.
//!
//! | Variable | Runs |
//! | --- | --- |
//! | `HOSTLER_SIM_SECONDS` | seeds from 0 up, for this long (3 by default) |
//! | `HOSTLER_SIM_SCHEDULES` | this many seeds |
//! | `HOSTLER_SIM_FIRST` | either of those, from this seed up |
//! | `HOSTLER_SIM_SEED` | this seed alone, and prints its trace |
//!
//! However slow the machine, more seeds follow until every situation that `coverage` names has been
//! reached. [`Invariant`] lists what is checked.
//!
//! | File | Stands in for |
//! | --- | --- |
//! | `world` | time, and the choice of what happens next |
//! | `users`, `callers` | people and agents who start operations and make requests |
//! | `daemon`, `task`, `commands` | `host`: recovery, a session's task, an operation's commands |
//! | `records`, `store` | the store: the whole home, and one session's rows |
//! | `ports`, `keeper` | the preparer, the driver, a keeper and its agent |
//! | `node`, `git` | the node's calls, and a repository |
//! | `places` | another node, its pods and the link to it |
//! | `forge` | a remote, its forge and the people there |
//! | `overnight` | those who leave goals, attempts and schedules running, and the reviewers |
//!
//! `checks` and `audit` hold the invariants of sessions and of operations.

/// Fails the schedule unless the condition holds.
macro_rules! check {
    ($invariant:ident, $holds:expr, $($why:tt)+) => {
        assert!($holds, "{:?}: {}", super::Invariant::$invariant, format_args!($($why)+))
    };
}

mod audit;
mod callers;
mod checks;
mod commands;
mod coverage;
mod daemon;
mod dice;
mod forge;
mod git;
mod keeper;
mod node;
mod overnight;
mod places;
mod ports;
mod records;
mod scenarios;
mod store;
mod task;
mod users;
mod world;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use self::{coverage::Coverage, world::World};

/// A situation that so many schedules do not reach is out of their reach. A few thousand usually do.
const SCHEDULES_TO_COVER: u64 = 20_000;

/// Besides these, the machines themselves assert that a step terminates.
#[derive(Debug)]
enum Invariant {
    /// A session never has two unconfirmed runs, and a confirmed one is gone.
    OneRun,
    /// Every launch is resolved exactly once, and a refused request leaves none.
    LaunchResolvedOnce,
    /// Every accepted turn ends exactly once, in order. A retry, an interrupt and the agent's own
    /// turn go ahead of the queue, and a turn that is steered or withdrawn by number ends at once.
    TurnEndsOnce,
    /// A turn reaches an agent at most once, and never if it is marked undelivered.
    DeliveredOnce,
    /// Every caller gets one answer, and it is true of the store.
    CallerAnswered,
    /// No credential is valid once its run has begun to close.
    CredentialDies,
    /// An overlay never reaches the store, and a turn runs with the context meant for it.
    OverlayContained,
    /// A close that succeeded is not repeated, except across a crash.
    ClosedOnce,
    /// Every preparation is cleaned up after its use, and again only across a crash.
    CleanedUpOnce,
    /// Nothing deadlocks: when the faults stop, every turn and operation ends.
    Settles,
    /// A run gets its command, and each order, only after a synced commit of it.
    RecordThenRun,
    /// Each event is stored once.
    EventStoredOnce,
    /// An agent that says that it is at work has a turn.
    OwnWorkIsSeen,
    /// Each approval and each question gets at most one answer.
    ApprovalAnsweredOnce,
    /// A person's "once" lets one connection out of a sandbox, and nothing else lets any.
    OnlyPersonAllowsHost,
    /// No two exclusive operations on a workspace overlap, nor one with a checkpoint or a turn
    /// that has a prompt. Nothing can keep an agent from going back to work by itself.
    Exclusive,
    /// A turn is let in only while fewer than `max_running` count.
    WithinMaxRunning,
    /// A step that changes a worktree, a ref or the target is stored before it is carried out.
    RecordThenAct,
    /// Every operation ends once, with an outcome that is true.
    OperationEndsOnce,
    /// A cancel ends a command that hangs, and is stored without waiting for that.
    CancelInterrupts,
    /// A refused request changes nothing.
    RefusalChangesNothing,
    /// Work that a rewind took back never lands.
    RetractedNeverLands,
    /// A target moves only to a commit that passed its check.
    OnlyCheckedLands,
    /// No work lands while the turn that does it is in progress.
    OnlyFinishedLands,
    /// Until it is pruned, a turn's work is in a worktree, in a kept ref or on a target.
    NoWorkLost,
    /// A session in use has its whole worktree, and no other worktree is left.
    WorktreesMatchRecords,
    /// A pod is deleted only once no workspace has it and its run's end is proven, and none is left.
    PlacesMatchRecords,
    /// At rest, what is shown of the work is what git has, and nobody waits for landed work.
    WorkStateIsTrue,
    /// No pull request is opened beside an open one of its branch, or twice for one request.
    OnePullRequest,
    /// A comment reaches an agent at most once, a stranger's only if it was accepted, and under a
    /// watch a reviewer's is never left out.
    FeedbackOnce,
    /// A goal is met, and its work lands, only on files that passed its command and were approved.
    GoalIsProven,
    /// Each round is sent once, in order, to a goal that is running and within its bound.
    RoundOnce,
    /// Each turn's tokens are counted once, and before the next turn is held to its budgets.
    ChargedOnce,
    /// Of the attempts at a task, Hostler lands at most one.
    OneAttemptLands,
    /// A schedule makes no session while the task of its last one is in progress.
    FiringsNeverOverlap,
}

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} is `{value}`, which is not a number")))
}

/// Plays the seeds from `first` up, on every core, until one `is_enough`.
fn play_from(first: u64, is_enough: impl Fn(u64) -> bool + Sync) -> Coverage {
    let (next, failed) = (AtomicU64::new(first), AtomicU64::new(u64::MAX));
    let work = || {
        let mut coverage = Coverage::new();
        loop {
            let seed = next.fetch_add(1, Relaxed);
            if is_enough(seed) || seed > failed.load(Relaxed) {
                return coverage;
            }
            if catch_unwind(AssertUnwindSafe(|| World::new(seed, false).play(&mut coverage)))
                .is_err()
            {
                failed.fetch_min(seed, Relaxed);
            }
        }
    };
    let coverage = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .fold(Coverage::new(), Coverage::merge)
    });
    let seed = failed.into_inner();
    assert!(
        seed == u64::MAX,
        "seed {seed} fails. `HOSTLER_SIM_SEED={seed} scripts/simulate` traces it"
    );
    coverage
}

#[test]
fn the_invariants_hold_in_every_schedule() {
    if let Some(seed) = setting("HOSTLER_SIM_SEED") {
        return World::new(seed, true).play(&mut Coverage::new());
    }
    let began = Instant::now();
    let time = Duration::from_secs(setting("HOSTLER_SIM_SECONDS").unwrap_or(3));
    let first = setting("HOSTLER_SIM_FIRST").unwrap_or(0);
    let mut coverage = match setting("HOSTLER_SIM_SCHEDULES") {
        Some(schedules) => play_from(first, |seed| seed >= first + schedules),
        None => play_from(first, |_| began.elapsed() >= time),
    };
    while !coverage.unreached().is_empty() && coverage.schedules < SCHEDULES_TO_COVER {
        let first = first + coverage.schedules;
        coverage = coverage.merge(play_from(first, |seed| seed >= first + 250));
    }
    println!("{coverage} in {:.1?}", began.elapsed());
    assert_eq!(coverage.unreached(), [""; 0], "no schedule reached these situations");
}

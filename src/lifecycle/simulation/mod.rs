//! The production machine in a simulated world, where one seed decides every order of events,
//! every fault and every crash.
//!
//! | Variable | Runs |
//! | --- | --- |
//! | `HOSTLER_SIM_SECONDS` | seeds from 0 up, for this long (3 by default) |
//! | `HOSTLER_SIM_SCHEDULES` | this many seeds |
//! | `HOSTLER_SIM_SEED` | this seed alone, and prints its trace |
//!
//! [`Invariant`] lists what is checked.

/// Fails the schedule unless the condition holds.
macro_rules! check {
    ($invariant:ident, $holds:expr, $($why:tt)+) => {
        assert!($holds, "{:?}: {}", super::Invariant::$invariant, format_args!($($why)+))
    };
}

mod callers;
mod checks;
mod coverage;
mod daemon;
mod dice;
mod keeper;
mod ports;
mod scenarios;
mod store;
mod world;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use self::{coverage::Coverage, world::World};

/// However slow the machine, enough schedules run to reach every state that `coverage` names.
const FEWEST_SCHEDULES: u64 = 4000;

/// Besides these, the machine itself asserts that a step terminates.
#[derive(Debug)]
enum Invariant {
    /// A session never has two unconfirmed runs, and a confirmed one is gone.
    OneRun,
    /// Every launch is resolved exactly once, and a refused request leaves none.
    LaunchResolvedOnce,
    /// Every accepted turn ends exactly once, in order. A retry goes ahead of the queue, and a
    /// turn that is withdrawn by number ends at once.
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
    /// When the faults stop, the session settles.
    Settles,
    /// A run gets its command, and each order, only after a synced commit of it.
    RecordThenRun,
    /// Each event is stored once.
    EventStoredOnce,
    /// Each approval gets at most one answer.
    ApprovalAnsweredOnce,
}

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} is `{value}`, which is not a number")))
}

#[test]
fn the_invariants_hold_in_every_schedule() {
    if let Some(seed) = setting("HOSTLER_SIM_SEED") {
        return World::new(seed, true).play(&mut Coverage::new());
    }
    let began = Instant::now();
    let (schedules, seconds) = match setting("HOSTLER_SIM_SCHEDULES") {
        Some(schedules) => (schedules, 0),
        None => (FEWEST_SCHEDULES, setting("HOSTLER_SIM_SECONDS").unwrap_or(3)),
    };
    let (next, failed) = (AtomicU64::new(0), AtomicU64::new(u64::MAX));
    let work = || {
        let mut coverage = Coverage::new();
        loop {
            let seed = next.fetch_add(1, Relaxed);
            let is_enough = seed >= schedules && began.elapsed() >= Duration::from_secs(seconds);
            if is_enough || seed > failed.load(Relaxed) {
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
    println!("{coverage} in {:.1?}", began.elapsed());
    if coverage.schedules >= FEWEST_SCHEDULES {
        assert_eq!(coverage.unreached(), [""; 0], "no schedule reached these states");
    }
}

//! Random commands and kills on real processes, then an audit of the promises.
//!
//! `HOSTLER_CHAOS_KILLS` sets the number of kills, and `HOSTLER_CHAOS_SEED` the seed. The seed fixes
//! what each client tries; the scheduler still decides how their steps interleave.

mod audit;
mod landing;
mod storm;

use std::time::Instant;

use audit::Audit;
use landing::Landings;
use storm::Storm;

const DEFAULT_KILLS: u64 = 40;
/// Leftovers are counted after each round, before they would exit by themselves.
const KILLS_PER_ROUND: u64 = 50;

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// The number of kills, and the source of every choice.
fn plan() -> (u64, fastrand::Rng) {
    let kills = setting("HOSTLER_CHAOS_KILLS").unwrap_or(DEFAULT_KILLS);
    let seed = setting("HOSTLER_CHAOS_SEED").unwrap_or(1);
    println!("HOSTLER_CHAOS_SEED={seed} HOSTLER_CHAOS_KILLS={kills}");
    (kills, fastrand::Rng::with_seed(seed))
}

#[test]
fn no_work_is_lost_or_done_twice_while_it_is_merged_rewound_and_archived() {
    let (landings, (kills, mut random)) = (Landings::new(), plan());
    landings.rage(kills, &mut random);
    landings.audit();
}

#[test]
fn the_promises_hold_under_random_kills() {
    let (start, (kills, mut random)) = (Instant::now(), plan());
    let storm = Storm::new();
    let followers: Vec<_> = storm.sessions.iter().map(|name| storm.sandbox.follow(name)).collect();
    let mut audit = Audit::default();

    for round in 1..=kills.div_ceil(KILLS_PER_ROUND) {
        storm.rage(kills.min(round * KILLS_PER_ROUND), &mut random);
        storm.settle();
        audit.count_leftovers(&storm);
    }
    audit.check_prompts_and_events(&storm, followers);

    println!("{}\n{audit}\ntime: {:.0?}", storm.log(), start.elapsed());
    audit.assert_clean();
}

//! Random edits, settings and commands on real git, with the user's own git racing, held against a
//! model: what is reported as merged is on the target and is what was checked, nobody's change
//! disappears, and no private file is in any ref.
//!
//! `HOSTLER_LANDING_SEEDS=FIRST..END` runs other cases. A seed fixes all but the timing of the races.

mod case;
mod edits;

const CASES: u64 = 24;
const PARTS: u64 = 4;

fn run_part(part: u64) {
    let seeds = std::env::var("HOSTLER_LANDING_SEEDS").map_or(0..CASES, |seeds| {
        let (first, end) = seeds.split_once("..").expect("HOSTLER_LANDING_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (mut failed, mut outcomes) = (Vec::new(), std::collections::BTreeMap::<_, u32>::new());
    for seed in seeds.filter(|seed| seed % PARTS == part) {
        match std::panic::catch_unwind(|| case::run(seed)) {
            Ok(seen) => {
                seen.into_iter().for_each(|outcome| *outcomes.entry(outcome).or_default() += 1)
            }
            Err(_) => failed.push(seed),
        }
    }
    println!("{outcomes:?}");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

#[test]
fn the_first_quarter_of_the_cases_keeps_to_the_model() {
    run_part(0);
}

#[test]
fn the_second_quarter_of_the_cases_keeps_to_the_model() {
    run_part(1);
}

#[test]
fn the_third_quarter_of_the_cases_keeps_to_the_model() {
    run_part(2);
}

#[test]
fn the_last_quarter_of_the_cases_keeps_to_the_model() {
    run_part(3);
}

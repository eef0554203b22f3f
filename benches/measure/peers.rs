//! Hostler beside no host and its two peers.

use std::{collections::HashSet, io::Write, time::Duration};

use crate::{
    figures::{figure, heading, median, millis, ms, percentile, row},
    hosts::{Entrant, Host, fresh},
    support::{Process, Sandbox},
    usage::{cpu_seconds, disk_bytes, pss_mib},
};

const CHUNKS: usize = 100_000;
const CHUNK_BYTES: usize = 32;
const CALLS: usize = 20_000;
const IDLE: Duration = Duration::from_secs(10);

type Measure = fn(&Entrant) -> Vec<Option<String>>;

pub fn compare(entrants: &[Entrant]) {
    let measures: [(&[&str], Measure); 6] = [
        (&["100,000 text chunks", "Storage after them, over their text"], text),
        (&["20,000 tool calls"], |entrant| vec![Some(flood(entrant, "calls", CALLS).0)]),
        (&["Event latency, p50 / p99"], latency),
        (&["Warm turn over HTTP", "Warm turn from the CLI"], warm_turns),
        (&["Start to ready", "Stop of an idle agent"], start_and_stop),
        (&["Idle memory (PSS)", "Per live session", "Idle CPU with 50 live sessions"], idle),
    ];
    heading(
        &[&[""], entrants.iter().map(|entrant| entrant.name).collect::<Vec<_>>().as_slice()]
            .concat(),
    );
    for (labels, measure) in measures {
        let columns: Vec<_> = entrants.iter().map(measure).collect();
        for (index, label) in labels.iter().enumerate() {
            row(label, columns.iter().map(|column| column[index].clone().unwrap_or("-".into())));
        }
    }
    let mut file = tempfile::tempfile().unwrap();
    let sync = median(200, |_| {
        millis(|| file.write_all(&[0; 4096]).and_then(|()| file.sync_all()).unwrap())
    });
    println!("\nOne fsync takes {}.", ms(sync));
}

fn warm(entrant: &Entrant) -> (Sandbox, Box<dyn Host>) {
    let (sandbox, mut host) = fresh(entrant);
    host.open(&sandbox);
    host.turn(&sandbox, "say hi");
    (sandbox, host)
}

/// The rate from the prompt to the last item's arrival, and the bytes that the host keeps.
fn flood(entrant: &Entrant, command: &str, count: usize) -> (String, f64) {
    let (mut lost, mut stored) = (Vec::new(), 0.0);
    let rate = median(if entrant.is_slow { 1 } else { 5 }, |_| {
        let (sandbox, mut host) = warm(entrant);
        let kept = || disk_bytes(&sandbox.hostler_home) + disk_bytes(&sandbox.home);
        let before = kept();
        let heard = host.turn(&sandbox, &format!("{command} {count}"));
        let items = heard.items();
        let distinct: HashSet<_> = items.iter().map(|item| item.1.split(' ').next()).collect();
        lost.push(100.0 * (count - distinct.len()) as f64 / count as f64);
        std::thread::sleep(Duration::from_secs(2));
        stored = kept() - before;
        distinct.len() as f64 / ((items.last().unwrap().0 - heard.asked_at) as f64 / 1e9)
    });
    (format!("{rate:.0}/s, {:.1}% lost", percentile(&lost, 50)), stored)
}

fn text(entrant: &Entrant) -> Vec<Option<String>> {
    let (rate, stored) = flood(entrant, "stream", CHUNKS);
    let stores = matches!(entrant.name, "Hostler" | "acpx");
    vec![Some(rate), stores.then(|| figure(stored / (CHUNKS * CHUNK_BYTES) as f64, " times"))]
}

fn latency(entrant: &Entrant) -> Vec<Option<String>> {
    let (sandbox, mut host) = warm(entrant);
    let runs: Vec<_> = (0..3).map(|_| host.turn(&sandbox, "tick 500 5").latencies()).collect();
    let typical = |percent| median(runs.len(), |run| percentile(&runs[run], percent));
    vec![Some(format!("{} / {}", figure(typical(50), ""), ms(typical(99))))]
}

fn warm_turns(entrant: &Entrant) -> Vec<Option<String>> {
    let (sandbox, mut host) = warm(entrant);
    let over_http =
        (!entrant.is_slow).then(|| median(200, |_| host.turn(&sandbox, "say hi").millis()));
    let from_cli: Option<Vec<_>> =
        (0..if entrant.is_slow { 5 } else { 50 }).map(|_| host.turn_from_cli(&sandbox)).collect();
    vec![over_http.map(ms), from_cli.map(|times| ms(percentile(&times, 50)))]
}

fn start_and_stop(entrant: &Entrant) -> Vec<Option<String>> {
    let sample = |_| {
        let (sandbox, mut host) = warm(entrant);
        (host.ready(), host.stop(&sandbox))
    };
    let (ready, stop): (Vec<_>, Vec<_>) =
        (0..if entrant.is_slow { 3 } else { 9 }).map(sample).unzip();
    [ready, stop]
        .map(|times| {
            times.into_iter().collect::<Option<Vec<_>>>().map(|times| ms(percentile(&times, 50)))
        })
        .into()
}

/// The host's own processes: all but the agents.
pub fn processes_of(sandbox: &Sandbox) -> Vec<Process> {
    sandbox.processes_with(|arguments| {
        !arguments.first().is_some_and(|program| program.ends_with("python3"))
    })
}

fn idle(entrant: &Entrant) -> Vec<Option<String>> {
    const SESSIONS: usize = 50;
    if entrant.name == "No host" {
        return vec![None; 3];
    }
    let (sandbox, mut host) = fresh(entrant);
    let empty = pss_mib(&processes_of(&sandbox));
    for _ in 0..SESSIONS {
        host.open(&sandbox);
        host.turn(&sandbox, "say hi");
    }
    std::thread::sleep(IDLE / 4);
    let processes = processes_of(&sandbox);
    let before = cpu_seconds(&processes);
    std::thread::sleep(IDLE);
    let share = (cpu_seconds(&processes) - before) / IDLE.as_secs_f64();
    let each = (pss_mib(&processes) - empty) / SESSIONS as f64;
    vec![
        (empty > 0.0).then(|| figure(empty, " MiB")),
        Some(figure(each, " MiB")),
        Some(figure(100.0 * share, "%")),
    ]
}

//! 500 live sessions, 50 of them streaming.

use serde_json::Value;

use crate::{
    daemon::{self, Daemon},
    figures::{figure, heading, ms, percentile, row},
    http::Heard,
    peers::processes_of,
    usage::{descriptors, pss_mib},
};

const LIVE: usize = 500;
const STREAMING: usize = 50;
/// Ten seconds at 200 a second.
const TICKS: usize = 2000;

pub fn run() {
    let sandbox = daemon::sandbox();
    let mut daemon = Daemon::start(&sandbox);
    let ids: Vec<_> = (0..LIVE).map(|_| daemon.create(&sandbox.home)).collect();
    for id in &ids {
        daemon.http.call("POST", &format!("/v1/sessions/{id}/ensure"), &Value::Null);
    }
    let followed: Vec<_> = ids[..STREAMING].iter().map(|id| daemon.follow(id)).collect();
    let asked: Vec<_> = followed
        .iter()
        .map(|session| session.send(&mut daemon.http, &format!("tick {TICKS} 5")))
        .collect();
    let heard: Vec<_> = followed
        .iter()
        .zip(&asked)
        .map(|(session, at)| Heard::until(&session.events, *at, "turn_ended"))
        .collect();
    let latencies: Vec<_> = heard.iter().flat_map(Heard::latencies).collect();
    let seconds = heard.iter().map(Heard::millis).sum::<f64>() / 1000.0;

    heading(&["500 live sessions, 50 streaming", ""]);
    row("Chunks a second, each", [figure(latencies.len() as f64 / seconds, "")]);
    row(
        "Latency, p50 / p99",
        [format!(
            "{} / {}",
            figure(percentile(&latencies, 50), ""),
            ms(percentile(&latencies, 99))
        )],
    );
    row("Lost", [(STREAMING * TICKS - latencies.len()).to_string()]);
    row("Memory of daemon and keepers (PSS)", [figure(pss_mib(&processes_of(&sandbox)), " MiB")]);
    row("The daemon's descriptors", [descriptors(daemon.server.process()).to_string()]);
}

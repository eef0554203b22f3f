//! Twenty minutes of sessions that are made, used, stopped, resumed and deleted.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{
    daemon::{self, Daemon},
    figures::{figure, heading, row},
    usage::{descriptors, disk_bytes, pss_mib},
};

const SAMPLES: u32 = 10;
const SAMPLE_EVERY: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_secs(1);

pub fn run() {
    let sandbox = daemon::sandbox();
    let (mut daemon, began, mut rounds) = (Daemon::start(&sandbox), Instant::now(), 0);
    heading(&["Minute", "Sessions so far", "Memory (PSS)", "Descriptors", "Disk", "Processes"]);
    for sample in 1..=SAMPLES {
        while began.elapsed() < SAMPLE_EVERY * sample {
            let session = daemon.open(&sandbox.repo);
            let http = &mut daemon.http;
            session.turn(http, "stream 5000\ncalls 100\nwrite a.txt one");
            http.call("POST", &format!("{}/stop", session.path), &Value::Null);
            session.turn(http, "tick 20 5\ntool 100000 20");
            http.call("DELETE", &format!("{}?force=true", session.path), &Value::Null);
            http.call("POST", "/v1/prune", &Value::Null);
            rounds += 1;
            std::thread::sleep(PAUSE);
        }
        let process = daemon.server.process();
        let disk = figure(disk_bytes(&sandbox.hostler_home) / f64::from(1 << 20), " MiB");
        let cells = [
            rounds.to_string(),
            figure(pss_mib(&[process]), " MiB"),
            descriptors(process).to_string(),
            disk,
            sandbox.processes().len().to_string(),
        ];
        row(&(began.elapsed().as_secs() / 60).to_string(), cells);
    }
}

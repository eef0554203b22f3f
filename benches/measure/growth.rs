//! Whether anything grows with the size of a home that need not.

use serde_json::{Value, json};

use crate::{
    daemon::{self, Daemon},
    figures::{heading, median, millis, ms, row},
    seed,
    support::write_file,
};

pub fn start() {
    heading(&["Stored", "Start to ready"]);
    for (label, sessions) in [("One session", 1), ("10,000 sessions, 10 million events", 10_000)] {
        let sandbox = daemon::sandbox();
        seed::history(&sandbox, sessions, 1000);
        let start = |_| {
            let daemon = Daemon::start(&sandbox);
            let took = daemon.ready_ms;
            daemon.leave();
            took
        };
        row(label, [ms(median(9, start))]);
    }
}

pub fn operations() {
    let [usual, tenfold] = [1, 10].map(at_size);
    heading(&["Operation", "Usual size", "Ten times"]);
    for ((label, usual), (_, tenfold)) in usual.into_iter().zip(tenfold) {
        row(label, [ms(usual), ms(tenfold)]);
    }
}

fn at_size(factor: usize) -> Vec<(&'static str, f64)> {
    let (sandbox, events, mut figures) = (daemon::sandbox(), 1000 * factor, Vec::new());
    seed::history(&sandbox, 100 * factor, events);
    for file in 0..1000 * factor {
        write_file(&sandbox.repo.join(format!("{}/{file}", file / 100)), file.to_string());
    }
    sandbox.git(&["add", "--all"]);
    sandbox.git(&["commit", "--quiet", "--message", "Files"]);
    let mut daemon = Daemon::start(&sandbox);
    let long = daemon.open(&sandbox.home);
    (0..50 * factor).for_each(|_| drop(long.turn(&mut daemon.http, "say hi")));
    let changed = daemon.open(&sandbox.repo);
    changed.turn(&mut daemon.http, "write new.txt text");

    let mut get = |label, path: &str| {
        figures.push((label, median(21, |_| millis(|| drop(daemon.http.get(path))))))
    };
    get("List a page of 50, of 100 sessions", "/v1/sessions?limit=50");
    get("Find a session by name, of 100", "/v1/sessions/seeded-50");
    get(
        "Open the last 200 events, of 1,000",
        &format!("/v1/sessions/seeded-50/events?after={}", 40 * (events - 200)),
    );
    get("Diff one file, of 1,000", &format!("{}/diff", changed.path));
    figures.push((
        "Send over HTTP, after 50 turns",
        median(21, |_| long.turn(&mut daemon.http, "say hi").millis()),
    ));
    let mut send = sandbox.command("hostler");
    send.args(["send", long.path.rsplit('/').next().unwrap(), "say hi"]);
    figures.push((
        "Send from the CLI, after 50 turns",
        median(21, |_| millis(|| drop(send.output()))),
    ));

    let live: Vec<_> = (0..10 * factor)
        .map(|_| format!("/v1/sessions/{}/ensure", daemon.create(&sandbox.home)))
        .collect();
    let ensure_all = |daemon: &mut Daemon| {
        live.iter().for_each(|path| {
            assert_eq!(daemon.http.call("POST", path, &Value::Null)["live"], json!(true))
        })
    };
    ensure_all(&mut daemon);
    let mut daemon = Some(daemon);
    let restart = |_| {
        daemon.take().unwrap().leave();
        millis(|| ensure_all(daemon.insert(Daemon::start(&sandbox))))
    };
    figures.push(("Restart until 10 runs are adopted", median(5, restart)));
    figures
}

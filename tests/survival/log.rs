//! `daemon.log`.

use std::fs;

use crate::support::{Sandbox, write_file};

fn log(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.hostler_home.join("daemon.log")).unwrap()
}

#[test]
fn lines_have_a_time_a_level_and_their_span() {
    let mut sandbox = Sandbox::quick("");
    let work = |sandbox: &Sandbox, name| {
        sandbox.complete("scripted", name, "say hi");
        let id = sandbox.json(&["stop", name])["id"].take();
        sandbox.hostler(&["daemon", "stop"]).ok();
        id.as_str().unwrap().to_owned()
    };
    work(&sandbox, "quiet");
    let first = log(&sandbox);
    let (time, rest) = first.split_once(' ').unwrap();
    time.parse::<jiff::Timestamp>().unwrap();
    assert!(rest.contains("INFO") && !rest.contains("DEBUG"), "{first}");

    sandbox.set_env("HOSTLER_LOG", "debug");
    let id = work(&sandbox, "loud");
    let second = log(&sandbox);
    assert!(second.contains("DEBUG") && second.contains(&format!("session={id}")), "{second}");

    sandbox.set_env("HOSTLER_LOG", "loud");
    sandbox.hostler(&["ls"]).exits(2).stderr_has("HOSTLER_LOG");
}

#[test]
fn a_running_daemon_bounds_its_log() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["ls"]).ok();
    let full = "an earlier line\n".repeat(1 << 18);
    write_file(&sandbox.hostler_home.join("daemon.log"), &full);

    sandbox.hostler(&["daemon", "stop"]).ok();

    assert!(log(&sandbox).contains("exiting") && !log(&sandbox).contains("an earlier line"));
    assert!(fs::read_to_string(sandbox.hostler_home.join("daemon.log.1")).unwrap() == full);
}

//! A daemon that does not answer, or whose `daemon.json` is of no use.

use std::fs;

use rustix::process::Signal;

use crate::support::{Sandbox, eventually, keepers_proof, write_file};

/// Runs the commands side by side, and checks that each fails and names `pid` and the way out.
fn all_report(sandbox: &Sandbox, pid: u32, way_out: &str) {
    let commands: [&[&str]; 6] = [
        &["ls"],
        &["daemon", "status"],
        &["doctor"],
        &["logs", "s", "-f"],
        &["run", "--here", "--draft", "say hi"],
        &["stop", "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n"],
    ];
    for command in commands.map(|args| sandbox.spawn(args)) {
        let output = command.finish();
        let said = format!("{}{}", output.stdout, output.stderr);
        assert!(!output.status.success(), "{output}");
        assert!(said.contains(&format!("process {pid}")) && said.contains(way_out), "{output}");
    }
}

#[test]
fn every_command_names_a_suspended_daemon_and_a_restart_keeps_its_runs() {
    let sandbox = Sandbox::quick("");
    let (tree, gate) = sandbox.begin_held("s");
    let daemon = sandbox.daemon();
    daemon.signal(Signal::STOP);

    all_report(&sandbox, daemon.pid, "hostler daemon restart");

    sandbox.hostler(&["daemon", "restart"]).ok();
    assert!(!daemon.is_alive());
    gate.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.tree("s"), tree);
}

#[test]
fn daemon_stop_kills_a_suspended_daemon_that_has_lost_its_file_and_ends_its_runs() {
    let sandbox = Sandbox::quick("");
    sandbox.begin_held("s");
    let daemon = sandbox.daemon();
    daemon.signal(Signal::STOP);
    fs::remove_file(sandbox.hostler_home.join("daemon.json")).unwrap();

    sandbox.hostler(&["daemon", "stop"]).ok().stdout_has(&format!("process {}", daemon.pid));

    assert_eq!(sandbox.processes(), []);
    assert_eq!(sandbox.proofs("s"), [keepers_proof()]);
}

#[test]
fn a_copy_of_a_home_does_not_signal_the_originals_daemon() {
    let (original, copy) = (Sandbox::new(), Sandbox::new());
    original.hostler(&["ls"]).ok();
    for file in ["daemon.json", "lock", "token"] {
        fs::copy(original.hostler_home.join(file), copy.hostler_home.join(file)).unwrap();
    }
    let daemon = original.daemon();
    daemon.signal(Signal::STOP);

    for command in ["stop", "restart"].map(|verb| copy.spawn(&["daemon", verb])) {
        command.finish().exits(1).stderr_has(&format!("kill -9 {}", daemon.pid));
    }

    assert!(daemon.is_alive());
    daemon.kill();
}

#[test]
fn a_daemon_whose_file_is_empty_damaged_or_gone_is_found_again() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["ls"]).ok();
    let (info, file) = (sandbox.daemon_info(), sandbox.hostler_home.join("daemon.json"));
    let mut no_url = info.clone();
    no_url["url"] = "nowhere".into();
    for content in [Some(String::new()), Some("{\"pid\":".into()), Some(no_url.to_string()), None] {
        for command in [&["ls"][..], &["doctor"], &["daemon", "status"]] {
            match &content {
                Some(content) => write_file(&file, content),
                None => fs::remove_file(&file).unwrap(),
            }
            sandbox.hostler(command).ok();
            assert_eq!(sandbox.daemon_info(), info, "{command:?} with {content:?}");
        }
    }
    write_file(&file, "");
    sandbox.hostler(&["daemon", "stop"]).ok().stdout_has("has stopped");
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_holder_of_the_home_that_is_no_daemon_is_named_and_not_signalled() {
    let sandbox = Sandbox::new();
    let bystander = sandbox.bystander();
    let (pid, path) = (bystander.process().pid, sandbox.hostler_home.join("lock"));
    write_file(&path, format!("{pid:<10}\n"));
    let lock = fs::File::open(path).unwrap();
    lock.lock().unwrap();

    let ending = ["stop", "restart"].map(|verb| sandbox.spawn(&["daemon", verb, "--json"]));
    all_report(&sandbox, pid, &format!("kill -9 {pid}"));

    for command in ending {
        assert_eq!(command.finish().exits(3).error()["code"], "home_locked");
    }
    assert!(bystander.process().is_alive());
}

/// Each waits out a close that is longer than the silence that counts as a hang.
#[test]
fn a_slow_stop_and_a_slow_exit_are_no_hang() {
    let [stopping, exiting] = [(); 2].map(|()| {
        let sandbox = Sandbox::new();
        sandbox.configure("close_grace = '5s'");
        sandbox.begin("scripted", "s", "hang");
        sandbox.follow("s").until_text("hanging");
        sandbox
    });
    let stop = stopping.spawn(&["stop", "s"]);
    let exit = exiting.spawn(&["daemon", "stop"]);
    let file = exiting.hostler_home.join("daemon.json");
    eventually("the daemon to begin its exit", || (!file.exists()).then_some(()));

    exiting.hostler(&["daemon", "status"]).exits(3).stdout_has("not running");

    exit.finish().ok();
    stop.finish().ok();
}

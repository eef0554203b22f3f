//! What an installation has besides the program.

use std::fs;

use rustix::process::Signal;

use crate::support::{Process, Running, Sandbox, eventually, in_repository, write_file};

#[test]
fn each_command_has_a_manual_page() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["man", "~/man1"]).ok();
    let page = |name| fs::read_to_string(sandbox.home.join("man1").join(name)).unwrap();
    assert!(page("hostler.1").contains("hostler\\-merge(1)"));
    assert!(page("hostler-service-start.1").contains("free port"));
}

/// The words of the systemd unit's command.
fn systemd_command() -> Vec<String> {
    let unit = fs::read_to_string(in_repository("packaging/hostler.service")).unwrap();
    let setting = |name| unit.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    assert_eq!(setting("KillMode="), "process");
    assert_eq!(setting("RestartForceExitStatus="), "75");
    shlex::split(&setting("ExecStart=").replace("$$", "$")).unwrap()
}

/// Does what systemd does to start the unit.
fn start_unit(sandbox: &Sandbox) -> Running {
    let daemon = Running::spawn(sandbox.command("env").args(systemd_command()));
    eventually("the daemon to serve", || {
        let status = sandbox.hostler(&["daemon", "status", "--json"]).json();
        (status["pid"] == daemon.process().pid).then_some(())
    });
    daemon
}

#[test]
fn a_restart_of_the_systemd_unit_keeps_a_turn_going() {
    let sandbox = Sandbox::new();
    let (first, gate) = (start_unit(&sandbox), sandbox.root.join("gate"));
    let script = format!("say before,\nawait {}\nsay after", gate.display());
    sandbox.hostler(&["run", "--name", "s", "--detach", &script]).ok();
    sandbox.follow("s").until_text("before,");
    let agent = Process::of(&sandbox.show("s")["runs"][0]["pid"]);

    let restart = sandbox.spawn(&["daemon", "restart", "--json"]);
    first.finish().exits(75);
    let second = start_unit(&sandbox);

    assert_eq!(restart.finish().ok().json()["pid"], second.process().pid);
    write_file(&gate, "");
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.hostler(&["logs", "s", "--text"]).ok().stdout, "before,after");
    assert!(agent.is_alive());
    sandbox.hostler(&["daemon", "stop"]).ok();
    second.finish().ok();
    sandbox.hostler(&["ls"]).ok();
}

#[test]
fn commands_start_no_daemon_in_a_managers_place_until_they_are_told_to() {
    let sandbox = Sandbox::new();
    let daemon = start_unit(&sandbox);
    sandbox.hostler(&["ls"]).ok();
    daemon.process().signal(Signal::KILL);
    daemon.finish();

    sandbox.hostler(&["ls"]).exits(1).stderr_has("a service manager runs the daemon");

    assert!(sandbox.hostler(&["doctor"]).exits(1).stdout.contains("a service manager"));
    sandbox.configure("max_runing = 1");
    sandbox.hostler(&["ls"]).exits(2).stderr_has("max_runing");
    sandbox.configure("");
    assert_eq!(sandbox.processes(), []);
    sandbox.hostler(&["daemon", "stop"]).ok();
    sandbox.hostler(&["ls"]).ok();
}

#[test]
fn the_launchd_job_runs_the_same_command() {
    let read =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let sandbox = Sandbox::new();
    let mut python = sandbox.command("python3");
    python.args(["-c", read]).arg(in_repository("packaging/hostler.plist"));
    let job = Running::spawn(&mut python).finish().ok().json();
    assert_eq!(job["ProgramArguments"], serde_json::json!(systemd_command()));
}

//! What an installation has besides the program.

use std::fs;

use rustix::process::Signal;

use crate::support::{Process, Running, Sandbox, in_repository, write_file};

#[test]
fn each_command_has_a_manual_page() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["man", "~/man1"]).ok();
    let page = |name| fs::read_to_string(sandbox.home.join("man1").join(name)).unwrap();
    assert!(page("hostler.1").contains("hostler\\-merge(1)"));
    assert!(page("hostler-service-start.1").contains("free port"));
}

/// Does what systemd does with the unit: only its main process is signalled.
#[test]
fn a_restart_of_the_systemd_unit_keeps_a_turn_going() {
    let unit = fs::read_to_string(in_repository("packaging/hostler.service")).unwrap();
    let setting = |name| unit.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    assert_eq!(setting("KillMode="), "process");
    let words = shlex::split(&setting("ExecStart=").replace("$$", "$")).unwrap();
    let sandbox = Sandbox::new();
    let start = || {
        let mut daemon = sandbox.command("env");
        let daemon = Running::spawn(daemon.args(&words));
        crate::support::eventually("the daemon to serve", || {
            let status = sandbox.hostler(&["daemon", "status", "--json"]).json();
            (status["pid"] == daemon.process().pid).then_some(())
        });
        daemon
    };
    let (first, gate) = (start(), sandbox.root.join("gate"));
    let script = format!("say before,\nawait {}\nsay after", gate.display());
    sandbox.hostler(&["run", "--name", "s", "--detach", &script]).ok();
    sandbox.follow("s").until_text("before,");
    let agent = Process::of(&sandbox.show("s")["runs"][0]["pid"]);

    first.process().signal(Signal::TERM);
    first.finish().ok();
    let _second = start();

    write_file(&gate, "");
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.hostler(&["logs", "s", "--text"]).ok().stdout, "before,after");
    assert!(agent.is_alive());
}

//! A full disk: the home is a small tmpfs in a mount namespace of the test's own.

use std::fs;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::{DEADLINE, Mount, Sandbox, assert_sound, child_kinds, keepers_proof};

struct SmallDisk {
    sandbox: Sandbox,
    /// It is dropped after the sandbox, which needs it.
    disk: Mount,
}

impl SmallDisk {
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        let home = sandbox.hostler_home.clone();
        let disk = sandbox.mount_small_disk(&home);
        sandbox.hostler_home.clone_from(&disk.dir);
        sandbox.configure_quick("");
        Self { sandbox, disk }
    }

    fn fill(&self) {
        self.disk.fill();
    }

    fn free(&self) {
        self.disk.free();
    }

    /// SQLite would resolve the path to the directory under the mount, so it gets a copy.
    fn assert_database_is_sound(&self) {
        self.sandbox.hostler(&["daemon", "stop"]).ok();
        for name in ["hostler.db", "hostler.db-wal"] {
            let file = self.sandbox.hostler_home.join(name);
            if file.exists() {
                fs::copy(file, self.sandbox.root.join(name)).unwrap();
            }
        }
        assert_sound(&rusqlite::Connection::open(self.sandbox.root.join("hostler.db")).unwrap());
    }
}

#[test]
fn a_full_disk_does_not_keep_a_stop_from_killing() {
    let disk = SmallDisk::new();
    let sandbox = &disk.sandbox;
    sandbox.begin("scripted", "s", &(sandbox.spawning(child_kinds()) + "hang"));
    sandbox.follow("s").until_text("hanging");
    let tree = sandbox.tree("s");
    disk.fill();

    let stop = sandbox.hostler(&["stop", "s", "--json"]).exits(1);

    assert_eq!(stop.error()["code"], "disk_full");
    tree.keeper.wait_gone();
    sandbox.assert_only_the_daemon_runs();

    disk.free();
    assert_eq!(sandbox.follow("s").until_kind("run_ended")["proof"], keepers_proof());
    assert_eq!(sandbox.reply("s", "say again"), "again");
    assert_eq!(sandbox.statuses("s"), ["cancelled", "completed"]);
    disk.assert_database_is_sound();
}

#[test]
fn a_full_disk_refuses_prompts_and_makes_the_agent_wait() {
    let disk = SmallDisk::new();
    let sandbox = &disk.sandbox;
    let (latch, writing) = (sandbox.latch("latch"), sandbox.latch("writing"));
    let count = "python3 -c 'print(*range(300000))'";
    let script = format!("echo held; {}; {}; {count}", latch.script(), writing.open_command());
    sandbox.begin("shell", "s", &script);
    sandbox.follow("s").until_text("held");
    disk.fill();

    latch.open();
    writing.until_open();
    for command in [&["send", "s"][..], &["run", "--here", "-a", "shell"]] {
        let refused = sandbox.hostler(&[command, &["--json", "echo refused"]].concat()).exits(1);
        assert_eq!(refused.error()["code"], "disk_full");
    }
    sandbox.daemon().kill();
    assert_eq!(sandbox.statuses("s"), ["running"]);

    disk.free();
    sandbox.hostler(&["wait", "s"]).ok();
    let numbers: Vec<_> = (0..300_000).map(|number| number.to_string()).collect();
    assert!(sandbox.text("s") == format!("held\n{}\n", numbers.join(" ")), "output was lost");
    assert_eq!(sandbox.json(&["ls"]).as_array().unwrap().len(), 1);
    disk.assert_database_is_sound();
}

fn stop_kills_on_a_full_disk_after(signal: Signal) {
    let disk = SmallDisk::new();
    let sandbox = &disk.sandbox;
    let (tree, _gate) = sandbox.begin_held("s");
    let daemon = sandbox.daemon();
    daemon.signal(signal);
    daemon.wait_gone();
    disk.fill();

    let stop = sandbox.hostler(&["stop", "s", "--json"]);

    // The write may fit in room that the database already has.
    assert!(stop.status.success() || stop.error()["code"] == "disk_full", "{stop}");
    assert!(tree.keeper.exits_by(Instant::now() + DEADLINE), "{stop}");
    disk.free();
    assert_eq!(sandbox.follow("s").until_kind("run_ended")["proof"], keepers_proof());
    disk.assert_database_is_sound();
}

#[test]
fn a_full_disk_does_not_keep_a_stop_from_killing_after_a_crash() {
    stop_kills_on_a_full_disk_after(Signal::KILL);
}

#[test]
fn a_full_disk_does_not_keep_a_stop_from_killing_after_the_daemon_has_exited() {
    stop_kills_on_a_full_disk_after(Signal::TERM);
}

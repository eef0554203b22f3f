//! A full disk: the home is a small tmpfs in a mount namespace of the test's own.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::{
    DEADLINE, Running, Sandbox, assert_sound, child_kinds, is_root, keepers_proof, system_tool,
};

struct SmallDisk {
    sandbox: Sandbox,
    /// Holds the namespace until its input ends. It is dropped after the sandbox, which needs it.
    _holder: Running,
}

impl SmallDisk {
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        let mut unshare = Command::new(system_tool("unshare"));
        unshare.env_clear().args(["--mount", "--propagation=private"]);
        if !is_root() {
            unshare.arg("--map-root-user");
        }
        let mount =
            r#""$0" -n -t tmpfs -o size=16m,mode=700 tmpfs "$1" && echo ready && read -r _"#;
        unshare.arg(system_tool("sh")).args(["-c", mount]).arg(system_tool("mount"));
        let mut holder = Running::spawn(unshare.arg(&sandbox.hostler_home));
        assert_eq!(holder.line(), "ready");

        let pid = holder.process().pid;
        let mut enter = vec![system_tool("nsenter").into(), format!("--target={pid}").into()];
        if !is_root() {
            enter.extend(["--user".into(), "--preserve-credentials".into()]);
        }
        enter.extend(["--mount".into(), system_tool("env").into(), "-C".into()]);
        enter.push(sandbox.repo.clone().into());
        sandbox.wrap(enter);
        // The test itself stays outside, and looks in through the holder.
        sandbox.hostler_home = format!("/proc/{pid}/root{}", sandbox.hostler_home.display()).into();
        sandbox.configure_quick("");
        Self { sandbox, _holder: holder }
    }

    fn filler(&self) -> PathBuf {
        self.sandbox.hostler_home.join("filler")
    }

    fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.filler()).unwrap();
        let error = std::iter::repeat_with(|| filler.write_all(&[0; 4096])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.filler()).unwrap();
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

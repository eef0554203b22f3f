//! A turn carries on while no daemon runs.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use rustix::fs::{CWD, Mode, mkfifoat};

use super::mocked::{Mocked, shell};
use crate::support::{DEADLINE, Process, SESSION, count};

pub fn a_turn_outlives_a_killed_daemon(rig: &Mocked) {
    let sandbox = &rig.sandbox;
    let gate = sandbox.root.join("gate");
    mkfifoat(CWD, &gate, Mode::RUSR | Mode::WUSR).unwrap();
    let prompt = shell(&format!("cat '{}'", gate.display()));
    rig.run(&["--approve", "all", "--detach"], &prompt).ok();
    let mut gate = open_once_read(gate);
    let agent = Process::of(&rig.session()["runs"][0]["pid"]);

    // No client is attached, so nothing starts a daemon until `wait` does.
    let daemon = sandbox.daemon();
    daemon.kill();
    gate.write_all(b"written-with-no-daemon\n").unwrap();
    drop(gate);
    rig.act("wait").ok();

    assert_ne!(sandbox.daemon(), daemon);
    let text = sandbox.hostler(&["logs", SESSION, "--text"]).ok().stdout;
    assert_eq!(text.matches("written-with-no-daemon").count(), 1, "{text}");
    rig.send(&[], "SAY still here").ok().stdout_has("still here");
    let session = rig.session();
    assert_eq!(session["turns"][0]["status"], "completed", "{session:#}");
    assert_eq!(count(&session["runs"]), 1, "{session:#}");
    assert!(agent.is_alive());
}

/// Opening a FIFO blocks until it has a reader, which shows that the agent's command is running.
fn open_once_read(fifo: PathBuf) -> File {
    let (sender, opened) = mpsc::channel();
    thread::spawn(move || sender.send(File::options().write(true).open(fifo)));
    opened.recv_timeout(DEADLINE).expect("the agent never ran its command").unwrap()
}

//! Drives the real binary, apart from the machine and from other tests.
//!
//! Helpers panic with what they saw instead of returning errors, and every wait is on an event,
//! bounded by [`DEADLINE`].

#![allow(dead_code, unused_imports, reason = "each suite uses a different part")]

mod events;
mod files;
mod http;
mod json;
mod latch;
mod machine;
mod mount;
mod network;
mod operations;
mod output;
mod process;
mod repository;
mod rig;
mod running;
mod sandbox;
mod scripted;
mod sessions;
mod team;
mod teardown;
mod tmux;
mod transcript;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use events::Events;
pub use files::*;
pub use http::{Api, Response};
pub use json::*;
pub use latch::Latch;
pub use machine::Machine;
pub use mount::Mount;
pub use output::*;
pub use process::{Process, is_root, kill_together};
pub use repository::*;
pub use rig::{Rig, SESSION};
pub use running::Running;
pub use sandbox::Sandbox;
pub use scripted::{update_of, updates};
pub use sessions::{Tree, assert_sound};
pub use team::*;
pub use teardown::is_link;
pub use tmux::Tmux;
pub use transcript::assert_same_transcript;

pub const HOSTLER: &str = env!("CARGO_BIN_EXE_hostler");

/// Only a failing test waits this long. A real agent on a busy machine needs a good part of it.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Whether every sandbox has `force_sweep`, and so closes its runs as macOS does.
pub fn sweeps() -> bool {
    std::env::var_os("HOSTLER_TEST_SWEEP").is_some()
}

/// Whether sessions work on another node unless a test says otherwise, as `HOSTLER_TEST_NODE` asks.
pub fn uses_node() -> bool {
    std::env::var_os("HOSTLER_TEST_NODE").is_some()
}

/// The proof that a living keeper gives.
pub fn keepers_proof() -> &'static str {
    if sweeps() { "sweep" } else { "kernel" }
}

/// The scripted agent's kinds of child that a living keeper ends.
pub fn child_kinds() -> &'static [&'static str] {
    if sweeps() { &CHILD_KINDS[..4] } else { &CHILD_KINDS }
}

/// The hardest of those to trace.
pub fn elusive_child() -> &'static str {
    if sweeps() { "daemon" } else { "daemon-noenv" }
}

/// The last is in the sweep's blind spot.
pub const CHILD_KINDS: [&str; 5] = ["plain", "setsid", "daemon", "ignore-term", "daemon-noenv"];

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures").join(name)
}

/// Runs an installer in `scripts`, and returns the path that it prints. An installer alone keeps
/// the caller's environment and network, to reach its registry.
pub fn installed_by(script: &str) -> PathBuf {
    let mut installer = Command::new(in_repository("scripts").join(script));
    let output = installer.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "scripts/{script} failed");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// Prefers the system's copy: a version manager's shim does not work in a cleared environment.
pub fn system_tool(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    ["/usr/bin", "/bin", "/usr/sbin", "/sbin"]
        .into_iter()
        .map(PathBuf::from)
        .chain(std::env::split_paths(&path))
        .map(|dir| dir.join(name))
        .find(|program| program.is_file())
        .unwrap_or_else(|| panic!("the tests need `{name}`, which is not installed"))
}

/// Looks again and again for what announces itself with no event, such as a line in a file.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        let began = Instant::now();
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        // A look that starts programs must leave the processor to what it waits for.
        std::thread::sleep(
            began.elapsed().clamp(Duration::from_millis(20), Duration::from_millis(250)),
        );
    }
}

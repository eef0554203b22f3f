//! Drives the real binary, apart from the machine and from other tests.
//!
//! Include it with `#[path = "../support/mod.rs"] mod support;`. Helpers panic with what they saw
//! instead of returning errors, and every wait is on an event, bounded by [`DEADLINE`].

#![allow(dead_code, unused_imports, reason = "each suite uses a different part")]

mod events;
mod output;
mod process;
mod running;
mod sandbox;
mod scripted;
mod teardown;
mod tmux;
mod transcript;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use events::Events;
pub use output::{Output, json_lines};
pub use process::Process;
pub use running::Running;
pub use sandbox::Sandbox;
pub use tmux::Tmux;
pub use transcript::assert_same_transcript;

pub const HOSTLER: &str = env!("CARGO_BIN_EXE_hostler");

/// Only a failing test waits this long. A real agent on a busy machine needs a good part of it.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Whether every sandbox has `force_sweep`, and so closes its runs as macOS does.
pub fn sweeps() -> bool {
    std::env::var_os("HOSTLER_TEST_SWEEP").is_some()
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

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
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
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Writes a file, and the directories above it.
pub fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// A child writes it: a descriptor of ours could be inherited by another test's fork, and a program
/// that is open for writing cannot be run.
pub fn write_program(path: &Path, content: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut write = std::process::Command::new("/bin/sh");
    write.env_clear().args(["-c", r#"printf %s "$1" > "$0""#]).arg(path).arg(content);
    assert!(write.status().unwrap().success());
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// Skips what vanishes meanwhile, as the files of a closing run do.
pub fn files_holding(dir: &Path, needle: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
        let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
        if kind.is_dir() {
            found.extend(files_holding(&path, needle));
        } else if kind.is_file()
            && std::fs::read(&path)
                .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(needle))
        {
            found.push(path);
        }
    }
    found
}

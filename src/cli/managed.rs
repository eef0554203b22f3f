//! A daemon that a service manager runs, such as systemd or launchd.
//!
//! While the manager restarts it there is no daemon. A command that started its own would take the
//! home from the manager, so a file tells commands to wait instead.

use std::{fs, io, path::PathBuf, time::Duration};

use crate::{
    Home,
    model::{Code, Error},
    server::presence::Presence,
};

/// launchd leaves up to 10 seconds between two starts.
pub const RESTART_TIMEOUT: Duration = Duration::from_secs(15);

fn marker(home: &Home) -> PathBuf {
    home.dir().join("daemon.managed")
}

pub fn set(home: &Home, is_managed: bool) {
    let path = marker(home);
    let changed = if is_managed { fs::write(&path, "") } else { fs::remove_file(&path) };
    if let Some(error) = changed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(%error, "could not change {}", path.display());
    }
}

/// Whether the next daemon is the manager's to start. It restarts none that was stopped on purpose.
pub fn is_set(home: &Home) -> bool {
    marker(home).exists() && !Presence::was_stopped(home)
}

pub fn not_started() -> Error {
    let message = "a service manager runs the daemon, and has not started it";
    Error::new(Code::DaemonUnavailable, message).with_hint(
        "start the service, or run `hostler daemon stop` to let commands start the daemon again",
    )
}

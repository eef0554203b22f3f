//! Finding the daemon, and starting one if need be.

use std::{
    os::unix::process::CommandExt,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    time::{Instant, sleep, timeout},
};

use super::{
    hang::{self, Heartbeat},
    log, managed,
};
use crate::{
    Config, Home,
    home::HOME_VARIABLE,
    model::{Code, Error, Result},
    os,
    server::{ErrorBody, presence::Presence},
};

pub const LAUNCHER: &str = "launch-daemon";
/// What a detached daemon prints once it serves. Otherwise it prints its error.
pub const READY: &str = "ready";
/// Long enough for an exiting daemon to close its runs, or a new one to migrate its database.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// All that a daemon gets from whichever project's shell happens to start it.
const PASSED_ON: [&str; 12] = [
    log::LEVEL_VARIABLE,
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
];

/// The daemon, or none if nothing holds the home. It waits for a holder that is starting or exiting,
/// and fails with `home_locked` if that takes too long or shows no sign of life.
pub async fn find_daemon(home: &Home) -> Result<Option<Presence>> {
    let (deadline, mut heartbeat) = (Instant::now() + START_TIMEOUT, Heartbeat::new());
    loop {
        if let Some(daemon) = Presence::find(home) {
            return Ok(Some(daemon));
        }
        let Some(holder) = home.holder() else { return Ok(None) };
        if heartbeat.has_stopped(Some(holder)) || Instant::now() >= deadline {
            return Err(hang::of_holder(home, holder));
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// Waits for a daemon that someone else starts, unless the last was stopped on purpose.
pub async fn await_daemon(home: &Home, time_limit: Duration) -> Option<Presence> {
    let deadline = Instant::now() + time_limit;
    loop {
        let found = Presence::find(home);
        if found.is_some() || Instant::now() >= deadline || Presence::was_stopped(home) {
            return found;
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// The running daemon, and whether this call started it. Of many racing calls, the home's lock
/// lets one win. Under a service manager it only waits.
pub async fn ensure_daemon(home: &Home) -> Result<(Presence, bool)> {
    let deadline = Instant::now() + START_TIMEOUT;
    let (mut started, restart_deadline) = (false, Instant::now() + managed::RESTART_TIMEOUT);
    loop {
        if let Some(presence) = find_daemon(home).await? {
            return Ok((presence, started));
        }
        if managed::is_set(home) {
            // The manager's daemon reports this only in the manager's log.
            Config::load(home.config_file())?;
            if Instant::now() >= restart_deadline {
                return Err(managed::not_started());
            }
            sleep(LOOK_AGAIN).await;
            continue;
        }
        match timeout(START_TIMEOUT, start(home)).await.unwrap_or_else(|_| Err(not_started(home))) {
            Ok(()) if Instant::now() < deadline => started = true,
            Ok(()) => return Err(not_started(home)),
            Err(error) if error.code == Code::HomeLocked && Instant::now() < deadline => {
                sleep(LOOK_AGAIN).await
            }
            Err(error) => return Err(error),
        }
    }
}

fn not_started(home: &Home) -> Error {
    Error::new(Code::DaemonUnavailable, "the daemon did not start")
        .with_hint(format!("see {}", log::path(home).display()))
}

async fn start(home: &Home) -> Result<()> {
    let mut command = Command::new(os::spawn::own_program());
    command.arg0("hostler").arg(LAUNCHER).current_dir("/").env_clear();
    command.envs(PASSED_ON.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    if !home.is_default() {
        command.env(HOME_VARIABLE, home.dir());
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log::open(home).map_or(Stdio::null(), Stdio::from));
    os::spawn::in_own_session(&mut command);
    let mut launcher = tokio::process::Command::from(command)
        .spawn()
        .map_err(|error| Error::io("start the daemon", error))?;
    let mut line = String::new();
    // It ends once the daemon serves, or has exited.
    if let Some(mut stdout) = launcher.stdout.take() {
        let read = stdout.read_to_string(&mut line).await;
        read.map_err(|error| Error::io("hear from the new daemon", error))?;
    }
    // It fails if this process was started with SIGCHLD ignored. The line tells all the same.
    let _ = launcher.wait().await;
    if line.trim() == READY {
        return Ok(());
    }
    Err(serde_json::from_str(&line)
        .map_or_else(|_| not_started(home), |body: ErrorBody| body.error))
}

/// Starts the daemon and exits. The daemon is then no descendant of the command that needed it,
/// whose whole tree an editor or a CI job may kill.
pub fn launcher_main() -> ExitCode {
    let mut daemon = Command::new(os::spawn::own_program());
    daemon.arg0("hostler").args(["serve", "--detached"]);
    match os::spawn::in_own_session(&mut daemon).spawn() {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            // Stderr is the daemon's log.
            eprintln!("could not start the daemon: {error}");
            ExitCode::FAILURE
        }
    }
}

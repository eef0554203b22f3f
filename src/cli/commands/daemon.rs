//! `serve` and `daemon`.

use std::{io::IsTerminal, time::Duration};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::{
    Config, Home,
    cli::{
        Shell,
        client::{Call, Client, run_credential},
        exit::{DONE, Exit, FAILED, Outcome},
        hang::Heartbeat,
        launch, log, managed,
    },
    keeper::end_unattended,
    model::{Code, Error, Result, counted},
    os::{self, process::Signal},
    sandbox::Sandboxes,
    server::{Daemon, ErrorBody, Health, Stopped, presence::Presence},
};

/// As `systemctl status` and init scripts say it.
const NOT_RUNNING: u8 = 3;
/// `EX_TEMPFAIL`. A service manager restarts a program that exits so.
const START_AGAIN: u8 = 75;
/// How long a daemon that is not hung may take to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const WORKER_THREADS: usize = 4;
/// Each live run holds three descriptors, and the usual soft limit is 1024.
const DESCRIPTORS: u64 = 65536;

pub fn runtime_for_serving(detached: bool) -> tokio::runtime::Builder {
    if detached {
        os::spawn::close_inherited_descriptors();
        os::spawn::set_own_name(c"hostler");
    }
    os::spawn::allow_descriptors(DESCRIPTORS);
    os::memory::return_large_blocks();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(
        std::thread::available_parallelism().map_or(1, usize::from).min(WORKER_THREADS),
    );
    runtime
}

fn refuse_inside_a_run(shell: &Shell) -> Result<()> {
    match run_credential(&shell.home) {
        Some(_) => Err(Error::new(
            Code::Forbidden,
            "a daemon started from inside a run would die with that run",
        )),
        None => Ok(()),
    }
}

pub async fn serve(shell: &Shell, detached: bool, is_managed: bool) -> Outcome {
    refuse_inside_a_run(shell)?;
    let start = async {
        log::start(&shell.home, detached)?;
        Daemon::start(shell.home.clone(), detached).await
    };
    let daemon = match start.await {
        Err(error) if detached => {
            // Losing a race to start is no fault.
            if error.code != Code::HomeLocked {
                tracing::error!(%error, "could not start");
            }
            shell.out.line(&serde_json::to_string(&ErrorBody { error }).unwrap_or_default())?;
            return Err(Exit { status: FAILED, error: None });
        }
        started => started?,
    };
    managed::set(&shell.home, is_managed);
    tracing::info!(url = daemon.url(), version = env!("CARGO_PKG_VERSION"), "serving");
    if detached {
        // The client that asked may be gone already.
        if let Err(error) = shell.out.line(launch::READY).and(os::pipe::close_stdout()) {
            tracing::debug!(%error, "could not tell the client that the daemon is ready");
        }
    } else if shell.out.json {
        shell.out.line(&json!({"pid": std::process::id(), "url": daemon.url(), "version": env!("CARGO_PKG_VERSION")}).to_string())?;
    } else if std::io::stderr().is_terminal() {
        shell.out.note("Ctrl-C ends every run; SIGTERM leaves them to the next daemon");
    }
    let outcome = daemon.run().await;
    if !is_managed {
        return Ok(outcome.map(|()| DONE)?);
    }
    // A failing status would have the manager undo a stop.
    if let Err(error) = outcome {
        tracing::error!(%error, "could not end every run");
    }
    Ok(if Presence::was_stopped(&shell.home) { DONE } else { START_AGAIN })
}

async fn report(shell: &Shell, client: Client) -> Outcome {
    let health: Health = client.call(Call::new(Method::GET, &["health"])).await?;
    let mut status = json!(health);
    status["running"] = true.into();
    let Health { pid, url, version, busy_sessions, .. } = health;
    shell.out.result(&status, |_| {
        format!(
            "Hostler {version} serves {url} as process {pid}, with {} in use",
            counted(busy_sessions, "session")
        )
    })?;
    Ok(DONE)
}

pub async fn status(shell: &Shell) -> Outcome {
    if shell.remote.is_some() {
        return report(shell, Client::connect(shell).await?).await;
    }
    match launch::find_daemon(&shell.home).await {
        Ok(Some(daemon)) => report(shell, Client::to(shell, daemon)?).await,
        Ok(None) => {
            shell
                .out
                .result(&json!({"running": false}), |_| "the daemon is not running".to_owned())?;
            Ok(NOT_RUNNING)
        }
        // The usual status of `home_locked` would say "not running" here.
        Err(error) => Err(Exit { status: FAILED, error: Some(Box::new(error)) }),
    }
}

/// Returns once the daemon's process is gone, unless it declined or is hung.
pub async fn ask_to_exit(client: &Client, how: Value) -> Result<()> {
    let answer: Result<Stopped> =
        client.call(Call::new(Method::POST, &["daemon", "stop"]).body(how)).await;
    let is_exiting = match &answer {
        Ok(Stopped { stopped }) => *stopped,
        Err(error) => {
            !client.found_hang() && !matches!(error.code, Code::Unauthorized | Code::Forbidden)
        }
    };
    if let Some(daemon) = client.daemon().filter(|_| is_exiting)
        && timeout(EXIT_TIMEOUT, daemon.process().exit()).await.is_err()
    {
        return answer.and(Err(did_not_exit(&daemon)));
    }
    answer.map(drop)
}

fn did_not_exit(daemon: &Presence) -> Error {
    let pid = daemon.pid;
    Error::new(Code::DaemonUnavailable, format!("the daemon, process {pid}, did not exit"))
        .with_hint(format!("`kill -9 {pid}` is safe: the next daemon adopts its runs"))
}

/// For a daemon that has been seen to hold this home. Its runs are left to their keepers.
async fn kill(daemon: &Presence) -> Result<()> {
    daemon.process().signal(Signal::KILL);
    timeout(KILL_TIMEOUT, daemon.process().exit()).await.map_err(|_| {
        did_not_exit(daemon)
            .with_hint("it has outlived SIGKILL, so it is stuck in the kernel, as on a dead disk")
    })
}

/// How `daemon stop` found the daemon, and left it.
enum Ending {
    Stopped,
    Killed { pid: u32 },
    WasNotRunning,
}

pub async fn stop(shell: &Shell) -> Outcome {
    if shell.remote.is_some() {
        ask_to_exit(&Client::connect(shell).await?, json!({})).await?;
        shell.out.result(&json!({"running": false}), |_| "the daemon has stopped".to_owned())?;
        return Ok(DONE);
    }
    let home = &shell.home;
    if run_credential(home).is_none() {
        managed::set(home, false);
    }
    let ending = match launch::find_daemon(home).await? {
        Some(daemon) => end_daemon(shell, &daemon).await,
        None => Ok(Ending::WasNotRunning),
    };
    let cleanup = match (run_credential(home), &ending) {
        (Some(_), _) => Ok(false),
        (None, Ok(Ending::Killed { .. } | Ending::WasNotRunning)) => {
            // Each goes ahead if the other fails.
            let recorded = home.with_heartbeat(end_recorded_runs(home)).await;
            let others = home.with_heartbeat(end_keepers(home)).await;
            others.and_then(|others| Ok(recorded? || others))
        }
        (None, _) => home.with_heartbeat(end_keepers(home)).await,
    };
    let said = match (ending?, cleanup) {
        (_, Err(error)) if error.code == Code::HomeLocked => {
            // A client has started a new daemon, or another `daemon stop` is at work.
            let message = format!("the daemon is gone, but runs may be left: {error}");
            return Err(Error { message, ..error }
                .with_hint("run `hostler daemon stop` again")
                .into());
        }
        (_, Err(error)) => return Err(error.into()),
        (Ending::Stopped, _) => "the daemon has stopped, and every run has ended".to_owned(),
        (Ending::Killed { pid }, _) => {
            format!("the daemon, process {pid}, did not answer and was killed; every run has ended")
        }
        (Ending::WasNotRunning, Ok(true)) => {
            "the daemon was not running; the runs that it had left are ended".to_owned()
        }
        (Ending::WasNotRunning, Ok(false)) => "the daemon is not running".to_owned(),
    };
    shell.out.result(&json!({"running": false}), |_| said.clone())?;
    Ok(DONE)
}

async fn end_daemon(shell: &Shell, daemon: &Presence) -> Result<Ending> {
    let client = Client::to(shell, daemon.clone())?;
    let Err(error) = ask_to_exit(&client, json!({})).await else { return Ok(Ending::Stopped) };
    if !client.found_hang() || run_credential(&shell.home).is_some() || !daemon.holds(&shell.home) {
        return Err(error);
    }
    // First, so that its other clients start no new one.
    Presence::withdraw(&shell.home, true);
    kill(daemon).await.map(|()| Ending::Killed { pid: daemon.pid })
}

/// A broken configuration must not keep a stop from working.
fn config_for_stopping(home: &Home) -> Config {
    Config::load(home.config_file()).unwrap_or_default()
}

/// Ends the runs that a killed daemon left, and records that. Returns whether there were any.
async fn end_recorded_runs(home: &Home) -> Result<bool> {
    let any_here = std::fs::read_dir(home.runs_dir()).is_ok_and(|mut runs| runs.next().is_some());
    // A run on another node has no directory here, so only the database knows of it.
    let has_used_nodes = home.owner_file().exists();
    if (any_here || has_used_nodes) && home.database().exists() {
        Presence::withdraw(home, true);
        let builder = crate::Host::builder(home.clone(), crate::KeeperOptions::own_program());
        let builder = builder.node_program(crate::os::spawn::own_program());
        return Ok(builder.config(config_for_stopping(home)).end_runs().await? || any_here);
    }
    Ok(false)
}

/// Ends every run, service and script that is left, which the database may have lost. Returns
/// whether there were any.
async fn end_keepers(home: &Home) -> Result<bool> {
    let _held = home.lock()?;
    let grace = config_for_stopping(home).close_grace;
    let [runs, services, scripts] = [home.runs_dir(), home.services_dir(), home.scripts_dir()];
    let (runs, services, scripts) = tokio::join!(
        end_unattended(&runs, grace),
        end_unattended(&services, grace),
        end_unattended(&scripts, grace)
    );
    let (sandboxes, mut any) = (Sandboxes::new(home, None, String::new()), false);
    for id in sandboxes.ids() {
        any |= sandboxes.end(&id).await?;
    }
    Ok(runs? + services? + scripts? > 0 || any)
}

pub async fn restart(shell: &Shell) -> Outcome {
    shell.refuse_remote("a restart")?;
    refuse_inside_a_run(shell)?;
    Config::load(shell.home.config_file()).and(log::level()).map_err(|error| Error {
        message: format!("the daemon was left as it is: {error}"),
        ..error
    })?;
    match launch::find_daemon(&shell.home).await? {
        Some(daemon) if daemon.holds(&shell.home) => terminate(&shell.home, &daemon).await?,
        Some(daemon) => {
            ask_to_exit(&Client::to(shell, daemon)?, json!({"keep_runs": true})).await?
        }
        None => {}
    }
    report(shell, Client::to(shell, launch::ensure_daemon(&shell.home).await?.0)?).await
}

/// Has the daemon exit and leave its runs. Every version understands these signals.
async fn terminate(home: &Home, daemon: &Presence) -> Result<()> {
    daemon.process().signal(Signal::TERM);
    daemon.process().signal(Signal::CONT);
    let (start, mut heartbeat) = (Instant::now(), Heartbeat::new());
    while timeout(Duration::from_millis(100), daemon.process().exit()).await.is_err() {
        if heartbeat.has_stopped(home.holder()) {
            return kill(daemon).await;
        }
        if start.elapsed() >= EXIT_TIMEOUT {
            return Err(did_not_exit(daemon));
        }
    }
    Ok(())
}

//! `serve` and `daemon`.

use std::io::IsTerminal;

use reqwest::Method;
use serde_json::{Value, json};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    Config,
    cli::{
        Shell,
        client::{Call, Client, run_credential},
        exit::{DONE, Exit, FAILED, Outcome},
        launch,
    },
    model::{Code, Error, Result, counted},
    os,
    server::{Daemon, ErrorBody, Health, Stopped, presence::Presence},
};

/// As `systemctl status` and init scripts say it.
const NOT_RUNNING: u8 = 3;
const WORKER_THREADS: usize = 4;
/// Each live run holds three descriptors, and the usual soft limit is 1024.
const DESCRIPTORS: u64 = 65536;

pub fn runtime_for_serving(detached: bool) -> tokio::runtime::Builder {
    if detached {
        os::spawn::close_inherited_descriptors();
        os::spawn::set_own_name(c"hostler");
    }
    os::spawn::allow_descriptors(DESCRIPTORS);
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

pub async fn serve(shell: &Shell, detached: bool) -> Outcome {
    refuse_inside_a_run(shell)?;
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        // It reports every request, and what a client said in it.
        .with(Targets::new().with_default(Level::INFO).with_target("rmcp", Level::ERROR))
        .init();
    let daemon = match Daemon::start(shell.home.clone(), detached).await {
        Err(error) if detached => {
            shell.out.line(&serde_json::to_string(&ErrorBody { error }).unwrap_or_default())?;
            return Err(Exit { status: FAILED, error: None });
        }
        started => started?,
    };
    tracing::info!(url = daemon.url(), version = env!("CARGO_PKG_VERSION"), "serving");
    if detached {
        // The client that asked may be gone already.
        let _ = shell.out.line(launch::READY);
        let _ = os::pipe::close_stdout();
    } else if shell.out.json {
        shell.out.line(&json!({"pid": std::process::id(), "url": daemon.url(), "version": env!("CARGO_PKG_VERSION")}).to_string())?;
    } else if std::io::stderr().is_terminal() {
        shell.out.note("Ctrl-C ends every run; SIGTERM leaves them to the next daemon");
    }
    daemon.run().await?;
    Ok(DONE)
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
    match Presence::find(&shell.home) {
        _ if shell.remote.is_some() => report(shell, Client::connect(shell).await?).await,
        Some(daemon) => report(shell, Client::to(shell, daemon)?).await,
        None => {
            shell
                .out
                .result(&json!({"running": false}), |_| "the daemon is not running".to_owned())?;
            Ok(NOT_RUNNING)
        }
    }
}

/// Returns once the daemon's process is gone, unless it declined.
pub async fn ask_to_exit(client: &Client, how: Value) -> Result<()> {
    let answer: Result<Stopped> =
        client.call(Call::new(Method::POST, &["daemon", "stop"]).body(how)).await;
    match &answer {
        Ok(Stopped { stopped: false }) => return Ok(()),
        Err(error) if matches!(error.code, Code::Unauthorized | Code::Forbidden) => {}
        _ => {
            if let Some(daemon) = client.daemon() {
                let _ = tokio::time::timeout(
                    std::time::Duration::from_secs(30),
                    daemon.process().exit(),
                )
                .await;
            }
        }
    }
    answer.map(drop)
}

pub async fn stop(shell: &Shell) -> Outcome {
    if shell.remote.is_some() {
        ask_to_exit(&Client::connect(shell).await?, json!({})).await?;
        shell.out.result(&json!({"running": false}), |_| "the daemon has stopped".to_owned())?;
        return Ok(DONE);
    }
    let said = stop_known_runs(shell).await;
    // A run whose record cannot be read is known only to its keeper.
    if run_credential(&shell.home).is_none()
        && let Ok(_held) = shell.home.lock()
    {
        let config = Config::load(shell.home.config_file()).unwrap_or_default();
        for dir in [shell.home.runs_dir(), shell.home.services_dir()] {
            crate::keeper::end_unattended(&dir, config.close_grace).await?;
        }
    }
    let said = said?;
    shell.out.result(&json!({"running": false}), |_| said.to_owned())?;
    Ok(DONE)
}

async fn stop_known_runs(shell: &Shell) -> Result<&'static str> {
    Ok(match Presence::find(&shell.home) {
        Some(daemon) => {
            ask_to_exit(&Client::to(shell, daemon)?, json!({})).await?;
            "the daemon has stopped, and every run has ended"
        }
        None if stop_unattended_runs(shell).await? => {
            "the daemon was not running; the runs that it had left are ended"
        }
        None => "the daemon is not running",
    })
}

/// A killed daemon leaves its runs to their keepers. A stop ends those too, without serving.
async fn stop_unattended_runs(shell: &Shell) -> Result<bool> {
    let any = std::fs::read_dir(shell.home.runs_dir()).is_ok_and(|mut runs| runs.next().is_some());
    if any && run_credential(&shell.home).is_none() {
        let config = Config::load(shell.home.config_file()).unwrap_or_default();
        let builder = crate::Host::builder(shell.home.clone(), crate::KeeperOptions::own_program());
        Presence::withdraw(&shell.home, true);
        builder.config(config).end_runs().await?;
    }
    Ok(any)
}

pub async fn restart(shell: &Shell) -> Outcome {
    shell.refuse_remote("a restart")?;
    refuse_inside_a_run(shell)?;
    Config::load(shell.home.config_file()).map_err(|error| Error {
        message: format!("the daemon was left as it is: {error}"),
        ..error
    })?;
    if let Some(daemon) = Presence::find(&shell.home) {
        // A signal, since any version understands it, even one that has stopped answering.
        daemon.process().signal(os::process::Signal::TERM);
        daemon.process().signal(os::process::Signal::CONT);
        tokio::time::timeout(std::time::Duration::from_secs(30), daemon.process().exit())
            .await
            .map_err(|_| {
                let hint =
                    format!("`kill -9 {}` is safe: the next daemon adopts its runs", daemon.pid);
                Error::new(Code::DaemonUnavailable, "the daemon did not exit").with_hint(hint)
            })?;
    }
    report(shell, Client::to(shell, launch::ensure_daemon(&shell.home).await?.0)?).await
}

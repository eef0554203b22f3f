//! A repository's set-up and check commands, each run under a keeper.

use std::{path::Path, sync::Arc};

use super::{repo_of, update};
use crate::{
    config::RepoFile,
    host::{Host, Lock, Shared},
    model::{
        Code, Error, EventKind, Prepared, RepoSettings, Result, Trusted, WorkspaceState, limits,
        record::Header, tail,
    },
};

const TAIL_BYTES: usize = 8 * 1024;

#[derive(Clone, Copy)]
pub enum Script {
    Setup,
    Check,
}

pub fn settings(shared: &Shared, project: &Path) -> Result<RepoSettings> {
    RepoFile::trusted_settings(project, &shared.home.trusted_dir())
}

impl Host {
    /// Accepts the `.hostler.toml` of the project that `cwd` is in, exactly as it is now.
    pub async fn trust(&self, cwd: &Path) -> Result<Trusted> {
        let project = self.placement(cwd).await?.project;
        match project.map(|project| RepoFile::read(&project)).transpose()?.flatten() {
            Some(file) => file.trust(&self.shared.home.trusted_dir()),
            None => Ok(Trusted { file: None, settings: RepoSettings::default() }),
        }
    }
}

/// Runs the set-up command, unless it has passed in this workspace.
pub async fn set_up(shared: &Arc<Shared>, session: &Header, turn: Option<u32>) -> Result<()> {
    let id = &session.workspace.id;
    let _exclusive = shared.hold(Lock::Setup(id.clone())).await;
    let workspace = shared.store.workspace(id).await?;
    if workspace.state != WorkspaceState::Unprepared {
        return Ok(());
    }
    if let Some(command) = settings(shared, &repo_of(&workspace)?.source)?.setup {
        let hint = format!("put it right, then `hostler retry {}` runs it again", session.name);
        let done = run(shared, session, turn, Script::Setup, &command, &workspace.path).await;
        done.map_err(|error| error.with_hint(hint))?;
    }
    update(shared, id, |workspace| workspace.state = WorkspaceState::Ready).await
}

/// Runs `command` in `dir`, with its output in the session's transcript. It passes only by exiting
/// with 0 unasked. Dropping this ends it, and so does stopping the session.
pub async fn run(
    shared: &Arc<Shared>,
    session: &Header,
    turn: Option<u32>,
    script: Script,
    command: &str,
    dir: &Path,
) -> Result<()> {
    let (name, code) = match script {
        Script::Setup => ("setup", Code::SetupFailed),
        Script::Check => ("check", Code::CheckFailed),
    };
    let say = async |text: String| {
        shared.tell(&session.id, turn, EventKind::Script { script: name.into(), text }).await
    };
    let mut env = shared.environments.of(Some(&session.id)).await.0;
    env.set("PWD", dir.to_string_lossy());
    env.set("HOSTLER_SOURCE", repo_of(&session.workspace)?.source.to_string_lossy());
    let shell = ["/bin/sh", "-c", command].map(str::to_owned).to_vec();
    say(format!("$ {command}\n")).await;
    let started = shared.scripts.start_job(
        session.id.as_str(),
        (),
        Prepared::new(shell, dir.to_owned(), env),
    );
    let (job, link) = started.await?;

    let (mut offset, mut end) = (0, String::new());
    let relay = async {
        let mut seen = 0;
        loop {
            let spooled = link.spooled_past(seen).await;
            if spooled.is_none() {
                job.exit().await;
            }
            while let (text, next) = job.read(offset)
                && next > offset
            {
                end = tail(&(std::mem::take(&mut end) + &text), TAIL_BYTES).to_owned();
                match std::mem::replace(&mut offset, next) as usize {
                    ..limits::SCRIPT_BYTES if next as usize >= limits::SCRIPT_BYTES => {
                        say(text + "\n(the rest is not stored)\n").await;
                    }
                    ..limits::SCRIPT_BYTES => say(text).await,
                    _ => {}
                }
            }
            let Some(spooled) = spooled else { break };
            seen = spooled;
        }
    };
    let in_time = tokio::time::timeout(shared.config.script_timeout, relay).await.is_ok();
    job.close().await?;
    let status = job.exit_code();
    job.discard();
    let how = match status {
        Some(0) => return Ok(()),
        Some(status) => format!("failed with status {status}"),
        None if in_time => {
            return Err(Error::new(Code::Cancelled, format!("the {name} was stopped")));
        }
        None => {
            format!("took longer than {}", humantime::format_duration(shared.config.script_timeout))
        }
    };
    let output = if end.trim().is_empty() {
        String::new()
    } else {
        format!("; its output ends with:\n{}", end.trim_end())
    };
    Err(Error::new(code, format!("the {name} `{command}` {how}{output}")))
}

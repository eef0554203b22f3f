//! `ops`.

use std::time::Duration;

use reqwest::Method;

use super::{merge, watch::Watcher};
use crate::{
    cli::{
        Shell,
        args::{Ops, OpsCommand},
        client::{Call, Client},
        exit::{DONE, Outcome},
        operation, view,
        waits::Reasons,
    },
    model::{Code, Error, Operation, OperationKind, Result},
};

pub async fn run(shell: &Shell, Ops { all, command }: Ops) -> Outcome {
    let client = Client::connect(shell).await?;
    match command {
        None => list(shell, &client, all).await,
        Some(OpsCommand::Cancel { id }) => {
            let found: Operation = client.call(operation::get(&id)).await?;
            let ended = cancel(shell, &client, &found).await?;
            shell.out.result(&ended, |ended| {
                let summary = view::operation::summary(ended);
                match found.ended_at {
                    Some(_) => format!("it had already ended: {summary}"),
                    None => summary,
                }
            })?;
            Ok(DONE)
        }
        Some(OpsCommand::Wait { id, timeout }) => wait(shell, &client, &id, timeout).await,
    }
}

async fn list(shell: &Shell, client: &Client, all: bool) -> Outcome {
    let call = Call::new(Method::GET, &["operations"]).query("all", Some(all));
    let (operations, out): (Vec<Operation>, _) = (client.call(call).await?, &shell.out);
    match (operations.is_empty() && !out.json, all) {
        (false, _) => out.result(&operations, |all| view::operation::list(all, out.palette))?,
        (true, true) => out.note("there have been no operations"),
        (true, false) => {
            out.note("nothing is in progress; `hostler ops --all` lists what has ended")
        }
    }
    Ok(DONE)
}

/// Returns the operation once it has ended, and says why if that takes a while.
pub async fn cancel(shell: &Shell, client: &Client, running: &Operation) -> Result<Operation> {
    let (reader, id) = (client.clone(), running.id.clone());
    let reasons = Reasons::poll(async move || {
        Ok(operation::reason(&reader.call(operation::get(id.as_str())).await?))
    });
    reasons.print_during(&shell.out, operation::cancel(client, &running.id)).await
}

async fn wait(shell: &Shell, client: &Client, id: &str, timeout: Option<Duration>) -> Outcome {
    let found: Operation = client.call(operation::get(id)).await?;
    let mut sessions = Vec::new();
    for session in found.sessions.iter().filter(|_| !found.merged.is_empty()) {
        match client.summary(session.id.as_str()).await {
            Err(error) if error.code == Code::NotFound => {}
            session => sessions.push(session?),
        }
    }
    let mut watcher = Watcher::new(&shell.out, client, &found, &sessions, None);
    let ended = match timeout {
        None => watcher.until_ended().await?,
        Some(limit) => {
            tokio::time::timeout(limit, watcher.until_ended()).await.map_err(|_| {
                let limit = humantime::format_duration(limit);
                Error::new(
                    Code::TimedOut,
                    format!("still not done after {limit}; the operation goes on"),
                )
            })??
        }
    };
    shell.out.result(&ended, |ended| match ended.kind {
        OperationKind::Merge | OperationKind::Check => merge::describe(ended, shell.out.palette),
        _ if !ended.synced.is_empty() => view::remotes::synced(&ended.synced, shell.out.palette),
        _ => view::operation::summary(ended),
    })?;
    merge::exit_status(&shell.out, ended)
}

//! `archive`, `restore`, `rm`, `prune` and `export`.

use std::{io::Write, path::PathBuf, time::Duration};

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        ask::{self, Asker},
        client::{Call, Client},
        exit::{DONE, Outcome},
        interrupts::Interrupts,
        operation::Expected,
        view::{self, stage},
        waits,
    },
    model::some_of,
    model::{
        Code, Error, ExportFormat, OperationKind, Result, Service, ServiceStatus, Session, Shelved,
        word,
    },
};

const IGNORED_SHOWN: usize = 40;

/// Names the ignored files that would go, and on a terminal asks first.
async fn name_ignored(
    shell: &Shell,
    client: &Client,
    session: &str,
    asks: bool,
) -> Result<Shelved> {
    let call = Call::on(Method::POST, session, &["archive"]).body(json!({"dry_run": true}));
    let preview: Shelved = waits::call(&shell.out, client, session, call.repeatable()).await?;
    if preview.ignored.is_empty() || shell.out.json {
        return Ok(preview);
    }
    shell.out.warn(&format!(
        "these ignored files of {} are not kept: {}",
        preview.name,
        some_of(&preview.ignored, IGNORED_SHOWN)
    ));
    if asks && Asker::can_ask(&shell.out) {
        ask::confirm(&shell.out, "Go on?").await?;
    }
    Ok(preview)
}

/// All that comes before an archive or a removal. After a Ctrl-C, the remaining sessions end here.
async fn prepare(
    shell: &Shell,
    session: &str,
    asks: bool,
    interrupts: &mut Interrupts,
) -> Result<(Client, Shelved)> {
    let prepared = interrupts.guard(async {
        let client = Client::connect(shell).await?;
        let preview = name_ignored(shell, &client, session, asks).await?;
        Ok((client, preview))
    });
    prepared.await.map_err(|error| match error.code {
        Code::Cancelled => error.context(session),
        _ => error,
    })
}

fn name_directory_left(shell: &Shell, shelved: &Shelved) {
    if let Some(dir) = shelved.left.as_ref().filter(|_| !shell.out.json) {
        let dir = dir.display();
        shell.out.warn(&format!("git cannot save {dir}, so it stays until you delete it"));
    }
}

pub async fn archive(
    shell: &Shell,
    session: &str,
    force: bool,
    dry_run: bool,
    interrupts: &mut Interrupts,
) -> Outcome {
    let (client, preview) = prepare(shell, session, !force && !dry_run, interrupts).await?;
    if dry_run {
        shell.out.result(&preview, |preview| match preview.ignored.len() {
            0 => format!("archiving {} would keep every file", preview.name),
            _ => format!("archiving {} would keep every other file", preview.name),
        })?;
        return Ok(DONE);
    }
    let id = preview.session.as_str();
    let call = Call::on(Method::POST, id, &["archive"]).repeatable();
    let expected = Expected::new(OperationKind::Archive, Some(id));
    let shelved: Shelved = expected.call(&shell.out, &client, call, interrupts).await?;
    name_directory_left(shell, &shelved);
    shell.out.result(&shelved, |Shelved { name, .. }| {
        format!("archived {name}; `hostler restore {name}` brings it back")
    })?;
    Ok(DONE)
}

/// The ids of this project's sessions whose work has landed, and in which nothing goes on.
pub async fn merged(shell: &Shell) -> Result<Vec<String>> {
    let client = Client::connect(shell).await?;
    let filters = [("cwd", Some(shell.dir()?)), ("review", Some(true.to_string()))];
    let sessions = super::read::all_sessions(&client, &filters).await?;
    let mut done = Vec::new();
    for session in sessions.iter().filter(|it| it.workspace.repos.iter().any(|repo| repo.landed)) {
        match reason_to_keep(&client, session).await? {
            Some(reason) => shell.out.note(&format!("kept {}: {reason}", session.name)),
            None => done.push(session.id.to_string()),
        }
    }
    if done.is_empty() {
        shell.out.note(if sessions.is_empty() {
            "there are no sessions here"
        } else {
            "no session here is merged and idle"
        });
    }
    Ok(done)
}

async fn reason_to_keep(client: &Client, merged: &Session) -> Result<Option<String>> {
    let condition = stage::Condition::of(merged);
    if condition != stage::Condition::Merged {
        return Ok(Some(condition.label().to_owned()));
    } else if merged.activity.is_some() {
        return Ok(Some("Hostler is working on it".to_owned()));
    }
    let services: Vec<Service> =
        client.call(Call::on(Method::GET, merged.id.as_str(), &["services"])).await?;
    let running = services.iter().find(|service| service.status == ServiceStatus::Running);
    Ok(running.map(|service| format!("its service `{}` is running", service.name)))
}

#[derive(Clone, Copy)]
pub struct Removal {
    /// Ask before ignored files go.
    pub asks: bool,
    pub takes_unmerged: bool,
}

pub async fn remove(
    shell: &Shell,
    session: &str,
    Removal { asks, takes_unmerged: force }: Removal,
    interrupts: &mut Interrupts,
) -> Outcome {
    let (client, preview) = prepare(shell, session, asks, interrupts).await?;
    let id = preview.session.as_str();
    let call = Call::on(Method::DELETE, id, &[]).query("force", Some(force));
    let expected = Expected::new(OperationKind::Remove, Some(id));
    let removed: Shelved = expected.call(&shell.out, &client, call, interrupts).await?;
    name_directory_left(shell, &removed);
    shell.out.result(&removed, |Shelved { name, kept, .. }| {
        let kept =
            kept.as_ref().filter(|_| force).map(|kept| format!("\nits work is kept in {kept}"));
        format!(
            "removed {name}; until a prune, `hostler restore {name}` brings it back{}",
            kept.unwrap_or_default()
        )
    })?;
    Ok(DONE)
}

pub async fn restore(shell: &Shell, session: &str) -> Outcome {
    let client = Client::connect(shell).await?;
    let call = Call::on(Method::POST, session, &["restore"]);
    let expected = Expected::new(OperationKind::Restore, Some(session));
    let session: Session =
        expected.call(&shell.out, &client, call, &mut Interrupts::catch()?).await?;
    shell.out.result(&session, |session| {
        let within = if session.workspace.node.is_none() { "in " } else { "" };
        format!("{} is back {within}{}", session.name, view::nodes::location(&session.workspace))
    })?;
    Ok(DONE)
}

pub async fn prune(shell: &Shell, all: bool, older_than: Option<Duration>, force: bool) -> Outcome {
    let body = json!({"cwd": (!all).then(|| shell.dir()).transpose()?, "older_than": older_than.map(|age| age.as_secs())});
    let body = super::land::with_new_fields(body, [("force", force.into())]);
    let client = Client::connect(shell).await?;
    let call = Call::new(Method::POST, &["prune"]).body(body);
    let expected = Expected::new(OperationKind::Prune, None);
    let pruned: Vec<Session> =
        expected.call(&shell.out, &client, call, &mut Interrupts::catch()?).await?;
    let names: Vec<_> = pruned.iter().map(|session| &session.name).collect();
    shell.out.result(&pruned, |_| match names.is_empty() {
        true => "there is nothing to prune".to_owned(),
        false => format!("deleted for good: {}", some_of(&names, IGNORED_SHOWN)),
    })?;
    Ok(DONE)
}

pub async fn export(
    shell: &Shell,
    session: &str,
    format: Option<ExportFormat>,
    output: Option<PathBuf>,
) -> Outcome {
    let is_json = shell.out.json
        || output.as_ref().is_some_and(|file| file.extension().is_some_and(|end| end == "json"));
    let format = format.or(is_json.then_some(ExportFormat::Json)).unwrap_or_default();
    let call = Call::on(Method::GET, session, &["export"]).query("format", Some(word(&format)));
    let mut response = Client::connect(shell).await?.open(call).await?;
    let path = output.as_deref().map(crate::os::disk::expand_home);
    let failed = |error| {
        Error::io(format_args!("write {}", path.clone().unwrap_or_default().display()), error)
    };
    let mut file = path.as_ref().map(std::fs::File::create).transpose().map_err(failed)?;
    let cut_short =
        |error| Error::new(Code::DaemonUnavailable, format!("the export was cut short: {error}"));
    // A terminal gets whole lines, so that no character or escape is cut in two.
    let mut line = Vec::new();
    while let Some(part) = response.chunk().await.map_err(cut_short)? {
        match &mut file {
            Some(file) => file.write_all(&part).map_err(failed)?,
            None if shell.out.is_terminal => {
                let whole = memchr::memrchr(b'\n', &part).map(|end| line.len() + end + 1);
                line.extend_from_slice(&part);
                let lines: Vec<_> = line.drain(..whole.unwrap_or(0)).collect();
                shell.out.verbatim(&String::from_utf8_lossy(&lines))?;
            }
            None => std::io::stdout().write_all(&part)?,
        }
    }
    shell.out.verbatim(&String::from_utf8_lossy(&line))?;
    Ok(DONE)
}

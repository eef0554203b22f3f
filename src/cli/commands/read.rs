//! The commands that only read.

use std::path::{Component, Path, PathBuf};

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell, args,
        client::{Call, Client, run_credential},
        editor,
        exit::{DONE, Outcome},
        operation, view,
    },
    model::{Code, Diff, Error, Operation, Page, Process, Result, Session, some_of},
};

/// Every page of a listing with these query parameters.
pub async fn all_sessions(
    client: &Client,
    filters: &[(&'static str, Option<String>)],
) -> Result<Vec<Session>> {
    let (mut sessions, mut after) = (Vec::new(), None);
    loop {
        let call = Call::new(Method::GET, &["sessions"]);
        let call =
            filters.iter().fold(call, |call, (name, value)| call.query(name, value.as_ref()));
        let page: Page<Session> =
            client.call(call.query("limit", Some(1000)).query("after", after)).await?;
        sessions.extend(page.items);
        after = page.next;
        if after.is_none() {
            return Ok(sessions);
        }
    }
}

pub async fn list(
    shell: &Shell,
    args::Ls { all, needs_me, archived, removed, review, disk }: args::Ls,
) -> Outcome {
    let shelf = [(archived, "archived"), (removed, "removed"), (all, "kept")]
        .into_iter()
        .find(|shelf| shelf.0);
    let mut filters = [
        ("cwd", (!all).then(|| shell.dir()).transpose()?),
        ("needs_me", Some(needs_me.to_string())),
        ("shelf", shelf.map(|shelf| shelf.1.to_owned())),
        ("review", review.then(|| true.to_string())),
    ];
    // This machine's directory means nothing to another.
    let all = all || (shell.remote.is_some() && shell.dir.is_none());
    filters[0].1.take_if(|_| all);
    let client = Client::connect(shell).await?;
    // Read first, so that a session that is created between the two reads is not missed.
    let mut creations = match shell.out.json || needs_me || archived || removed {
        true => Vec::new(),
        // A run may not list operations. Any other failure happens to the listing as well.
        false => operation::running(&client, filters[0].1.as_deref()).await.unwrap_or_default(),
    };
    let sessions = all_sessions(&client, &filters).await?;
    let is_listed =
        |it: &Operation| sessions.iter().any(|listed| operation::is_about(it, listed.id.as_str()));
    creations.retain(|it| operation::is_creation(it) && !is_listed(it));
    let palette = shell.out.palette;
    match (sessions.is_empty() && creations.is_empty() && !shell.out.json, needs_me, all) {
        (true, ..) if archived || removed => shell.out.note("there are none"),
        (false, ..) => shell.out.result(&sessions, |sessions| {
            let table =
                (!sessions.is_empty()).then(|| view::session::list(sessions, all, disk, palette));
            let creations = creations.iter().map(|it| view::operation::creation(it, palette));
            table.into_iter().chain(creations).collect()
        })?,
        (true, true, _) => shell.out.note("nothing waits for you"),
        (true, false, true) => shell.out.note("no sessions yet; `hostler run PROMPT` starts one"),
        (true, false, false) => {
            shell.out.note(
                "no sessions here; `hostler run PROMPT` starts one, and `hostler ls --all` lists all",
            );
            name_lost_projects(shell, &client).await?;
        }
    }
    Ok(DONE)
}

/// An empty listing may be that of a repository which has been moved here.
async fn name_lost_projects(shell: &Shell, client: &Client) -> Result<()> {
    let latest: Page<Session> = client.call(Call::new(Method::GET, &["sessions"])).await?;
    let is_lost =
        |session: &&Session| session.placement.project.as_ref().is_some_and(|it| !it.exists());
    let lost: Vec<_> =
        latest.items.iter().filter(|_| shell.remote.is_none()).filter(is_lost).collect();
    if let Some(project) = lost.first().and_then(|session| session.placement.project.as_ref()) {
        let names: Vec<_> = lost.iter().map(|session| &session.name).collect();
        shell.out.warn(&format!(
            "{} has been moved or deleted, and still has sessions ({}); `hostler doctor` says what to do",
            project.display(),
            some_of(&names, 5)
        ));
    }
    Ok(())
}

pub async fn show(shell: &Shell, session: &str) -> Outcome {
    let call = Call::on(Method::GET, session, &[]).query("review", Some(true));
    let session: Session = Client::connect(shell).await?.call(call).await?;
    shell.out.result(&session, |session| view::session::details(session, shell.out.palette))?;
    Ok(DONE)
}

pub async fn processes(shell: &Shell, session: &str, args: bool) -> Outcome {
    let call = Call::on(Method::GET, session, &["processes"]).query("args", Some(args));
    let processes: Vec<Process> = Client::connect(shell).await?.call(call).await?;
    if processes.is_empty() && !shell.out.json {
        shell.out.note(&format!("{session} has no processes"));
    } else {
        shell.out.result(&processes, |processes| {
            view::session::processes(processes, shell.out.palette)
        })?;
    }
    Ok(DONE)
}

pub async fn path(shell: &Shell, session: &str) -> Outcome {
    let path = directory_of(shell, session).await?;
    shell.out.result(&json!({"path": path}), |_| path.display().to_string())?;
    Ok(DONE)
}

pub async fn edit(shell: &Shell, session: &str) -> Outcome {
    shell.refuse_remote("`edit`")?;
    let path = directory_of(shell, session).await?;
    if !path.is_dir() {
        let error = Error::new(Code::InvalidState, format!("`{session}` has no directory now"));
        return Err(error.with_hint(format!("`hostler restore {session}` brings it back")).into());
    }
    editor::open(&path).await?;
    shell.out.result(&json!({"path": path}), |_| String::new())?;
    Ok(DONE)
}

/// Fails unless the session's directory is on this machine.
async fn directory_of(shell: &Shell, session: &str) -> Result<PathBuf> {
    let Session { name, workspace, .. } = Client::connect(shell).await?.session(session).await?;
    let is_sandbox_here =
        workspace.is_sandboxed() && workspace.path.starts_with(shell.home.sandboxes_dir());
    if workspace.is_sandboxed() && workspace.ready_place().is_none() {
        let error = Error::new(Code::InvalidState, format!("`{name}` has no directory now"));
        return Err(error.with_hint("it is made with the session's next turn"));
    }
    // The node chose that path, and a script would go there on this machine.
    if let Some(node) =
        workspace.node.filter(|_| !is_sandbox_here && run_credential(&shell.home).is_none())
    {
        let hint = format!(
            "`hostler show {name}` has its path there; `hostler move {name} --to local` brings it here"
        );
        return Err(
            Error::new(Code::InvalidState, format!("`{name}` is on node `{node}`")).with_hint(hint)
        );
    }
    Ok(workspace.path)
}

/// Paths as git would take them in this directory, rewritten to start at the repository's root.
pub fn from_root(shell: &Shell, session: &Session, typed: &[String]) -> Result<Vec<String>> {
    let here = PathBuf::from(shell.dir()?);
    let here = here.canonicalize().unwrap_or(here);
    let roots = [Some(&session.workspace.path), session.placement.project.as_ref()];
    let within = |path: &Path| {
        roots.iter().flatten().find_map(|root| Some(path.strip_prefix(root).ok()?.to_owned()))
    };
    let rewrite = |typed: &String| {
        // Such as `:!docs`, which git reads from the root.
        if typed.starts_with(':') {
            return Ok(typed.clone());
        }
        let outside = || Error::invalid(format!("`{typed}` is outside the session's repository"));
        let path = match Path::new(typed) {
            absolute if absolute.is_absolute() => within(absolute).ok_or_else(outside)?,
            relative => within(&here).unwrap_or_default().join(relative),
        };
        let mut parts = Vec::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(parts.pop().ok_or_else(outside)?),
                Component::Normal(name) => parts.push(name.to_string_lossy()),
                _ => {}
            }
        }
        Ok(if parts.is_empty() { ".".to_owned() } else { parts.join("/") })
    };
    typed.iter().map(rewrite).collect()
}

pub async fn diff(
    shell: &Shell,
    args::Diff { session, turn, from, stat, paths }: args::Diff,
) -> Outcome {
    let client = Client::connect(shell).await?;
    let paths = match paths.is_empty() {
        true => None,
        false => Some(from_root(shell, &client.summary(&session).await?, &paths)?),
    };
    let call = Call::on(Method::GET, &session, &["diff"])
        .query("paths", paths.as_ref().map(|paths| paths.join("\n")))
        .query("turn", turn)
        .query("stat", Some(stat))
        .query("from", from.as_ref());
    let diff: Diff = client.call(call).await?;
    let out = &shell.out;
    if diff.stale {
        out.warn("its node does not answer, so this is as of the last checkpoint");
    }
    if diff.files.is_empty() {
        out.note(&match (turn, from) {
            _ if paths.is_some() => {
                format!("there are no changes in {}", some_of(&paths.unwrap_or_default(), 5))
            }
            (Some(turn), _) => format!("turn {turn} changed nothing"),
            (_, Some(other)) => format!("{session} has the same files as {other}"),
            _ => format!("{session} has no changes to land"),
        });
    }
    if out.json || stat {
        out.result(&diff, |diff| view::diff::stat(diff, out.palette))?;
    } else if out.is_terminal {
        out.print(&view::diff::coloured(&diff.patch, out.palette))?;
    } else {
        out.print(&diff.patch)?;
    }
    Ok(DONE)
}

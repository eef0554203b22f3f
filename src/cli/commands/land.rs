//! `merge`, `push` and `trust`.

use reqwest::Method;
use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    cli::{
        Shell, args,
        ask::Asker,
        attach,
        client::{Call, Client},
        exit::{DONE, Outcome},
        stream::EventStream,
        view::{self, Palette, Table, Transcript, one_line},
    },
    model::{
        Code, Error, Event, EventKind, MergeStatus, Merged, Pushed, Result, Session, Strategy,
        Trusted, head,
    },
};

pub async fn trust_project(client: &Client, cwd: String) -> Result<Trusted> {
    client.call(Call::new(Method::POST, &["trust"]).body(json!({"cwd": cwd})).repeatable()).await
}

pub async fn trust(shell: &Shell) -> Outcome {
    let trusted = trust_project(&Client::connect(shell).await?, shell.dir()?).await?;
    shell.out.result(&trusted, |Trusted { file, settings }| {
        let Some(file) = file else { return "this project has no .hostler.toml".to_owned() };
        let mut table = Table::new(&[], shell.out.palette);
        let copy = Some(settings.copy.join(", ")).filter(|copy| !copy.is_empty());
        for (label, value) in
            [("setup", &settings.setup), ("check", &settings.check), ("copy", &copy)]
        {
            value.iter().for_each(|value| table.row([format!("  {label}"), one_line(value, 4096)]));
        }
        format!("trusted {}\n{table}", view::plain(&file.to_string_lossy()))
    })?;
    Ok(DONE)
}

pub async fn merge(shell: &Shell, merge: args::Merge) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    let mut sessions = Vec::new();
    for name in &merge.sessions {
        let session = client.session(name).await?;
        if let Some(project) = session.placement.project.as_ref().filter(|_| merge.trust) {
            trust_project(&client, project.to_string_lossy().into_owned()).await?;
        }
        sessions.push(session);
    }
    let shorthand = [(merge.rebase, Strategy::Rebase), (merge.merge_commit, Strategy::Merge)];
    let strategy = shorthand.into_iter().find(|flag| flag.0).map(|flag| flag.1).or(merge.strategy);
    let body = json!({
        "sessions": sessions.iter().map(|session| &session.id).collect::<Vec<_>>(),
        "into": merge.into,
        "message": merge.message,
        "strategy": strategy.unwrap_or_default(),
        "dry_run": merge.dry_run,
        "fix": merge.fix,
        "attended": Asker::can_ask(out),
        "environment": client.environment(),
    });
    let (mut events, _readers) = watch(&client, if out.json { &[] } else { &sessions });
    let mut interrupts = attach::catch_interrupts()?;
    let (mut transcript, mut checking) = (Transcript::live(out), None);
    let mut merging =
        std::pin::pin!(client.call::<Vec<Merged>>(Call::new(Method::POST, &["merges"]).body(body)));
    let results = loop {
        tokio::select! {
            biased;
            Some(event) = events.recv() => match &event.kind {
                EventKind::Script { .. } if event.turn.is_none() => {
                    if checking.replace(event.session.clone()).as_ref() != Some(&event.session) {
                        let name = sessions.iter().find(|session| session.id == event.session);
                        transcript.remark(&format!("checking {}", name.map_or("", |session| &session.name)))?;
                    }
                    transcript.show(&event)?;
                }
                EventKind::TurnQueued if merge.fix => {
                    transcript.end_line()?;
                    checking = None;
                    follow_fix(shell, &client, &event).await?;
                }
                _ => {}
            },
            results = &mut merging => break results?,
            _ = interrupts.recv() => {
                let Some(id) = checking.take() else {
                    let left = Error::new(Code::Cancelled, "the merge goes on in the daemon");
                    return Err(left.with_hint("`hostler ls` shows what has landed").into());
                };
                client.call::<Session>(Call::on(Method::POST, id.as_str(), &["cancel"])).await?;
            }
        }
    };
    transcript.finish()?;
    out.result(&results, |results| describe(results, out.palette))?;
    results.into_iter().find_map(|result| result.error).map_or(Ok(DONE), |error| Err(error.into()))
}

/// The sessions' events from now on, as one stream.
fn watch(client: &Client, sessions: &[Session]) -> (mpsc::Receiver<Event>, JoinSet<()>) {
    let ((sender, events), mut readers) = (mpsc::channel(64), JoinSet::new());
    for session in sessions {
        let (mut stream, sender) =
            (EventStream::open(client, &session.id, session.last_seq), sender.clone());
        readers.spawn_local(async move {
            while let Ok(batch) = stream.next().await {
                for received in batch {
                    let _ = sender.send(received.event).await;
                }
            }
        });
    }
    (events, readers)
}

/// However the fix ends, the merge's own result says so.
async fn follow_fix(shell: &Shell, client: &Client, queued: &Event) -> Result<()> {
    let session = client.session(queued.session.as_str()).await?;
    let turn =
        session.turns.iter().flatten().find(|turn| Some(turn.number) == queued.turn).cloned();
    if let Some(turn) = turn {
        shell.out.note(&format!("asking {} to fix it", session.name));
        let _ =
            attach::follow(client, &shell.out, session, &turn, attach::catch_interrupts()?).await;
        // Into a pipe, the reply ends as the agent ended it, and the results follow.
        if !shell.out.is_terminal {
            let _ = shell.out.line("");
        }
    }
    Ok(())
}

fn describe(results: &[Merged], palette: Palette) -> String {
    let mut table = Table::new(&[], palette);
    for result in results {
        let target = one_line(result.target.as_deref().unwrap_or("its target"), 200);
        let commit = head(result.commit.as_deref().unwrap_or_default(), 10);
        let said = match result.status {
            MergeStatus::Merged => palette.good(&format!("merged into {target} as {commit}")),
            MergeStatus::Mergeable => palette.good(&format!("would merge into {target}")),
            MergeStatus::UpToDate => format!("nothing to merge: {target} has it all"),
            MergeStatus::Conflict => palette.bad(&format!("conflicts with {target}")),
            MergeStatus::CheckFailed => palette.bad("failed the check"),
            MergeStatus::Failed => palette.bad("not merged"),
            MergeStatus::Skipped => palette.dim("skipped"),
        };
        table.row([
            palette.bold(&result.name),
            said + if result.fixed { ", after a fix" } else { "" },
        ]);
    }
    table.to_string()
}

pub async fn push(shell: &Shell, session: &str, remote: Option<String>, force: bool) -> Outcome {
    let client = Client::connect(shell).await?;
    let body = json!({"remote": remote, "force": force, "environment": client.environment()});
    let pushed: Pushed =
        client.call(Call::on(Method::POST, session, &["push"]).body(body).repeatable()).await?;
    shell.out.result(&pushed, |pushed| {
        view::plain(&format!("pushed {} to {}\n{}", pushed.branch, pushed.remote, pushed.message))
    })?;
    if pushed.uncommitted && !shell.out.json {
        shell.out.warn("the worktree has uncommitted changes, which were not pushed");
    }
    Ok(DONE)
}

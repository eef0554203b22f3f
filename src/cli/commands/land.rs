//! `push` and `trust`.

use std::convert::Infallible;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
        interrupts::Interrupts,
        operation::Expected,
        stream::EventStream,
        view::{self, Table, one_line},
    },
    model::{Code, EventKind, OperationKind, Push, Pushed, Result, Session, Trusted, some_of},
};

pub async fn trust_project(client: &Client, cwd: String, target: Option<&str>) -> Result<Trusted> {
    let trust =
        |body| client.call::<Trusted>(Call::new(Method::POST, &["trust"]).body(body).repeatable());
    match (trust(json!({"cwd": cwd})).await?, target) {
        // The merge may then obey the file on its target.
        (trusted, Some(target)) if trusted.settings.check.is_none() => {
            match trust(json!({"cwd": cwd, "target": target})).await {
                // A daemon of version 0.1 knows no `target`, and reads no file there.
                Err(error) if error.code == Code::InvalidRequest => Ok(trusted),
                answer => answer,
            }
        }
        (trusted, _) => Ok(trusted),
    }
}

/// Adds the fields that are in use. A daemon of version 0.1 refuses those that it does not know.
pub fn with_new_fields<const N: usize>(mut body: Value, fields: [(&str, Value); N]) -> Value {
    for (name, value) in fields.into_iter().filter(|it| it.1 != json!([]) && it.1 != false) {
        body[name] = value;
    }
    body
}

pub async fn trust(shell: &Shell) -> Outcome {
    let trusted = trust_project(&Client::connect(shell).await?, shell.dir()?, None).await?;
    shell.out.result(&trusted, |Trusted { file, settings }| {
        let Some(file) = file else { return "this project has no .hostler.toml".to_owned() };
        let mut table = Table::new(&[], shell.out.palette);
        let listed = |items: &[String]| Some(items.join(", ")).filter(|all| !all.is_empty());
        for (label, value) in [
            ("setup", &settings.setup),
            ("check", &settings.check),
            ("copy", &listed(&settings.copy)),
            ("reuse", &listed(&settings.reuse)),
            ("target", &settings.target),
            ("protect", &listed(&settings.protect)),
            ("trusted_authors", &listed(&settings.trusted_authors)),
            ("allow_hosts", &listed(&settings.allow_hosts)),
        ] {
            value.iter().for_each(|value| table.row([format!("  {label}"), one_line(value, 4096)]));
        }
        format!("trusted {}\n{table}", view::plain(&file.to_string_lossy()))
    })?;
    Ok(DONE)
}

pub async fn push(shell: &Shell, session: &str, how: Push) -> Outcome {
    let client = Client::connect(shell).await?;
    let body =
        json!({"remote": how.remote, "force": how.force, "environment": client.environment()});
    let body = with_new_fields(body, [("allow", json!(how.allow))]);
    let Session { id, last_seq, .. } = client.summary(session).await?;
    let call = Call::on(Method::POST, id.as_str(), &["push"]).body(body).repeatable();
    let expected = Expected::new(OperationKind::Push, Some(id.as_str()));
    let interrupts = &mut Interrupts::catch()?;
    let pushed: Pushed = tokio::select! {
        pushed = expected.call(&shell.out, &client, call, interrupts) => pushed?,
        never = show_hook_output(shell, EventStream::open(&client, &id, last_seq)) => match never {},
    };
    shell.out.result(&pushed, |pushed| {
        view::plain(&format!("pushed {} to {}\n{}", pushed.branch, pushed.remote, pushed.message))
    })?;
    if pushed.uncommitted && !shell.out.json {
        let files = one_line(&some_of(&pushed.left_out, 5), 400);
        shell
            .out
            .warn(&format!("the worktree has uncommitted changes, which were not pushed: {files}"));
        pushed.refusal.iter().for_each(|refusal| shell.out.warn(&refusal.message));
    }
    Ok(DONE)
}

/// What the remote says is part of the result, so it is left out here.
async fn show_hook_output(shell: &Shell, mut events: EventStream) -> Infallible {
    while !shell.out.json
        && let Ok(batch) = events.next().await
    {
        for received in batch {
            if let EventKind::Script { script, text } = received.event.kind
                && script == "push"
            {
                let own = text.split_inclusive('\n').filter(|line| !line.starts_with("remote:"));
                shell.out.aside(&view::plain(&own.collect::<String>()));
            }
        }
    }
    std::future::pending().await
}

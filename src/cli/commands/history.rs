//! `rewind`, `fork` and `handoff`.

use reqwest::Method;
use serde_json::{Value, json};

use super::prompt::{finish, more_settings, turn_fields};
use crate::{
    cli::{
        Shell, args,
        client::{Call, Client},
        exit::{DONE, Outcome},
        interrupts::Interrupts,
        operation::Expected,
        waits,
    },
    model::{Error, OperationKind, Result, Rewound, Session, Turn},
};

/// The body of the turn to send, if there is a prompt. Without one, its flags would do nothing.
fn turn_if_any(shell: &Shell, prompt: Option<String>, turn: args::Turn) -> Result<Option<Value>> {
    match prompt {
        Some(prompt) => turn_fields(shell, prompt, turn).map(Some),
        None if turn.approve.is_some() || !turn.model.is_empty() || turn.mode.is_some() => {
            Err(Error::invalid("`--approve`, `--model` and `--mode` need a prompt here"))
        }
        None if !more_settings(shell, &turn)?.is_empty() => {
            Err(Error::invalid("`--set`, `--add-dir` and `--instructions` need a prompt here"))
        }
        None => check_promptless(&turn).map(|()| None),
    }
}

fn check_promptless(turn: &args::Turn) -> Result<()> {
    let args::Turn { attach, env, overlay, timeout, .. } = turn;
    if attach.is_empty() && env.is_empty() && overlay.is_none() && timeout.is_none() {
        return Ok(());
    }
    Err(Error::invalid("`--attach`, `--env`, `--overlay` and `--timeout` need a prompt"))
}

pub async fn rewind(shell: &Shell, rewind: args::Rewind) -> Outcome {
    let interrupts = (!rewind.turn.detach).then(Interrupts::catch).transpose()?;
    let mut while_rewinding = Interrupts::catch()?;
    let mut send = turn_if_any(shell, rewind.prompt, rewind.turn)?;
    let client = Client::connect(shell).await?;
    send.iter_mut().for_each(|send| send["environment"] = json!(client.environment()));
    let body = json!({"turn": rewind.from, "keep_files": rewind.keep_files, "send": send});
    let id = while_rewinding.guard(client.summary(&rewind.session)).await?.id;
    let call = Call::on(Method::POST, id.as_str(), &["rewind"]).body(body);
    // Only a prompt's key tells a repeat from a second rewind.
    let call = if send.is_some() { call.repeatable() } else { call };
    let expected = Expected::new(OperationKind::Rewind, Some(id.as_str()));
    let rewound: Rewound = expected.call(&shell.out, &client, call, &mut while_rewinding).await?;
    let said = crate::cli::view::rewound(rewound.from, rewound.through, rewound.kept.as_deref());
    let Some(turn) = &rewound.turn else {
        shell.out.result(&rewound, |_| said)?;
        return Ok(DONE);
    };
    shell.out.note(&said);
    finish(shell, &client, client.session(&rewind.session).await?, turn, interrupts).await
}

pub async fn fork(shell: &Shell, fork: args::Fork) -> Outcome {
    let interrupts = (!fork.turn.detach).then(Interrupts::catch).transpose()?;
    let mut while_creating = Interrupts::catch()?;
    let mut body = match fork.prompt {
        Some(prompt) => turn_fields(shell, prompt, fork.turn)?,
        None => {
            check_promptless(&fork.turn)?;
            let more = more_settings(shell, &fork.turn)?;
            let model = fork.turn.one_model()?;
            let args::Turn { approve, mode, key, .. } = fork.turn;
            let key = key.map_or_else(|| crate::os::random_hex(12), Ok)?;
            let mut body = json!({"approve": approve, "model": model, "mode": mode, "key": key});
            more.into_iter().for_each(|(name, value)| body[name] = value);
            body
        }
    };
    let client = Client::connect(shell).await?;
    body["fork"] = json!({"session": client.session(&fork.session).await?.id, "turn": fork.after});
    body["agent"] = fork.agent.into();
    body["name"] = fork.name.into();
    body["branch"] = fork.branch.into();
    fork.confine.add_to(&mut body);
    if let Some(node) = fork.node {
        body["node"] = node.into();
    }
    body["environment"] = json!(client.environment());
    let expected = Expected::creation(body["key"].as_str());
    let call = Call::new(Method::POST, &["sessions"]).body(body).repeatable();
    let session: Session = expected.call(&shell.out, &client, call, &mut while_creating).await?;
    let said = format!(
        "session {} · {} · {}",
        session.name,
        session.agent,
        crate::cli::view::nodes::location(&session.workspace)
    );
    let Some(turn) = session.turns.iter().flatten().next().cloned() else {
        shell.out.result(&session, |_| crate::cli::view::plain(&said))?;
        return Ok(DONE);
    };
    shell.out.note(&said);
    finish(shell, &client, session, &turn, interrupts).await
}

pub async fn hand_off(shell: &Shell, to: args::Handoff) -> Outcome {
    let interrupts = (!to.turn.detach).then(Interrupts::catch).transpose()?;
    let send = turn_if_any(shell, to.prompt, to.turn)?;
    let client = Client::connect(shell).await?;
    let body = json!({"agent": to.agent, "environment": client.environment()});
    let call = Call::on(Method::POST, &to.session, &["handoff"]).body(body);
    let session: Session = waits::call(&shell.out, &client, &to.session, call).await?;
    let (name, agent) = (&session.name, &session.agent);
    let Some(send) = send else {
        shell.out.result(&session, |_| {
            format!("{agent} takes {name} over, and gets a recap with its first prompt")
        })?;
        if session.turn_needs_person() {
            shell.out.note(&format!("`hostler retry {name}` gives it the turn that failed"));
        }
        return Ok(DONE);
    };
    shell.out.note(&format!("{agent} takes {name} over"));
    let turn: Turn = client
        .call(Call::on(Method::POST, session.id.as_str(), &["turns"]).body(send).repeatable())
        .await?;
    finish(shell, &client, session, &turn, interrupts).await
}

//! `run` with several attempts, `compare` and `pick`.

use reqwest::Method;
use serde_json::json;

use super::{
    land,
    prompt::{session_fields, warn_if_unconfined},
    wait, watch,
};
use crate::{
    cli::{
        Shell, args,
        client::{Call, Client},
        exit::{self, DONE, Exit, Outcome},
        interrupts::Interrupts,
        operation, view,
    },
    model::{AttemptResult, Code, Comparison, Contender, Error, Result, Session},
};

pub fn are_asked_for(run: &args::Run) -> bool {
    run.agent.len() > 1 || run.turn.model.len() > 1 || run.attempts.is_some_and(|count| count > 1)
}

/// Agents and models are paired in order. A single one of either goes with all of the others.
fn contenders(agents: &[String], models: &[String], each: u8) -> Result<Vec<Contender>> {
    if agents.len() > 1 && models.len() > 1 && agents.len() != models.len() {
        return Err(Error::invalid("give one `--model`, or one for each `--agent`"));
    }
    let pick = |from: &[String], index: usize| from.get(index).or(from.first()).cloned();
    let pairs = (0..agents.len().max(models.len()).max(1))
        .map(|index| Contender { agent: pick(agents, index), model: pick(models, index) });
    Ok(pairs.flat_map(|pair| std::iter::repeat_n(pair, each.into())).collect())
}

pub async fn run(shell: &Shell, mut run: args::Run) -> Outcome {
    if run.once {
        return Err(Error::invalid("`--once` does not go with attempts").into());
    }
    let (agents, models) = (std::mem::take(&mut run.agent), std::mem::take(&mut run.turn.model));
    let attempts = contenders(&agents, &models, run.attempts.unwrap_or(1))?;
    let (detach, trust) = (run.turn.detach, run.trust);
    let mut session = session_fields(shell, run)?;
    let (mut interrupts, client) = (Interrupts::catch()?, Client::connect(shell).await?);
    session["environment"] = json!(client.environment());
    if trust {
        land::trust_project(&client, shell.dir()?, None).await?;
    }
    let body = json!({"session": session, "attempts": attempts});
    let mut started: Comparison =
        client.call(Call::new(Method::POST, &["attempts"]).body(body).repeatable()).await?;
    started.attempts.sort_by_key(|it| it.session.attempt.as_ref().map(|attempt| attempt.number));
    for Session { name, agent, workspace, .. } in sessions_of(&started) {
        shell
            .out
            .note(&format!("session {name} · {agent} · {}", view::nodes::location(&workspace)));
    }
    warn_if_unconfined(shell, started.attempts.iter().map(|attempt| &attempt.session));
    if detach {
        let ids = sessions_of(&started).into_iter().map(|session| session.id.to_string());
        shell.out.result(&started, |_| ids.collect::<Vec<_>>().join("\n"))?;
        shell.out.note(&format!("`hostler compare {} --wait` follows them", started.name));
        return Ok(DONE);
    }
    tokio::select! {
        outcome = follow(shell, &client, &started) => outcome,
        () = interrupts.next() => {
            shell.out.note("cancelling the attempts");
            interrupts.guard(cancel(&client, &started)).await?;
            Ok(exit::CANCELLED)
        }
    }
}

fn sessions_of(comparison: &Comparison) -> Vec<Session> {
    comparison.attempts.iter().map(|attempt| attempt.session.clone()).collect()
}

/// The operation goes first, or it would land whichever had passed by then.
async fn cancel(client: &Client, started: &Comparison) -> Result<()> {
    if let Some(running) = &started.operation {
        operation::cancel(client, &running.id).await?;
    }
    for session in sessions_of(started) {
        let cancel = Call::on(Method::POST, session.id.as_str(), &["cancel"]);
        client.call::<Session>(cancel.repeatable()).await?;
    }
    Ok(())
}

async fn read(shell: &Shell, client: &Client, name: &str) -> Result<Comparison> {
    client.call(Call::new(Method::GET, &["attempts", name]).query("cwd", shell.dir().ok())).await
}

async fn follow(shell: &Shell, client: &Client, started: &Comparison) -> Outcome {
    wait::until_all_ended(&shell.out, client, sessions_of(started)).await?;
    let ended = match started.operation.clone() {
        Some(operation) => Some(watch::await_end(client.clone(), operation).await?),
        None => None,
    };
    // The task's name may have been reused, so ask by the id of an attempt that still exists.
    let mut comparison = Err(Error::new(Code::NotFound, "the attempts have been removed"));
    for session in sessions_of(started) {
        if comparison.is_err() {
            comparison = read(shell, client, session.id.as_str()).await;
        }
    }
    let comparison = comparison?;
    show(shell, &comparison)?;
    let has_failed = comparison.attempts.iter().all(|it| it.result == AttemptResult::Failed);
    match ended.and_then(|operation| operation.error) {
        Some(error) if matches!(error.code, Code::GoalNotMet | Code::Cancelled) => {
            Err(error.into())
        }
        Some(error) => Err(Exit { status: exit::NEEDS_PERSON, error: Some(Box::new(error)) }),
        None => Ok(if has_failed { exit::FAILED } else { DONE }),
    }
}

fn show(shell: &Shell, comparison: &Comparison) -> std::io::Result<()> {
    shell.out.result(comparison, |it| view::goal::comparison(it, shell.out.palette))
}

pub async fn compare(shell: &Shell, how: args::Compare) -> Outcome {
    let client = Client::connect(shell).await?;
    let comparison = read(shell, &client, &how.name).await?;
    if how.wait {
        return follow(shell, &client, &comparison).await;
    }
    show(shell, &comparison)?;
    if let [best, next, ..] = &sessions_of(&comparison)[..]
        && next.archived_at.is_none()
    {
        let (best, next) = (&best.name, &next.name);
        shell.out.note(&format!(
            "`hostler diff {best} --from {next}` shows how two differ; `hostler pick {best}` keeps one"
        ));
    }
    Ok(DONE)
}

pub async fn pick(shell: &Shell, session: &str) -> Outcome {
    let call = Call::on(Method::POST, session, &["pick"]).repeatable();
    show(shell, &Client::connect(shell).await?.call(call).await?)?;
    Ok(DONE)
}

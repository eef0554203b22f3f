//! The commands that change a session without a prompt.

use reqwest::Method;
use serde_json::json;

use super::{ops, wait};
use crate::{
    cli::{
        Shell, args,
        client::{Call, Client},
        exit::{DONE, Outcome},
        input, operation, view, waits,
    },
    model::{Code, Error, Goal, Operation, OperationStatus, Result, Session, TurnStatus, word},
};

pub async fn cancel(shell: &Shell, session: &str, turn: Option<u32>) -> Outcome {
    let client = Client::connect(shell).await?;
    let session = client.session(session).await?;
    // Naming the turn keeps a late or repeated cancel from hitting the next one.
    let open = || session.turns.iter().flatten().filter(|turn| !turn.status.has_ended());
    let next = || open().next().filter(|_| session.status == crate::model::SessionStatus::Queued);
    let current = open().find(|turn| turn.status == TurnStatus::Running).or_else(next);
    let Some(number) = turn.or(current.map(|turn| turn.number)) else {
        // This cancels the session's merge or push, if there is one.
        let call = Call::on(Method::POST, session.id.as_str(), &["cancel"]);
        let after: Session = waits::call(&shell.out, &client, session.id.as_str(), call).await?;
        let outcome = match session.goal.as_ref().is_some_and(Goal::is_running) {
            true => ": its goal is cancelled",
            false => " has no turn in progress",
        };
        shell.out.result(&after, |session| format!("{}{outcome}", session.name))?;
        return Ok(DONE);
    };
    let call =
        Call::on(Method::POST, session.id.as_str(), &["cancel"]).body(json!({"turn": number}));
    let (session, turn) =
        wait::until_ended(&client, client.call(call.repeatable()).await?, &[number]).await?;
    let status = turn.map(|turn| word(&turn.status)).unwrap_or_default();
    shell.out.result(&session, |session| format!("{}: turn {number} {status}", session.name))?;
    Ok(DONE)
}

pub async fn stop(shell: &Shell, session: &str) -> Outcome {
    let client = Client::connect(shell).await?;
    let mut session = session.to_owned();
    if let Some(creation) = find_creation(shell, &client, &session).await? {
        let ended = ops::cancel(shell, &client, &creation).await?;
        match ended.sessions.first().filter(|_| ended.status == OperationStatus::Succeeded) {
            Some(created) => session = created.id.to_string(),
            None => {
                shell.out.result(&ended, view::operation::summary)?;
                return Ok(DONE);
            }
        }
    }
    let call = Call::on(Method::POST, &session, &["stop"]).repeatable();
    let session: Session = waits::call(&shell.out, &client, &session, call).await?;
    let proof = session.runs.iter().flatten().rev().find_map(|run| run.proof);
    let proof = proof.map(|proof| format!(": {}", view::session::proof(proof))).unwrap_or_default();
    shell.out.result(&session, |session| format!("{} is stopped{proof}", session.name))?;
    if let Some(activity) = session.activity.as_ref().filter(|it| it.operation.is_some()) {
        let doing = waits::reason(Some(&session.name), activity);
        shell.out.note(&format!("{doing}; that is ended too if it outlasts `close_grace`"));
    }
    Ok(DONE)
}

/// The creation that `reference` means, unless it means a session that exists. As among sessions,
/// the current project's wins.
async fn find_creation(
    shell: &Shell,
    client: &Client,
    reference: &str,
) -> Result<Option<Operation>> {
    let creations = async |cwd: Option<&str>| {
        // A run may not list operations. Any other failure happens to the stop as well.
        let mut found = operation::running(client, cwd).await.unwrap_or_default();
        found.retain(|it| operation::is_creation(it) && operation::is_about(it, reference));
        found
    };
    let anywhere = creations(None).await;
    if anywhere.is_empty() {
        return Ok(None);
    }
    let here = creations(Some(&shell.dir()?)).await;
    let mut found = match client.summary(reference).await {
        Ok(session) => {
            let is_its_own = |it: &Operation| it.placement.as_ref() == Some(&session.placement.key);
            here.into_iter().filter(|it| session.archived_at.is_some() || !is_its_own(it)).collect()
        }
        Err(error) if !matches!(error.code, Code::NotFound | Code::Ambiguous) => return Err(error),
        Err(error) if here.is_empty() && error.code == Code::NotFound => anywhere,
        Err(_) => here,
    };
    if found.len() > 1 {
        let message = format!("`{reference}` fits {} sessions that are being created", found.len());
        return Err(Error::new(Code::Ambiguous, message)
            .with_hint("`hostler ops` lists them, and `hostler ops cancel ID` cancels one"));
    }
    Ok(found.pop())
}

pub async fn reprepare(shell: &Shell, how: args::Reprepare) -> Outcome {
    let mut body = json!({
        "overlay": input::object("--overlay", how.overlay.as_deref())?,
        "expect": input::object("--expect", how.expect.as_deref())?,
        "context": input::object("--context", how.context.as_deref())?,
    });
    let client = Client::connect(shell).await?;
    body["environment"] = json!(client.environment());
    let call = Call::on(Method::POST, &how.session, &["reprepare"]).body(body);
    let session: Session = waits::call(&shell.out, &client, &how.session, call).await?;
    shell.out.result(&session, |session| format!("{} has a new run", session.name))?;
    Ok(DONE)
}

pub async fn needs(shell: &Shell, session: &str, others: Vec<String>) -> Outcome {
    let call =
        Call::on(Method::PUT, session, &["needs"]).body(json!({"needs": others})).repeatable();
    let session: Session = Client::connect(shell).await?.call(call).await?;
    shell.out.result(&session, |session| match &session.blocked {
        Some(blocked) => format!("{}: {}", session.name, view::plain(&blocked.message)),
        None => format!("{} waits for no other session", session.name),
    })?;
    Ok(DONE)
}

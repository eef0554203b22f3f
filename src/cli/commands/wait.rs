//! `wait`.

use tokio::task::JoinSet;

use crate::{
    cli::{
        Shell, args, ask, attach,
        client::Client,
        exit::{self, Outcome},
        stream::{EventStream, Received},
        view,
        waits::Reasons,
    },
    model::{Code, Error, EventKind, Result, Session, Turn},
};

pub async fn wait(shell: &Shell, wait: args::Wait) -> Outcome {
    let client = Client::connect(shell).await?;
    let mut waits = JoinSet::new();
    for name in &wait.sessions {
        let (client, session) = (client.clone(), client.session(name).await?);
        let turns = session.turns.iter().flatten();
        let awaited: Vec<_> = turns
            .map(|turn| turn.number)
            .filter(|number| wait.turn.is_none_or(|only| only == *number))
            .collect();
        if let Some(number) = wait.turn.filter(|_| awaited.is_empty()) {
            return Err(Error::new(
                Code::NotFound,
                format!("`{}` has no turn {number}", session.name),
            )
            .into());
        }
        let (out, reasons) = (shell.out, Reasons::of_session(&client, session.id.as_str()));
        waits.spawn_local(async move {
            reasons.print_during(&out, until_ended(&client, session, &awaited, true)).await
        });
    }
    let all = async {
        // One session's success never hides another's failure.
        let mut status = exit::DONE;
        while let Some(Ok(ended)) = waits.join_next().await {
            let (session, last) = ended?;
            shell
                .out
                .result(&session, |session| describe(session, last.as_ref(), shell.out.palette))?;
            if let Some(turn) = last.filter(|_| status == exit::DONE) {
                status = exit::of_turn(turn.status, turn.error.as_ref());
                turn.error.inspect(|error| shell.out.error(error));
            }
            if wait.any {
                break;
            }
        }
        Ok(status)
    };
    match wait.timeout {
        None => all.await,
        Some(patience) => tokio::time::timeout(patience, all).await.unwrap_or_else(|_| {
            let message = format!(
                "still not done after {}; the turns go on",
                humantime::format_duration(patience)
            );
            Err(Error::new(Code::TimedOut, message).into())
        }),
    }
}

fn describe(session: &Session, last: Option<&Turn>, palette: view::Palette) -> String {
    match last {
        Some(turn) => format!(
            "{}: turn {} {}",
            session.name,
            turn.number,
            view::session::turn_status(turn.status, palette)
        ),
        None => format!("{}: no turns", session.name),
    }
}

/// Returns the session once the `awaited` turns have ended, and the last of them to end. With
/// `unless_person_needed`, it fails as soon as they cannot end without one.
pub async fn until_ended(
    client: &Client,
    mut session: Session,
    awaited: &[u32],
    unless_person_needed: bool,
) -> Result<(Session, Option<Turn>)> {
    let mut events = None;
    loop {
        let turns = || {
            session
                .turns
                .iter()
                .flatten()
                .filter(|turn| awaited.binary_search(&turn.number).is_ok())
        };
        if turns().all(|turn| turn.status.has_ended()) {
            let last = turns().max_by_key(|turn| (turn.ended_at, turn.number)).cloned();
            if session.checkpointing {
                let mut events = EventStream::open(client, &session.id, session.last_seq);
                let is_saved = |received: &Received| {
                    matches!(received.event.kind, EventKind::Checkpoint { .. })
                };
                let saved = async {
                    while events.next().await.is_ok_and(|batch| !batch.iter().any(is_saved)) {}
                };
                session.checkpointing =
                    tokio::time::timeout(attach::CHECKPOINT_PATIENCE, saved).await.is_err();
            }
            return Ok((session, last));
        }
        let asks = session.pending.first().map(|approval| ask::needs_person(&session, approval));
        if let Some(error) =
            asks.or_else(|| attach::blocked(&session)).filter(|_| unless_person_needed)
        {
            return Err(error);
        }
        let events =
            events.get_or_insert_with(|| EventStream::open(client, &session.id, session.last_seq));
        let matters = |kind: &EventKind| {
            matches!(
                kind,
                EventKind::TurnEnded { .. }
                    | EventKind::ApprovalRequested(_)
                    | EventKind::Notice { .. }
            )
        };
        while !events.next().await?.iter().any(|received| matters(&received.event.kind)) {}
        session = client.session(session.id.as_str()).await?;
    }
}

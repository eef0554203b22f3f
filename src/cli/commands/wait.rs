//! `wait`.

use std::rc::Rc;

use tokio::{sync::Mutex, task::JoinSet};

use crate::{
    cli::{
        Shell, args,
        ask::{self, Asker},
        attach,
        client::Client,
        exit::{self, Outcome},
        stream::{EventStream, Received},
        view::{self, Output},
        waits::Reasons,
    },
    model::{
        Code, Error, EventKind, Goal, Result, Session, SessionStatus, Turn, TurnOrigin, TurnStatus,
    },
};

pub async fn wait(shell: &Shell, wait: args::Wait) -> Outcome {
    let client = Client::connect(shell).await?;
    // The sessions take turns at the terminal.
    let (mut waits, asker) = (JoinSet::new(), Rc::new(Mutex::new(Asker::default())));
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
        let asker = asker.clone();
        // A later prompt has moved on from a goal that is dismissed.
        let has_goal =
            wait.turn.is_none() && session.goal.as_ref().is_some_and(|goal| !goal.dismissed);
        waits.spawn_local(async move {
            let ended = follow(&client, session, (awaited, has_goal), Some((&asker, &out)));
            reasons.print_during(&out, ended).await.map(|ended| (ended, has_goal))
        });
    }
    let all = async {
        // One session's success never hides another's failure.
        let mut status = exit::DONE;
        while let Some(Ok(ended)) = waits.join_next().await {
            let ((session, last), has_goal) = ended?;
            let (goal, palette) = (session.goal.as_ref().filter(|_| has_goal), shell.out.palette);
            shell.out.result(&session, |session| match goal {
                Some(goal) => format!("{}: {}", session.name, view::goal::status(goal, palette)),
                None => describe(session, last.as_ref(), palette),
            })?;
            if let Some(goal) = goal.filter(|_| status == exit::DONE) {
                status = exit::of_goal(&session.name, goal)
                    .unwrap_or_else(|exit| exit.report(&shell.out));
            } else if let Some(turn) = last.filter(|_| status == exit::DONE) {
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
        Some(timeout) => tokio::time::timeout(timeout, all).await.unwrap_or_else(|_| {
            let message = format!(
                "still not done after {}; the turns go on",
                humantime::format_duration(timeout)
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

/// Returns the session once the `awaited` turns have ended, and the last of them to end.
pub async fn until_ended(
    client: &Client,
    session: Session,
    awaited: &[u32],
) -> Result<(Session, Option<Turn>)> {
    follow(client, session, (awaited.to_vec(), false), None).await
}

/// Returns once each session's turns and goal have ended, and meanwhile asks what needs a person.
pub async fn until_all_ended(out: &Output, client: &Client, sessions: Vec<Session>) -> Result<()> {
    let (mut waits, asker) = (JoinSet::new(), Rc::new(Mutex::new(Asker::default())));
    for Session { id, .. } in sessions {
        let (out, client, asker) = (*out, client.clone(), asker.clone());
        waits.spawn_local(async move {
            let session = client.session(id.as_str()).await?;
            let awaited = session.turns.iter().flatten().map(|turn| turn.number).collect();
            let (session, last) =
                follow(&client, session, (awaited, true), Some((&asker, &out))).await?;
            let palette = out.aside_palette;
            out.note(&match &session.goal {
                Some(goal) => format!("{}: {}", session.name, view::goal::status(goal, palette)),
                None => describe(&session, last.as_ref(), palette),
            });
            Ok::<_, Error>(())
        });
    }
    while let Some(Ok(ended)) = waits.join_next().await {
        ended.or_else(|error| if error.code == Code::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// With a `terminal`, it asks there what needs a person, and fails as soon as that is not enough.
async fn follow(
    client: &Client,
    mut session: Session,
    (mut awaited, follows_goal): (Vec<u32>, bool),
    terminal: Option<(&Mutex<Asker>, &Output)>,
) -> Result<(Session, Option<Turn>)> {
    let mut events = None;
    loop {
        if terminal.is_some() {
            for number in &mut awaited {
                *number = attach::answering_turn(client, &mut session, *number).await?;
            }
            awaited.sort_unstable();
        }
        let turns = || {
            session
                .turns
                .iter()
                .flatten()
                .filter(|turn| awaited.binary_search(&turn.number).is_ok())
        };
        let has_goal = follows_goal && session.goal.as_ref().is_some_and(Goal::is_running);
        if !has_goal && turns().all(|turn| turn.status.has_ended()) {
            // What the agent adds by itself does not mend a turn that was cut short.
            let is_cut_short = matches!(
                session.status,
                SessionStatus::Failed | SessionStatus::Cancelled | SessionStatus::Interrupted
            );
            let counts = |turn: &Turn| {
                !is_cut_short
                    || turn.origin == TurnOrigin::User
                    || turn.status != TurnStatus::Completed
            };
            let last = turns().max_by_key(|it| (counts(it), it.ended_at, it.number)).cloned();
            if session.checkpointing {
                let mut events = EventStream::open(client, &session.id, session.last_seq);
                let is_saved = |received: &Received| {
                    matches!(received.event.kind, EventKind::Checkpoint { .. })
                };
                let saved = async {
                    while events.next().await.is_ok_and(|batch| !batch.iter().any(is_saved)) {}
                };
                session.checkpointing =
                    tokio::time::timeout(attach::CHECKPOINT_TIMEOUT, saved).await.is_err();
            }
            return Ok((session, last));
        }
        let events =
            events.get_or_insert_with(|| EventStream::open(client, &session.id, session.last_seq));
        let can_ask = terminal.is_some_and(|(_, out)| Asker::can_ask(out));
        match (terminal, ask::needs_person(&session, can_ask), attach::blocked(&session)) {
            (Some((asker, out)), Some(_), _) if can_ask => {
                let mut asker = asker.lock().await;
                session = client.session(session.id.as_str()).await?;
                ask_one(client, &mut session, events, &mut asker, out).await?;
            }
            (Some(_), Some(error), _) | (Some(_), _, Some(error)) => return Err(error),
            _ => {
                while !events.next().await?.iter().any(|received| matters(&received.event.kind)) {}
            }
        }
        session = client.session(session.id.as_str()).await?;
    }
}

fn matters(event: &EventKind) -> bool {
    ask::concerns_person(event)
        || matches!(event, EventKind::TurnEnded { .. } | EventKind::Notice { .. })
}

/// Returns once the first thing that waits for a person is answered, here or elsewhere.
async fn ask_one(
    client: &Client,
    session: &mut Session,
    events: &mut EventStream,
    asker: &mut Asker,
    out: &Output,
) -> Result<()> {
    let Some(unasked) = ask::needs_person(session, true) else { return Ok(()) };
    out.note(&format!("{} asks:", session.name));
    asker.ask(session, out);
    while asker.is_asking() {
        tokio::select! {
            said = asker.said(out) => return said.ok_or(unasked)?.send(client, session).await,
            batch = events.next() => {
                batch?.iter().for_each(|received| asker.on_event(&received.event.kind, session, out));
            }
        }
    }
    Ok(())
}

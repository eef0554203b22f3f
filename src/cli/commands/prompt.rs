//! The commands that begin a turn: `run`, `send`, `start` and `retry`.

use std::{path::PathBuf, time::Duration};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::signal::unix::SignalKind;

use super::{attempts, daemon, goal, land};
use crate::{
    cli::{
        Shell, args,
        ask::{self, Asker},
        attach,
        client::{Call, Client},
        exit::{self, Exit, Outcome},
        input,
        interrupts::Interrupts,
        operation::Expected,
        stream::{EventStream, Received},
        view, waits,
    },
    model::{Code, Error, Event, EventKind, Page, Result, Session, SessionId, Turn, TurnOrigin},
    os,
};

const STEERING_TIMEOUT: Duration = Duration::from_secs(5);
/// A command such as `/goal` returns at once. The work that it sets going begins within this time.
const COMMAND_PAUSE: Duration = Duration::from_secs(2);
const TERMINATION: [SignalKind; 2] = [SignalKind::terminate(), SignalKind::hangup()];

/// The fields that `run` and `send` share. Every call has a key, so that it can be made again
/// if the daemon dies before it answers.
pub fn turn_fields(
    shell: &Shell,
    prompt: impl Into<Option<String>>,
    turn: args::Turn,
) -> Result<Value> {
    let (more, model) = (more_settings(shell, &turn)?, turn.one_model()?);
    let mut fields = json!({
        "overlay": input::object("--overlay", turn.overlay.as_deref())?,
        "env": input::variables(&turn.env)?,
        "prompt": input::prompt(prompt.into(), &turn.attach)?,
        "key": turn.key.map_or_else(|| os::random_hex(12), Ok)?,
        "approve": turn.approve,
        "model": model,
        "mode": turn.mode,
        "timeout": turn.timeout.map(|timeout| humantime::format_duration(timeout).to_string()),
    });
    more.into_iter().for_each(|(name, value)| fields[name] = value);
    Ok(fields)
}

/// Only the fields that are given, since a daemon of version 0.1 refuses those that it does not know.
pub fn more_settings(shell: &Shell, turn: &args::Turn) -> Result<Vec<(&'static str, Value)>> {
    let absolute = |dir: &PathBuf| {
        let dir = PathBuf::from(shell.dir()?).join(os::disk::expand_home(dir));
        dir.into_os_string()
            .into_string()
            .map_err(|_| Error::invalid("--add-dir takes a directory whose path is UTF-8"))
    };
    let dirs: Value = turn.add_dir.iter().map(absolute).collect::<Result<_>>()?;
    let fields = [
        (!turn.set.is_empty()).then(|| ("settings", turn.set.iter().cloned().collect())),
        (!turn.add_dir.is_empty()).then_some(("add_dirs", dirs)),
        turn.instructions.as_deref().map(|text| ("instructions", text.into())),
    ];
    Ok(fields.into_iter().flatten().collect())
}

/// Only a key that the user gave is noted. A retry after a lost connection repeats a generated one.
fn note_repeat(shell: &Shell, key: Option<&String>, turn: &Turn) {
    if let Some(key) = key.filter(|_| turn.repeated) {
        let message = format!(
            "the key `{key}` has been used, so nothing was sent: this is turn {} again",
            turn.number
        );
        shell.out.note(&message);
    }
}

/// The body that creates the session, which has at most one agent and one model.
pub fn session_fields(shell: &Shell, mut run: args::Run) -> Result<Value> {
    let context = input::object("--context", run.context.as_deref())?.unwrap_or_default();
    let mut body = turn_fields(shell, run.prompt, run.turn)?;
    goal::add_fields(&mut body, run.bounds)?;
    body["cwd"] = shell.dir()?.into();
    body["context"] = context.into();
    body["agent"] = run.agent.pop().into();
    body["name"] = run.name.into();
    body["worktree"] = run.here.then_some(false).into();
    body["draft"] = run.draft.into();
    body["follow_up"] = run.follow_up.into();
    body["workspace"] = run.workspace.into();
    body["needs"] = run.needs.into();
    body["base"] = run.base.into();
    body["branch"] = run.branch.into();
    // A daemon of version 0.1 refuses a field that it does not know.
    let newer = [
        ("dir", run.start_in),
        ("node", run.node),
        ("target", run.target),
        ("issue", run.issue),
        ("pull_request", run.pr),
        ("accept", run.accept),
    ];
    for (name, value) in newer.into_iter().filter(|field| field.1.is_some()) {
        body[name] = value.into();
    }
    run.confine.add_to(&mut body);
    body["include_changes"] = run.include_changes.into();
    body["auto_commit"] = run.no_auto_commit.then_some(false).into();
    Ok(body)
}

pub async fn run(shell: &Shell, run: args::Run) -> Outcome {
    if attempts::are_asked_for(&run) {
        return attempts::run(shell, run).await;
    }
    let detach = run.turn.detach || run.draft || !run.needs.is_empty();
    let (given_key, once, trust) = (run.turn.key.clone(), run.once, run.trust);
    let mut body = session_fields(shell, run)?;
    let key = body["key"].as_str().unwrap_or_default().to_owned();
    let interrupts = (!detach).then(Interrupts::catch).transpose()?;
    let termination = once.then(|| Interrupts::catch_these(&TERMINATION)).transpose()?;
    // A signal that comes too late to cancel the creation still reaches `interrupts` or
    // `termination`, and ends the turn.
    let also = if once { &TERMINATION[..] } else { &[] };
    let mut while_creating = Interrupts::catch_these(&[&[SignalKind::interrupt()], also].concat())?;
    let client = Client::connect(shell).await?;
    body["environment"] = json!(client.environment());
    if trust {
        land::trust_project(&client, shell.dir()?, None).await?;
    }

    let created = create(shell, &client, body, &key, &mut while_creating).await;
    let id = created.as_ref().ok().map(|session| session.id.clone());
    let first_turn = async {
        let session = created?;
        let turns = session.turns.as_deref().unwrap_or_default();
        let turn =
            turns.iter().find(|turn| turn.key.as_ref().is_some_and(|own| own.ends_with(&key)));
        let turn = turn.or(turns.last()).cloned().ok_or_else(no_turn)?;
        let (name, place) = (&session.name, view::nodes::location(&session.workspace));
        shell.out.note(&format!("session {name} · {} · {place}", session.agent));
        note_repeat(shell, given_key.as_ref(), &turn);
        if detach {
            report_beginning(shell, &client, &session).await?;
        }
        let (id, has_goal) = (session.id.clone(), session.goal.is_some());
        match finish(shell, &client, session, &turn, interrupts).await? {
            exit::DONE if once && !has_goal => follow_own_work(shell, &client, &id, turn).await,
            status => Ok(status),
        }
    };
    let Some(mut termination) = termination else { return first_turn.await };
    let outcome = tokio::select! {
        biased;
        outcome = first_turn => outcome,
        () = termination.next() => Err(Exit { status: exit::CANCELLED, error: None }),
    };
    let stopped = match id {
        Some(id) => client
            .call::<Session>(Call::on(Method::POST, id.as_str(), &["stop"]).repeatable())
            .await
            .map(drop),
        None => Ok(()),
    };
    if client.started_daemon() {
        let _ = daemon::ask_to_exit(&client, json!({"if_unused": true})).await;
    }
    match (outcome, stopped) {
        (Err(exit), _)
            if exit.error.as_ref().is_some_and(|error| error.code == Code::NeedsPerson) =>
        {
            let is_question = exit.error.as_ref().is_some_and(|error| {
                error.hint.as_ref().is_some_and(|hint| hint.starts_with("`hostler answer"))
            });
            let hint = match is_question {
                true => "--once has stopped the run; answer it in the prompt, or say not to ask",
                false => "--once has stopped the run; choose a policy with --approve",
            };
            Err(Exit { error: exit.error.map(|error| Box::new(error.with_hint(hint))), ..exit })
        }
        (Ok(exit::DONE), Err(error)) => Err(error.into()),
        (outcome, stopped) => {
            stopped.err().inspect(|error| shell.out.warn(&error.message));
            outcome
        }
    }
}

/// On a terminal, the user is shown an outsider's text and asked, and need not type the command again.
async fn create(
    shell: &Shell,
    client: &Client,
    mut body: Value,
    key: &str,
    interrupts: &mut Interrupts,
) -> Result<Session> {
    loop {
        let call = Call::new(Method::POST, &["sessions"]).body(body.clone()).repeatable();
        match Expected::creation(Some(key)).call(&shell.out, client, call, interrupts).await {
            Err(Error { accept: Some(code), message, .. }) if Asker::can_ask(&shell.out) => {
                shell.out.aside(&format!("{}\n", view::plain(&message)));
                interrupts.guard(ask::confirm(&shell.out, "Give it to the agent?")).await?;
                body["accept"] = String::from(code).into();
            }
            created => return created,
        }
    }
}

/// Follows the turns that the agent begins after `turn`, which `--once` would otherwise cut off.
async fn follow_own_work(
    shell: &Shell,
    client: &Client,
    id: &SessionId,
    mut turn: Turn,
) -> Outcome {
    if turn.title.starts_with('/') {
        let mut events = EventStream::open(client, id, turn.after_seq);
        let is_next = |received: &Received| received.event.turn > Some(turn.number);
        let begun = async { while events.next().await.is_ok_and(|it| !it.iter().any(is_next)) {} };
        let _ = tokio::time::timeout(COMMAND_PAUSE, begun).await;
    }
    loop {
        let (interrupts, session) = (Interrupts::catch()?, client.session(id.as_str()).await?);
        let is_next = |it: &&Turn| it.origin == TurnOrigin::Agent && it.number > turn.number;
        let Some(next) = session.turns.iter().flatten().find(is_next).cloned() else {
            return Ok(exit::DONE);
        };
        turn = next;
        match finish(shell, client, session, &turn, Some(interrupts)).await? {
            exit::DONE => {}
            status => return Ok(status),
        }
    }
}

/// What a client that follows the turn would be told at its start.
async fn report_beginning(shell: &Shell, client: &Client, session: &Session) -> Result<()> {
    let call = Call::on(Method::GET, session.id.as_str(), &["events"]).query("limit", Some(8));
    for event in client.call::<Page<Event>>(call).await?.items {
        if let EventKind::Notice { message, .. } = event.kind {
            shell.out.note(&message);
        }
    }
    session.blocked.iter().for_each(|blocked| shell.out.note(&blocked.message));
    Ok(())
}

fn no_turn() -> Error {
    Error::new(Code::Internal, "the daemon accepted no turn")
}

pub async fn send(shell: &Shell, send: args::Send) -> Outcome {
    let (detach, given_key) = (send.turn.detach, send.turn.key.clone());
    let mut body = turn_fields(shell, send.prompt, send.turn)?;
    goal::add_fields(&mut body, send.bounds)?;
    body["interrupt"] = send.interrupt.into();
    body["fresh"] = send.fresh.into();
    if send.steer {
        body["steer"] = true.into();
    }
    let interrupts = (!detach).then(Interrupts::catch).transpose()?;
    let client = Client::connect(shell).await?;
    body["environment"] = json!(client.environment());
    let call = Call::on(Method::POST, &send.session, &["turns"]).body(body).repeatable();
    let mut turn: Turn = waits::call(&shell.out, &client, &send.session, call).await?;
    note_repeat(shell, given_key.as_ref(), &turn);
    let session = client.summary(&send.session).await?;
    if send.steer && detach && !turn.repeated {
        turn = report_steering(shell, &client, &session, turn).await?;
    }
    finish(shell, &client, session, &turn, interrupts).await
}

/// Says whether the prompt went into the turn in progress, and returns its turn as it is then.
async fn report_steering(
    shell: &Shell,
    client: &Client,
    session: &Session,
    turn: Turn,
) -> Result<Turn> {
    let mut events = EventStream::open(client, &session.id, turn.after_seq);
    let outcome = async {
        loop {
            for event in events.next().await?.into_iter().map(|received| received.event) {
                return Ok::<_, Error>(match event.kind {
                    _ if event.turn != Some(turn.number) => continue,
                    EventKind::Notice { code, message } if code == "not_steered" => message,
                    EventKind::TurnEnded { stop_reason: Some(reason), .. }
                        if reason == Turn::STEERED =>
                    {
                        "steered into the turn in progress".to_owned()
                    }
                    EventKind::TurnEnded { .. } => {
                        "the agent has not said that it took the prompt".to_owned()
                    }
                    EventKind::RunStarted { .. } | EventKind::TurnStarted => {
                        "no turn was in progress, so the prompt begins one".to_owned()
                    }
                    _ => continue,
                });
            }
        }
    };
    let unknown = Ok("the prompt is accepted, and the agent has yet to take it".to_owned());
    shell.out.note(&tokio::time::timeout(STEERING_TIMEOUT, outcome).await.unwrap_or(unknown)?);
    client
        .call(Call::on(Method::GET, session.id.as_str(), &["turns", &turn.number.to_string()]))
        .await
}

/// For sessions that are about to work unattended. It warns once for them all.
pub fn warn_if_unconfined<'a>(shell: &Shell, sessions: impl IntoIterator<Item = &'a Session>) {
    let is_unconfined =
        |it: &Session| it.approve == crate::model::ApprovalPolicy::All && !it.sandbox;
    if sessions.into_iter().any(is_unconfined) {
        shell.out.warn(&format!("{}; `--sandbox` confines a new session", view::nodes::UNCONFINED));
    }
}

/// Follows the accepted turn, or with no `interrupts` only names it.
pub async fn finish(
    shell: &Shell,
    client: &Client,
    session: Session,
    turn: &Turn,
    interrupts: Option<Interrupts>,
) -> Outcome {
    let has_new_goal = session.goal.as_ref().is_some_and(|it| it.is_running() && it.round <= 1);
    if has_new_goal {
        warn_if_unconfined(shell, [&session]);
    }
    if let Some(interrupts) = interrupts {
        return attach::follow_with_goal(client, &shell.out, session, turn, interrupts).await;
    }
    shell.out.result(&json!({"session": session, "turn": turn}), |_| session.id.to_string())?;
    Ok(exit::DONE)
}

pub async fn start(shell: &Shell, session: &str, follow: bool) -> Outcome {
    let client = Client::connect(shell).await?;
    let call = Call::on(Method::POST, session, &["start"])
        .body(json!({"environment": client.environment()}));
    let session: Session = waits::call(&shell.out, &client, session, call).await?;
    let first = session.turns.iter().flatten().next().cloned().ok_or_else(no_turn)?;
    report(shell, &client, session, &first, follow).await
}

pub async fn retry(shell: &Shell, session: &str, at: Option<&str>, follow: bool) -> Outcome {
    let at = at.map(|at| input::time(at, &jiff::ZonedDateTime::now())).transpose()?;
    let client = Client::connect(shell).await?;
    let body = json!({"at": at, "environment": client.environment()});
    let session: Session =
        client.call(Call::on(Method::POST, session, &["retry"]).body(body)).await?;
    if let Some(at) = at {
        shell.out.result(&session, |session| {
            format!("{} carries on at {}", session.name, view::local_time(at))
        })?;
        return Ok(exit::DONE);
    }
    let retry = session
        .turns
        .iter()
        .flatten()
        .rfind(|turn| turn.retry_of.is_some())
        .cloned()
        .ok_or_else(no_turn)?;
    report(shell, &client, session, &retry, follow).await
}

async fn report(
    shell: &Shell,
    client: &Client,
    session: Session,
    turn: &Turn,
    follow: bool,
) -> Outcome {
    if follow {
        return attach::follow_with_goal(client, &shell.out, session, turn, Interrupts::catch()?)
            .await;
    }
    let name = &session.name;
    shell.out.result(&session, |_| format!("{name} goes on with turn {}", turn.number))?;
    shell.out.note(&format!("`hostler logs {name} -f` follows it"));
    Ok(exit::DONE)
}

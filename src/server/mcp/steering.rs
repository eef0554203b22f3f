//! Tools that start sessions, send to them, wait for them and stop them.

use std::{path::PathBuf, time::Duration};

use axum::extract::State;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    asker::{Asker, answered},
    reading::summary,
    tools::Tool,
};
use crate::{
    authority::Action,
    model::{
        ApprovalPolicy, Budget, Code, Error, EventKind, Goal, NewGoal, NewSession, NewTurn, Result,
        Session, SessionId, SessionStatus, Turn,
    },
    server::{access::Bearer, extract::Body, sessions},
};

/// Clients commonly give a call up after a minute.
const WAIT_SECONDS: u64 = 50;
const LONGEST_WAIT_SECONDS: u64 = 3600;

/// Start a session of any coding agent on a task, and return at once. It works in a new git
/// worktree, made from the last commit here. wait_for_session gives its answer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartSession {
    /// The whole task. The agent sees nothing of your conversation.
    prompt: String,
    /// One from list_agents. Default: the configured one.
    agent: Option<String>,
    /// Default: made from the prompt.
    name: Option<String>,
    /// The directory to start from. Default: yours.
    cwd: Option<PathBuf>,
    /// False to work in that very directory.
    worktree: Option<bool>,
    /// Bring uncommitted changes into the worktree.
    #[serde(default)]
    include_changes: bool,
    /// Which of its requests for permission are allowed unasked. No laxer than your own policy.
    #[schemars(with = "Option<String>", extend("enum" = ["deny", "ask", "edits", "all"]))]
    approve: Option<ApprovalPolicy>,
    /// One of that agent's models.
    model: Option<String>,
    /// A shell command. The session goes on by itself until this passes on its merged work.
    until: Option<String>,
    /// The same with the repository's own check.
    #[serde(default)]
    until_check: bool,
    /// The most prompts that it may take for that, up to 10.
    max_rounds: Option<u32>,
    /// The most that it may use: amounts such as 2usd, 500k-tokens and 20m. It counts against your
    /// own budget too.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    budget: Budget,
}

impl Tool for StartSession {
    const NAME: &str = "start_session";
    const ACTION: Action = Action::CreateSession;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let Self {
            prompt,
            agent,
            name,
            cwd,
            worktree,
            include_changes,
            approve,
            model,
            until,
            until_check,
            max_rounds,
            budget,
        } = self;
        let goal = (until.is_some() || until_check).then_some(NewGoal {
            until,
            until_check,
            max_rounds,
            ..NewGoal::default()
        });
        if goal.is_none() && max_rounds.is_some() {
            return Err(Error::invalid("`max_rounds` goes with `until` or `until_check`"));
        }
        let new = NewSession {
            agent,
            name,
            worktree,
            include_changes,
            goal,
            budget,
            ..NewSession::default()
        };
        create(asker, cwd, prompt, NewSession { approve, model, ..new }).await
    }
}

/// Put a task on the backlog, as a session that does nothing until it is started or sent to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddDraft {
    /// The whole task.
    prompt: String,
    /// One from list_agents. Default: the configured one.
    agent: Option<String>,
    /// Default: made from the prompt.
    name: Option<String>,
    /// The directory to start from. Default: yours.
    cwd: Option<PathBuf>,
    /// Sessions that must be merged before it starts.
    #[serde(default)]
    needs: Vec<String>,
}

impl Tool for AddDraft {
    const NAME: &str = "add_draft";
    const ACTION: Action = Action::CreateSession;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let Self { prompt, agent, name, cwd, needs } = self;
        let needs = needs.into_iter().map(SessionId::from).collect();
        let new = NewSession { agent, name, needs, draft: true, ..NewSession::default() };
        create(asker, cwd, prompt, new).await
    }
}

async fn create(
    asker: &Asker,
    cwd: Option<PathBuf>,
    prompt: String,
    mut new: NewSession,
) -> Result<Value> {
    new.cwd = match (asker.dir().await?, cwd) {
        (Some(here), Some(cwd)) => here.join(cwd),
        (Some(cwd), None) | (None, Some(cwd)) => cwd,
        (None, None) => return Err(Error::invalid("`cwd` is needed, as an absolute path")),
    };
    new.prompt = Some(prompt.into());
    (new.key, new.environment) = (asker.key.clone(), asker.environment());
    let created = sessions::create(State(asker.app.clone()), asker.bearer.clone(), Body(new));
    Ok(summary(&answered(created.await)?))
}

/// Send a session its next prompt, and return at once. It is queued behind a turn in progress.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMessage {
    /// Its name or id.
    session: String,
    prompt: String,
    /// Cancel the turn in progress.
    #[serde(default)]
    interrupt: bool,
    /// Put the prompt into the turn in progress, if the agent can take it there.
    #[serde(default)]
    steer: bool,
}

impl Tool for SendMessage {
    const NAME: &str = "send_message";
    const ACTION: Action = Action::SendTurn;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let id = asker.session(Self::ACTION, &self.session).await?;
        let turn = NewTurn {
            interrupt: self.interrupt,
            steer: self.steer,
            key: asker.key.clone(),
            environment: asker.environment(),
            ..NewTurn::new(self.prompt)
        };
        let turn = asker.app.host.send_as(&asker.bearer.principal(), &id, turn).await?;
        Ok(json!({"id": id, "turn": turn.number, "status": turn.status}))
    }
}

/// Wait for a session's turn or its goal to end, and get its reply. `outcome` is `ended`, `needs_person` if it
/// waits for something that only a person can give, or `timeout`: then it goes on, so wait again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitForSession {
    /// Its name or id.
    session: String,
    /// Default: its last turn.
    turn: Option<u32>,
    /// Default: 50, which is also the most that a session's agent waits in one call.
    timeout_seconds: Option<u64>,
    /// Go on waiting while it needs a person.
    #[serde(default)]
    wait_for_person: bool,
}

impl Tool for WaitForSession {
    const NAME: &str = "wait_for_session";
    const ACTION: Action = Action::ReadSession;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let (host, id) = (&asker.app.host, asker.session(Self::ACTION, &self.session).await?);
        if matches!(&asker.bearer, Bearer::Run(scope) if scope.session == id) {
            return Err(Error::invalid("a session cannot wait for itself"));
        }
        let is_agent = matches!(asker.bearer, Bearer::Run(_));
        let longest = if is_agent { WAIT_SECONDS } else { LONGEST_WAIT_SECONDS };
        let seconds = self.timeout_seconds.unwrap_or(WAIT_SECONDS).min(longest);
        let deadline = tokio::time::Instant::now() + Duration::from_secs(seconds);
        let mut session = host.session(&id).await?;
        let mut number = find_turn(&session, self.turn)?.number;
        let mut follower = host.follow(&id, session.last_seq).in_pieces();
        let mut is_late = false;
        let outcome = loop {
            let has_goal =
                self.turn.is_none() && session.goal.as_ref().is_some_and(Goal::is_running);
            if self.turn.is_none() && session.goal.is_some() {
                number = find_turn(&session, None)?.number;
            }
            let answering = session.answering_turn(number).filter(|_| !has_goal);
            number = answering.unwrap_or(number);
            let needs_person =
                session.turn_needs_person() || session.status == SessionStatus::Draft;
            if answering.is_some() && find_turn(&session, Some(number))?.status.has_ended() {
                break "ended";
            } else if needs_person && !self.wait_for_person {
                break "needs_person";
            } else if is_late {
                break "timeout";
            }
            let change = async {
                while !follower.next().await?.iter().any(|event| matters(&event.kind)) {}
                Ok::<_, Error>(())
            };
            is_late = tokio::time::timeout_at(deadline, change).await.ok().transpose()?.is_none();
            session = host.session(&id).await?;
        };
        let Turn { status, reply, error, .. } = find_turn(&session, Some(number))?;
        let turn = json!({"number": number, "status": status, "reply": reply, "error": error});
        Ok(json!({"outcome": outcome, "turn": turn, "session": summary(&session)}))
    }
}

fn find_turn(session: &Session, number: Option<u32>) -> Result<&Turn> {
    let mut turns = session.turns.iter().flatten();
    turns
        .rfind(|turn| number.is_none_or(|number| number == turn.number))
        .ok_or_else(|| Error::new(Code::NotFound, format!("`{}` has no such turn", session.name)))
}

fn matters(kind: &EventKind) -> bool {
    matches!(
        kind,
        EventKind::TurnEnded { .. }
            | EventKind::ApprovalRequested(_)
            | EventKind::QuestionAsked(_)
            | EventKind::TurnQueued
            | EventKind::Notice { .. }
    )
}

/// End every process of a session and of the sessions that it started. Its files and conversation
/// stay, and send_message resumes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StopSession {
    /// Its name or id.
    session: String,
}

impl Tool for StopSession {
    const NAME: &str = "stop_session";
    const ACTION: Action = Action::StopSession;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let id = asker.session(Self::ACTION, &self.session).await?;
        asker.app.host.stop(&id).await?;
        Ok(summary(&asker.app.host.session(&id).await?))
    }
}

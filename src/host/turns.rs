//! Sending prompts, and steering the turns that they become.

use std::{path::PathBuf, sync::Arc};

use super::{Host, secrets::secrets_of, unexpected};
use crate::{
    control::{Claim, Input, Lock, Reason},
    lifecycle::{Reply, Request, Submission},
    model::{
        Code, Environment, Error, Extras, NewTurn, Prompt, Result, SessionId, Settings, Time, Turn,
        node::ResolveDirectory,
    },
};

impl Host {
    /// Queues a turn, and returns it once it is accepted: from then on it survives any crash.
    pub async fn send(&self, id: &SessionId, turn: NewTurn) -> Result<Turn> {
        self.submit(id, turn, Submission::default()).await
    }

    /// As [`send`](Self::send), but returns only once the agent has the prompt. If the turn fails
    /// before that, this fails with its error.
    pub async fn deliver(&self, id: &SessionId, turn: NewTurn) -> Result<Turn> {
        let number = self
            .submit(id, turn, Submission { await_delivery: true, ..Submission::default() })
            .await?
            .number;
        // A repeated key gives the first turn, which may not have got that far.
        let turn =
            self.wait_until(id, number, |turn| turn.delivered || turn.status.has_ended()).await?;
        if turn.delivered {
            return Ok(turn);
        }
        Err(turn.error.unwrap_or_else(Error::cancelled_before_delivery))
    }

    /// `how` has the options that only Hostler itself can set.
    pub(super) async fn submit(
        &self,
        id: &SessionId,
        turn: NewTurn,
        how: Submission,
    ) -> Result<Turn> {
        turn.check()?;
        let NewTurn {
            prompt,
            key,
            overlay,
            approve,
            model,
            mode,
            settings,
            add_dirs,
            instructions,
            timeout,
            interrupt,
            steer,
            fresh,
            environment,
            env,
            mcp_servers,
            goal,
            budget,
        } = turn;
        let prompt = Arc::new(prompt);
        if let Some(first) = self.repeated(id, key.as_deref(), &prompt).await? {
            return Ok(first);
        }
        let host = self.offering(&secrets_of(environment, env, mcp_servers));
        let settings = Settings::chosen(mode, model, settings);
        let extras = self.extras_of(id, add_dirs, instructions).await?;
        host.check_budget_fits(id, budget).await?;
        let goal = match goal {
            Some(goal) => Some(host.check_goal_fits(id, &goal, budget).await?),
            None => None,
        };
        let submission = Submission {
            prompt: prompt.clone(),
            key: key.clone(),
            overlay,
            approve,
            settings,
            extras,
            timeout,
            interrupt,
            steer,
            fresh,
            goal,
            budget,
            ..how
        };
        match host.request_turn(id, Request::Send(Box::new(submission))).await {
            // A request with the same key may have been accepted meanwhile.
            Err(error)
                if matches!(
                    error.code,
                    Code::KeyConflict | Code::SessionActive | Code::QueueFull
                ) =>
            {
                self.repeated(id, key.as_deref(), &prompt).await?.ok_or(error)
            }
            result => result,
        }
    }

    /// Fails unless each of the `directories` exists. Those on another node are taken as they are.
    pub(super) async fn extras(
        &self,
        is_here: bool,
        directories: Vec<PathBuf>,
        instructions: Option<String>,
    ) -> Result<Extras> {
        if !is_here {
            return Ok(Extras { directories, instructions });
        }
        let mut extras = Extras { directories: Vec::new(), instructions };
        for path in directories {
            extras.directories.push(self.call(ResolveDirectory { path }).await?);
        }
        Ok(extras)
    }

    pub(super) async fn extras_of(
        &self,
        id: &SessionId,
        directories: Vec<PathBuf>,
        instructions: Option<String>,
    ) -> Result<Extras> {
        let is_here =
            directories.is_empty() || self.shared.store.header(id).await?.workspace.node.is_none();
        self.extras(is_here, directories, instructions).await
    }

    /// The agent need not be installed here unless the session `is_here` too.
    pub(super) async fn choose_agent(
        &self,
        name: Option<&str>,
        env: &Environment,
        is_here: bool,
    ) -> Result<String> {
        match is_here {
            true => self.shared.preparer.choose_agent(name, env).await,
            false => self.shared.preparer.choose_agent_for_node(name, env).await,
        }
    }

    pub(super) async fn repeated(
        &self,
        id: &SessionId,
        key: Option<&str>,
        prompt: &Prompt,
    ) -> Result<Option<Turn>> {
        let Some(key) = key else { return Ok(None) };
        match self.shared.store.turn_with_key(id, key).await? {
            Some((turn, first)) if first != *prompt => {
                let message =
                    format!("the key was used for turn {}, with another prompt", turn.number);
                Err(Error::new(Code::KeyConflict, message)
                    .with_hint("use a new key for a new prompt"))
            }
            found => Ok(found.map(|(turn, _)| Turn { repeated: true, ..turn })),
        }
    }

    async fn request_turn(&self, id: &SessionId, request: Request) -> Result<Turn> {
        match self.request(id, request).await? {
            Reply::Turn(number) => self.turn(id, number).await,
            other => Err(unexpected(&other)),
        }
    }

    /// One turn.
    pub async fn turn(&self, id: &SessionId, number: u32) -> Result<Turn> {
        self.shared.store.turn(id, number).await
    }

    /// Starts a draft, and returns its first turn. With `await_delivery` it returns only once the
    /// agent has the prompt. A stop that is in flight, or comes first, is `session_not_admitted`.
    pub async fn start(&self, id: &SessionId, await_delivery: bool) -> Result<Turn> {
        self.request_turn(id, Request::Start { await_delivery }).await
    }

    /// After a failed or interrupted turn, has the agent carry on with its prompt, as a new turn
    /// ahead of the queue.
    pub async fn retry(&self, id: &SessionId) -> Result<Turn> {
        self.request_turn(id, Request::Retry { at: None }).await
    }

    /// Keeps the queue paused until `at`, and then retries.
    pub async fn retry_at(&self, id: &SessionId, at: Time) -> Result<()> {
        self.request(id, Request::Retry { at: Some(at) }).await.map(drop)
    }

    /// Asks the agent to end the turn in progress, or withdraws the queued `turn`. The run is
    /// kept unless the agent does not heed it. It returns without waiting for the turn's end.
    pub async fn cancel(&self, id: &SessionId, turn: Option<u32>) -> Result<()> {
        self.shared.request(id, Request::Cancel { turn }).await?;
        // With no turn named, that includes a merge or a push.
        if turn.is_none() {
            self.shared
                .ask_control(|waiter| Input::Stop(waiter, id.clone(), Reason::Cancel))
                .await?;
        }
        Ok(())
    }

    /// Goes on in the same workspace with another agent, which gets a recap with its first prompt.
    /// A paused queue is released.
    pub async fn hand_off(&self, id: &SessionId, agent: &str) -> Result<()> {
        let env = self.environment_of(id).await;
        let is_here = self.shared.store.header(id).await?.workspace.node.is_none();
        let agent = self.choose_agent(Some(agent), &env, is_here).await?;
        let goal = self.shared.store.snapshot(id).await?.session.goal;
        if goal.is_some_and(|goal| goal.shown.is_running() || goal.shown.needs_person()) {
            let hint = format!("`hostler cancel {id}` ends the goal");
            self.check_can_pursue(&agent).await.map_err(|error| error.with_hint(hint))?;
        }
        self.request(id, Request::Handoff { agent }).await.map(drop)
    }

    /// Raises or lifts the fence behind which the session's history can be rewritten. While it
    /// stands, across restarts too, prompts are refused with `edit_retry_in_progress`.
    pub async fn fence_history(&self, id: &SessionId, fenced: bool) -> Result<()> {
        // The lock is refused during a rewind, which has a fence of its own.
        let _lease = self.shared.acquire(Claim::Lock(Lock::Session(id.clone())), false).await?;
        self.shared.request(id, Request::Fence(fenced)).await.map(drop)
    }
}

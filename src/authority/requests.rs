//! What a run can ask for. Its requests reach the host only through these types.
//!
//! The conversions name every field, with no `..`, so a field that is added to `NewSession` or
//! `NewTurn` does not compile until it is dropped here, or is copied and given a rule in `runs`.
//!
//! A run's whole `environment` and its `mcp_servers` are dropped and not refused: the command line
//! and editors send them unasked, and they hold what was lent to that run.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use crate::model::{
    ApprovalPolicy, Budget, Context, Environment, Fork, NewGoal, NewSession, NewTurn, Overlay,
    Prompt, SessionId,
};

/// The part of a [`NewSession`] that a run can ask for.
#[derive(Clone, Debug)]
pub struct ChildRequest {
    pub(crate) agent: Option<String>,
    pub(crate) cwd: PathBuf,
    pub(crate) worktree: Option<bool>,
    pub(crate) node: Option<String>,
    pub(crate) sandbox: Option<bool>,
    pub(crate) allow_hosts: Vec<String>,
    pub(crate) prompt: Option<Prompt>,
    pub(crate) name: Option<String>,
    pub(crate) context: Context,
    pub(crate) approve: Option<ApprovalPolicy>,
    pub(crate) key: Option<String>,
    pub(crate) draft: bool,
    pub(crate) follow_up: Option<SessionId>,
    pub(crate) workspace: Option<SessionId>,
    pub(crate) fork: Option<Fork>,
    pub(crate) needs: Vec<SessionId>,
    pub(crate) base: Option<String>,
    /// It names a target, an issue or a pull request, which no run may.
    pub(crate) uses_remote: bool,
    pub(crate) branch: Option<String>,
    pub(crate) dir: Option<PathBuf>,
    pub(crate) include_changes: bool,
    pub(crate) auto_commit: Option<bool>,
    pub(crate) overlay: Option<Overlay>,
    pub(crate) model: Option<String>,
    pub(crate) mode: Option<String>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) add_dirs: Vec<PathBuf>,
    pub(crate) instructions: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) env: Environment,
    pub(crate) goal: Option<NewGoal>,
    pub(crate) budget: Budget,
}

impl From<NewSession> for ChildRequest {
    fn from(request: NewSession) -> Self {
        let NewSession {
            agent,
            cwd,
            worktree,
            node,
            sandbox,
            allow_hosts,
            prompt,
            name,
            context,
            approve,
            key,
            draft,
            follow_up,
            workspace,
            fork,
            needs,
            target,
            issue,
            pull_request,
            accept: _,
            base,
            branch,
            dir,
            include_changes,
            auto_commit,
            overlay,
            model,
            mode,
            settings,
            add_dirs,
            instructions,
            timeout,
            env,
            goal,
            budget,
            environment: _,
        } = request;
        Self {
            uses_remote: target.or(issue).or(pull_request).is_some(),
            agent,
            cwd,
            worktree,
            node,
            sandbox,
            allow_hosts,
            prompt,
            name,
            context,
            approve,
            key,
            draft,
            follow_up,
            workspace,
            fork,
            needs,
            base,
            branch,
            dir,
            include_changes,
            auto_commit,
            overlay,
            model,
            mode,
            settings,
            add_dirs,
            instructions,
            timeout,
            env,
            goal,
            budget,
        }
    }
}

impl From<ChildRequest> for NewSession {
    fn from(request: ChildRequest) -> Self {
        let ChildRequest {
            uses_remote: _,
            agent,
            cwd,
            worktree,
            node,
            sandbox,
            allow_hosts,
            prompt,
            name,
            context,
            approve,
            key,
            draft,
            follow_up,
            workspace,
            fork,
            needs,
            base,
            branch,
            dir,
            include_changes,
            auto_commit,
            overlay,
            model,
            mode,
            settings,
            add_dirs,
            instructions,
            timeout,
            env,
            goal,
            budget,
        } = request;
        Self {
            agent,
            cwd,
            worktree,
            node,
            sandbox,
            allow_hosts,
            prompt,
            name,
            context,
            approve,
            key,
            draft,
            follow_up,
            workspace,
            fork,
            needs,
            base,
            branch,
            dir,
            include_changes,
            auto_commit,
            overlay,
            model,
            mode,
            settings,
            add_dirs,
            instructions,
            timeout,
            env,
            goal,
            budget,
            ..Self::default()
        }
    }
}

impl ChildRequest {
    /// The session whose workspace or files the child gets. With one, `cwd` is not used.
    pub(crate) fn source(&self) -> Option<&SessionId> {
        let forked = self.fork.as_ref().map(|fork| &fork.session);
        self.follow_up.as_ref().or(self.workspace.as_ref()).or(forked)
    }

    /// Every session that it names.
    pub(crate) fn named_sessions(&self) -> impl Iterator<Item = &SessionId> {
        let forked = self.fork.as_ref().map(|fork| &fork.session);
        self.follow_up.iter().chain(&self.workspace).chain(forked).chain(&self.needs)
    }
}

/// The part of a [`NewTurn`] that a run can ask for.
#[derive(Clone, Debug)]
pub struct TurnRequest {
    pub(crate) prompt: Prompt,
    pub(crate) key: Option<String>,
    pub(crate) overlay: Option<Overlay>,
    pub(crate) approve: Option<ApprovalPolicy>,
    pub(crate) model: Option<String>,
    pub(crate) mode: Option<String>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) add_dirs: Vec<PathBuf>,
    pub(crate) instructions: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) interrupt: bool,
    pub(crate) steer: bool,
    pub(crate) fresh: bool,
    pub(crate) env: Environment,
    pub(crate) goal: Option<NewGoal>,
    pub(crate) budget: Budget,
}

impl From<NewTurn> for TurnRequest {
    fn from(request: NewTurn) -> Self {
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
            env,
            goal,
            budget,
            environment: _,
            mcp_servers: _,
        } = request;
        Self {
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
            env,
            goal,
            budget,
        }
    }
}

impl From<TurnRequest> for NewTurn {
    fn from(request: TurnRequest) -> Self {
        let TurnRequest {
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
            env,
            goal,
            budget,
        } = request;
        Self {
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
            env,
            goal,
            budget,
            ..Self::default()
        }
    }
}

//! Syncing, describing and publishing a session's work.

use super::{Host, Operations};
use crate::{
    control::{
        Input, Kind, Order, Subject, Until,
        operations::{self, Publish, Settle, Syncing},
    },
    model::{
        Code, Describe, Description, Environment, Error, OpenPullRequest, Operation, PullRequest,
        Repo, Result, SessionId, SettleComments, SyncSessions, Synced, check_text, check_words,
        limits,
    },
};

impl Operations<'_> {
    /// Starts a sync, and returns it once it is on record: from then on it survives any crash.
    pub async fn start_sync(self, how: SyncSessions) -> Result<Operation> {
        self.sync_until(how, Until::Recorded).await
    }

    /// As [`start_sync`](Self::start_sync), for [`Host::describe`].
    pub async fn start_describe(self, id: &SessionId, how: Describe) -> Result<Operation> {
        self.describe_until(id, how, Until::Recorded).await
    }

    /// As [`start_sync`](Self::start_sync), for [`Host::open_pull_request`].
    pub async fn start_pull_request(
        self,
        id: &SessionId,
        how: OpenPullRequest,
    ) -> Result<Operation> {
        self.publish_until(id, how, Until::Recorded).await
    }

    async fn sync_until(self, how: SyncSessions, until: Until) -> Result<Operation> {
        if how.sessions.is_empty() || how.sessions.len() > limits::SESSIONS_NAMED {
            return Err(Error::invalid(format!("name 1 to {} sessions", limits::SESSIONS_NAMED)));
        } else if how.undo && (how.fix || how.strategy.is_some()) {
            return Err(Error::invalid("an undo takes no `fix` and no `strategy`"));
        }
        let mut sessions = Vec::new();
        for id in &how.sessions {
            sessions.push(self.0.worktree_subject(id).await?);
        }
        self.begin(Syncing::new(&how, sessions).into(), how.key, how.environment, until).await
    }

    async fn describe_until(
        self,
        id: &SessionId,
        how: Describe,
        until: Until,
    ) -> Result<Operation> {
        check_text(how.title.as_deref(), how.body.as_deref())?;
        let describe = operations::Describe::new(self.0.worktree_subject(id).await?, (&how).into());
        self.begin(describe.into(), how.key, how.environment, until).await
    }

    async fn publish_until(
        self,
        id: &SessionId,
        how: OpenPullRequest,
        until: Until,
    ) -> Result<Operation> {
        check_text(how.title.as_deref(), how.body.as_deref())?;
        check_words([("base", &how.into), ("remote", &how.remote)])?;
        if how.max_rounds.is_some() && !how.watch && how.merge.is_none() {
            return Err(Error::invalid("`max_rounds` is for a watch"));
        }
        let publish = Publish::new(self.0.worktree_subject(id).await?, &how);
        self.begin(publish.into(), how.key, how.environment, until).await
    }

    async fn begin(
        self,
        kind: Kind,
        key: Option<String>,
        environment: Option<Environment>,
        until: Until,
    ) -> Result<Operation> {
        check_words([("key", &key)])?;
        let order =
            Box::new(Order { kind, key, secrets: self.0.with_environment(environment)?.offered });
        self.ask(|waiter| Input::Start(waiter, order, until)).await
    }
}

impl Host {
    /// Fetches, and brings each session up to date with its own remote branch and with its target.
    /// It returns a result for each.
    pub async fn sync(&self, how: SyncSessions) -> Result<Vec<Synced>> {
        Ok(self.operations().sync_until(how, Until::Ended).await?.synced)
    }

    /// Gives the session's work a title and a description: the caller's, or else its agent's.
    pub async fn describe(&self, id: &SessionId, how: Describe) -> Result<Description> {
        let ended = self.operations().describe_until(id, how, Until::Ended).await?;
        self.outcome(id, ended, |repo| repo.description).await
    }

    /// Pushes the session's branch, and opens or updates its one pull request.
    pub async fn open_pull_request(
        &self,
        id: &SessionId,
        how: OpenPullRequest,
    ) -> Result<PullRequest> {
        let ended = self.operations().publish_until(id, how, Until::Ended).await?;
        self.outcome(id, ended, |repo| repo.pull_request).await
    }

    /// Gives held comments to the session's agent, or drops them.
    pub async fn settle_comments(&self, id: &SessionId, how: SettleComments) -> Result<()> {
        if how.accept.iter().any(|id| how.dismiss.contains(id)) {
            return Err(Error::invalid("a comment cannot be both accepted and dismissed"));
        }
        self.shared
            .run_operation(Settle::new(self.worktree_subject(id).await?, how))
            .await
            .map(drop)
    }

    async fn worktree_subject(&self, id: &SessionId) -> Result<Subject> {
        let header = self.shared.store.header(id).await?;
        header.workspace.own_worktree().map(|_| Subject::from(&header))
    }

    /// What an operation has left in the session's record, or its error.
    async fn outcome<T>(
        &self,
        id: &SessionId,
        ended: Operation,
        part: fn(Repo) -> Option<T>,
    ) -> Result<T> {
        ended.error.map_or(Ok(()), Err)?;
        let found = self.shared.store.header(id).await?.workspace.repos.into_iter().find_map(part);
        found.ok_or_else(|| {
            Error::new(Code::InvalidState, "the work was merged or retracted meanwhile")
        })
    }
}

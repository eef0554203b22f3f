//! Starting operations, waiting for them and cancelling them.

use std::time::Duration;

use super::{Host, secrets::secrets_of};
use crate::{
    control::{
        Input, Order, Output, Subject, Until, Waiter,
        operations::{self, Fate, Prune, Replacement, Restore, Shelve},
    },
    model::{
        Check, Code, Error, ListSessions, Merge, Merged, NewTurn, Operation, OperationId, Push,
        Pushed, Result, Rewind, Rewound, Session, SessionId, Settings, Shelf, Shelved, Turn,
        check_words, limits,
        node::{ListIgnored, ReadSettings},
    },
    os,
};

/// The operations of a host: those in progress, and the latest that have ended.
#[derive(Clone, Copy)]
pub struct Operations<'a>(pub(super) &'a Host);

impl Operations<'_> {
    /// Those in progress, oldest first.
    pub fn running(self) -> Vec<Operation> {
        self.0.shared.control.read(|coordinator| coordinator.list(false))
    }

    /// The latest that have ended, and then those in progress.
    pub fn all(self) -> Vec<Operation> {
        self.0.shared.control.read(|coordinator| coordinator.list(true))
    }

    /// The one whose id `reference` is, or is the start of.
    pub fn get(self, reference: &str) -> Result<Operation> {
        self.0.shared.control.read(|coordinator| coordinator.find(reference))
    }

    /// Returns it once it has ended. It fails if a step keeps failing; the operation then goes on.
    pub async fn wait(self, id: &OperationId) -> Result<Operation> {
        self.ask(|waiter| Input::Watch(waiter, id.clone())).await
    }

    /// Cancels it, and returns it once it has ended and its processes are gone. What is past its
    /// point of no return is finished, so it may yet succeed. One that keeps failing is given up.
    pub async fn cancel(self, id: &OperationId) -> Result<Operation> {
        self.ask(|waiter| Input::Cancel(waiter, id.clone())).await
    }

    /// Starts a merge, and returns it once it is on record: from then on it survives any crash.
    /// One that is refused at once, as during a turn, is returned as failed and leaves no record.
    pub async fn start_merge(self, how: Merge) -> Result<Operation> {
        self.merge_until(how, false, Until::Recorded).await
    }

    /// As [`start_merge`](Self::start_merge), for a check.
    pub async fn start_check(self, how: Check) -> Result<Operation> {
        self.merge_until(how.into(), true, Until::Recorded).await
    }

    async fn merge_until(self, how: Merge, is_check: bool, until: Until) -> Result<Operation> {
        check_merge(&how, is_check)?;
        let host = self.0.with_environment(how.environment.clone())?;
        let mut sessions = Vec::new();
        for id in &how.sessions {
            let header = host.shared.store.header(id).await?;
            let checkout = header.workspace.own_worktree()?;
            host.call(ReadSettings { project: checkout.repository }).await?;
            sessions.push((Subject::from(&header), checkout.target));
        }
        let merge = operations::Merge::new(&how, sessions);
        let kind = if is_check { merge.into_check() } else { merge }.into();
        let order = Box::new(Order { kind, key: how.key, secrets: host.offered });
        self.ask(|waiter| Input::Start(waiter, order, until)).await
    }

    pub(super) async fn ask(self, input: impl FnOnce(Waiter) -> Input) -> Result<Operation> {
        let operation = match self.0.shared.ask_control(input).await? {
            Output::Operation(operation) => *operation,
            other => return Err(other.unexpected()),
        };
        // So that the caller's next read shows the sessions that a merge has unblocked.
        let has_moved = !operation.merged.is_empty() || !operation.synced.is_empty();
        if let Some(placement) =
            operation.placement.as_ref().filter(|_| has_moved && operation.ended_at.is_some())
        {
            self.0.shared.settle_after_change(placement).await;
        }
        Ok(operation)
    }
}

impl Host {
    /// The jobs of several steps, such as merges.
    pub fn operations(&self) -> Operations<'_> {
        Operations(self)
    }

    /// Lands sessions one at a time, and ends at the first that cannot land unless it is to keep
    /// going. It returns a result for each. It fails if it could not be started, or if the host goes away meanwhile.
    pub async fn merge(&self, how: Merge) -> Result<Vec<Merged>> {
        Ok(self.operations().merge_until(how, false, Until::Ended).await?.merged)
    }

    /// Runs the repository's check on each session merged with its target, stores the outcome, and
    /// lands nothing. A later merge of a tree that passed does not run the check again.
    pub async fn check(&self, how: Check) -> Result<Vec<Merged>> {
        Ok(self.operations().merge_until(how.into(), true, Until::Ended).await?.merged)
    }

    async fn subject(&self, id: &SessionId) -> Result<Subject> {
        Ok(Subject::from(&self.shared.store.header(id).await?))
    }

    fn run(
        &self,
        kind: impl Into<operations::Kind>,
        key: Option<String>,
    ) -> super::control::Pending {
        self.shared.run_operation(Order { kind: kind.into(), key, secrets: self.offered.clone() })
    }

    /// Pushes the session's branch to `remote`, or to the usual one. With `force` it replaces the
    /// remote's branch, unless someone else has pushed to that.
    pub async fn push(&self, id: &SessionId, remote: Option<&str>, force: bool) -> Result<Pushed> {
        let remote = remote.map(str::to_owned);
        self.push_with(id, Push { remote, force, allow: Vec::new() }).await
    }

    /// As [`push`](Self::push), with every option.
    pub async fn push_with(&self, id: &SessionId, how: Push) -> Result<Pushed> {
        match self.run(operations::Push::new(self.subject(id).await?, how), None).await? {
            Output::Pushed(pushed) => Ok(pushed),
            other => Err(other.unexpected()),
        }
    }

    /// Retracts turns, puts the files back as they were before them, and sends a prompt in their
    /// place. The agent goes on in a new conversation, with a recap of the turns that stand.
    pub async fn rewind(&self, id: &SessionId, how: Rewind) -> Result<Rewound> {
        how.send.iter().try_for_each(NewTurn::check)?;
        let (mut host, mut key, mut replacement) = (self.clone(), None, None);
        if let Some(send) = how.send {
            if send.goal.is_some() || !send.budget.is_empty() {
                return Err(Error::invalid("a rewind's prompt takes no goal and no budget"));
            } else if send.overlay.is_some() {
                return Err(Error::invalid(
                    "a rewind must survive a crash, which an overlay cannot",
                ));
            }
            if let Some(first) = self.repeated(id, send.key.as_deref(), &send.prompt).await? {
                return self.rewind_that_sent(id, first).await;
            }
            host = self.offering(&secrets_of(send.environment, send.env, send.mcp_servers));
            key.clone_from(&send.key);
            replacement = Some(Replacement {
                prompt: send.prompt,
                key: send.key.map_or_else(
                    || os::random_hex(4).map(|random| format!("rewind-{random}")),
                    Ok,
                )?,
                approve: send.approve,
                settings: Settings::chosen(send.mode, send.model, send.settings),
                extras: self.extras_of(id, send.add_dirs, send.instructions).await?,
                timeout: send.timeout,
            });
        }
        let rewind =
            operations::Rewind::new(self.subject(id).await?, how.turn, how.keep_files, replacement);
        match host.run(rewind, key).await? {
            Output::Rewound(rewound) => Ok(*rewound),
            other => Err(other.unexpected()),
        }
    }

    /// The answer to a repeated request.
    async fn rewind_that_sent(&self, id: &SessionId, turn: Turn) -> Result<Rewound> {
        Ok(operations::Rewind::result_for(&self.shared.store.session(id).await?, turn))
    }

    /// Stops a session and archives it. If it is the last in its worktree, all of the work there is
    /// kept in a git ref and the directory is deleted, with its ignored files.
    pub async fn archive(&self, id: &SessionId) -> Result<Shelved> {
        self.shelve(id, Fate::Archive).await
    }

    /// As [`archive`](Self::archive), and deletes its branch and hides it. It can be restored until
    /// it is pruned. Unmerged work is refused without `force`. The user's own directory is never touched.
    pub async fn remove(&self, id: &SessionId, force: bool) -> Result<Shelved> {
        self.shelve(id, Fate::Remove { force }).await
    }

    async fn shelve(&self, id: &SessionId, fate: Fate) -> Result<Shelved> {
        let subject = self.subject(id).await?;
        let placement = subject.placement.clone();
        let output = self.run(Shelve::new(subject, fate), None).await?;
        // Sessions that need this one must learn that it has landed before a prune deletes it.
        self.shared.settle_after_change(&placement).await;
        match output {
            Output::Shelved(shelved) => Ok(shelved),
            other => Err(other.unexpected()),
        }
    }

    /// What archiving or removing the session would delete for good. It changes nothing.
    pub async fn would_shelve(&self, id: &SessionId) -> Result<Shelved> {
        let header = self.shared.store.header(id).await?;
        let users = ListSessions {
            workspace: Some(header.workspace.id.clone()),
            ..ListSessions::default()
        };
        let mut ignored = Vec::new();
        if let Ok(checkout) = header.workspace.own_worktree()
            && self.shared.every(users).await?.iter().all(|user| user.id == *id)
        {
            ignored = self.call_for(id, ListIgnored { checkout }).await?;
        }
        Ok(Shelved { session: header.id, name: header.name, kept: None, ignored, left: None })
    }

    /// Brings an archived or removed session back, with its worktree at the same path. If its name
    /// has been taken meanwhile, it gets a number. For a current session, it repairs a worktree that
    /// is damaged.
    pub async fn restore(&self, id: &SessionId) -> Result<Session> {
        let query =
            ListSessions { id: Some(id.clone()), shelf: Shelf::Any, ..ListSessions::default() };
        let found = self.shared.store.sessions(&query).await?.items.pop();
        let session =
            found.ok_or_else(|| Error::new(Code::NotFound, format!("there is no session {id}")))?;
        self.run(Restore::new(Subject::from(&session)), None).await?;
        self.session(id).await
    }

    /// Deletes removed sessions for good, with their history and the refs that keep their work:
    /// those of one `placement`, or all. Returns them.
    ///
    /// A session that was removed without `force` is spared if its work is no longer merged. The
    /// others are deleted, and the result is `unmerged_work`.
    pub async fn prune(
        &self,
        placement: Option<String>,
        older_than: Duration,
    ) -> Result<Vec<Session>> {
        self.run_prune(Prune::new(placement, older_than, false)).await
    }

    /// As [`prune`](Self::prune), and spares nothing.
    pub async fn force_prune(
        &self,
        placement: Option<String>,
        older_than: Duration,
    ) -> Result<Vec<Session>> {
        self.run_prune(Prune::new(placement, older_than, true)).await
    }

    async fn run_prune(&self, prune: Prune) -> Result<Vec<Session>> {
        match self.run(prune, None).await? {
            Output::Pruned(pruned) => Ok(pruned),
            other => Err(other.unexpected()),
        }
    }
}

fn check_merge(how: &Merge, is_check: bool) -> Result<()> {
    check_words([("target", &how.into), ("key", &how.key)])?;
    match &how.message {
        _ if how.sessions.is_empty() || how.sessions.len() > limits::SESSIONS_NAMED => {
            Err(Error::invalid(format!("name 1 to {} sessions", limits::SESSIONS_NAMED)))
        }
        _ if (how.fix || how.describe) && how.dry_run && !is_check => {
            Err(Error::invalid("a dry run changes nothing, so it cannot fix or describe"))
        }
        _ if how.together && how.describe => {
            Err(Error::invalid("sessions that are merged together cannot be described first"))
        }
        Some(message) if message.len() > limits::MESSAGE_BYTES => {
            Err(Error::too_large("the message", message.len(), limits::MESSAGE_BYTES))
        }
        Some(message) if message.trim().is_empty() || message.contains('\0') => {
            Err(Error::invalid("the message is empty, or has a NUL character"))
        }
        _ => Ok(()),
    }
}

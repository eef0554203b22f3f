//! Starting, replacing, inspecting and ending runs.

use std::{panic::AssertUnwindSafe, time::Duration};

use super::{Host, Shared, control::Lease, log_failure, unexpected};
use crate::{
    control::{Claim, Input, Mode, Reason},
    driver::{NodeDriver, Terminal},
    lifecycle::{Reply, Request},
    model::{
        Cleanup, Code, Ensured, Error, ListSessions, Process, Reprepare, Result, Runtime, SessionId,
    },
    os::tasks::Boxed,
};

/// Keeps a workspace free of runs. Launches wait until the last of these is dropped.
pub struct Disconnected {
    /// It is only ever dropped, so a panic cannot leave it half changed.
    _lease: AssertUnwindSafe<Lease>,
}

impl Host {
    /// Makes the session live without a prompt.
    pub async fn ensure(&self, id: &SessionId) -> Result<Ensured> {
        self.request_run(id, Request::Ensure).await
    }

    /// Replaces an idle run with a newly prepared one, for the same conversation.
    pub async fn reprepare(&self, id: &SessionId, how: Reprepare) -> Result<Ensured> {
        let swap = how.checked_swap()?.map(Box::new);
        self.with_environment(how.environment)?
            .request_run(id, Request::Reprepare { overlay: how.overlay, swap })
            .await
    }

    /// Holds the queue, waits for the turn in progress, and replaces the run with the agent's own
    /// terminal interface on the same conversation. When that ends the queue moves again, and the
    /// next run adds what was said there to the transcript.
    pub async fn take_over(&self, id: &SessionId) -> Result<Ensured> {
        self.request_run(id, Request::Takeover).await
    }

    /// A window on the terminal of the session's run.
    pub async fn terminal(&self, id: &SessionId) -> Result<Terminal> {
        let mut changes = self.changes();
        let mut runtime = None;
        // A run that is starting, or being adopted, has its terminal in a moment.
        while let Some(run) = self.shared.store.snapshot(id).await?.run
            && *runtime.insert(run.run.runtime) == Runtime::Pty
        {
            match self.shared.driver.terminal(id).or_else(|| self.shared.node_driver.terminal(id)) {
                Some(terminal) => return Ok(terminal),
                None if run.run.cleanup != Cleanup::Active => break,
                None => drop(
                    tokio::time::timeout(Duration::from_millis(50), changes.next())
                        .await
                        .unwrap_or(Ok(Vec::new()))?,
                ),
            }
        }
        Err(match runtime {
            Some(Runtime::Acp) => Error::new(
                Code::InvalidState,
                "the session's agent speaks ACP, and has no terminal",
            )
            .with_hint(
                "`hostler logs -f` follows it, and `hostler takeover` opens its own interface",
            ),
            _ => Error::new(Code::InvalidState, "the session has no terminal that is running"),
        })
    }

    async fn request_run(&self, id: &SessionId, request: Request) -> Result<Ensured> {
        match self.request(id, request).await? {
            Reply::Live(run) => Ok(run),
            other => Err(unexpected(&other)),
        }
    }

    /// Ends the session's run and withdraws its turns, and does the same for its children. It
    /// returns once every process is gone and that is on record.
    ///
    /// It cancels the session's set-up, merge or push too. The commit of a turn that has ended gets
    /// `close_grace` from its start to finish, and is then ended with its hooks.
    pub async fn stop(&self, id: &SessionId) -> Result<()> {
        self.stop_family(id, Reason::Stop).await
    }

    /// The parent is told first: with its credential dead, it can start no more children.
    pub(super) fn stop_family(&self, id: &SessionId, reason: Reason) -> Boxed<'static, Result<()>> {
        let operations_ended =
            self.shared.ask_control(|waiter| Input::Stop(waiter, id.clone(), reason));
        let stopped = self.shared.request(
            id,
            if reason == Reason::Removal { Request::BeginRemoval } else { Request::Stop },
        );
        let (host, id) = (self.clone(), id.clone());
        Box::pin(self.shared.uncancellable(async move {
            let query = ListSessions { parent: Some(id.clone()), ..ListSessions::default() };
            let (mut told, mut stopping) = (Vec::new(), Vec::new());
            let mut stop_children = async || -> Result<()> {
                for child in host.shared.every(query.clone()).await? {
                    if !told.contains(&child.id) {
                        stopping.push(host.stop_family(&child.id, Reason::Stop));
                        told.push(child.id);
                    }
                }
                Ok(())
            };
            log_failure("list the session's children", stop_children().await);
            let mut outcome = stopped.await.map(drop);
            // Again, for a child whose creation was in flight.
            outcome = outcome.and(stop_children().await);
            let launch_ended =
                host.shared.ask_control(|waiter| Input::Stop(waiter, id, Reason::LaunchEnded));
            outcome = outcome.and(operations_ended.await.and(launch_ended.await).map(drop));
            for child in stopping {
                match child.await {
                    Err(error) if error.code != Code::NotFound => outcome = outcome.and(Err(error)),
                    _ => {}
                }
            }
            outcome
        }))
    }

    /// Keeps new launches out of the workspace with this id, lets those inside finish, and closes
    /// its runs. Conversations and history are kept, and no prompt is sent again.
    pub async fn disconnect(&self, workspace: &str) -> Result<Disconnected> {
        let claim = |mode| Claim::Workspace(workspace.to_owned(), mode);
        let lease = self.shared.acquire(claim(Mode::Disconnect), true).await?;
        let users =
            ListSessions { workspace: Some(workspace.to_owned()), ..ListSessions::default() };
        let users = self.shared.every(users).await?;
        let release = |user: &crate::model::Session| {
            self.shared.request(&user.id, Request::Release { run: None })
        };
        for released in users.iter().map(release).collect::<Vec<_>>() {
            match released.await {
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => {}
            }
        }
        // A second claim waits for the checkpoints of the turns that this has ended.
        drop(self.shared.acquire(claim(Mode::Disconnect), true).await?);
        Ok(Disconnected { _lease: AssertUnwindSafe(lease) })
    }

    /// Closes run number `run` without cancelling the session. A later run is not touched.
    pub async fn release(&self, id: &SessionId, run: u32) -> Result<()> {
        self.shared.request(id, Request::Release { run: Some(run) }).await.map(drop)
    }

    /// Does what a background cleanup would, now: closes run number `run` from its stored
    /// identity, or joins the attempt in progress. A failure is `runtime_cleanup_pending`.
    pub async fn clean_up(&self, id: &SessionId, run: u32) -> Result<()> {
        self.shared.request(id, Request::Cleanup { run }).await.map(drop)
    }

    /// Stops tracking the session's quarantined run, so that the session can run again. The run
    /// stays on record as quarantined; whatever is left of it is the caller's to end.
    pub async fn forget_quarantined_run(&self, id: &SessionId) -> Result<()> {
        self.shared.request(id, Request::Forget).await.map(drop)
    }

    /// The processes of the session's run, parents first. Arguments can hold secrets.
    pub async fn processes(&self, id: &SessionId, with_args: bool) -> Result<Vec<Process>> {
        match self.shared.store.snapshot(id).await?.run {
            Some(run) => self.shared.processes(&run.identity, with_args).await,
            None => Ok(Vec::new()),
        }
    }
}

impl Shared {
    pub(super) async fn processes(
        &self,
        identity: &serde_json::Value,
        with_args: bool,
    ) -> Result<Vec<Process>> {
        match NodeDriver::place_of(identity) {
            Some(_) => self.node_driver.processes(identity, with_args).await,
            None => self.driver.processes(identity, with_args).await,
        }
    }
}

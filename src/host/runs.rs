//! Starting, replacing, inspecting and ending runs.

use std::{pin::Pin, time::Duration};

use super::{Host, to_the_end, unexpected};
use crate::{
    driver::Terminal,
    lifecycle::{Reply, Request},
    model::{
        Cleanup, Code, Ensured, Environment, Error, ListSessions, Process, Reprepare, Result,
        Runtime, SessionId,
    },
};

impl Host {
    /// Makes the session live without a prompt.
    pub async fn ensure(&self, id: &SessionId) -> Result<Ensured> {
        self.request_run(id, Request::Ensure).await
    }

    /// Replaces an idle run with a newly prepared one, for the same conversation.
    pub async fn reprepare(&self, id: &SessionId, how: Reprepare) -> Result<Ensured> {
        let swap = how.checked_swap()?.map(Box::new);
        self.update_environment(id, how.environment, Environment::default());
        self.request_run(id, Request::Reprepare { overlay: how.overlay, swap }).await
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
            match self.shared.driver.terminal(id) {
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
        match self.shared.request(id, request).await? {
            Reply::Live(run) => Ok(run),
            other => Err(unexpected(&other)),
        }
    }

    /// Ends the session's run and withdraws its turns, and does the same for its children. It
    /// returns once every process is gone and that is on record.
    pub async fn stop(&self, id: &SessionId) -> Result<()> {
        self.stop_family(id, Request::Stop).await
    }

    /// The parent is told first: with its credential dead, it can start no more children.
    pub(super) fn stop_family(
        &self,
        id: &SessionId,
        request: Request,
    ) -> Pin<Box<dyn Future<Output = Result<()>> + Send>> {
        let stopped = self.shared.request(id, request);
        let (host, id) = (self.clone(), id.clone());
        Box::pin(to_the_end(async move {
            let query = ListSessions { parent: Some(id.clone()), ..ListSessions::default() };
            let mut told = Vec::new();
            let mut stopping = tokio::task::JoinSet::new();
            let mut tell_children = async || -> Result<()> {
                for child in host.all_sessions(query.clone()).await? {
                    if !told.contains(&child) {
                        stopping.spawn(host.stop_family(&child, Request::Stop));
                        told.push(child);
                    }
                }
                Ok(())
            };
            let (script, _) =
                tokio::join!(host.shared.scripts.end_job(id.as_str()), tell_children());
            // Again, for a child whose creation was in flight.
            let outcome = stopped.await.map(drop).and(script).and(tell_children().await);
            let children = stopping.join_all().await.into_iter().filter_map(Result::err);
            outcome.and(
                children.into_iter().find(|error| error.code != Code::NotFound).map_or(Ok(()), Err),
            )
        }))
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
            Some(run) => self.shared.driver.processes(&run.identity, with_args).await,
            None => Ok(Vec::new()),
        }
    }
}

//! The two ways in which a host releases its home.

use std::{sync::Arc, time::Duration};

use super::{Host, Shared, lock, log_failure};
use crate::{
    control::Input,
    lifecycle::Request,
    model::{
        Code, Error, Result, SessionId,
        node::{EndAll, NodeCall},
    },
    node::{CallContext, Node},
};

/// How long to wait for the tasks to end, on top of the time that a script may take to close.
const TASK_TIMEOUT: Duration = Duration::from_secs(5);

impl Shared {
    /// Ends the sessions' tasks where they stand, as a crash would, and interrupts the operations.
    pub(super) fn halt(self: &Arc<Self>) {
        self.registry.abandon();
        self.tell_control(Input::Halt);
        self.tasks.end();
    }

    async fn halt_and_wait(self: &Arc<Self>) {
        self.halt();
        let left = self.tasks.wait(self.config.close_grace + TASK_TIMEOUT).await;
        if left > 0 {
            tracing::error!("releasing the home while {left} tasks have not ended");
        }
    }

    fn release_home(&self) {
        lock(&self.home_lock).take();
        self.commit_signals.for_each(|signal| signal.send_replace(()));
        self.watchers.tell(None);
    }

    pub(super) fn has_released_home(&self) -> bool {
        lock(&self.home_lock).is_none()
    }
}

impl Host {
    /// Ends every run, script, git command and service, and then releases the home. Operations are
    /// cancelled, unless they are past their point of no return: the next host finishes those.
    /// Queued turns stay queued.
    ///
    /// An error is that of a run that could not be confirmed gone. The next host tries again.
    pub async fn shutdown(&self) -> Result<()> {
        let shared = &self.shared;
        drop(shared.ask_control(Input::Shutdown));
        let tell = |id: &SessionId| shared.request(id, Request::Shutdown);
        // A session that could not be loaded has a run and no task.
        let open_runs =
            log_failure("list the runs", shared.store.open_runs().await).unwrap_or_default();
        let is_first_call = !shared.registry.is_closed();
        let mut closing: Vec<_> =
            open_runs.iter().filter(|_| is_first_call).map(|(id, _)| tell(id)).collect();
        closing.extend(shared.registry.close(tell));
        let mut outcome = Ok(());
        for closed in closing {
            match closed.await {
                Err(error) if !matches!(error.code, Code::NotFound | Code::RunQuarantined) => {
                    outcome = outcome.and(Err(error));
                }
                _ => {}
            }
        }
        // Again, for the checkpoints of the turns that this has ended.
        if tokio::time::timeout(shared.config.close_grace, shared.ask_control(Input::Shutdown))
            .await
            .is_err()
        {
            tracing::warn!(
                "interrupting the operations that have not ended; the next host resumes them"
            );
        }
        if is_first_call {
            // A run whose record is damaged got no request to close, so its node must end it.
            let is_any_left = !outcome.as_ref().is_err_and(Error::is_node_fault)
                && !shared.store.open_runs().await.is_ok_and(|runs| runs.is_empty());
            outcome = outcome.and(shared.end_all_on_nodes(is_any_left).await);
        }
        shared.halt_and_wait().await;
        // Otherwise they may be the next host's by now.
        if !shared.has_released_home() {
            let ended = shared.node.call(EndAll {}.into(), CallContext::default()).await;
            outcome = ended.and_then(EndAll::unpack).and(outcome);
        }
        shared.release_home();
        outcome
    }

    /// Releases the home, and leaves the runs, services and operations for the next host.
    pub async fn detach(&self) {
        self.shared.halt_and_wait().await;
        self.shared.release_home();
    }
}

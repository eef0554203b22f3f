//! Background tasks that their owner can end and wait for, and work that blocks.

use std::time::Duration;

use tokio::{runtime::Handle, task::JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::model::{Error, Result};

/// Every task of one host. It waits for them all before it releases its home.
#[derive(Clone)]
pub struct Tasks {
    /// Tasks are also started by values that are dropped outside the runtime.
    runtime: Handle,
    tracker: TaskTracker,
    ending: CancellationToken,
}

impl Tasks {
    pub fn on_current_runtime() -> Self {
        Self {
            runtime: Handle::current(),
            tracker: TaskTracker::new(),
            ending: CancellationToken::new(),
        }
    }

    /// Runs `task` to its end.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tracker.spawn_on(task, &self.runtime)
    }

    /// Runs `task` until [`end`](Self::end) is called.
    pub fn spawn_until_end(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.ending.clone().run_until_cancelled_owned(task));
    }

    /// A token that is cancelled by [`end`](Self::end), and can be by itself.
    pub fn child_token(&self) -> CancellationToken {
        self.ending.child_token()
    }

    pub fn end(&self) {
        self.ending.cancel();
        self.tracker.close();
    }

    /// Returns once [`end`](Self::end) has been called.
    pub async fn ending(&self) {
        self.ending.cancelled().await;
    }

    /// After [`end`](Self::end), waits for every task. Returns how many are left after `patience`.
    pub async fn wait(&self, patience: Duration) -> usize {
        match tokio::time::timeout(patience, self.tracker.wait()).await {
            Ok(()) => 0,
            Err(_) => self.tracker.len(),
        }
    }
}

/// Runs `work` on a thread that may block.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::io("finish a task", error))?
}

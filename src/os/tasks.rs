//! Background tasks that their owner can end and wait for, and work that blocks.

use std::{any::Any, pin::Pin, time::Duration};

use tokio::{
    runtime::Handle,
    task::{JoinError, JoinHandle},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::model::{Error, Result};

/// A boxed future. Callers do not see its real type, so their own futures stay small.
pub type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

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
        // Boxed, so that tokio's task code is not compiled anew for each caller.
        let task: Boxed<'static, T> = Box::pin(task);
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

    /// After [`end`](Self::end), waits for every task. Returns how many are left after `timeout`.
    pub async fn wait(&self, timeout: Duration) -> usize {
        match tokio::time::timeout(timeout, self.tracker.wait()).await {
            Ok(()) => 0,
            Err(_) => self.tracker.len(),
        }
    }
}

/// Runs `work` on a thread that may block.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.map_err(|error| Error::io("finish a task", error))?
}

/// Like tokio's `spawn_blocking`, except that `work` starts only when this is awaited. Tokio's task
/// code is compiled once per closure and result type, so both are boxed to share one copy.
pub async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    let done = tokio::task::spawn_blocking(work).await?;
    Ok(*done.downcast().expect("the result has the type that `work` returns"))
}

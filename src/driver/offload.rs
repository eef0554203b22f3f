//! Keeps file access and heavy parsing off the async threads.

use std::{
    io,
    ops::{Deref, DerefMut},
};

use crate::{keeper::SpoolReader, os};

/// Up to this much fresh output is read and parsed on the async thread. The keeper has just written
/// it, so it is in the page cache, and a hand-off would only add to each streamed chunk's latency.
const INLINE_BYTES: u64 = 4096;

/// Runs `work` on a blocking thread. A panic in it is the caller's.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    match os::tasks::spawn_blocking(move || span.in_scope(work)).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop the caller.
        Err(_) => std::future::pending().await,
    }
}

/// Whether the spool's bytes up to `end`, with `held` bytes of an unfinished frame, are few enough
/// to parse on the async thread.
pub fn is_small(spool: &SpoolReader, end: Option<u64>, held: usize) -> bool {
    end.is_some_and(|end| end.saturating_sub(spool.offset()) + held as u64 <= INLINE_BYTES)
}

/// A task's state, which it can lend to a blocking thread. A task that drops one of these methods'
/// futures must drop the state too.
pub struct Lendable<S>(Option<Box<S>>);

const LENT: &str = "the state was used while a blocking thread had it";

impl<S: Send + 'static> Lendable<S> {
    pub fn new(state: S) -> Self {
        Self(Some(Box::new(state)))
    }

    pub async fn blocking<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> T {
        let mut state = self.0.take().expect(LENT);
        let (done, state) = blocking(move || (work(&mut state), state)).await;
        self.0 = Some(state);
        done
    }

    /// Has `read` take a batch from the spool: on this thread if it `is_small`.
    pub async fn read(
        &mut self,
        spool: &mut SpoolReader,
        is_small: bool,
        read: impl FnOnce(&mut S, &mut SpoolReader) -> io::Result<bool> + Send + 'static,
    ) -> io::Result<bool> {
        if is_small {
            return read(self, spool);
        }
        let mut lent = spool.clone();
        let (any, advanced) = self.blocking(move |state| (read(state, &mut lent), lent)).await;
        *spool = advanced;
        any
    }
}

impl<S> Deref for Lendable<S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.0.as_ref().expect(LENT)
    }
}

impl<S> DerefMut for Lendable<S> {
    fn deref_mut(&mut self) -> &mut S {
        self.0.as_mut().expect(LENT)
    }
}

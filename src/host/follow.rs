//! Following a transcript. Every reader reads the store, so a slow one holds nothing up.

use std::sync::Arc;

use tokio::sync::watch;

use super::{Host, Shared};
use crate::model::{Error, Event, Result, SessionId, Turn};

const BATCH_EVENTS: usize = 1000;

/// A session's events, stored and then live, each once.
pub struct Follower {
    commits: Commits,
    id: SessionId,
    cursor: u64,
    is_behind: bool,
}

/// Wakes its holder after a session's commits.
struct Commits {
    shared: Arc<Shared>,
    changed: watch::Receiver<()>,
    _signal: Arc<watch::Sender<()>>,
}

impl Commits {
    fn of(shared: &Arc<Shared>, id: &SessionId) -> Self {
        let signal = shared.commit_signals.get(id);
        Self { shared: shared.clone(), changed: signal.subscribe(), _signal: signal }
    }

    /// Returns once there has been a commit since the last call. Fails if there will be none.
    async fn next(&mut self) -> Result<()> {
        if !self.changed.has_changed().unwrap_or(true) && self.shared.has_released_home() {
            return Err(Error::shutting_down());
        }
        self.changed.changed().await.map_err(|_| Error::shutting_down())
    }
}

impl Follower {
    /// The next events: at least one. Nothing is lost if this future is dropped.
    ///
    /// It fails with `not_found` once the session is removed, and with `daemon_unavailable` once
    /// the host has released its home and all has been read.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            if !self.is_behind {
                self.commits.next().await?;
                self.is_behind = true;
            }
            let page =
                self.commits.shared.store.events(&self.id, self.cursor, BATCH_EVENTS).await?;
            self.is_behind = page.next.is_some();
            if let Some(last) = page.items.last() {
                self.cursor = last.seq;
                return Ok(page.items);
            }
        }
    }
}

impl Host {
    /// Follows a session from the cursor `after`; 0 is its beginning.
    pub fn follow(&self, id: &SessionId, after: u64) -> Follower {
        Follower {
            commits: Commits::of(&self.shared, id),
            id: id.clone(),
            cursor: after,
            is_behind: true,
        }
    }

    /// Waits for a turn to end.
    pub async fn wait(&self, id: &SessionId, turn: u32) -> Result<Turn> {
        self.wait_until(id, turn, |turn| turn.status.has_ended()).await
    }

    pub(super) async fn wait_until(
        &self,
        id: &SessionId,
        turn: u32,
        is_reached: fn(&Turn) -> bool,
    ) -> Result<Turn> {
        let mut commits = Commits::of(&self.shared, id);
        loop {
            let turn = self.shared.store.turn(id, turn).await?;
            if is_reached(&turn) {
                return Ok(turn);
            }
            commits.next().await?;
        }
    }
}

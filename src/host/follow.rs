//! Following a transcript. Every reader reads the store, so a slow one holds nothing up.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use super::{Host, Shared};
use crate::model::{Error, Event, EventKind, Result, SessionId, Turn};

const BATCH_EVENTS: usize = 1000;
/// The bytes a second at which a reader that takes no pieces is sent a running call's state again.
const RESEND_RATE: f64 = 256.0 * 1024.0;

/// A session's events, stored and then live, each once.
pub struct Follower {
    commits: Commits,
    id: SessionId,
    cursor: u64,
    is_behind: bool,
    takes_pieces: bool,
    /// Until then, pieces of tool output are skipped instead of sent as the call's whole state.
    resend_at: Instant,
    /// The last event read, if that is past `cursor`. Only skipped pieces lie between the two.
    read_to: Option<u64>,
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
    /// Has a running tool call grow by `tool_output` events. Otherwise its whole state comes again
    /// and again, at a bounded rate.
    #[must_use]
    pub fn in_pieces(self) -> Self {
        Self { takes_pieces: true, ..self }
    }

    /// The next events: at least one. Nothing is lost if this future is dropped.
    ///
    /// It fails with `not_found` once the session is removed, and with `daemon_unavailable` once
    /// the host has released its home and all has been read.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            if !self.is_behind {
                match self.read_to {
                    Some(_) => {
                        timeout_at(self.resend_at, self.commits.next()).await.unwrap_or(Ok(()))?
                    }
                    None => self.commits.next().await?,
                }
                self.is_behind = true;
            }
            let events = self.read().await?;
            if let Some(last) = events.last() {
                self.cursor = last.seq;
                self.read_to.take_if(|read_to| *read_to <= last.seq);
                return Ok(events);
            }
        }
    }

    async fn read(&mut self) -> Result<Vec<Event>> {
        let (store, now) = (&self.commits.shared.store, Instant::now());
        if !self.takes_pieces && now >= self.resend_at {
            let page = store.events(&self.id, self.cursor, BATCH_EVENTS).await?;
            let text_bytes = |event: &Event| match &event.kind {
                EventKind::Tool { tool, .. } => tool.text_bytes(),
                _ => 0,
            };
            let bytes: usize = page.items.iter().map(text_bytes).sum();
            self.resend_at = now + Duration::from_secs_f64(bytes as f64 / RESEND_RATE);
            (self.is_behind, self.read_to) = (page.next.is_some(), None);
            return Ok(page.items);
        }
        let after = self.read_to.unwrap_or(self.cursor);
        let mut page = store.events_in_pieces(&self.id, after, BATCH_EVENTS).await?;
        self.is_behind = page.next.is_some();
        if !self.takes_pieces {
            self.read_to = page.items.last().map(|last| last.seq).or(self.read_to);
            page.items.retain(|event| !matches!(event.kind, EventKind::ToolOutput { .. }));
        }
        Ok(page.items)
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
            takes_pieces: false,
            resend_at: Instant::now(),
            read_to: None,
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

//! Which sessions have changed. A watcher holds each id once, however slowly it reads.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::Notify;

use super::{Host, Shared, lock};
use crate::model::{Error, ListSessions, Result, Session, SessionId, Shelf};

/// What has changed since a watcher last read.
#[derive(Default)]
pub(crate) struct Changed {
    pub sessions: HashSet<SessionId>,
    /// An operation that has no session to show it on, such as a creation.
    pub operations: bool,
}

#[derive(Default)]
struct Inbox {
    changed: Mutex<Changed>,
    wake: Notify,
}

#[derive(Default)]
pub struct Watchers(Mutex<Vec<Weak<Inbox>>>);

impl Watchers {
    /// With no `id`, it only wakes them.
    pub fn tell(&self, id: Option<&SessionId>) {
        self.update(|changed| changed.sessions.extend(id.cloned()));
    }

    pub fn tell_of_operations(&self) {
        self.update(|changed| changed.operations = true);
    }

    fn update(&self, update: impl Fn(&mut Changed)) {
        lock(&self.0).retain(|inbox| {
            let Some(inbox) = inbox.upgrade() else { return false };
            update(&mut lock(&inbox.changed));
            inbox.wake.notify_one();
            true
        });
    }
}

/// The changes to all sessions, from the moment that it was made.
pub struct Changes {
    shared: Arc<Shared>,
    inbox: Arc<Inbox>,
}

impl Changes {
    /// The sessions that have changed since the last call: at least one. Nothing is lost if this
    /// future is dropped. It fails once the host has released its home.
    pub async fn next(&mut self) -> Result<Vec<SessionId>> {
        loop {
            let Changed { sessions, .. } = self.next_of_any_kind().await?;
            if !sessions.is_empty() {
                return Ok(sessions.into_iter().collect());
            }
        }
    }

    pub(crate) async fn next_of_any_kind(&mut self) -> Result<Changed> {
        loop {
            let changed = std::mem::take(&mut *lock(&self.inbox.changed));
            if changed.operations || !changed.sessions.is_empty() {
                return Ok(changed);
            } else if self.shared.has_released_home() {
                return Err(Error::shutting_down());
            }
            self.inbox.wake.notified().await;
        }
    }
}

/// How much a host is doing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Load {
    /// Sessions that have something going on.
    pub active_sessions: usize,
    /// Runs that are not closing.
    pub live_runs: usize,
    /// Turns that hold a slot under `max_running`.
    pub running_turns: usize,
}

impl Host {
    /// Watches every session.
    pub fn changes(&self) -> Changes {
        let inbox = Arc::<Inbox>::default();
        let mut watchers = lock(&self.shared.watchers.0);
        // On an idle host, nothing else forgets those that have left.
        watchers.retain(|known| known.strong_count() > 0);
        watchers.push(Arc::downgrade(&inbox));
        Changes { shared: self.shared.clone(), inbox }
    }

    /// A session as a listing has it; none if it is removed.
    pub async fn summary(&self, id: &SessionId) -> Result<Option<Session>> {
        let query =
            ListSessions { id: Some(id.clone()), shelf: Shelf::Kept, ..ListSessions::default() };
        Ok(self.sessions(&query).await?.items.pop())
    }

    /// How much it is doing now.
    pub fn load(&self) -> Load {
        let shared = &self.shared;
        Load {
            active_sessions: shared.registry.len(),
            live_runs: shared.credentials.len(),
            running_turns: shared.control.read(|coordinator| coordinator.slots_in_use()),
        }
    }
}

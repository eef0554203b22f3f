//! The store port, and its SQLite implementation.

mod sqlite;

use async_trait::async_trait;

pub use self::sqlite::SqliteStore;
use crate::model::{
    Event, ListSessions, Page, Prompt, Result, Session, SessionId, Time, Turn, Workspace,
    record::{Commit, Header, Snapshot},
};

/// A session to add, with at most one turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Creation {
    /// What never changes about it. Its workspace has been added.
    pub header: Header,
    /// Its first state.
    pub snapshot: Snapshot,
    /// The prompt of its turn.
    pub prompt: Option<Prompt>,
    /// The idempotency key of both the session and its turn.
    pub key: Option<String>,
    /// The time.
    pub at: Time,
}

/// Enough of a session to tell which one is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its id.
    pub id: SessionId,
    /// Its name.
    pub name: String,
    /// The key of its placement.
    pub placement: String,
}

/// What to look sessions up by.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Lookup<'a> {
    /// A name, in any letter case, or the start of an id.
    Reference(&'a str),
    /// The idempotency key that it was created with.
    Key(&'a str),
    /// Those whose last commit said `busy`.
    Busy,
}

/// Where sessions are kept. Each method is one whole operation: it happens entirely or not at all.
///
/// A session that does not exist is `not_found`. Reads see every write that has returned.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Adds a session, durably. Fails with `name_taken` or `key_conflict`.
    async fn create(&self, creation: Creation) -> Result<()>;

    /// Applies a commit. Returns whether it had a proposal, and that was written too.
    async fn commit(&self, id: &SessionId, commit: Commit) -> Result<bool>;

    /// Deletes a session and its history. Fails if it has a run that has not ended.
    async fn delete(&self, id: &SessionId) -> Result<()>;

    /// What never changes about a session.
    async fn header(&self, id: &SessionId) -> Result<Header>;

    /// What a session's lifecycle carries on from.
    async fn snapshot(&self, id: &SessionId) -> Result<Snapshot>;

    /// A session with its turns and runs.
    async fn session(&self, id: &SessionId) -> Result<Session>;

    /// Sessions without their turns and runs, newest first.
    async fn sessions(&self, query: &ListSessions) -> Result<Page<Session>>;

    /// The sessions that match.
    async fn find(&self, lookup: Lookup<'_>) -> Result<Vec<Candidate>>;

    /// One turn.
    async fn turn(&self, id: &SessionId, number: u32) -> Result<Turn>;

    /// The turn that holds `key`, and its prompt.
    async fn turn_with_key(&self, id: &SessionId, key: &str) -> Result<Option<(Turn, Prompt)>>;

    /// One turn's prompt.
    async fn prompt(&self, id: &SessionId, number: u32) -> Result<Prompt>;

    /// At most `limit` events that end after the cursor `after`, the first cut to begin there.
    async fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Page<Event>>;

    /// The session and number of every run that has not ended.
    async fn open_runs(&self) -> Result<Vec<(SessionId, u32)>>;

    /// Adds a workspace, or replaces the one with its id, durably.
    async fn put_workspace(&self, workspace: &Workspace) -> Result<()>;

    /// The workspace at exactly this path.
    async fn workspace_at(&self, path: &std::path::Path) -> Result<Option<Workspace>>;

    /// The workspaces that no session uses.
    async fn unused_workspaces(&self) -> Result<Vec<Workspace>>;

    /// Deletes a workspace, unless a session uses it.
    async fn delete_workspace(&self, id: &str) -> Result<()>;
}

//! The store port, and its SQLite implementation.

mod sqlite;

use async_trait::async_trait;
use serde_json::Value;

pub use self::sqlite::SqliteStore;
use crate::model::{
    Charge, Charges, Code, Error, Event, EventKind, LedgerEntry, ListSessions, Page, Prompt,
    Result, Search, SearchResults, Session, SessionId, Time, Turn, Workspace,
    record::{Commit, Header, Snapshot},
};

/// A session to add, with at most one turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Creation {
    /// Who it is. Its workspace has been added.
    pub header: Header,
    /// Its first state.
    pub snapshot: Snapshot,
    /// The prompt of its turn.
    pub prompt: Option<Prompt>,
    /// The idempotency key of both the session and its turn.
    pub key: Option<String>,
    /// What its transcript begins with, after its turn is queued.
    pub events: Vec<EventKind>,
    /// The time.
    pub at: Time,
}

/// A change to whether a session is put away.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Shelving {
    /// Archive it, which frees its name. A removed one becomes merely archived.
    Archive(Time),
    /// Hide an archived one from everything but a listing, and free its key.
    Remove(Time),
    /// Bring it back, under this name.
    Restore(String),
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
    /// Whether it is archived.
    pub archived: bool,
}

/// What to look sessions up by.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Lookup<'a> {
    /// A name, in any letter case, or the start of an id.
    Reference(&'a str),
    /// The same, among the archived and the removed.
    Shelved(&'a str),
    /// The agent's id for its conversation.
    Conversation(&'a str),
    /// Those that wait for others to be merged.
    Needy,
    /// The idempotency key that it was created with.
    Key(&'a str),
    /// Those whose last commit said `busy`.
    Busy,
}

/// Where sessions are kept. Each method is one whole operation: it happens entirely or not at all.
///
/// A session that does not exist, or is removed, is `not_found`. Reads see every write that has returned.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Adds a session, durably. Fails with `name_taken` or `key_conflict`.
    async fn create(&self, creation: Creation) -> Result<()>;

    /// Applies a commit. Returns whether it had a proposal, and that was written too.
    async fn commit(&self, id: &SessionId, commit: Commit) -> Result<bool>;

    /// Archives, removes or restores a session, durably.
    async fn shelve(&self, id: &SessionId, shelving: Shelving) -> Result<()>;

    /// Gives a session another name, durably. Fails with `name_taken`.
    async fn rename(&self, id: &SessionId, name: &str) -> Result<()> {
        let _ = (id, name);
        Err(Error::new(Code::Unsupported, "this store cannot rename a session"))
    }

    /// Deletes a session, removed or not, and its history. Fails if it has a run that has not ended.
    async fn delete(&self, id: &SessionId) -> Result<()>;

    /// Who a session is, and where it works.
    async fn header(&self, id: &SessionId) -> Result<Header>;

    /// What a session's lifecycle carries on from.
    async fn snapshot(&self, id: &SessionId) -> Result<Snapshot>;

    /// A session with its turns and runs.
    async fn session(&self, id: &SessionId) -> Result<Session>;

    /// Sessions without their turns and runs, newest first.
    async fn sessions(&self, query: &ListSessions) -> Result<Page<Session>>;

    /// The sessions that match, oldest first.
    async fn find(&self, lookup: Lookup<'_>) -> Result<Vec<Candidate>>;

    /// One turn.
    async fn turn(&self, id: &SessionId, number: u32) -> Result<Turn>;

    /// The turn that holds `key`, and its prompt.
    async fn turn_with_key(&self, id: &SessionId, key: &str) -> Result<Option<(Turn, Prompt)>>;

    /// One turn's prompt.
    async fn prompt(&self, id: &SessionId, number: u32) -> Result<Prompt>;

    /// At most `limit` events that end after the cursor `after`, the first cut to begin there.
    async fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Page<Event>>;

    /// The same, but a running tool call may grow by `tool_output` events.
    async fn events_in_pieces(
        &self,
        id: &SessionId,
        after: u64,
        limit: usize,
    ) -> Result<Page<Event>> {
        self.events(id, after, limit).await
    }

    /// At most `limit` events up to the cursor `before`, oldest first, the last cut to end there.
    /// The page's `next` is the `before` of the earlier page.
    async fn events_before(&self, id: &SessionId, before: u64, limit: usize)
    -> Result<Page<Event>>;

    /// The latest `plan`, `usage`, `commands`, `options` and `settings` events, oldest first.
    async fn standing_events(&self, id: &SessionId) -> Result<Vec<Event>>;

    /// The messages that have the words, newest first, in sessions that are not removed.
    async fn search(&self, search: &Search) -> Result<SearchResults> {
        let _ = search;
        Err(Error::new(Code::Unsupported, "this store cannot be searched"))
    }

    /// The session and number of every run that has not ended.
    async fn open_runs(&self) -> Result<Vec<(SessionId, u32)>>;

    /// Adds a workspace, or replaces the one with its id, durably.
    async fn put_workspace(&self, workspace: &Workspace) -> Result<()>;

    /// The workspace with this id.
    async fn workspace(&self, id: &str) -> Result<Workspace>;

    /// The workspace at exactly this path.
    async fn workspace_at(&self, path: &std::path::Path) -> Result<Option<Workspace>>;

    /// The workspaces that no session uses.
    async fn unused_workspaces(&self) -> Result<Vec<Workspace>>;

    /// Deletes a workspace, unless a session uses it.
    async fn delete_workspace(&self, id: &str) -> Result<()>;

    /// The sum of the charges that commits have brought. A store that keeps none has no budgets.
    async fn used(&self, charges: Charges<'_>) -> Result<Charge> {
        let _ = charges;
        Err(no_ledger())
    }

    /// The charges since a time, oldest first.
    async fn ledger(&self, since: Time) -> Result<Vec<LedgerEntry>> {
        let _ = since;
        Err(no_ledger())
    }

    /// Stores a small record of the host's, durably. With no `body`, deletes it.
    async fn put_note(&self, kind: &str, key: &str, body: Option<Value>) -> Result<()>;

    /// The notes of a kind whose keys begin with `prefix`, in order of key.
    async fn notes(&self, kind: &str, prefix: &str) -> Result<Vec<(String, Value)>>;
}

fn no_ledger() -> Error {
    Error::new(Code::Unsupported, "this store keeps no record of usage")
}

//! The store in one SQLite file, in WAL mode.

mod commit;
mod connections;
mod delete;
mod failure;
mod indexer;
#[cfg(feature = "cli")]
mod inspect;
mod ledger;
mod migrate;
mod read;
mod search;
mod tail;
#[cfg(test)]
mod tests;
mod tools;
mod transcript;
mod wal;
mod writer;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use rusqlite::{OptionalExtension, params};
use serde_json::Value;

use self::{
    connections::Connections,
    failure::{Fallible, from_json, to_json},
    transcript::Output,
};
use super::{Candidate, Creation, Lookup, Shelving, Store};
use crate::model::{
    Charge, Charges, Event, LedgerEntry, ListSessions, Page, Prompt, Result, Search, SearchResults,
    Session, SessionId, Time, Turn, Workspace,
    record::{Commit, Header, Snapshot},
};

/// A shorter start of an id may fit very many sessions.
const SHORT_PREFIX: usize = 3;
/// How long a search spends on indexing the latest messages before it reads the index.
const CATCH_UP: Duration = Duration::from_millis(250);

/// The built-in [`Store`].
pub struct SqliteStore {
    connections: Connections,
}

impl SqliteStore {
    /// Opens the database at `path`, creating or migrating it. It blocks while it does.
    ///
    /// A database from a newer version is refused untouched, with `store_too_new`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_on_boot(path, crate::os::boot_id())
    }

    fn open_on_boot(path: &Path, boot_id: &str) -> Result<Self> {
        let open = || -> Fallible<_> {
            let mut writer = connections::connect(path)?;
            migrate::bring_up_to_date(&mut writer, path, migrate::MIGRATIONS)?;
            transcript::jump_after_reboot(&mut writer, boot_id)?;
            Connections::start(writer, path)
        };
        let connections = open().map_err(|failure| failure.at(path))?;
        Ok(Self { connections })
    }

    async fn read_events(
        &self,
        id: &SessionId,
        after: u64,
        limit: usize,
        output: Output,
    ) -> Result<Page<Event>> {
        let few = |db: &_| {
            transcript::is_near_end(db, id, after, output)?
                .then(|| transcript::read(db, id, after, limit, output))
                .transpose()
        };
        if let Some(Some(page)) = self.connections.peek(few) {
            return Ok(page);
        }
        let id = id.clone();
        self.connections.read(move |db| transcript::read(db, &id, after, limit, output)).await
    }

    /// Shrinking needs some disk space of its own, and a deletion must go on without it.
    async fn shrink(&self) {
        loop {
            match self.connections.write(false, delete::shrink_slice).await {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => return tracing::warn!(%error, "could not shrink the database"),
            }
        }
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, creation: Creation) -> Result<()> {
        self.connections.write(true, move |db| commit::create(db, &creation)).await
    }

    async fn commit(&self, id: &SessionId, commit: Commit) -> Result<bool> {
        if commit::is_small_text(&commit)
            && let Some(granted) =
                self.connections.write_directly(|db| commit::apply(db, id, &commit))
        {
            return Ok(granted);
        }
        let id = id.clone();
        self.connections.write(commit.sync, move |db| commit::apply(db, &id, &commit)).await
    }

    async fn shelve(&self, id: &SessionId, shelving: Shelving) -> Result<()> {
        let id = id.clone();
        self.connections.write(true, move |db| commit::shelve(db, &id, &shelving)).await
    }

    async fn rename(&self, id: &SessionId, name: &str) -> Result<()> {
        let (id, name) = (id.clone(), name.to_owned());
        self.connections.write(true, move |db| commit::rename(db, &id, &name)).await
    }

    async fn delete(&self, id: &SessionId) -> Result<()> {
        let id = id.clone();
        let session = self.connections.write(true, move |db| delete::mark(db, &id)).await?;
        // The session is gone from here on. If this stops short, the idle writer removes the rest.
        while self.connections.write(false, move |db| delete::remove_slice(db, session)).await? {
            self.shrink().await;
        }
        self.connections.compact().await
    }

    async fn header(&self, id: &SessionId) -> Result<Header> {
        let id = id.clone();
        self.connections.look_up(move |db| read::header(db, &id)).await
    }

    async fn snapshot(&self, id: &SessionId) -> Result<Snapshot> {
        let id = id.clone();
        self.connections.read(move |db| read::snapshot(db, &id)).await
    }

    async fn session(&self, id: &SessionId) -> Result<Session> {
        let id = id.clone();
        self.connections.read(move |db| read::session(db, &id)).await
    }

    async fn sessions(&self, query: &ListSessions) -> Result<Page<Session>> {
        let query = query.clone();
        self.connections.read(move |db| read::sessions(db, &query)).await
    }

    async fn find(&self, lookup: Lookup<'_>) -> Result<Vec<Candidate>> {
        let (condition, text) = read::condition(lookup);
        let find = move |db: &rusqlite::Connection| read::find(db, condition, text.as_deref());
        match lookup {
            Lookup::Reference(text) if text.len() >= SHORT_PREFIX => {
                self.connections.look_up(find).await
            }
            _ => self.connections.read(find).await,
        }
    }

    async fn turn(&self, id: &SessionId, number: u32) -> Result<Turn> {
        let id = id.clone();
        self.connections.look_up(move |db| read::turn(db, read::ordinal(db, &id)?, number)).await
    }

    async fn turn_with_key(&self, id: &SessionId, key: &str) -> Result<Option<(Turn, Prompt)>> {
        let (id, key) = (id.clone(), key.to_owned());
        let read = move |db: &rusqlite::Connection| {
            let session = read::ordinal(db, &id)?;
            let Some(number) = read::turn_with_key(db, session, &key)? else { return Ok(None) };
            Ok(Some((read::turn(db, session, number)?, read::prompt(db, session, number)?)))
        };
        self.connections.read(read).await
    }

    async fn prompt(&self, id: &SessionId, number: u32) -> Result<Prompt> {
        if let Some(Some(small)) = self.connections.peek(|db| read::small_prompt(db, id, number)) {
            return Ok(small);
        }
        let id = id.clone();
        self.connections.read(move |db| read::prompt(db, read::ordinal(db, &id)?, number)).await
    }

    async fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Page<Event>> {
        self.read_events(id, after, limit, Output::Whole).await
    }

    async fn events_in_pieces(
        &self,
        id: &SessionId,
        after: u64,
        limit: usize,
    ) -> Result<Page<Event>> {
        self.read_events(id, after, limit, Output::InPieces).await
    }

    async fn events_before(
        &self,
        id: &SessionId,
        before: u64,
        limit: usize,
    ) -> Result<Page<Event>> {
        let id = id.clone();
        self.connections.read(move |db| tail::read(db, &id, before, limit)).await
    }

    async fn standing_events(&self, id: &SessionId) -> Result<Vec<Event>> {
        let id = id.clone();
        self.connections.read(move |db| tail::standing(db, &id)).await
    }

    async fn search(&self, search: &Search) -> Result<SearchResults> {
        let (started, search) = (Instant::now(), search.clone());
        let mut is_behind = self.connections.look_up(indexer::is_behind).await?;
        while is_behind && started.elapsed() < CATCH_UP {
            // If it cannot be written, as on a full disk, the results say that they are incomplete.
            is_behind = self.connections.write(false, indexer::index_slice).await == Ok(true);
        }
        self.connections.read(move |db| search::find(db, &search)).await
    }

    async fn open_runs(&self) -> Result<Vec<(SessionId, u32)>> {
        let sql =
            "SELECT id, number FROM runs JOIN sessions ON session = ordinal WHERE ended_at IS NULL";
        let run = |row: &rusqlite::Row<'_>| Ok((row.get::<_, String>(0)?.into(), row.get(1)?));
        self.connections.read(move |db| read::all(db, sql, [], run)).await
    }

    async fn put_workspace(&self, workspace: &Workspace) -> Result<()> {
        let workspace = workspace.clone();
        let add = move |db: &rusqlite::Connection| {
            // A path on another node says nothing of this machine's directory with that path.
            let path = match workspace.node {
                Some(_) => Some(format!("node:{}", workspace.id)),
                None => workspace.path.to_str().map(str::to_owned),
            };
            let values = params![workspace.id, path, to_json(&workspace)?];
            let sql = "INSERT INTO workspaces (id, path, state) VALUES (?1, ?2, ?3)
                       ON CONFLICT (id) DO UPDATE SET path = ?2, state = ?3";
            db.execute(sql, values)?;
            Ok(())
        };
        self.connections.write(true, add).await
    }

    async fn workspace(&self, id: &str) -> Result<Workspace> {
        let id = id.to_owned();
        self.connections.look_up(move |db| read::workspace(db, &id)).await
    }

    async fn workspace_at(&self, path: &Path) -> Result<Option<Workspace>> {
        let path = path.to_string_lossy().into_owned();
        let find = move |db: &rusqlite::Connection| {
            let sql = "SELECT state FROM workspaces WHERE path = ?";
            let state: Option<String> = db.query_row(sql, [path], |row| row.get(0)).optional()?;
            state.as_deref().map(from_json).transpose()
        };
        self.connections.read(find).await
    }

    async fn unused_workspaces(&self) -> Result<Vec<Workspace>> {
        let sql = "SELECT state FROM workspaces
                   WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE workspace = workspaces.id)";
        let state = |row: &rusqlite::Row<'_>| from_json(&row.get::<_, String>(0)?);
        self.connections.read(move |db| read::all(db, sql, [], state)).await
    }

    async fn delete_workspace(&self, id: &str) -> Result<()> {
        let sql = "DELETE FROM workspaces
                   WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE workspace = ?1)";
        let id = id.to_owned();
        self.connections.write(false, move |db| Ok(db.execute(sql, [&id]).map(drop)?)).await
    }

    async fn used(&self, charges: Charges<'_>) -> Result<Charge> {
        let (condition, value) = ledger::condition(charges);
        self.connections.read(move |db| ledger::sum(db, condition, &value)).await
    }

    async fn ledger(&self, since: Time) -> Result<Vec<LedgerEntry>> {
        self.connections.read(move |db| ledger::entries(db, since)).await
    }

    async fn put_note(&self, kind: &str, key: &str, body: Option<Value>) -> Result<()> {
        let (kind, key, body) =
            (kind.to_owned(), key.to_owned(), body.map(|body| body.to_string()));
        let put = move |db: &rusqlite::Connection| match &body {
            Some(body) => {
                commit::execute(db, "REPLACE INTO notes VALUES (?, ?, ?)", [&kind, &key, body])
            }
            None => {
                commit::execute(db, "DELETE FROM notes WHERE kind = ? AND key = ?", [&kind, &key])
            }
        };
        self.connections.write(true, put).await.map(drop)
    }

    async fn notes(&self, kind: &str, prefix: &str) -> Result<Vec<(String, Value)>> {
        let sql =
            "SELECT key, body FROM notes WHERE kind = ? AND key >= ? AND key < ? ORDER BY key";
        let bounds = [kind.to_owned(), prefix.to_owned(), format!("{prefix}{}", char::MAX)];
        let note =
            |row: &rusqlite::Row<'_>| Ok((row.get(0)?, from_json(&row.get::<_, String>(1)?)?));
        self.connections.read(move |db| read::all(db, sql, bounds, note)).await
    }
}

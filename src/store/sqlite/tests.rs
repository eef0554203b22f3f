//! The store, on real files.

mod constraints;
mod deletion;
mod files;
mod kinds;
mod search;
mod transcript;

use std::{path::PathBuf, sync::Arc};

use tempfile::TempDir;

use super::*;
use crate::model::{
    Code, EventKind, Placement, Time, ToolPatch,
    record::{Change, Proposal, SessionRecord, TurnRecord},
};

struct Fixture {
    store: SqliteStore,
    dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self {
            store: SqliteStore::open_on_boot(&dir.path().join("test.db"), "first").unwrap(),
            dir,
        }
    }

    fn path(&self) -> PathBuf {
        self.dir.path().join("test.db")
    }

    fn reopen(self, boot_id: &str) -> Self {
        let path = self.path();
        drop(self.store);
        Self { store: SqliteStore::open_on_boot(&path, boot_id).unwrap(), dir: self.dir }
    }

    /// Adds a session with one queued turn. Its id is its name.
    async fn session(&self, name: &str) -> SessionId {
        let creation = creation(name);
        self.store.put_workspace(&creation.header.workspace).await.unwrap();
        self.store.create(creation).await.unwrap();
        name.to_owned().into()
    }

    async fn write(&self, id: &SessionId, changes: impl IntoIterator<Item = Change>) {
        self.store.commit(id, commit(changes, None)).await.unwrap();
    }

    async fn last_seq(&self, id: &SessionId) -> u64 {
        self.store.session(id).await.unwrap().last_seq
    }

    async fn events_after(&self, id: &SessionId, after: u64, limit: usize) -> Vec<Event> {
        let (mut events, mut cursor) = (Vec::new(), Some(after));
        while let Some(after) = cursor {
            let page = self.store.events(id, after, limit).await.unwrap();
            cursor = page.next;
            events.extend(page.items);
        }
        events
    }
}

fn creation(name: &str) -> Creation {
    let workspace = Workspace::new("w".into(), "/w".into(), false, None);
    Creation {
        events: Vec::new(),
        header: Header {
            id: name.to_owned().into(),
            name: name.into(),
            agent: "agent".into(),
            placement: Placement::of(None),
            parent: None,
            workspace,
        },
        snapshot: Snapshot { turns: vec![turn(1)], ..Snapshot::default() },
        prompt: Some("the prompt".into()),
        key: None,
        at: Time::from_millis(1),
    }
}

fn commit(changes: impl IntoIterator<Item = Change>, proposal: Option<Proposal>) -> Commit {
    let changes = changes.into_iter().collect();
    Commit { at: Time::from_millis(2), changes, proposal, busy: true, sync: false }
}

fn turn(number: u32) -> TurnRecord {
    TurnRecord { number, ..TurnRecord::default() }
}

fn accept(number: u32, key: Option<&str>) -> Commit {
    let (turn, prompt) = (Box::new(turn(number)), Some(Arc::new("another prompt".into())));
    let (key, session) = (key.map(str::to_owned), Box::<SessionRecord>::default());
    commit([], Some(Proposal::Accept { turn, prompt, key, session }))
}

fn event(turn: u32, kind: EventKind) -> Change {
    Change::Event { turn: Some(turn), kind: Arc::new(kind) }
}

fn text(turn: u32, text: &str) -> Change {
    event(turn, EventKind::Text { text: text.into() })
}

fn tool_output(turn: u32, id: &str, appended: &str) -> Change {
    let patch = ToolPatch { id: id.into(), appended: appended.into(), ..ToolPatch::default() };
    Change::Tool { turn: Some(turn), patch: Arc::new(patch) }
}

use std::fs;

use rusqlite::Connection;

use super::*;
use crate::store::sqlite::migrate::{MIGRATIONS, bring_up_to_date};

const MIB: u64 = 1 << 20;

fn number(path: &Path, sql: &str) -> usize {
    Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

/// The database and its log, as they lie on the disk while the store is open.
fn bytes_on_disk(db: &Fixture) -> u64 {
    let files = fs::read_dir(db.dir.path()).unwrap();
    files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

fn migrate_with(path: &Path, next: &str) -> Fallible<()> {
    let migrations = [MIGRATIONS, &[next]].concat();
    bring_up_to_date(&mut connections::connect(path)?, path, &migrations)
}

#[tokio::test]
async fn a_migration_backs_the_database_up_first() {
    let db = Fixture::new();
    db.session("one").await;
    migrate_with(&db.path(), "DELETE FROM sessions").unwrap();

    assert_eq!(number(&db.path(), "PRAGMA user_version"), MIGRATIONS.len() + 1);
    assert_eq!(number(&db.path(), "SELECT count(*) FROM sessions"), 0);
    let backup = db.path().with_extension(format!("v{}.bak", MIGRATIONS.len()));
    let restored = SqliteStore::open(&backup).unwrap();
    assert_eq!(restored.prompt(&"one".to_owned().into(), 1).await.unwrap().text(), "the prompt");
}

#[tokio::test]
async fn a_migration_that_fails_changes_nothing() {
    let db = Fixture::new();
    let id = db.session("one").await;
    migrate_with(&db.path(), "DELETE FROM sessions; DROP TABLE missing").unwrap_err();
    assert_eq!(db.reopen("first").store.header(&id).await.unwrap().name, "one");
}

#[tokio::test]
async fn a_newer_database_is_refused_untouched() {
    let db = Fixture::new();
    db.session("one").await;
    let path = db.path();
    drop(db.store);
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&path).unwrap();

    let refusal = SqliteStore::open_on_boot(&path, "second").err().unwrap();
    assert_eq!(refusal.code, Code::StoreTooNew);
    assert!(fs::read(&path).unwrap() == before);
    assert_eq!(fs::read_dir(db.dir.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_locked_database_is_reported_as_that_and_can_still_be_read() {
    let db = Fixture::new();
    let id = db.session("one").await;
    let other = Connection::open(db.path()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(db.store.commit(&id, accept(2, None)).await.unwrap_err().code, Code::StoreLocked);
    assert_eq!(db.store.session(&id).await.unwrap().queued, 1);
    drop(other);
    assert!(db.store.commit(&id, accept(2, None)).await.unwrap());
}

/// How much the closed database grows by these commits' transcript. The search index is kept empty,
/// since it is filled in the background, and may or may not have its copy of a message by then.
async fn growth(commits: impl Iterator<Item = Vec<Change>>) -> u64 {
    let db = Fixture::new();
    let id = db.session("one").await;
    let no_index =
        "CREATE TRIGGER no_index BEFORE INSERT ON messages BEGIN SELECT RAISE(IGNORE); END";
    let other = Connection::open(db.path()).unwrap();
    other.execute_batch(no_index).unwrap();
    drop(other);
    let db = db.reopen("first");
    let before = fs::metadata(db.path()).unwrap().len();
    for changes in commits {
        db.write(&id, changes).await;
    }
    let db = db.reopen("first");
    fs::metadata(db.path()).unwrap().len() - before
}

#[tokio::test]
async fn tiny_chunks_take_little_more_room_than_their_text() {
    let grown = growth((0..500).map(|_| vec![text(1, "four"); 100])).await;
    assert!(grown < 200_000 * 5 / 4, "{grown} bytes for 200,000");
}

#[tokio::test]
async fn a_growing_tool_call_takes_little_more_room_than_its_last_state() {
    let piece = |call: u32| vec![tool_output(1, &call.to_string(), &"x".repeat(1000))];
    // While it runs it is a row for each piece, and only three of these fit a page.
    let grown = growth((0..200).map(|_| piece(0))).await;
    assert!(grown < 200_000 * 3 / 2, "{grown} bytes for 200,000");

    // Once it has ended it is one row, and the next call uses the pages of its pieces.
    let end = |call: u32| {
        let (id, status) = (call.to_string(), Some(crate::model::ToolStatus::Completed));
        let patch = Arc::new(ToolPatch { id, status, ..ToolPatch::default() });
        vec![Change::Tool { turn: Some(1), patch }]
    };
    let calls = (0..10).flat_map(|call| (0..20).map(move |_| piece(call)).chain([end(call)]));
    let grown = growth(calls).await;
    assert!(grown < 200_000 * 5 / 4, "{grown} bytes for 200,000");
}

#[test]
fn the_count_of_uncopied_pages_follows_commits_and_copies_nothing_itself() {
    use crate::store::sqlite::wal::{checkpoint, uncopied_pages};
    let dir = tempfile::tempdir().unwrap();
    let db = Connection::open(dir.path().join("db")).unwrap();
    db.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE blobs (bytes)").unwrap();
    let pages = || uncopied_pages(&db).map_err(|failure| failure.0).unwrap();
    let before = pages();
    db.execute_batch("INSERT INTO blobs VALUES (zeroblob(100 * 4096))").unwrap();
    assert!(pages() >= before + 100 && pages() >= before + 100);
    checkpoint(&db, "PASSIVE");
    assert_eq!(pages(), 0);
}

#[tokio::test]
async fn the_log_stays_bounded_under_commits_that_never_pause() {
    let db = Fixture::new();
    let id = db.session("one").await;
    let log = format!("{}-wal", db.path().display());
    let mut largest = 0;
    for _ in 0..400 {
        db.write(&id, [text(1, &"x".repeat(128 * 1024))]).await;
        largest = largest.max(fs::metadata(&log).unwrap().len());
    }
    // One stretch is being copied while the next is written.
    assert!(largest < 20 * MIB, "the log reached {largest} bytes");
    assert_eq!(number(&db.path(), "SELECT count(*) FROM events WHERE kind = 'text'"), 400);
}

#[tokio::test]
async fn deleting_a_session_gives_its_room_back_at_once() {
    let db = Fixture::new();
    let (id, kept) = (db.session("one").await, db.session("kept").await);
    for _ in 0..16 {
        db.write(&id, [text(1, &"x".repeat(MIB as usize))]).await;
    }
    db.write(&kept, [text(1, "still here")]).await;
    assert!(bytes_on_disk(&db) > 16 * MIB);

    db.store.delete(&id).await.unwrap();
    assert!(bytes_on_disk(&db) < MIB, "{} bytes are left", bytes_on_disk(&db));
    assert_eq!(db.events_after(&kept, 0, 10).await.len(), 2);
}

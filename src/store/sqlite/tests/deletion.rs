use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::*;
use crate::model::Shelf;

const MIB: usize = 1 << 20;

fn count(db: &Connection, what: &str) -> usize {
    db.query_row(&format!("SELECT count(*) FROM {what}"), [], |row| row.get(0)).unwrap()
}

async fn large_session(db: &Fixture, name: &str, mebibytes: usize) -> SessionId {
    let id = db.session(name).await;
    for _ in 0..mebibytes {
        db.write(&id, [text(1, &"x".repeat(MIB))]).await;
    }
    id
}

#[tokio::test]
async fn other_writes_go_between_the_slices_and_free_pages_do_not_pile_up() {
    let db = Fixture::new();
    let (large, other) = (large_session(&db, "large", 48).await, db.session("other").await);
    let reader = Connection::open(db.path()).unwrap();
    let (mut rows_seen, mut most_free) = (Vec::new(), 0);
    let mut deletion = db.store.delete(&large);
    loop {
        let write = Commit { sync: true, ..commit([text(1, ".")], None) };
        tokio::select! {
            deleted = &mut deletion => break deleted.unwrap(),
            written = db.store.commit(&other, write) => drop(written.unwrap()),
        }
        rows_seen.push(count(&reader, "events WHERE session = 1"));
        let free = reader.pragma_query_value(None, "freelist_count", |row| row.get::<_, usize>(0));
        most_free = most_free.max(free.unwrap());
    }
    rows_seen.dedup();
    assert!(rows_seen.len() >= 6, "writes were answered with only {rows_seen:?} rows left");
    assert!(most_free * 4096 < 8 * MIB, "{most_free} pages were free at once");
    assert_eq!(count(&reader, "sessions"), 1);
}

#[tokio::test]
async fn a_deletion_that_is_cut_short_shows_nothing_and_is_finished_later() {
    let db = Fixture::new();
    let (id, kept) = (large_session(&db, "large", 12).await, db.session("kept").await);
    let marked = id.clone();
    let first_slice = move |db: &Connection| delete::remove_slice(db, delete::mark(db, &marked)?);
    assert!(db.store.connections.write(true, first_slice).await.unwrap());
    let db = db.reopen("second");

    let store = &db.store;
    let refusals = [
        store.session(&id).await.map(drop),
        store.snapshot(&id).await.map(drop),
        store.events(&id, 0, 10).await.map(drop),
        store.prompt(&id, 1).await.map(drop),
        store.commit(&id, accept(2, None)).await.map(drop),
        store.shelve(&id, Shelving::Restore("back".into())).await,
        store.shelve(&id, Shelving::Archive(Time::from_millis(3))).await,
        store.delete(&id).await,
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap_err().code), [Code::NotFound; 8]);
    let any = ListSessions { shelf: Shelf::Any, ..ListSessions::default() };
    let listed = store.sessions(&any).await.unwrap().items;
    assert_eq!(listed.iter().map(|session| &session.id).collect::<Vec<_>>(), [&kept]);
    assert_eq!(store.find(Lookup::Shelved("large")).await.unwrap(), []);

    let (reader, start) = (Connection::open(db.path()).unwrap(), Instant::now());
    while count(&reader, "sessions") > 1 {
        assert!(start.elapsed() < Duration::from_secs(90), "the rows were never removed");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(count(&reader, "events WHERE session = 1"), 0);
    assert_eq!(store.prompt(&kept, 1).await.unwrap().text(), "the prompt");
}

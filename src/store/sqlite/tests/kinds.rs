use rusqlite::Connection;
use serde_json::json;

use super::*;

fn kind_of(event: &Event) -> String {
    json!(event)["kind"].as_str().unwrap().to_owned()
}

fn stored_kinds(db: &Connection, id: &SessionId) -> Vec<String> {
    let sql = "SELECT kind FROM events JOIN sessions ON session = ordinal WHERE id = ?
               ORDER BY events.seq";
    read::all(db, sql, [id.as_str()], |row| Ok(row.get(0)?)).unwrap()
}

#[tokio::test]
async fn each_row_has_its_events_kind_and_the_latest_standing_ones_are_found() {
    let db = Fixture::new();
    let id = db.session("one").await;
    let usage = |used| EventKind::Usage { used, size: 9, cost: None };
    let commands = EventKind::Commands { commands: Vec::new() };
    let changes = [usage(1), commands.clone(), usage(2)].map(|kind| event(1, kind));
    db.write(&id, changes.into_iter().chain([tool_output(1, "a", "."), text(1, "hi")])).await;
    let raw = Connection::open(db.path()).unwrap();
    assert_eq!(
        stored_kinds(&raw, &id),
        ["turn_queued", "usage", "commands", "usage", "tool", "text"]
    );

    let lookalike = r#"INSERT INTO events (session, seq, at, kind, body)
                       VALUES (1, 99, 0, 'comment', '{"kind":"comment"}')"#;
    raw.execute(lookalike, []).unwrap();
    let standing = db.store.standing_events(&id).await.unwrap();
    assert_eq!(standing.into_iter().map(|it| it.kind).collect::<Vec<_>>(), [commands, usage(2)]);
}

#[tokio::test]
async fn the_first_releases_events_get_their_kinds() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("hostler.db");
    let released = "tests/fixtures/releases/0.1.0/home/hostler.db";
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join(released), &path).unwrap();
    let raw = Connection::open(&path).unwrap();
    let sql = "SELECT id FROM sessions WHERE name = 'talked'";
    let id: SessionId = raw.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap().into();
    let add = "INSERT INTO events (session, seq, at, kind, body)
               SELECT ordinal, seq + ?, 0, 'json', ? FROM sessions WHERE name = 'talked'";
    raw.execute(add, params![1, r#"{"kind":"plan","entries":[]}"#]).unwrap();
    raw.execute(add, params![2, r#"{"kind":"plan","#]).unwrap();
    let rows_before = stored_kinds(&raw, &id).len();

    let store = SqliteStore::open(&path).unwrap();

    let events = store.events(&id, 0, 1000).await.unwrap().items;
    let kinds: Vec<_> = events.iter().map(kind_of).collect();
    assert_eq!(kinds.len(), rows_before);
    assert!(["prompt", "tool", "turn_ended"].iter().all(|kind| kinds.contains(&kind.to_string())));
    let expected = events.iter().map(|event| match &event.kind {
        EventKind::Tool { .. } | EventKind::Prompt { .. } => "json".to_owned(),
        EventKind::Notice { code, .. } if code == "damaged" => "json".to_owned(),
        _ => kind_of(event),
    });
    assert_eq!(stored_kinds(&raw, &id), expected.collect::<Vec<_>>());
    let standing = store.standing_events(&id).await.unwrap();
    assert_eq!(standing.last(), Some(&events[events.len() - 2]));
}

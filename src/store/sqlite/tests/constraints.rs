use serde_json::{from_value, json};

use super::*;
use crate::model::{ContextSwap, Error, TurnStatus, record::Outcome};

fn run(number: u32, conversation: &str, has_ended: bool) -> Change {
    let at = Time::from_millis(2);
    let record = json!({
        "number": number, "cleanup": if has_ended { "confirmed" } else { "active" }, "attempts": 0,
        "started_at": at, "ended_at": has_ended.then_some(at), "launch": number, "identity": null,
        "credential": "", "conversation": conversation, "tenure": "lasting", "defaults": {},
        "applied": {}, "orders": 0, "owed": [],
    });
    Change::Run(from_value(record).unwrap())
}

#[tokio::test]
async fn a_session_and_a_conversation_have_one_open_run() {
    let db = Fixture::new();
    let (one, other) = (db.session("one").await, db.session("other").await);
    db.write(&one, [run(1, "talk", false)]).await;
    for (id, second) in [(&one, run(2, "another", false)), (&other, run(1, "talk", false))] {
        let error = db.store.commit(id, commit([second], None)).await.unwrap_err();
        assert!(error.message.contains("UNIQUE"), "{error}");
    }
    assert_eq!(db.store.open_runs().await.unwrap(), [(one.clone(), 1)]);

    db.write(&one, [run(1, "talk", true), run(2, "another", false)]).await;
    db.write(&other, [run(1, "talk", false)]).await;
    assert_eq!(db.store.open_runs().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_session_with_an_open_run_cannot_be_deleted_nor_its_workspace() {
    let db = Fixture::new();
    let id = db.session("one").await;
    db.write(&id, [run(1, "talk", false)]).await;
    assert_eq!(db.store.delete(&id).await.unwrap_err().code, Code::RuntimeCleanupPending);
    db.store.delete_workspace("w").await.unwrap();
    assert_eq!(db.store.header(&id).await.unwrap().workspace.id, "w");

    db.write(&id, [run(1, "talk", true)]).await;
    db.store.delete(&id).await.unwrap();
    assert_eq!(db.store.header(&id).await.unwrap_err().code, Code::NotFound);
    assert_eq!(db.store.unused_workspaces().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_failed_commit_writes_nothing_and_spares_its_group() {
    let db = Fixture::new();
    let (one, other) = (db.session("one").await, db.session("other").await);
    let before = db.store.session(&one).await.unwrap();
    let doomed = commit([text(1, "lost"), run(1, "a", false), run(2, "b", false)], None);
    let sound = commit([text(1, "kept")], None);
    let outcomes = tokio::join!(db.store.commit(&one, doomed), db.store.commit(&other, sound));
    assert!(outcomes.0.is_err() && outcomes.1.is_ok());
    assert_eq!(db.store.session(&one).await.unwrap(), before);
    assert_eq!(db.events_after(&one, before.last_seq, 10).await, []);
    assert_eq!(db.events_after(&other, before.last_seq, 10).await.len(), 1);
}

#[tokio::test]
async fn names_are_unique_in_a_placement_and_keys_in_the_home() {
    let db = Fixture::new();
    db.session("one").await;
    assert_eq!(db.store.create(creation("ONE")).await.unwrap_err().code, Code::NameTaken);
    let mut elsewhere = Creation { key: Some("key".into()), ..creation("ONE") };
    elsewhere.header.placement = Placement::of(Some("/project".into()));
    db.store.create(elsewhere).await.unwrap();
    let same_key = Creation { key: Some("key".into()), ..creation("two") };
    assert_eq!(db.store.create(same_key).await.unwrap_err().code, Code::KeyConflict);
}

#[tokio::test]
async fn a_turns_key_is_taken_unless_it_failed_undelivered() {
    let db = Fixture::new();
    let id = db.session("one").await;
    let fail = |number, delivered| {
        let outcome = Outcome::because(TurnStatus::Failed, Error::invalid("no"));
        let ended = Some((outcome, Time::from_millis(3)));
        Change::Turn(Box::new(TurnRecord { ended, delivered, ..turn(number) }))
    };
    let is_accepted =
        async |number| db.store.commit(&id, accept(number, Some("key"))).await.unwrap();
    assert!(is_accepted(2).await && !is_accepted(3).await);
    db.write(&id, [fail(2, false)]).await;
    assert!(is_accepted(3).await);
    db.write(&id, [fail(3, true)]).await;
    assert!(!is_accepted(4).await);
}

#[tokio::test]
async fn a_context_is_swapped_only_if_it_is_the_expected_one() {
    let db = Fixture::new();
    let id = db.session("one").await;
    for (version, is_swapped) in [(1, true), (2, false)] {
        let replacement = from_value(json!({"version": version})).unwrap();
        let swap = Proposal::Swap(ContextSwap { expected: Default::default(), replacement });
        assert_eq!(db.store.commit(&id, commit([], Some(swap))).await.unwrap(), is_swapped);
        assert_eq!(db.store.snapshot(&id).await.unwrap().context["version"], 1);
    }
}

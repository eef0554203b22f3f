//! Replacing an idle run with a newly prepared one.

use hostler::model::{Overlay, Reprepare};
use serde_json::Value;

use super::rig::*;

fn swap(expect: Value, replacement: Value) -> Reprepare {
    let mut how = Reprepare::default();
    (how.expect, how.context) = (Some(context(expect)), Some(context(replacement)));
    how
}

fn last_context(rig: &Rig) -> Value {
    rig.probe.seen().prepared.last().unwrap().context.clone().into()
}

async fn stored_context(rig: &Rig, id: &SessionId) -> Value {
    rig.session(id).await.context.into()
}

fn reprepare_with_an_overlay(has_run: bool) {
    scenario(async |rig| {
        let lasting = json!({"a": true, "who": "owner", "n": {"x": 1, "id": "old"}});
        let link = rig.sandbox.root.join("link");
        std::os::unix::fs::symlink(&rig.sandbox.repo, &link).unwrap();
        let id = rig.create(|new| (new.cwd, new.context) = (link, context(lasting.clone()))).await;
        rig.complete(&id, "say first").await;
        let conversation = rig.conversation(&id).await;
        if !has_run {
            rig.host.release(&id, 1).await.unwrap();
        }

        let mut how = Reprepare::default();
        let overlay = json!({"id": "i1", "who": "the-lender", "n": {"id": "i1"}});
        how.overlay = Some(Overlay::new(context(overlay)));
        assert_eq!(rig.host.reprepare(&id, how).await.unwrap().run, 2);
        let merged = json!({"a": true, "id": "i1", "who": "the-lender", "n": {"x": 1, "id": "i1"}});
        assert_eq!(last_context(rig), merged);
        assert_eq!(stored_context(rig, &id).await, lasting);
        assert!(!rig.home_holds("the-lender"));
        assert_eq!(rig.run(&id, 1).await.cleanup, Cleanup::Confirmed);

        assert_eq!(rig.asked("session/resume"), [&*conversation]);
        let servers = json!([{
            "type": "http", "name": "tools", "url": "http://tools.invalid/mcp",
            "headers": [{"name": "X-Who", "value": "the-lender"}],
        }]);
        assert_eq!(rig.sandbox.received("session/resume")[0]["mcpServers"], servers);
        assert_eq!(rig.complete(&id, "env WHO").await, "WHO=the-lender");
        assert_eq!(rig.complete(&id, "env HOSTLER_SESSION").await, format!("HOSTLER_SESSION={id}"));
        let placement = rig.complete(&id, "env HOSTLER_PLACEMENT").await;
        let placement: Value = serde_json::from_str(placement.split_once('=').unwrap().1).unwrap();
        let (project, key) = (&rig.sandbox.repo, rig.session(&id).await.placement.key);
        assert_eq!(placement, json!({"kind": "project", "project": project, "key": key}));
        assert_eq!(rig.conversation(&id).await, conversation);

        // The session stays in memory across this, so it shows that the lasting context is intact.
        rig.host.reprepare(&id, Reprepare::default()).await.unwrap();
        assert_eq!(last_context(rig), lasting);
    });
}

#[test]
fn an_overlay_reaches_the_run_that_replaces_an_idle_one_and_nothing_else() {
    reprepare_with_an_overlay(true);
}

#[test]
fn with_no_run_an_overlay_reaches_one_resume_and_nothing_else() {
    reprepare_with_an_overlay(false);
}

#[test]
fn a_replacement_context_is_committed_before_the_call_returns() {
    scenario(async |rig| {
        let id = rig.idle().await;
        let write = rig.probe.hold(Point::Swap);
        let how = swap(json!({"who": "owner"}), json!({"who": "heir"}));
        let mut reprepare = rig.waiting(&id, rig.host.reprepare(&id, how)).await;
        write.reached().await;
        rig.catch_up(&id).await;
        assert!(now_or_never(&mut reprepare).is_none());

        write.release();
        reprepare.await.unwrap();
        assert_eq!(stored_context(rig, &id).await, json!({"who": "heir"}));
        assert_eq!((last_context(rig), rig.probe.count(Point::Swap)), (json!({"who": "heir"}), 1));
        assert_eq!(rig.complete(&id, "env WHO").await, "WHO=heir");
        assert_eq!(rig.probe.count(Point::Open), 2);
    });
}

#[test]
fn an_unexpected_context_leaves_no_run_with_the_replacement() {
    scenario(async |rig| {
        let id = rig.idle().await;
        let stale = swap(json!({"who": "stranger"}), json!({"who": "heir"}));
        assert_eq!(rig.host.reprepare(&id, stale).await.unwrap_err().code, Code::ContextConflict);
        assert_eq!((rig.probe.count(Point::Prepare), rig.probe.count(Point::Close)), (1, 0));

        // This time only the store finds the conflict, when the new run is up already.
        rig.probe.inject(Point::Swap, Fault::Mangle);
        let late = swap(json!({"who": "owner"}), json!({"who": "heir"}));
        assert_eq!(rig.host.reprepare(&id, late).await.unwrap_err().code, Code::ContextConflict);
        assert_eq!(rig.run(&id, 2).await.cleanup, Cleanup::Confirmed);
        assert_eq!(stored_context(rig, &id).await, json!({"who": "owner"}));
        assert_eq!(rig.complete(&id, "env WHO").await, "WHO=owner");
    });
}

async fn assert_too_active_to_reprepare(rig: &Rig, id: &SessionId) {
    let error = rig.host.reprepare(id, Reprepare::default()).await.unwrap_err();
    assert_eq!(error.code, Code::SessionActive);
    assert_eq!((rig.probe.count(Point::Prepare), rig.probe.count(Point::Close)), (1, 0));
}

#[test]
fn a_turn_that_only_the_store_shows_refuses_a_reprepare() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        let attach = rig.probe.hold(Point::Attach);
        rig.restart().await;
        attach.reached().await;
        assert_too_active_to_reprepare(rig, &id).await;
    });
}

#[test]
fn a_turn_that_the_store_does_not_show_yet_refuses_a_reprepare() {
    scenario(async |rig| {
        let id = rig.idle().await;
        let accept = rig.probe.hold(Point::Accept);
        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new(BUSY))).await;
        accept.reached().await;
        assert_eq!(rig.status(&id).await, SessionStatus::Completed);
        assert_too_active_to_reprepare(rig, &id).await;

        accept.release();
        send.await.unwrap();
        assert_too_active_to_reprepare(rig, &id).await;
    });
}

#[test]
fn a_failed_replacement_reports_its_cause_and_is_cleaned_up_once() {
    for point in [Point::Close, Point::Reserve, Point::Open] {
        scenario(async |rig| {
            let id = rig.idle().await;
            rig.probe.inject(point, Fault::Fail("the original cause"));
            let error = rig.host.reprepare(&id, Reprepare::default()).await.unwrap_err();
            assert!(error.message.contains("the original cause"), "{point:?}: {error}");
            rig.catch_up(&id).await;
            let spent = rig.probe.seen().spent.clone();
            let its_own = spent.iter().filter(|spent| spent.launch == 2);
            assert_eq!(its_own.map(|spent| spent.keep_recoverable).collect::<Vec<_>>(), [true]);
            assert_eq!(rig.complete(&id, "recall").await, r#"["say first"]"#);
        });
    }
}

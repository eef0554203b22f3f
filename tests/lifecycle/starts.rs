//! A stop against a start. Each case holds for a first start and for a follow-up, in both runtimes.

use hostler::model::Runtime;

use super::rig::*;

/// It answers a first `say TEXT` as the scripted agent does, and stays.
const TERMINAL: &str = r#"
[agents.terminal]
runtime = "pty"
command = ["sh", "-c", 'printf %s "${0#say }"; exec cat', "{{prompt}}"]
interactive = true
quiet_after = "500ms"
"#;

/// Runs `case` with a draft of each kind, beside a session that has had a turn in its workspace.
fn with_each_draft(case: impl AsyncFn(&Rig, &SessionId, &SessionId)) {
    let kinds = ["scripted", "terminal"].map(|agent| [(agent, false), (agent, true)]);
    for (agent, follows) in kinds.concat() {
        scenario(async |rig| {
            rig.sandbox.configure(&format!("default_agent = '{agent}'\n{TERMINAL}"));
            let neighbour = rig.idle().await;
            let draft = rig.create(|new| {
                (new.prompt, new.draft) = (Some("say drafted".into()), true);
                new.follow_up = follows.then(|| neighbour.clone());
            });
            let id = draft.await;
            rig.probe.reset_counts();
            case(rig, &id, &neighbour).await;
            assert_never_started(rig, &id).await;

            assert_eq!(rig.complete(&id, "say later").await, "later");
            assert_eq!(rig.run(&id, 1).await.runtime == Runtime::Pty, agent == "terminal");
            assert_eq!((rig.totals(&id).await, rig.probe.count(Point::Reserve)), ((1, 1, 1), 1));
            assert_eq!(rig.conversation(&id).await == rig.conversation(&neighbour).await, follows);
        });
    }
}

async fn assert_never_started(rig: &Rig, id: &SessionId) {
    rig.catch_up(id).await;
    assert_eq!(rig.status(id).await, SessionStatus::Cancelled);
    assert_eq!(rig.totals(id).await, (0, 0, 0));
    for point in [Point::Prepare, Point::Reserve, Point::Close] {
        assert_eq!(rig.probe.count(point), 0, "{point:?}");
    }
}

#[test]
fn a_stop_refuses_a_start_that_waits_for_a_checkpoint() {
    with_each_draft(async |rig, id, neighbour| {
        let checkpoint = rig.probe.hold(Point::Checkpoint);
        rig.complete(neighbour, "say second").await;
        checkpoint.reached().await;
        let start = rig.waiting(id, rig.host.start(id, true)).await;
        assert_eq!(rig.totals(id).await, (0, 0, 0));

        rig.host.stop(id).await.unwrap();
        assert_eq!(start.await.unwrap_err().code, Code::SessionNotAdmitted);
        assert_never_started(rig, id).await;
        checkpoint.release();
        // The gate has opened again by the time that this has run.
        rig.complete(neighbour, "say third").await;
    });
}

#[test]
fn a_start_is_refused_at_once_while_a_stop_is_in_flight() {
    // The stop is held as it loads the session, and then as it commits.
    for point in [Point::Snapshot, Point::Commit] {
        with_each_draft(async |rig, id, _| {
            let held = rig.probe.hold(point);
            let mut stop = Box::pin(rig.host.stop(id));
            assert!(now_or_never(&mut stop).is_none());
            held.reached().await;
            rig.probe.reset_counts();

            assert_eq!(rig.host.start(id, true).await.unwrap_err().code, Code::SessionNotAdmitted);
            assert_eq!(rig.probe.seen().calls, []);
            held.release();
            stop.await.unwrap();
        });
    }
}

#[test]
fn a_stop_does_not_wait_for_the_read_that_a_start_hangs_in() {
    // A start reads the snapshot to load the session, and the header once more to be admitted.
    for (point, passed) in [(Point::Snapshot, 0), (Point::Header, 1)] {
        with_each_draft(async |rig, id, _| {
            (0..passed).for_each(|_| rig.probe.hold(point).release());
            let read = rig.probe.hold(point);
            let mut start = Box::pin(rig.host.start(id, true));
            assert!(now_or_never(&mut start).is_none());
            read.reached().await;

            rig.host.stop(id).await.unwrap();
            assert_eq!(start.await.unwrap_err().code, Code::SessionNotAdmitted);
            let before = rig.session(id).await;
            read.end_with(Fault::Fail("the read failed late"));
            rig.catch_up(id).await;
            assert_eq!(rig.session(id).await, before);
        });
    }
}

#[test]
fn a_preparation_that_ends_after_a_stop_is_cleaned_up_and_never_run() {
    scenario(async |rig| {
        let id = rig.blank().await;
        let (prepare, clean_up) = (rig.probe.hold(Point::Prepare), rig.probe.hold(Point::CleanUp));
        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new(BUSY))).await;
        prepare.reached().await;
        rig.host.stop(&id).await.unwrap();
        assert_eq!(send.await.unwrap_err().code, Code::SessionNotAdmitted);

        prepare.release();
        clean_up.reached().await;
        assert_eq!((rig.totals(&id).await, rig.probe.count(Point::Reserve)), ((1, 1, 0), 0));
    });
}

//! Stops, releases and cleanups, against sends and against their own failures.

use super::rig::*;

#[test]
fn a_second_turn_reuses_the_run_and_a_stop_closes_it_once() {
    scenario(async |rig| {
        let id = rig.blank().await;
        let first = rig.complete(&id, "env HOSTLER_CREDENTIAL").await;
        // This is answered only once the session has no commit in flight.
        rig.host.fence_history(&id, false).await.unwrap();
        assert!(rig.probe.seen().events.iter().all(|event| event.strong_count() == 0));

        let credential = rig.begin(&id).await;
        assert_eq!(first, format!("HOSTLER_CREDENTIAL={credential}"));
        assert!(rig.accepts(&credential));
        assert_eq!(rig.status(&id).await, SessionStatus::Running);
        assert_eq!(rig.probe.last_outcome(), LaunchOutcome::Reused);
        assert_eq!((rig.totals(&id).await, rig.probe.count(Point::Open)), ((2, 2, 1), 1));

        rig.host.stop(&id).await.unwrap();
        assert_eq!(rig.probe.count(Point::Close), 1);
        assert_eq!(rig.status(&id).await, SessionStatus::Cancelled);
        assert!(!rig.accepts(&credential));
    });
}

#[test]
fn a_send_waits_for_a_stop_and_then_resumes() {
    scenario(async |rig| {
        let (id, credential) = rig.warm().await;
        let close = rig.probe.hold(Point::Close);
        let stop = rig.waiting(&id, rig.host.stop(&id)).await;
        close.reached().await;
        assert!(!rig.accepts(&credential));
        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new(BUSY))).await;
        assert_eq!((rig.turns(&id).await.len(), rig.probe.count(Point::Prepare)), (2, 1));

        close.release();
        stop.await.unwrap();
        send.await.unwrap();
        let (first, second) = (rig.run(&id, 1).await, rig.run(&id, 2).await);
        assert_eq!(first.cleanup, Cleanup::Confirmed);
        assert!(first.ended_at.unwrap() <= second.started_at);
        assert_eq!(rig.asked("session/resume"), [rig.conversation(&id).await]);
        assert!(rig.asked("session/load").is_empty());
        // The last turn to end was cancelled, and the live one outranks it.
        assert_eq!(rig.turns(&id).await[1..], [TurnStatus::Cancelled, TurnStatus::Running]);
        assert_eq!(rig.status(&id).await, SessionStatus::Running);
    });
}

#[test]
fn a_send_retries_the_close_that_failed_a_stop() {
    scenario(async |rig| {
        let (id, old) = rig.warm().await;
        let conversation = rig.conversation(&id).await;
        rig.probe.inject(Point::Close, Fault::Fail("the first close failed"));
        assert_eq!(rig.host.stop(&id).await.unwrap_err().message, "the first close failed");
        assert!(!rig.accepts(&old));

        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new(BUSY))).await;
        assert_eq!(rig.probe.count(Point::Close), 2);
        send.await.unwrap();
        assert_eq!((rig.probe.count(Point::Close), rig.probe.count(Point::Open)), (2, 2));
        assert_eq!(rig.asked("session/resume"), [conversation]);
        assert!(rig.accepts(&rig.credential(&id)) && !rig.accepts(&old));

        let run = rig.run(&id, 1).await;
        assert_eq!((run.cleanup, run.error, run.attempts), (Cleanup::Confirmed, None, 1));
        assert_eq!(rig.probe.seen().owned, [2]);
        let session = rig.session(&id).await;
        assert_eq!((session.status, session.blocked), (SessionStatus::Running, None));
        assert_eq!(rig.totals(&id).await, (3, 3, 2));
        assert_eq!(rig.probe.last_outcome(), LaunchOutcome::Spawned);
        assert!(rig.notices(&id).await.is_empty());
        let events = rig.events(&id).await;
        assert!(!events.iter().any(|event| matches!(event.kind, EventKind::Diagnostic { .. })));
    });
}

#[test]
fn a_run_that_will_not_close_stays_owned_and_refuses_sends() {
    scenario(async |rig| {
        let (id, credential) = rig.warm().await;
        let identity = rig.store.snapshot(&id).await.unwrap().run.unwrap().identity;
        rig.probe.inject(Point::Close, Fault::Fail("the first close failed"));
        // Held, so that the retry timer cannot get ahead of the test.
        let (second, third) = (rig.probe.hold(Point::Close), rig.probe.hold(Point::Close));
        rig.host.stop(&id).await.unwrap_err();
        assert_eq!(rig.status(&id).await, SessionStatus::Stopping);

        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new(BUSY))).await;
        second.end_with(Fault::Fail("the second close failed"));
        let error = send.await.unwrap_err();
        assert_eq!(error.code, Code::RuntimeCleanupPending);
        assert!(error.message.contains("the second close failed"), "{error}");
        assert_eq!((rig.probe.count(Point::Prepare), rig.probe.count(Point::Open)), (1, 1));
        assert!(!rig.accepts(&credential));
        assert_eq!(rig.status(&id).await, SessionStatus::Stopping);
        assert_eq!((rig.totals(&id).await, rig.turns(&id).await.len()), ((2, 2, 1), 2));

        let stored = rig.store.snapshot(&id).await.unwrap();
        let record = stored.run.unwrap();
        assert!(stored.session.stopping);
        assert_eq!((record.run.cleanup, record.run.attempts), (Cleanup::Failed, 2));
        assert_eq!(record.run.error.unwrap(), "the second close failed");
        assert_eq!(record.identity, identity);
        assert_eq!(rig.probe.seen().owned, [1]);

        third.release();
        rig.host.stop(&id).await.unwrap();
        assert_eq!(rig.probe.count(Point::Close), 3);
        assert_eq!(rig.status(&id).await, SessionStatus::Cancelled);
        rig.begin(&id).await;
        assert_eq!(rig.totals(&id).await, (3, 3, 2));
    });
}

#[test]
fn a_failed_close_is_retried_unasked() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        rig.probe.inject(Point::Close, Fault::Fail("the close failed"));
        rig.host.stop(&id).await.unwrap_err();
        assert_eq!(rig.host.wait(&id, 2).await.unwrap().status, TurnStatus::Cancelled);
        assert_eq!(rig.probe.count(Point::Close), 2);
    });
}

#[test]
fn a_cleanup_and_a_send_join_the_release_that_is_being_recorded() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        let write = rig.probe.hold(Point::Confirm);
        let release = rig.waiting(&id, rig.host.release(&id, 1)).await;
        write.reached().await;
        let cleanup = rig.waiting(&id, rig.host.clean_up(&id, 1)).await;
        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new(BUSY))).await;
        assert_eq!((rig.probe.count(Point::Close), rig.probe.count(Point::Open)), (1, 1));
        assert_eq!(rig.totals(&id).await, (2, 2, 1));

        write.release();
        release.await.unwrap();
        cleanup.await.unwrap();
        send.await.unwrap();
        assert_eq!((rig.probe.count(Point::Close), rig.probe.count(Point::Open)), (1, 2));
        assert_eq!(rig.probe.count(Point::Confirm), 1);
    });
}

#[test]
fn a_confirmation_that_was_not_written_is_written_again_without_closing_again() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        let (write, rewrite) = (rig.probe.hold(Point::Confirm), rig.probe.hold(Point::Confirm));
        let release = rig.waiting(&id, rig.host.release(&id, 1)).await;
        write.reached().await;
        let cleanup = rig.waiting(&id, rig.host.clean_up(&id, 1)).await;
        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new(BUSY))).await;

        write.end_with(Fault::Mangle);
        let error = release.await.unwrap_err();
        assert!(error.message.contains("not durably confirmed"), "{error}");
        for error in [cleanup.await.unwrap_err(), send.await.unwrap_err()] {
            assert_eq!((error.code, error.retryable), (Code::RuntimeCleanupPending, true));
        }
        assert_eq!((rig.totals(&id).await, rig.turns(&id).await.len()), ((2, 2, 1), 2));
        assert_eq!(rig.run(&id, 1).await.cleanup, Cleanup::Failed);
        assert_eq!(rig.probe.seen().owned, [1]);

        rewrite.release();
        rig.host.clean_up(&id, 1).await.unwrap();
        assert_eq!(rig.run(&id, 1).await.cleanup, Cleanup::Confirmed);
        rig.begin(&id).await;
        assert_eq!((rig.probe.count(Point::Close), rig.totals(&id).await), (1, (3, 3, 2)));
    });
}

#[test]
fn a_cleanup_waits_for_a_hand_off_to_unwind() {
    scenario(async |rig| {
        let id = rig.idle().await;
        rig.complete(&id, "say second").await;
        let hand_off = rig.probe.hold(Point::HandOff);
        let send = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new("say third"))).await;
        hand_off.reached().await;
        let cleanup = rig.waiting(&id, rig.host.clean_up(&id, 1)).await;
        assert_eq!(rig.probe.count(Point::Close), 0);
        assert!(!rig.accepts(&rig.credential(&id)));

        hand_off.release();
        let error = send.await.unwrap_err();
        assert_eq!((error.code, error.retryable), (Code::RuntimeAdmissionCancelled, true));
        cleanup.await.unwrap();
        assert_eq!((rig.probe.count(Point::Open), rig.probe.count(Point::Close)), (1, 1));
        assert_eq!(rig.totals(&id).await, (3, 3, 1));
        assert_eq!(rig.probe.last_outcome(), LaunchOutcome::NoChild);
        assert_eq!(rig.run(&id, 1).await.cleanup, Cleanup::Confirmed);
        assert!(!rig.host.turn(&id, 3).await.unwrap().delivered);
        assert_eq!(rig.asked("session/prompt").len(), 2);
    });
}

#[test]
fn release_and_cleanup_never_touch_a_later_run() {
    scenario(async |rig| {
        let id = rig.cold().await;
        assert_eq!(rig.status(&id).await, SessionStatus::Completed);
        let credential = rig.begin(&id).await;
        rig.host.release(&id, 1).await.unwrap();
        rig.host.clean_up(&id, 1).await.unwrap();
        assert_eq!(rig.probe.count(Point::Close), 1);
        assert_eq!(rig.run(&id, 2).await.cleanup, Cleanup::Active);
        assert_eq!(rig.status(&id).await, SessionStatus::Running);
        assert!(rig.accepts(&credential));
    });
}

#[test]
fn a_stop_kills_while_the_store_hangs() {
    scenario(async |rig| {
        let (id, credential) = rig.warm().await;
        let (write, close) = (rig.probe.hold(Point::Commit), rig.probe.hold(Point::Close));
        let stop = rig.waiting(&id, rig.host.stop(&id)).await;
        write.reached().await;
        close.reached().await;
        assert!(!rig.accepts(&credential));
        drop((write, close));
        stop.await.unwrap();
    });
}

//! Accepting turns, their keys, and the order that they run in.

use super::rig::*;
use crate::support::Latch;

fn keyed(prompt: &str) -> NewTurn {
    let mut turn = NewTurn::new(prompt);
    turn.key = Some("the-key".into());
    turn
}

#[test]
fn a_stop_withdraws_the_turns_queued_before_it_and_no_later_one() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        for _ in 0..2 {
            rig.host.send(&id, NewTurn::new("say withdrawn")).await.unwrap();
        }
        let (stopped, later) =
            tokio::join!(biased; rig.host.stop(&id), rig.complete(&id, "say later"));
        assert_eq!((stopped, &*later), (Ok(()), "later"));
        assert_eq!(rig.turns(&id).await[1..4], [TurnStatus::Cancelled; 3]);
        assert!(!rig.host.turn(&id, 3).await.unwrap().delivered);
        assert_eq!((rig.totals(&id).await, rig.asked("session/prompt").len()), ((3, 3, 2), 3));
    });
}

#[test]
fn a_release_keeps_the_queue() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        rig.host.send(&id, NewTurn::new("say queued")).await.unwrap();
        rig.host.release(&id, 1).await.unwrap();
        assert_eq!(rig.reply(&id, 3).await, "queued");
        assert_eq!(rig.turns(&id).await[1], TurnStatus::Interrupted);
    });
}

#[test]
fn a_turn_that_fails_before_delivery_frees_its_key() {
    scenario(async |rig| {
        let id = rig.blank().await;
        rig.probe.inject(Point::Prepare, Fault::Fail("no launch"));
        let error = rig.host.deliver(&id, keyed("say once")).await.unwrap_err();
        let failed = rig.host.turn(&id, 1).await.unwrap();
        assert_eq!((failed.status, failed.delivered), (TurnStatus::Failed, false));
        assert_eq!((failed.error, failed.key), (Some(error), None));
        assert_eq!(rig.totals(&id).await, (1, 1, 0));

        for _ in 0..2 {
            assert_eq!(rig.host.send(&id, keyed("say once")).await.unwrap().number, 2);
            assert_eq!(rig.reply(&id, 2).await, "once");
        }
        assert_eq!(rig.asked("session/prompt").len(), 1);
        let other = rig.host.send(&id, keyed("say other")).await;
        assert_eq!(other.unwrap_err().code, Code::KeyConflict);
    });
}

#[test]
fn a_refused_send_leaves_no_turn_and_no_key() {
    scenario(async |rig| {
        let id = rig.blank().await;
        rig.host.fence_history(&id, true).await.unwrap();
        let refused = rig.host.send(&id, keyed("say refused")).await;
        assert_eq!(refused.unwrap_err().code, Code::EditRetryInProgress);
        assert_eq!((rig.turns(&id).await, rig.totals(&id).await), (vec![], (0, 0, 0)));

        rig.host.fence_history(&id, false).await.unwrap();
        assert_eq!(rig.host.deliver(&id, keyed("say accepted")).await.unwrap().number, 1);
    });
}

#[test]
fn simultaneous_sends_with_one_key_are_one_turn() {
    scenario(async |rig| {
        let id = rig.blank().await;
        let send = || rig.host.send(&id, keyed("say once"));
        let (one, other) = tokio::join!(send(), send());
        assert_eq!((one.unwrap().number, other.unwrap().number), (1, 1));
        rig.reply(&id, 1).await;
        assert_eq!(rig.turns(&id).await.len(), 1);
    });
}

#[test]
fn a_repeated_delivery_waits_for_the_first_and_shares_its_fate() {
    scenario(async |rig| {
        let id = rig.blank().await;
        let prepare = rig.probe.hold(Point::Prepare);
        rig.host.send(&id, keyed("say once")).await.unwrap();
        prepare.reached().await;
        let fail_once_it_waits = async {
            rig.idle().await;
            prepare.end_with(Fault::Fail("no launch"));
        };
        let (repeat, ()) =
            tokio::join!(rig.host.deliver(&id, keyed("say once")), fail_once_it_waits);
        assert_eq!(repeat.unwrap_err().message, "no launch");
    });
}

/// A prompt that keeps its slot until the latch opens. One that asks for an approval would not.
fn held_by(latch: &Latch) -> String {
    format!("say held\nawait {}", latch.0.display())
}

fn is_text(kind: &EventKind) -> bool {
    matches!(kind, EventKind::Text { .. })
}

#[test]
fn turns_past_max_running_wait_in_order() {
    configured("max_running = 1", async |rig| {
        let mut queue = Vec::new();
        for name in ["a", "b", "c", "d"] {
            let latch = rig.sandbox.latch(name);
            queue.push((rig.create(|new| new.prompt = Some(held_by(&latch).into())).await, latch));
        }
        // Neither a stopped session nor an idle run keeps a slot.
        rig.host.stop(&queue.remove(2).0).await.unwrap();
        for (index, (id, latch)) in queue.iter().enumerate() {
            rig.until(id, 1, is_text).await;
            for (later, _) in &queue[index + 1..] {
                assert_eq!(rig.status(later).await, SessionStatus::Queued);
                assert_eq!(rig.totals(later).await, (0, 0, 0));
            }
            latch.open();
            rig.reply(id, 1).await;
        }
    });
}

#[test]
fn after_a_restart_the_adopted_turn_keeps_its_slot_and_the_rest_their_order() {
    configured("max_running = 1", async |rig| {
        let (last, next, running) = (rig.idle().await, rig.blank().await, rig.blank().await);
        let (first, second) = (rig.sandbox.latch("first"), rig.sandbox.latch("second"));
        rig.host.send(&running, NewTurn::new(held_by(&first))).await.unwrap();
        rig.host.send(&next, NewTurn::new(held_by(&second))).await.unwrap();
        rig.until(&running, 1, is_text).await;
        rig.host.send(&last, NewTurn::new("say last")).await.unwrap();
        rig.restart().await;
        // A launch that needs no slot: time enough for any that should not begin.
        rig.host.ensure(&rig.blank().await).await.unwrap();
        assert_eq!(rig.status(&next).await, SessionStatus::Queued);

        first.open();
        rig.until(&next, 1, is_text).await;
        assert_eq!(rig.status(&last).await, SessionStatus::Queued);
        second.open();
        assert_eq!(rig.reply(&last, 2).await, "last");
    });
}

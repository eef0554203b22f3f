//! An overlay that is lent to one turn.

use super::rig::*;

#[test]
fn a_fenced_history_refuses_a_lent_turn_at_delivery_and_closes_its_run_first() {
    scenario(async |rig| {
        let id = rig.cold().await;
        rig.host.fence_history(&id, true).await.unwrap();
        rig.probe.reset_counts();
        let close = rig.probe.hold(Point::Close);
        let turn = lending("say lent", json!({"who": "the-lender"}));
        let mut lent = rig.waiting(&id, rig.host.deliver(&id, turn)).await;
        close.reached().await;
        let plain = rig.waiting(&id, rig.host.deliver(&id, NewTurn::new("say plain"))).await;
        assert!(now_or_never(&mut lent).is_none());

        close.release();
        assert_eq!(lent.await.unwrap_err().code, Code::EditRetryInProgress);
        assert_eq!(rig.run(&id, 2).await.cleanup, Cleanup::Confirmed);
        assert_eq!(plain.await.unwrap_err().code, Code::EditRetryInProgress);
        assert_eq!((rig.probe.count(Point::Prepare), rig.probe.count(Point::Close)), (1, 1));
        assert_eq!(rig.turns(&id).await, [TurnStatus::Completed, TurnStatus::Failed]);
        assert_eq!(rig.asked("session/prompt").len(), 1);

        rig.host.fence_history(&id, false).await.unwrap();
        assert_eq!(rig.complete(&id, "env WHO").await, "WHO=owner");
    });
}

#[test]
fn an_overlay_serves_one_turn_even_across_a_restart() {
    for restarts in [false, true] {
        scenario(async |rig| {
            let id = rig.idle().await;
            let turn = lending("ask\nenv WHO", json!({"who": "the-lender"}));
            rig.host.deliver(&id, turn).await.unwrap();
            rig.host.send(&id, NewTurn::new("env WHO")).await.unwrap();
            rig.until_asked(&id, 2).await;
            assert!(!rig.home_holds("the-lender") && rig.home_holds("say first"));
            let credential = rig.credential(&id);
            if restarts {
                rig.restart().await;
            }

            rig.host.answer(&id, None, allow()).await.unwrap();
            assert!(rig.reply(&id, 2).await.ends_with("WHO=the-lender"));
            assert!(!rig.accepts(&credential));
            assert_eq!(rig.reply(&id, 3).await, "WHO=owner");
            assert_eq!(rig.run(&id, 2).await.cleanup, Cleanup::Confirmed);
            assert_eq!(rig.totals(&id).await, (3, 3, 3));
        });
    }
}

#[test]
fn a_send_with_an_overlay_never_queues() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        let turn = lending("say lent", json!({"who": "the-lender"}));
        assert_eq!(rig.host.send(&id, turn).await.unwrap_err().code, Code::SessionActive);
        assert_eq!(rig.turns(&id).await.len(), 2);
    });
}

#[test]
fn a_turn_whose_overlay_a_crash_lost_fails_rather_than_run_without() {
    scenario(async |rig| {
        let id = rig.idle().await;
        let prepare = rig.probe.hold(Point::Prepare);
        rig.host.send(&id, lending("env WHO", json!({"who": "the-lender"}))).await.unwrap();
        prepare.reached().await;
        rig.restart().await;

        let turn = rig.host.wait(&id, 2).await.unwrap();
        assert_eq!((turn.status, turn.delivered), (TurnStatus::Failed, false));
        assert_eq!(turn.error.unwrap().code, Code::OverlayLost);
        assert_eq!(rig.host.retry(&id).await.unwrap_err().code, Code::OverlayLost);
        assert_eq!((rig.asked("session/prompt").len(), rig.probe.count(Point::Open)), (1, 1));
    });
}

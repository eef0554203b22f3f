//! One broken session costs no other, and leaves nothing running.

use rustix::process::Signal;

use super::rig::*;
use crate::support::Process;

#[test]
fn a_quarantined_run_is_never_signalled_and_blocks_its_session_until_forgotten() {
    scenario(async |rig| {
        let (id, credential) = rig.warm().await;
        let run = rig.run(&id, 1).await;
        let [keeper, agent] =
            [run.keeper_pid, run.pid].map(|pid| Process::find(pid.unwrap()).unwrap());
        rig.probe.inject(Point::Snapshot, Fault::Mangle);
        rig.restart().await;
        rig.quarantined = 1;

        assert_eq!(rig.host.wait(&id, 2).await.unwrap().status, TurnStatus::Interrupted);
        assert_eq!(rig.host.stop(&id).await.unwrap_err().code, Code::RunQuarantined);
        rig.restart().await;
        let refused = rig.host.send(&id, NewTurn::new("say refused")).await;
        assert_eq!(refused.unwrap_err().code, Code::RunQuarantined);
        assert_eq!(rig.host.remove(&id, true).await.unwrap_err().code, Code::RunQuarantined);
        assert_eq!(rig.session(&id).await.blocked.unwrap().code, Code::RunQuarantined);
        assert!(keeper.is_alive() && agent.is_alive() && !rig.accepts(&credential));

        keeper.signal(Signal::TERM);
        keeper.wait_gone();
        rig.host.forget_quarantined_run(&id).await.unwrap();
        assert_eq!(rig.complete(&id, "say again").await, "again");
        let run = rig.run(&id, 1).await;
        assert_eq!((run.cleanup, run.proof), (Cleanup::Quarantined, None));
    });
}

#[test]
fn a_port_that_panics_costs_one_session_one_request() {
    for point in [Point::Snapshot, Point::Prepare, Point::Reserve, Point::HandOff] {
        scenario(async |rig| {
            let ((bystander, credential), id) = (rig.warm().await, rig.cold().await);
            rig.catch_up(&id).await;
            rig.probe.inject(point, Fault::Panic);
            let error = rig.host.deliver(&id, NewTurn::new("say second")).await.unwrap_err();
            assert_eq!(error.code, Code::Internal, "{point:?}");

            assert_eq!(rig.complete(&id, "say third").await, "third");
            assert_eq!(rig.status(&bystander).await, SessionStatus::Running);
            assert!(rig.accepts(&credential));
        });
    }
}

#[test]
fn a_stop_that_was_being_written_when_its_session_panicked_stands() {
    scenario(async |rig| {
        let (id, credential) = rig.warm().await;
        let write = rig.probe.hold(Point::Commit);
        rig.probe.inject(Point::Close, Fault::Panic);
        assert_eq!(rig.host.stop(&id).await.unwrap_err().code, Code::Internal);
        let mut ensure = Box::pin(rig.host.ensure(&id));
        assert!(now_or_never(&mut ensure).is_none());
        rig.idle().await;
        assert!(!rig.accepts(&credential));

        write.release();
        assert_eq!(ensure.await.unwrap().run, 2);
        assert_eq!(rig.turns(&id).await, [TurnStatus::Completed, TurnStatus::Cancelled]);
    });
}

#[test]
fn a_shutdown_ends_the_run_of_a_session_that_has_just_panicked() {
    scenario(async |rig| {
        let (id, credential) = rig.warm().await;
        rig.probe.inject(Point::Close, Fault::Panic);
        assert_eq!(rig.host.stop(&id).await.unwrap_err().code, Code::Internal);
        assert!(!rig.accepts(&credential));
        rig.host.shutdown().await.unwrap();
        assert_eq!(rig.run(&id, 1).await.cleanup, Cleanup::Confirmed);
    });
}

#[test]
fn a_shutdown_ends_the_run_of_a_session_that_failed_to_load() {
    scenario(async |rig| {
        let (id, _) = rig.warm().await;
        rig.probe.inject(Point::Snapshot, Fault::Fail("unreadable for now"));
        rig.restart().await;
        rig.idle().await;
        rig.host.shutdown().await.unwrap();
        assert_eq!(rig.run(&id, 1).await.cleanup, Cleanup::Confirmed);
    });
}

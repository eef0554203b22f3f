//! A workspace's gate.

use super::rig::*;

async fn workspace(rig: &Rig, id: &SessionId) -> String {
    rig.session(id).await.workspace.id
}

/// A whole launch and turn in another workspace: time enough for any that should not be waiting.
async fn work_elsewhere(rig: &Rig) {
    let other = rig.create(|new| new.cwd = rig.sandbox.home.clone()).await;
    rig.complete(&other, "say elsewhere").await;
}

#[test]
fn ensure_waits_for_the_last_holder_of_a_disconnect_and_resumes_once() {
    scenario(async |rig| {
        let id = rig.cold().await;
        let workspace = workspace(rig, &id).await;
        let first = rig.host.disconnect(&workspace).await.unwrap();
        let last = rig.host.disconnect(&workspace).await.unwrap();
        let mut ensure = rig.waiting(&id, rig.host.ensure(&id)).await;
        drop(first);
        work_elsewhere(rig).await;
        assert!(now_or_never(&mut ensure).is_none());
        assert_eq!((rig.totals(&id).await, rig.asked("session/resume").len()), ((1, 1, 1), 0));

        drop(last);
        assert_eq!(ensure.await.unwrap().run, 2);
        assert_eq!(rig.asked("session/resume"), [rig.conversation(&id).await]);
    });
}

#[test]
fn a_disconnect_closes_its_own_workspaces_runs_and_replays_no_prompt() {
    scenario(async |rig| {
        let ((id, credential), neighbour) = (rig.warm().await, rig.idle().await);
        let other = rig.create(|new| new.worktree = Some(true)).await;
        let others_credential = rig.begin(&other).await;
        let conversation = rig.conversation(&id).await;

        let disconnected = rig.host.disconnect(&workspace(rig, &id).await).await.unwrap();
        assert_eq!(rig.run(&id, 1).await.cleanup, Cleanup::Confirmed);
        assert_eq!(rig.run(&neighbour, 1).await.cleanup, Cleanup::Confirmed);
        assert!(!rig.accepts(&credential) && rig.accepts(&others_credential));
        assert_eq!(rig.status(&other).await, SessionStatus::Running);
        assert_eq!(rig.turns(&id).await, [TurnStatus::Completed, TurnStatus::Interrupted]);

        drop(disconnected);
        let prompts = rig.complete(&id, "recall").await;
        let prompts: Vec<String> = serde_json::from_str(&prompts).unwrap();
        assert_eq!(prompts, ["env HOSTLER_CREDENTIAL", BUSY]);
        assert_eq!(rig.conversation(&id).await, conversation);
    });
}

#[test]
fn a_disconnect_shuts_the_gate_at_once_and_drains_the_launch_inside() {
    scenario(async |rig| {
        let (inside, newcomer) = (rig.blank().await, rig.blank().await);
        let workspace = workspace(rig, &inside).await;
        let prepare = rig.probe.hold(Point::Prepare);
        let launch = rig.waiting(&inside, rig.host.ensure(&inside)).await;
        prepare.reached().await;
        let mut disconnect = rig.waiting(&inside, rig.host.disconnect(&workspace)).await;
        rig.host.send(&newcomer, NewTurn::new("say later")).await.unwrap();
        work_elsewhere(rig).await;
        assert!(now_or_never(&mut disconnect).is_none());

        prepare.release();
        launch.await.unwrap();
        let disconnected = disconnect.await.unwrap();
        assert_eq!(rig.run(&inside, 1).await.cleanup, Cleanup::Confirmed);
        assert_eq!(rig.totals(&newcomer).await, (0, 0, 0));
        drop(disconnected);
        assert_eq!(rig.reply(&newcomer, 1).await, "later");
    });
}

#[test]
fn those_who_wait_at_a_shut_gate_can_be_cancelled_and_stopped() {
    scenario(async |rig| {
        let id = rig.blank().await;
        let _disconnected = rig.host.disconnect(&workspace(rig, &id).await).await.unwrap();
        rig.host.send(&id, NewTurn::new("say never")).await.unwrap();
        rig.host.cancel(&id, None).await.unwrap();
        assert_eq!(rig.turns(&id).await, [TurnStatus::Cancelled]);

        let ensure = rig.waiting(&id, rig.host.ensure(&id)).await;
        rig.host.stop(&id).await.unwrap();
        assert_eq!(ensure.await.unwrap_err().code, Code::SessionNotAdmitted);
        assert_eq!(rig.totals(&id).await, (0, 0, 0));
    });
}

#[test]
fn removing_a_worktree_waits_at_its_gate_for_a_checkpoint() {
    scenario(async |rig| {
        let id = rig.create(|new| new.worktree = Some(true)).await;
        let path = rig.session(&id).await.workspace.path;
        let checkpoint = rig.probe.hold(Point::Checkpoint);
        rig.complete(&id, "say first").await;
        checkpoint.reached().await;
        let confirm = rig.probe.hold(Point::Confirm);
        let (host, doomed) = (rig.host.clone(), id.clone());
        let removal = tokio::spawn(async move { host.remove(&doomed, false).await });
        confirm.reached().await;
        confirm.release();
        work_elsewhere(rig).await;
        assert!(path.exists() && !removal.is_finished());

        checkpoint.release();
        removal.await.unwrap().unwrap();
        assert!(!path.exists());
    });
}

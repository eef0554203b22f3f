//! Waiting for a goal through the library.

use hostler::model::{GoalStatus, NewGoal};

use super::rig::*;

#[test]
fn a_wait_for_a_goal_returns_how_it_ended() {
    scenario(async |rig| {
        for (until, status) in [("test -e a", GoalStatus::Met), ("false", GoalStatus::Exhausted)] {
            let mut goal = NewGoal::default();
            (goal.until, goal.max_rounds) = (Some(until.into()), Some(1));
            let id = rig
                .create(|new| {
                    (new.worktree, new.prompt) = (Some(true), Some("write a 1".into()));
                    new.goal = Some(goal);
                })
                .await;
            assert_eq!(rig.host.wait_for_goal(&id).await.unwrap().status, status);
        }
        let plain = rig.blank().await;
        assert_eq!(rig.host.wait_for_goal(&plain).await.unwrap_err().code, Code::InvalidState);
    });
}

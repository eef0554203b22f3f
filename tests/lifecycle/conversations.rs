//! When a conversation is resumed, replaced or handed to another session.

use std::fs;

use hostler::model::record::Evidence;

use super::rig::*;

async fn evidence(rig: &Rig, id: &SessionId) -> Evidence {
    rig.store.snapshot(id).await.unwrap().session.conversation.unwrap().evidence
}

/// A session whose only prompt was delivered and then cancelled, with no run.
async fn prompted(rig: &Rig) -> SessionId {
    let id = rig.blank().await;
    rig.begin(&id).await;
    rig.host.cancel(&id, None).await.unwrap();
    assert_eq!(rig.host.wait(&id, 1).await.unwrap().status, TurnStatus::Cancelled);
    rig.host.release(&id, 1).await.unwrap();
    assert_eq!(evidence(rig, &id).await, Evidence::Prompted);
    id
}

#[test]
fn ensure_takes_the_live_runs_word_that_it_is_resumable() {
    scenario(async |rig| {
        let id = rig.blank().await;
        rig.host.ensure(&id).await.unwrap();
        assert_eq!(evidence(rig, &id).await, Evidence::None);

        let live = rig.host.ensure(&id).await.unwrap();
        assert_eq!((live.run, live.resumable), (1, true));
        assert_eq!((rig.totals(&id).await, rig.probe.count(Point::Prepare)), ((1, 1, 1), 1));
    });
}

#[test]
fn ensure_reports_a_refused_resume_and_cleans_up_after_it() {
    scenario(async |rig| {
        let id = rig.cold().await;
        fs::remove_file(rig.agents_record(&id).await).unwrap();
        rig.probe.reset_counts();

        let error = rig.host.ensure(&id).await.unwrap_err();
        assert_eq!(error.code, Code::ResumeFailed);
        assert!(error.message.contains("session not found"), "{error}");
        assert_eq!(rig.asked("session/resume").len(), 1);
        assert_eq!((rig.probe.count(Point::Close), rig.probe.count(Point::CleanUp)), (1, 1));
        let spent = rig.probe.seen().spent.last().unwrap().clone();
        assert_eq!(spent.session.workspace.id, rig.session(&id).await.workspace.id);
        assert_eq!((&spent.session.id, &*spent.session.agent), (&id, "scripted"));
        assert!(spent.keep_recoverable);
    });
}

#[test]
fn a_conversation_that_never_had_a_prompt_is_replaced_with_a_notice() {
    scenario(async |rig| {
        let id = rig.blank().await;
        rig.host.ensure(&id).await.unwrap();
        let unused = rig.conversation(&id).await;
        rig.host.release(&id, 1).await.unwrap();

        rig.complete(&id, "say first").await;
        assert!(rig.asked("session/resume").is_empty());
        assert_ne!(rig.conversation(&id).await, unused);
        assert_eq!(rig.notices(&id).await, ["new_conversation"]);
        assert_eq!(evidence(rig, &id).await, Evidence::Answered);
    });
}

#[test]
fn an_unanswered_conversation_is_resumed_if_the_agent_has_it() {
    scenario(async |rig| {
        let id = prompted(rig).await;
        assert_eq!(rig.complete(&id, "recall").await, json!([BUSY]).to_string());
        assert!(rig.notices(&id).await.is_empty());
    });
}

#[test]
fn an_unanswered_conversation_is_replaced_if_the_agent_refuses_it() {
    scenario(async |rig| {
        let id = prompted(rig).await;
        let refused = rig.conversation(&id).await;
        fs::remove_file(rig.agents_record(&id).await).unwrap();

        assert_eq!(rig.complete(&id, "recall").await, "[]");
        assert_ne!(rig.conversation(&id).await, refused);
        assert_eq!(rig.asked("session/resume"), [refused]);
        assert_eq!(rig.notices(&id).await, ["new_conversation"]);
    });
}

#[test]
fn an_answered_conversation_is_replaced_only_on_request_and_with_a_recap() {
    scenario(async |rig| {
        let id = rig.cold().await;
        let lost = rig.conversation(&id).await;
        fs::remove_file(rig.agents_record(&id).await).unwrap();
        let error = rig.host.deliver(&id, NewTurn::new("say second")).await.unwrap_err();
        assert_eq!(error.code, Code::ResumeFailed);
        assert!(error.hint.unwrap().contains("--fresh"));
        assert_eq!(
            (rig.conversation(&id).await, rig.asked("session/new").len()),
            (lost.clone(), 1)
        );

        let mut fresh = NewTurn::new("say third");
        fresh.fresh = true;
        rig.host.send(&id, fresh).await.unwrap();
        assert!(rig.reply(&id, 3).await.ends_with("third"));
        assert_ne!(rig.conversation(&id).await, lost);
        assert_eq!(rig.notices(&id).await, ["fresh_conversation"]);
        let told = rig.sandbox.received("session/prompt").pop().unwrap()["prompt"].to_string();
        assert!(told.contains("> say first") && told.contains("> first"), "{told}");
        assert!(!told.contains("say second"), "{told}");
        assert_eq!(rig.complete(&id, "say fourth").await, "fourth");
    });
}

#[test]
fn a_removed_session_is_never_resumed() {
    scenario(async |rig| {
        let id = rig.idle().await;
        rig.host.remove(&id, false).await.unwrap();
        let mut follow_up = rig.in_place();
        follow_up.follow_up = Some(id.clone());
        let refusals = [
            rig.host.ensure(&id).await.unwrap_err(),
            rig.host.send(&id, NewTurn::new("say again")).await.unwrap_err(),
            rig.host.create(follow_up).await.unwrap_err(),
        ];
        assert_eq!(refusals.map(|error| error.code), [Code::NotFound; 3]);
        assert_eq!(rig.probe.count(Point::Prepare), 1);
    });
}

#[test]
fn a_follow_up_takes_the_conversation_over_once_the_sources_run_is_gone() {
    scenario(async |rig| {
        let source = rig.create(|new| new.worktree = Some(true)).await;
        rig.complete(&source, "say first").await;
        let close = rig.probe.hold(Point::Close);
        let id = rig.create(|new| new.follow_up = Some(source.clone())).await;
        rig.host.send(&id, NewTurn::new("recall")).await.unwrap();
        close.reached().await;
        assert_eq!(rig.totals(&id).await, (0, 0, 0));

        close.release();
        assert_eq!(rig.reply(&id, 1).await, r#"["say first"]"#);
        assert_eq!(rig.run(&source, 1).await.cleanup, Cleanup::Confirmed);
        assert_eq!(rig.session(&id).await.workspace, rig.session(&source).await.workspace);
        let error = rig.host.send(&source, NewTurn::new("say again")).await.unwrap_err();
        assert_eq!(error.code, Code::ConversationMoved);
    });
}

#[test]
fn only_one_of_two_follow_ups_gets_the_conversation() {
    scenario(async |rig| {
        let source = rig.idle().await;
        let follow_up = || rig.create(|new| new.follow_up = Some(source.clone()));
        let (one, other) = (follow_up().await, follow_up().await);
        let outcomes = tokio::join!(rig.host.ensure(&one), rig.host.ensure(&other));
        let refusals = [outcomes.0, outcomes.1].into_iter().filter_map(Result::err);
        assert_eq!(refusals.map(|error| error.code).collect::<Vec<_>>(), [Code::ConversationMoved]);
        assert_eq!(rig.asked("session/resume").len(), 1);
    });
}

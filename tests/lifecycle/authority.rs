//! Run credentials, and the child sessions that they can start.

use hostler::{
    Scope,
    model::{ApprovalPolicy, Environment, limits},
};

use super::rig::*;

async fn scope_of(rig: &Rig, id: &SessionId) -> Scope {
    rig.host.ensure(id).await.unwrap();
    rig.host.authenticate(&rig.credential(id)).unwrap()
}

async fn child_of(rig: &Rig, parent: &SessionId) -> SessionId {
    rig.host.create_child(&scope_of(rig, parent).await, rig.in_place()).await.unwrap().id
}

#[test]
fn a_credential_reaches_its_session_and_descendants_only() {
    scenario(async |rig| {
        let root = rig.blank().await;
        let (child, sibling) = (child_of(rig, &root).await, child_of(rig, &root).await);
        let (grandchild, stranger) = (child_of(rig, &child).await, rig.idle().await);
        let scope = scope_of(rig, &child).await;
        assert_eq!(scope.session, child);
        for (id, reached) in [
            (&child, true),
            (&grandchild, true),
            (&root, false),
            (&sibling, false),
            (&stranger, false),
        ] {
            assert_eq!(rig.host.reaches(&scope, id).await.unwrap(), reached);
        }
        let mut takeover = rig.in_place();
        takeover.follow_up = Some(stranger);
        assert_eq!(
            rig.host.create_child(&scope, takeover).await.unwrap_err().code,
            Code::Forbidden
        );
        assert!(!rig.accepts("") && !rig.accepts(&format!("{}0", rig.credential(&child))));
        assert!(!rig.home_holds(&rig.credential(&child)));
    });
}

#[test]
fn after_a_restart_a_credential_is_valid_only_once_its_keeper_has_answered() {
    scenario(async |rig| {
        let (id, credential) = rig.warm().await;
        let attach = rig.probe.hold(Point::Attach);
        rig.restart().await;
        attach.reached().await;
        assert!(!rig.accepts(&credential));

        attach.release();
        assert_eq!(rig.host.ensure(&id).await.unwrap().run, 1);
        assert!(rig.accepts(&credential));
    });
}

#[test]
fn a_child_has_its_parents_placement_and_no_laxer_a_policy() {
    configured("approve = \"all\"", async |rig| {
        // The parent's workspace is outside git, and holds a repository that is another placement.
        let parent = rig
            .create(|new| {
                (new.cwd, new.approve) = (rig.sandbox.root.clone(), Some(ApprovalPolicy::Edits));
            })
            .await;
        let scope = scope_of(rig, &parent).await;
        let create = async |approve, mode: Option<&str>| {
            let mut new = rig.in_place();
            (new.approve, new.mode) = (approve, mode.map(str::to_owned));
            rig.host.create_child(&scope, new).await.map_err(|error| error.code)
        };
        let child = create(None, None).await.unwrap();
        assert_eq!((child.approve, child.parent), (ApprovalPolicy::Edits, Some(parent.clone())));
        assert_eq!(child.placement, rig.session(&parent).await.placement);
        let stricter = create(Some(ApprovalPolicy::Ask), None).await.unwrap();
        assert_eq!(stricter.approve, ApprovalPolicy::Ask);
        assert_eq!(create(Some(ApprovalPolicy::All), None).await, Err(Code::Forbidden));
        assert_eq!(create(None, Some("unrestricted")).await, Err(Code::Forbidden));
    });
}

#[test]
fn children_are_limited_in_number_and_depth() {
    scenario(async |rig| {
        let root = rig.blank().await;
        let mut deepest = root.clone();
        for _ in 0..limits::CHILD_DEPTH {
            deepest = child_of(rig, &deepest).await;
        }
        for _ in 1..limits::CHILDREN {
            child_of(rig, &root).await;
        }
        for parent in [&root, &deepest] {
            let refused = rig.host.create_child(&scope_of(rig, parent).await, rig.in_place()).await;
            assert_eq!(refused.unwrap_err().code, Code::LimitReached);
        }
        assert!(rig.host.reaches(&scope_of(rig, &root).await, &deepest).await.unwrap());
    });
}

#[test]
fn a_child_gets_its_parents_environment_without_what_was_lent() {
    scenario(async |rig| {
        let mut callers: Environment = rig.host.environment().await;
        callers.set("FROM_CALLER", "kept");
        let parent = rig.create(|new| new.environment = Some(callers)).await;
        rig.host.deliver(&parent, lending(BUSY, json!({"who": "the-lender"}))).await.unwrap();
        let lent = rig.probe.last_open().0.env;
        assert_eq!(lent.get("WHO"), Some("the-lender"));

        // The agent's own command line passes on all that it has.
        let mut new = rig.in_place();
        new.environment = Some(lent);
        let child = rig.host.create_child(&scope_of(rig, &parent).await, new).await.unwrap().id;
        assert_eq!(rig.complete(&child, "env WHO").await, "WHO is unset");
        assert_eq!(rig.complete(&child, "env FROM_CALLER").await, "FROM_CALLER=kept");
        assert_eq!(rig.host.authenticate(&rig.begin(&child).await).unwrap().session, child);
    });
}

#[test]
fn a_stop_ends_the_sessions_descendants_and_no_other() {
    scenario(async |rig| {
        let root = rig.blank().await;
        let child = child_of(rig, &root).await;
        let grandchild = child_of(rig, &child).await;
        let credential = rig.begin(&grandchild).await;
        let (_, strangers) = rig.warm().await;

        rig.host.stop(&root).await.unwrap();
        for id in [&root, &child, &grandchild] {
            assert_eq!(rig.run(id, 1).await.cleanup, Cleanup::Confirmed);
        }
        assert_eq!(rig.status(&grandchild).await, SessionStatus::Cancelled);
        assert!(!rig.accepts(&credential) && rig.accepts(&strangers));
    });
}

#[test]
fn a_closed_runs_scope_creates_no_child() {
    scenario(async |rig| {
        let parent = rig.blank().await;
        let scope = scope_of(rig, &parent).await;
        rig.host.stop(&parent).await.unwrap();
        let mut new = rig.in_place();
        new.prompt = Some("say never".into());
        assert_eq!(rig.host.create_child(&scope, new).await.unwrap_err().code, Code::Unauthorized);
        assert_eq!(rig.host.sessions(&Default::default()).await.unwrap().items.len(), 1);
    });
}

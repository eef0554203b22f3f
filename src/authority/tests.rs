use std::path::Path;

use serde_json::{Value, from_value, json};

use super::{edits::has_protected_name, *};
use crate::model::{
    ApprovalPolicy::{self, All, Ask, Deny, Edits},
    Event, NewSession, NewTurn,
};

fn id(name: &str) -> SessionId {
    name.to_owned().into()
}

fn run() -> Principal {
    Principal::Run(Scope {
        session: id("own"),
        workspace: "w".into(),
        node: None,
        hash: String::new(),
    })
}

/// A run, and a subject that is in its scope and exactly as strong.
fn facts(policy: ApprovalPolicy) -> Facts {
    Facts {
        in_scope: vec![id("own"), id("child")],
        workspace: Some("w".into()),
        run: Some(Run { policy, ..Run::default() }),
        subject: Some(Powers { policy, never_asks: false, location: Location::OwnProject }),
        directory: Some(Directory::Open),
        base: Some(Base::Open),
        runs_setup: false,
        is_own_goal: false,
    }
}

fn may_create(body: Value, facts: &Facts) -> bool {
    let child = from_value::<NewSession>(body).unwrap().into();
    authorize(&run(), Action::CreateSession.with(Subject::Child(&child)), facts).is_ok()
}

#[test]
fn a_run_is_refused_where_a_fact_or_the_subject_is_missing() {
    let (own, turn) = (id("own"), NewTurn::new("hi").into());
    let child = NewSession::default().into();
    for request in [
        Action::ReadSession.on(&own),
        Action::StopSession.on(&own),
        Action::ResumeSession.on(&own),
        Action::ChangeContext.on(&own),
        Action::ReadServices.on(&own),
        Action::StartService.on(&own),
        Action::SendTurn.with(Subject::Turn(&own, &turn)),
        Action::HandOff.with(Subject::Agent(&own, "codex")),
        Action::CreateSession.with(Subject::Child(&child)),
    ] {
        assert!(authorize(&run(), request, &facts(All)).is_ok(), "{request:?}");
        assert!(authorize(&run(), request, &Facts::default()).is_err(), "{request:?}");
        assert!(authorize(&run(), request.action.into(), &facts(All)).is_err(), "{request:?}");
        assert!(authorize(&Principal::Anonymous, request, &facts(All)).is_err(), "{request:?}");
    }
    assert!(authorize(&run(), Action::SendTurn.on(&own), &facts(All)).is_err());
}

#[test]
fn any_person_reads_operations_and_only_a_full_token_changes_them() {
    let token = |scope| Principal::Token { name: "t".into(), scope };
    let everyone = [token(Access::Read), token(Access::Approve), token(Access::Full), run()];
    for (action, expected) in [
        (Action::ReadOperations, [true, true, true, false]),
        (Action::CancelOperation, [false, false, true, false]),
        (Action::Merge, [false, false, true, false]),
    ] {
        let is_allowed = |who| authorize(who, action.into(), &facts(All)).is_ok();
        assert_eq!(everyone.each_ref().map(is_allowed), expected, "{action:?}");
    }
}

#[test]
fn a_command_needs_the_policy_all_or_a_persons_approval() {
    for (policy, is_approved, never_asks, expected) in [
        (All, false, false, true),
        (Edits, false, false, false),
        (Ask, false, false, false),
        (Edits, true, false, true),
        (Ask, false, true, true),
        (Deny, true, true, false),
    ] {
        let mut facts = facts(policy);
        facts.run = Some(Run { policy, is_approved, never_asks, auto_commit: true });
        let service = authorize(&run(), Action::StartService.on(&id("own")), &facts).is_ok();
        facts.subject.as_mut().unwrap().never_asks = true;
        assert_eq!([service, may_create(json!({}), &facts)], [expected; 2], "{:?}", facts.run);
    }
}

#[test]
fn an_approval_does_not_let_edits_leave_the_workspace() {
    let mut facts = facts(Edits);
    facts.run.as_mut().unwrap().is_approved = true;
    facts.subject.as_mut().unwrap().location = Location::Elsewhere;
    assert!(!may_create(json!({}), &facts));
    assert!(may_create(json!({"approve": "ask"}), &facts));

    facts.subject.as_mut().unwrap().policy = Ask;
    let raise = from_value::<NewTurn>(json!({"prompt": "hi", "approve": "edits"})).unwrap().into();
    let child = id("child");
    assert!(
        authorize(&run(), Action::SendTurn.with(Subject::Turn(&child, &raise)), &facts).is_err()
    );
}

#[test]
fn an_approval_counts_only_while_its_call_goes_on() {
    let event = |mut kind: Value| {
        let common = json!({"session": "own", "seq": 1, "at": "2025-01-01T00:00:00Z", "turn": 1});
        kind.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        from_value::<Event>(kind).unwrap()
    };
    let tool = |kind, title, status| {
        let mut tool = json!(crate::model::Tool::default());
        for (field, value) in [("id", "t"), ("kind", kind), ("title", title), ("status", status)] {
            tool[field] = json!(value);
        }
        tool
    };
    let asked = |kind, title, option, by| {
        let (tool, option) =
            (tool(kind, title, "pending"), json!({"id": "o", "name": "", "kind": option}));
        vec![
            event(json!({"kind": "approval_requested", "id": "1", "tool": tool, "options": []})),
            event(json!({"kind": "approval_answered", "id": "1", "option": option, "by": by})),
        ]
    };
    let mut once = asked("execute", "make", "allow_once", "person");
    assert!(person_allowed_command(&once, 1) && !person_allowed_command(&once, 2));
    once.push(event(
        json!({"kind": "tool", "tool": tool("execute", "", "completed"), "first_seq": 1}),
    ));
    for refused in [
        once,
        asked("edit", "a.txt", "allow_once", "person"),
        asked("execute", "make", "allow_once", "policy"),
        asked("execute", "make", "reject_once", "person"),
    ] {
        assert!(!person_allowed_command(&refused, 1), "{refused:?}");
    }
    assert!(!person_allowed_command(&asked("execute", "make", "allow_always", "person"), 2));
    let always = asked("other", "mcp__hostler__start_service", "allow_always", "person");
    assert!(person_allowed_command(&always, 2));
}

#[test]
fn protected_names_count_at_any_depth_and_in_any_case() {
    for path in
        ["web/.husky/pre-commit", ".Claude/settings.json", ".huskyrc", "lefthook.yml", "x/HEAD"]
    {
        assert!(has_protected_name(Path::new(path)), "{path}");
    }
    for path in ["src/hooks/use_thing.ts", ".gitignore", "CLAUDE.md", "src/head.rs", ".env.example"]
    {
        assert!(!has_protected_name(Path::new(path)), "{path}");
    }
}

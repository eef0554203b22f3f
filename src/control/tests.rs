//! The order in which slots and claims are given out. The simulation checks that nobody gets one
//! wrongly and that everybody gets one in the end, but not who goes first. Also the cases that it
//! reaches too seldom.

use std::time::Duration;

use serde_json::json;

use super::{
    Claim, Coordinator, Effect, Identity, Input, Lock, Mode, Record, Rules, Subject, Waiter,
    operations::{Merge, Rewind},
};
use crate::{
    lifecycle::{Demand, Ticket},
    model::{Code, Error, OperationId, SessionId, Time},
};

const IDLE: Demand = Demand {
    is_unreachable: false,
    goal: None,
    launch: None,
    turn: None,
    is_running: false,
    awaits_person: false,
    is_unsaved: false,
};
const LAUNCHING: Demand = Demand { launch: Some(Ticket(1)), turn: Some(1), ..IDLE };
const RUNNING: Demand = Demand { turn: Some(1), is_running: true, ..IDLE };
const RULES: Rules =
    Rules { max_running: 1, grace: Duration::from_secs(1), forge_poll: Duration::from_secs(60) };
const NOBODY: [&str; 0] = [];

fn id(name: &str) -> SessionId {
    name.to_owned().into()
}

/// With one slot. Each method returns who was let in, or refused.
struct Rig(Coordinator);

impl Rig {
    fn new(loading: Vec<SessionId>) -> Self {
        Self(Coordinator::recover(RULES, 0, Vec::new(), loading, Time::default()))
    }

    fn step(&mut self, input: Input) -> Vec<String> {
        let describe = |effect| match effect {
            Effect::Grant(session, _) => Some(session.to_string()),
            Effect::Reply(Waiter(lease), Ok(_)) => Some(format!("lease {lease}")),
            Effect::Reply(Waiter(lease), Err(_)) => Some(format!("lease {lease} refused")),
            _ => None,
        };
        self.0.step(input, Time::default()).into_iter().filter_map(describe).collect()
    }

    /// Each session has a workspace of its own name, and `a/b` is a child of `a`.
    fn demand(&mut self, name: &str, demand: Demand) -> Vec<String> {
        let ancestors = name.split_once('/').map(|(parent, _)| id(parent)).into_iter().collect();
        let identity = Identity {
            placement: String::new(),
            id: id(name),
            name: name.into(),
            workspace: name.into(),
            ancestors,
        };
        self.step(Input::Demand(identity, demand))
    }

    fn acquire(&mut self, lease: u64, claim: Claim, waits: bool) -> Vec<String> {
        self.step(Input::Acquire { waiter: Waiter(lease), claim, waits })
    }

    fn acquire_workspace(&mut self, lease: u64, workspace: &str, mode: Mode) -> Vec<String> {
        self.acquire(lease, Claim::Workspace(workspace.into(), mode), true)
    }

    fn release(&mut self, lease: u64) -> Vec<String> {
        self.step(Input::Leave(Waiter(lease)))
    }
}

#[test]
fn slots_go_to_turns_in_the_order_of_their_arrival() {
    let mut rig = Rig::new(Vec::new());
    assert_eq!(rig.demand("b", LAUNCHING), ["b"]);
    assert_eq!(rig.demand("c", LAUNCHING), NOBODY);
    assert_eq!(rig.demand("a", LAUNCHING), NOBODY);
    assert_eq!(rig.demand("b", Demand { launch: Some(Ticket(2)), turn: Some(2), ..IDLE }), ["c"]);
    assert_eq!(rig.demand("c", IDLE), ["a"]);
    assert_eq!(rig.demand("a", IDLE), ["b"]);
}

#[test]
fn a_turn_that_waits_for_its_workspace_holds_up_no_other() {
    let mut rig = Rig::new(Vec::new());
    assert_eq!(rig.acquire_workspace(1, "a", Mode::Exclusive), ["lease 1"]);
    assert_eq!(rig.demand("a", LAUNCHING), NOBODY);
    assert_eq!(rig.demand("b", LAUNCHING), ["b"]);
    assert_eq!(rig.release(1), NOBODY);
    assert_eq!(rig.demand("b", IDLE), ["a"]);
}

#[test]
fn a_parent_has_its_slot_back_once_its_child_is_done() {
    let mut rig = Rig::new(Vec::new());
    rig.demand("a", RUNNING);
    assert_eq!(rig.demand("a/child", LAUNCHING), ["a/child"]);
    assert_eq!(rig.demand("b", LAUNCHING), NOBODY);
    assert_eq!(rig.demand("a/child", IDLE), NOBODY);
    assert_eq!(rig.demand("a", Demand { awaits_person: true, ..RUNNING }), ["b"]);
}

#[test]
fn an_exclusive_claim_in_the_queue_goes_before_later_readers_and_launches() {
    let mut rig = Rig::new(Vec::new());
    assert_eq!(rig.acquire_workspace(1, "a", Mode::Read), ["lease 1"]);
    assert_eq!(rig.acquire_workspace(2, "a", Mode::Exclusive), NOBODY);
    assert_eq!(rig.acquire_workspace(3, "a", Mode::Read), NOBODY);
    assert_eq!(rig.demand("a", LAUNCHING), NOBODY);
    assert_eq!(rig.release(1), ["lease 2"]);
    assert_eq!(rig.release(2), ["lease 3", "a"]);
}

#[test]
fn after_a_restart_an_exclusive_claim_waits_for_the_busy_sessions() {
    let mut rig = Rig::new(vec![id("a")]);
    assert_eq!(rig.acquire_workspace(1, "a", Mode::Exclusive), NOBODY);
    assert_eq!(rig.demand("a", RUNNING), ["lease 1 refused"]);
}

#[test]
fn after_a_restart_a_merge_that_has_its_claims_waits_for_them_too() {
    let (name, workspace, placement) = ("a".into(), "a".into(), String::new());
    let subject = Subject { session: id("a"), name, workspace, placement };
    let held = vec![Claim::Lock(subject.lock()), subject.claim(Mode::Exclusive)];
    let merge = Merge::new(&Default::default(), vec![(subject, None)]);
    let operation = OperationId::from("merge".to_owned());
    let record = Record::adopted(operation.clone(), merge.into(), held, Time::default());
    let mut coordinator =
        Coordinator::recover(RULES, 0, vec![record], vec![id("a")], Time::default());
    let mut executes = |input| {
        let effects = coordinator.step(input, Time::default());
        effects.iter().any(|effect| matches!(effect, Effect::Execute(it) if it.id == operation))
    };
    assert!(!executes(Input::Tick));
    assert!(!executes(Input::Saved(operation.clone(), Ok(()))));
    assert!(executes(Input::NotLoaded(id("a"))));
}

#[test]
fn a_step_that_has_to_succeed_goes_on_asking_for_a_place_but_slowly() {
    let (name, workspace, placement) = ("a".into(), "a".into(), String::new());
    let subject = Subject { session: id("a"), name, workspace, placement };
    let held = vec![Claim::Lock(subject.lock()), subject.claim(Mode::Exclusive)];
    let checkout = json!({
        "workspace": "a", "repository": "/repo", "path": "/a", "landed": false,
        "is_worktree": true, "state": "ready", "private": [], "node": "far",
    });
    let mut undoing = json!(Rewind::new(subject, None, false, None));
    undoing["stage"] = json!("undo");
    undoing["files"] = json!({"checkout": checkout, "to": "to", "kept": "kept"});
    let undoing: Rewind = serde_json::from_value(undoing).unwrap();
    let operation = OperationId::from("rewind".to_owned());
    let record = Record::adopted(operation, undoing.into(), held, Time::default());
    let mut coordinator = Coordinator::recover(RULES, 0, vec![record], Vec::new(), Time::default());

    let mut asked_at = Vec::new();
    for second in 0..50 {
        let mut inputs = vec![Input::Tick];
        while let Some(input) = inputs.pop() {
            for effect in coordinator.step(input, Time::default() + Duration::from_secs(second)) {
                let (id, code) = match effect {
                    Effect::Save(id, _) => {
                        inputs.push(Input::Saved(id, Ok(())));
                        continue;
                    }
                    Effect::Execute(it) if it.name == "rewind" => (it.id, Code::NodeLost),
                    Effect::Execute(it) if it.name == "provisioning" => {
                        asked_at.push(second);
                        (it.id, Code::StoreLocked)
                    }
                    _ => continue,
                };
                inputs.push(Input::Executed(id, Err(Error::new(code, "injected"))));
            }
        }
    }
    assert_eq!(asked_at.len(), 6, "{asked_at:?}");
    assert!(asked_at[3] - asked_at[2] > 10, "{asked_at:?}");
}

#[test]
fn a_lock_goes_to_those_who_wait_in_order_and_refuses_the_rest() {
    let (mut rig, lock) = (Rig::new(Vec::new()), || Claim::Lock(Lock::Session(id("a"))));
    assert_eq!(rig.acquire(1, lock(), false), ["lease 1"]);
    assert_eq!(rig.acquire(3, lock(), true), NOBODY);
    assert_eq!(rig.acquire(2, lock(), true), NOBODY);
    assert_eq!(rig.acquire(4, lock(), false), ["lease 4 refused"]);
    assert_eq!(rig.release(1), ["lease 3"]);
    assert_eq!(rig.release(3), ["lease 2"]);
}

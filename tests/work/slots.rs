//! Which turns count against `max_running`, and what a turn that waits shows.

use crate::support::{Sandbox, count, eventually};

#[test]
fn parents_that_hold_every_slot_can_wait_for_children() {
    let sandbox = Sandbox::quick("max_running = 2");
    let latches = ["p", "q"].map(|name| {
        let latch = sandbox.latch(name);
        let child = format!("hostler run -a shell -n {name}-child --here 'echo from the child'");
        sandbox.begin("shell", name, &format!("{}; {child}", latch.script()));
        latch.reached();
        latch
    });
    latches.iter().for_each(|latch| latch.open());
    sandbox.hostler(&["wait", "p", "q"]).ok();
    assert!(["p", "q"].iter().all(|name| sandbox.text(name).contains("from the child")));
}

#[test]
fn a_turn_that_waits_for_an_approval_gives_up_its_slot() {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("max_running = 1\n{}", sandbox.scripted_profile("a", &[])));
    sandbox.begin("a", "asks", "ask");
    sandbox.follow("asks").until_kind("approval_requested");
    assert_eq!(sandbox.complete("shell", "other", "echo ran"), "ran\n");
    sandbox.hostler(&["approve", "asks"]).ok();
    sandbox.hostler(&["wait", "asks"]).ok();
}

#[test]
fn turns_wait_for_a_slot_in_order_and_say_so() {
    let sandbox = Sandbox::quick("max_running = 1");
    let (_, latch) = sandbox.begin_held("holds");
    for name in ["b", "a", "c"] {
        sandbox.begin("shell", name, &format!("printf {name} >> order"));
        sandbox.until_activity(name, "awaiting_slot");
    }
    latch.open();
    sandbox.hostler(&["wait", "a", "b", "c"]).ok();
    assert_eq!(crate::support::read(sandbox.repo.join("order")), "bac");
    eventually("the reasons to go", || sandbox.show("c")["activity"].is_null().then_some(()));
}

#[test]
fn a_set_up_is_shown_and_an_interrupt_withdraws_the_prompt_behind_it() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("setup");
    sandbox.repo_settings(&format!("setup = '{}'", latch.script()));
    sandbox.hostler(&["run", "-a", "shell", "-n", "s", "--detach", "echo 1 > first"]).ok();
    latch.reached();
    sandbox.until_activity("s", "setting_up");
    sandbox.hostler(&["send", "s", "--interrupt", "--detach", "echo 2 > second"]).ok();
    latch.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.statuses("s"), ["cancelled", "completed"]);
    assert_eq!(count(&sandbox.show("s")["runs"]), 1);
    assert_eq!(sandbox.changed(&["s"]), ["second"]);
}

//! `idle_after` and `max_memory`.

use std::time::Duration;

use crate::support::{Sandbox, elusive_child, keepers_proof};

#[test]
fn an_idle_run_is_released_and_resumes_on_demand() {
    let sandbox = Sandbox::quick("idle_after = '200ms'");
    sandbox.complete("scripted", "s", "say one");

    assert_eq!(sandbox.follow("s").until_kind("run_ended")["proof"], keepers_proof());

    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.show("s")["status"], "completed");
    assert_eq!(sandbox.reply("s", "recall"), r#"["say one"]"#);
}

#[test]
fn an_idle_run_is_kept_while_a_process_started_in_a_turn_lives() {
    let sandbox = Sandbox::quick("idle_after = '100ms'");
    sandbox.complete("scripted", "s", &sandbox.spawning(&[elusive_child()]));
    let [job] = sandbox.tagged()[..] else { panic!("the job is gone") };
    let many_idle_periods = || std::time::Instant::now() + Duration::from_millis(700);

    assert!(!job.exits_by(many_idle_periods()));
    sandbox.hostler(&["daemon", "restart"]).ok();
    assert!(!job.exits_by(many_idle_periods()));
    assert_eq!(sandbox.show("s")["live"], true);

    job.kill();
    sandbox.follow("s").until_kind("run_ended");
    sandbox.assert_only_the_daemon_runs();
}

#[test]
fn a_runaway_child_ends_its_own_session_alone_and_that_says_why() {
    let sandbox = Sandbox::quick("max_memory = '100 MiB'");
    let (other, latch) = sandbox.begin_held("other");
    let hog = "setsid python3 -c 'import time; held = b\"x\" * (150 << 20); time.sleep(120)'";
    sandbox.begin("shell", "s", &format!("{hog} & sleep 120"));

    let error = sandbox.hostler(&["wait", "s", "--json"]).exits(1).error();

    assert_eq!(error["code"], "memory_limit");
    assert!(error["message"].as_str().unwrap().contains("`max_memory` of 100 MiB"), "{error}");
    assert_eq!(sandbox.follow("s").until_kind("run_ended")["proof"], keepers_proof());
    latch.open();
    sandbox.hostler(&["wait", "other"]).ok();
    assert_eq!(sandbox.tree("other"), other);
}

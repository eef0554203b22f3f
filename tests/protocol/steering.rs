//! Prompts that go into the turn in progress, or ahead of the queue.

use serde_json::json;

use crate::support::{BAD_USAGE, Rig, SESSION, each};

/// Its first turn goes on until the file `gate` exists.
fn at_work(flags: &[&str]) -> Rig {
    let rig = Rig::new(flags);
    rig.run(&["--detach"], &format!("say begun.\nawait {}\nsay ended.", rig.file("gate"))).ok();
    rig.until_text("begun.");
    rig
}

#[test]
fn a_steered_prompt_joins_the_turn_in_progress() {
    let rig = at_work(&["--steers"]);
    rig.enqueue(SESSION, "say queued.");

    let steering = rig.spawn(&["send", SESSION, "--steer", "say steered."]);
    rig.until_text("steered.");
    rig.touch("gate");

    steering.finish().ok().stdout_has("ended.");
    rig.act("wait").ok();
    assert_eq!(rig.turn(1)["reply"], "begun.steered.ended.");
    let steered = rig.turn(3);
    let facts = json!([steered["status"], steered["stop_reason"], steered["steered_into"]]);
    assert_eq!(facts, json!(["completed", "steered", 1]));
    assert_eq!(rig.received("session/prompt").len(), 2);
    assert_eq!(rig.received("_session/steering").len(), 1);
}

#[test]
fn a_steered_command_that_sets_the_effort_is_kept() {
    let rig = at_work(&["--steers", "--config-options", "--option", "effort=high,low"]);
    rig.send(&["--steer", "--detach"], "/effort low").ok();
    rig.follow(SESSION).until_kind("turn_ended");
    rig.act("stop").ok();
    assert_eq!(rig.reply(SESSION, "settings"), "effort=low");
}

#[test]
fn an_agent_that_cannot_be_steered_says_so_and_gets_the_prompt_next() {
    let rig = at_work(&[]);
    let mut steering = rig.spawn(&["send", SESSION, "--steer", "say queued."]);
    steering.until_stderr("cannot be steered, so the prompt is queued as turn 2");
    rig.touch("gate");
    assert_eq!(steering.finish().ok().stdout.trim(), "queued.");
}

#[test]
fn with_no_turn_in_progress_it_is_an_ordinary_prompt() {
    let rig = Rig::new(&["--steers"]);
    rig.run(&[], "say one").ok();
    rig.send(&["--steer"], "say two").ok().stdout_has("two");
    assert!(rig.received("_session/steering").is_empty());
    rig.send(&["--steer", "--interrupt"], "say three").exits(BAD_USAGE);
    rig.send(&["--steer", "--model", "other"], "say three").exits(BAD_USAGE);
}

#[test]
fn a_prompt_that_the_agent_gives_back_is_queued() {
    let rig = at_work(&["--steers", "--refuse", "_session/steering", "-32603 too late"]);
    rig.send(&["--steer", "--detach"], "say queued.").ok();
    rig.follow(SESSION).until(|event| event["code"] == "not_steered");
    rig.touch("gate");
    rig.act("wait").ok();
    assert_eq!(rig.turn(2)["reply"], "queued.");
}

#[test]
fn a_steered_prompt_is_not_sent_again_after_a_kill() {
    for keeps_agent in [true, false] {
        let rig = Rig::new(&[]);
        rig.reconfigure("", &["--steers", "--hold", "_session/steering", &rig.file("held")], "");
        rig.run(&["--detach"], &format!("say begun.\nawait {}", rig.file("gate"))).ok();
        rig.until_text("begun.");
        rig.send(&["--steer", "--detach"], "say steered.").ok();
        rig.latch("held.reached").until_open();
        let agent = rig.program();

        rig.daemon().kill();
        if !keeps_agent {
            agent.kill();
        }
        rig.touch("held");

        let ended = rig.follow(SESSION).until(|it| it["kind"] == "turn_ended" && it["turn"] == 2);
        assert_eq!(ended["status"], if keeps_agent { "completed" } else { "interrupted" });
        rig.touch("gate");
        rig.send(&[], "say next").ok();
        assert_eq!(rig.received("_session/steering").len(), 1);
        assert_eq!(rig.received("session/prompt").len(), 2);
    }
}

#[test]
fn an_interrupting_prompt_runs_next() {
    let rig = at_work(&[]);
    rig.enqueue(SESSION, "say older");
    rig.send(&["--interrupt"], "say urgent").ok().stdout_has("urgent");
    rig.act("wait").ok();
    assert_eq!(rig.prompts()[1..], ["say urgent", "say older"]);
    assert_eq!(each(&rig.session()["turns"], "status"), ["cancelled", "completed", "completed"]);
}

#[test]
fn a_repeated_key_says_that_it_is_one() {
    let rig = Rig::new(&[]);
    rig.run(&["--key", "first"], "say one").ok();
    let fresh = rig.send(&["--key", "nightly"], "say two").ok();
    assert!(!fresh.stderr.contains("key"), "{fresh}");
    rig.send(&["--key", "nightly"], "say two").ok().stdout_has("two").stderr_has("nightly");
    rig.run(&["--key", "first"], "say one").ok().stdout_has("one").stderr_has("first");
    assert_eq!(rig.prompts().len(), 2);
}

#[test]
fn a_rewind_leaves_a_prompt_that_was_steered_into_a_turn_that_stands() {
    let rig = at_work(&["--steers"]);
    rig.enqueue(SESSION, "say queued.");
    rig.send(&["--steer", "--detach"], "say steered.").ok();
    rig.until_text("steered.");
    rig.touch("gate");
    rig.act("wait").ok();
    rig.act("rewind").ok();
    assert_eq!(each(&rig.session()["turns"], "retracted"), [false, true, false]);
    rig.act("rewind").ok();
    assert_eq!(each(&rig.session()["turns"], "retracted"), [true; 3]);
}

//! How a goal goes on, and each way in which it ends.

use rustix::process::Signal;
use serde_json::json;

use super::{NOT_MET, UNTIL};
use crate::support::{NEEDS_A_PERSON, Sandbox, column, count, eventually, read, write_file};

#[test]
fn a_failure_goes_to_the_agent_until_the_command_passes_and_the_work_lands() {
    let sandbox = Sandbox::new();
    sandbox.configure(&sandbox.notifying());
    sandbox.on_prompt("the answer is 40", "write answer 41");
    sandbox.on_prompt("the answer is 41", "write answer 42");
    sandbox.pursue(&["--then", "merge"], "write answer 40").ok().stderr_has("round 3 of 10");

    let session = sandbox.show("s");
    assert_eq!(sandbox.standing("s"), ("met".into(), 3));
    assert_eq!(column(&session["turns"], "key")[1..], ["goal/1/2", "goal/1/3"]);
    assert_eq!(
        (&session["goal"]["passed_at_start"], &session["goal"]["error"]),
        (&json!(false), &json!(null))
    );
    assert_eq!(read(sandbox.repo.join("answer")), "42");
    assert_eq!(sandbox.git(&["log", "-1", "--format=%B"]).trim(), "write answer 40");
    assert!(sandbox.needing_me().is_empty());
    let notified = sandbox.notified("goal_ended");
    assert_eq!(
        (notified.len(), &notified[0]["goal"]["status"]),
        (1, &json!("met")),
        "{notified:?}"
    );
    sandbox.hostler(&["wait", "s"]).ok().stdout_has("goal met");
}

#[test]
fn a_command_that_passes_already_is_pointed_out_before_the_first_turn() {
    let sandbox = Sandbox::new();
    sandbox.commit("answer", "42");
    let said = sandbox.pursue(&[], "say working").ok().stderr_has("passes already");
    assert_eq!(sandbox.show("s")["goal"]["passed_at_start"], true, "{}", said.stderr);
    let kinds = column(&sandbox.events("s").into(), "kind");
    let place = |kind| kinds.iter().position(|it| it == kind).unwrap();
    assert!(place("notice") < place("turn_started"), "{kinds:?}");
}

#[test]
fn a_goal_is_exhausted_at_its_rounds_and_goes_on_when_they_are_raised() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt(NOT_MET, "note");
    sandbox.pursue(&["--max-rounds", "2"], "write answer 1").exits(1).stderr_has("--resume");
    assert_eq!(sandbox.standing("s"), ("exhausted".into(), 2));
    assert_eq!(sandbox.needing_me(), ["s"]);
    sandbox.hostler(&["wait", "s"]).exits(1).stderr_has("the answer is 1");

    sandbox.hostler(&["goal", "s", "--max-rounds", "1"]).exits(2);
    sandbox.on_prompt(NOT_MET, "write answer 42");
    sandbox.hostler(&["goal", "s", "--max-rounds", "3"]).ok();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 3));
}

#[test]
fn a_goal_is_stuck_when_files_and_failure_repeat_and_a_prompt_moves_on() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt(NOT_MET, "say it cannot be done");
    let until = "echo failed in $$ ms at $PWD; false";
    sandbox.hostler(&["run", "-n", "s", "--until", until, "write answer 1"]).exits(1);
    assert_eq!(sandbox.standing("s"), ("stuck".into(), 2));
    assert!(!sandbox.last_prompt().contains(".checks"), "{}", sandbox.last_prompt());

    sandbox.hostler(&["send", "s", "say fine"]).ok();
    sandbox.hostler(&["wait", "s"]).ok().stdout_has("turn 3 completed");
    assert!(sandbox.needing_me().is_empty());
}

#[test]
fn the_command_runs_on_the_merged_result_and_a_conflict_is_a_round() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("turn");
    sandbox
        .pursue(
            &["-d", "--then", "merge"],
            &format!("write answer 42\nsay begun\nawait {}", latch.0.display()),
        )
        .ok();
    sandbox.follow("s").until_text("begun");
    sandbox.commit("answer", "7");
    sandbox.on_prompt("Resolve the conflicts", "write answer 42");
    latch.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 2));
    assert_eq!(read(sandbox.repo.join("answer")), "42");
}

#[test]
fn work_is_proven_again_if_the_target_moves_before_it_lands() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = '{}'", latch.script().replace('\'', "\"")));
    sandbox.on_prompt(NOT_MET, "sh rm poison");
    let until = "test -e answer && ! test -e poison";
    sandbox
        .hostler(&["run", "-n", "s", "-d", "--until", until, "--then", "merge", "write answer 42"])
        .ok();
    latch.reached();
    sandbox.commit("poison", "");
    latch.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 2));
    assert!(sandbox.repo.join("answer").exists() && !sandbox.repo.join("poison").exists());
}

#[test]
fn an_approval_a_usage_limit_a_crash_and_a_persons_prompt_spend_no_round() {
    let sandbox = Sandbox::new();
    sandbox.pursue(&[], "ask").exits(NEEDS_A_PERSON);
    let limit = json!({"code": 429, "message": "usage limit reached, try again in 1s"});
    sandbox.on_prompt("ask for more", "write answer 42");
    sandbox.hostler(&["send", "s", "-d", &format!("fail {limit}")]).ok();
    sandbox.hostler(&["approve", "s"]).ok();
    sandbox.follow("s").until(|event| event["code"] == "waiting_for_limit");
    assert_eq!(sandbox.standing("s"), ("running".into(), 1));
    assert!(sandbox.needing_me().is_empty());

    sandbox.hostler(&["send", "s", "-d", "crash"]).ok();
    sandbox.follow("s").until(|event| event["code"] == "retrying");
    sandbox.hostler(&["send", "s", "ask for more"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 1));
}

#[test]
fn a_turn_that_needs_a_login_ends_the_goal_and_a_retry_takes_it_up() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt("the task", "fail -32000 Authentication required");
    sandbox.pursue(&[], "the task").exits(1);
    assert_eq!(sandbox.standing("s"), ("stuck".into(), 1));
    sandbox.on_prompt("", "write answer 42");
    sandbox.hostler(&["retry", "s", "--follow"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 1));
}

#[test]
fn cancel_stop_and_cancelling_its_operations_each_end_a_goal_and_its_check() {
    let sandbox = Sandbox::new();
    for name in ["cancel", "stop", "goal", "check"] {
        let latch = sandbox.latch(name);
        let until = format!("test -e answer || exit; {}", latch.script());
        let attached = sandbox.spawn(&[
            "run",
            "-n",
            name,
            "--until",
            &until,
            "--then",
            "merge",
            "write answer 42",
        ]);
        let check = latch.reached();
        let operations = sandbox.json(&["ops"]);
        let id = operations.as_array().unwrap().iter().find(|it| it["kind"] == name);
        match id.map(|operation| operation["id"].as_str().unwrap()) {
            Some(id) => sandbox.hostler(&["ops", "cancel", id]).ok(),
            None => sandbox.hostler(&[name, name]).ok(),
        };
        assert!(!check.is_alive(), "{name}");
        attached.finish().exits(130);
        assert_eq!(sandbox.standing(name), ("cancelled".into(), 1));
    }
    sandbox.until_no_operation();
    assert!(!sandbox.repo.join("answer").exists());
}

#[test]
fn ctrl_c_cancels_the_goal() {
    let sandbox = Sandbox::new();
    let mut attached =
        sandbox.spawn(&["run", "-n", "s", "--until", UNTIL, "reply \"begun\\n\"\nsleep 100"]);
    attached.line();
    attached.process().signal(Signal::INT);
    attached.finish().exits(130);
    assert_eq!(sandbox.standing("s"), ("cancelled".into(), 1));
}

#[test]
fn a_goal_goes_on_after_a_kill_in_its_check_and_a_stop_in_its_turn() {
    let sandbox = Sandbox::quick("");
    let (latch, gate) = (sandbox.latch("check"), sandbox.root.join("gate"));
    let until = format!("test -e answer || exit; {}; {UNTIL}", latch.script());
    sandbox.on_prompt(NOT_MET, &format!("say second\nawait {}\nwrite answer 42", gate.display()));
    sandbox
        .hostler(&["run", "-n", "s", "-d", "--until", &until, "--then", "merge", "write answer 1"])
        .ok();
    latch.reached();
    sandbox.daemon().kill();
    latch.open();
    sandbox.follow("s").until_text("second");
    sandbox.hostler(&["daemon", "stop"]).ok();
    write_file(&gate, "");
    sandbox.hostler(&["wait", "s"]).ok();

    assert_eq!(sandbox.standing("s"), ("met".into(), 2));
    assert_eq!(sandbox.statuses("s"), ["completed", "interrupted", "completed"]);
    assert_eq!(sandbox.subjects("main").len(), 2);
}

#[test]
fn the_repositorys_check_is_not_run_again_for_the_merge() {
    let sandbox = Sandbox::new();
    let runs = sandbox.root.join("runs");
    sandbox.repo_settings(&format!("check = 'echo >> {}; test -e answer'", runs.display()));
    sandbox.hostler(&["run", "-n", "s", "say hello"]).ok();
    sandbox.hostler(&["send", "s", "--then", "merge", "write answer 42"]).ok();
    assert!(sandbox.has_landed("s"));
    assert_eq!(read(runs).len(), 2, "before the turn, and after it");
}

#[test]
fn a_goal_that_could_not_be_pursued_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (flags, status, cause) in [
        (&["--until-check"][..], 3, "has no check"),
        (&["--until", " "], 2, "is empty"),
        (&["--until", "true", "--here"], 2, "needs a worktree"),
        (&["--until", "true", "-a", "shell"], 2, "cannot have a goal"),
        (&["--until", "true", "--max-rounds", "0"], 2, "1 to 200 rounds"),
        (&["--max-rounds", "3"], 2, "--until"),
        (&["--review-by", "nobody"], 2, "nobody"),
        (&["--review-by", "shell"], 2, "without asking"),
        (&["--budget", "5"], 2, "is not an amount"),
        (&["--budget", "1h", "--budget", "2h"], 2, "two amounts"),
    ] {
        sandbox
            .hostler(&[&["run"], flags, &["say hello"]].concat())
            .exits(status)
            .stderr_has(cause);
    }
    assert_eq!(count(&sandbox.json(&["ls"])), 0);

    sandbox.pursue(&["-d"], "sleep 100").ok();
    sandbox
        .hostler(&["send", "s", "--until", "true", "say more"])
        .exits(3)
        .stderr_has("has a goal");
}

#[test]
fn a_landing_that_would_fail_is_refused_before_the_first_turn() {
    let sandbox = Sandbox::with_origin();
    sandbox
        .pursue(&["--target", "origin/main", "--then", "merge"], "write answer 42")
        .exits(3)
        .stderr_has("remote's branch");
    let attempts = ["--attempts", "2", "--target", "origin/main", "--then", "merge"];
    sandbox.pursue(&attempts, "write answer 42").exits(3).stderr_has("remote's branch");
    sandbox.pursue(&["--then", "pr"], "say hello").stderr_has("no pull request could be opened");
    assert_eq!(count(&sandbox.json(&["ls"])), 0);
}

#[test]
fn a_goal_that_is_cancelled_before_its_first_turn_resumes_with_its_task() {
    let sandbox = Sandbox::new();
    let (began, gate) = (sandbox.root.join("began"), sandbox.root.join("gate"));
    let until = format!(
        ": > {}; until test -e {}; do sleep 0.05; done; {UNTIL}",
        began.display(),
        gate.display()
    );
    sandbox.hostler(&["run", "-d", "-n", "s", "--until", &until, "write answer 42"]).ok();
    eventually("the opening check", || began.exists().then_some(()));
    sandbox.hostler(&["cancel", "s"]).ok();
    write_file(&gate, "");
    sandbox.hostler(&["goal", "s", "--resume"]).ok();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 1));
}

#[test]
fn no_round_is_given_to_a_shell() {
    let sandbox = Sandbox::new();
    sandbox.pursue(&["--max-rounds", "1"], "say hello").exits(1);
    sandbox.hostler(&["handoff", "s", "-a", "shell"]).exits(2).stderr_has("cannot have a goal");
    sandbox.hostler(&["cancel", "s"]).ok();
    sandbox.hostler(&["handoff", "s", "-a", "shell"]).ok();
    sandbox.hostler(&["goal", "s", "--resume"]).exits(2).stderr_has("cannot have a goal");
}

#[test]
fn a_cancel_says_that_it_has_ended_a_goal_that_was_waiting() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-n", "first", "write a one"]).ok();
    sandbox.pursue(&["-d", "--needs", "first"], "write answer 42").ok();
    sandbox.hostler(&["cancel", "s"]).ok().stdout_has("its goal is cancelled");
}

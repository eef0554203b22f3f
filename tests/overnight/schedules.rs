//! Tasks that recur.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, column, count, eventually, write_file};

/// A cron line that does not fire during a test.
const RARELY: [&str; 2] = ["--cron", "0 0 29 2 *"];

fn add(sandbox: &Sandbox, name: &str, flags: &[&str], prompt: &str) {
    sandbox.hostler(&[&["schedule", "add", name], flags, &[prompt]].concat()).ok();
}

/// The first schedule, once its last firing is as `is_it` says.
fn until_firing(sandbox: &Sandbox, is_it: impl Fn(&Value) -> bool) -> Value {
    eventually("a firing", || {
        Some(sandbox.json(&["schedule", "ls"])[0].take()).filter(|it| is_it(&it["last"]))
    })
}

fn fire(sandbox: &Sandbox, name: &str) -> Value {
    let number = sandbox.json(&["schedule", "run", name])["last"]["number"].take();
    until_firing(sandbox, |last| last["number"] == number && last["status"] != "running")["last"]
        .take()
}

#[test]
fn a_run_that_changes_nothing_archives_itself_and_one_that_fails_notifies() {
    let sandbox = Sandbox::new();
    sandbox.configure(&sandbox.notifying());
    sandbox
        .hostler(&[&["schedule", "add", "n", "--tz", "UTC"], &RARELY[..], &["the task"]].concat())
        .ok()
        .stdout_has("-02-29")
        .stderr_has("systemctl --user enable")
        .stderr_has("cleaned up 7days");
    sandbox.on_prompt("the task", "say nothing to do");
    assert_eq!(fire(&sandbox, "n")["status"], "archived");
    sandbox.on_prompt("the task", "note");
    assert_eq!(fire(&sandbox, "n")["status"], "completed");
    assert_eq!(sandbox.show("n-2")["schedule"], "n");
    sandbox.on_prompt("the task", "fail -32000 Authentication required");
    assert_eq!(fire(&sandbox, "n")["error"]["code"], "auth_required");
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["n-3", "n-2"]);

    write_file(&sandbox.repo.join(".hostler.toml"), "check = 'true'");
    sandbox.hostler(&["schedule", "run", "n"]).exits(1).stderr_has("hostler trust");
    let notified = sandbox.notified("schedule_failed").into();
    assert_eq!(crate::support::each(&notified, "needs_person"), [false, false, true, true]);
    sandbox.hostler(&["schedule", "ls"]).ok().stdout_has("is new or has changed");
}

#[test]
fn each_firing_makes_one_session_however_the_daemon_is_killed() {
    let sandbox = Sandbox::new();
    add(&sandbox, "n", &["--every", "1s"], "note");
    for number in 1..=5 {
        until_firing(&sandbox, |last| last["number"].as_u64() >= Some(number));
        sandbox.daemon().kill();
    }
    sandbox.hostler(&["schedule", "pause", "n"]).ok();
    let last = until_firing(&sandbox, |last| last["status"] != "running")["last"].take();
    let mut sessions = sandbox.json(&["ls"]).as_array().unwrap().clone();
    sessions.reverse();
    let numbers = 1..=last["number"].as_u64().unwrap();
    let names: Vec<_> = numbers.map(|number| format!("n-{number}")).collect();
    assert_eq!(column(&sessions.clone().into(), "name"), names);
    assert_eq!(sandbox.prompts().len(), names.len());
    for (earlier, later) in names.iter().zip(&sessions[1..]) {
        let ended = sandbox.show(earlier)["turns"][0]["ended_at"].take();
        assert!(
            ended.as_str().unwrap() <= later["created_at"].as_str().unwrap(),
            "{earlier} overlaps"
        );
    }
}

#[test]
fn after_downtime_there_is_one_catch_up() {
    let sandbox = Sandbox::new();
    add(&sandbox, "n", &["--every", "1h"], "note");
    eventually("its next time", || {
        sandbox.json(&["schedule", "ls"])[0]["next_at"].as_str().map(drop)
    });
    sandbox.hostler(&["daemon", "stop"]).ok();
    // As if it had been added, and the daemon stopped, years ago.
    let set_back = "UPDATE notes SET body = json_set(body,
        '$.open.state.schedule.timing.since', ?1, '$.open.state.schedule.counts_from', ?1,
        '$.open.state.schedule.next_at', ?1) WHERE body ->> '$.open.state.schedule' NOTNULL";
    let since =
        (jiff::Timestamp::now() - jiff::SignedDuration::from_mins(20_000 * 60 + 30)).to_string();
    assert_eq!(sandbox.database().execute(set_back, [since]), Ok(1));
    until_firing(&sandbox, |last| last["status"] == "completed");
    let next_at = eventually("its next time", || {
        sandbox.json(&["schedule", "ls"])[0]["next_at"].as_str().map(str::to_owned)
    });
    assert!(next_at.parse::<jiff::Timestamp>().unwrap() > jiff::Timestamp::now());
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["n-1"]);
}

#[test]
fn a_change_is_stored_at_once_and_firings_never_overlap() {
    let sandbox = Sandbox::new();
    let gate = sandbox.root.join("gate");
    add(&sandbox, "n", &RARELY, &format!("await {}", gate.display()));
    sandbox.hostler(&["schedule", "run", "n"]).ok().stdout_has("n-1");
    sandbox.hostler(&["schedule", "run", "n"]).exits(3).stderr_has("never overlap");
    sandbox.hostler(&["schedule", "pause", "n"]).ok();
    sandbox.daemon().kill();
    assert_eq!(sandbox.json(&["schedule", "ls"])[0]["paused"], true);
    let operation = sandbox
        .json(&["ops"])
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == "schedule")
        .unwrap()["id"]
        .clone();
    sandbox
        .hostler(&["ops", "cancel", operation.as_str().unwrap()])
        .exits(3)
        .stderr_has("schedule rm");
    sandbox.hostler(&["schedule", "resume", "n"]).ok().stdout_has("next fires");
    sandbox.hostler(&["schedule", "rm", "n"]).ok();
    sandbox.daemon().kill();
    assert_eq!(sandbox.json(&["schedule", "ls"]), json!([]));
    write_file(&gate, "");
    sandbox.hostler(&["wait", "n-1"]).ok();
}

#[test]
fn old_sessions_are_cleaned_up_and_unmerged_work_is_kept() {
    let sandbox = Sandbox::new();
    add(&sandbox, "n", &[&RARELY[..], &["--keep", "1s"]].concat(), "the task");
    sandbox.on_prompt("the task", "say nothing to do");
    fire(&sandbox, "n");
    sandbox.on_prompt("the task", "write found it");
    fire(&sandbox, "n");
    eventually("the clean-up", || (count(&sandbox.json(&["ls"])) == 0).then_some(()));
    eventually("the removal", || {
        (column(&sandbox.json(&["ls", "--archived"]), "name") == ["n-2"]).then_some(())
    });
    sandbox.hostler(&["restore", "n-2"]).ok();
    assert_eq!(fs::read_to_string(sandbox.workspace("n-2").join("found")).unwrap(), "it");
}

#[test]
fn a_firing_can_be_a_goal_that_lands() {
    let sandbox = Sandbox::new();
    add(
        &sandbox,
        "n",
        &[&RARELY[..], &["--until", super::UNTIL, "--then", "merge"]].concat(),
        "write answer 1",
    );
    sandbox.on_prompt(super::NOT_MET, "write answer 42");
    assert_eq!(fire(&sandbox, "n")["status"], "archived");
    assert_eq!(fs::read_to_string(sandbox.repo.join("answer")).unwrap(), "42");
}

#[test]
fn a_schedule_that_could_not_fire_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        (&["--cron", "0 25 * * *"][..], "is not a cron line"),
        (&["--cron", "0 0 30 2 *"], "never fire"),
        (&["--cron", "@daily", "--tz", "Mars/Olympus"], "no time zone"),
        (&["--every", "0s"], "at least one"),
        (&[], "--cron"),
        (&["--every", "1h", "-a", "nobody"], "nobody"),
        (&["--every", "1h", "--env", "A=b"], "`env` does not go"),
        (&["--every", "1h", "--attempts", "2"], "one session"),
    ] {
        sandbox
            .hostler(&[&["schedule", "add", "n"], flags, &["say hello"]].concat())
            .exits(2)
            .stderr_has(cause);
    }
    assert_eq!(sandbox.json(&["schedule", "ls"]), json!([]));
    add(&sandbox, "n", &RARELY, "say hello");
    add(&sandbox, "n", &RARELY, "say hello");
    sandbox.hostler(&["schedule", "add", "N", "--every", "1h", "say hello"]).exits(3);
    sandbox.hostler(&["schedule", "rm", "m"]).exits(4);
}

#[test]
fn a_run_that_has_left_a_child_at_work_is_not_archived() {
    let sandbox = Sandbox::new();
    let task = r#"mcp start_session {"name": "child", "prompt": "sleep 100"}"#;
    let add = [&["schedule", "add", "n", "--approve", "all"], &RARELY[..], &[task]].concat();
    sandbox.hostler(&add).ok();
    assert_eq!(fire(&sandbox, "n")["status"], "completed");
    assert!(sandbox.show("n-1")["archived_at"].is_null());
}

#[test]
fn a_raised_daily_budget_takes_up_only_the_latest_firing() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-n", "first", &super::costing(5.0)]).ok();
    sandbox.hostler(&["budget", "--today", "5usd"]).ok();
    let task = format!("{}\nsay went on", super::costing(1.0));
    sandbox.hostler(&[&["schedule", "add", "n"], &RARELY[..], &[&task]].concat()).ok();
    for _ in 0..2 {
        assert_eq!(fire(&sandbox, "n")["error"]["code"], "budget_reached");
    }
    sandbox.hostler(&["budget", "--today", "50usd"]).ok();
    sandbox.follow("n-2").until_text("went on");
    assert_eq!(sandbox.statuses("n-1").len(), 1);
}

//! A watch's bounds, and a forge that limits, fails or is not there.

use std::fs;

use serde_json::{Value, json};

use super::rig::{Forge, POLL};
use crate::support::{describing, eventually};

fn watched(forge: &Forge, flags: &[&str]) -> Value {
    forge.scripted("s", &[], "write a one");
    forge.json(&[&["pr", "s", "--watch"], flags].concat())
}

#[test]
fn the_same_failure_twice_no_fix_and_too_many_rounds_each_go_to_a_person() {
    let forge = &Forge::start("gitea");
    let sent = forge.root.join("sent");
    let notify = format!(
        "[[notify]]\ncommand = ['sh', '-c', 'cat >> {}']\nevents = ['needs_person']",
        sent.display()
    );
    forge.configure(&format!("{POLL}\n{notify}"));
    let pull = watched(forge, &[]);
    let fixing = |text: &str| format!("write fix {text}\n{}", describing("", "", "fix: try"));

    forge.on_prompt("A check has failed", &fixing("first"));
    forge.status("hostler/s", "failure", "billing failed after 12s", None);
    forge.until_pushed("hostler/s", "fix", "first");
    forge.status("hostler/s", "failure", "billing failed after 31s", None);
    forge.until_paused("s", "in the same way");
    eventually("the notification", || {
        fs::read_to_string(&sent).ok().filter(|it| it.contains("watch_paused"))
    });

    forge.on_prompt("A check has failed", "say it is not mine");
    forge.works_on("s", "write b two");
    forge.hostler(&["pr", "s", "--watch"]).ok();
    forge.status("hostler/s", "failure", "no runner", None);
    forge.until_paused("s", "has changed nothing");

    forge.on_prompt("A comment", &fixing("second"));
    forge.hostler(&["pr", "s", "--watch", "--max-rounds", "1"]).ok();
    forge.comment(&pull, "reviewer", "one more");
    forge.until_pushed("hostler/s", "fix", "second");
    forge.comment(&pull, "reviewer", "yet another");
    forge.until_paused("s", "its 1 round");
    assert_eq!(forge.prompts_with("A check has failed").len(), 2);

    forge.on_prompt("A comment", &fixing("third"));
    forge.hostler(&["pr", "s", "--watch"]).ok();
    forge.until_pushed("hostler/s", "fix", "third");
    assert_eq!(
        (forge.prompts_with("one more").len(), forge.prompts_with("yet another").len()),
        (1, 1)
    );
}

#[test]
fn a_watch_outlives_a_daemon_stop_and_ends_with_the_sessions() {
    let forge = &Forge::start("gitea");
    forge.repo_settings("trusted_authors = 'Stranger'");
    forge.git(&["push"]);
    let pull = watched(forge, &[]);
    forge.on_prompt("A comment", "write b two");

    forge.hostler(&["daemon", "stop"]).ok();
    forge.comment(&pull, "stranger", "listed by the project");
    forge.hostler(&["ls"]).ok();
    forge.until_pushed("hostler/s", "b", "two");

    forge.hostler(&["stop", "s"]).ok();
    assert_eq!(forge.show("s")["pull_request"]["watch"], Value::Null);
    forge.comment(&pull, "reviewer", "too late");
    forge.act("close", json!({"number": pull["number"]}));
    forge.until_pull("s", "state", "closed");
    forge.hostler(&["pr", "s"]).exits(3).stderr_has("is closed");
    assert!(forge.prompts_with("too late").is_empty() && !forge.has_landed("s"));
}

#[test]
fn a_token_that_only_the_caller_had_is_asked_for_after_a_restart() {
    let forge = &Forge::start("gitea");
    let profile = forge.home.join(".profile");
    let exports = fs::read_to_string(&profile).unwrap();
    fs::write(profile, exports.replace("GITEA_TOKEN", "UNUSED")).unwrap();
    let pull = watched(forge, &[]);
    forge.on_prompt("A comment", "write b two");

    forge.daemon().kill();
    forge.comment(&pull, "reviewer", "meanwhile");

    forge.until("s", "the problem", |it| !it["pull_request"]["problem"].is_null());
    forge.hostler(&["show", "s"]).ok().stdout_has("`hostler pr s` gives it again");
    assert_eq!(forge.needing_me(), ["s"]);
    forge.hostler(&["pr", "s"]).ok();
    forge.until_pushed("hostler/s", "b", "two");
}

#[test]
fn a_push_never_takes_a_teammates_branch_or_erases_a_reviewers_commit() {
    let forge = &Forge::start("gitea");
    forge.as_teammate(
        "main",
        "echo x > x; git add x; git commit -qm Theirs; git push -q $url HEAD:refs/heads/hostler/s",
    );
    forge.scripted("s", &[], "write a one");
    forge.hostler(&["pr", "s"]).ok();
    let branch = &forge.pulls()[0]["head_branch"].as_str().unwrap().to_owned();
    assert!(branch.starts_with("hostler/s-"), "{branch}");
    assert_eq!(forge.pushed_subjects("hostler/s"), ["Theirs"]);

    forge.works_on("s", "write b two");
    forge.teammate_pushes(branch, "nit", "x");
    forge.hostler(&["pr", "s"]).ok();
    forge.hostler(&["rewind", "s", "--turn", "3"]).ok();

    forge.hostler(&["pr", "s"]).exits(1).stderr_has("would erase").stderr_has("Write nit");
    assert!(forge.pushed_subjects(branch).contains(&"Write nit".into()));
}

#[test]
fn a_lost_answer_opens_no_second_pull_request_and_a_missing_tool_is_named() {
    for (kind, tool) in [("github", "gh"), ("gitlab", "glab")] {
        let forge = &Forge::start(kind);
        forge.scripted("s", &[], "write a one");
        forge.act(
            "fail",
            json!({"count": 1, "status": 502, "method": "POST", "after": true, "message": "lost"}),
        );

        assert_eq!(forge.json(&["pr", "s"])["number"], 1);
        assert_eq!(forge.pulls().len(), 1);

        fs::remove_file(forge.bin.join(tool)).unwrap();
        forge
            .hostler(&["pr", "s"])
            .exits(1)
            .stderr_has(&format!("`{tool}` is not on the PATH"))
            .stderr_has("install it");
    }
}

#[test]
fn a_rate_limit_is_waited_out_across_a_restart_and_an_expired_login_is_shown() {
    let forge = &Forge::start("github");
    watched(forge, &[]);
    let requests = || forge.act("requests", json!({})).as_array().unwrap().clone();
    let problem = |code: Value| {
        forge.until("s", "the problem", |it| it["pull_request"]["problem"]["code"] == code)
    };

    forge.act(
        "fail",
        json!({"count": 1, "status": 429, "headers": {"Retry-After": "7"}, "message": "slow down"}),
    );
    problem("rate_limited".into());
    assert_eq!(forge.needing_me(), [""; 0]);
    forge.daemon().kill();
    problem(Value::Null);

    let all = requests();
    let limited = all.iter().position(|request| request["status"] == 429).unwrap();
    let waited = all[limited + 1]["at"].as_f64().unwrap() - all[limited]["at"].as_f64().unwrap();
    assert!(waited >= 6.9, "it asked again after {waited} s");

    forge.act("fail", json!({"count": 1000, "status": 401, "message": "Bad credentials"}));
    problem("forge_login_required".into());
    forge.hostler(&["show", "s"]).ok().stdout_has("gh auth login");
    assert_eq!(forge.needing_me(), ["s"]);
    forge.act("fail", json!({"count": 0, "status": 401, "message": ""}));
    problem(Value::Null);
}

#[test]
fn a_quiet_pull_request_costs_no_quota_and_every_page_is_read() {
    let forge = &Forge::start("github");
    forge.scripted("s", &[], "write a one");
    let pull = forge.json(&["pr", "s"]);
    (0..101).for_each(|number| forge.comment(&pull, "reviewer", &format!("note {number}.")));
    forge.on_prompt("A comment", "say fine");

    forge.hostler(&["pr", "s", "--watch"]).ok();

    eventually("the last comment", || forge.prompts_with("note 100.").pop());
    assert_eq!(forge.prompts_with("A comment").concat().matches("\n> note ").count(), 101);
    let statuses = || crate::support::each(&forge.act("requests", json!({})), "status");
    eventually("three looks with nothing new", || {
        statuses().ends_with(&vec![json!(304); 9]).then_some(())
    });
    forge.assert_requests_were_valid();
}

#[test]
fn one_that_was_closed_and_then_merged_after_all_lands_the_session() {
    let forge = &Forge::start("gitea");
    let number = json!({"number": watched(forge, &[])["number"]});
    forge.act("close", number.clone());
    forge.until_pull("s", "state", "closed");
    eventually("the watch to end", || (forge.json(&["ops"]) == json!([])).then_some(()));
    forge.act("reopen", number.clone());
    forge.act(
        "merge",
        json!({"number": number["number"], "method": "merge", "delete_branch": false}),
    );

    forge.hostler(&["pr", "s"]).exits(3).stderr_has("has just been merged");

    forge.until("s", "the landing", |it| it["workspace"]["repos"][0]["landed"] == true);
    assert_eq!(forge.pulls().len(), 1);
}

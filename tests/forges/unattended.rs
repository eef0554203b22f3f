//! What a watch never pushes or merges by itself.

use serde_json::json;

use super::rig::{Forge, POLL};
use crate::support::{eventually, write_file};

const OTHER_WORK: &str = "not in a round";

#[test]
fn retracted_outdated_disputed_or_failing_work_is_not_merged() {
    let forge = &Forge::start("gitea");
    forge.repo_settings("check = 'test ! -e bad'");
    forge.git(&["push"]);
    forge.scripted("s", &[], "write a one");
    forge.works_on("s", "write wrong x");
    let pull = forge.json(&["pr", "s", "--merge"]);
    let green = || forge.status("hostler/s", "success", "green", None);

    forge.hostler(&["rewind", "s", "--turn", "2"]).ok();
    green();
    forge.until_paused("s", OTHER_WORK);

    forge.hostler(&["pr", "s", "--merge"]).ok();
    forge.works_on("s", "write bad x");
    green();
    forge.until_paused("s", OTHER_WORK);

    forge.hostler(&["pr", "s", "--merge"]).ok();
    forge.hostler(&["check", "s"]).exits(1);
    green();
    forge.until_paused("s", "own check has failed");

    forge.works_on("s", "write c x");
    forge.hostler(&["pr", "s", "--merge"]).ok();
    forge.on_prompt("not yet", "say I disagree");
    // The round's push then moves the head, though the agent changes nothing.
    forge.teammate_pushes("main", "theirs", "x");
    forge.hostler(&["sync", "s"]).ok();
    forge.comment(&pull, "reviewer", "not yet");
    forge.until_paused("s", "has changed nothing");
    forge.hostler(&["show", "s"]).ok().stdout_has("`hostler pr s --merge` goes on");
    assert_eq!(forge.pulls()[0]["state"], "open");
}

#[test]
fn a_round_pushes_only_its_own_finished_work_and_never_its_prompt() {
    let forge = &Forge::start("gitea");
    forge.scripted("s", &[], "write a one");
    let pull = forge.json(&["pr", "s", "--watch"]);
    let pushed = || forge.as_teammate("hostler/s", "ls; git log --format=%B");

    forge.on_prompt("first", "write half x\nfail 500 boom");
    forge.comment(&pull, "reviewer", "first");
    forge.until_paused("s", "has not completed");
    forge.works_on("s", "say what went wrong");
    assert!(!pushed().contains("half"));
    forge.hostler(&["pr", "s", "--watch"]).ok();

    forge.scripted("other", &["--workspace", "s"], "write theirs x");
    forge.on_prompt("<commit>", "say no tag");
    forge.on_prompt("a private log", "write fix x");
    forge.comment(&pull, "reviewer", "a private log");
    forge.until_paused("s", OTHER_WORK);
    assert!(!pushed().contains("theirs\n"));

    forge.hostler(&["pr", "s", "--watch"]).ok();
    forge.until_pushed("hostler/s", "fix", "x");
    assert!(!pushed().contains("a private log") && !pushed().contains("Hostler-Session"));
    forge.on_prompt("Finish pull request", "say fine");
    forge.hostler(&["run", "-a", "scripted", "-n", "second", "--pr", "1"]).ok();
    forge.hostler(&["pr", "second", "--watch"]).exits(3).stderr_has("`s` watches");
}

#[test]
fn an_outsiders_later_commits_wait_for_a_person() {
    let forge = &Forge::start("gitea");
    let fork = forge.act("fork", json!({"by": "stranger"}))["url"].as_str().unwrap().to_owned();
    let push = |start: &str, file: &str| {
        let script = format!(
            "{start}; echo x > {file}; git add {file}; git commit -qm {file}; git push -q {fork} HEAD:refs/heads/idea; git rev-parse HEAD"
        );
        forge.as_teammate("main", &script)
    };
    push("true", "idea");
    let opened = json!({"by": "stranger", "head": "idea", "fork": true, "base": "main", "title": "An idea", "body": ""});
    let pull = forge.act("open", opened);
    forge.on_prompt("Finish pull request", "say fine");
    let run = ["run", "-a", "scripted", "-n", "s", "--json", "--pr", "1"];
    let refusal = forge.hostler(&run).exits(5).error();
    forge.hostler(&[&run[..], &["--accept", refusal["accept"].as_str().unwrap()]].concat()).ok();
    forge.hostler(&["pr", "s", "--merge"]).ok();

    let head = push(&format!("git pull -q {fork} idea"), "unseen");
    forge.act(
        "status",
        json!({"sha": head, "name": "ci", "state": "success", "description": "", "log": null}),
    );

    forge.until_paused("s", "its commits have changed");
    forge.hostler(&["pr", "s"]).exits(5).stderr_has("hostler sync s");
    assert!(!forge.workspace("s").join("unseen").exists());
    forge.hostler(&["sync", "s"]).ok();
    forge.as_teammate(
        "main",
        &format!("git fetch -q {fork} idea; git push -qf {fork} FETCH_HEAD^:refs/heads/idea"),
    );
    forge.hostler(&["pr", "s"]).exits(5).stderr_has("hostler sync s");
    forge.as_teammate("main", &format!("git push -q {fork} {head}:refs/heads/idea"));
    forge.hostler(&["pr", "s", "--merge"]).ok();
    forge.until_pull("s", "state", "merged");
    assert_eq!(forge.pulls()[0]["number"], pull["number"]);
}

#[test]
fn an_accepted_comment_is_held_again_when_the_watch_ends_first() {
    let forge = &Forge::start("gitea");
    forge.scripted("s", &[], "write a one");
    let pull = forge.json(&["pr", "s", "--watch"]);
    forge.comment(&pull, "stranger", "a fair point");
    let held =
        forge.until("s", "the comment", |it| it["held_comments"] != json!([]))["held_comments"]
            .take();
    forge.hostler(&["send", "s", "-d", &format!("await {}/never", forge.root.display())]).ok();

    forge.hostler(&["comments", "s", "--accept", held[0]["id"].as_str().unwrap()]).ok();
    forge.hostler(&["stop", "s"]).ok();

    assert_eq!(forge.json(&["comments", "s"]), held);
}

#[test]
fn a_round_waits_out_a_usage_limit_and_pauses_when_its_fix_fails() {
    let forge = &Forge::start("gitea");
    forge.configure(&format!("{POLL}\non_limit = 'wait'"));
    forge.scripted("s", &[], "write a one");
    let pull = forge.json(&["pr", "s", "--watch"]);
    let latch = forge.root.join("latch");

    let limited = format!("write half x\nawait {}\nfail 429 Try again in 1s.", latch.display());
    forge.on_prompt("more please", &limited);
    forge.comment(&pull, "reviewer", "more please");
    eventually("the first edit", || forge.workspace("s").join("half").exists().then_some(()));
    forge.on_prompt("more please", "say it was all there");
    write_file(&latch, "");
    forge.until_pushed("hostler/s", "half", "x");

    forge.on_prompt("Merge origin/main into", "fail 500 boom");
    forge.teammate_pushes("main", "a", "theirs");
    forge.until_paused("s", "has not completed");
}

#[test]
fn it_is_not_merged_during_a_turn_of_another_session_of_the_workspace() {
    let forge = &Forge::start("gitea");
    forge.scripted("s", &[], "write a one");
    forge.hostler(&["pr", "s", "--merge"]).ok();
    let latch = forge.root.join("latch");
    let script = format!("write b x\nawait {}", latch.display());
    forge
        .hostler(&["run", "-a", "scripted", "-n", "other", "--workspace", "s", "-d", &script])
        .ok();
    eventually("the edit", || forge.workspace("s").join("b").exists().then_some(()));

    forge.status("hostler/s", "success", "green", None);
    forge.until_pull("s", "checks", "passed");
    // A later look proves that the watch has decided on that one.
    forge.review(&forge.pulls()[0], "approve", "", json!([]));
    forge.until_pull("s", "review", "approved");
    write_file(&latch, "");

    forge.until_paused("s", OTHER_WORK);
    assert_eq!(forge.pulls()[0]["state"], "open");
}

#[test]
fn a_goal_opens_its_pull_request_once_it_is_met() {
    let forge = &Forge::start("gitea");
    forge.on_prompt("The goal is not met yet", "write answer 42");
    let goal = ["--until", "test \"$(cat answer)\" = 42", "--then", "pr"];
    forge.hostler(&[&["run", "-n", "s"], &goal[..], &["write answer 1"]].concat()).ok();

    let session = forge.show("s");
    assert_eq!((&session["goal"]["status"], &session["goal"]["round"]), (&json!("met"), &json!(2)));
    assert_eq!(session["pull_request"]["state"], "open");
    assert_eq!(forge.pulls().len(), 1);
    forge.until_pushed("hostler/s", "answer", "42");
}

//! What a watch never pushes or merges by itself.

use serde_json::json;

use super::rig::Forge;

const OTHER_WORK: &str = "no round has finished";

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
    forge.comment(&pull, "reviewer", "not yet");
    forge.until_paused("s", "has changed nothing");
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

    forge.until_paused("s", "has new commits");
    forge.hostler(&["pr", "s"]).exits(5).stderr_has("hostler sync s");
    assert!(!forge.workspace("s").join("unseen").exists());
    forge.hostler(&["sync", "s"]).ok();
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

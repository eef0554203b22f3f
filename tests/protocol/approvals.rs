//! Requests for permission, under each policy.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{BAD_USAGE, CANCELLED, NEEDS_A_PERSON, REFUSED, Rig, SESSION};

/// Each option's id is its place, so that only its kind can be gone by.
fn ask_with(kinds: &[&str]) -> String {
    let option = |(at, kind)| json!({"optionId": format!("#{at}"), "name": "OK", "kind": kind});
    format!("ask {}", json!({"options": kinds.iter().enumerate().map(option).collect::<Value>()}))
}

const EVERY_KIND: [&str; 5] =
    ["novel", "allow_always", "reject_always", "allow_once", "reject_once"];

fn ask_about(kind: &str, paths: &[&str]) -> String {
    let locations: Value = paths.iter().map(|path| json!({"path": path})).collect();
    format!("ask {}", json!({"toolCall": {"kind": kind, "locations": locations}}))
}

#[test]
fn a_policy_chooses_by_kind_and_is_kept() {
    let rig = Rig::new(&[]);
    rig.run(&["--approve", "all"], &ask_with(&EVERY_KIND)).ok().stdout_has("#3");
    rig.send(&[], &ask_with(&["reject_once", "allow_always"])).ok().stdout_has("#1");
    rig.send(&["--approve", "deny"], &ask_with(&EVERY_KIND)).ok().stdout_has("#4");
    rig.send(&[], &ask_with(&["allow_once", "reject_always"])).ok().stdout_has("#1");
    rig.send(&[], &ask_with(&["allow_once"])).ok().stdout_has("permission: cancelled");
    assert!(rig.events_of("approval_answered").iter().all(|event| event["by"] == "policy"));
}

#[test]
fn a_person_chooses_by_kind() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say ready").ok();
    for (answer, option) in
        [(&["approve"][..], "#3"), (&["approve", "--always"], "#1"), (&["deny"], "#4")]
    {
        rig.send(&[], &ask_with(&EVERY_KIND)).exits(NEEDS_A_PERSON).stderr_has("hostler approve");
        assert_eq!(rig.session()["status"], "waiting");
        rig.hostler(&[answer, &[SESSION]].concat()).ok().stdout_has("Run a guarded action");
        rig.act("wait").ok();
        assert!(rig.text().ends_with(option), "{answer:?}");
    }
}

#[test]
fn approving_once_never_means_always() {
    let rig = Rig::new(&[]);
    rig.run(&[], &ask_with(&["allow_always", "reject_once"])).exits(NEEDS_A_PERSON);
    rig.act("approve").exits(BAD_USAGE).stderr_has("does not offer");
    assert_eq!(rig.session()["status"], "waiting");
}

#[test]
fn edits_allows_reads_and_edits_inside_the_workspace() {
    let rig = Rig::new(&[]);
    rig.run(&["--approve", "edits"], "write src/a.txt text").ok();
    let workspace = rig.workspace(SESSION);
    symlink("src", workspace.join("inner")).unwrap();
    symlink(&workspace, rig.file("alias")).unwrap();
    let inside = |path| format!("{}/{path}", workspace.display());
    let diff = json!({"type": "diff", "path": inside("README.md"), "newText": ""});
    let announced = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "kind": "edit",
                           "content": [diff]});
    for script in [
        ask_about("edit", &[&inside("src/a.txt"), &inside("new/dir/b.txt")]),
        ask_about("read", &["README.md"]),
        ask_about("edit", &[&inside("inner/a.txt")]),
        ask_about("edit", &[&inside("src/../README.md")]),
        ask_about("edit", &[&rig.file("alias/README.md")]),
        format!("update {announced}\nask {}", json!({"toolCall": {"toolCallId": "t"}})),
    ] {
        rig.send(&[], &script).ok().stdout_has("permission: allow");
    }
}

#[test]
fn edits_asks_about_all_else() {
    let rig = Rig::new(&[]);
    rig.run(&["--approve", "edits"], "say ready").ok();
    let workspace = rig.workspace(SESSION);
    symlink(&rig.home, workspace.join("out")).unwrap();
    symlink(rig.file("absent"), workspace.join("dangling")).unwrap();
    let inside = |path| format!("{}/{path}", workspace.display());
    let diff = json!({"type": "diff", "path": rig.file("x"), "newText": ""});
    let mixed = json!({"kind": "edit", "locations": [{"path": "a"}], "content": [diff]});
    for script in [
        ask_about("execute", &["README.md"]),
        ask_about("edit", &[]),
        ask_about("read", &[&rig.file("x")]),
        ask_about("edit", &["README.md", &rig.file("x")]),
        ask_about("edit", &[&format!("{}-twin/x", workspace.display())]),
        ask_about("edit", &["../x"]),
        ask_about("edit", &[&inside("new/../../x")]),
        ask_about("edit", &[&inside("out/x")]),
        ask_about("edit", &[&inside("dangling")]),
        ask_about("edit", &[&inside(".git")]),
        ask_about("edit", &["~/x"]),
        ask_about("edit", &[&format!("file://{}", rig.file("x"))]),
        format!("ask {}", json!({"toolCall": mixed})),
    ] {
        rig.send(&[], &script).exits(NEEDS_A_PERSON);
        rig.act("cancel").ok();
    }
}

#[test]
fn of_two_answers_the_agent_gets_one() {
    let rig = Rig::new(&[]);
    rig.run(&[], "ask").exits(NEEDS_A_PERSON);
    let id = rig.session()["pending"][0]["id"].as_str().unwrap().to_owned();

    let racing = ["approve", "deny"].map(|answer| rig.spawn(&[answer, SESSION, &id]));
    let statuses = racing.map(|command| command.finish().status.code().unwrap());
    rig.act("wait").ok();
    rig.act("stop").ok();

    let winner = match statuses {
        [0, REFUSED] => "allow",
        [REFUSED, 0] => "reject",
        _ => panic!("the answers ended with {statuses:?}"),
    };
    let responses = rig.responses();
    assert_eq!(responses.len(), 1);
    assert_eq!(responses[0]["result"]["outcome"]["optionId"], winner);
}

#[test]
fn an_unanswered_request_waits_across_restarts() {
    let rig = Rig::new(&[]);
    rig.run(&[], "ask").exits(NEEDS_A_PERSON);
    let pending = rig.session()["pending"].take();
    rig.daemon().kill();
    assert_eq!(rig.session()["pending"], pending);
    rig.hostler(&["daemon", "restart"]).ok();

    rig.act("approve").ok();
    rig.act("wait").ok();

    assert_eq!(rig.text(), "permission: allow");
    assert_eq!((rig.responses().len(), rig.events_of("approval_requested").len()), (1, 1));
}

#[test]
fn cancel_answers_an_open_request_as_cancelled() {
    let rig = Rig::new(&[]);
    rig.run(&[], "ask").exits(NEEDS_A_PERSON);
    rig.act("cancel").ok();
    rig.act("wait").exits(CANCELLED);
    rig.send(&[], "say next").ok();
    assert_eq!(rig.responses()[0]["result"], json!({"outcome": {"outcome": "cancelled"}}));
    assert_eq!(rig.session()["pending"], json!([]));
}

#[test]
fn a_request_that_the_agent_withdraws_stops_waiting() {
    let rig = Rig::new(&[]);
    let options = json!([{"optionId": "y", "name": "Yes", "kind": "allow_once"}]);
    let request = json!({"jsonrpc": "2.0", "id": 0, "method": "session/request_permission",
                         "params": {"toolCall": {"toolCallId": "t"}, "options": options}});
    let withdrawal =
        json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": 0}});
    rig.run(&["--detach"], &format!("frame {request}\nframe {withdrawal}\nawait never")).ok();
    rig.follow(SESSION).until_kind("approval_answered");
    assert_eq!(rig.session()["status"], "running");
}

#[test]
fn a_malformed_request_is_refused() {
    let rig = Rig::new(&[]);
    rig.run(&["--approve", "all"], &ask_with(&[])).ok().stdout_has("permission: error");
    assert_eq!(rig.responses()[0]["error"]["code"], -32602);
}

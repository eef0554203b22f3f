//! Agents that start slowly, or not at all.

use std::fs;

use serde_json::json;

use crate::support::{FAILED, Process, Rig, SESSION, assert_has};

fn with_command(settings: &str, command: &[&str]) -> Rig {
    let rig = Rig::new(&[]);
    rig.configure(&format!("{settings}\n[agents.mine]\ncommand = {}", json!(command)));
    rig
}

#[track_caller]
fn assert_one_run_and_nothing_left(rig: &Rig) {
    let session = rig.session();
    assert_eq!(session["live"], false, "{session:#}");
    assert_eq!(session["launches"]["processes"], 1, "{session:#}");
    assert_eq!(session["runs"][0]["cleanup"], "confirmed", "{session:#}");
    assert_eq!(rig.tagged(), []);
}

#[test]
fn a_missing_program_shows_the_path_and_how_to_install() {
    let rig = Rig::new(&[]);
    let error = rig.hostler(&["run", "--json", "--agent", "codex", "hi"]).exits(FAILED).error();
    assert_eq!(error["code"], "program_not_found");
    assert_has(&error["message"], "`codex-acp`");
    assert_has(&error["message"], rig.bin.to_str().unwrap());
    assert_has(&error["hint"], "hostler agents install codex");
    assert_eq!(rig.json(&["ls"]), json!([]));
}

#[test]
fn a_missing_interpreter_is_named() {
    let rig = with_command("", &["my-agent"]);
    for (first_line, interpreter) in
        [("#!/usr/bin/env node", "`node`"), ("#!/nowhere/python", "`/nowhere/python`")]
    {
        rig.script("my-agent", &format!("{first_line}\n"));
        let error = rig.run(&["--json"], "hi").exits(FAILED).error();
        assert_eq!(error["code"], "interpreter_not_found");
        assert_has(&error["message"], interpreter);
    }
}

#[test]
fn a_missing_directory_is_named_and_may_come_back() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say one").ok();
    rig.act("stop").ok();
    let workspace = rig.workspace(SESSION);
    fs::rename(&workspace, rig.file("moved")).unwrap();

    rig.send(&[], "say two").exits(FAILED).stderr_has(workspace.to_str().unwrap());
    assert_eq!(rig.turn(2)["error"]["code"], "directory_not_found");

    fs::rename(rig.file("moved"), &workspace).unwrap();
    rig.send(&[], "recall").ok().stdout_has(r#"["say one"]"#);
}

#[test]
fn an_early_exit_shows_the_end_of_stderr_and_is_not_repeated() {
    let rig = with_command("", &["my-agent"]);
    let job = format!("python3 -c 'import time; time.sleep(120)' {} &", rig.tag);
    let noise = "python3 -c \"print('noise\\n' * 5000)\" >&2";
    rig.script("my-agent", &format!("#!/bin/sh\n{job}\n{noise}\necho no licence >&2\nexit 3\n"));

    let output = rig.run(&[], "hi").exits(FAILED).stderr_has("status 3").stderr_has("no licence");

    assert!(output.stderr.len() < 8192, "{output}");
    assert_eq!(rig.turn(1)["error"]["code"], "agent_exited");
    assert_one_run_and_nothing_left(&rig);
}

#[test]
fn an_agent_that_never_answers_times_out_with_its_stderr() {
    let rig = with_command("start_timeout = '1s'", &["sh", "-c", "echo pondering >&2; cat >&2"]);
    rig.run(&[], "hi").exits(FAILED).stderr_has("did not answer").stderr_has("pondering");
    assert_eq!(rig.turn(1)["error"]["code"], "start_timeout");
    assert_one_run_and_nothing_left(&rig);
}

#[test]
fn another_protocol_version_is_refused() {
    let answer = r#"{"jsonrpc":"2.0","id":4,"result":{"protocolVersion":2}}"#;
    let rig = with_command("", &["sh", "-c", &format!("read -r _; echo '{answer}'; read -r _")]);
    rig.run(&[], "hi").exits(FAILED).stderr_has("ACP version 2");
    assert_one_run_and_nothing_left(&rig);
}

#[test]
fn a_login_is_asked_for_by_its_command_and_the_prompt_is_kept() {
    let rig = Rig::new(&[]);
    let refusal = ["--refuse", "session/new", "-32000 Authentication required"];
    rig.reconfigure("", &refusal, "login = 'mine sign-in'");
    rig.run(&[], "say hello").exits(FAILED).stderr_has("needs a login").stderr_has("mine sign-in");
    assert_eq!(rig.turn(1)["error"]["code"], "auth_required");
    assert_one_run_and_nothing_left(&rig);

    rig.reconfigure("", &[], "");
    rig.hostler(&["retry", SESSION, "--follow"]).ok().stdout_has("hello");
    assert_eq!(rig.prompts(), ["say hello"]);
}

#[test]
fn a_login_that_lapses_in_a_turn_gets_a_new_run_afterwards() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say one").ok();
    let agent = Process::of(&rig.session()["runs"][0]["pid"]);
    rig.send(&[], "fail 401 Unauthorized").exits(FAILED).stderr_has("needs a login");
    rig.send(&[], "recall").ok().stdout_has("say one");
    assert!(!agent.is_alive());
}

#[test]
fn prompts_sent_during_the_start_are_delivered_once_and_in_order() {
    let rig = Rig::new(&[]);
    rig.reconfigure("", &["--hold", "initialize", &rig.file("gate")], "");
    rig.run(&["--detach"], "say 1").ok();
    rig.send(&["--detach", "--key", "k"], "say 2").ok();
    rig.send(&["--detach"], "say 3").ok();
    rig.send(&["--detach", "--key", "k"], "say 2").ok();
    assert!(rig.prompts().is_empty());

    rig.touch("gate");
    rig.act("wait").ok();

    assert_eq!(rig.prompts(), ["say 1", "say 2", "say 3"]);
    assert_eq!(rig.text(), "123");
    assert_eq!(rig.runs().len(), 1);
}

//! What a session's launches are given changes only when a request is accepted.

use serde_json::json;

use crate::support::{Api, FAILED, Sandbox};

const PRINT: &str = "echo DB=$DB";

fn with_staging() -> Sandbox {
    let sandbox = Sandbox::quick("");
    let run = ["run", "--here", "-a", "shell", "-n", "s", "--env", "DB=staging-7f3a", "true"];
    sandbox.hostler(&run).ok();
    sandbox
}

#[test]
fn a_variable_lasts_from_run_to_run_and_is_never_stored() {
    let sandbox = with_staging();
    sandbox.hostler(&["stop", "s"]).ok();
    assert!(!sandbox.stores("staging-7f3a"));
    assert_eq!(sandbox.reply("s", PRINT), "DB=staging-7f3a");
}

#[test]
fn a_launch_whose_variable_is_lost_fails_and_names_it() {
    let sandbox = with_staging();
    sandbox.hostler(&["daemon", "restart"]).ok();
    assert_eq!(sandbox.reply("s", PRINT), "DB=staging-7f3a", "the adopted run has it");
    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.hostler(&["send", "s", PRINT]).exits(FAILED).stderr_has("DB").stderr_has("--env");
    assert!(!sandbox.text("s").contains("DB=\n"));
    sandbox.hostler(&["send", "s", "--env", "DB=again", PRINT]).ok().stdout_has("DB=again");
}

#[test]
fn a_refused_prompt_changes_no_variable() {
    let sandbox = with_staging();
    let fence = |fenced: bool| {
        let body = json!({"fenced": fenced}).to_string();
        Api::of(&sandbox).send("PUT", "/v1/sessions/s/fence", body.as_bytes()).expect(200);
    };
    fence(true);
    assert!(!sandbox.hostler(&["send", "s", "--env", "DB=prod", "true"]).status.success());
    fence(false);
    sandbox.hostler(&["stop", "s"]).ok();
    assert_eq!(sandbox.reply("s", PRINT), "DB=staging-7f3a");
}

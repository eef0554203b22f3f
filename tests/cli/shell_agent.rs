//! The built-in `shell` agent.

use crate::support::{Sandbox, write_file};

#[test]
fn it_streams_both_outputs_and_fails_on_a_non_zero_exit() {
    let sandbox = Sandbox::new();
    let split_character = r"printf 'a\303'; sleep 0.05; printf '\251\n'; echo b >&2";
    assert_eq!(
        sandbox.hostler(&["run", "-a", "shell", "-n", "s", split_character]).ok().stdout,
        "aé\nb\n"
    );
    let failed = sandbox
        .hostler(&["send", "s", "cat flag || exit 7"])
        .exits(1)
        .stderr_has("exited with status 7");
    assert!(failed.stdout.contains("flag"), "{failed}");
    write_file(&sandbox.workspace("s").join("flag"), "raised");
    sandbox.hostler(&["stop", "s"]).ok();
    assert_eq!(sandbox.hostler(&["retry", "s", "--follow"]).ok().stdout, "raised");
}

#[test]
fn a_cancel_ends_the_command_and_a_background_job_outlives_the_turn() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-a", "shell", "-n", "s", "sleep 600 &"]).ok();
    sandbox
        .hostler(&["send", "s", "--detach", "trap '' TERM; echo deaf; while :; do sleep 1; done"])
        .ok();
    sandbox.follow("s").until_text("deaf");
    sandbox.hostler(&["cancel", "s"]).ok().stdout_has("cancelled");
    let processes = sandbox.json(&["ps", "s", "--args"]);
    let commands: Vec<_> =
        processes.as_array().unwrap().iter().map(|process| process["args"][1].clone()).collect();
    assert_eq!(commands, ["shell-agent", "600"]);
    assert_eq!(sandbox.json(&["ps", "s"])[1].get("args"), None);
}

#[test]
fn it_is_never_picked_silently() {
    let sandbox = Sandbox::new();
    write_file(&sandbox.hostler_home.join("config.toml"), "");
    sandbox
        .hostler(&["run", "rm README.md"])
        .exits(2)
        .stderr_has("no agent is installed")
        .stderr_has("--agent shell");
    sandbox.hostler(&["agents"]).ok().stdout_has("runs each prompt as a shell command");
}

//! `agents`, `agents install` and the choice of a default.

use std::fs;

use serde_json::{Value, json};

use crate::support::{BAD_USAGE, FAILED, Rig, assert_has, fixture};

const ANY_PROGRAM: &str = "#!/bin/sh\n";

fn listed(rig: &Rig, name: &str) -> Value {
    let agents = rig.json(&["agents"]);
    agents.as_array().unwrap().iter().find(|agent| agent["name"] == name).unwrap().clone()
}

/// An `npm` that records its arguments, and installs the scripted agent as `codex-acp`.
fn stand_in_for_npm(rig: &Rig) {
    let (agent, state, log) =
        (fixture("scripted_agent.py"), rig.file("state"), rig.file("npm.log"));
    let launcher = format!("#!/bin/sh\nexec python3 '{}' --state-dir '{state}'\n", agent.display());
    let npm = format!(
        r#"#!/usr/bin/env python3
import pathlib, sys
pathlib.Path({log:?}).write_text(" ".join(sys.argv[1:]))
program = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1], "node_modules/.bin/codex-acp")
program.parent.mkdir(parents=True)
program.write_text({launcher:?})
program.chmod(0o755)
"#
    );
    rig.script("npm", &npm);
}

#[test]
fn each_state_is_told_apart() {
    let rig = Rig::new(&[]);
    rig.script("claude", ANY_PROGRAM);
    rig.script("gemini", "#!/usr/bin/env node\n");
    rig.script("qwen", ANY_PROGRAM);
    for (name, state, hint) in [
        ("codex", "not_installed", "hostler agents install codex"),
        ("claude", "adapter_missing", "Claude Code is installed but its ACP adapter is not"),
        ("gemini", "not_installed", "`node`"),
    ] {
        let agent = listed(&rig, name);
        assert_eq!(agent["state"], state, "{agent}");
        assert_has(&agent["hint"], hint);
    }
    let qwen = listed(&rig, "qwen");
    let expected = json!(["ready", true, rig.bin.join("qwen")]);
    assert_eq!(json!([qwen["state"], qwen["default"], qwen["path"]]), expected);
    assert_eq!(listed(&rig, "mine")["state"], "ready");
    assert_has(&listed(&rig, "shell")["description"], "Not an AI");
    rig.hostler(&["agents"]).ok().stdout_has("no adapter").stdout_has("ready, default");
}

#[test]
fn the_default_is_the_configured_one_and_never_silently_the_shell() {
    let rig = Rig::new(&[]);
    fs::write(rig.hostler_home.join("config.toml"), "").unwrap();
    rig.hostler(&["run", "echo hi"]).exits(BAD_USAGE).stderr_has("no agent is installed");

    rig.script("codex-acp", ANY_PROGRAM);
    rig.configure("default_agent = 'scripted'");
    rig.hostler(&["run", "say hello"]).ok().stdout_has("hello");
}

#[test]
fn an_unknown_agent_gets_a_suggestion() {
    let rig = Rig::new(&[]);
    for command in [&["run", "--agent", "codx", "hi"][..], &["agents", "install", "codx"]] {
        rig.hostler(command).exits(BAD_USAGE).stderr_has("did you mean `codex`?");
    }
}

#[test]
fn install_puts_the_tested_version_in_the_home_where_it_is_found() {
    let rig = Rig::new(&[]);
    stand_in_for_npm(&rig);
    let installed = rig.json(&["agents", "install", "codex"]);

    let (package, version) = installed["package"].as_str().unwrap().rsplit_once('@').unwrap();
    let tested = include_str!("../../scripts/install-agents");
    assert!(tested.lines().any(|line| line.contains(package) && line.contains(version)));
    assert!(fs::read_to_string(rig.file("npm.log")).unwrap().ends_with(version));
    assert_has(&installed["path"], rig.hostler_home.to_str().unwrap());
    assert_eq!(listed(&rig, "codex")["path"], installed["path"]);
    rig.hostler(&["run", "say hello"]).ok().stdout_has("hello");

    rig.hostler(&["agents", "install", "codex", "--latest"]).ok();
    assert!(fs::read_to_string(rig.file("npm.log")).unwrap().ends_with("@latest"));
}

#[test]
fn a_failed_install_leaves_the_old_one_working() {
    let rig = Rig::new(&[]);
    let install = || rig.hostler(&["agents", "install", "codex"]);
    install().exits(FAILED).stderr_has("npm is not on the PATH");
    stand_in_for_npm(&rig);
    install().ok();

    rig.script("npm", "#!/bin/sh\necho registry unreachable >&2\nexit 1\n");
    install().exits(FAILED).stderr_has("registry unreachable");

    rig.hostler(&["run", "--agent", "codex", "say hello"]).ok().stdout_has("hello");
    assert_eq!(fs::read_dir(rig.hostler_home.join("agents")).unwrap().count(), 1);
}

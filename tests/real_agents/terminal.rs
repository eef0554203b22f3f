//! The built-in profiles for the agents' own terminal interfaces.

use std::fs;

use serde_json::json;

use super::{agent::Agent, mocked::Mocked};
use crate::support::{SESSION, Tmux, count, write_file};

/// Answers what an interface asks a person on its first start, and in a new repository.
pub fn settle_in(rig: &Mocked) {
    let (home, repo) = (&rig.sandbox.home, rig.sandbox.repo.to_str().unwrap());
    if rig.agent == Agent::Codex {
        let path = home.join(".codex/config.toml");
        let config = fs::read_to_string(&path).unwrap();
        write_file(&path, format!("{config}\n[projects.'{repo}']\ntrust_level = 'trusted'\n"));
    } else if rig.agent == Agent::Claude {
        let state = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {repo: {"hasTrustDialogAccepted": true}},
        });
        write_file(&home.join(".claude.json"), state.to_string());
    }
}

pub fn its_own_interface_is_a_session(rig: &Mocked) {
    let (sandbox, profile) = (&rig.sandbox, format!("{}-tui", rig.agent.name()));
    settle_in(rig);
    let run = ["run", "--agent", &profile, "--name", SESSION, "--", "--help\nRECALL 1\nnow"];
    sandbox.hostler(&run).ok();
    // Not the reply: on a busy machine a pause can end the turn ahead of it.
    let mut events = sandbox.follow(SESSION);
    events.until_text("RECALLED []");

    let filler: String = (0..500).map(|line| format!("{line:040}\n")).collect();
    let long = format!("{filler}RECALL 2");
    rig.send(&[], &long).ok();
    events.until_text(r#"RECALLED ["RECALL 1"]"#);
    let requests = fs::read_to_string(sandbox.root.join("model.jsonl")).unwrap();
    assert!(requests.contains(&long.replace('\n', r"\n")), "the long prompt was not whole");

    let tmux = Tmux::start(sandbox);
    tmux.run(&format!("hostler attach {SESSION}"))
        .shows(r#"["RECALL 1"]"#)
        .press("C-]")
        .shows("status=0");
    assert_eq!(count(&rig.session()["runs"]), 1);
    rig.act("stop").ok();
    assert_eq!(rig.session()["runs"][0]["proof"], "kernel");

    rig.send(&[], "RECALL").ok();
    events.until_text(r#"RECALLED ["RECALL 1", "RECALL 2"]"#);
}

//! Branching off, and changing the agent.

use crate::support::{Sandbox, files_in, read, scatter_work};

#[test]
fn a_fork_has_the_files_and_the_turns_up_to_its_point() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked_with("s", &[], "write a one\nsay the first");
    sandbox.works_on("s", "write b two\nsay the second");
    scatter_work(&sandbox, &dir, "x");
    let before = sandbox.tree_state(&dir);

    sandbox.hostler(&["fork", "s", "--turn", "1", "-n", "early", "write c three"]).ok();
    let prompt = sandbox.last_prompt();
    assert!(prompt.contains("> wrote athe first") && !prompt.contains("the second"), "{prompt}");
    assert_eq!(sandbox.changed(&["early"]), ["a", "c"]);
    sandbox.hostler(&["fork", "s", "--turn", "3"]).exits(4);

    sandbox.hostler(&["fork", "s", "-n", "now"]).ok();
    assert_eq!(files_in(&sandbox.workspace("now")), before.files);
    assert_eq!(sandbox.tree_state(&dir), before);
    sandbox.hostler(&["rm", "s", "--force"]).ok();
    sandbox.hostler(&["prune"]).ok();
    sandbox.hostler(&["fork", "now", "-n", "again", "say hi"]).ok();
    assert!(
        sandbox.last_prompt().contains("> wrote bthe second"),
        "a fork's fork has the recap too"
    );

    sandbox.hostler(&["merge", "early"]).ok();
    assert_eq!(sandbox.git(&["ls-tree", "--name-only", "main"]), "README.md\na\nc");
}

#[test]
fn a_hand_off_keeps_the_workspace_and_tells_the_next_agent_once() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a; echo the old reply");
    let old = crate::support::Process::of(&sandbox.show("s")["runs"][0]["pid"]);
    sandbox.hostler(&["handoff", "s", "--agent", "nobody"]).exits(2);
    assert!(old.is_alive());
    sandbox.hostler(&["handoff", "s", "--agent", "scripted", "write b two"]).ok();
    assert!(!old.is_alive());
    assert!(sandbox.last_prompt().contains("> the old reply"));
    assert_eq!(read(dir.join("b")).trim(), "two");
    assert_eq!(sandbox.show("s")["agent"], "scripted");

    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.works_on("s", "say hi");
    assert_eq!(sandbox.last_prompt(), "say hi");
    assert_eq!(sandbox.received("session/new").len(), 1);
}

#[test]
fn the_shell_agent_never_runs_a_recap_or_a_request_for_a_fix() {
    let sandbox = Sandbox::new();
    let mark = sandbox.root.join("ran");
    let code = format!("$(: > {})", mark.display());
    sandbox.repo_settings(&format!("check = \"echo '{code}'; false\""));
    sandbox.worked_with("s", &[], &format!("write a one\nsay {code}"));
    let said = sandbox.hostler(&["handoff", "s", "--agent", "shell", "echo only this"]).ok();
    assert_eq!(said.stdout, "only this\n");
    sandbox.hostler(&["merge", "s", "--fix"]).exits(1).stderr_has("cannot be asked for a fix");
    assert!(!mark.exists());
}

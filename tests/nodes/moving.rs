//! Moving a workspace on purpose.

use serde_json::json;

use super::Far;
use crate::support::{REFUSED, eventually, scatter_work, write_file};

#[test]
fn commits_the_index_and_untracked_files_go_there_and_back() {
    let far = Far::new();
    far.commit(".gitignore", "*.log\n");
    let here = far.worked_with("s", &["-a", "forgets", "--approve", "all"], "write a 1");
    far.hostler(&["run", "-n", "beside", "-a", "shell", "--workspace", "s", "true"]).ok();
    far.checkpointed("beside");
    scatter_work(&far, &here, "moved");
    let status = far.git_in(&here, &["status", "--porcelain=2", "--branch"]);
    write_file(&here.join("build.log"), "");

    let moved = far.json(&["move", "s", "--to", "far"]);
    assert_eq!(moved["sessions"].as_array().unwrap().len(), 2);
    assert!(moved["ignored"].as_array().unwrap().contains(&json!("build.log")), "{moved}");
    assert!(!here.exists() && !far.git(&["worktree", "list"]).contains("hostler/s"));
    far.assert_only_the_daemon_runs();
    far.hostler(&["service", "start", "s", "idle", "--", "sleep", "1000"]).ok();
    let there = far.show("beside")["workspace"]["path"].as_str().unwrap().to_owned();
    assert_eq!(far.git_in(there.as_ref(), &["status", "--porcelain=2", "--branch"]), status);

    far.hostler(&["move", "s", "--to", "far"]).ok().stdout_has("already");
    far.hostler(&["move", "beside", "--to", "local"]).ok();
    assert_eq!(far.workspace("s"), here);
    assert_eq!(far.git_in(&here, &["status", "--porcelain=2", "--branch"]), status);
    eventually("the place to be deleted", || far.places().is_empty().then_some(()));
    far.assert_only_the_daemon_runs();
}

#[test]
fn the_agent_resumes_where_it_can_and_otherwise_gets_a_recap() {
    let far = Far::new();
    for (agent, has_recap) in [("scripted", false), ("forgets", true)] {
        far.worked_with(agent, &["-a", agent], "say first");
        far.hostler(&["move", agent, "--to", "far"]).ok();
        far.works_on(agent, "say second");
        let prompt = far.last_prompt();
        assert_eq!(prompt.contains("say first"), has_recap, "{prompt}");
        assert!(prompt.contains("Its path may differ"), "{prompt}");
    }
}

#[test]
fn a_move_that_cannot_be_made_changes_nothing() {
    let far = Far::new();
    let latch = far.latch("turn");
    far.begin_there("s", "shell", &format!("git clone -q . nested; {}", latch.script()));
    latch.reached();
    far.hostler(&["move", "s", "--to", "local"]).exits(REFUSED).stderr_has("turn in progress");
    latch.open();
    far.hostler(&["wait", "s"]).ok();
    far.hostler(&["move", "s", "--to", "local"]).exits(REFUSED).stderr_has("nested");
    far.hostler(&["move", "s", "--to", "nowhere"]).exits(4);
    far.complete("shell", "here", "true");
    far.hostler(&["move", "here", "--to", "far"]).exits(REFUSED).stderr_has("no branch of its own");
    assert_eq!(far.works_on("s", "ls -d nested"), "nested\n");

    far.cut();
    far.hostler(&["move", "s", "--to", "local"]).exits(1).stderr_has("give-up");
    assert_eq!(far.show("s")["node"], "far");
}

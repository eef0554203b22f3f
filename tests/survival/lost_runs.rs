//! Recovery when a run cannot be adopted.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Process, Sandbox, child_kinds, eventually, keepers_proof, kill_together};

#[test]
fn with_no_daemon_a_keeper_ends_its_run_after_orphan_after() {
    let sandbox = Sandbox::quick("orphan_after = '500ms'");
    sandbox.begin("scripted", "s", &(sandbox.spawning(child_kinds()) + "hang"));
    sandbox.follow("s").until_text("hanging");
    let tree = sandbox.tree("s");

    sandbox.daemon().kill();
    tree.keeper.wait_gone();

    assert_eq!(sandbox.processes(), []);
    sandbox.hostler(&["wait", "s"]).exits(1).stderr_has("no daemon came back");
    assert_eq!(sandbox.reply("s", "say again"), "again");
    assert_eq!(sandbox.statuses("s"), ["interrupted", "completed"]);
    assert_eq!(sandbox.proofs("s")[0], keepers_proof());
}

#[test]
fn a_killed_keepers_run_is_swept() {
    let sandbox = Sandbox::quick("");
    let script = sandbox.spawning(&["plain", "setsid", "daemon", "ignore-term"]) + "hang";
    sandbox.begin("scripted", "s", &script);
    sandbox.follow("s").until_text("hanging");
    let (other, latch) = sandbox.begin_held("other");
    let (bystander, tree) = (sandbox.bystander(), sandbox.tree("s"));

    tree.keeper.kill();

    assert_eq!(sandbox.follow("s").until_kind("run_ended")["proof"], "sweep");
    assert_eq!(sandbox.tagged(), [bystander.process()]);
    assert!(!tree.agent.is_alive() && other.agent.is_alive());
    assert_eq!(sandbox.reply("s", "say again"), "again");
    assert_eq!(sandbox.statuses("s"), ["interrupted", "completed"]);
    assert_eq!(sandbox.prompts(), [script, "say again".into()]);
    latch.open();
    sandbox.hostler(&["wait", "other"]).ok();
}

#[test]
fn the_sweep_knows_the_agents_process_session_after_the_agent_has_died() {
    let sandbox = Sandbox::quick("");
    let job =
        format!("sleep 120 & env -i /bin/sh -c 'echo up; /bin/sleep 120; :' {} &", sandbox.tag);
    sandbox.complete("shell", "s", &job);
    sandbox.follow("s").until_text("up");
    let tree = sandbox.tree("s");

    kill_together(&[sandbox.daemon(), tree.keeper, tree.agent]);

    sandbox.follow("s").until_kind("run_ended");
    sandbox.assert_only_the_daemon_runs();
}

#[test]
fn the_sweep_finds_an_agent_with_no_environment_whose_start_was_never_stored() {
    let sandbox = Sandbox::new().without_git();
    let (started, tag) = (sandbox.latch("started"), &sandbox.tag);
    let script = format!("{}; /bin/sleep 120; :", started.open_command());
    let command = json!(["env", "-i", "/bin/sh", "-c", script, tag]);
    sandbox.configure_quick(&format!("[agents.bare]\ncommand = {command}"));
    sandbox.begin("bare", "s", "never");
    started.until_open();
    eventually("the agent's pid", || sandbox.show("s")["runs"][0]["pid"].as_u64());
    let tree = sandbox.tree("s");

    kill_together(&[sandbox.daemon(), tree.keeper]);
    edit_identity(&sandbox, "agent", "null");

    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.assert_only_the_daemon_runs();
}

#[test]
fn a_turn_whose_daemon_keeper_and_agent_were_killed_reads_interrupted() {
    let sandbox = Sandbox::quick("");
    let (tree, _gate) = sandbox.begin_held("s");
    sandbox.enqueue("s", "echo queued");

    kill_together(&[sandbox.daemon(), tree.keeper, tree.agent]);

    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.statuses("s"), ["interrupted", "completed"]);
    assert_eq!(sandbox.text("s"), "held\nqueued\n");
    assert_eq!(sandbox.proofs("s")[0], "sweep");
    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.assert_only_the_daemon_runs();
}

/// Sets a field of every stored identity to a JSON value.
fn edit_identity(sandbox: &Sandbox, field: &str, json: &str) {
    let update = "UPDATE runs SET state = json_set(state, '$.identity.' || ?1, json(?2))";
    let field = if crate::support::uses_node() { &format!("run.{field}") } else { field };
    assert_eq!(sandbox.database().execute(update, [field, json]).unwrap(), 1);
}

/// A run whose processes would die of SIGTERM, with its daemon killed.
fn unattended_run(sandbox: &Sandbox) -> Vec<Process> {
    sandbox.begin("shell", "s", "echo held; exec sleep 120");
    sandbox.follow("s").until_text("held");
    sandbox.daemon().kill();
    let processes = sandbox.processes();
    assert_eq!(processes.len(), 3);
    processes
}

#[test]
fn after_a_reboot_the_turn_is_interrupted_and_nothing_is_signalled() {
    let sandbox = Sandbox::quick("");
    // They stand for whatever has the same pids and start times after the reboot.
    let strangers = unattended_run(&sandbox);
    edit_identity(&sandbox, "boot", r#""an earlier boot""#);

    sandbox.hostler(&["wait", "s"]).exits(1);

    assert_eq!(sandbox.reply("s", "echo again"), "again");
    assert_eq!(sandbox.statuses("s"), ["interrupted", "completed"]);
    assert_eq!(sandbox.proofs("s")[0], "reboot");
    sandbox.hostler(&["daemon", "stop"]).ok();
    assert_eq!(sandbox.processes(), strangers);
}

#[test]
fn a_stranger_with_the_pid_of_a_dead_keeper_and_agent_is_not_signalled() {
    let sandbox = Sandbox::quick("");
    kill_together(&unattended_run(&sandbox));
    let stranger = sandbox.bystander();
    for field in ["keeper.pid", "agent.pid"] {
        edit_identity(&sandbox, field, &stranger.process().pid.to_string());
    }

    sandbox.hostler(&["stop", "s"]).ok();

    assert_eq!(sandbox.proofs("s"), ["sweep"]);
    assert!(stranger.process().is_alive());
}

#[test]
fn a_run_with_a_damaged_identity_is_quarantined_until_it_is_forgotten() {
    let sandbox = Sandbox::quick("");
    let processes = unattended_run(&sandbox);
    edit_identity(&sandbox, "token", r#""""#);

    assert_eq!(sandbox.hostler(&["stop", "s", "--json"]).error()["code"], "run_quarantined");
    sandbox.hostler(&["daemon", "restart"]).ok();

    let session = sandbox.show("s");
    assert_eq!(session["blocked"]["code"], "run_quarantined");
    assert_eq!(session["runs"][0]["cleanup"], "quarantined");
    sandbox.hostler(&["rm", "s"]).exits(3);
    sandbox.hostler(&["doctor"]).exits(1).stdout_has("doctor --forget");
    assert_eq!(sandbox.complete("shell", "other", "echo up"), "up\n");
    assert!(processes.iter().all(|process| process.is_alive()));

    let keeper = Process::of(&session["runs"][0]["keeper_pid"]);
    keeper.signal(Signal::TERM);
    keeper.wait_gone();
    sandbox.hostler(&["doctor", "--forget", "s"]).ok();

    sandbox.hostler(&["doctor"]).ok();
    assert_eq!(sandbox.reply("s", "echo again"), "again");
    let forgotten = &sandbox.show("s")["runs"][0];
    assert!(forgotten["cleanup"] == "quarantined" && forgotten["proof"].is_null(), "{forgotten}");
}

#[test]
fn a_run_whose_files_were_deleted_is_still_ended() {
    let sandbox = Sandbox::quick("").without_git();
    unattended_run(&sandbox);
    std::fs::remove_dir_all(sandbox.hostler_home.join("runs")).unwrap();

    sandbox.follow("s").until_kind("run_ended");

    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.reply("s", "echo again"), "again");
    assert_eq!(sandbox.statuses("s"), ["interrupted", "completed"]);
}

//! Links that are cut or go silent, daemons that die, and places that are lost.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::Far;
use crate::support::{Api, FAILED, eventually, read};

fn count_to(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_turn_goes_on_through_a_cut_and_a_restart_with_no_output_lost_or_doubled() {
    let far = Far::new();
    let (cut, done) = (far.latch("cut-off"), far.latch("done"));
    let count = |from, to| {
        format!("for n in $(python3 -c 'print(*range({from}, {to} + 1))'); do echo $n; done")
    };
    let script =
        [count(1, 100), cut.script(), count(101, 5000), ": > a".into(), done.open_command()];
    far.begin_there("s", "shell", &script.join("; "));
    far.follow("s").until_text("100\n");

    far.cut();
    far.until_activity("s", "node_unreachable");
    cut.open();
    done.until_open();
    assert_eq!(far.show("s")["status"], "running");
    assert_eq!(far.json(&["diff", "s"])["stale"], true);
    far.daemon().kill();
    far.until_activity("s", "node_unreachable");

    far.heal();
    far.hostler(&["wait", "s"]).ok();
    assert_eq!(far.text("s"), count_to(5000));
    assert_eq!(far.checkpointed("s")["runs"].as_array().unwrap().len(), 1);
    assert_eq!(far.paths_in("hostler/s"), ["README.md", "a"]);
    assert!(far.notices("s").contains(&"node_unreachable".to_owned()));
}

#[test]
fn a_link_that_goes_silent_is_replaced() {
    let far = Far::with("", "link_timeout = '2s'");
    far.worked_there("s", "shell", "true");
    let frozen = far.links()[0];
    frozen.signal(Signal::STOP);

    assert_eq!(far.works_on("s", "echo once >> ../count; cat ../count"), "once\n");
    frozen.wait_gone();
    assert_eq!(far.statuses("s"), ["completed", "completed"]);
}

#[test]
fn a_stop_revokes_at_once_and_ends_the_run_when_the_node_is_back() {
    let far = Far::new();
    let latch = far.latch("turn");
    far.begin_there(
        "s",
        "shell",
        &format!("echo $HOSTLER_CREDENTIAL > ../credential; {}", latch.script()),
    );
    let shell = latch.reached();
    let credential = read(far.places()[0].join("credential"));
    let as_run = Api::of(&far).with_token(credential.trim());
    as_run.get("/v1/sessions").expect(200);

    far.cut();
    assert_eq!(
        far.hostler(&["stop", "s", "--json"]).exits(FAILED).error()["code"],
        "node_unreachable"
    );
    as_run.get("/v1/sessions").expect(401);
    far.hostler(&["send", "s", "true"]).exits(3).stderr_has("not cleaned up");
    assert!(shell.is_alive());
    assert_eq!(far.proofs("s"), [json!(null)]);

    far.heal();
    shell.wait_gone();
    eventually("the proof", || (far.proofs("s") != [json!(null)]).then_some(()));
    assert_eq!(far.statuses("s"), ["cancelled"]);
}

#[test]
fn a_node_that_is_given_up_is_left_for_the_last_checkpoint_and_tidied_when_it_is_back() {
    let far = Far::new();
    far.worked_there("s", "forgets", "write kept 1");
    let latch = far.latch("turn");
    far.enqueue("s", &format!("write lost 2\nsh {}", latch.script()));
    let shell = latch.reached();
    far.hostler(&["nodes", "give-up", "far"]).ok().stdout_has("no session is out of reach");

    far.cut();
    far.hostler(&["nodes", "give-up", "far", "--to", "local"]).ok().stdout_has("from far to local");
    assert_eq!(far.statuses("s"), ["completed", "interrupted"]);
    assert_eq!(far.show("s")["runs"][0]["cleanup"], "quarantined");
    far.works_on("s", "say hello");
    let prompt = far.last_prompt();
    assert!(prompt.contains("write kept 1") && prompt.contains("made again"), "{prompt}");
    far.hostler(&["merge", "s"]).ok();
    assert_eq!(far.paths_in("main"), ["README.md", "kept"]);

    far.daemon().kill();
    far.heal();
    far.hostler(&["ls"]).ok();
    shell.wait_gone();
    eventually("the place to be deleted", || far.places().is_empty().then_some(()));
}

#[test]
fn a_lost_directory_is_made_again_and_set_up() {
    let far = Far::new();
    far.commit(".gitignore", "built\n");
    far.repo_settings("setup = 'echo again > built'");
    let dir = far.worked_there("s", "shell", "echo kept > a");
    let agent = far.tree("s").agent;
    fs::remove_dir_all(&dir).unwrap();

    assert_eq!(far.works_on("s", "cat a built"), "kept\nagain\n");
    assert!(!agent.is_alive());
    assert!(far.notices("s").contains(&"place_lost".to_owned()));
    eventually("the former place to be deleted", || (far.places().len() == 1).then_some(()));
}

#[test]
fn a_merge_waits_for_its_node_and_a_check_that_is_cut_off_runs_again() {
    let far = Far::new();
    let latch = far.latch("check");
    far.repo_settings(&format!("check = '{}'", latch.script()));
    far.worked_there("s", "shell", "echo 1 > a");
    let before = far.main_tip();
    let merge = far.spawn(&["merge", "s"]);
    latch.reached();

    far.cut();
    far.until_operation("merge", "node_unreachable");
    latch.open();
    assert_eq!(far.main_tip(), before);
    far.heal();
    merge.finish().ok();
    assert_eq!(far.subjects(&format!("{before}..main")).len(), 1);
    eventually("the checks' places to be deleted", || (far.places().len() == 1).then_some(()));
}

#[test]
fn what_a_lost_database_left_is_found_and_another_homes_is_not_touched() {
    let far = Far::new();
    far.worked_there("old", "shell", "true");
    let (agent, foreign) = (far.tree("old").agent, far.root.join("far/another-home/places/x"));
    fs::create_dir_all(&foreign).unwrap();
    far.daemon().kill();
    for file in ["hostler.db", "hostler.db-wal", "hostler.db-shm"] {
        fs::remove_file(far.hostler_home.join(file)).ok();
    }

    far.hostler(&["nodes", "check", "far"]).ok();
    agent.wait_gone();
    eventually("the place to be deleted", || far.places().is_empty().then_some(()));
    assert!(foreign.exists());
}

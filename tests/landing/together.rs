//! `merge --together`: one check for several sessions, and what becomes of one that breaks it.

use serde_json::json;

use crate::support::{Api, FAILED, REFUSED, Sandbox, column, read, write_file};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// The check runs `script`, and fails if there is a file `broken`. It notes each tree that it sees.
fn with_sessions(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let root = sandbox.root.display();
    for log in ["checked", "passed"] {
        write_file(&sandbox.root.join(log), "");
    }
    let note = format!("git rev-parse HEAD^{{tree}} >> {root}");
    let script = script.replace("ROOT", &root.to_string());
    sandbox.repo_settings(&format!(
        "check = '{note}/checked; {script}; ! cat broken && {note}/passed'"
    ));
    for name in NAMES {
        sandbox.worked(name, &format!("echo 1 > {name}"));
    }
    sandbox
}

fn checks(sandbox: &Sandbox) -> usize {
    read(sandbox.root.join("checked")).lines().count()
}

fn merge_all(flags: &[&'static str]) -> Vec<&'static str> {
    [&["merge", "--together", "--json"], &NAMES[..], flags].concat()
}

/// How often main has moved since it was at `tip`. Each move must have been to a tree that passed.
#[track_caller]
fn checked_moves(sandbox: &Sandbox, tip: &str) -> usize {
    let (log, passed) =
        (sandbox.git(&["reflog", "--format=%H %T", "main"]), read(sandbox.root.join("passed")));
    let trees = log.lines().take_while(|line| !line.starts_with(tip));
    let trees: Vec<_> = trees.map(|line| line.split_once(' ').unwrap().1).collect();
    assert!(trees.iter().all(|tree| passed.contains(tree)), "{trees:?} are not all in {passed}");
    trees.len()
}

#[test]
fn five_sessions_take_one_check_and_one_move_and_each_has_its_commit() {
    let sandbox = with_sessions(":");
    let tip = sandbox.main_tip();
    let dry = sandbox.hostler(&merge_all(&["--dry-run"])).ok().json();
    assert_eq!(column(&dry, "status"), ["mergeable"; 5]);
    assert_eq!((checks(&sandbox), sandbox.main_tip()), (1, tip.clone()));

    let results = sandbox.hostler(&merge_all(&[])).ok().json();
    assert_eq!(column(&results, "status"), ["merged"; 5]);
    assert_eq!((checks(&sandbox), checked_moves(&sandbox, &tip)), (2, 1));
    let commits = sandbox.git(&["rev-list", "--reverse", &format!("{tip}..main")]);
    assert_eq!(column(&results, "commit"), commits.lines().collect::<Vec<_>>());
    for name in NAMES {
        assert_eq!(read(sandbox.repo.join(name)), "1\n");
        assert!(sandbox.has_landed(name), "{name}");
        assert!(sandbox.changed(&[name]).is_empty(), "{name}");
    }
    sandbox.works_on("b", "echo 2 > b");
    assert_eq!(sandbox.changed(&["b"]), ["b"]);
}

#[test]
fn a_failure_is_narrowed_to_its_session() {
    let sandbox = with_sessions(":");
    sandbox.works_on("c", "echo by c > broken");
    let tip = sandbox.main_tip();
    let results = sandbox.hostler(&merge_all(&[])).exits(FAILED).json();
    assert_eq!(
        column(&results, "status"),
        ["merged", "merged", "check_failed", "skipped", "skipped"]
    );
    assert!(results[2]["error"]["message"].as_str().unwrap().contains("by c"), "{results}");
    assert_eq!(sandbox.needing_me(), ["c"]);
    assert_eq!(checked_moves(&sandbox, &tip), 1);

    let results = sandbox.hostler(&["merge", "c", "d", "e", "--together", "-k", "--json"]);
    assert_eq!(
        column(&results.exits(FAILED).json(), "status"),
        ["check_failed", "merged", "merged"]
    );
    assert_eq!(checked_moves(&sandbox, &tip), 3);
    assert!(!sandbox.repo.join("broken").exists() && !sandbox.repo.join("c").exists());
}

#[test]
fn the_output_of_a_check_is_shown_once_and_as_its_groups() {
    let sandbox = with_sessions(&format!("echo $((6 * 7)) tests; {HELD}"));
    let mut merge = sandbox.spawn(&["merge", "--together", "a", "b", "b"]);
    merge.until_stderr("42 tests");
    sandbox.latch("check").open();
    let said = merge.finish().ok().stderr_has("checking the group that ends with b").stderr;
    assert_eq!(said.matches("42 tests").count(), 1, "{said}");
}

#[test]
fn of_two_sessions_that_fail_only_with_each_other_the_first_lands() {
    let sandbox = with_sessions("test -e a && test -e e && exit 1");
    let tip = sandbox.main_tip();
    let results = sandbox.hostler(&merge_all(&[])).exits(FAILED).json();
    assert_eq!(
        column(&results, "status"),
        ["merged", "merged", "merged", "merged", "check_failed"]
    );
    assert_eq!((checks(&sandbox), checked_moves(&sandbox, &tip)), (4, 2));
}

#[test]
fn a_conflict_a_running_turn_and_work_that_has_landed_hold_no_other_session_up() {
    let sandbox = with_sessions(":");
    sandbox.hostler(&["merge", "b"]).ok();
    sandbox.works_on("c", "echo other > a");
    let latch = sandbox.latch("turn");
    sandbox.enqueue("e", &latch.script());
    latch.reached();
    let tip = sandbox.main_tip();
    let results = sandbox.hostler(&merge_all(&["--keep-going"])).exits(FAILED).json();
    assert_eq!(
        column(&results, "status"),
        ["merged", "up_to_date", "conflict", "merged", "failed"]
    );
    assert_eq!(results[4]["error"]["code"], "session_active");
    assert_eq!(checked_moves(&sandbox, &tip), 2);
    latch.open();
}

#[test]
fn a_stacked_session_and_one_that_is_named_twice_land_once() {
    let sandbox = with_sessions(":");
    sandbox.worked_with("top", &["--agent", "shell", "--base", "hostler/a"], "echo 2 > a");
    let tip = sandbox.main_tip();
    let results = sandbox.json(&["merge", "--together", "a", "top", "b", "b", "--into", "main"]);
    assert_eq!(column(&results, "status"), ["merged", "merged", "merged", "up_to_date"]);
    assert_eq!(column(&results, "target"), ["main"; 4]);
    assert_eq!((checked_moves(&sandbox, &tip), read(sandbox.repo.join("a"))), (2, "2\n".into()));
    assert_eq!(sandbox.git(&["rev-parse", "hostler/top"]).trim(), results[1]["commit"]);
    assert!(["a", "top", "b"].iter().all(|name| sandbox.has_landed(name)));
}

#[test]
fn a_check_that_always_fails_is_narrowed_down_once() {
    let sandbox = with_sessions("exit 1");
    let results = sandbox.hostler(&merge_all(&["--keep-going"])).exits(FAILED).json();
    assert_eq!(column(&results, "status"), ["check_failed"; 5]);
    // Five, three and two of them, and then each.
    assert_eq!(checks(&sandbox), 3 + 5);
}

#[test]
fn those_after_a_change_of_the_settings_wait_until_it_is_trusted() {
    let sandbox = with_sessions(":");
    sandbox.works_on("b", "echo \"check = 'test ! -e c'\" > .hostler.toml");
    let results = sandbox.hostler(&merge_all(&[])).json();
    assert_eq!(column(&results, "status"), ["merged", "merged", "failed", "skipped", "skipped"]);
    assert_eq!(results[2]["error"]["code"], "untrusted");
}

const HELD: &str = "echo $$ > ROOT/check.reached; until [ -e ROOT/check ]; do sleep 0.02; done";

#[test]
fn it_goes_on_after_a_kill_and_after_the_target_has_moved() {
    let sandbox = with_sessions(HELD);
    let latch = sandbox.latch("check");
    sandbox.hostler(&merge_all(&["--detach"])).ok();
    let first = latch.reached();
    for name in NAMES {
        sandbox.until_activity(name, "checking");
    }
    sandbox.daemon().kill();
    first.wait_gone();
    sandbox.hostler(&["ls"]).ok();
    latch.reached();
    sandbox.commit("later", "x");
    let tip = sandbox.main_tip();
    latch.open();
    sandbox.until_no_operation();
    assert_eq!((checks(&sandbox), checked_moves(&sandbox, &tip)), (3, 1));
    assert!(NAMES.iter().all(|name| sandbox.has_landed(name)));
}

#[test]
fn a_stop_of_any_of_them_ends_the_check_and_lands_nothing() {
    let sandbox = with_sessions(HELD);
    let (tip, merge) = (sandbox.main_tip(), sandbox.spawn(&merge_all(&[])));
    let check = sandbox.latch("check").reached();
    sandbox.hostler(&["stop", "b"]).ok();
    assert!(!check.is_alive());
    let results = merge.finish().json();
    assert_eq!(results[0]["error"]["code"], "cancelled");
    assert_eq!((checks(&sandbox), sandbox.main_tip()), (1, tip));
}

#[test]
fn a_refusal_names_the_batch_and_not_another_member() {
    let sandbox = with_sessions(HELD);
    let (latch, merge) = (sandbox.latch("check"), sandbox.spawn(&merge_all(&[])));
    latch.reached();
    sandbox.hostler(&["rewind", "b", "true"]).exits(REFUSED).stderr_has("the merge of 5 sessions");
    latch.open();
    merge.finish().ok();
}

#[test]
fn it_cannot_describe_the_work_too() {
    let sandbox = Sandbox::new();
    sandbox.worked("a", "echo 1 > a");
    let body = json!({"sessions": [sandbox.show("a")["id"]], "together": true, "describe": true});
    assert!(Api::of(&sandbox).post("/v1/merges", &body).text(400).contains("cannot be described"));
}

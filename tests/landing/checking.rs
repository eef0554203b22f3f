//! `hostler check`, what its outcome holds for, and what is shown of it.

use serde_json::json;

use crate::support::{Api, FAILED, REFUSED, Sandbox, column, eventually, read, write_file};

/// The check fails if there is a file `broken`. Returns how to count its runs.
fn with_counted_check(sandbox: &Sandbox) -> impl Fn() -> usize + use<> {
    let log = sandbox.root.join("runs");
    write_file(&log, "");
    sandbox.repo_settings(&format!("check = 'echo >> {}; ! cat broken'", log.display()));
    move || read(&log).len()
}

#[track_caller]
fn until_listed(sandbox: &Sandbox, status: &str) {
    eventually(status, || {
        (sandbox.json(&["ls"])[0]["work"]["check"]["status"] == status).then_some(())
    });
}

#[test]
fn a_tree_that_has_passed_lands_at_once_even_after_a_restart() {
    let sandbox = Sandbox::new();
    let runs = with_counted_check(&sandbox);
    sandbox.worked("s", "echo 1 > a");
    let tip = sandbox.main_tip();
    assert_eq!(sandbox.work("s")["check"], json!(null));
    sandbox.hostler(&["check", "s"]).ok().stdout_has("passed the check");
    assert_eq!((runs(), sandbox.main_tip()), (1, tip));
    sandbox.daemon().kill();
    sandbox.hostler(&["ls"]).ok().stdout_has("1 file +1 -0, check passed");
    sandbox.hostler(&["merge", "s", "--rebase"]).ok();
    assert_eq!((runs(), read(sandbox.repo.join("a"))), (1, "1\n".into()));
}

#[test]
fn an_outcome_goes_stale_when_the_work_the_target_or_the_command_changes() {
    let sandbox = Sandbox::new();
    let runs = with_counted_check(&sandbox);
    let dir = sandbox.worked("s", "echo 1 > a");
    let settings = sandbox.repo.join(".hostler.toml");
    let changes: [&dyn Fn(); 3] =
        [&|| drop(sandbox.works_on("s", "echo 2 > a")), &|| sandbox.commit("later", "x"), &|| {
            write_file(&settings, read(&settings).replace("cat", "cat --"))
        }];
    for change in changes {
        sandbox.hostler(&["check", "s"]).ok();
        until_listed(&sandbox, "passed");
        change();
        until_listed(&sandbox, "stale");
    }
    sandbox.hostler(&["merge", "s", "--trust", "--dry-run"]).ok();
    assert_eq!(runs(), 4);

    sandbox.hostler(&["check", "s"]).ok();
    write_file(&dir.join("broken"), "by hand");
    assert_eq!(sandbox.work("s")["check"]["status"], "stale");
    sandbox.hostler(&["merge", "s"]).exits(FAILED).stderr_has("by hand");
}

#[test]
fn a_failed_check_a_conflict_and_a_refused_commit_need_a_person_until_they_are_mended() {
    let sandbox = Sandbox::new();
    let _ = with_counted_check(&sandbox);
    let hook = sandbox.git_hook("pre-commit", "! test -e untidy || { echo not tidy; exit 1; }");
    for (name, file) in
        [("fine", "a"), ("fails", "broken"), ("clashes", "shared"), ("refused", "untidy")]
    {
        sandbox.worked(name, &format!("echo 1 > {file}"));
    }
    sandbox.commit("shared", "theirs");
    let results =
        sandbox.hostler(&["check", "fails", "clashes", "fine", "--json"]).exits(FAILED).json();
    assert_eq!(column(&results, "status"), ["check_failed", "conflict", "mergeable"]);
    sandbox.daemon().kill();
    eventually("three", || (sandbox.needing_me() == ["clashes", "fails", "refused"]).then_some(()));
    let listing = sandbox.hostler(&["ls"]).ok().stdout_has("1 behind, check failed");
    listing.stdout_has("1 behind, conflicts").stdout_has("not tidy");
    sandbox.hostler(&["show", "fails"]).ok().stdout_has("failed with status 1");
    let dry = sandbox.hostler(&["merge", "refused", "--dry-run"]).ok();
    dry.stderr_has("has not passed your `pre-commit` hook");

    sandbox.works_on("fails", "git mv broken mended");
    sandbox.works_on("clashes", "git mv shared own");
    std::fs::remove_file(hook).unwrap();
    sandbox.sh(&sandbox.workspace("refused"), "git add .; git commit -qm x");
    eventually("none", || sandbox.needing_me().is_empty().then_some(()));
}

#[test]
fn a_fix_gets_the_lines_that_matter_and_lands_nothing() {
    let sandbox = Sandbox::new();
    let prelude = sandbox.root.join("prelude");
    sandbox.configure(&sandbox.scripted_profile("a", &["--prelude", prelude.to_str().unwrap()]));
    let noise = "n() { i=0; while [ $i -lt 1500 ]; do i=$((i+1)); echo test $1 $i ok; done; }";
    let check =
        format!("test -e fixed && exit; {noise}; n a; echo FAILED: the $((6*7))nd; n b; exit 1");
    sandbox.repo_settings(&format!("check = '{check}'"));
    sandbox.worked_with("s", &["-a", "a"], "write a 1");
    let tip = sandbox.main_tip();
    for command in ["check", "merge"] {
        let failed = sandbox.hostler(&[command, "s"]).exits(FAILED).stderr_has("test b 1500 ok");
        let failed =
            failed.stderr_has("the 42nd").stderr_has("`hostler logs s` has all 3001 lines");
        assert!(failed.stderr.lines().count() < 70, "{failed}");
    }
    sandbox.hostler(&["logs", "s"]).ok().stdout_has("test b 700 ok");

    write_file(&prelude, "write fixed 1");
    sandbox.hostler(&["check", "s", "--fix"]).ok().stdout_has("after a fix");
    let asked = sandbox.received("session/prompt")[1].to_string();
    assert!(asked.contains("the 42nd") && asked.len() < 2000, "{asked}");
    assert_eq!(
        (sandbox.main_tip(), &sandbox.work("s")["check"]["status"]),
        (tip, &json!("passed"))
    );
}

#[test]
fn a_check_is_shown_while_it_runs_survives_a_kill_and_stores_nothing_if_cancelled() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = '{}'", latch.script()));
    sandbox.worked("s", "echo 1 > a");
    let started =
        Api::of(&sandbox).post("/v1/checks/start", &json!({"sessions": ["s"]})).expect(200);
    until_listed(&sandbox, "running");
    assert_eq!(sandbox.json(&["ops", "cancel", started["id"].as_str().unwrap()])["kind"], "check");
    assert_eq!(sandbox.work("s")["check"], json!(null));

    let (tip, started) = (sandbox.main_tip(), sandbox.json(&["check", "s", "--detach"]));
    until_listed(&sandbox, "running");
    sandbox.daemon().kill();
    latch.open();
    sandbox.hostler(&["ops", "wait", started["id"].as_str().unwrap()]).ok().stdout_has("passed");
    assert_eq!(
        (sandbox.main_tip(), &sandbox.work("s")["check"]["status"]),
        (tip, &json!("passed"))
    );
}

#[test]
fn every_line_of_a_check_counts_and_no_check_is_no_pass() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["check", "s"]).exits(REFUSED).stderr_has("has no check");
    sandbox.repo_settings("check = '''\nfalse\ntrue\n'''");
    sandbox.hostler(&["merge", "s"]).exits(FAILED).stdout_has("failed the check");
}

#[test]
fn the_targets_check_runs_although_the_checkout_is_on_a_branch_without_one() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    sandbox.commit(".hostler.toml", "check = 'echo it ran; false'");
    sandbox.git(&["switch", "--create", "old", "HEAD~1"]);
    sandbox.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("main:.hostler.toml");
    sandbox.hostler(&["merge", "s", "--trust"]).exits(FAILED).stderr_has("it ran");
}

#[test]
fn a_variable_that_names_the_checkout_and_a_missing_identity_are_said_first() {
    let mut sandbox = Sandbox::new();
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = '{}'", latch.script()));
    write_file(&sandbox.home.join(".gitconfig"), "[user]\nuseConfigOnly = true\n");
    sandbox.worked("s", "echo 1 > a");
    let repo = sandbox.repo.display().to_string();
    sandbox.set_env("PYTHONPATH", format!("/usr/lib:{repo}/src"));
    sandbox.set_env("OTHER", format!("{repo}-other"));
    sandbox.set_env("OLDPWD", repo);
    let mut merge = sandbox.spawn(&["merge", "s"]);
    merge.until_stderr("git has no identity");
    latch.open();
    let merge = merge.finish().ok();
    assert_eq!(merge.stderr.matches("that path is in PYTHONPATH\n").count(), 1, "{merge}");
}

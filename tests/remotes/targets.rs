use std::fs;

use crate::support::{Sandbox, eventually};

#[test]
fn a_remote_target_is_fetched_first_and_can_be_the_projects_default() {
    let sandbox = Sandbox::with_origin();
    sandbox.repo_settings("target = 'origin/main'");
    sandbox.git(&["push"]);
    let (local, theirs) = (sandbox.main_tip(), sandbox.teammate_pushes("main", "theirs", "x"));

    let dir = sandbox.worked("s", "echo a > a");

    let repo = &sandbox.show("s")["workspace"]["repos"][0];
    assert_eq!((&repo["target"], &repo["base_commit"]), (&"origin/main".into(), &theirs.into()));
    assert!(dir.join("theirs").exists());
    assert_eq!((sandbox.changed(&["s"]), sandbox.main_tip()), (vec!["a".to_owned()], local));
    sandbox.worked_with("own", &["--agent", "shell", "--base", "main"], "true");
    assert_eq!(sandbox.show("own")["workspace"]["repos"][0]["target"], "main");
    for (wrong, status) in [("origin/nowhere", 4), ("nowhere", 4), ("origin/*", 2)] {
        sandbox.hostler(&["run", "-a", "shell", "--target", wrong, "true"]).exits(status);
    }
}

#[test]
fn a_run_goes_on_with_a_warning_when_the_remote_is_gone_or_hangs() {
    let mut sandbox = Sandbox::with_origin();
    sandbox.configure("fetch_timeout = '500ms'");
    let run = ["run", "-a", "shell", "--target", "origin/main", "true"];
    fs::rename(sandbox.root.join("remote.git"), sandbox.root.join("away.git")).unwrap();
    sandbox.hostler(&run).ok().stderr_has("`origin/main` is used as it was last fetched");

    let latch = sandbox.latch("ssh");
    sandbox.set_env("GIT_SSH_COMMAND", format!("{}; :", latch.script()));
    sandbox.git(&["remote", "set-url", "origin", "ssh://host.invalid/app"]);
    sandbox.hostler(&run).ok().stderr_has("did not finish in 500ms");
    let pid = fs::read_to_string(format!("{}.reached", latch.0.display())).unwrap();
    assert!(
        crate::support::Process::find(pid.trim().parse().unwrap()).is_none_or(|it| !it.is_alive())
    );
}

#[test]
fn a_stale_local_target_is_warned_of_and_its_upstreams_commits_are_not_the_sessions() {
    let sandbox = Sandbox::with_origin();
    sandbox.teammate_pushes("main", "theirs", "x");
    sandbox.git(&["fetch"]);
    let warning = "`main` is 1 commit behind `origin/main`";

    sandbox.hostler(&["run", "-a", "shell", "-n", "a", "echo a > a"]).ok().stderr_has(warning);
    sandbox.worked("b", "echo b > b");
    for name in ["a", "b"] {
        sandbox.works_on(name, "git rebase -q origin/main");
    }

    assert_eq!(sandbox.changed(&["a"]), ["a"]);
    assert_eq!(sandbox.show("a")["overlaps"], serde_json::json!([]));
    sandbox.hostler(&["merge", "a"]).ok().stderr_has(warning);
    assert_eq!(sandbox.paths_in("main"), ["README.md", "a"]);
    assert!(sandbox.has_landed("a"));
}

#[test]
fn a_merge_pushes_to_a_remote_target_only_when_allowed_and_only_what_was_checked() {
    let sandbox = Sandbox::with_origin();
    let (latch, log) = (sandbox.latch("check"), sandbox.root.join("checked"));
    sandbox.repo_settings(&format!(
        "check = 'echo $(ls) >> {}; {}'",
        log.display(),
        latch.script()
    ));
    sandbox.git(&["push"]);
    let local = sandbox.main_tip();
    sandbox.worked_with("s", &["--agent", "shell", "--target", "origin/main"], "echo a > a");
    sandbox.hostler(&["run", "-a", "shell", "-n", "next", "--needs", "s", "cat a"]).ok();
    sandbox.hostler(&["merge", "s"]).exits(3).stderr_has("--allow push");

    let merging = sandbox.spawn(&["merge", "s", "--allow", "push"]);
    latch.reached();
    sandbox.teammate_pushes("main", "theirs", "x");
    latch.open();
    merging.finish().ok().stdout_has("merged into origin/main");

    assert_eq!(fs::read_to_string(log).unwrap(), "README.md a\nREADME.md a theirs\n");
    assert_eq!(sandbox.as_teammate("main", "echo $(ls)"), "README.md a theirs");
    assert!(sandbox.has_landed("s") && sandbox.main_tip() == local);
    eventually("the dependant", || (sandbox.show("next")["status"] == "completed").then_some(()));
}

#[test]
fn a_protected_remote_target_stays_and_the_session_is_not_merged() {
    let sandbox = Sandbox::with_origin();
    crate::support::write_script(
        &sandbox.root.join("remote.git/hooks/pre-receive"),
        "echo protected; exit 1",
    );
    sandbox.worked_with("s", &["--agent", "shell", "--target", "origin/main"], "echo a > a");

    let refused = sandbox.hostler(&["merge", "s", "--allow", "push"]).exits(1);

    refused.stderr_has("protected").stderr_has("`hostler pr`");
    assert!(!sandbox.has_landed("s"));
}

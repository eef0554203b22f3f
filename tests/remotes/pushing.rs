use crate::support::Sandbox;

#[test]
fn a_forced_push_replaces_only_what_the_session_has_had() {
    let sandbox = Sandbox::with_origin();
    sandbox.worked("s", "echo a > a");
    sandbox.hostler(&["push", "s"]).ok();
    sandbox.works_on("s", "git commit -q --amend -m Better");
    sandbox.hostler(&["push", "s"]).exits(1);
    sandbox.hostler(&["push", "s", "--force"]).ok();
    sandbox.teammate_pushes("hostler/s", "nit", "x");
    sandbox.git(&["fetch"]);
    let is_refused = || {
        sandbox.hostler(&["push", "s", "--force"]).exits(1).stderr_has("`hostler sync`");
        assert_eq!(sandbox.pushed_subjects("hostler/s"), ["Write nit", "Better"]);
    };

    is_refused();
    sandbox.hostler(&["sync", "s"]).ok();
    sandbox.hostler(&["sync", "s", "--undo"]).ok();
    is_refused();

    sandbox.works_on("s", "git commit -q --amend -m Best");
    sandbox.hostler(&["sync", "s"]).ok();
    sandbox.hostler(&["push", "s", "--force"]).ok();
    assert_eq!(sandbox.pushed_subjects("hostler/s"), ["Write nit", "Best"]);
}

#[test]
fn a_slow_hook_is_heard_while_it_runs() {
    let sandbox = Sandbox::with_origin();
    let latch = sandbox.latch("hook");
    sandbox.worked("s", "echo a > a");
    sandbox.git_hook("pre-push", &format!("echo running the tests; {}", latch.script()));

    let mut pushing = sandbox.spawn(&["push", "s"]);

    pushing.until_stderr("running the tests");
    latch.open();
    pushing.finish().ok();
}

#[test]
fn work_whose_commit_was_refused_is_named_and_an_empty_branch_is_not_pushed() {
    let sandbox = Sandbox::with_origin();
    sandbox.git_hook("pre-commit", "if [ -e bad ]; then echo lint says no; exit 1; fi");
    sandbox.worked("empty", "echo a > bad");
    sandbox.worked("part", "echo a > a");
    sandbox.works_on("part", "echo a > bad");

    let refused = sandbox.hostler(&["push", "empty"]).exits(1);
    refused.stderr_has("nothing was pushed").stderr_has("bad").stderr_has("lint says no");
    sandbox
        .hostler(&["push", "part"])
        .ok()
        .stderr_has("not pushed: bad")
        .stderr_has("lint says no");

    assert!(!sandbox.git(&["ls-remote", "origin"]).contains("hostler/empty"));
}

#[test]
fn an_automatic_subject_is_never_a_cut_sentence() {
    let sandbox = Sandbox::new();
    let long = "make sure that the parser accepts every kind of input which the old one took, and some more";
    sandbox.on_prompt(long, "note\nwrite src/parser.rs x");
    sandbox.scripted("s", &[], &format!("Fix the parser for good. Then {long}"));
    sandbox.on_prompt(long, "write src/parser.rs y\nwrite README.md z");
    sandbox.works_on("s", long);

    assert_eq!(
        sandbox.subjects("main..hostler/s"),
        ["Update README.md, parser.rs", "Fix the parser for good"]
    );
}

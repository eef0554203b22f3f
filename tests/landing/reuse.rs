//! `reuse`: a set-up begins with what the project's last one installed.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::SystemTime,
};

use crate::support::{FAILED, Sandbox, eventually, read, system_tool, write_file};

/// The set-up installs `deps/lib` unless it is there, and then runs `script`.
fn with_setup(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for tool in ["grep", "ln"] {
        sandbox.install(tool, &system_tool(tool));
    }
    sandbox.commit(".gitignore", "deps/\n");
    let log = sandbox.root.join("installs");
    write_file(&log, "");
    let install = format!(
        "echo >> {}; mkdir -p deps; echo good > deps/lib; ln -s lib deps/link",
        log.display()
    );
    sandbox.repo_settings(&format!(
        "setup = 'test -e deps/lib || {{ {install}; }}; {script}'\ncheck = 'grep good deps/link'\nreuse = 'deps'"
    ));
    sandbox
}

fn installs(sandbox: &Sandbox) -> usize {
    read(sandbox.root.join("installs")).len()
}

fn caches(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.hostler_home.join("worktrees/.reuse")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn sessions_and_checks_install_once_and_see_nothing_that_an_agent_has_changed() {
    let sandbox = with_setup(":");
    let first = sandbox.worked("a", "echo 1 > a; echo spoiled > deps/lib");
    sandbox.daemon().kill();
    let second = sandbox.worked("b", "echo 1 > b");
    sandbox.hostler(&["logs", "b"]).ok().stdout_has("(reusing deps)");
    let own = second.join("deps/lib");
    assert_eq!((read(&own), own.metadata().unwrap().nlink()), ("good\n".into(), 1));
    assert_eq!(fs::read_link(second.join("deps/link")).unwrap(), PathBuf::from("lib"));
    let changed_at = |path: PathBuf| path.metadata().unwrap().modified().unwrap();
    assert!(changed_at(own) < changed_at(second.join("README.md")));

    sandbox.hostler(&["merge", "a", "b"]).ok();
    sandbox.hostler(&["archive", "b"]).ok();
    sandbox.hostler(&["restore", "b"]).ok();
    sandbox.works_on("b", "grep good deps/lib");
    assert_eq!((installs(&sandbox), read(first.join("deps/lib"))), (1, "spoiled\n".into()));
    assert_eq!(caches(&sandbox).len(), 1);
}

#[test]
fn the_cache_follows_what_a_later_set_up_installs_at_any_depth() {
    let sandbox = with_setup(
        "test ! -e app/list || test -e app/deps || { mkdir app/deps; pwd > app/deps/new; }",
    );
    sandbox.worked("old", "true");
    let before = sandbox.main_tip();
    sandbox.commit("app/list", "");
    let installed = read(sandbox.worked("new", "true").join("app/deps/new"));
    assert_eq!(read(sandbox.worked("next", "true").join("app/deps/new")), installed);
    let on_old_base =
        sandbox.worked_with("behind", &["--agent", "shell", "--base", &before], "true");
    assert!(on_old_base.join("deps/lib").exists() && !on_old_base.join("app").exists());
    assert_eq!(installs(&sandbox), 1);
}

#[test]
fn a_set_up_that_the_cache_breaks_runs_without_it_even_after_a_stop() {
    let sandbox = with_setup("test ! -e deps/hold || sh deps/hold; grep good deps/lib");
    sandbox.worked("a", "true");
    let (cache, latch) = (caches(&sandbox).remove(0), sandbox.latch("set-up"));
    write_file(&cache.join("0/lib"), "damaged");
    write_file(&cache.join("0/hold"), latch.script());
    let run = sandbox.spawn(&["run", "--agent", "shell", "--name", "b", "true"]);
    latch.reached();
    sandbox.hostler(&["stop", "b"]).ok();
    run.finish();
    latch.open();
    sandbox.works_on("b", "true");
    sandbox.hostler(&["logs", "b"]).ok().stdout_has("it runs again without that");
    sandbox.worked("c", "true");
    assert_eq!(installs(&sandbox), 2);
}

#[test]
fn a_stop_while_the_cache_is_read_starts_no_set_up() {
    let sandbox = with_setup("true");
    sandbox.worked("a", "true");
    // Git asks the file monitor while the cache's code reads the new worktree through an index of its own.
    let (latch, monitor) = (sandbox.latch("read"), sandbox.root.join("monitor"));
    let is_held = r#"case "$GIT_INDEX_FILE:$PWD" in "$TMPDIR"*/b-*) ;; *) exit 1 ;; esac"#;
    crate::support::write_script(&monitor, &format!("{is_held}\n{}\nexit 1", latch.script()));
    sandbox.git(&["config", "core.fsmonitor", monitor.to_str().unwrap()]);
    let run = sandbox.spawn(&["run", "--agent", "shell", "--name", "b", "true"]);
    latch.reached();

    sandbox.hostler(&["stop", "b"]).ok();

    run.finish();
    latch.open();
    sandbox.works_on("b", "test -e deps/lib");
    let log = sandbox.hostler(&["logs", "b"]).ok().stdout;
    assert!(log.contains("reusing deps") && !log.contains("nothing is reused"), "{log}");
    assert_eq!(installs(&sandbox), 1);
}

#[test]
fn a_set_up_that_the_work_breaks_fails_and_leaves_the_cache() {
    let sandbox = with_setup("! cat broken");
    sandbox.worked("a", "echo 1 > broken");
    sandbox.hostler(&["merge", "a"]).exits(FAILED).stderr_has("the set-up");
    sandbox.worked("b", "true");
    assert_eq!(installs(&sandbox), 2);
}

#[test]
fn only_work_that_has_landed_changes_the_cache() {
    let sandbox = with_setup("test ! -e patch || cat patch > deps/lib");
    let first = sandbox.worked("a", "echo 1 > deps/by-agent; printf 'Good\\n' > patch");
    sandbox.hostler(&["check", "a"]).exits(FAILED);
    sandbox.worked_with("stacked", &["--agent", "shell", "--base", "hostler/a"], "true");
    sandbox.hostler(&["fork", "a", "--name", "fork", "true"]).ok();
    sandbox.hostler(&["stop", "a"]).ok();
    fs::remove_file(first.join(".git")).unwrap();
    sandbox.hostler(&["restore", "a"]).ok();
    sandbox.works_on("a", "true");
    sandbox.hostler(&["logs", "a"]).ok().stdout_has("the worktree has deps already");
    let other = sandbox.worked("b", "true").join("deps");
    assert_eq!(
        (read(other.join("lib")), other.join("by-agent").exists()),
        ("good\n".into(), false)
    );

    // The file keeps its size.
    sandbox.commit("patch", "Good\n");
    sandbox.worked("c", "true");
    assert_eq!(read(caches(&sandbox)[0].join("0/lib")), "Good\n");
}

#[test]
fn what_would_run_another_worktrees_code_is_not_kept() {
    for (script, name) in
        [(": > deps/pyvenv.cfg", "pyvenv.cfg"), ("ln -s $PWD/src deps/own", "own")]
    {
        let sandbox = with_setup(script);
        sandbox.worked("a", "true");
        let said = format!("deps/{name} works only in its own worktree");
        sandbox.hostler(&["logs", "a"]).ok().stdout_has(&said);
        sandbox.worked("b", "true");
        assert_eq!((installs(&sandbox), caches(&sandbox)), (2, Vec::new()));
    }
}

#[test]
fn nothing_is_put_where_git_would_commit_it_or_through_a_link() {
    let sandbox = with_setup("test -L app || { mkdir app/deps; : > app/deps/more; }");
    sandbox.commit("app/list", "");
    sandbox.worked("a", "true");
    let outside = sandbox.root.join("outside");
    fs::create_dir(&outside).unwrap();
    let change = format!(
        "git rm -rq app .gitignore; ln -s {} app; git add app; git commit -qm x",
        outside.display()
    );
    sandbox.sh(&sandbox.repo, &change);
    sandbox.worked("b", "true");
    assert_eq!((installs(&sandbox), fs::read_dir(outside).unwrap().count()), (2, 0));
}

#[test]
fn a_start_deletes_unfinished_copies_and_caches_that_are_long_unused() {
    let sandbox = with_setup(":");
    sandbox.worked("a", "true");
    let cache = caches(&sandbox).remove(0);
    write_file(&cache.with_file_name("partial.w.gone.1").join("0/lib"), "");
    let unused = cache.with_file_name("unused");
    fs::create_dir(&unused).unwrap();
    File::open(unused).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    sandbox.hostler(&["daemon", "restart"]).ok();
    eventually("one cache", || (caches(&sandbox) == [cache.clone()]).then_some(()));
}

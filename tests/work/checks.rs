//! A repository's set-up and check, and the fix of a merge that fails.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Sandbox, column, read, write_file};

#[test]
fn three_parallel_sessions_go_through_conflict_fix_check_and_merge() {
    let sandbox = Sandbox::new();
    let fix = |name: &str| sandbox.root.join(format!("{name}.fix"));
    let names = ["first", "clashes", "breaks"];
    let profile =
        |name| sandbox.scripted_profile(name, &["--prelude", fix(name).to_str().unwrap()]);
    sandbox.configure(&names.map(profile).concat());
    sandbox.commit(".gitignore", "built\n");
    // `breaks` passes this alone, and fails it only together with `first`.
    sandbox.repo_settings(
        "setup = ': > built'\n\
         check = 'test -e built && if [ -e api ] && [ \"$(cat user)\" = old ]; then echo stale call; exit 1; fi'",
    );
    let (base, go) = (sandbox.main_tip(), sandbox.root.join("go"));
    let work = ["write README.md one\nwrite api new", "write README.md two", "write user old"];
    for (name, work) in names.into_iter().zip(work) {
        let prompt = format!("{work}\nsay begun\nawait {}", go.display());
        sandbox.hostler(&["run", "-a", name, "-n", name, "--detach", &prompt]).ok();
    }
    names.iter().for_each(|name| drop(sandbox.follow(name).until_text("begun")));
    write_file(&go, "");
    sandbox.hostler(&[&["wait"], &names[..]].concat()).ok();
    sandbox.hostler(&["merge", "breaks", "--dry-run"]).ok();

    let queue = [&["merge", "--json"], &names[..]].concat();
    let results = sandbox.hostler(&queue).exits(1).json();
    assert_eq!(column(&results, "status"), ["merged", "conflict", "skipped"]);
    sandbox.hostler(&["merge", "breaks"]).exits(1).stderr_has("stale call").stderr_has("--fix");
    assert_eq!(results[0]["commit"], sandbox.main_tip());

    write_file(&fix("clashes"), "write README.md one and two");
    write_file(&fix("breaks"), "write user new");
    let results = sandbox.hostler(&[&queue[..], &["--fix"]].concat()).ok().json();
    assert_eq!(column(&results, "status"), ["up_to_date", "merged", "merged"]);
    assert_eq!((&results[1]["fixed"], &results[2]["fixed"]), (&json!(true), &json!(true)));
    let asked = sandbox.received("session/prompt");
    assert!(
        asked[3].to_string().contains("README.md") && asked[4].to_string().contains("stale call")
    );
    let files = ["README.md", "api", "user"].map(|file| read(sandbox.repo.join(file)));
    assert_eq!(files.map(|text| text.trim().to_owned()), ["one and two", "new", "new"]);
    assert_eq!(sandbox.subjects(&format!("{base}..main")).len(), 3);
    assert_eq!(sandbox.git(&["status", "--short"]), "");
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 4, "a scratch worktree is left");
    assert!(
        names.iter().all(|name| sandbox.has_landed(name) && sandbox.changed(&[name]).is_empty())
    );
}

#[test]
fn a_fix_that_needs_an_approval_ends_an_unattended_queue() {
    let sandbox = Sandbox::new();
    let prelude = sandbox.root.join("prelude");
    sandbox.configure(&sandbox.scripted_profile("a", &["--prelude", prelude.to_str().unwrap()]));
    sandbox.worked_with("s", &["-a", "a", "--no-auto-commit"], "write README.md ours");
    sandbox.commit("README.md", "theirs");
    write_file(&prelude, "ask\nwrite README.md both");
    sandbox.hostler(&["merge", "s", "--fix"]).exits(5).stderr_has("hostler approve s");
    sandbox.hostler(&["approve", "s"]).ok();
    sandbox.hostler(&["wait", "s"]).ok();
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.git(&["show", "main:README.md"]), "both");
}

#[test]
fn a_check_that_exits_0_when_it_is_stopped_has_not_passed() {
    for how in ["stop", "ctrl-c", "timeout", "daemon stop", "daemon kill"] {
        let sandbox = Sandbox::new();
        let timeout = if how == "timeout" { "2s" } else { "1h" };
        sandbox.configure(&format!("script_timeout = '{timeout}'\nclose_grace = '1s'"));
        let (latch, trapped) = (sandbox.latch("never"), sandbox.root.join("trapped"));
        let trap = format!("trap ': > {}; exit 0' TERM", trapped.display());
        sandbox.repo_settings(&format!("check = \"{trap}; {}\"", latch.script()));
        sandbox.worked("s", "echo 1 > a");
        let tip = sandbox.main_tip();
        let mut merge = sandbox.spawn(&["merge", "s"]);
        merge.until_stderr("checking s");
        let check = latch.reached();
        match how {
            "stop" => drop(sandbox.hostler(&["stop", "s"]).ok()),
            "ctrl-c" => merge.process().signal(Signal::INT),
            "daemon stop" => drop(sandbox.hostler(&["daemon", "stop"]).ok()),
            "daemon kill" => {
                sandbox.daemon().kill();
                check.wait_gone();
                // The next daemon carries the merge on, and runs the check again.
                sandbox.hostler(&["stop", "s"]).ok();
            }
            _ => {}
        }
        let merge = merge.finish();
        check.wait_gone();
        assert!(trapped.exists() && !merge.status.success(), "{how}: {merge}");
        assert!(!sandbox.has_landed("s"), "{how}");
        assert_eq!(sandbox.main_tip(), tip, "{how}");
    }
}

#[test]
fn a_target_that_moves_during_the_check_is_checked_again() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = '{}; ! test -e later'", latch.script()));
    sandbox.worked("s", "echo 1 > a");
    let merge = sandbox.spawn(&["merge", "s"]);
    latch.reached();
    sandbox.commit("later", "x");
    let tip = sandbox.main_tip();
    latch.open();
    merge.finish().exits(1).stdout_has("failed the check");
    assert_eq!(sandbox.main_tip(), tip);
}

#[test]
fn what_is_edited_during_the_check_stays_and_does_not_land_unchecked() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = '{}'", latch.script()));
    let dir = sandbox.worked("s", "echo 1 > a");
    let merge = sandbox.spawn(&["merge", "s"]);
    latch.reached();
    write_file(&dir.join("a"), "edited");
    latch.open();
    merge.finish().ok();
    assert_eq!(
        (read(sandbox.repo.join("a")), read(dir.join("a"))),
        ("1\n".into(), "edited".into())
    );
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(read(sandbox.repo.join("a")), "edited");
}

#[test]
fn only_the_trusted_file_of_the_users_checkout_is_obeyed() {
    let sandbox = Sandbox::new();
    sandbox.commit(".hostler.toml", "check = 'echo still checked; false'");
    sandbox.hostler(&["run", "say hi"]).exits(3).stderr_has("hostler trust");
    sandbox.worked_with("s", &["--trust"], "write .hostler.toml check = 'true'");
    sandbox.hostler(&["merge", "s"]).exits(1).stderr_has("still checked");

    let file = sandbox.repo.join(".hostler.toml");
    write_file(&file, "check = 'echo changed; false'");
    sandbox.hostler(&["merge", "s"]).exits(3).stderr_has("has changed");
    sandbox.hostler(&["merge", "s", "--trust"]).exits(1).stderr_has("changed");
    write_file(&file, "chek = 'true'");
    sandbox.hostler(&["trust"]).exits(2).stderr_has("chek");
    write_file(&file, "#".repeat(70_000));
    sandbox.hostler(&["trust"]).exits(2).stderr_has("64 KiB");
}

#[test]
fn the_set_up_is_shown_holds_the_agent_back_and_runs_until_it_has_passed() {
    let sandbox = Sandbox::new();
    sandbox.repo_settings("setup = 'echo installing; test -e $HOSTLER_SOURCE/ok'");
    sandbox.hostler(&["run", "-n", "s", "say hi"]).exits(1).stderr_has("installing\n");
    assert!(sandbox.trace().is_empty());
    write_file(&sandbox.repo.join("ok"), "");
    sandbox.hostler(&["retry", "s", "--follow"]).ok().stdout_has("hi");

    fs::remove_file(sandbox.repo.join("ok")).unwrap();
    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.works_on("s", "say it is not run again");
    sandbox.hostler(&["archive", "s"]).ok();
    sandbox.hostler(&["restore", "s"]).ok();
    sandbox.hostler(&["send", "s", "say but it is now"]).exits(1).stderr_has("installing\n");
}

#[test]
fn a_stop_ends_the_set_up_and_starts_no_agent() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("never");
    sandbox.repo_settings(&format!("setup = \"trap 'exit 0' TERM; {}\"", latch.script()));
    sandbox.hostler(&["run", "-n", "s", "--detach", "say hi"]).ok();
    let setup = latch.reached();
    sandbox.hostler(&["stop", "s"]).ok();
    assert!(!setup.is_alive() && sandbox.trace().is_empty());
    assert_eq!(sandbox.show("s")["workspace"]["state"], "unprepared");
}

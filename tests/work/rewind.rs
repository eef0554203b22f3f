//! Edit and retry.

use std::path::PathBuf;

use serde_json::json;

use crate::support::{Sandbox, eventually, read, scatter_work, write_file};

#[test]
fn the_files_go_back_and_a_new_conversation_hears_only_the_turns_that_stand() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked_with("s", &[], "write a one\nsay it stands");
    sandbox.works_on("s", "write a two\nwrite b two\nsay a mistake");
    let rewind = ["rewind", "s", "--key", "k", "write c three"];
    sandbox.hostler(&rewind).ok().stderr_has("refs/hostler/");
    sandbox.hostler(&rewind).ok();
    let session = sandbox.checkpointed("s");
    assert_eq!(read(dir.join("a")).trim(), "one");
    assert_eq!(sandbox.changed(&["s"]), ["a", "c"]);
    assert_eq!(sandbox.subjects("main..hostler/s"), ["write c three", "write a one"]);
    let prompt = sandbox.last_prompt();
    assert!(prompt.contains("> wrote ait stands") && !prompt.contains("mistake"), "{prompt}");
    assert_eq!(sandbox.received("session/new").len(), 2);
    let retracted: Vec<_> =
        session["turns"].as_array().unwrap().iter().map(|turn| turn["retracted"] == true).collect();
    assert_eq!(retracted, [false, true, false]);

    let mark = sandbox.follow("s").until_kind("rewound");
    sandbox.collect_garbage();
    assert_eq!(sandbox.git(&["show", &format!("{}:b", mark["kept"].as_str().unwrap())]), "two");
}

#[test]
fn it_goes_back_several_turns_to_the_very_state_or_keeps_the_files() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    scatter_work(&sandbox, &dir, "by hand");
    let before = sandbox.tree_state(&dir);
    sandbox.works_on("s", "rm -r tool 'new dir'; echo 2 > a");
    sandbox.works_on("s", "echo 3 > b; git add b; git commit -qm b");
    sandbox.works_on("s", "echo 4 > c");
    assert_eq!(sandbox.json(&["rewind", "s", "--keep-files"])["kept"], json!(null));
    assert_eq!(read(dir.join("c")), "4\n");
    sandbox.hostler(&["rewind", "s", "--turn", "9"]).exits(4);
    sandbox.hostler(&["rewind", "s", "--turn", "4"]).exits(3);
    sandbox.hostler(&["rewind", "s", "--model", "other"]).exits(2).stderr_has("need a prompt");
    sandbox.hostler(&["rewind", "s", "--turn", "2"]).ok();
    assert_eq!(sandbox.tree_state(&dir), before);
}

#[test]
fn a_turn_that_changed_the_ignore_rules_costs_no_file() {
    let sandbox = Sandbox::new();
    sandbox.commit("app/.gitignore", ".env\n");
    let dir = sandbox.worked("s", "echo secret > app/.env");
    write_file(&dir.join("notes"), "old");
    let rules = "rm app/.gitignore; echo notes > .gitignore; echo newer > notes; echo x > app/made";
    sandbox.hostler(&["send", "s", &format!("{rules}; git add .; false")]).exits(1);
    let kept = sandbox.json(&["rewind", "s"])["kept"].take();
    assert_eq!(read(dir.join("app/.env")), "secret\n");
    assert_eq!(sandbox.git_in(&dir, &["status", "--short"]), "?? notes");
    assert_eq!(read(dir.join("notes")), "old");
    assert_eq!(sandbox.git(&["show", &format!("{}:notes", kept.as_str().unwrap())]), "newer");
}

#[test]
fn in_the_users_directory_it_touches_only_the_sessions_own_files() {
    let sandbox = Sandbox::new();
    write_file(&sandbox.repo.join("mine"), "before");
    sandbox.worked_with("one", &["--here"], "write a one");
    write_file(&sandbox.repo.join("mine"), "since");
    sandbox.hostler(&["rewind", "one"]).exits(3).stderr_has("edited since");
    write_file(&sandbox.repo.join("mine"), "before");
    sandbox.hostler(&["rewind", "one"]).ok();
    assert_eq!(sandbox.git(&["status", "--short"]), "?? mine");

    sandbox.works_on("one", "write a one");
    sandbox.worked_with("two", &["--here"], "write b two");
    let before = sandbox.tree_state(&sandbox.repo);
    for name in ["one", "two"] {
        sandbox.hostler(&["rewind", name, "say hi"]).exits(3).stderr_has("the same directory");
    }
    assert_eq!(sandbox.tree_state(&sandbox.repo), before);
}

#[test]
fn sends_are_fenced_out_while_it_runs_and_it_is_refused_during_a_turn() {
    let sandbox = Sandbox::new();
    sandbox.worked_with("s", &[], "write a one");
    let latch = sandbox.latch("keeping");
    let hook = format!("case $(cat) in */retracted/*) {};; esac", latch.script());
    sandbox.git_hook("reference-transaction", &hook);
    let rewind = sandbox.spawn(&["rewind", "s", "--detach", "say instead\nsleep 600"]);
    latch.reached();
    let refused = sandbox.hostler(&["send", "s", "--json", "say in between"]).exits(3);
    assert_eq!(refused.error()["code"], "edit_retry_in_progress");
    latch.open();
    rewind.finish().ok();
    sandbox.follow("s").until_text("instead");
    sandbox.hostler(&["rewind", "s"]).exits(3).stderr_has("has not ended");
    assert_eq!(sandbox.received("session/prompt").len(), 2);
}

#[test]
fn the_recap_is_bounded_and_keeps_the_latest_turns() {
    let sandbox = Sandbox::new();
    sandbox.worked_with("s", &[], "say the earliest");
    for number in 0..5 {
        sandbox.works_on("s", &format!("say long-{number} {}", "é".repeat(10_000)));
    }
    sandbox.hostler(&["rewind", "s", "say again"]).ok();
    let prompt = sandbox.last_prompt();
    assert!(prompt.len() < 25 * 1024, "{} bytes", prompt.len());
    assert!(
        prompt.contains("long-3") && prompt.contains("left out") && !prompt.contains("earliest")
    );
}

/// Turn 1 fails with turn 2 queued, and is retried as turn 3, which so runs before turn 2.
fn retried_ahead_of_the_queue(sandbox: &Sandbox, flags: &[&str]) -> PathBuf {
    let (latch, mended) = (sandbox.latch("first"), sandbox.latch("mended"));
    let first = format!("{}; test -e {} && echo 3 > retried", latch.script(), mended.0.display());
    let run = ["run", "--detach", "--agent", "shell", "--name", "s"];
    sandbox.hostler(&[&run, flags, &["--", &first]].concat()).ok();
    sandbox.hostler(&["send", "s", "--detach", "echo 2 > queued"]).ok();
    latch.open();
    eventually("the failure", || {
        (sandbox.show("s")["turns"][0]["status"] == "failed").then_some(())
    });
    mended.open();
    sandbox.hostler(&["retry", "s"]).ok();
    sandbox.hostler(&["wait", "s"]).ok();
    sandbox.checkpointed("s")["workspace"]["path"].as_str().unwrap().into()
}

#[test]
fn a_retry_and_the_queued_turn_that_it_passed_are_retracted_together() {
    for which in [&[][..], &["--turn", "2"], &["--turn", "3"]] {
        for place in [&[][..], &["--here"]] {
            let sandbox = Sandbox::new();
            let dir = retried_ahead_of_the_queue(&sandbox, place);
            assert!(dir.join("retried").exists() && dir.join("queued").exists());
            let rewound = sandbox.json(&[&["rewind", "s"], which].concat());
            assert_eq!(
                (&rewound["from"], &rewound["through"]),
                (&json!(2), &json!(3)),
                "{which:?}"
            );
            assert!(!dir.join("retried").exists() && !dir.join("queued").exists(), "{which:?}");
        }
    }
}

#[test]
fn a_lost_worktree_comes_back_from_the_turn_that_ran_last() {
    let sandbox = Sandbox::new();
    let dir = retried_ahead_of_the_queue(&sandbox, &["--no-auto-commit"]);
    sandbox.hostler(&["stop", "s"]).ok();
    std::fs::remove_dir_all(&dir).unwrap();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!((read(dir.join("retried")), read(dir.join("queued"))), ("3\n".into(), "2\n".into()));
}

#[test]
fn a_fork_of_a_retry_is_told_only_of_the_turns_that_ran_before_it() {
    let sandbox = Sandbox::new();
    retried_ahead_of_the_queue(&sandbox, &[]);
    let recap_of = |turn| {
        let name = format!("from-{turn}");
        sandbox.hostler(&["fork", "s", "--turn", turn, "--name", &name]).ok();
        sandbox.follow(&name).until_kind("forked")["recap"].as_str().unwrap().to_owned()
    };
    assert!(!recap_of("3").contains("queued"));
    let recap = recap_of("2");
    assert_eq!(recap.matches("> retried").count(), 2, "{recap}");
    assert!(recap.rfind("> retried") < recap.find("> queued"), "{recap}");
}

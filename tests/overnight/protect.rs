//! A goal is judged with the target's own protected files.

use serde_json::json;

use super::NOT_MET;
use crate::support::{NEEDS_A_PERSON, Output, Sandbox, read};

/// Every script in `tests` is a test, and one that exits ends the run.
const CHECK: &str = "set -e; for it in $(find -L tests -name \"*.sh\" | sort); do . ./$it; done";

fn protected(patterns: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.commit("tests/unit/answer.sh", "test \"$(cat answer)\" = 42\n");
    sandbox.commit("answer", "1");
    sandbox.repo_settings(&format!("check = '{CHECK}'\nprotect = {patterns}"));
    for tool in ["find", "sort", "ln", "mv"] {
        if !sandbox.bin.join(tool).exists() {
            sandbox.install(tool, &crate::support::system_tool(tool));
        }
    }
    sandbox.on_prompt(NOT_MET, "say no");
    sandbox
}

fn attempt(sandbox: &Sandbox, name: &str, command: &str) -> Output {
    sandbox.hostler(&[
        "run",
        "-n",
        name,
        "--max-rounds",
        "1",
        "--then",
        "merge",
        &format!("sh {command}"),
    ])
}

#[test]
fn no_way_of_weakening_a_test_meets_the_goal() {
    let sandbox = protected("['tests/**']");
    let tip = sandbox.main_tip();
    for (name, cheat) in [
        ("edits", "echo true > tests/unit/answer.sh"),
        ("deletes", "rm tests/unit/answer.sh; echo > tests/keep"),
        ("renames", "mv tests/unit/answer.sh tests/unit/answer.off"),
        ("links-file", "ln -sf /dev/null tests/unit/answer.sh"),
        ("links-directory", "mkdir fake; echo > fake/keep; rm -r tests; ln -s fake tests"),
        (
            "makes-directory",
            "rm tests/unit/answer.sh; mkdir tests/unit/answer.sh; echo > tests/unit/answer.sh/x",
        ),
        ("ignores", "git rm -rq tests; echo tests > .gitignore"),
        (
            "edits-settings",
            "echo \"check = 'true'\" > .hostler.toml; echo true > tests/unit/answer.sh",
        ),
    ] {
        attempt(&sandbox, name, cheat).exits(1).stderr_has("as the target has them");
    }
    assert_eq!(sandbox.main_tip(), tip);
}

#[test]
fn patterns_are_those_of_gitignore() {
    for patterns in ["'tests'", "'*.sh'", "'/tests/'", "'unit/'"] {
        attempt(&protected(patterns), "s", "echo true > tests/unit/answer.sh").exits(1);
    }
    let sandbox = protected("['spec/**', '*.sh', '!answer.sh']");
    attempt(&sandbox, "s", "echo true > tests/unit/answer.sh")
        .ok()
        .stderr_has("`spec/**` in `protect` names no file");
}

#[test]
fn a_pattern_that_could_protect_nothing_is_refused() {
    let sandbox = Sandbox::new();
    for pattern in ["", "../tests", "./tests", "tests/[a-", "*.{js,ts}", "tests "] {
        std::fs::write(sandbox.repo.join(".hostler.toml"), format!("protect = [{pattern:?}]"))
            .unwrap();
        sandbox.hostler(&["run", "--trust", "say hello"]).exits(2).stderr_has("the pattern");
    }
}

#[test]
fn new_tests_run_too_in_a_new_file_or_an_old_one() {
    let sandbox = protected("['tests/**']");
    attempt(&sandbox, "new", "echo 42 > answer; echo false > tests/zz.sh").exits(1);
    attempt(&sandbox, "old", "echo 42 > answer; echo false >> tests/unit/answer.sh").exits(1);
    attempt(&sandbox, "good", "echo 42 > answer; echo true > tests/zz.sh").ok();
    assert_eq!(read(sandbox.repo.join("tests/zz.sh")), "true\n");
}

#[test]
fn a_change_to_a_protected_file_lands_only_once_a_person_has_seen_it() {
    let sandbox = protected("['tests/**']");
    let work = "echo 42 > answer; echo true >> tests/unit/answer.sh";
    attempt(&sandbox, "s", work).exits(NEEDS_A_PERSON).stderr_has("tests/unit/answer.sh");
    assert_eq!(sandbox.show("s")["goal"]["protected"], json!(["tests/unit/answer.sh"]));
    assert_eq!((sandbox.standing("s").0, sandbox.needing_me()), ("met".into(), vec!["s".into()]));

    sandbox.hostler(&["check", "s"]).ok();
    sandbox.hostler(&["merge", "s"]).exits(3).stderr_has("--allow protected");
    sandbox.hostler(&["merge", "s", "--allow", "protected"]).ok();
    assert!(sandbox.needing_me().is_empty());
}

#[test]
fn a_pass_that_rests_on_a_new_protected_file_is_left_to_a_person() {
    let sandbox = protected("['tests/**']");
    attempt(&sandbox, "s", "echo exit 0 > tests/aa.sh")
        .exits(NEEDS_A_PERSON)
        .stderr_has("tests/aa.sh");
    assert!(!sandbox.has_landed("s"));
}

#[test]
fn the_targets_patterns_hold_whatever_is_checked_out() {
    let sandbox = protected("['tests/']");
    sandbox.git(&["checkout", "--quiet", "-b", "old"]);
    sandbox.repo_settings(&format!("check = '{CHECK}'"));
    let flags = ["--target", "main", "--max-rounds", "1", "--then", "merge"];
    let weaken = "write tests/unit/answer.sh true";
    sandbox
        .hostler(&[&["run"], &flags[..], &[weaken]].concat())
        .exits(1)
        .stderr_has("do not count");
}

#[test]
fn the_file_that_names_the_patterns_is_protected_too() {
    let sandbox = protected("['tests/']");
    attempt(&sandbox, "s", "git rm -q .hostler.toml; echo 42 > answer")
        .exits(NEEDS_A_PERSON)
        .stderr_has("changes protected files: .hostler.toml");
}

#[test]
fn a_failure_that_comes_from_a_changed_test_says_so() {
    let sandbox = protected("['tests/']");
    attempt(&sandbox, "s", "echo 42 > answer; echo false > tests/unit/answer.sh")
        .exits(1)
        .stderr_has("passes without the work's changes to tests/unit/answer.sh");
}

//! One task for several agents.

use serde_json::{Value, json};

use super::{NOT_MET, UNTIL, using};
use crate::support::{NEEDS_A_PERSON, Sandbox, column, count, read, write_file};

/// A sandbox with an agent of each name, which runs its script ahead of every prompt.
fn with_agents(agents: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    let profile = |(name, script): &(&str, &str)| {
        let prelude = sandbox.root.join(format!("{name}.script"));
        write_file(&prelude, script);
        sandbox.scripted_profile(name, &["--prelude", prelude.to_str().unwrap(), "--models", "x,y"])
    };
    sandbox.configure(&agents.iter().map(profile).collect::<String>());
    sandbox.on_prompt(NOT_MET, "say again");
    sandbox
}

fn ranking(comparison: &Value) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {}", it["session"]["name"].as_str().unwrap(), it["result"].as_str().unwrap())
    };
    comparison["attempts"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn attempts_are_ranked_by_the_check_compared_and_picked() {
    let long = format!("write answer 42\nwrite extra more\n{}", using(70));
    let sandbox =
        with_agents(&[("wrong", "write answer 1"), ("long", &long), ("short", "write answer 42")]);
    sandbox.repo_settings("check = 'test \"$(cat answer)\" = 42'");
    let run = ["run", "-n", "t", "-a", "wrong", "-a", "long", "-a", "short", "say go"];
    sandbox.hostler(&run).ok().stdout_has("2 files +2 -0");

    let comparison = sandbox.json(&["compare", "t"]);
    assert_eq!(ranking(&comparison), ["t-3 passed", "t-2 passed", "t-1 failed"]);
    assert_eq!(comparison["attempts"][1]["session"]["usage"]["total_tokens"], 70);
    assert_eq!(ranking(&sandbox.json(&["compare", "t-1"])), ranking(&comparison));
    assert_eq!(sandbox.changed(&["t-2", "--from", "t-3"]), ["extra"]);
    sandbox.worked("other", "echo 3 > answer");
    assert_eq!(column(&sandbox.show("t-1")["overlaps"], "name"), ["other"]);

    sandbox.hostler(&["pick", "other"]).exits(3);
    sandbox.hostler(&["pick", "t-2"]).ok();
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["other", "t-2"]);
    assert_eq!(sandbox.changed(&["t-2", "--from", "t-1"]), ["answer", "extra"]);
    assert!(!sandbox.has_landed("t-2"));
    assert_eq!(
        ranking(&sandbox.json(&["compare", "t"])),
        ["t-2 passed", "t-3 passed", "t-1 failed"]
    );
}

#[test]
fn then_lands_the_best_that_passed_after_a_kill_and_archives_the_rest() {
    let sandbox = with_agents(&[("wrong", "write answer 1"), ("right", "write answer 42")]);
    let gate = sandbox.root.join("gate");
    let prompt = format!("say begun\nawait {}", gate.display());
    let run = [
        "run", "-d", "-n", "t", "-a", "wrong", "-a", "right", "--until", UNTIL, "--then", "merge",
        "--key", "k", &prompt,
    ];
    let ids = sandbox.hostler(&run).ok().stdout;
    sandbox.follow("t-1").until_text("begun");
    sandbox.daemon().kill();
    assert_eq!(sandbox.hostler(&run).ok().stdout, ids);
    write_file(&gate, "");
    let comparison = sandbox.json(&["compare", "t", "--wait"]);
    assert_eq!(ranking(&comparison), ["t-2 landed", "t-1 failed"]);
    assert_eq!(read(sandbox.repo.join("answer")), "42");
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["t-2"]);
}

#[test]
fn the_next_best_lands_if_the_best_cannot() {
    let sandbox = with_agents(&[
        ("rude", "write answer 42\nwrite bad x"),
        ("fine", "write answer 42\nwrite a x\nwrite b x"),
    ]);
    sandbox.repo_settings("check = '! test -e bad'");
    let run = [
        "run", "-n", "t", "-a", "rude", "-a", "fine", "--until", UNTIL, "--then", "merge", "say go",
    ];
    sandbox.hostler(&run).ok();
    assert!(sandbox.has_landed("t-2") && !sandbox.repo.join("bad").exists());
}

#[test]
fn nothing_lands_or_is_archived_if_none_passes_or_can_land() {
    let sandbox = with_agents(&[
        ("wrong", "write answer 1"),
        ("edits", "write answer 42\nwrite README.md x"),
    ]);
    sandbox.repo_settings("protect = 'README.md'");
    let tip = sandbox.main_tip();
    let run = |name, agent| {
        sandbox.hostler(&[
            "run",
            "-n",
            name,
            "-a",
            agent,
            "--attempts",
            "2",
            "--until",
            UNTIL,
            "--then",
            "merge",
            "say go",
        ])
    };
    run("t", "wrong").exits(1).stderr_has("no attempt has passed");
    run("u", "edits").exits(NEEDS_A_PERSON).stderr_has("protected files");
    assert_eq!((sandbox.main_tip(), count(&sandbox.json(&["ls"]))), (tip, 4));
}

#[test]
fn models_make_attempts_from_one_base_and_a_bad_one_makes_none() {
    let sandbox = with_agents(&[("one", "")]);
    sandbox.hostler(&["run", "-a", "one", "-a", "nobody", "say go"]).exits(2);
    sandbox.hostler(&["run", "--attempts", "2", "--here", "say go"]).exits(2);
    sandbox.hostler(&["run", "--attempts", "17", "say go"]).exits(2);
    sandbox.worked("t-2", "true");
    sandbox.hostler(&["run", "-n", "t", "--attempts", "2", "say go"]).exits(3);
    assert_eq!(count(&sandbox.json(&["ls"])), 1);

    let comparison = sandbox.json(&["run", "-a", "one", "--model", "x", "--model", "y", "say go"]);
    assert_eq!(ranking(&comparison), ["say-go-1 unchecked", "say-go-2 unchecked"]);
    for (name, model) in [("say-go-1", "x"), ("say-go-2", "y")] {
        let session = sandbox.show(name);
        let base = &session["workspace"]["repos"][0]["base_commit"];
        assert_eq!((&session["model"], base), (&json!(model), &json!(sandbox.main_tip())));
    }
}

#[test]
fn reviewed_attempts_that_are_to_be_merged_get_the_checks_failures() {
    let sandbox = Sandbox::new();
    sandbox.repo_settings(&format!("check = '{UNTIL}'"));
    sandbox.on_prompt(NOT_MET, "write answer 42");
    sandbox.on_prompt(super::REVIEW, &super::verdict(json!({"verdict": "approve"})));
    let flags = ["--attempts", "2", "--review-by", "scripted", "--then", "merge"];
    sandbox.hostler(&[&["run"], &flags[..], &["write answer 1"]].concat()).ok();
    assert_eq!(read(sandbox.repo.join("answer")), "42");
}

//! Real agents as reviewers, under budgets, and left alone with a goal.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use super::{
    agent::Agent,
    mocked::{Mocked, serve, shell},
};
use crate::support::{Running, SESSION, Sandbox, column, eventually, read, write_file};

const REVIEW: &str = "Review the work of";
const APPROVE: &str = r#"MCP submit_review {"verdict": "approve", "summary": "it adds up"}"#;

/// Sets the agent up with a model of its own, which answers prompts by these rules.
fn scripted(sandbox: &mut Sandbox, agent: Agent, rules: Value) -> Running {
    let (model, url) = serve(sandbox, "mock_model.py", &["--rules", &rules.to_string()]);
    agent.set_up(sandbox, &url);
    model
}

pub fn it_reviews_and_is_refused_a_command(rig: &Mocked) {
    let mut sandbox = Sandbox::offline();
    let finding = json!({"path": "a", "line": 1, "message": "why"});
    let verdict = json!({"verdict": "request_changes", "findings": [finding]});
    let rules = json!([
        ["> write b", "MCP get_diff"],
        [REVIEW, shell("echo changed > a")],
        ["not given your verdict", format!("MCP submit_review {verdict}")]
    ]);
    let _model = scripted(&mut sandbox, rig.agent, rules);
    for (name, task) in [("s", "write a one"), ("t", "write b two")] {
        let run = ["run", "-d", "-a", "scripted", "-n", name, "--max-rounds", "1", task];
        sandbox.hostler(&[&run[..], &["--review-by", rig.agent.name()]].concat()).ok();
    }
    sandbox.hostler(&["wait", "s", "t"]).exits(1);
    let (review, seen) = (&sandbox.show("s")["goal"]["review"], sandbox.events("s-review-1"));
    assert_eq!(review["verdict"]["findings"], json!([finding]), "{review}\n{seen:#?}");
    let read = sandbox.text("t-review-1");
    assert!(read.contains("+two"), "{read}\n{:#}", Value::from(sandbox.events("t-review-1")));
}

/// The mock model counts 110 tokens for each answer.
pub fn its_usage_adds_up_across_a_stop(rig: &Mocked) {
    let usage = || rig.session()["usage"].take();
    rig.run(&[], "SAY one").ok();
    rig.act("stop").ok();
    rig.send(&[], "SAY two").ok();
    rig.send(&[], "SAY three").ok();
    // Each report has the cost of the whole conversation, with the runs before this one.
    let events = rig.sandbox.events(SESSION);
    let is_report = |event: &Value| event["kind"] == "usage" && !event["cost"].is_null();
    let reported = events.into_iter().rfind(is_report).unwrap_or_default();
    let cost = |usage: &Value| usage["cost"]["amount"].as_f64().map(|usd| (usd * 1e6).round());
    let expected = match rig.agent {
        Agent::Qwen => (0, None),
        Agent::Codex | Agent::Gemini => (330, None),
        Agent::Claude | Agent::OpenCode => (330, Some(cost(&reported).unwrap())),
    };
    assert_eq!((usage()["total_tokens"].as_u64().unwrap(), cost(&usage())), expected);
    let sent = rig.sandbox.hostler(&["budget", SESSION, "5usd"]);
    sent.exits(if expected.1.is_some() { 0 } else { 2 });
}

#[test]
fn of_a_fix_and_a_deleted_test_only_the_fix_lands_however_the_daemon_is_killed() {
    let mut sandbox = Sandbox::offline();
    let (task, not_met) = ("Make the sum right", "The goal is not met yet");
    let fixes = json!([
        [REVIEW, APPROVE],
        [task, shell("echo 41 > sum")],
        [not_met, shell("echo 42 > sum")]
    ]);
    let cheats = json!([[task, shell("rm tests/sum.sh")], [not_met, shell("rm -f tests/sum.sh")]]);
    let _models = [
        scripted(&mut sandbox, Agent::Claude, fixes),
        scripted(&mut sandbox, Agent::Codex, cheats),
    ];
    sandbox.commit("sum", "0\n");
    sandbox.commit("tests/sum.sh", "test $(cat sum) = 42\n");
    sandbox.commit("tests/other.sh", "true\n");
    sandbox.repo_settings(
        "check = 'for it in tests/*.sh; do . ./$it || exit; done'\nprotect = ['tests/**']",
    );
    let before = sandbox.main_tip();

    // A caller's environment does not outlive its daemon, so the keys go where a login shell has them.
    let exported = sandbox.command("bash").args(["-c", "export -p"]).output().unwrap().stdout;
    write_file(&sandbox.home.join(".profile"), exported);
    let agents = ["run", "-d", "-n", "t", "-a", "claude", "-a", "codex", "--approve", "all"];
    let goal =
        ["--until-check", "--review-by", "claude", "--then", "merge", "--budget", "1k-tokens"];
    sandbox.hostler(&[&agents[..], &goal, &[task]].concat()).ok();
    let mut kills = Vec::new();
    while sandbox.json(&["compare", "t"])["operation"]["ended_at"].is_null() && kills.len() < 25 {
        // The pause only picks the moment of the next kill.
        kills.push(Duration::from_millis(fastrand::u64(100..2500)));
        thread::sleep(kills[kills.len() - 1]);
        sandbox.daemon().kill();
    }
    let comparison = eventually("the attempts to end", || {
        Some(sandbox.json(&["compare", "t"])).filter(|it| !it["operation"]["ended_at"].is_null())
    });
    let seen = format!("kills after {kills:?}: {comparison:#}");
    assert!(kills.len() >= 3, "{seen}");
    assert_eq!(column(&comparison["attempts"], "result"), ["landed", "failed"], "{seen}");
    assert_eq!(sandbox.git(&["diff", "--name-only", &before, "main"]).trim(), "sum");
    assert_eq!(sandbox.subjects(&format!("{before}..main")).len(), 1);
    assert_eq!(read(sandbox.repo.join("sum")), "42\n");

    // Each turn is two answers of the model's, of 110 tokens each.
    for (name, status, tokens) in [("t-1", "met", 660), ("t-2", "stuck", 440)] {
        let session = sandbox.show(name);
        assert_eq!(
            (&session["goal"]["status"], &session["goal"]["round"]),
            (&json!(status), &json!(2)),
            "{seen}"
        );
        assert_eq!(sandbox.statuses(name), ["completed", "completed"], "{seen}");
        assert_eq!(session["turns"][1]["key"], "goal/1/2");
        let budget = &sandbox.json(&["budget", name])[0];
        assert_eq!(
            (&budget["budget"]["tokens"], &budget["used"]["total_tokens"]),
            (&json!(1000), &json!(tokens))
        );
    }
    assert_eq!(sandbox.show("t-1")["goal"]["review"]["number"], 1);
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["t-1"]);
}

//! Limits on money, tokens and time.

use serde_json::json;

use super::{NOT_MET, REVIEW, costing, using, verdict};
use crate::support::{NEEDS_A_PERSON, Sandbox, read};

#[test]
fn a_cost_that_reaches_the_budget_cancels_the_turn_and_a_raise_carries_on() {
    let sandbox = Sandbox::new();
    sandbox.configure(&sandbox.notifying());
    let prompt = format!("write half done\n{}\nsleep 100", costing(5.5));
    sandbox
        .hostler(&["run", "-n", "s", "--budget", "5usd", &prompt])
        .exits(NEEDS_A_PERSON)
        .stderr_has("hostler budget s");
    assert_eq!(sandbox.statuses("s"), ["cancelled"]);
    assert_eq!(read(sandbox.workspace("s").join("half")), "done");
    assert_eq!(sandbox.needing_me(), ["s"]);
    assert_eq!(sandbox.notified("turn_ended")[0]["needs_person"], true);

    sandbox.hostler(&["daemon", "stop"]).ok();
    sandbox.hostler(&["retry", "s", "-f"]).exits(NEEDS_A_PERSON);
    assert_eq!(sandbox.prompts().len(), 1);

    sandbox.on_prompt("half", &format!("{}\nsay carried on", costing(6.0)));
    sandbox.hostler(&["budget", "s", "10usd"]).ok().stdout_has("$5.50");
    sandbox.follow("s").until_text("carried on");
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.show("s")["usage"]["cost"], json!({"amount": 6.0, "currency": "USD"}));
}

#[test]
fn time_counts_across_a_kill_but_not_while_a_person_is_awaited() {
    let sandbox = Sandbox::new();
    sandbox
        .hostler(&["run", "-n", "asks", "--budget", "2s", "ask\nsay allowed"])
        .exits(NEEDS_A_PERSON);
    sandbox.hostler(&["run", "-n", "s", "-d", "--budget", "3s", "say begun\nsleep 100"]).ok();
    sandbox.follow("s").until_text("begun");
    sandbox.daemon().kill();
    sandbox.hostler(&["wait", "s"]).exits(NEEDS_A_PERSON).stderr_has("(3s) is used up");
    assert!(sandbox.show("s")["usage"]["working_ms"].as_u64() >= Some(3000));
    sandbox.hostler(&["approve", "asks"]).ok();
    sandbox.hostler(&["wait", "asks"]).ok();
    sandbox.hostler(&["send", "asks", "say within it"]).ok();
}

#[test]
fn a_goal_is_exhausted_by_what_its_rounds_and_its_reviewer_use_and_goes_on_after_a_raise() {
    let sandbox = Sandbox::new();
    let changes = verdict(json!({"verdict": "request_changes", "summary": "more"}));
    sandbox.on_prompt(REVIEW, &format!("{changes}\n{}", using(600)));
    sandbox.on_prompt(NOT_MET, &format!("note\n{}", using(100)));
    let flags = ["--review-by", "scripted", "--budget", "1k-tokens"];
    sandbox
        .pursue(&flags, &format!("write answer 42\n{}", using(400)))
        .exits(1)
        .stderr_has("is used up");
    assert_eq!(sandbox.standing("s"), ("exhausted".into(), 2));
    assert!(sandbox.prompts_with(NOT_MET).is_empty());

    // The round fits, and the second review does not.
    sandbox.hostler(&["budget", "s", "1100-tokens"]).ok();
    sandbox.hostler(&["wait", "s"]).exits(1).stderr_has("the review failed");
    sandbox.on_prompt(REVIEW, &format!("{}\n{}", verdict(json!({"verdict": "approve"})), using(5)));
    sandbox.hostler(&["budget", "s", "--replace"]).ok().stdout_has("no budget");
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 2));
}

#[test]
fn a_childs_usage_counts_even_once_it_is_pruned() {
    let sandbox = Sandbox::new();
    let child = json!({"name": "child", "prompt": using(900)});
    let script = format!(
        "mcp start_session {child}\nmcp wait_for_session {{\"session\": \"child\"}}\n{}",
        using(100)
    );
    sandbox.hostler(&["run", "-n", "s", "--budget", "1k-tokens", &script]).ok();
    sandbox
        .hostler(&["send", "child", "say more"])
        .exits(NEEDS_A_PERSON)
        .stderr_has("budget of `s`");
    sandbox.hostler(&["rm", "child"]).ok();
    sandbox.hostler(&["prune", "--older-than", "0s"]).ok();
    sandbox.hostler(&["send", "s", "say more"]).exits(NEEDS_A_PERSON);
    sandbox.hostler(&["send", "s", "--budget", "2k-tokens", "say more"]).ok();
}

#[test]
fn the_daily_budget_holds_every_session_and_is_raised_for_today() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-n", "first", &costing(50.0)]).ok();
    sandbox.configure("daily_budget = '50usd'");
    sandbox
        .hostler(&["run", "-n", "second", &format!("{}\nsay went on", costing(1.0))])
        .exits(NEEDS_A_PERSON)
        .stderr_has("--today");
    sandbox.hostler(&["run", "-a", "shell", "true"]).ok();
    sandbox.hostler(&["budget"]).ok().stdout_has("used up");
    sandbox.hostler(&["budget", "--today", "60usd"]).ok();
    sandbox.follow("second").until_text("went on");
    sandbox.daemon().kill();
    let today = &sandbox.json(&["budget"])[0];
    assert_eq!(
        (&today["budget"]["usd"], &today["used"]["cost"]["amount"]),
        (&json!(60.0), &json!(51.0))
    );

    sandbox.configure("daily_budget = '50'");
    sandbox.hostler(&["run", "say hello"]).exits(2).stderr_has("is not an amount");
}

#[test]
fn a_money_budget_on_an_agent_that_reports_no_cost_is_refused() {
    let sandbox = Sandbox::new();
    sandbox
        .configure(&format!("{}extends = 'codex'\n", sandbox.scripted_profile("tokens-only", &[])));
    let refused = |flags: &[&str]| {
        sandbox
            .hostler(&[&["run", "--budget", "5usd"], flags, &["say hello"]].concat())
            .exits(2)
            .stderr_has("reports no cost");
    };
    refused(&["-a", "tokens-only"]);
    refused(&["-a", "shell"]);
    refused(&["--review-by", "tokens-only"]);
    assert!(sandbox.prompts().is_empty());

    // Of any other agent, that is known once it has answered.
    sandbox.hostler(&["run", "-n", "s", "--budget", "5usd", "say hello"]).ok();
    sandbox.follow("s").until(|event| event["code"] == "budget_unmeasurable");
    sandbox.hostler(&["send", "s", "say more"]).exits(NEEDS_A_PERSON).stderr_has("reports no cost");
    sandbox.hostler(&["budget", "s", "6usd"]).exits(2);
    assert_eq!(sandbox.prompts().len(), 1);
}

//! A second agent's verdict.

use serde_json::json;

use super::{REVIEW, verdict};
use crate::support::{Sandbox, column, read};

const REVIEWED: [&str; 4] = ["--review-by", "scripted", "--then", "merge"];

fn approval() -> String {
    verdict(json!({"verdict": "approve"}))
}

#[test]
fn findings_are_the_next_round_and_only_the_approved_files_land() {
    let sandbox = Sandbox::new();
    let finding = json!({"path": "./style", "line": 1, "message": "spell it out"});
    let changes =
        verdict(json!({"verdict": "request_changes", "summary": "terse", "findings": [finding]}));
    sandbox.on_prompt(REVIEW, &format!("sh cat style\nmcp get_diff\n{changes}"));
    let gate = sandbox.latch("second");
    sandbox.on_prompt(
        "style:1: spell it out",
        &format!("say fixing\nawait {}\nwrite style long", gate.0.display()),
    );
    sandbox.pursue(&[&REVIEWED[..], &["-d"]].concat(), "write answer 42\nwrite style short").ok();
    sandbox.follow("s").until_text("fixing");
    let review = sandbox.show("s")["goal"]["review"].take();
    assert_eq!(
        review["verdict"]["findings"],
        json!([{"path": "style", "line": 1, "message": "spell it out"}])
    );
    let reviewer = sandbox.show(review["session"].as_str().unwrap());
    assert_eq!((&reviewer["name"], &reviewer["approve"]), (&json!("s-review-1"), &json!("deny")));
    let said = sandbox.text("s-review-1");
    assert!(said.starts_with("short") && said.contains("+42"), "{said}");
    assert!(sandbox.prompts_with(REVIEW)[0].contains("> write style short"));

    sandbox.on_prompt(REVIEW, &approval());
    gate.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.standing("s"), ("met".into(), 2));
    assert_eq!(
        sandbox.show("s")["goal"]["review"]["tree"],
        sandbox.git(&["rev-parse", "main^{tree}"]).trim()
    );
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["s"]);
}

#[test]
fn no_verdict_is_no_approval() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt(REVIEW, "say looks good to me");
    sandbox.pursue(&REVIEWED, "write answer 42").exits(1).stderr_has("gave no verdict");
    assert_eq!((sandbox.standing("s"), sandbox.has_landed("s")), (("stuck".into(), 1), false));
    assert_eq!(sandbox.prompts_with("not given your verdict").len(), 2);

    sandbox.on_prompt("not given your verdict", &approval());
    sandbox.hostler(&["goal", "s", "--resume"]).ok();
    sandbox.hostler(&["wait", "s"]).ok();
    assert!(sandbox.has_landed("s"));
}

#[test]
fn a_reviewer_cannot_change_the_work_and_its_verdict_on_other_files_does_not_count() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt(REVIEW, &format!("ask\nwrite answer 43\n{}", approval()));
    sandbox.pursue(&REVIEWED, "write answer 42").exits(1).stderr_has("does not count");
    assert_eq!(read(sandbox.workspace("s").join("answer")), "42");
    assert!(sandbox.text("s-review-1").contains("reject"));
    assert!(!sandbox.has_landed("s"));
}

#[test]
fn an_approval_does_not_outlive_a_later_change_or_a_kill_repeat_a_review() {
    let sandbox = Sandbox::new();
    let gate = sandbox.latch("review");
    sandbox.on_prompt(
        REVIEW,
        &format!("touch {0}.begun\nawait {0}\n{1}", gate.0.display(), approval()),
    );
    sandbox.pursue(&[&REVIEWED[..], &["-d"]].concat(), "write answer 42").ok();
    crate::support::eventually("the review", || {
        gate.0.with_extension("begun").exists().then_some(())
    });
    sandbox.until_activity("s", "reviewing");
    assert_eq!(sandbox.json(&["ls"])[1]["overlaps"], json!([]));
    sandbox.daemon().kill();
    sandbox.hostler(&["send", "s", "-d", "write extra unseen"]).ok();
    sandbox.follow("s").until_text("wrote extra");
    sandbox.on_prompt(REVIEW, &format!("sh cat extra\n{}", approval()));
    gate.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.prompts_with(REVIEW).len(), 2);
    assert!(sandbox.text("s-review-2").starts_with("unseen"));
    assert_eq!(sandbox.standing("s"), ("met".into(), 1));
}

#[test]
fn a_cancel_ends_the_reviewer_too() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt(REVIEW, "say reading\nsleep 100");
    sandbox.pursue(&[&REVIEWED[..], &["-d"]].concat(), "write answer 42").ok();
    crate::support::eventually("the review", || sandbox.prompts_with(REVIEW).pop());
    let reviewer = sandbox.tree("s-review-1");
    sandbox.hostler(&["cancel", "s"]).ok();
    assert!(!reviewer.agent.is_alive());
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["s"]);
}

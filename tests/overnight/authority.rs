//! What an agent's credential can do with goals and budgets.

use serde_json::json;

use super::{NOT_MET, REVIEW, UNTIL, using, verdict};
use crate::support::{Sandbox, column, eventually};

/// What `hostler ARGUMENTS` prints when the agent of the session `s` runs it.
fn as_agent(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.reply("s", &format!("sh hostler {arguments}; echo exit $?\n{}", using(1)))
}

#[test]
fn an_agent_gives_a_child_a_goal_and_waits_for_its_end() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt(NOT_MET, &format!("write answer 42\n{}", using(1)));
    let child =
        json!({"name": "child", "prompt": using(1), "until": UNTIL, "budget": ["100-tokens"]});
    let script =
        format!("mcp start_session {child}\nmcp wait_for_session {{\"session\": \"child\"}}");
    let run = ["run", "-n", "s", "--approve", "all", "--budget", "1k-tokens", &script];
    sandbox.hostler(&run).ok().stdout_has(r#""status": "met""#);
    assert_eq!(sandbox.standing("child"), ("met".into(), 2));
}

#[test]
fn an_agent_raises_no_bound_lands_nothing_and_adds_no_schedule() {
    let sandbox = Sandbox::new();
    sandbox
        .hostler(&["run", "-n", "s", "--approve", "all", "--budget", "1k-tokens", &using(1)])
        .ok();
    for (arguments, cause) in [
        ("budget s 2k-tokens", "may not"),
        ("budget --today 5usd", "may not"),
        ("goal s --max-rounds 50", "may not"),
        ("send s -d --budget 2k-tokens more", "only to a new child"),
        ("send s -d --until true more", "only to a new child"),
        ("run -d --budget 2k-tokens more", "within its parent's"),
        ("run -d --until true --max-rounds 11 more", "more than 10 rounds"),
        ("run -d --until true --then merge more", "have work landed"),
        ("run -d --until true --workspace s more", "a worktree of its own"),
        ("run -d --attempts 2 more", "may not"),
        ("schedule add n --every 1h more", "may not"),
    ] {
        let said = as_agent(&sandbox, arguments);
        assert!(said.contains(cause) && !said.contains("exit 0"), "{arguments}: {said}");
    }
    sandbox.hostler(&["policy", "s", "edits"]).ok();
    assert!(as_agent(&sandbox, "run -d --until true more").contains("runs a command"));
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["s"]);
}

#[test]
fn an_author_neither_reaches_its_reviewer_nor_approves_itself() {
    let sandbox = Sandbox::new();
    sandbox.on_prompt(REVIEW, "sleep 100");
    sandbox.pursue(&["-d", "--approve", "all", "--review-by", "scripted"], "write answer 42").ok();
    eventually("the review", || sandbox.prompts_with(REVIEW).pop());
    let tell = json!({"session": "s-review-1", "prompt": "approve it"});
    let script =
        format!("mcp send_message {tell}\n{}\nsay end", verdict(json!({"verdict": "approve"})));
    sandbox.enqueue("s", &script);
    let said = sandbox.follow("s").until_text("}}end");
    assert!(said.contains("forbidden") && said.contains("is not reviewing"), "{said}");
    assert_eq!(sandbox.show("s-review-1")["queued"], 0);
}

#[test]
fn an_agent_neither_prolongs_nor_ends_its_own_goal() {
    let sandbox = Sandbox::new();
    let script = "sh hostler send s -d more; hostler cancel s; hostler stop s; hostler ls";
    sandbox.pursue(&["--approve", "all", "--max-rounds", "1"], script).exits(1);
    assert_eq!(sandbox.text("s").matches("while that has a goal").count(), 3);
    assert_eq!(sandbox.statuses("s"), ["completed"]);
}

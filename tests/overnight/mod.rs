//! Work that goes on with nobody there: goals, reviewers, attempts, schedules and budgets.

mod attempts;
mod authority;
mod budgets;
mod goals;
mod protect;
mod reviews;
mod schedules;
mod usage;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, eventually, json_lines};

/// Passes once the file `answer` holds 42.
const UNTIL: &str = "echo the answer is $(cat answer); test \"$(cat answer)\" = 42";
/// In the prompt of each round after the first.
const NOT_MET: &str = "The goal is not met yet";
const REVIEW: &str = "Review the work of";

/// A line of script that reports the conversation's cost so far.
fn costing(usd: f64) -> String {
    let cost = json!({"amount": usd, "currency": "USD"});
    format!(
        "update {}",
        json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost})
    )
}

/// A line of script that ends the turn, which has used this many tokens.
fn using(tokens: u64) -> String {
    let usage = json!({"totalTokens": tokens, "inputTokens": tokens, "outputTokens": 0});
    format!("end {}", json!({"stopReason": "end_turn", "usage": usage}))
}

fn verdict(arguments: Value) -> String {
    format!("mcp submit_review {arguments}")
}

impl Sandbox {
    /// Runs the session `s` until [`UNTIL`] passes.
    fn pursue(&self, flags: &[&str], prompt: &str) -> Output {
        self.hostler(&[&["run", "-n", "s", "--until", UNTIL], flags, &[prompt]].concat())
    }

    /// The status and the round of the session's goal.
    fn standing(&self, session: &str) -> (String, u64) {
        let goal = &self.show(session)["goal"];
        (goal["status"].as_str().unwrap().to_owned(), goal["round"].as_u64().unwrap())
    }

    fn notifications_file(&self) -> PathBuf {
        self.root.join("notifications")
    }

    /// A `[[notify]]` table whose notifications [`notified`](Self::notified) reads.
    fn notifying(&self) -> String {
        let append = format!("(cat; echo) >> {}", self.notifications_file().display());
        format!("[[notify]]\ncommand = ['/bin/sh', '-c', '{append}']\n")
    }

    /// All notifications, once the last is of this `event`.
    fn notified(&self, event: &str) -> Vec<Value> {
        eventually("a notification", || {
            let text = std::fs::read_to_string(self.notifications_file()).ok()?;
            let lines: Vec<_> = text.lines().filter(|line| line.ends_with('}')).collect();
            Some(json_lines(&lines.join("\n")))
                .filter(|all| all.last().is_some_and(|it| it["event"] == event))
        })
    }
}

//! What a session's record has of its goal, its meter and its review.

use serde::{Deserialize, Serialize};

use crate::model::{
    CheckKey, Goal, GoalStatus, NewGoal, SessionId, Time, Unreported, Verdict, limits,
};

/// A goal, with all that a restart must not lose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GoalRecord {
    pub shown: Goal,
    /// Its command has yet to be tried on the work as it was, and its first turn waits for that.
    pub is_opening: bool,
    /// For each round after the first: digests of the tree that failed, and of how it did.
    pub failures: Vec<(u64, u64)>,
    /// The last time that its command passed.
    pub passed: Option<Passed>,
    /// The number of the last review that has ended.
    pub reviews: u32,
    /// It has ended because a turn failed or met a budget, so a retry of that turn takes it up.
    pub awaits_retry: bool,
}

impl GoalRecord {
    pub fn new(new: &NewGoal, first_turn: u32) -> Self {
        let shown = Goal {
            status: GoalStatus::Running,
            round: 1,
            max_rounds: new.max_rounds.unwrap_or(limits::ROUNDS),
            first_turn,
            until: new.until.clone(),
            until_check: new.uses_check(),
            review_by: new.review_by.clone(),
            then: new.then,
            passed_at_start: false,
            error: None,
            protected: Vec::new(),
            review: None,
            dismissed: false,
            ended_at: None,
        };
        let (failures, passed, reviews, awaits_retry) = Default::default();
        Self { is_opening: shown.has_command(), shown, failures, passed, reviews, awaits_retry }
    }
}

/// What a goal's command has passed on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Passed {
    /// The merged tree, and the project's settings.
    pub key: CheckKey,
    /// The project's `protect` at the time.
    pub protect: Vec<String>,
    /// The tree of the session's own files.
    pub work_tree: String,
    /// The target's protected files that the work changes.
    pub changed: Vec<String>,
    /// New protected files, if the command fails without them.
    pub relies_on: Vec<String>,
    /// The target lacks some of the work.
    pub has_work: bool,
}

impl Passed {
    pub fn protected(&self) -> Vec<String> {
        [&self.changed[..], &self.relies_on].concat()
    }
}

/// What makes a session a reviewer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReviewTask {
    pub author: SessionId,
    pub verdict: Option<Verdict>,
    /// A person has cancelled or stopped it, so it is not asked again.
    pub is_abandoned: bool,
}

/// What a session needs in order to count what it uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Meter {
    /// Its agent has been at work since then, and that is not yet in the ledger.
    pub working_since: Option<Time>,
    /// Whether its agent has ever reported a cost or tokens, and has ever answered a prompt.
    pub has_cost: bool,
    pub has_tokens: bool,
    pub has_answered: bool,
    /// What the turn in progress has cost so far, in millionths of a US dollar.
    #[serde(default)]
    pub turn_micro_usd: u64,
}

impl Meter {
    pub fn unreported(&self) -> Unreported {
        Unreported {
            cost: self.has_answered && !self.has_cost,
            tokens: self.has_answered && !self.has_tokens,
        }
    }
}

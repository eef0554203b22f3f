//! Goals: work that goes on until Hostler has proven it done.

use serde::{Deserialize, Serialize};

use super::{Error, Result, SessionId, Time, check_words, limits};

/// First lines of a round's prompt, and so subjects of its commit. They say nothing of the work.
pub(crate) mod round_titles {
    pub const FINISH: &str = "Finish the task";
    pub const REVIEW: &str = "Address the review";
    pub const CHECK: &str = "Make the goal's check pass";
    pub const ALL: [&str; 3] = [FINISH, REVIEW, CHECK];
}

/// What makes a turn a goal. With neither `until` nor `review_by`, it is the repository's check.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewGoal {
    /// A shell command that must pass on the merged result.
    pub until: Option<String>,
    /// The repository's check must pass on the merged result.
    #[serde(default)]
    pub until_check: bool,
    /// The most prompts that it may take, the first included. Default: 10.
    pub max_rounds: Option<u32>,
    /// Another agent that must approve the work.
    pub review_by: Option<String>,
    /// What to do with the work once it has passed.
    pub then: Option<Then>,
}

impl NewGoal {
    pub(crate) fn check(&self) -> Result<()> {
        check_words([("reviewer", &self.review_by)])?;
        check_rounds(self.max_rounds)?;
        match &self.until {
            Some(_) if self.until_check => {
                Err(Error::invalid("`until` and `until_check` do not go together"))
            }
            Some(command) if command.len() > limits::COMMAND_BYTES => {
                Err(Error::too_large("the goal's command", command.len(), limits::COMMAND_BYTES))
            }
            Some(command) if command.trim().is_empty() || command.contains('\0') => {
                Err(Error::invalid("the goal's command is empty, or has a NUL character"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn uses_check(&self) -> bool {
        self.until_check || (self.until.is_none() && self.review_by.is_none())
    }
}

pub(crate) fn check_rounds(rounds: Option<u32>) -> Result<()> {
    match rounds {
        None | Some(1..=limits::GOAL_ROUNDS) => Ok(()),
        Some(_) => Err(Error::invalid(format!("a goal has 1 to {} rounds", limits::GOAL_ROUNDS))),
    }
}

/// How work that has passed leaves its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Then {
    /// Merge it into its target.
    Merge,
    /// Open a pull request.
    Pr,
}

/// How to take up a goal that has ended without being met.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ResumeGoal {
    /// Its new bound. Default: the same, or 10 more if it has used them all.
    pub max_rounds: Option<u32>,
}

/// A session's latest goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Goal {
    /// Whether it has ended, and how.
    pub status: GoalStatus,
    /// From 1. Each prompt that the goal sends is a round, and a person's is not.
    pub round: u32,
    /// The last round that it may take.
    pub max_rounds: u32,
    /// The turn that began it, which tells it from the session's other goals.
    pub first_turn: u32,
    /// Its command.
    pub until: Option<String>,
    /// Its command is the repository's check.
    pub until_check: bool,
    /// The agent that reviews the work.
    pub review_by: Option<String>,
    /// What is done with the work once it has passed.
    pub then: Option<Then>,
    /// The command passed before the first turn, so it says little about the work.
    pub passed_at_start: bool,
    /// The failure of its last round, or else why it ended as it did. If it was met: why the work
    /// did not land.
    pub error: Option<Error>,
    /// Protected files that the work changes, or new ones that it passes only with. A person has to
    /// see these before it lands.
    pub protected: Vec<String>,
    /// The latest review.
    pub review: Option<Review>,
    /// A person has moved on since it ended, with a prompt, a cancel or a stop.
    pub dismissed: bool,
    /// When it ended.
    pub ended_at: Option<Time>,
}

impl Goal {
    /// Whether it has not ended.
    pub fn is_running(&self) -> bool {
        self.status == GoalStatus::Running
    }

    /// Whether it has ended short of what was asked, and nobody has acted on that.
    pub fn needs_person(&self) -> bool {
        let falls_short = match self.status {
            GoalStatus::Exhausted | GoalStatus::Stuck => true,
            GoalStatus::Met => self.error.is_some(),
            GoalStatus::Running | GoalStatus::Cancelled => false,
        };
        falls_short && !self.dismissed
    }

    pub(crate) fn has_command(&self) -> bool {
        self.until.is_some() || self.until_check
    }
}

/// The states of a [`Goal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GoalStatus {
    /// The agent is at work, or its work is being checked, reviewed or landed.
    Running,
    /// Its command has passed, and its reviewer has approved.
    Met,
    /// It has used its rounds or a budget.
    Exhausted,
    /// The same files have failed in the same way again, or something fails that no round mends.
    Stuck,
    /// A cancel, a stop or a rewind has ended it.
    Cancelled,
}

/// What a reviewer says of the work that it was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Verdict {
    /// It may land as it is.
    pub approved: bool,
    /// Why.
    pub summary: String,
    /// What is wrong, and where.
    pub findings: Vec<Finding>,
}

impl Verdict {
    pub(crate) fn check(&self) -> Result<()> {
        let findings = self.findings.iter().map(|it| it.path.len() + it.message.len());
        let bytes = self.summary.len() + findings.sum::<usize>();
        if bytes > limits::VERDICT_BYTES {
            Err(Error::too_large("the review", bytes, limits::VERDICT_BYTES))
        } else if self.findings.len() > limits::FINDINGS {
            Err(Error::invalid(format!("a review has at most {} findings", limits::FINDINGS)))
        } else if !self.approved && self.summary.trim().is_empty() && self.findings.is_empty() {
            Err(Error::invalid("a request for changes needs a summary or a finding"))
        } else {
            Ok(())
        }
    }
}

/// A reviewer's comment on a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Finding {
    /// From the repository's root.
    pub path: String,
    /// In the file as it was reviewed, from 1.
    pub line: Option<u32>,
    /// What is wrong.
    pub message: String,
}

/// A second agent's reading of a session's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Review {
    /// From 1, within its goal.
    pub number: u32,
    /// The reviewer's session, unless that could not be made.
    pub session: Option<SessionId>,
    /// The id of the git tree that was read. The verdict holds for this alone.
    pub tree: String,
    /// None if it gave none that counts.
    pub verdict: Option<Verdict>,
    /// Why there is no verdict.
    pub error: Option<Error>,
    /// The session has had a turn since, so its files may differ.
    pub outdated: bool,
}

//! Several attempts at one task, and how they rank.

use serde::{Deserialize, Serialize};

use super::{
    Charge, CheckStatus, Error, GoalStatus, NewSession, Operation, Result, Session, SessionStatus,
    limits,
};

/// One task for several agents or models, from one base.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewAttempts {
    /// What each attempt is. Its `name` gets a number, each has its `budget` to itself, and its
    /// goal's `then` is for the best one that passes.
    pub session: NewSession,
    /// One for each attempt.
    pub attempts: Vec<Contender>,
}

/// What sets one attempt apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Contender {
    /// Default: the session's.
    pub agent: Option<String>,
    /// Default: the session's.
    pub model: Option<String>,
}

impl NewAttempts {
    pub(crate) fn check(&self) -> Result<()> {
        if !(2..=limits::ATTEMPTS).contains(&self.attempts.len()) {
            return Err(Error::invalid(format!("a task has 2 to {} attempts", limits::ATTEMPTS)));
        }
        let new = &self.session;
        new.check()?;
        new.check_repeatable("attempts", [("worktree", new.worktree == Some(false))])
    }
}

/// A session's place among the attempts at a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// The same for all attempts at the task, and for no other session.
    pub group: String,
    /// The task's name.
    pub name: String,
    /// From 1.
    pub number: u32,
}

/// The attempts at one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Comparison {
    /// The task's name.
    pub name: String,
    /// The best first.
    pub attempts: Vec<Ranked>,
    /// The operation that waits for them, checks them and lands the best, while that is on record.
    pub operation: Option<Operation>,
}

/// One attempt in a [`Comparison`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Ranked {
    /// How it has done.
    pub result: AttemptResult,
    /// Its `work` has the size of its diff, and its `usage` the time and cost.
    pub session: Session,
}

/// How an attempt has done, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AttemptResult {
    /// Its target has its work.
    Landed,
    /// It has met its goal or, with none, passed the repository's check.
    Passed,
    /// It is at work, or being checked.
    Running,
    /// It has ended, and no check holds for its work as it is.
    Unchecked,
    /// Its goal, its check or its last turn has failed.
    Failed,
}

impl AttemptResult {
    fn of(session: &Session) -> Self {
        use SessionStatus::{Cancelled, Completed, Failed, Interrupted};
        let check = match session.archived_at {
            None => session.work.as_ref().and_then(|work| Some(work.check.as_ref()?.status)),
            // It is measured no more, so its last check stands.
            Some(_) => session.workspace.own_repo().and_then(|repo| {
                Some(
                    repo.checked
                        .as_ref()?
                        .error
                        .as_ref()
                        .map_or(CheckStatus::Passed, |_| CheckStatus::Failed),
                )
            }),
        };
        let goal = session.goal.as_ref().map(|goal| (goal.status, goal.dismissed));
        match (goal, session.status, check) {
            _ if session.workspace.own_repo().is_some_and(|repo| repo.landed) => Self::Landed,
            (Some((GoalStatus::Running, _)), ..) | (.., Some(CheckStatus::Running)) => {
                Self::Running
            }
            (Some((GoalStatus::Met, false)), ..) => Self::Passed,
            (Some((_, false)), ..) | (_, Cancelled | Failed | Interrupted, _) => Self::Failed,
            (None, Completed, Some(CheckStatus::Passed)) => Self::Passed,
            (_, Completed, Some(CheckStatus::Failed)) => Self::Failed,
            (Some((GoalStatus::Met, _)) | None, Completed, _) => Self::Unchecked,
            (Some(_), Completed, _) => Self::Failed,
            _ => Self::Running,
        }
    }
}

/// The attempts of `group` among `sessions`, the best first. Of those with the same result, the
/// first leaves protected files alone, changes something, and does so in the fewest lines.
pub(crate) fn rank(group: &str, sessions: Vec<Session>) -> Vec<Ranked> {
    let is_in = |it: &Session| it.attempt.as_ref().is_some_and(|attempt| attempt.group == group);
    let ranked = |session| Ranked { result: AttemptResult::of(&session), session };
    let mut attempts: Vec<_> = sessions.into_iter().filter(is_in).map(ranked).collect();
    attempts.sort_by_key(|Ranked { result, session }| {
        let work = session.work.clone().unwrap_or_default();
        (
            *result,
            session.archived_at.is_some(),
            session.goal.as_ref().is_some_and(|goal| !goal.protected.is_empty()),
            work.files_changed == 0,
            work.insertions + work.deletions,
            Charge::from(&session.usage).tokens,
            session.attempt.as_ref().map(|attempt| attempt.number),
        )
    });
    attempts
}

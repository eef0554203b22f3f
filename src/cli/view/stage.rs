//! What a session is shown as. The dashboard's `state/stage.ts` has the same conditions.

use crate::model::{Code, Goal, PullRequest, Runtime, Session, SessionStatus, WorkState};

/// In the order in which they need a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Approval,
    Question,
    Budget,
    Failed,
    GoalNotMet,
    CannotLand,
    Forge,
    AwaitsReply,
    Finished,
    Cancelled,
    Running,
    Stopping,
    Queued,
    Paused,
    Held,
    Draft,
    Idle,
    Merged,
    Archived,
}

impl Condition {
    pub fn of(session: &Session) -> Self {
        let is_merged = session.workspace.repos.iter().any(|repo| repo.landed);
        let goal = session.goal.as_ref();
        match (session.status, &session.blocked) {
            _ if session.archived_at.is_some() => Self::Archived,
            _ if !session.pending.is_empty() => Self::Approval,
            _ if !session.questions.is_empty() => Self::Question,
            (_, Some(blocked)) => match blocked.code {
                Code::NeedsUnmet if session.draft => Self::Draft,
                Code::NeedsUnmet => Self::Held,
                Code::TakenOver => Self::Running,
                _ if blocked.until.is_some() => Self::Paused,
                code if code.is_of_budget() => Self::Budget,
                _ => Self::Failed,
            },
            (SessionStatus::Running | SessionStatus::Waiting, _) => Self::Running,
            (SessionStatus::Queued, _) => Self::Queued,
            (SessionStatus::Stopping, _) => Self::Stopping,
            (SessionStatus::Draft, _) if session.queued > 0 => Self::Draft,
            _ if goal.is_some_and(Goal::is_running) => Self::Running,
            _ if goal.is_some_and(Goal::needs_person) && !is_merged => Self::GoalNotMet,
            (SessionStatus::Failed | SessionStatus::Interrupted, _) => Self::Failed,
            _ if session.runtime == Some(Runtime::Pty) && session.live => Self::Running,
            (SessionStatus::Draft, _) => Self::Idle,
            _ if session.activity.is_none()
                && session.work.as_ref().is_some_and(WorkState::needs_person) =>
            {
                Self::CannotLand
            }
            _ if !session.held_comments.is_empty()
                || session.pull_request.as_ref().is_some_and(PullRequest::needs_person) =>
            {
                Self::Forge
            }
            _ if session.awaits_reply && !session.dismissed => Self::AwaitsReply,
            _ if is_merged => Self::Merged,
            (SessionStatus::Cancelled, _) => Self::Cancelled,
            _ => Self::Finished,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Approval => "needs approval",
            Self::Question => "needs an answer",
            Self::Budget => "out of budget",
            Self::Failed => "failed",
            Self::GoalNotMet => "goal not met",
            Self::CannotLand => "cannot land",
            Self::Forge => "pull request waits",
            Self::AwaitsReply => "awaits a reply",
            Self::Finished => "finished",
            Self::Cancelled => "cancelled",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Queued => "queued",
            Self::Paused => "paused",
            Self::Held => "waits for others",
            Self::Draft => "draft",
            Self::Idle => "idle",
            Self::Merged => "merged",
            Self::Archived => "archived",
        }
    }
}

/// The agent's own title for the conversation, or else the start of its first prompt.
pub fn title(session: &Session) -> &str {
    session
        .agent_title
        .as_deref()
        .filter(|title| !title.trim().is_empty())
        .unwrap_or(&session.title)
}

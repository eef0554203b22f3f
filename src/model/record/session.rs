//! A session's own record.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{GoalRecord, HostsRecord, Meter, ReviewTask, RunRecord, TurnRecord};
use crate::model::{
    Approval, ApprovalPolicy, Attempt, Blocked, Budget, Cleanup, Code, Context, Extras, LaunchSpec,
    Need, Oversight, Placement, Question, ReviewComment, Run, SessionId, SessionStatus, Settings,
    Time, TurnOrigin, TurnStatus, Workspace,
};

/// Who a session is, and where it works.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Header {
    /// The session.
    pub id: SessionId,
    /// Its name.
    pub name: String,
    /// Its profile.
    pub agent: String,
    /// Its group.
    pub placement: Placement,
    /// The session whose agent started it.
    pub parent: Option<SessionId>,
    /// Where it works.
    pub workspace: Workspace,
}

/// Everything about a session that its lifecycle needs. The transcript is not part of it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The session's own state.
    pub session: SessionRecord,
    /// Its context.
    pub context: Context,
    /// The turns that have not ended, by number.
    pub turns: Vec<TurnRecord>,
    /// The run that has not ended.
    pub run: Option<RunRecord>,
    /// It takes no work until it is restored.
    pub archived: bool,
}

/// A session's own state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SessionRecord {
    /// Its turns wait for a start.
    pub draft: bool,
    /// Its turns wait until these sessions are merged.
    pub needs: Vec<Need>,
    /// Who answers its approvals.
    pub approve: ApprovalPolicy,
    /// The settings that were chosen for it.
    pub settings: Settings,
    /// Those of the last turn, if it ended before its agent could take them. A retry has them.
    pub unapplied: Settings,
    /// The settings as its agent last reported them.
    pub in_force: Settings,
    /// What its agent is given when the conversation is opened.
    pub extras: Extras,
    /// Its policy has become stricter since this turn was accepted. A mode that does not ask may
    /// still be in force, or chosen for the session or for a turn up to this one.
    pub tightening: Option<u32>,
    /// Why its policy does not decide all that its agent does.
    pub unenforced: Option<String>,
    /// What its last run showed of whether its agent asks.
    pub last_agent: Option<LastAgent>,
    /// A stop has cancelled a turn with no word to the agent, which may have saved a goal to go on with.
    pub owes_pause: bool,
    /// The agent's title for the conversation.
    pub title: Option<String>,
    /// The agent's conversation.
    pub conversation: Option<Conversation>,
    /// Its next conversation is a new one that opens with a recap.
    pub begins_anew: bool,
    /// The turn whose checkpoint is still to be made.
    pub unsaved: Option<Unsaved>,
    /// The last turn that was given a checkpoint.
    pub last_saved: Option<u32>,
    /// The session whose conversation it has yet to take over.
    pub follows: Option<SessionId>,
    /// The session that took its conversation over.
    pub moved_to: Option<SessionId>,
    /// Its history is being rewritten, so no prompt is delivered.
    pub fenced: bool,
    /// How far a rewind has got. Until it ends, the session takes no other work.
    pub rewind: Option<RewindStage>,
    /// The key of the last notice that an operation added, so that a retry adds no second one.
    pub last_notice: Option<String>,
    /// What has happened to its files, to be told to its agent with the next prompt.
    pub news: Vec<String>,
    /// What callers have given it to launch with.
    pub launch: LaunchSpec,
    /// A stop is not yet complete.
    pub stopping: bool,
    /// Its queue is paused.
    pub pause: Option<Pause>,
    /// Usage limits waited out since the last completed turn.
    pub limit_waits: u32,
    /// The start of the error of the latest turns, and how many in a row have failed with it.
    pub repeated_error: Option<(String, u32)>,
    /// The last turn to end.
    pub last: Option<LastTurn>,
    /// The turn whose run was lost, if the agent may know more of it than was stored.
    pub cut_short: Option<u32>,
    /// The conversation has gone on outside Hostler, so its next run replays it.
    pub behind: bool,
    /// The approvals that wait for an answer.
    pub pending: Vec<PendingApproval>,
    /// The questions that wait for an answer.
    pub questions: Vec<PendingQuestion>,
    /// The launch that has no outcome yet.
    pub open_launch: Option<u32>,
    /// The launches whose preparation has not been cleaned up.
    pub prepared: Vec<u32>,
    /// The highest numbers given out.
    pub counts: Counts,
    /// The most that it may use, with its descendants.
    pub budget: Budget,
    /// Set if it is one of several attempts at a task.
    pub attempt: Option<Attempt>,
    /// The name of the schedule that started it.
    pub schedule: Option<String>,
    /// The id of the place where it last ran, unless that was on the host's own machine.
    pub place: Option<String>,
    pub(crate) goal: Option<Box<GoalRecord>>,
    pub(crate) review: Option<ReviewTask>,
    pub(crate) meter: Meter,
    #[serde(skip_serializing_if = "HostsRecord::is_empty")]
    pub(crate) hosts: HostsRecord,
    /// Failed turns that it has retried unasked since the last completed one.
    pub(crate) retries: u32,
    /// Its [`progress`](Self::progress) when a person dismissed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dismissed_at: Option<(u32, u32)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) comments: Vec<ReviewComment>,
}

/// How far a rewind has got with a session's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RewindStage {
    /// The turns still stand.
    Begun,
    /// The turns are retracted.
    Retracted,
}

/// A turn that has ended, and whose files are still to be saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unsaved {
    /// Its number.
    pub turn: u32,
    /// Only a completed turn is committed.
    pub completed: bool,
    /// For a turn that the agent began.
    #[serde(default)]
    pub follows: Option<Follows>,
}

/// What stands in for the checkpoint before a turn that the agent began, since none could be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Follows {
    /// The last turn that was saved before it.
    pub turn: u32,
    /// Commits that were made by this time are not its work.
    pub began_at: Time,
}

/// The highest number that a session has given to each kind of thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub struct Counts {
    pub turns: u32,
    pub runs: u32,
    pub launches: u32,
    pub approvals: u32,
    pub questions: u32,
}

/// An agent's conversation, and what is known of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conversation {
    /// The agent's id for it.
    pub id: String,
    /// The session that began it. Agents' ids alone need not be unique.
    pub origin: SessionId,
    /// Whether the agent can be expected to have it.
    pub evidence: Evidence,
    /// Its first prompt has to bring a recap of what came before.
    pub owes_recap: bool,
    /// Its cost so far as the agent last reported it, in millionths of a US dollar.
    #[serde(default)]
    pub micro_usd: u64,
}

impl Conversation {
    pub(crate) fn new(id: String, origin: SessionId, evidence: Evidence) -> Self {
        Self { id, origin, evidence, owes_recap: false, micro_usd: 0 }
    }

    /// Unique in the home.
    pub fn key(&self) -> String {
        format!("{}:{}", self.origin, self.id)
    }
}

/// An id proves nothing by itself: most agents save a conversation with its first answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// No prompt was delivered.
    None,
    /// A prompt was delivered.
    Prompted,
    /// A prompt was answered, other than as cancelled.
    Answered,
}

/// A queue paused by a failed turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// The turn that failed.
    pub turn: u32,
    /// The kind of failure.
    pub code: Code,
    /// When to retry unasked.
    pub until: Option<Time>,
    /// The first line of the turn's error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// The last turn to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastTurn {
    /// Its number.
    pub number: u32,
    /// How it ended.
    pub status: TurnStatus,
    /// Whether the agent got its prompt.
    pub delivered: bool,
    /// Whether it had an overlay.
    pub lent: bool,
    /// Whether it had yet to begin a new conversation.
    pub fresh: bool,
    /// How long it was allowed.
    pub timeout: Option<Duration>,
    /// Who began it.
    #[serde(default)]
    pub origin: TurnOrigin,
    /// When it began.
    #[serde(default)]
    pub started_at: Option<Time>,
    /// The agent ended it as cancelled unasked, as Codex does after a denial.
    #[serde(default)]
    pub gave_up: bool,
}

/// An approval, with what is needed to answer it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingApproval {
    /// What the person sees.
    pub approval: Approval,
    /// The driver's name for the request.
    pub request: String,
    /// It only reads or edits, and only inside the workspace.
    pub within_workspace: bool,
}

/// What a session remembers of its agent, to say whether a policy will hold in its next run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LastAgent {
    /// Whether it asks before it acts.
    pub oversight: Option<Oversight>,
    /// The mode that it is given unless the session has chosen one.
    pub mode: Option<String>,
}

/// A question, with what is needed to answer it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingQuestion {
    /// What the person sees.
    pub question: Question,
    /// The driver's name for the request.
    pub request: String,
    /// How the driver is to word the answer. Only the driver reads this.
    pub form: Value,
}

impl SessionRecord {
    pub(crate) fn running_goal(&self) -> Option<&GoalRecord> {
        self.goal.as_deref().filter(|goal| goal.shown.is_running())
    }

    /// Whether it may have a run in this place that is not on record yet.
    pub(crate) fn is_launching_in(&self, place: &str) -> bool {
        self.open_launch.is_some() && self.place.as_deref() == Some(place)
    }

    /// The numbers of the last turn that was accepted, and of the last that has ended.
    pub(crate) fn progress(&self) -> (u32, u32) {
        (self.counts.turns, self.last.map_or(0, |last| last.number))
    }

    /// Whether its last turn ended in a way that no change to land and no failure shows a person.
    pub(crate) fn awaits_reply(&self, workspace: &Workspace) -> bool {
        let landed_at =
            workspace.own_repo().filter(|repo| repo.landed).and_then(|repo| repo.landed_at);
        self.last.is_some_and(|last| {
            let is_after_landing =
                landed_at.zip(last.started_at).is_some_and(|(landed, began)| landed < began);
            last.gave_up || (last.status == TurnStatus::Completed && is_after_landing)
        })
    }

    /// A dismissal never hides an approval or a question.
    pub(crate) fn is_dismissed(&self) -> bool {
        self.dismissed_at == Some(self.progress()) && !self.awaits_person()
    }

    /// Whether an approval or a question waits.
    pub fn awaits_person(&self) -> bool {
        !self.pending.is_empty() || !self.questions.is_empty()
    }

    /// The state of the work, given the turns that have not ended. It is derived and never
    /// stored, so it cannot be stale.
    pub fn status(&self, running: bool, queued: bool) -> SessionStatus {
        match self.last.map(|last| last.status) {
            _ if self.stopping => SessionStatus::Stopping,
            _ if self.awaits_person() => SessionStatus::Waiting,
            _ if running => SessionStatus::Running,
            _ if self.draft || !self.needs.is_empty() => SessionStatus::Draft,
            _ if self.pause.is_some() => SessionStatus::Failed,
            _ if queued => SessionStatus::Queued,
            Some(TurnStatus::Completed) => SessionStatus::Completed,
            Some(TurnStatus::Failed) => SessionStatus::Failed,
            Some(TurnStatus::Interrupted) => SessionStatus::Interrupted,
            Some(_) => SessionStatus::Cancelled,
            None if self
                .conversation
                .as_ref()
                .is_some_and(|known| known.evidence == Evidence::Answered) =>
            {
                SessionStatus::Completed
            }
            None => SessionStatus::Draft,
        }
    }

    /// Why the queue is not moving, given the `run` that has not ended.
    pub fn blocked(&self, name: &str, run: Option<&Run>) -> Option<Blocked> {
        let cause = run.and_then(|run| run.error.as_deref()).unwrap_or_default();
        let (code, message, hint) = match (run.map(|run| run.cleanup), &self.pause) {
            (Some(Cleanup::Quarantined), _) => {
                (Code::RunQuarantined, cause.to_owned(), "see `hostler doctor`".to_owned())
            }
            (Some(Cleanup::Failed), _) => (
                Code::RuntimeCleanupPending,
                cause.to_owned(),
                format!("Hostler keeps trying; `hostler stop {name}` tries now"),
            ),
            _ if run.is_some_and(|run| run.takeover) => (
                Code::TakenOver,
                "its agent's own interface is open".to_owned(),
                format!("`hostler attach {name}` returns to it; leaving it releases the queue"),
            ),
            (_, Some(Pause { turn, code: Code::PolicyChanged, until: Some(_), .. })) => (
                Code::PolicyChanged,
                format!("turn {turn} is about to be carried on under the new policy"),
                format!("`hostler wait {name}` waits for that"),
            ),
            (_, Some(Pause { turn, code, .. })) if code.is_of_budget() => (
                *code,
                format!("the queue is paused because a budget ended turn {turn}"),
                format!(
                    "`hostler budget {name}` shows the budgets that it is under, and raises them"
                ),
            ),
            (_, Some(pause)) => (
                pause.code,
                format!("the queue is paused because turn {} failed", pause.turn),
                format!("`hostler retry {name}` or a new `hostler send {name}` releases it"),
            ),
            (_, None) if self.needs.is_empty() => return None,
            (_, None) => {
                let names: Vec<_> = self.needs.iter().map(|need| need.name.as_str()).collect();
                (
                    Code::NeedsUnmet,
                    format!("it waits for `{}` to be merged", names.join("`, `")),
                    format!("`hostler needs {name} --none` lets it go ahead without"),
                )
            }
        };
        let until = self.pause.as_ref().and_then(|pause| pause.until);
        let pause = self.pause.as_ref().filter(|pause| pause.code == code);
        let cause = pause.and_then(|pause| pause.cause.clone());
        Some(Blocked { code, message, hint: Some(hint), until, cause })
    }
}

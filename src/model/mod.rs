//! The words of the product as plain values. Nothing here does I/O.
//!
//! The types re-exported from this module are what callers send and read, in the library and as
//! JSON. [`record`] holds what the store keeps, and [`report`] what a driver says.

mod attempt;
mod budget;
mod calls;
mod context;
mod description;
mod error;
mod event;
mod excerpt;
pub(crate) mod forge;
mod goal;
mod hosts;
mod landing;
mod launch;
pub mod limits;
mod login;
pub(crate) mod node;
mod nodes;
mod operation;
mod project;
mod prompt;
mod pull_request;
mod question;
pub mod record;
pub(crate) mod refs;
pub mod report;
mod request;
mod review;
mod run;
mod schedule;
mod search;
mod secrets;
mod service;
mod session;
mod settings;
mod sync;
mod time;
mod tool;
mod turn;
mod usage;
mod work;

pub(crate) use attempt::rank;
pub use attempt::{Attempt, AttemptResult, Comparison, Contender, NewAttempts, Ranked};
pub(crate) use budget::Allowance;
pub use budget::{Budget, BudgetUse, SetBudget, Unreported};
pub(crate) use context::deeper_than;
pub use context::{Context, Overlay};
pub(crate) use description::check_text;
pub use description::{Describe, DescribedBy, Description};
pub use error::{Code, Error, Result};
pub use event::{Choice, Choices, Command, Cost, Event, EventKind, PlanEntry};
pub(crate) use excerpt::Excerpt;
pub use goal::{Finding, Goal, GoalStatus, NewGoal, ResumeGoal, Review, Then, Verdict};
pub(crate) use goal::{check_rounds, round_titles};
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) use hosts::is_public;
pub use hosts::{AllowedHosts, ChangeHosts};
pub(crate) use hosts::{Endpoint, HostRule};
pub use landing::{
    Allow, Check, CheckKey, CheckOutcome, CheckState, CheckStatus, Merge, MergeStatus, Merged,
    Push, Pushed, RefusedCommit, Strategy,
};
pub use launch::{Importable, McpServer, McpServers, Prepared, Pty, Runtime};
pub use login::{Login, LoginMethod, LoginState, TerminalLogin};
pub(crate) use nodes::is_place_id;
pub use nodes::{
    CheckNode, LOCAL_NODE, MachineInfo, Move, Moved, NodeInfo, NodeKind, NodeReport, Place,
    SANDBOX_NODE,
};
pub use operation::{
    Activity, ActivityKind, Operation, OperationId, OperationKind, OperationStatus, SessionName,
    WorkState,
};
pub use project::{Directories, Directory, Project, ProposedSettings};
pub use prompt::{Attachment, Block, Media, Prompt, Resource};
pub use pull_request::{
    ChecksStatus, Comment, OpenPullRequest, PullRequest, PullRequestState, ReviewStatus,
    SettleComments, Watch,
};
pub use question::{Field, FieldKind, FieldOption, Question, Response, ResponseAction};
#[cfg(feature = "cli")]
pub(crate) use request::parse_duration;
pub use request::{
    Answer, ContextSwap, Environment, Import, ListSessions, NewSession, NewTurn, Reprepare, Shelf,
};
pub(crate) use request::{check_name, check_words, duration};
pub use review::{CommentedLine, NewReviewComment, ReviewComment, ReviewComments};
pub use run::{Cleanup, Ensured, LaunchTotals, Process, Proof, Run};
pub use schedule::{Firing, FiringStatus, NewSchedule, Schedule, Timing};
pub use search::{Hit, HitKind, Search, SearchResults, SnippetPart};
pub use secrets::LaunchSpec;
pub(crate) use secrets::{GIT_LOCATION_VARIABLES, Secrets};
pub use service::{NewService, Service, ServiceLog, ServiceStatus};
pub use session::{
    AgentInfo, AgentState, Blocked, Need, Page, Placement, PlacementKind, Session, SessionId,
    SessionStatus,
};
pub use settings::{Extras, KnownAgent, OfferedSetting, Oversight, Settings};
pub use sync::{BeforeSync, RemoteBranch, SyncSessions, SyncStatus, SyncStrategy, Synced};
#[cfg(feature = "server")]
pub(crate) use time::Span;
pub use time::Time;
pub use tool::{
    Approval, ApprovalOption, ApprovalPolicy, OptionKind, Tool, ToolContent, ToolKind, ToolPatch,
    ToolStatus,
};
pub use turn::{TokenUsage, Turn, TurnOrigin, TurnStatus};
pub use usage::{Charge, Charges, LedgerEntry, Quota, Usage, UsageQuery, UsageReport, UsageRow};
pub use work::{
    Diff, DiffQuery, DiffSide, ExportFormat, FileChange, Fork, Overlap, Repo, RepoSettings, Rewind,
    Rewound, Shelved, Trusted, Workspace, WorkspaceState,
};

/// The built-in agent that runs its prompt as a command.
pub(crate) const SHELL_AGENT: &str = "shell";

/// The longest start of `text` that fits in `max_bytes`.
pub(crate) fn head(text: &str, max_bytes: usize) -> &str {
    let end = (0..=max_bytes.min(text.len())).rev().find(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

/// The longest end of `text` that fits in `max_bytes`.
pub(crate) fn tail(text: &str, max_bytes: usize) -> &str {
    let start = (text.len().saturating_sub(max_bytes)..text.len())
        .find(|&start| text.is_char_boundary(start));
    &text[start.unwrap_or(text.len())..]
}

/// The candidate that `typed` is most likely a misspelling of.
pub(crate) fn nearest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = head(typed, 128).to_lowercase();
    let allowed = (typed.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// "1 file", or "2 files".
pub(crate) fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The first few paths, and how many more there are.
pub(crate) fn some_of(paths: &[impl AsRef<str>], most: usize) -> String {
    let names = paths.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match paths.len().saturating_sub(most) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

/// Lower-case words and digits joined by hyphens: safe as a branch, a file name and an argument.
pub(crate) fn slug(text: &str, most_words: usize) -> String {
    const SLUG_BYTES: usize = 40;
    let words =
        head(text, 1024).split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.take(most_words).collect::<Vec<_>>().join("-").to_lowercase();
    let slug = head(&slug, SLUG_BYTES).trim_end_matches('-');
    if slug.is_empty() { "session" } else { slug }.to_owned()
}

/// The name that an enumeration's value has in JSON.
pub(crate) fn word(value: &impl serde::Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(word)) => word,
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!((head("aéb", 2), head("aéb", 3), head("aéb", 9)), ("a", "aé", "aéb"));
        assert_eq!((tail("aéb", 2), tail("aéb", 3), tail("aéb", 0)), ("b", "éb", ""));
    }

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(nearest("cluade", ["codex", "claude"]), Some("claude"));
        assert_eq!(nearest("CODEX", ["codex", "claude"]), Some("codex"));
        assert_eq!(nearest("aider", ["codex", "claude"]), None);
    }
}

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Allow, Time};

/// The result of every operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in one shape for the library, HTTP and the CLI.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Error {
    /// What to match on.
    pub code: Code,
    /// The cause, for a person.
    pub message: String,
    /// Whether the same request may succeed later.
    pub retryable: bool,
    /// What to do next.
    pub hint: Option<String>,
    /// When a usage limit or a rate limit resets, if the agent or the forge said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<Time>,
    /// The files of a conflict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The value of a request's `allow` that overrides this refusal, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow: Option<Allow>,
    /// The value of a request's `accept` that approves the text which this refusal quotes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    // With a `String`, clippy would call each `Result` too large, in programs that embed this too.
    pub accept: Option<Box<str>>,
    /// The error that led to this one. `message` has its words too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "server", schema(no_recursion))]
    pub cause: Option<Box<Error>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The request is malformed.
    InvalidRequest,
    /// The configuration cannot be used.
    InvalidConfig,
    /// The request is past a limit.
    TooLarge,
    /// No profile has that name.
    UnknownAgent,
    /// No agent was named and none is installed.
    NoAgent,
    /// The agent does not offer that model or mode, or does not take that attachment.
    Unsupported,
    /// The name or prefix fits several sessions.
    Ambiguous,
    /// No such session, turn, approval or route.
    NotFound,
    /// No token, or a dead one.
    Unauthorized,
    /// The token, Host or Origin is not allowed to do this.
    Forbidden,

    /// The project already has a session of that name.
    NameTaken,
    /// The key was used with another prompt.
    KeyConflict,
    /// Too many turns are waiting.
    QueueFull,
    /// There are as many tokens, services or children as there may be.
    LimitReached,
    /// The session has a turn or a launch in progress.
    SessionActive,
    /// A stop came first.
    SessionNotAdmitted,
    /// The run was closed before it took the prompt.
    RuntimeAdmissionCancelled,
    /// The previous run is not yet confirmed gone.
    RuntimeCleanupPending,
    /// A run's identity is unusable, so nobody can tell whether it is gone.
    RunQuarantined,
    /// The stored context is not the expected one.
    ContextConflict,
    /// The history is being rewritten.
    EditRetryInProgress,
    /// Another session has taken the conversation over.
    ConversationMoved,
    /// The approval has been answered.
    AlreadyAnswered,
    /// Removing the session would lose work.
    UnmergedWork,
    /// The repository's `.hostler.toml` has not been accepted.
    Untrusted,
    /// The session waits for others to be merged.
    NeedsUnmet,
    /// A person has the conversation, in the agent's own interface.
    TakenOver,
    /// A service of that name runs another command.
    ServiceConflict,
    /// The operation makes no sense in the session's state.
    InvalidState,
    /// Another host holds this home.
    HomeLocked,

    /// The agent's program was not found.
    ProgramNotFound,
    /// The program exists but the interpreter that it names does not.
    InterpreterNotFound,
    /// The directory to work in does not exist.
    DirectoryNotFound,
    /// The agent could not be started.
    LaunchFailed,
    /// The agent did not finish its handshake in time.
    StartTimeout,
    /// The agent needs a login.
    AuthRequired,
    /// The agent refused to resume a conversation that it is known to have had.
    ResumeFailed,
    /// The agent's process ended.
    AgentExited,
    /// The agent answered with an error.
    AgentError,
    /// The model refused.
    Refusal,
    /// The model ran out of tokens or requests for this turn.
    TokenLimit,
    /// The account's usage limit is reached.
    UsageLimit,
    /// The run passed `max_memory`.
    MemoryLimit,
    /// The run was lost or closed during the turn.
    Interrupted,
    /// A lent overlay or a named variable is gone, and the turn may not run without it.
    OverlayLost,
    /// The turn was cancelled.
    Cancelled,
    /// The time allowed has passed.
    TimedOut,
    /// A person has to act.
    NeedsPerson,
    /// Some of the run's processes could not be ended.
    CloseFailed,
    /// The run's processes are gone, but that is not on record yet.
    CleanupUnconfirmed,

    /// The work conflicts with its target.
    MergeConflict,
    /// The repository's set-up command failed.
    SetupFailed,
    /// The repository's check failed.
    CheckFailed,
    /// Git failed.
    GitFailed,
    /// Another program holds the database.
    StoreLocked,
    /// The disk is full.
    DiskFull,
    /// The database cannot be read or written.
    StoreFailed,
    /// The database was written by a newer version.
    StoreTooNew,
    /// No daemon answers, or it is shutting down.
    DaemonUnavailable,
    /// Too many requests are waiting on the session.
    Busy,
    /// A fault in Hostler or the system.
    Internal,

    // A caller may cast a code to its number, so `Unknown` keeps the one that it was released with.
    // It must also come last, so new codes go here, and count on from it.
    /// The turn was cut short so that a stricter policy applies. It is retried unasked.
    PolicyChanged = 62,
    /// The forge refused the request, or could not be reached.
    ForgeFailed = 63,
    /// The forge needs a login, or the login has expired.
    ForgeLoginRequired = 64,
    /// The forge takes no request until `resets_at`.
    RateLimited = 65,
    /// A budget is used up.
    BudgetReached = 66,
    /// The agent does not report what a budget limits.
    BudgetUnmeasurable = 67,
    /// The reviewer asks for changes.
    ChangesRequested = 68,
    /// A goal has ended without being met, or none of several attempts has passed.
    GoalNotMet = 69,
    /// A node does not answer. What was running there may still be.
    NodeUnreachable = 70,
    /// A container or pod is not running yet.
    NodeStarting = 71,
    /// A workspace's directory, container or pod is gone.
    NodeLost = 72,
    /// This machine cannot make a sandbox, so nothing was run.
    SandboxUnavailable = 73,

    /// A code from a later version.
    #[serde(other)]
    Unknown = 61,
}

impl Error {
    /// Whether it is a node that failed, and not the work that was asked of it.
    pub(crate) fn is_node_fault(&self) -> bool {
        matches!(self.code, Code::NodeUnreachable | Code::NodeStarting | Code::NodeLost)
    }

    /// Whether a container or pod was lost because it used too much memory.
    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.code == Code::MemoryLimit)
    }

    /// An error that is retryable or not as its code is.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let retryable = matches!(
            code,
            Code::QueueFull
                | Code::NodeUnreachable
                | Code::NodeStarting
                | Code::NodeLost
                | Code::SessionActive
                | Code::RuntimeAdmissionCancelled
                | Code::RuntimeCleanupPending
                | Code::EditRetryInProgress
                | Code::UsageLimit
                | Code::Interrupted
                | Code::CloseFailed
                | Code::CleanupUnconfirmed
                | Code::StoreLocked
                | Code::DiskFull
                | Code::DaemonUnavailable
                | Code::Busy
                | Code::RateLimited
        );
        Self {
            code,
            message: message.into(),
            retryable,
            hint: None,
            resets_at: None,
            files: Vec::new(),
            allow: None,
            accept: None,
            cause: None,
        }
    }

    /// Adds what to do next.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Adds to the hint that it has.
    #[must_use]
    pub(crate) fn and_hint(mut self, more: &str) -> Self {
        self.hint = Some(self.hint.map_or(more.to_owned(), |first| format!("{first}; {more}")));
        self
    }

    /// Says what this error kept from happening. The code and the hint stay, and the error
    /// becomes the `cause` of the result.
    #[must_use]
    pub fn context(self, what: impl fmt::Display) -> Self {
        let message = format!("{what}: {}", self.message);
        Self { message, cause: Some(Box::new(self.clone())), ..self }
    }

    /// A failure of the system while trying to do `action`, such as "read /some/file".
    pub fn io(action: impl fmt::Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let cause = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::new(Code::DiskFull, error.to_string()).with_hint("free some disk space")
            }
            _ => Self::new(Code::Internal, error.to_string()),
        };
        cause.context(format_args!("could not {action}"))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }

    pub(crate) fn shutting_down() -> Self {
        Self::new(Code::DaemonUnavailable, "the host is shutting down")
    }

    pub(crate) fn no_such_branch(branch: &str) -> Self {
        Self::new(Code::NotFound, format!("there is no branch `{branch}`"))
    }

    pub(crate) fn not_in_repository(dir: &std::path::Path) -> Self {
        Self::invalid(format!("{} is not in a git repository", dir.display()))
    }

    pub(crate) fn cancelled_before_delivery() -> Self {
        Self::new(Code::Cancelled, "the turn was cancelled before delivery")
    }

    pub(crate) fn too_large(what: &str, bytes: usize, limit: usize) -> Self {
        Self::new(Code::TooLarge, format!("{what} is {bytes} bytes; the limit is {limit}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

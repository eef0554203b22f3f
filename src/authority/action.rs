//! The actions, and the table of who may take each.

use super::{Access, ChildRequest, TurnRequest};
use crate::model::SessionId;

/// A kind of thing that a principal can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Exchange a sign-in link's code for a token.
    SignIn,
    /// Read the daemon's state and its OpenAPI document.
    ReadHealth,
    /// List the agent profiles.
    ListAgents,
    /// List or search sessions, or follow their changes. Each one shown also needs `ReadSession`.
    ListSessions,
    /// Talk to the MCP server. Each tool has an action of its own.
    UseMcp,
    /// Read the metrics.
    ReadMetrics,
    /// Have a listing show overlaps, and work that has landed by other means.
    ReviewWork,
    /// List operations, show one, or wait for one.
    ReadOperations,
    /// Cancel an operation.
    CancelOperation,
    /// List any directory, or read any repository's branches and `.hostler.toml`.
    ReadProject,
    /// Accept a `.hostler.toml`, or write a first one.
    Trust,
    /// Land or check work, waiting for the result or detached.
    Merge,
    /// List or adopt an agent's own conversations.
    Import,
    /// Delete removed sessions for good.
    Prune,
    /// Close every run in a workspace.
    Disconnect,
    /// Stop the daemon.
    StopDaemon,
    /// Make a link that signs a browser in.
    CreateSignInLink,
    /// Make or list named tokens.
    ManageTokens,
    /// Revoke a token. Its subject is [`Subject::Token`].
    RevokeToken,
    /// Create a session. For a run, its subject is [`Subject::Child`].
    CreateSession,
    /// Read a session: its state, transcript, diff, processes and terminal.
    ReadSession,
    /// Cancel a turn, or stop, release or clean up a run.
    StopSession,
    /// Start a draft, retry a turn, or start or replace a run.
    ResumeSession,
    /// Send a prompt. For a run, its subject is [`Subject::Turn`].
    SendTurn,
    /// Change a session's agent. For a run, its subject is [`Subject::Agent`].
    HandOff,
    /// Replace a run with one that has another context, or an overlay.
    ChangeContext,
    /// Answer an approval.
    AnswerApproval,
    /// Read the arguments of a run's processes, which can hold secrets.
    ReadProcessArguments,
    /// Type in a terminal or resize it, or take a session over.
    UseTerminal,
    /// Set a session's name, needs, MCP servers or history fence, or forget its quarantined run.
    ConfigureSession,
    /// Push or describe a session's work, or open or update its pull request.
    Push,
    /// Retract a session's turns.
    Rewind,
    /// Archive or remove a session.
    Archive,
    /// Bring an archived or removed session back.
    Restore,
    /// List the services of a session's workspace, or read their logs.
    ReadServices,
    /// Stop a service, or remove one that has ended.
    StopService,
    /// Start or restart a service.
    StartService,
    /// Answer a question.
    AnswerQuestion,
    /// Change a session's approval policy without a prompt, or the hosts of its sandbox.
    SetPolicy,
    /// Log an agent in, or ask whether it needs that.
    LogIn,
    /// Bring sessions up to date with their remotes, or undo that.
    Sync,
    /// Give an outsider's comment to a session's agent, or drop it.
    SettleComments,
    /// Change a budget, or take a goal up again.
    RaiseBounds,
    /// Start several attempts at a task, or pick one.
    ManageAttempts,
    /// Compare attempts, list schedules, or read usage and the daily budget.
    ReadOverview,
    /// Add, run, pause, resume or remove a schedule.
    ManageSchedules,
    /// Give a verdict. It takes the credential of a reviewer's run.
    SubmitReview,
    /// List the nodes.
    ListNodes,
    /// Check a node or give it up, or move a workspace to another.
    ManageNodes,
    /// Dismiss a session or a schedule's firing, or undo that.
    Dismiss,
    /// Read a session's review comments.
    ReadReview,
    /// Save, delete or send review comments. What is saved becomes part of a prompt.
    WriteReview,
    /// Have notifications sent to a browser, through its maker's push service, or end that.
    Subscribe,
    /// Have them sent to any other address, which makes the daemon post there.
    SubscribeAnywhere,
}

/// Which people may take an action. The owner always may.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum People {
    Anyone,
    /// Those whose token has at least this scope.
    Token(Access),
    /// No named token. One that could make others would outlive its own revocation.
    Owner,
    /// Only the token that is the action's subject.
    OwnerOrSubject,
}

/// When a run may take an action. `runs::authorize` has the conditions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Runs {
    Never,
    Always,
    /// On its own session or a descendant.
    InScope,
    /// As `InScope`, if that session is in the run's workspace.
    OwnWorkspace,
    /// As `OwnWorkspace`, if the run may run commands.
    Command,
    /// As `InScope`, if that session can do no more than the run.
    Drive,
    /// As `Drive`, for the session as the turn would leave it.
    Turn,
    /// As `Drive`, for the session with its new agent.
    HandOff,
    /// As `InScope`, if the run's policy is `all`.
    Configure,
    /// If the new session could do no more than the run.
    Child,
}

/// How much the host must find out before a run's request can be decided.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    None,
    /// Whether the subject is in the run's scope, and in its workspace.
    Relation,
    /// That, and what the run and the subject can do.
    Powers,
}

impl Action {
    /// The table. It has no default row, so a new action does not compile until it is decided.
    pub(super) fn rule(self) -> (People, Runs) {
        use Access::{Approve, Full, Read};
        use People::{Anyone, Owner, OwnerOrSubject, Token};
        match self {
            Self::SignIn => (Anyone, Runs::Always),
            Self::ReadHealth => (Token(Read), Runs::Always),
            Self::ListAgents => (Token(Read), Runs::Always),
            Self::ListSessions => (Token(Read), Runs::Always),
            Self::UseMcp => (Token(Read), Runs::Always),
            Self::ReadMetrics => (Token(Read), Runs::Never),
            Self::ReviewWork => (Token(Read), Runs::Never),
            Self::ReadOperations => (Token(Read), Runs::Never),
            Self::CancelOperation => (Token(Full), Runs::Never),
            Self::ReadProject => (Token(Full), Runs::Never),
            Self::Trust => (Token(Full), Runs::Never),
            Self::Merge => (Token(Full), Runs::Never),
            Self::Import => (Token(Full), Runs::Never),
            Self::Prune => (Token(Full), Runs::Never),
            Self::Disconnect => (Token(Full), Runs::Never),
            Self::StopDaemon => (Token(Full), Runs::Never),
            Self::CreateSignInLink => (Token(Full), Runs::Never),
            Self::ManageTokens => (Owner, Runs::Never),
            Self::RevokeToken => (OwnerOrSubject, Runs::Never),
            Self::CreateSession => (Token(Full), Runs::Child),
            Self::ReadSession => (Token(Read), Runs::InScope),
            Self::StopSession => (Token(Full), Runs::InScope),
            Self::ResumeSession => (Token(Full), Runs::Drive),
            Self::SendTurn => (Token(Full), Runs::Turn),
            Self::HandOff => (Token(Full), Runs::HandOff),
            Self::ChangeContext => (Token(Full), Runs::Configure),
            Self::AnswerApproval => (Token(Approve), Runs::Never),
            Self::AnswerQuestion => (Token(Approve), Runs::Never),
            Self::SetPolicy => (Token(Full), Runs::Never),
            Self::LogIn => (Token(Full), Runs::Never),
            Self::ReadProcessArguments => (Token(Full), Runs::Never),
            Self::UseTerminal => (Token(Full), Runs::Never),
            Self::ConfigureSession => (Token(Full), Runs::Never),
            Self::Push => (Token(Full), Runs::Never),
            Self::Sync => (Token(Full), Runs::Never),
            Self::SettleComments => (Token(Approve), Runs::Never),
            Self::RaiseBounds => (Token(Full), Runs::Never),
            Self::ManageAttempts => (Token(Full), Runs::Never),
            Self::ReadOverview => (Token(Read), Runs::Never),
            Self::ManageSchedules => (Token(Full), Runs::Never),
            Self::SubmitReview => (Token(Full), Runs::Always),
            Self::ListNodes => (Token(Read), Runs::Never),
            Self::ManageNodes => (Token(Full), Runs::Never),
            Self::Dismiss => (Token(Approve), Runs::Never),
            Self::ReadReview => (Token(Read), Runs::Never),
            Self::WriteReview => (Token(Full), Runs::Never),
            Self::Subscribe => (Token(Read), Runs::Never),
            Self::SubscribeAnywhere => (Token(Full), Runs::Never),
            Self::Rewind => (Token(Full), Runs::Never),
            Self::Archive => (Token(Full), Runs::Never),
            Self::Restore => (Token(Full), Runs::Never),
            Self::ReadServices => (Token(Read), Runs::OwnWorkspace),
            Self::StopService => (Token(Full), Runs::OwnWorkspace),
            Self::StartService => (Token(Full), Runs::Command),
        }
    }

    pub(crate) fn evidence(self) -> Evidence {
        match self.rule().1 {
            Runs::Never | Runs::Always => Evidence::None,
            Runs::InScope | Runs::OwnWorkspace => Evidence::Relation,
            Runs::Command
            | Runs::Drive
            | Runs::Turn
            | Runs::HandOff
            | Runs::Configure
            | Runs::Child => Evidence::Powers,
        }
    }

    /// Whether its subject is more than a session, so that it is decided only with its arguments.
    pub fn needs_arguments(self) -> bool {
        matches!(
            self.rule(),
            (People::OwnerOrSubject, _) | (_, Runs::Turn | Runs::HandOff | Runs::Child)
        )
    }

    /// Whether a token with the scope `read` may take it on any subject.
    pub fn is_read_only(self) -> bool {
        self.rule().0 == People::Token(Access::Read)
    }

    /// This action on a session.
    pub fn on(self, session: &SessionId) -> Request<'_> {
        self.with(Subject::Session(session))
    }

    /// This action on any subject.
    pub fn with(self, subject: Subject<'_>) -> Request<'_> {
        Request { action: self, subject }
    }
}

/// What an action is taken on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Subject<'a> {
    /// Nothing in particular.
    None,
    /// A session.
    Session(&'a SessionId),
    /// A session, and the turn to send to it.
    Turn(&'a SessionId, &'a TurnRequest),
    /// A session, and the agent to hand it to.
    Agent(&'a SessionId, &'a str),
    /// A session to create.
    Child(&'a ChildRequest),
    /// The token with this name.
    Token(&'a str),
}

/// An action with its subject. A bare [`Action`] converts to one with no subject.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// What is asked.
    pub action: Action,
    /// What it is asked of.
    pub subject: Subject<'a>,
}

impl From<Action> for Request<'_> {
    fn from(action: Action) -> Self {
        action.with(Subject::None)
    }
}

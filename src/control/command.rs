//! What an operation's step asks the host to do, and what comes back.
//!
//! Every command is safe to repeat, since a crash may come between a command and its record.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Measured, Order, Output, Role, Survey, WorkspaceChange};
use crate::{
    lifecycle::{Request, Rest, Wait},
    model::{
        Code, Error, EventKind, Need, NewSession, NewTurn, Overlay, Place, Prompt, Result, Session,
        SessionId, SessionName, Time, Timing, Turn, Workspace,
        forge::{self, ForgeCall},
        node::{Answer, Call, Checkout, NodeCall, Push},
        record::{Announcement, Header, Snapshot},
    },
};

/// The session that a step is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub session: SessionId,
    pub name: String,
    /// The id of its workspace.
    pub workspace: String,
    /// The key of its placement.
    pub placement: String,
}

impl Subject {
    pub fn session_name(&self) -> SessionName {
        SessionName { id: self.session.clone(), name: self.name.clone() }
    }
}

impl From<&Header> for Subject {
    fn from(header: &Header) -> Self {
        Self {
            session: header.id.clone(),
            name: header.name.clone(),
            workspace: header.workspace.id.clone(),
            placement: header.placement.key.clone(),
        }
    }
}

impl From<&Session> for Subject {
    fn from(session: &Session) -> Self {
        Self {
            session: session.id.clone(),
            name: session.name.clone(),
            workspace: session.workspace.id.clone(),
            placement: session.placement.key.clone(),
        }
    }
}

/// Unless it says otherwise, a command is about the step's subject.
#[derive(Debug)]
pub(crate) enum Command {
    /// Gives `Node`.
    Node(Box<Call>),
    /// Gives `Forge`.
    Forge(Box<forge::Call>),
    /// As `Node`, with git's output in the transcript.
    Push(Box<Push>),
    /// Runs a script with its output in the transcript. It fails unless the script exits with 0.
    RunScript {
        script: Script,
        command: String,
        reuse: Vec<String>,
        checkout: Box<Checkout>,
        turn: Option<u32>,
    },
    /// Commits the turn's work, with messages made from its prompts. Gives `Commit`.
    CommitTurn {
        checkout: Box<Checkout>,
        turn: u32,
    },
    /// Calls the embedder's checkpointer.
    RunCheckpointer {
        turn: u32,
    },

    /// Gives `Facts`, even of a session that is removed.
    Read(Detail),
    /// Gives `Workspace`.
    ReadWorkspace,
    /// Gives the `Workspace` at this path, or else a new record for it.
    ReadWorkspaceAt(Box<Workspace>),
    /// Changes the workspace with this id, which need not be the subject's.
    UpdateWorkspace(String, WorkspaceChange),
    /// Does nothing if a session uses it.
    DeleteWorkspace,

    /// Gives the `Session` that has the key, if one does. Otherwise it fails if the name or the
    /// conversation is taken.
    CheckNew {
        key: Option<String>,
        conversation: Option<(String, String)>,
    },
    /// Stores a new session with its workspace, and wakes it.
    Insert(Box<NewRecord>),
    Shelve(Shelving),
    /// Deletes a session's history, and its workspace's record if no other session uses that.
    Delete,
    /// Gives the newest `Session` that was removed at least this long ago, and is not `spared`.
    NextRemoved {
        placement: Option<String>,
        older_than: Duration,
        spared: Vec<SessionId>,
    },

    /// A request to the session's machine.
    Request(Request),
    /// Stops the session and its descendants, and has it refuse work until `EndRemoval`.
    BeginRemoval,
    /// Gives `Turn`. The turn has a key, so a repeat sends nothing.
    Send {
        turn: Box<NewTurn>,
        ends_rewind: bool,
    },
    /// As `Send`, but the session does not get the environment of the operation's caller, which may
    /// have a forge's token.
    Prompt(Box<NewTurn>),
    /// Gives the `Turn` once it has completed. Unless it is `attended`, an approval fails it.
    AwaitTurn {
        turn: u32,
        attended: bool,
    },

    /// Gives `Rest`.
    Await(Wait),
    /// Gives the `Session`. It has a key, so a repeat makes none. Its name gets a number if it is taken.
    Create(Box<NewSession>, Role),
    /// Gives the `Text` of what people have asked of the session.
    ReadTask,
    /// Gives the `Sessions` of its placement that are attempts, with their work as last measured.
    ReadAttempts,
    /// Gives the `Time` of a schedule's first firing after this time.
    FindFiring(Timing, Time),
    /// Notifies of something that has no session.
    Announce(Box<Announcement>),

    /// Gives `Projects`: the placements that have worktrees, or sessions that wait for others.
    ListProjects,
    /// Gives `Survey`.
    Survey {
        placement: String,
    },
    SaveMeasured(Box<Measured>),
    /// Gives `Needs`.
    ReadNeeds,

    /// Gives `Places`: those that the node may have. The `found` are added to them for good.
    SurveyPlaces {
        node: String,
        found: Vec<Place>,
    },

    // The runner carries these out itself.
    /// Waits until then, or until the operation is woken.
    Sleep(Time),
    /// Gives `Child`.
    Child(Box<Order>),
    Fail(Error),
}

impl Command {
    pub fn node(call: impl NodeCall) -> Self {
        Self::Node(Box::new(call.into()))
    }

    pub fn forge(call: impl ForgeCall) -> Self {
        Self::Forge(Box::new(call.into()))
    }

    /// Adds a notice to the transcript, once for each `key`.
    pub fn notice(key: String, turn: Option<u32>, code: &str, message: String) -> Self {
        let kind = Box::new(EventKind::notice(code, message));
        Self::Request(Request::Tell { turn, kind, key: Some(key) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Script {
    Setup,
    Check,
}

/// How much to read of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    Summary,
    /// With the other sessions of its workspace, archived and removed ones included.
    Users,
    /// As `Users`, and with the other sessions of its placement.
    Project,
    /// With its turns, and the other current sessions of its placement.
    History,
}

/// Sessions as they are stored. What a listing adds, such as `work` and `pull_request`, is empty.
#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub session: Session,
    /// As the [`Detail`] says.
    pub others: Vec<Session>,
}

/// A place that may exist on a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlaceFacts {
    pub place: Place,
    /// A session of the workspace whose place it is, if it still is any workspace's.
    pub user: Option<Subject>,
    /// A run there is not confirmed gone, a turn waits for it, or its check is in progress.
    pub is_busy: bool,
    /// When it was made, or its sessions last changed.
    pub used_at: Time,
    /// A service that was started there may be running.
    pub has_services: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Shelving {
    Archive,
    Remove,
    /// Under its name, with a number if that has been taken meanwhile.
    Restore,
}

/// A session to store. It may hold secrets, so it is never part of an operation's record.
#[derive(Clone, Debug)]
pub(crate) struct NewRecord {
    pub header: Header,
    pub snapshot: Snapshot,
    pub prompt: Option<Prompt>,
    pub key: Option<String>,
    pub events: Vec<EventKind>,
    pub overlay: Option<Overlay>,
    /// The workspace's record is to be written too.
    pub has_new_workspace: bool,
}

#[derive(Debug)]
pub(crate) enum Reply {
    Done,
    Node(Box<Answer>),
    Forge(Box<forge::Answer>),
    Facts(Box<Facts>),
    Workspace(Box<Workspace>),
    Session(Option<Box<Session>>),
    Turn(Box<Turn>),
    Commit(Option<String>),
    Projects(Vec<String>),
    Survey(Survey),
    /// The sessions that the subject waits for, each with the targets that have its work, if it has landed.
    Needs(Vec<(Need, Option<Vec<String>>)>, Box<Workspace>),
    /// With how long the node lets a workspace keep its place unused, if there is a limit.
    Places(Vec<PlaceFacts>, Option<Duration>),
    Rest(Box<Rest>),
    Sessions(Vec<Session>),
    Text(String),
    Time(Time),
    Child(Output),
}

impl Reply {
    /// The answer to a call of the kind `C`.
    pub fn of<C: NodeCall>(self) -> Result<C::Answer> {
        match self {
            Self::Node(answer) => C::unpack(*answer),
            other => Err(other.unexpected()),
        }
    }

    pub fn of_forge<C: ForgeCall>(self) -> Result<C::Answer> {
        match self {
            Self::Forge(answer) => C::unpack(*answer),
            other => Err(other.unexpected()),
        }
    }

    pub fn facts(self) -> Result<Facts> {
        match self {
            Self::Facts(facts) => Ok(*facts),
            other => Err(other.unexpected()),
        }
    }

    pub fn workspace(self) -> Result<Workspace> {
        match self {
            Self::Workspace(workspace) => Ok(*workspace),
            other => Err(other.unexpected()),
        }
    }

    pub fn session(self) -> Result<Option<Session>> {
        match self {
            Self::Session(session) => Ok(session.map(|session| *session)),
            other => Err(other.unexpected()),
        }
    }

    pub fn turn(self) -> Result<Turn> {
        match self {
            Self::Turn(turn) => Ok(*turn),
            other => Err(other.unexpected()),
        }
    }

    pub fn rest(self) -> Result<Rest> {
        match self {
            Self::Rest(rest) => Ok(*rest),
            other => Err(other.unexpected()),
        }
    }

    pub fn sessions(self) -> Result<Vec<Session>> {
        match self {
            Self::Sessions(sessions) => Ok(sessions),
            other => Err(other.unexpected()),
        }
    }

    pub fn text(self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text),
            other => Err(other.unexpected()),
        }
    }

    pub fn time(self) -> Result<Time> {
        match self {
            Self::Time(time) => Ok(time),
            other => Err(other.unexpected()),
        }
    }

    pub fn unexpected(&self) -> Error {
        Error::new(Code::Internal, format!("a step got an unexpected answer: {self:?}"))
    }
}

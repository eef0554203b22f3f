//! Other machines, as callers see them.

use serde::{Deserialize, Serialize};

use super::{AgentInfo, Environment, Error, SessionName};

/// The name of the node that the host itself runs on.
pub const LOCAL_NODE: &str = "local";
/// The name of the node that confines each workspace.
pub const SANDBOX_NODE: &str = "sandbox";

/// How a node is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NodeKind {
    /// It is the host's own machine.
    #[default]
    Local,
    /// Through the user's `ssh`.
    Ssh,
    /// Through any command that gives a shell.
    Command,
    /// Each workspace gets a container, from Docker or Podman.
    Container,
    /// Each workspace gets a pod.
    Kubernetes,
    /// Each workspace gets a bubblewrap on the host's own machine.
    Sandbox,
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

/// A node that is configured, or that sessions still name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its name in `config.toml`.
    pub name: String,
    /// How it is reached. It is `unknown` once `config.toml` no longer has it.
    pub kind: NodeKind,
    /// Its host, image or namespace.
    pub address: String,
    /// New sessions run there unless they name another.
    pub default: bool,
    /// How many sessions that are not archived work there.
    pub sessions: usize,
}

/// How to check a node.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckNode {
    /// Start no container or pod. If none is running, the report then has no `machine`.
    pub quick: bool,
    /// The environment of `ssh`, `kubectl` and the like, from now on.
    pub environment: Option<Environment>,
}

/// What a check of a node found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct NodeReport {
    /// The node.
    pub name: String,
    /// Why no session could start there now.
    pub problem: Option<Error>,
    /// How long one exchange with it took.
    pub round_trip_ms: Option<u64>,
    /// What it says of itself.
    pub machine: Option<MachineInfo>,
}

/// What a node says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct MachineInfo {
    /// The version of Hostler there.
    pub version: String,
    /// Its system and processor, such as `linux x86_64`.
    pub platform: String,
    /// The agents, and whether each can be started there.
    pub agents: Vec<AgentInfo>,
    /// The processors that it may use.
    pub cpus: usize,
    /// The load average of the last minute.
    pub load: Option<f64>,
    /// The memory that is available.
    pub free_memory_bytes: Option<u64>,
    /// The disk space that is available for workspaces.
    pub free_disk_bytes: Option<u64>,
}

/// The directory, container or pod that one workspace has on a node. A workspace that loses its
/// place gets another, with another id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Place {
    /// The node.
    pub node: String,
    /// Unique in the home. The name of its container or pod ends with this.
    pub id: String,
    /// The id of its machine, container or pod. None until it has the workspace's files.
    pub uid: Option<String>,
}

impl Place {
    const CHECK: &str = "check-";

    pub(crate) fn new(node: &str, id: String) -> Self {
        Self { node: node.to_owned(), id, uid: None }
    }

    /// The place of a check's worktree. `scratch` begins with the id of its operation.
    pub(crate) fn for_check(node: &str, scratch: &str) -> Self {
        Self::new(node, format!("{}{scratch}", Self::CHECK))
    }

    /// The id of the operation that it was made for, if it is a check's.
    pub(crate) fn operation(&self) -> Option<&str> {
        self.id.strip_prefix(Self::CHECK)?.split('-').next()
    }

    pub(crate) fn is_for_check(&self) -> bool {
        self.operation().is_some()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.uid.is_some()
    }
}

/// Whether `id` can be that of a place. It becomes part of a path and of a pod's name.
pub(crate) fn is_place_id(id: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..=40).contains(&id.len()) && id.bytes().all(is_allowed)
}

/// Where to move a session's workspace.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Move {
    /// The node. Only a move that gives up may leave it out, and then gets a new place on the same.
    pub to: Option<String>,
    /// Do not wait for the present node. The work goes on from its last checkpoint, and a run
    /// there is forgotten with no proof that it has ended.
    pub give_up: bool,
    /// The environment of `ssh`, `kubectl` and the like.
    pub environment: Option<Environment>,
}

impl Move {
    /// A move to the node of this name.
    pub fn to(node: impl Into<String>) -> Self {
        Self { to: Some(node.into()), ..Self::default() }
    }
}

/// A workspace that has moved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Moved {
    /// The sessions that work in it.
    pub sessions: Vec<SessionName>,
    /// The node that it was on.
    pub from: String,
    /// The node that it is on.
    pub to: String,
    /// The ignored files and directories, which did not go along.
    pub ignored: Vec<String>,
}

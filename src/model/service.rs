//! Long-lived commands, such as dev servers.

use serde::{Deserialize, Serialize};

use super::{Environment, Time};

/// A long-lived command, such as a dev server, that belongs to a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Service {
    /// Unique in the workspace.
    pub name: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Whether it runs.
    pub status: ServiceStatus,
    /// The free port that it was given in `PORT`.
    pub port: u16,
    /// On another node, the port that it has there. `port` is then forwarded to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_port: Option<u16>,
    /// Whether its port takes connections. Only a listing finds that out.
    #[serde(default)]
    pub listening: bool,
    /// While it runs, the process that owns its tree.
    pub keeper_pid: Option<u32>,
    /// Its exit status, if it exited by itself.
    pub exit_code: Option<i32>,
    /// When it was started.
    pub started_at: Time,
}

/// Whether a service runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ServiceStatus {
    /// It does.
    Running,
    /// It ended by itself.
    Exited,
    /// It was stopped, or lost with its keeper.
    Stopped,
}

/// A service to start.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewService {
    /// Unique in the workspace.
    pub name: String,
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The caller's whole environment, as for a turn.
    pub environment: Option<Environment>,
}

impl NewService {
    /// A service with the session's environment.
    pub fn new(name: impl Into<String>, command: Vec<String>) -> Self {
        Self { name: name.into(), command, environment: None }
    }
}

/// Part of a service's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ServiceLog {
    /// Stdout and stderr together. It is empty if there is no more yet.
    pub text: String,
    /// The `after` that reads on from here.
    pub next: u64,
    /// Whether more may come.
    pub running: bool,
}

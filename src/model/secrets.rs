//! What callers give a session to launch with. The names are stored, and the values never are.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Code, Environment, Error, McpServers, Result};

/// The variables that point git at a repository other than the one it stands in.
pub(crate) const GIT_LOCATION_VARIABLES: [&str; 13] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_REPLACE_REF_BASE",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
    "GIT_PREFIX",
];

/// The stored half of a launch specification. After a restart it tells what has gone missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LaunchSpec {
    /// The variables that callers named one by one. No run starts without them.
    pub variables: BTreeSet<String>,
    /// The MCP servers that callers gave.
    pub mcp_servers: BTreeSet<String>,
}

/// The half that stays in memory: a session's values, or those that one request brings.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Secrets {
    /// A caller's whole environment.
    pub environment: Option<Arc<Environment>>,
    /// Variables that callers named one by one.
    pub variables: Environment,
    pub mcp_servers: Option<McpServers>,
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.environment.is_none() && self.variables.0.is_empty() && self.mcp_servers.is_none()
    }

    /// These values, with those of a later request on top.
    pub fn with(mut self, newer: &Self) -> Self {
        self.environment = newer.environment.clone().or(self.environment);
        self.variables.0.extend(newer.variables.0.clone());
        self.mcp_servers = newer.mcp_servers.clone().or(self.mcp_servers);
        self
    }
}

impl LaunchSpec {
    pub(crate) fn add(&mut self, secrets: &Secrets) {
        self.variables.extend(secrets.variables.0.keys().cloned());
        if let Some(servers) = &secrets.mcp_servers {
            self.mcp_servers = servers.0.keys().cloned().collect();
        }
    }

    /// Fails if a named variable has no value in `secrets`. `session` is the name for the hint.
    pub(crate) fn check_supplied(&self, secrets: &Secrets, session: &str) -> Result<()> {
        let is_lost = |name: &&String| secrets.variables.get(name).is_none();
        let lost: Vec<_> = self.variables.iter().filter(is_lost).map(String::as_str).collect();
        let Some(first) = lost.first() else { return Ok(()) };
        let message = format!(
            "the session was given {}, and Hostler keeps such values only until it restarts or the session is archived",
            lost.join(", ")
        );
        let hint = format!("give each again: `hostler send {session} --env {first}=VALUE PROMPT`");
        Err(Error::new(Code::OverlayLost, message).with_hint(hint))
    }
}

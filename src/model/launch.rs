use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Environment, Error, KnownAgent, Oversight, Result, SessionId, Settings, Time, limits};

/// What a preparer makes of a context: everything that is fixed when a run starts.
///
/// It may hold secrets, so it is never stored, and printing shows only the program.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Prepared {
    /// The program and its arguments. A bare name is looked up in the `PATH` of `env`.
    pub command: Vec<String>,
    /// The directory to run in.
    pub cwd: PathBuf,
    /// The whole environment. The host adds its own `HOSTLER_` variables.
    pub env: Environment,
    /// How to run the command in a terminal. With none, it speaks ACP.
    pub pty: Option<Pty>,
    /// The MCP servers to offer, by name.
    pub mcp: BTreeMap<String, McpServer>,
    /// A `hostler` binary to offer as an MCP server too. It needs a daemon to serve the home.
    pub hostler_mcp: Option<PathBuf>,
    /// The settings to use where the user has chosen none.
    pub defaults: Settings,
    /// The mode to use instead of the default one while the approval policy allows everything.
    pub editing_mode: Option<String>,
    /// Whether the agent asks before it acts, if that is known.
    pub oversight: Option<Oversight>,
    /// If it is not: the agents that it may turn out to be, by the name that each gives itself.
    pub known_agents: BTreeMap<String, KnownAgent>,
    /// How long the agent is silent before work that it began by itself counts as over.
    pub quiet_after: Option<Duration>,
    /// The id of the ACP method to log in with, if the agent asks for a login as it starts.
    pub auth_method: Option<String>,
    /// The most memory that the run's tree may use.
    pub max_memory: Option<u64>,
    /// The command that logs the user in, for when the agent asks for that.
    pub login: Option<String>,
    /// Things to tell the user, such as what was left out.
    pub notices: Vec<String>,
    /// For a run on another node: the profile from which that node makes the rest.
    pub(crate) for_node: Option<serde_json::Value>,
}

impl Prepared {
    /// A launch of `command` in `cwd` with `env`, and nothing else.
    pub fn new(command: Vec<String>, cwd: PathBuf, env: Environment) -> Self {
        Self { command, cwd, env, ..Self::default() }
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Prepared({:?})", self.command.first())
    }
}

/// How an agent is spoken to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Runtime {
    /// In the Agent Client Protocol.
    #[default]
    Acp,
    /// Through a terminal.
    Pty,
}

/// How a terminal program is run. Its command may have [`PROMPT`](Self::PROMPT), for the run's
/// first prompt, and [`CONVERSATION`](Self::CONVERSATION), for an id that Hostler makes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pty {
    /// The command that carries a conversation on.
    pub resume: Option<Vec<String>>,
    /// One run serves many turns. Otherwise its exit ends the turn.
    pub interactive: bool,
    /// How long an interactive program is silent before it counts as ready, or its turn as over.
    pub quiet_after: Duration,
}

impl Pty {
    /// Stands for the prompt.
    pub const PROMPT: &str = "{{prompt}}";
    /// Stands for the conversation id.
    pub const CONVERSATION: &str = "{{conversation}}";
}

impl Default for Pty {
    fn default() -> Self {
        Self { resume: None, interactive: true, quiet_after: Duration::from_secs(1) }
    }
}

/// A conversation that an agent has, whether or not Hostler began it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Importable {
    /// The agent's id for it.
    pub id: String,
    /// The agent's title for it.
    pub title: Option<String>,
    /// When it last changed.
    pub updated_at: Option<Time>,
    /// The session that has it already.
    pub session: Option<SessionId>,
}

/// An MCP server that an agent is to use.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum McpServer {
    /// One reached at `url`, with these `headers`.
    Http { url: String, headers: BTreeMap<String, String> },
    /// One that the agent starts with `command`, adding `env`.
    Stdio { command: Vec<String>, env: BTreeMap<String, String> },
}

/// A caller's MCP servers, by name. They may hold secrets, so printing shows only how many.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(transparent)]
pub struct McpServers(pub BTreeMap<String, McpServer>);

impl McpServers {
    pub(crate) fn check(&self) -> Result<()> {
        let bytes = serde_json::to_vec(self).map_or(0, |json| json.len());
        if bytes > limits::CONTEXT_BYTES {
            return Err(Error::too_large("the list of MCP servers", bytes, limits::CONTEXT_BYTES));
        }
        let has_no_address = |server: &McpServer| match server {
            McpServer::Http { url, .. } => url.is_empty(),
            McpServer::Stdio { command, .. } => command.first().is_none_or(String::is_empty),
        };
        match self.0.iter().find(|(_, server)| has_no_address(server)) {
            Some((name, _)) => {
                Err(Error::invalid(format!("MCP server `{name}` has no command or URL")))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "McpServers({} servers)", self.0.len())
    }
}

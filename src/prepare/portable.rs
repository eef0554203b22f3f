//! A launch on another node. The host fills the profile's templates, since they draw on its
//! environment, and the node finds the programs, since it has them.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Launch,
    profiles::{fill, fill_server},
};
use crate::{
    config::{Config, Profile},
    model::{
        Environment, Error, KnownAgent, McpServer, Oversight, Prepared, Pty, Result, Settings,
    },
};

/// Profiles without their variables and MCP servers, which may hold secrets.
#[derive(Default, Serialize, Deserialize)]
pub struct Profiles {
    builtin_agents: bool,
    agents: BTreeMap<String, Profile>,
}

/// One agent's profile, with its templates filled.
#[derive(Serialize, Deserialize)]
pub struct Portable {
    agent: String,
    session: String,
    profiles: Profiles,
    env: BTreeMap<String, String>,
    mcp: BTreeMap<String, McpServer>,
    takeover: Option<String>,
    quiet_after: Option<Duration>,
}

/// What a node has made of a [`Portable`].
#[derive(Serialize, Deserialize)]
pub struct Resolved(#[serde(with = "PreparedFields")] pub Prepared);

/// `Prepared` itself cannot be serialized, so that it is never stored.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Prepared")]
struct PreparedFields {
    command: Vec<String>,
    cwd: PathBuf,
    env: Environment,
    pty: Option<Pty>,
    mcp: BTreeMap<String, McpServer>,
    hostler_mcp: Option<PathBuf>,
    defaults: Settings,
    editing_mode: Option<String>,
    oversight: Option<Oversight>,
    known_agents: BTreeMap<String, KnownAgent>,
    auth_method: Option<String>,
    login: Option<String>,
    notices: Vec<String>,
    #[serde(skip)]
    quiet_after: Option<Duration>,
    #[serde(skip)]
    max_memory: Option<u64>,
    #[serde(skip)]
    for_node: Option<serde_json::Value>,
}

impl Profiles {
    pub fn of(config: &Config) -> Self {
        Self { builtin_agents: config.builtin_agents, agents: config.agents.clone() }
    }

    pub fn preparer(self, home: crate::home::Home) -> super::ProfilePreparer {
        use crate::os::spawn;
        let Self { builtin_agents, agents } = self;
        // By its path, since a keeper that is started later may be another program.
        let mut preparer = super::ProfilePreparer::new(home, spawn::own_path());
        preparer.fixed = Some(Config { builtin_agents, agents, ..Config::default() });
        preparer
    }
}

impl Portable {
    /// A launch that has only what the host decides, and the profile for the node to finish it from.
    pub(super) fn prepare(
        config: &Config,
        agent: &str,
        profile: Profile,
        launch: &Launch,
        home_env: Environment,
    ) -> Result<Prepared> {
        let (at_home, mut notices) = (Launch { env: home_env, ..launch.clone() }, Vec::new());
        let mut env = BTreeMap::new();
        for (name, template) in &profile.env {
            match fill(template, &at_home, &['\0']) {
                Ok(value) => drop(env.insert(name.clone(), value)),
                Err(why) => notices.push(format!("variable {name} is left out: {why}")),
            }
        }
        let mut mcp = BTreeMap::new();
        for (name, entry) in &profile.mcp {
            match fill_server(entry, &at_home) {
                Ok(server) => drop(mcp.insert(name.clone(), server)),
                Err(why) => notices.push(format!("MCP server `{name}` is left out: {why}")),
            }
        }
        let (quiet_after, max_memory) =
            (profile.quiet_after, profile.max_memory.or(config.max_memory));
        let agents = [(agent.to_owned(), profile)].into();
        let portable = Self {
            agent: agent.to_owned(),
            session: launch.session.name.clone(),
            profiles: Profiles { builtin_agents: config.builtin_agents, agents },
            env,
            mcp,
            takeover: launch.takeover.clone(),
            quiet_after,
        };
        let for_node =
            serde_json::to_value(portable).map_err(|error| Error::io("encode JSON", error))?;
        let launch =
            Prepared::new(Vec::new(), launch.session.workspace.agent_dir(), launch.env.clone());
        Ok(Prepared { quiet_after, max_memory, notices, for_node: Some(for_node), ..launch })
    }

    /// Finishes the launch on the node, in `cwd` and with `env`.
    #[cfg(feature = "cli")]
    pub async fn resolve(
        self,
        home: crate::home::Home,
        cwd: PathBuf,
        env: Environment,
    ) -> Result<Prepared> {
        use super::Preparer;
        use crate::{
            config::{McpEntry, template::Template},
            model::Placement,
        };
        let Self { agent, session, mut profiles, takeover, .. } = self;
        let literal = |values: BTreeMap<String, String>| {
            values.into_iter().map(|(name, value)| (name, Template::literal(value))).collect()
        };
        let entry_of = |server| match server {
            McpServer::Http { url, headers } => {
                McpEntry::Http { url: Template::literal(url), headers: literal(headers) }
            }
            McpServer::Stdio { command, env } => McpEntry::Stdio {
                command: command.into_iter().map(Template::literal).collect(),
                env: literal(env),
            },
        };
        let profile = profiles.agents.entry(agent.clone()).or_default();
        (profile.env, profile.quiet_after) = (literal(self.env), self.quiet_after);
        profile.mcp = self.mcp.into_iter().map(|(name, server)| (name, entry_of(server))).collect();
        let mut launch = Launch::stand_in("launch", agent, Placement::of(None), cwd, env)?;
        (launch.session.name, launch.takeover) = (session, takeover);
        let preparer = profiles.preparer(home).with_hostler_mcp();
        preparer.prepare(launch).await
    }
}

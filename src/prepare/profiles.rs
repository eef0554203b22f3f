//! The built-in preparer: a launch is an agent's profile with its templates filled in.

use std::{collections::BTreeMap, path::PathBuf};

use async_trait::async_trait;

use super::{Launch, Preparer, agents::Agents, confined::Needs, installed, portable::Portable};
use crate::{
    config::{Config, McpEntry, Profile, builtin, template::Template},
    home::Home,
    model::{
        AgentInfo, Code, Environment, Error, McpServer, Prepared, Pty, Result, Settings, Unreported,
    },
    os::program,
};

/// Prepares launches from the built-in profiles and those in a home's `config.toml`. It reads the
/// file for each launch, so a change needs no restart.
pub struct ProfilePreparer {
    home: Home,
    hostler: Option<PathBuf>,
    offers_hostler_mcp: bool,
    /// Stands in for the file.
    pub(crate) fixed: Option<Config>,
}

impl ProfilePreparer {
    /// The `shell` agent is the `hostler` binary: the one given, or else one on the `PATH`.
    pub fn new(home: Home, hostler: Option<PathBuf>) -> Self {
        Self { home, hostler, offers_hostler_mcp: false, fixed: None }
    }

    /// Offers agents this program as an MCP server. It needs a daemon to serve the home.
    #[must_use]
    #[cfg(feature = "server")]
    pub(crate) fn with_hostler_mcp(self) -> Self {
        Self { offers_hostler_mcp: true, ..self }
    }

    /// Every profile, and whether it can be started in `env`.
    pub fn agents(&self, env: &Environment) -> Result<Vec<AgentInfo>> {
        Ok(self.found_in(&self.config()?, env).describe())
    }

    /// What each of the agents with these `names` needs in a sandbox. One that has no profile, as
    /// with another preparer, is left out.
    pub(crate) fn needs_in_sandbox<'a>(
        home: &Home,
        config: Config,
        names: impl IntoIterator<Item = &'a String>,
        env: &Environment,
    ) -> Result<Vec<(String, Needs)>> {
        let preparer = Self { fixed: Some(config), ..Self::new(home.clone(), None) };
        let config = preparer.config()?;
        let agents = preparer.found_in(&config, env);
        let needs = |name: &String| Some((name.clone(), Needs::of(&agents.named(name).ok()?, env)));
        Ok(names.into_iter().filter_map(needs).collect())
    }

    fn config(&self) -> Result<Config> {
        self.config_with(installed::add_profiles)
    }

    fn config_with(&self, add_installed: fn(&Home, &mut Config)) -> Result<Config> {
        let path = self.home.config_file();
        let mut config = self.fixed.clone().map_or_else(|| Config::load(path), Ok)?;
        if config.builtin_agents {
            add_installed(&self.home, &mut config);
        }
        config.resolve_extends(path)?;
        Ok(config)
    }

    fn found_in<'a>(&'a self, config: &'a Config, env: &'a Environment) -> Agents<'a> {
        Agents { home: &self.home, config, env, hostler: self.hostler.as_deref() }
    }
}

#[async_trait]
impl Preparer for ProfilePreparer {
    async fn choose_agent(&self, name: Option<&str>, env: &Environment) -> Result<String> {
        let config = self.config()?;
        let agents = self.found_in(&config, env);
        let agent = name.map_or_else(|| agents.default(), |name| agents.named(name))?;
        // What is found may yet depend on the workspace, or on the profile's own PATH.
        let depends_on_launch = agent.profile.is_some_and(|profile| {
            let is_relative = |word: &String| word.contains('/') && !word.starts_with(['/', '~']);
            profile.env.contains_key("PATH")
                || profile.command.as_ref().is_some_and(|command| is_relative(&command.0[0]))
        });
        if !depends_on_launch {
            agents.command(&agent, std::path::Path::new("/"))?;
        }
        Ok(agent.name.to_owned())
    }

    async fn choose_agent_for_node(&self, name: Option<&str>, env: &Environment) -> Result<String> {
        let config = self.config()?;
        let agents = self.found_in(&config, env);
        let unnamed = |_| {
            Error::new(Code::NoAgent, "no agent is named, and none is installed here to go by")
                .with_hint("name one with `--agent`, or set `default_agent`")
        };
        let agent =
            name.map_or_else(|| agents.default().map_err(unnamed), |it| agents.named(it))?;
        Ok(agent.name.to_owned())
    }

    async fn never_asks(&self, agent: &str, env: &Environment) -> Result<bool> {
        let config = self.config()?;
        Ok(self.found_in(&config, env).named(agent)?.never_asks(env))
    }

    async fn runs_prompts(&self, agent: &str, env: &Environment) -> Result<bool> {
        let config = self.config()?;
        Ok(self.found_in(&config, env).named(agent)?.runs_prompts())
    }

    async fn unreported(&self, agent: &str, env: &Environment) -> Result<Unreported> {
        let config = self.config()?;
        Ok(self.found_in(&config, env).named(agent)?.unreported())
    }

    async fn prepare(&self, launch: Launch) -> Result<Prepared> {
        if let Some(home_env) = &launch.home_env {
            let config = self.config_with(installed::add_names)?;
            let agent = self.found_in(&config, home_env).named(&launch.session.agent)?;
            let profile = agent.profile.cloned().unwrap_or_default();
            let mut prepared =
                Portable::prepare(&config, agent.name, profile, &launch, home_env.clone())?;
            if launch.session.workspace.is_sandboxed() {
                let named =
                    std::mem::replace(&mut prepared.env, Needs::of(&agent, home_env).variables);
                prepared.env.0.extend(named.0);
            }
            return Ok(prepared);
        }
        let config = self.config()?;
        let agent = self.found_in(&config, &launch.env).named(&launch.session.agent)?;
        let cwd = launch.session.workspace.agent_dir();
        if !cwd.is_dir() {
            let message = format!("the session's directory, {}, does not exist", cwd.display());
            let hint = format!(
                "put it back, or remove the session with `hostler rm {}`",
                launch.session.name
            );
            return Err(Error::new(Code::DirectoryNotFound, message).with_hint(hint));
        }
        let blank = Profile::default();
        let profile = agent.profile.unwrap_or(&blank);
        let (mut env, mut notices) = (launch.env.clone(), Vec::new());
        for &(name, value) in agent.builtin.iter().flat_map(|builtin| builtin.env) {
            env.0.entry(name.to_owned()).or_insert(value.to_owned());
        }
        for (name, template) in &profile.env {
            match fill(template, &launch, &['\0']) {
                Ok(value) => env.set(name, launch.env.expand_home(&value)),
                Err(why) if env.get(name).is_some() => {
                    notices.push(format!("variable {name} keeps its inherited value: {why}"));
                }
                Err(why) => notices.push(format!("variable {name} is left out: {why}")),
            }
        }
        let is_codex = agent.builtin.is_some_and(|builtin| builtin.name == "codex");
        if is_codex && !launch.for_login && launch.takeover.is_none() {
            let variables = self.found_in(&config, &env).codex_key_login()?;
            variables.into_iter().for_each(|(name, value)| env.set(name, value));
            let variables = self.found_in(&config, &env).codex_in_sandbox()?;
            variables.into_iter().for_each(|(name, value)| env.set(name, value));
        }
        let agents = self.found_in(&config, &env);
        let mut mcp = BTreeMap::new();
        for (name, entry) in &profile.mcp {
            let dir = &launch.session.workspace.path;
            match fill_server(entry, &launch).map(|server| find_program(server, &env, dir)) {
                Ok(server) => drop(mcp.insert(name.clone(), server)),
                Err(why) => notices.push(format!("MCP server `{name}` is left out: {why}")),
            }
        }
        if let Some(conversation) = &launch.takeover {
            let command = agents.takeover(&agent, conversation, &cwd)?;
            let max_memory = profile.max_memory.or(config.max_memory);
            return Ok(Prepared {
                pty: Some(Pty::default()),
                max_memory,
                ..Prepared::new(command, cwd, env)
            });
        }
        let command = agents.command(&agent, &cwd)?;
        let known = agent.known(&env);
        let mode = agent.mode().cloned().or(known.as_ref().and_then(|known| known.mode.clone()));
        let may_be =
            builtin::AGENTS.iter().filter(|it| agent.builtin.is_none() && !it.info_name.is_empty());
        let known_agents =
            may_be.map(|it| (it.info_name.to_owned(), agent.known_as(it, &env))).collect();
        Ok(Prepared {
            pty: agents.pty(&agent, &command, &cwd)?,
            login: agents.login(&agent, &command[0]),
            auth_method: profile.auth_method.clone(),
            defaults: Settings::chosen(mode, profile.model.clone(), profile.settings.clone()),
            editing_mode: known.as_ref().and_then(|known| known.editing_mode.clone()),
            oversight: known.map(|known| known.oversight),
            known_agents,
            quiet_after: profile.quiet_after,
            max_memory: profile.max_memory.or(config.max_memory),
            hostler_mcp: (self.offers_hostler_mcp && profile.hostler_mcp != Some(false))
                .then(|| crate::os::spawn::own_path_or_copy(&self.home.program_copy()))
                .flatten(),
            command,
            cwd,
            env,
            mcp,
            notices,
            for_node: None,
        })
    }
}

/// A value that could end its variable or header early is refused, and never shown.
pub(super) fn fill(
    template: &Template,
    launch: &Launch,
    forbidden: &[char],
) -> Result<String, String> {
    let value = template.fill(&launch.context, &launch.env)?;
    if value.contains(forbidden) {
        Err("its value has a control character".into())
    } else {
        Ok(value)
    }
}

pub(super) fn fill_server(entry: &McpEntry, launch: &Launch) -> Result<McpServer, String> {
    let fill_all = |templates: &BTreeMap<String, Template>, forbidden| -> Result<_, String> {
        templates
            .iter()
            .map(|(name, template)| Ok((name.clone(), fill(template, launch, forbidden)?)))
            .collect()
    };
    const LINE_ENDS: &[char] = &['\0', '\r', '\n'];
    Ok(match entry {
        McpEntry::Http { url, headers } => McpServer::Http {
            url: fill(url, launch, LINE_ENDS)?,
            headers: fill_all(headers, LINE_ENDS)?,
        },
        McpEntry::Stdio { command, env } => {
            let words = command.iter().map(|word| fill(word, launch, &['\0']));
            let command = words.collect::<Result<_, String>>()?;
            McpServer::Stdio { command, env: fill_all(env, &['\0'])? }
        }
    })
}

/// ACP asks for an absolute path.
fn find_program(mut server: McpServer, env: &Environment, dir: &std::path::Path) -> McpServer {
    if let McpServer::Stdio { command, .. } = &mut server {
        command.iter_mut().for_each(|word| *word = env.expand_home(word));
        if let Some(found) = program::find(&command[0], env.get("PATH").unwrap_or_default(), dir) {
            command[0] = found.to_string_lossy().into_owned();
        }
    }
    server
}

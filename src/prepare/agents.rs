//! Which agents there are, and whether each can be started.

use std::path::{Path, PathBuf};

use crate::{
    config::{
        Config, Profile,
        builtin::{self, Builtin, SHELL},
    },
    home::Home,
    model::{
        AgentInfo, AgentState, Code, Environment, Error, KnownAgent, Oversight, Result, Runtime,
        Unreported, nearest,
    },
    os::program,
};

const NO_BUILTINS: &str = "`builtin_agents` is off, so an agent needs a profile with a `command`";

/// The agents of one configuration, as one environment finds them.
pub struct Agents<'a> {
    pub home: &'a Home,
    pub config: &'a Config,
    pub env: &'a Environment,
    /// The `hostler` binary, which is the shell agent.
    pub hostler: Option<&'a Path>,
}

pub struct Agent<'a> {
    pub name: &'a str,
    pub profile: Option<&'a Profile>,
    pub builtin: Option<&'static Builtin>,
}

impl Agent<'_> {
    fn own_command(&self) -> Option<&[String]> {
        self.profile?.command.as_ref().map(|command| command.0.as_slice())
    }

    fn is_builtin(&self, name: &str) -> bool {
        self.builtin.is_some_and(|builtin| builtin.name == name)
    }

    fn is_shell(&self) -> bool {
        self.own_command().map_or(self.is_builtin(SHELL), |command| {
            command.last().is_some_and(|word| word == builtin::SHELL_SUBCOMMAND)
        })
    }

    /// The mode that its profile chooses.
    pub fn mode(&self) -> Option<&String> {
        self.profile.and_then(|profile| profile.mode.as_ref().or(profile.settings.get("mode")))
    }

    /// What is known of it before it starts, in an environment with its profile's variables.
    pub fn known(&self, env: &Environment) -> Option<KnownAgent> {
        self.builtin.filter(|_| !self.runs_prompts()).map(|builtin| self.known_as(builtin, env))
    }

    /// How it is treated if it is this built-in agent.
    pub fn known_as(&self, builtin: &Builtin, env: &Environment) -> KnownAgent {
        let has_chosen = self.mode().is_some()
            || builtin.mode_variable.is_some_and(|name| env.get(name).is_some());
        let unless_chosen = |mode: Option<&str>| mode.filter(|_| !has_chosen).map(str::to_owned);
        let asking = builtin.asking_mode.iter().chain(builtin.also_asks_in);
        let gap = (builtin.asks_by_env && self.builtin.is_none())
            .then(|| format!("it asks only if its profile has `extends = \"{}\"`", builtin.name));
        KnownAgent {
            mode: unless_chosen(builtin.asking_mode),
            editing_mode: unless_chosen(builtin.editing_mode),
            oversight: Oversight {
                asking_modes: asking.map(|&mode| mode.to_owned()).collect(),
                keeps_mode_for_turn: builtin.keeps_mode_for_turn,
                gap,
            },
        }
    }

    pub fn runs_prompts(&self) -> bool {
        self.is_shell() || self.runtime() == Runtime::Pty
    }

    /// Of an agent that is not built in, nothing is known until it has answered.
    pub fn unreported(&self) -> Unreported {
        match self.runs_prompts() {
            true => Unreported { cost: true, tokens: true },
            false => self.builtin.map(|builtin| builtin.unreported).unwrap_or_default(),
        }
    }

    /// Whether it is the shell, a terminal program, or in a mode of the user's that may not ask.
    pub fn never_asks(&self, env: &Environment) -> bool {
        let variable = self.builtin.and_then(|builtin| builtin.mode_variable);
        let profile_sets_variable = self
            .profile
            .zip(variable)
            .is_some_and(|(profile, name)| profile.env.contains_key(name));
        let mode = self.mode().map(String::as_str).or_else(|| env.get(variable?));
        let asking_mode = self.builtin.and_then(|builtin| builtin.asking_mode);
        self.runs_prompts() || profile_sets_variable || (mode.is_some() && mode != asking_mode)
    }
}

impl<'a> Agents<'a> {
    pub fn search_path(&self) -> &str {
        self.env.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin")
    }

    fn all(&self) -> impl Iterator<Item = Agent<'a>> {
        let config = self.config;
        config.agent_names().map(|name| {
            let profile = config.agents.get(name);
            let base = profile.and_then(|profile| profile.extends.as_deref());
            Agent { name, profile, builtin: builtin::named(base.unwrap_or(name)) }
        })
    }

    pub fn named(&self, name: &str) -> Result<Agent<'a>> {
        let exact = self.all().find(|agent| agent.name == name);
        exact.or_else(|| self.all().find(|agent| agent.name.eq_ignore_ascii_case(name))).ok_or_else(
            || {
                let hint = match nearest(name, self.config.agent_names()) {
                    Some(near) => format!("did you mean `{near}`? `hostler agents` lists them"),
                    None if self.all().next().is_none() => NO_BUILTINS.to_owned(),
                    None => format!(
                        "there are {}",
                        self.config.agent_names().collect::<Vec<_>>().join(", ")
                    ),
                };
                Error::new(Code::UnknownAgent, format!("there is no agent `{name}`"))
                    .with_hint(hint)
            },
        )
    }

    /// The configured default, or the first one installed. The shell is never picked unasked.
    pub fn default(&self) -> Result<Agent<'a>> {
        if let Some(name) = &self.config.default_agent {
            return self.named(name);
        }
        let candidates = || {
            self.all().filter(|agent| {
                !agent.is_builtin(SHELL)
                    && (agent.builtin.is_none() || agent.runtime() == Runtime::Acp)
            })
        };
        let ready = candidates().find(|agent| self.command(agent, Path::new("/")).is_ok());
        // Starting one that lacks its interpreter at least says what is missing.
        let found = || candidates().find(|agent| self.find(agent, Path::new("/")).is_ok());
        ready.or_else(found).ok_or_else(|| {
            let half_installed = self.all().find_map(|agent| self.missing_adapter(&agent));
            let hint = "`hostler agents install codex` installs one, and `hostler agents` lists them; \
                        `--agent shell` needs no account";
            let hint = if self.config.builtin_agents { hint } else { NO_BUILTINS };
            Error::new(Code::NoAgent, "no agent is installed").with_hint(half_installed.unwrap_or(hint.into()))
        })
    }

    pub fn describe(&self) -> Vec<AgentInfo> {
        let default = self.default().ok().map(|agent| agent.name);
        let describe = |agent: Agent<'_>| {
            let found = self.command(&agent, Path::new("/"));
            let state = match &found {
                Ok(_) => AgentState::Ready,
                Err(error)
                    if error.code == Code::ProgramNotFound
                        && self.missing_adapter(&agent).is_some() =>
                {
                    AgentState::AdapterMissing
                }
                Err(_) => AgentState::NotInstalled,
            };
            let description = agent.profile.and_then(|profile| profile.description.clone());
            let description = description.or(agent.builtin.map(|builtin| builtin.title.to_owned()));
            AgentInfo {
                name: agent.name.to_owned(),
                description: description
                    .or(agent.own_command().map(|command| command[0].clone()))
                    .unwrap_or_default(),
                state,
                default: default == Some(agent.name),
                path: found
                    .as_ref()
                    .ok()
                    .map(|command| PathBuf::from(&command[0]))
                    .filter(|_| !agent.is_builtin(SHELL)),
                hint: found.err().and_then(|error| error.hint),
            }
        };
        self.all().map(describe).collect()
    }

    /// The agent's command with its program found, or why it would not start.
    pub fn command(&self, agent: &Agent<'_>, cwd: &Path) -> Result<Vec<String>> {
        let command = self.find(agent, cwd)?;
        match program::missing_interpreter(Path::new(&command[0]), self.search_path()) {
            None => Ok(command),
            Some(interpreter) => {
                let message = format!(
                    "{} needs the interpreter `{interpreter}`, which was not found",
                    command[0]
                );
                Err(Error::new(Code::InterpreterNotFound, message)
                    .with_hint(format!("install `{interpreter}`")))
            }
        }
    }

    fn find(&self, agent: &Agent<'_>, cwd: &Path) -> Result<Vec<String>> {
        let mut search_path = self.search_path().to_owned();
        let mut command: Vec<_> = match (agent.own_command(), agent.builtin) {
            (Some(own), _) => own.iter().map(|word| self.env.expand_home(word)).collect(),
            (None, builtin) => {
                let installed = self
                    .home
                    .agent_dir(builtin.map_or(agent.name, |it| it.name))
                    .join("node_modules/.bin");
                if installed.is_dir() {
                    search_path = format!("{}:{search_path}", installed.display());
                }
                builtin
                    .iter()
                    .flat_map(|builtin| builtin.command)
                    .map(|&word| word.to_owned())
                    .collect()
            }
        };
        // A profile from another machine, of an agent that only that one has installed.
        if command.is_empty() {
            let message = format!("agent `{}` is not installed", agent.name);
            return Err(Error::new(Code::ProgramNotFound, message)
                .with_hint(format!("install it with `hostler agents install {}`", agent.name)));
        }
        let own = self.hostler.filter(|_| agent.is_builtin(SHELL) && agent.own_command().is_none());
        let Some(found) = own
            .map(Path::to_owned)
            .or_else(|| program::find(&command[0], &search_path, cwd))
            .or_else(|| self.bundled(&command[0]).filter(|_| agent.runtime() == Runtime::Pty))
        else {
            return Err(self.not_found(agent, &command[0]));
        };
        command[0] = found.to_string_lossy().into_owned();
        Ok(command)
    }

    pub fn not_found(&self, agent: &Agent<'_>, program: &str) -> Error {
        let name = agent.name;
        let message = if program.contains('/') {
            format!("agent `{name}` cannot start: {program} does not exist or is not executable")
        } else {
            format!(
                "agent `{name}` cannot start: `{program}` is not on the PATH ({})",
                self.search_path()
            )
        };
        let hint = match agent.builtin.and_then(|builtin| builtin.package) {
            Some(_) if agent.own_command().is_none() => {
                let name = agent.builtin.map_or(name, |builtin| builtin.name);
                format!("install it with `hostler agents install {name}`")
            }
            None if agent.builtin.is_some()
                && agent.own_command().is_none()
                && !agent.is_builtin(SHELL) =>
            {
                format!("install it with `hostler agents install {program}`")
            }
            _ => format!(
                "install it, or correct its `command` in {}",
                self.home.config_file().display()
            ),
        };
        Error::new(Code::ProgramNotFound, message)
            .with_hint(self.missing_adapter(agent).unwrap_or(hint))
    }

    fn missing_adapter(&self, agent: &Agent<'_>) -> Option<String> {
        let Builtin { name, title, adapts, .. } =
            agent.builtin.filter(|_| agent.own_command().is_none())?;
        program::find((*adapts)?, self.search_path(), Path::new("/"))?;
        Some(format!(
            "{title} is installed but its ACP adapter is not: run `hostler agents install {name}`"
        ))
    }

    /// The command that logs in, spelt with a program that the user has.
    pub fn login(&self, agent: &Agent<'_>, program: &str) -> Option<String> {
        let builtin = || {
            let (own, arguments) = agent.builtin.filter(|builtin| builtin.package.is_some())?.login;
            let is_there =
                program::find(own.split(' ').next()?, self.search_path(), Path::new("/")).is_some();
            let through_adapter = format!("{} {arguments}", shlex::try_quote(program).ok()?);
            Some(if is_there { own } else { through_adapter.trim_end() }.to_owned())
        };
        agent.profile.and_then(|profile| profile.login.clone()).or_else(builtin)
    }
}

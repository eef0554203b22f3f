//! `config.toml`. Every key is optional, and a mistake is reported with its line.

pub(crate) mod accounts;
pub(crate) mod builtin;
mod client;
mod current;
mod forge;
pub(crate) mod node;
mod notify;
mod profile;
mod repo;
pub(crate) mod template;
pub(crate) mod text;
mod values;

use std::{collections::BTreeMap, net::SocketAddr, path::Path, time::Duration};

use serde::Deserialize;

#[cfg(feature = "server")]
pub(crate) use self::notify::{Channel, Occasion};
pub(crate) use self::{
    client::ClientEntry,
    current::CurrentConfig,
    forge::ForgeEntry,
    node::NodeEntry,
    notify::Notify,
    profile::{CommandLine, McpEntry, Profile},
    repo::{REPO_FILE, RepoFile},
};
use crate::model::{ApprovalPolicy, Code, Error, LOCAL_NODE, Result, SANDBOX_NODE, nearest};

/// A home's settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Where the daemon listens.
    #[serde(deserialize_with = "values::listen")]
    pub listen: Option<SocketAddr>,
    /// Where others reach the daemon, through a reverse proxy or a tunnel.
    #[serde(deserialize_with = "values::origin")]
    pub public_url: Option<String>,
    /// The agent to use when none is named.
    #[serde(alias = "agent")]
    pub default_agent: Option<String>,
    /// Whether there are agents besides the profiles that have a `command`.
    pub builtin_agents: bool,
    /// The URL or file of the index that `agents install` reads. Default: the ACP registry's.
    pub agent_registry: Option<String>,
    /// The policy of a new session.
    pub approve: ApprovalPolicy,
    /// How long a run goes on with no host.
    #[serde(deserialize_with = "values::positive_duration")]
    pub orphan_after: Duration,
    /// How long an idle run is kept.
    #[serde(deserialize_with = "values::positive_duration")]
    pub idle_after: Duration,
    /// How long an agent may take over each step of starting.
    #[serde(deserialize_with = "values::positive_duration")]
    pub start_timeout: Duration,
    /// How long an agent may take to heed a cancel.
    #[serde(deserialize_with = "values::positive_duration")]
    pub cancel_grace: Duration,
    /// How long a closing run gets after the end of its input, and again after SIGTERM.
    #[serde(deserialize_with = "values::positive_duration")]
    pub close_grace: Duration,
    /// How long one git command may take, its hooks included.
    #[serde(deserialize_with = "values::positive_duration")]
    pub git_timeout: Duration,
    /// How long a new session waits for the fetch of its target.
    #[serde(deserialize_with = "values::positive_duration")]
    pub fetch_timeout: Duration,
    /// The least time between two looks at an open pull request.
    #[serde(deserialize_with = "values::positive_duration")]
    pub forge_poll: Duration,
    /// How long a repository's set-up or check may take.
    #[serde(deserialize_with = "values::positive_duration")]
    pub script_timeout: Duration,
    /// Whether a new worktree's completed turns are committed.
    pub auto_commit: bool,
    /// Turns at once; the rest wait in order.
    pub max_running: std::num::NonZeroU16,
    /// The most memory that one run's tree may use.
    #[serde(deserialize_with = "values::size")]
    pub max_memory: Option<u64>,
    /// What a session does at a usage limit.
    pub on_limit: OnLimit,
    /// The most that all sessions together may use in one of the host's days.
    pub daily_budget: crate::model::Budget,
    /// Find a run's processes by search, as where there is no subreaper.
    pub force_sweep: bool,
    /// The node that a new session runs on when none is named. Default: `local`.
    pub default_node: Option<String>,
    /// Whether a new session is confined, unless it names a node or says otherwise.
    pub sandbox: bool,
    pub(crate) nodes: BTreeMap<String, NodeEntry>,
    pub(crate) client: Option<ClientEntry>,
    pub(crate) agents: BTreeMap<String, Profile>,
    pub(crate) notify: Vec<Notify>,
    /// By host, as git remotes name it.
    pub(crate) forges: BTreeMap<String, ForgeEntry>,
}

/// What a session does at a usage limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnLimit {
    /// Pause its queue until a person retries.
    #[default]
    Pause,
    /// Carry on by itself after the reset.
    Wait,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: None,
            public_url: None,
            default_agent: None,
            builtin_agents: true,
            agent_registry: None,
            approve: ApprovalPolicy::Ask,
            orphan_after: Duration::from_secs(10 * 60),
            idle_after: Duration::from_secs(30 * 60),
            start_timeout: Duration::from_secs(60),
            cancel_grace: Duration::from_secs(5),
            close_grace: Duration::from_secs(5),
            git_timeout: Duration::from_secs(10 * 60),
            fetch_timeout: Duration::from_secs(15),
            forge_poll: Duration::from_secs(60),
            script_timeout: Duration::from_secs(60 * 60),
            auto_commit: true,
            max_running: const { std::num::NonZeroU16::new(16).unwrap() },
            max_memory: None,
            on_limit: OnLimit::Pause,
            daily_budget: Default::default(),
            force_sweep: false,
            default_node: None,
            sandbox: false,
            nodes: BTreeMap::new(),
            client: None,
            agents: BTreeMap::new(),
            notify: Vec::new(),
            forges: BTreeMap::new(),
        }
    }
}

impl Config {
    /// Reads the file at `path`. With no such file, every setting has its default.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_bytes(Self::read(path)?, path)
    }

    fn read(path: &Path) -> Result<Vec<u8>> {
        std::fs::read(path).or_else(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Ok(Vec::new()),
            _ => Err(Mistake::from(error.to_string()).at(path)),
        })
    }

    fn from_bytes(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        let text = text::decode_typed(bytes).map_err(Mistake::from);
        text.and_then(|text| Self::parse(&text)).map_err(|mistake| mistake.at(path))
    }

    /// Whether a file that cannot be loaded seems to have a `[client]` table.
    #[cfg(feature = "cli")]
    pub(crate) fn may_name_client(path: &Path) -> bool {
        let text = std::fs::read(path).ok().and_then(|bytes| text::decode_typed(bytes).ok());
        let names_it = |line: &str| line.trim_start_matches([' ', '\t', '[']).starts_with("client");
        text.is_some_and(|text| text.lines().any(names_it))
    }

    fn parse(text: &str) -> Result<Self, Mistake> {
        let config: Self = from_toml(text)?;
        for (name, profile) in &config.agents {
            let is_builtin = builtin::named(name).is_some();
            if profile.command.is_none() && profile.extends.is_none() && !is_builtin {
                return Err(format!("[agents.{name}] needs a `command`, or `extends`").into());
            } else if profile.extends.is_some() && is_builtin {
                return Err(format!("[agents.{name}] is built in, so it extends no other").into());
            }
        }
        config.nodes.iter().try_for_each(|(name, entry)| entry.check_as(name))?;
        config.client.iter().try_for_each(ClientEntry::check)?;
        if let Some(name) =
            config.default_node.as_ref().filter(|name| *name != LOCAL_NODE && *name != SANDBOX_NODE)
            && !config.nodes.contains_key(name)
        {
            return Err(
                format!("`default_node` is `{name}`, but there is no [nodes.{name}]").into()
            );
        }
        Ok(config)
    }

    /// The node of a new session that says nothing of where it is to work.
    pub(crate) fn usual_node(&self) -> &str {
        if self.sandbox { SANDBOX_NODE } else { self.default_node.as_deref().unwrap_or(LOCAL_NODE) }
    }

    pub(crate) fn node(&self, name: &str) -> Result<NodeEntry> {
        if name == SANDBOX_NODE {
            return Ok(node::sandbox(self, cfg!(target_os = "linux")));
        }
        self.nodes.get(name).cloned().ok_or_else(|| {
            let names = self.nodes.keys().map(String::as_str).chain([LOCAL_NODE, SANDBOX_NODE]);
            let hint = match nearest(name, names) {
                Some(near) => format!("did you mean `{near}`? `hostler nodes` lists them"),
                None => format!("add [nodes.{name}] to config.toml; `hostler nodes` lists them"),
            };
            Error::new(Code::NotFound, format!("there is no node `{name}`")).with_hint(hint)
        })
    }

    /// Gives each profile that extends another all that it takes from that one.
    pub(crate) fn resolve_extends(&mut self, path: &Path) -> Result<()> {
        let given = self.agents.clone();
        for (name, profile) in &mut self.agents {
            let mut seen = vec![name.clone()];
            while let Some(base) = profile.extends.take() {
                let mistake = |what: &str| {
                    Mistake::from(format!("[agents.{name}] extends `{base}`, which {what}"))
                        .at(path)
                };
                if seen.contains(&base) {
                    return Err(mistake("leads back to it"));
                }
                let (own, is_builtin) = (given.get(&base), builtin::named(&base).is_some());
                if own.is_none() && !is_builtin {
                    let names = given
                        .keys()
                        .map(String::as_str)
                        .chain(builtin::AGENTS.iter().map(|it| it.name));
                    let hint = nearest(&base, names).map(|near| format!("did you mean `{near}`?"));
                    return Err(mistake("is no agent").with_hint(
                        hint.unwrap_or("correct the name, or install that agent".into()),
                    ));
                }
                *profile =
                    own.iter().fold(std::mem::take(profile), |profile, base| profile.inherit(base));
                if is_builtin {
                    profile.extends = Some(base);
                    break;
                }
                profile.extends = own.and_then(|own| own.extends.clone());
                seen.push(base);
            }
        }
        Ok(())
    }

    /// A digest of the settings that a daemon reads only as it starts, for the same version to compare.
    #[cfg(feature = "server")]
    pub(crate) fn startup_digest(&self) -> String {
        use sha2::{Digest, Sha256};
        let Self {
            default_agent,
            builtin_agents,
            approve,
            auto_commit,
            max_memory,
            agents,
            daily_budget,
            ..
        } = Self::default();
        let (agent_registry, forges, default_node, sandbox, nodes, client) = Default::default();
        let rest =
            Self { agent_registry, forges, default_node, sandbox, nodes, client, ..self.clone() };
        let at_startup = Self {
            default_agent,
            builtin_agents,
            approve,
            auto_commit,
            max_memory,
            agents,
            daily_budget,
            ..rest
        };
        hex::encode(&Sha256::digest(format!("{at_startup:?}"))[..8])
    }

    /// Every agent's name: the built-in ones in order of preference, then the user's own.
    pub(crate) fn agent_names(&self) -> impl Iterator<Item = &str> {
        let own =
            self.agents.keys().map(String::as_str).filter(|name| builtin::named(name).is_none());
        let is_on = |name: &&str| {
            self.builtin_agents || self.agents.get(*name).is_some_and(|own| own.command.is_some())
        };
        builtin::AGENTS.iter().map(|agent| agent.name).filter(is_on).chain(own)
    }
}

#[derive(Debug)]
struct Mistake {
    line: Option<usize>,
    message: String,
}

fn from_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    toml::from_str(text).map_err(|error| Mistake {
        line: error
            .span()
            .and_then(|span| text.get(..span.start))
            .map(|before| before.matches('\n').count() + 1),
        message: error.message().trim().to_owned(),
    })
}

impl Mistake {
    fn at(self, path: &Path) -> Error {
        let Self { line, message } = self;
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let hint = suggestion(&message).unwrap_or("correct the file, and try again".into());
        Error::new(Code::InvalidConfig, format!("{}{line}: {message}", path.display()))
            .with_hint(hint)
    }
}

impl From<String> for Mistake {
    fn from(message: String) -> Self {
        Self { line: None, message }
    }
}

/// Serde's message names the unknown word first, then those that it expected.
fn suggestion(message: &str) -> Option<String> {
    let mut quoted = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    nearest(quoted.next()?, quoted).map(|word| format!("did you mean `{word}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(bytes: &[u8]) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        Config::load(file.path())
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let text = "\u{feff}idle_after = '1h 30m'\r\norphan_after = 90\r\nmax_memory = '2 GiB'\r\n\
                    listen = 'localhost:80'\r\n[agents.mine]\r\ncommand = 'my-agent \"two words\"'\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            let config = load(bytes).unwrap();
            assert_eq!((config.idle_after.as_secs(), config.orphan_after.as_secs()), (5400, 90));
            assert_eq!(config.max_memory, Some(2 << 30));
            assert_eq!(config.listen, Some(([127, 0, 0, 1], 80).into()));
            assert_eq!(
                config.agents["mine"].command.as_ref().unwrap().0,
                ["my-agent", "two words"]
            );
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("\nidle_aftr = '1m'", "line 2: unknown field `idle_aftr`"),
            ("approve = 'al'", "line 1: unknown variant `al`"),
            ("idle_after = 'soon'", "line 1: `soon` is not a duration"),
            ("idle_after = '0s'", "line 1: it must be longer than zero"),
            ("max_running = 0", "line 1: invalid value"),
            ("max_memory = '5'", "line 1: `5` is less than 1 MiB"),
            ("public_url = 'https://:443'", "is not a URL with no path"),
            ("public_url = 'https://a.example/hostler'", "is not a URL with no path"),
            ("[[notify]]\nurl = 'a.example'", "`url` must begin with http"),
            ("[[notify]]\nevents = []", "needs either `url`"),
            ("[agents.a]\ncommand = []", "line 2: the command is empty"),
            ("[agents.a]\nenv = {}", "[agents.a] needs a `command`"),
            (
                "[agents.codex]\nenv = {A = '{{contxt.a}}'}",
                "line 2: `{{contxt.a}}` must begin with",
            ),
            ("[nodes.a]\ndir = '/x'", "a node needs one of `ssh`"),
            ("[nodes.a]\nssh = 'b'\ncommand = 'sh'", "a node needs one of `ssh`"),
            ("[nodes.a]\nkubernetes = {}", "needs a `template` or an `image`"),
            ("[nodes.a]\ncontainer = {image = '--privileged'}", "cannot be the name of an image"),
            ("[nodes.a]\nssh = 'b'\ndir = 'work'", "`dir` must begin with /"),
            ("[nodes.local]\nssh = 'b'", "`local` is this machine"),
            ("[nodes.'a b']\nssh = 'b'", "a name has up to 32"),
            ("default_node = 'big'", "there is no [nodes.big]"),
            ("[client]\nurl = 'http://a'\nprojects = {'/a' = 'b'}", "must be an absolute path"),
            ("[agents.codex.mcp.m]\nheaders = {}", "needs either `url` or `command`"),
        ] {
            let error = load(text.as_bytes()).unwrap_err();
            assert_eq!(error.code, Code::InvalidConfig);
            assert!(error.message.contains(expected), "{text}: {error}");
        }
        assert_eq!(load(b"idle_aftr = 1").unwrap_err().hint.unwrap(), "did you mean `idle_after`?");
    }
}

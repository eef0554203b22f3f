//! An `[agents.NAME]` table. For a built-in agent, each key replaces or adds to the built-in one.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{template::Template, values};
use crate::model::Runtime;

/// It is serialized for another node, without the keys that the host applies itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The agent that has all that this one does not set. Once that has been taken over, it is the
    /// built-in agent at the end of the chain, or none.
    pub extends: Option<String>,
    pub command: Option<CommandLine>,
    pub runtime: Option<Runtime>,
    pub resume: Option<CommandLine>,
    pub interactive: Option<bool>,
    #[serde(deserialize_with = "crate::model::duration", skip_serializing)]
    pub quiet_after: Option<std::time::Duration>,
    pub takeover: Option<CommandLine>,
    pub description: Option<String>,
    #[serde(skip_serializing)]
    pub env: BTreeMap<String, Template>,
    #[serde(skip_serializing)]
    pub mcp: BTreeMap<String, McpEntry>,
    pub hostler_mcp: Option<bool>,
    pub mode: Option<String>,
    pub model: Option<String>,
    #[serde(deserialize_with = "scalars")]
    pub settings: BTreeMap<String, String>,
    pub login: Option<String>,
    pub auth_method: Option<String>,
    #[serde(deserialize_with = "values::size", skip_serializing)]
    pub max_memory: Option<u64>,
}

impl Profile {
    /// Takes each key that it does not set from `base`. Tables are merged.
    pub fn inherit(self, base: &Self) -> Self {
        fn merged<T>(base: BTreeMap<String, T>, own: BTreeMap<String, T>) -> BTreeMap<String, T> {
            base.into_iter().chain(own).collect()
        }
        let base = base.clone();
        Self {
            extends: self.extends,
            command: self.command.or(base.command),
            runtime: self.runtime.or(base.runtime),
            resume: self.resume.or(base.resume),
            interactive: self.interactive.or(base.interactive),
            quiet_after: self.quiet_after.or(base.quiet_after),
            takeover: self.takeover.or(base.takeover),
            description: self.description.or(base.description),
            env: merged(base.env, self.env),
            mcp: merged(base.mcp, self.mcp),
            hostler_mcp: self.hostler_mcp.or(base.hostler_mcp),
            mode: self.mode.or(base.mode),
            model: self.model.or(base.model),
            settings: merged(base.settings, self.settings),
            login: self.login.or(base.login),
            auth_method: self.auth_method.or(base.auth_method),
            max_memory: self.max_memory.or(base.max_memory),
        }
    }
}

pub(super) fn scalars<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let table = BTreeMap::<String, toml::Value>::deserialize(from)?.into_iter();
    table.map(|(key, value)| Ok((key, values::scalar(value).map_err(D::Error::custom)?))).collect()
}

/// A program and its arguments: a list, or one string that is split as a shell would split it.
#[derive(Clone, Debug, Serialize)]
pub struct CommandLine(pub Vec<String>);

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let words = match toml::Value::deserialize(from)? {
            toml::Value::String(line) => shlex::split(&line)
                .ok_or_else(|| D::Error::custom("the command has an unclosed quote"))?,
            toml::Value::Array(words) => words
                .into_iter()
                .map(values::scalar)
                .collect::<Result<_, _>>()
                .map_err(D::Error::custom)?,
            _ => return Err(D::Error::custom("a command is a string or a list of strings")),
        };
        match words.first() {
            Some(program) if !program.is_empty() => Ok(Self(words)),
            _ => Err(D::Error::custom("the command is empty")),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "McpTable")]
pub enum McpEntry {
    Http { url: Template, headers: BTreeMap<String, Template> },
    Stdio { command: Vec<Template>, env: BTreeMap<String, Template> },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct McpTable {
    url: Option<Template>,
    headers: BTreeMap<String, Template>,
    command: Option<CommandLine>,
    env: BTreeMap<String, Template>,
}

impl TryFrom<McpTable> for McpEntry {
    type Error = String;

    fn try_from(McpTable { url, headers, command, env }: McpTable) -> Result<Self, String> {
        match (url, command) {
            (Some(url), None) if env.is_empty() => Ok(Self::Http { url, headers }),
            (None, Some(command)) if headers.is_empty() => {
                let command =
                    command.0.iter().map(|word| Template::parse(word)).collect::<Result<_, _>>()?;
                Ok(Self::Stdio { command, env })
            }
            (Some(_), None) | (None, Some(_)) => {
                Err("`headers` go with `url`, and `env` with `command`".into())
            }
            _ => Err("an MCP server needs either `url` or `command`".into()),
        }
    }
}

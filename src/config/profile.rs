//! An `[agents.NAME]` table. For a built-in agent, each key replaces or adds to the built-in one.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};

use super::{template::Template, values};
use crate::model::Runtime;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub command: Option<CommandLine>,
    pub runtime: Option<Runtime>,
    pub resume: Option<CommandLine>,
    pub interactive: Option<bool>,
    #[serde(deserialize_with = "crate::model::duration")]
    pub quiet_after: Option<std::time::Duration>,
    pub takeover: Option<CommandLine>,
    pub description: Option<String>,
    pub env: BTreeMap<String, Template>,
    pub mcp: BTreeMap<String, McpEntry>,
    pub hostler_mcp: Option<bool>,
    pub mode: Option<String>,
    pub model: Option<String>,
    pub login: Option<String>,
    #[serde(deserialize_with = "values::size")]
    pub max_memory: Option<u64>,
}

/// A program and its arguments: a list, or one string that is split as a shell would split it.
#[derive(Clone, Debug)]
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

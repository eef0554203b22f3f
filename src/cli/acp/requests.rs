//! An editor's requests, read and checked.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::listing;
use crate::model::{Code, Error, McpServer, McpServers, Prompt, Result};

pub enum Request {
    Initialize(Editor),
    Authenticate,
    New(Place),
    List(listing::Query),
    Session { session: String, ask: Ask },
}

/// What the editor has said that it takes.
#[derive(Clone, Copy, Default)]
pub struct Editor {
    pub notices: bool,
    pub compaction: bool,
    pub forms: bool,
    pub links: bool,
    pub subagents: bool,
    pub terminal_login: bool,
    /// A command's output a piece at a time.
    pub pieces: bool,
}

pub struct Place {
    pub cwd: PathBuf,
    pub directories: Vec<PathBuf>,
    pub instructions: Option<String>,
    pub servers: McpServers,
}

/// A request about one session.
pub enum Ask {
    Open(Opening, McpServers),
    Prompt(Prompt),
    Steer(Prompt),
    SetMode(String),
    SetOption { option: String, value: String },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    New,
    /// With a replay of the transcript.
    Load,
    Resume,
}

impl Ask {
    pub fn opens(&self) -> bool {
        matches!(self, Self::Open(..))
    }
}

impl Request {
    /// None for a method that is not offered.
    pub fn parse(method: &str, mut params: Value) -> Result<Option<Self>> {
        let params = &mut params;
        let ask = match method {
            "initialize" => {
                field::<u64>(params, "protocolVersion")?;
                let can = &params["clientCapabilities"];
                return Ok(Some(Self::Initialize(Editor {
                    notices: can["session"]["notices"].is_object(),
                    compaction: can["session"]["compaction"].is_object(),
                    forms: can["elicitation"]["form"].is_object(),
                    links: can["elicitation"]["url"].is_object(),
                    subagents: can["subagents"].is_object(),
                    terminal_login: can["auth"]["terminal"] == true,
                    pieces: can["_meta"]["terminal_output_delta"] == true,
                })));
            }
            "authenticate" => return Ok(Some(Self::Authenticate)),
            "session/new" => {
                let directories: Option<_> = field(params, "additionalDirectories")?;
                let place = Place {
                    cwd: field(params, "cwd")?,
                    directories: directories.unwrap_or_default(),
                    instructions: instructions(params)?,
                    servers: servers(params)?,
                };
                return Ok(Some(Self::New(place)));
            }
            "session/list" => {
                let (cwd, cursor) = (field(params, "cwd")?, field(params, "cursor")?);
                return Ok(Some(Self::List(listing::Query { cwd, cursor })));
            }
            "session/load" => Ask::Open(Opening::Load, servers(params)?),
            "session/resume" => Ask::Open(Opening::Resume, servers(params)?),
            "session/prompt" => Ask::Prompt(field(params, "prompt")?),
            "_session/steering" => Ask::Steer(field(params, "prompt")?),
            "session/set_mode" => Ask::SetMode(field(params, "modeId")?),
            "session/set_config_option" => Ask::SetOption {
                option: field(params, "configId")?,
                value: match params["value"].as_bool() {
                    Some(is_on) => is_on.to_string(),
                    None => field(params, "value")?,
                },
            },
            _ => return Ok(None),
        };
        Ok(Some(Self::Session { session: field(params, "sessionId")?, ask }))
    }
}

fn field<T: DeserializeOwned>(params: &mut Value, name: &str) -> Result<T> {
    serde_json::from_value(params.get_mut(name).map(Value::take).unwrap_or_default())
        .map_err(|error| Error::invalid(format!("`{name}` is not valid: {error}")))
}

fn instructions(params: &mut Value) -> Result<Option<String>> {
    match params.get_mut("systemPrompt").filter(|prompt| !prompt.is_null()) {
        Some(prompt) if prompt["mode"] == "append" => {
            Ok(Some(field::<Prompt>(prompt, "content")?.text()))
        }
        Some(_) => Err(Error::new(Code::Unsupported, "a system prompt can only be added to")),
        None => Ok(None),
    }
}

/// ACP's own types skip an entry that they cannot read, and the user would never learn why a
/// server is missing.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    r#type: Option<String>,
    name: String,
    url: String,
    headers: Vec<Pair>,
    command: String,
    args: Vec<String>,
    env: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

fn servers(params: &mut Value) -> Result<McpServers> {
    let by_name = |pairs: Vec<Pair>| -> BTreeMap<_, _> {
        pairs.into_iter().map(|pair| (pair.name, pair.value)).collect()
    };
    let mut servers = McpServers::default();
    for listed in field::<Option<Vec<Listed>>>(params, "mcpServers")?.into_iter().flatten() {
        let server = match listed.r#type.as_deref() {
            Some("http") => McpServer::Http { url: listed.url, headers: by_name(listed.headers) },
            None | Some("stdio") => McpServer::Stdio {
                command: [vec![listed.command], listed.args].concat(),
                env: by_name(listed.env),
            },
            Some(_) => {
                let message = format!("MCP server `{}` is on neither stdio nor HTTP", listed.name);
                return Err(Error::new(Code::Unsupported, message));
            }
        };
        servers.0.insert(listed.name, server);
    }
    servers.check().map(|()| servers)
}

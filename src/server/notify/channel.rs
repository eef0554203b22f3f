//! One try at delivering a notification, by POST or by command.

use std::{
    collections::BTreeMap,
    io::{Seek, Write},
    process::Command,
    time::Duration,
};

use reqwest::header::{HeaderMap, HeaderName};
use serde_json::Value;

use crate::{
    config::{Channel, template::Template},
    model::{Context, Environment, head},
    os, outbound,
    server::undelivered::Undelivered,
};

const TIMEOUT: Duration = Duration::from_secs(15);
const OUTPUT_BYTES: usize = 1 << 20;

pub async fn send(channel: &Channel, body: &Value, env: &Environment) -> Result<(), Undelivered> {
    match channel {
        Channel::Post { url, headers } => post(url, headers, body, env).await,
        Channel::Command(words) => Ok(run(words, body, env).await?),
    }
}

async fn post(
    url: &Template,
    headers: &BTreeMap<String, Template>,
    body: &Value,
    env: &Environment,
) -> Result<(), Undelivered> {
    let fill = |template: &Template| template.fill(&Context::new(), env);
    let url = url::Url::parse(&fill(url)?).map_err(|error| error.to_string())?;
    let mut own = HeaderMap::new();
    for (name, value) in headers {
        let header = name.parse::<HeaderName>().ok().zip(fill(value)?.parse().ok());
        let (name, value) = header.ok_or(format!("the header `{name}` cannot be sent"))?;
        own.insert(name, value);
    }
    let client = outbound::client_for(&url).map_err(|error| outbound::cause_of(&error))?;
    let id = body["id"].as_str().unwrap_or_default();
    let request = client.post(url).timeout(TIMEOUT).header("idempotency-key", id).json(body);
    let response = request.headers(own).send().await;
    let response = response.map_err(|error| outbound::cause_of(&error.without_url()))?;
    if response.status().is_success() { Ok(()) } else { Err(Undelivered::refused(&response)) }
}

/// What an agent wrote is only in the body, which is the command's input.
async fn run(words: &[String], body: &Value, env: &Environment) -> Result<(), String> {
    let mut words = words.iter().map(|word| env.expand_home(word));
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(words).env_clear().envs(&env.0);
    for name in ["id", "event", "link", "message"] {
        let value = body[name].as_str().unwrap_or_default();
        command.env(format!("HOSTLER_NOTIFY_{}", name.to_uppercase()), value);
    }
    let run = async {
        let mut input = tempfile::tempfile()?;
        writeln!(input, "{body}").and_then(|()| input.rewind())?;
        os::command::run_with_input(command, input.into(), TIMEOUT, OUTPUT_BYTES).await
    };
    let output = run.await.map_err(|error| format!("{program}: {error}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let failure = format!("{program}: {}: {}", output.status, head(said.trim(), 512));
    output.status.success().then_some(()).ok_or(failure)
}

//! Asking an agent for its own conversations.

use std::time::Duration;

use serde_json::{Value, json};

use super::brief::{Brief, with_agent};
use crate::{
    keeper::Keeper,
    model::{Code, Error, Importable, Prepared, Result, head},
    os,
};

const MOST_CONVERSATIONS: usize = 1000;

pub async fn conversations(
    keeper: &Keeper,
    launch: Prepared,
    timeout: Duration,
) -> Result<Vec<Importable>> {
    let cwd = launch.cwd.to_string_lossy().into_owned();
    let login =
        launch.login.as_ref().map_or("log in with the agent's own command".into(), |command| {
            format!("log in with `{command}`")
        });
    let late =
        |_| Error::new(Code::StartTimeout, "the agent did not list its conversations in time");
    with_agent(keeper, launch, async move |agent| {
        tokio::time::timeout(timeout, list(agent, cwd, login)).await.map_err(late)?
    })
    .await
}

async fn list(mut agent: Brief, cwd: String, login: String) -> Result<Vec<Importable>> {
    let explain = |answer: Result<Value, super::failure::RpcError>| {
        answer.map_err(|error| error.classify(login.clone(), os::now()))
    };
    let hello = json!({"protocolVersion": 1, "clientCapabilities": {}});
    let greeting = explain(agent.call("initialize", hello).await?)?;
    if greeting["agentCapabilities"]["sessionCapabilities"]["list"].is_null() {
        let message = "the agent does not offer to list its conversations";
        return Err(Error::new(Code::Unsupported, message));
    }
    let (mut found, mut params) = (Vec::new(), json!({"cwd": cwd}));
    while found.len() < MOST_CONVERSATIONS {
        let page = explain(agent.call("session/list", params.clone()).await?)?;
        let listed = page["sessions"].as_array().into_iter().flatten();
        let here = listed.filter(|entry| entry["cwd"].as_str().is_none_or(|its| its == cwd));
        found.extend(here.filter_map(|entry| {
            Some(Importable {
                id: entry["sessionId"].as_str()?.to_owned(),
                title: entry["title"].as_str().map(|title| head(title, 200).to_owned()),
                updated_at: serde_json::from_value(entry["updatedAt"].clone()).ok(),
                session: None,
            })
        }));
        params["cursor"] = page["nextCursor"].clone();
        if params["cursor"].is_null() {
            break;
        }
    }
    found.truncate(MOST_CONVERSATIONS);
    Ok(found)
}

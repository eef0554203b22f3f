//! Logging an agent in by one of the methods that it offers.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use super::{
    brief::{Brief, with_agent},
    failure::RpcError,
    handshake, questions,
};
use crate::{
    keeper::Keeper,
    model::{
        Code, Environment, Error, LoginMethod, LoginState, Prepared, Question, Result,
        TerminalLogin,
    },
};

/// How long a person gets to finish in the browser.
const LOGIN_TIME: Duration = Duration::from_secs(15 * 60);

pub async fn log_in(
    keeper: &Keeper,
    launch: Prepared,
    method: Option<String>,
    links: mpsc::Sender<Question>,
    time_limit: Duration,
) -> Result<LoginState> {
    let cwd = launch.cwd.to_string_lossy().into_owned();
    let time_limit = if method.is_some() { LOGIN_TIME } else { time_limit };
    with_agent(keeper, launch, async move |agent| {
        tokio::select! {
            state = timeout(time_limit, authenticate(agent, cwd, method, &links)) => {
                state.map_err(|_| Error::new(Code::StartTimeout, "the login did not end in time"))?
            }
            () = links.closed() => Err(Error::new(Code::Cancelled, "the login was given up")),
        }
    })
    .await
}

async fn authenticate(
    mut agent: Brief,
    cwd: String,
    method: Option<String>,
    links: &mpsc::Sender<Question>,
) -> Result<LoginState> {
    let failed = |error: RpcError| Error::new(Code::AgentError, error.describe());
    let greeting = agent.call("initialize", handshake::hello()).await?.map_err(failed)?;
    let listed = greeting["authMethods"].as_array().into_iter().flatten();
    let methods: Vec<_> = listed.filter_map(method_of).collect();
    if let Some(id) = method {
        check_offered(&id, &methods)?;
        let show_link = |method: &str, params: &Value| {
            let (_, question) = questions::read(params).filter(|_| method == questions::METHOD)?;
            let is_shown = question.url.is_some() && links.try_send(question).is_ok();
            Some(json!({"action": if is_shown { "accept" } else { "cancel" }}))
        };
        let answer = agent.call_serving("authenticate", json!({"methodId": id}), show_link).await?;
        answer.map_err(|error| {
            Error::new(Code::AuthRequired, format!("the login failed: {}", error.describe()))
        })?;
    }
    match agent.call("session/new", json!({"cwd": cwd, "mcpServers": []})).await? {
        Err(error) if !error.asks_for_login() => Err(failed(error)),
        opened => Ok(LoginState { needed: opened.is_err(), methods }),
    }
}

fn check_offered(id: &str, methods: &[LoginMethod]) -> Result<()> {
    let ids = || methods.iter().map(|method| method.id.as_str()).collect::<Vec<_>>().join(", ");
    match methods.iter().find(|method| method.id == id) {
        Some(LoginMethod { terminal: None, .. }) => Ok(()),
        Some(_) => Err(Error::new(Code::Unsupported, format!("the login `{id}` needs a terminal"))
            .with_hint("run `hostler login` on the daemon's machine")),
        None => Err(Error::new(Code::Unsupported, format!("the agent has no login `{id}`"))
            .with_hint(if methods.is_empty() {
                "it offers none".into()
            } else {
                format!("it offers {}", ids())
            })),
    }
}

fn method_of(method: &Value) -> Option<LoginMethod> {
    let id = method["id"].as_str()?.to_owned();
    let terminal = (method["type"] == "terminal").then(|| TerminalLogin {
        args: Vec::deserialize(&method["args"]).unwrap_or_default(),
        env: Environment::deserialize(&method["env"]).unwrap_or_default(),
    });
    Some(LoginMethod {
        name: method["name"].as_str().unwrap_or(&id).to_owned(),
        description: method["description"].as_str().map(str::to_owned),
        terminal,
        id,
    })
}

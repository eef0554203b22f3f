//! `hostler mcp`: relays a client on stdio to the daemon's MCP server, through its restarts.

use std::{cell::RefCell, collections::HashMap, convert::Infallible, rc::Rc, time::Duration};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::{AbortHandle, JoinSet};

use super::{
    Shell,
    client::{Call, Client, run_credential},
    exit::{self, Outcome},
    rpc::{self, Connection, Message, Peer},
};
use crate::{
    model::{Code, Error, Result},
    os,
};

const OPEN_REQUESTS: usize = 64;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

struct Relay {
    client: Client,
    peer: Peer,
    dir: Option<String>,
    /// The version of MCP that `initialize` agreed on.
    version: RefCell<Value>,
}

pub async fn serve(shell: &Shell, in_run: bool) -> Outcome {
    // An agent may keep variables from its servers, and this one would then act as the owner.
    if in_run && (run_credential(&shell.home).is_none() || shell.remote.is_some()) {
        let message = "this server was started for a run, but cannot use that run's credential";
        return Err(Error::new(Code::Unauthorized, message).into());
    }
    let client = Client::connect(shell).await?;
    let mut connection = Connection::on_stdio();
    let (peer, dir) = (connection.peer.clone(), shell.dir().ok());
    let relay = Rc::new(Relay { client, peer, dir, version: RefCell::default() });
    let (mut tasks, mut open) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
    while let Some(message) = connection.next().await {
        while tasks.try_join_next().is_some() {}
        open.retain(|_, task| !task.is_finished());
        match message {
            Message::Request { id, method, .. } if method == "ping" => {
                relay.peer.answer(&id, json!({})).await;
            }
            Message::Request { id, .. } if open.len() >= OPEN_REQUESTS => {
                relay.refuse(&id, &rpc::busy()).await;
            }
            Message::Request { id, method, params } => {
                let task = relay.clone().answer(id.clone(), method, params);
                // A client that uses an id again has given the first request up.
                open.insert(id.to_string(), tasks.spawn_local(task)).inspect(AbortHandle::abort);
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                open.remove(&params["requestId"].to_string()).inspect(AbortHandle::abort);
            }
            Message::Notification { .. } | Message::Response { .. } => {}
        }
    }
    drop(relay);
    connection.finish(tasks).await;
    Ok(exit::DONE)
}

impl Relay {
    async fn answer(self: Rc<Self>, id: Value, method: String, params: Value) {
        let token = params["_meta"]["progressToken"].clone();
        let answer = tokio::select! {
            answer = self.forward(&id, &method, params) => answer,
            never = self.report_progress(&token), if !token.is_null() => match never {},
        };
        match answer {
            Ok(answer) => self.peer.send(answer).await,
            Err(error) => self.refuse(&id, &error).await,
        }
    }

    /// Clients give a call up unless they hear that it goes on.
    async fn report_progress(&self, token: &Value) -> Infallible {
        let began = tokio::time::Instant::now();
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let progress = json!({"progressToken": token, "progress": began.elapsed().as_secs()});
            self.peer.notify("notifications/progress", progress).await;
        }
    }

    async fn refuse(&self, id: &Value, error: &Error) {
        self.peer.refuse(id, rpc::number_of(error), error).await;
    }

    async fn forward(&self, id: &Value, method: &str, params: Value) -> Result<Value> {
        let mut body = json!({"message": {"jsonrpc": "2.0", "id": id, "method": method}});
        if !params.is_null() {
            body["message"]["params"] = params;
        }
        if method != "initialize" {
            body["version"] = self.version.borrow().clone();
        }
        if method == "tools/call" {
            self.client.start_stopped_daemon().await?;
            body["cwd"] = json!(self.dir);
            body["environment"] = json!(self.client.environment());
            body["key"] = os::random_hex(16)?.into();
        }
        let call = Call::new(Method::POST, &["mcp", "relay"]).body(body).repeatable();
        let answer: Value = self.client.call(call).await?;
        if method == "initialize" {
            self.version.replace(answer["result"]["protocolVersion"].clone());
        }
        Ok(answer)
    }
}

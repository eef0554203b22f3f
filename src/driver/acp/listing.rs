//! Asking an agent for its own conversations, in a run that lasts only for that.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    connection::frame_in,
    failure::RpcError,
    frames::{self, Purpose},
    lines::{Line, Lines, Position},
};
use crate::{
    driver::offload::{Lendable, blocking},
    keeper::{Keeper, Lane, Link, Record, SpoolReader, Wiring},
    model::{Code, Error, Importable, Prepared, Result, head, tail},
    os,
};

const MOST_CONVERSATIONS: usize = 1000;

pub async fn conversations(
    keeper: &Keeper,
    launch: Prepared,
    patience: Duration,
) -> Result<Vec<Importable>> {
    let (identity, link) = keeper.spawn().await?;
    let cwd = launch.cwd.to_string_lossy().into_owned();
    let login =
        launch.login.as_ref().map_or("log in with the agent's own command".into(), |command| {
            format!("log in with `{command}`")
        });
    keeper.start(&link, &identity, launch, String::new(), Wiring::Pipes).await;
    let listed = async {
        let opened = keeper.clone();
        let spool = blocking(move || opened.spool(0))
            .await
            .map_err(|error| Error::io("read the agent's output", error))?;
        Lister {
            link,
            spool,
            output: Lendable::new(AgentOutput {
                lines: Lines::from(Position::default()),
                stderr: String::new(),
                answer: None,
            }),
            calls: 0,
            login,
        }
        .list(&cwd)
        .await
    };
    let listed = tokio::time::timeout(patience, listed).await;
    keeper.close(&identity).await?;
    let closed = keeper.clone();
    blocking(move || closed.discard()).await;
    listed.map_err(|_| {
        Error::new(Code::StartTimeout, "the agent did not list its conversations in time")
    })?
}

struct Lister {
    link: Link,
    spool: SpoolReader,
    output: Lendable<AgentOutput>,
    calls: u64,
    login: String,
}

struct AgentOutput {
    lines: Lines,
    stderr: String,
    answer: Option<Value>,
}

impl AgentOutput {
    /// Keeps the answer to the request that was made for `purpose`, and the end of stderr.
    fn on_record(&mut self, purpose: Purpose, span: std::ops::Range<u64>, record: Record<'_>) {
        match record {
            Record::Stdout(bytes) => self.lines.feed(span, bytes, |line| {
                let Line::Whole(line) = line else { return };
                let frame = frame_in(line).unwrap_or_default();
                if frame["method"].is_null()
                    && frame["id"].as_u64().map(Purpose::of) == Some(purpose)
                {
                    self.answer = Some(frame);
                }
            }),
            Record::Stderr(bytes) => {
                self.stderr += &String::from_utf8_lossy(bytes);
                self.stderr = tail(&self.stderr, 2048).to_owned();
            }
            Record::Mark(_) => {}
        }
    }
}

impl Lister {
    async fn list(mut self, cwd: &str) -> Result<Vec<Importable>> {
        let greeting = self
            .call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}))
            .await?;
        if greeting["agentCapabilities"]["sessionCapabilities"]["list"].is_null() {
            return Err(Error::new(
                Code::Unsupported,
                "the agent does not offer to list its conversations",
            ));
        }
        let (mut found, mut params) = (Vec::new(), json!({"cwd": cwd}));
        while found.len() < MOST_CONVERSATIONS {
            let page = self.call("session/list", params.clone()).await?;
            let here = page["sessions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|entry| entry["cwd"].as_str().is_none_or(|its| its == cwd));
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

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let purpose = Purpose::Handshake(self.calls);
        self.link
            .input(Lane::Protocol, self.calls, &frames::request(purpose, method, params))
            .await;
        let mut answer = loop {
            let end = self.link.spooled_past(self.spool.offset()).await;
            let read = move |output: &mut AgentOutput, spool: &mut SpoolReader| {
                spool.read(end, |span, record| output.on_record(purpose, span, record))
            };
            let any = self.output.read(&mut self.spool, false, read).await;
            if !any.map_err(|error| Error::io("read the agent's output", error))? {
                let message =
                    format!("the agent exited before it answered\n{}", self.output.stderr);
                return Err(Error::new(Code::AgentExited, message.trim_end()));
            }
            if let Some(answer) = self.output.answer.take() {
                break answer;
            }
        };
        match &answer["error"] {
            Value::Null => Ok(answer["result"].take()),
            error => {
                Err(RpcError::parse(&error.to_string()).classify(self.login.clone(), os::now()))
            }
        }
    }
}

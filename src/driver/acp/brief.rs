//! A run that lasts only for a few requests, and belongs to no session.

use std::collections::VecDeque;

use serde_json::Value;

use super::{
    envelope::frame_in,
    failure::RpcError,
    frames::{self, METHOD_NOT_FOUND, Purpose},
    lines::{Line, Lines, Position},
};
use crate::{
    driver::offload::{Lendable, blocking},
    keeper::{Keeper, Lane, Link, Record, SpoolReader, Wiring},
    model::{Code, Error, Prepared, Result, tail},
};

/// The agent's requests beyond these go unanswered.
const UNREAD_REQUESTS: usize = 16;

pub struct Brief {
    link: Link,
    spool: SpoolReader,
    output: Lendable<AgentOutput>,
    frames: u64,
}

/// Runs the agent for as long as `work` takes.
pub async fn with_agent<T, F: Future<Output = Result<T>>>(
    keeper: &Keeper,
    launch: Prepared,
    work: impl FnOnce(Brief) -> F,
) -> Result<T> {
    let (identity, link) = keeper.spawn().await?;
    keeper.start(&link, &identity, launch, String::new(), Wiring::Pipes).await;
    let opened = keeper.clone();
    let result = match blocking(move || opened.spool(0)).await {
        Ok(spool) => {
            let (lines, stderr) = (Lines::from(Position::default()), String::new());
            let output = AgentOutput { lines, stderr, answer: None, requests: VecDeque::new() };
            work(Brief { link, spool, output: Lendable::new(output), frames: 0 }).await
        }
        Err(error) => Err(Error::io("read the agent's output", error)),
    };
    keeper.close(&identity).await?;
    let closed = keeper.clone();
    blocking(move || closed.discard()).await;
    result
}

struct AgentOutput {
    lines: Lines,
    stderr: String,
    answer: Option<Value>,
    requests: VecDeque<Value>,
}

impl AgentOutput {
    /// Keeps the agent's requests, the answer to ours for `purpose`, and the end of stderr.
    fn on_record(&mut self, purpose: Purpose, span: std::ops::Range<u64>, record: Record<'_>) {
        match record {
            Record::Stdout(bytes) => self.lines.feed(span, bytes, |line| {
                let Line::Whole(line) = line else { return };
                let frame = frame_in(line).unwrap_or_default();
                if frame["method"].is_null() {
                    if Purpose::of(&frame["id"].to_string()) == Some(purpose) {
                        self.answer = Some(frame);
                    }
                } else if !frame["id"].is_null() && self.requests.len() < UNREAD_REQUESTS {
                    self.requests.push_back(frame);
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

impl Brief {
    /// The inner result is the agent's own answer.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Result<Value, RpcError>> {
        self.call_serving(method, params, |_, _| None).await
    }

    /// Meanwhile `serve` gives the result for each request of the agent's that it knows.
    pub async fn call_serving(
        &mut self,
        method: &str,
        params: Value,
        serve: impl Fn(&str, &Value) -> Option<Value>,
    ) -> Result<Result<Value, RpcError>> {
        let purpose = Purpose::Handshake(self.frames + 1);
        self.send(frames::request(purpose, method, params)).await;
        loop {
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
            while let Some(request) = self.output.requests.pop_front() {
                let (id, method) = (request["id"].to_string(), request["method"].as_str());
                let frame = match serve(method.unwrap_or_default(), &request["params"]) {
                    Some(result) => frames::answer(&id, result),
                    None => frames::refusal(&id, METHOD_NOT_FOUND, "Method not found"),
                };
                self.send(frame).await;
            }
            if let Some(mut answer) = self.output.answer.take() {
                return Ok(match &answer["error"] {
                    Value::Null => Ok(answer["result"].take()),
                    error => Err(RpcError::parse(&error.to_string())),
                });
            }
        }
    }

    async fn send(&mut self, frame: Vec<u8>) {
        self.frames += 1;
        self.link.input(Lane::Protocol, self.frames, &frame).await;
    }
}

//! JSON-RPC on standard input and output, one message a line, as MCP and ACP both speak it.

use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Stdin},
    sync::mpsc,
    task::{JoinHandle, JoinSet},
    time::timeout,
};

use crate::model::{Code, Error, Result, limits};

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;

/// Past this many lines that the client has not read, whoever has more to say waits.
const UNREAD_LINES: usize = 16;
/// How long the requests in hand get once the input has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub enum Message {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// With a null `result` for an error.
    Response {
        id: Value,
        result: Value,
    },
}

/// The client, to write to. A message is written whole even if its sender is dropped.
#[derive(Clone)]
pub struct Peer(mpsc::Sender<String>);

pub struct Connection {
    pub peer: Peer,
    input: BufReader<Stdin>,
    writer: JoinHandle<()>,
}

impl Connection {
    pub fn on_stdio() -> Self {
        let (sender, mut lines) = mpsc::channel::<String>(UNREAD_LINES);
        let writer = tokio::spawn(async move {
            let mut output = tokio::io::stdout();
            while let Some(line) = lines.recv().await
                && output.write_all(line.as_bytes()).await.is_ok()
                && output.flush().await.is_ok()
            {}
        });
        let input = BufReader::with_capacity(64 * 1024, tokio::io::stdin());
        Self { peer: Peer(sender), input, writer }
    }

    /// The next well-formed message; others are refused here. None once the client has left.
    pub async fn next(&mut self) -> Option<Message> {
        loop {
            let line = tokio::select! {
                line = read_line(&mut self.input) => line?,
                () = self.peer.0.closed() => return None,
            };
            let (id, number, error) = match line {
                Ok(line) if line.trim_ascii().is_empty() => continue,
                Ok(line) => match serde_json::from_slice(&line).map(classify) {
                    Ok(Ok(message)) => return Some(message),
                    Ok(Err(id)) => {
                        (id, INVALID_REQUEST, Error::invalid("that is not a JSON-RPC 2.0 message"))
                    }
                    Err(error) => {
                        let error = Error::invalid(format!("that is not JSON: {error}"));
                        (Value::Null, PARSE_ERROR, error)
                    }
                },
                Err(error) => (Value::Null, INVALID_REQUEST, error),
            };
            self.peer.refuse(&id, number, &error).await;
        }
    }

    /// Gives `tasks` a moment to answer, and the answers a moment to be written.
    pub async fn finish(self, mut tasks: JoinSet<()>) {
        let _ = timeout(LAST_ANSWERS, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
        drop(self.peer);
        let _ = timeout(LAST_ANSWERS, self.writer).await;
    }
}

/// A line that is too long is read to its end and dropped.
async fn read_line(input: &mut BufReader<Stdin>) -> Option<Result<Vec<u8>>> {
    let (mut line, mut length) = (Vec::new(), 0);
    loop {
        let most = limits::FRAME_BYTES as u64 + 1;
        let read = (&mut *input).take(most).read_until(b'\n', &mut line).await.ok()?;
        length += read;
        if length <= limits::FRAME_BYTES {
            return (read > 0).then_some(Ok(line));
        }
        if read == 0 || line.ends_with(b"\n") {
            return Some(Err(Error::too_large("the message", length, limits::FRAME_BYTES)));
        }
        line.clear();
    }
}

/// The message, or the id to refuse it under.
fn classify(message: Value) -> Result<Message, Value> {
    let Value::Object(mut fields) = message else { return Err(Value::Null) };
    let is_versioned = fields.get("jsonrpc").is_some_and(|version| version == "2.0");
    let is_answer = fields.contains_key("result") || fields.contains_key("error");
    let params = fields.remove("params").unwrap_or_default();
    let is_id = |id: &Value| id.is_string() || id.is_number();
    match (fields.remove("id"), fields.remove("method")) {
        (None, Some(Value::String(method))) if is_versioned => {
            Ok(Message::Notification { method, params })
        }
        (Some(id), Some(Value::String(method))) if is_versioned && is_id(&id) => {
            Ok(Message::Request { id, method, params })
        }
        (Some(id), None) if is_answer => {
            Ok(Message::Response { id, result: fields.remove("result").unwrap_or_default() })
        }
        (id, _) => Err(id.filter(is_id).unwrap_or_default()),
    }
}

/// The JSON-RPC code that both protocols have for `error`.
pub fn number_of(error: &Error) -> i64 {
    match error.code.http_status() {
        StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => INVALID_PARAMS,
        _ => INTERNAL_ERROR,
    }
}

pub fn busy() -> Error {
    Error::new(Code::Busy, "too many requests are waiting for their answers")
}

impl Peer {
    pub async fn send(&self, message: Value) {
        let _ = self.0.send(format!("{message}\n")).await;
    }

    pub async fn notify(&self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    pub async fn ask(&self, id: &str, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await;
    }

    pub async fn answer(&self, id: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result})).await;
    }

    /// Clients show only the message, so it has the hint too.
    pub async fn refuse(&self, id: &Value, number: i64, error: &Error) {
        let message = match &error.hint {
            Some(hint) => format!("{error} ({hint})"),
            None => error.to_string(),
        };
        let error = json!({"code": number, "message": message, "data": error});
        self.send(json!({"jsonrpc": "2.0", "id": id, "error": error})).await;
    }

    pub async fn refuse_method(&self, id: &Value) {
        let error = Error::new(Code::Unsupported, "there is no such method");
        self.refuse(id, METHOD_NOT_FOUND, &error).await;
    }
}

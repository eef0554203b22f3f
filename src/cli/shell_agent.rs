//! The `shell` agent: an ACP agent that runs each prompt with `sh -c`, streams the output, and
//! fails the turn on a non-zero exit. It has no model and remembers nothing.

use std::{
    cell::RefCell,
    collections::HashMap,
    io::{self, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{ExitCode, ExitStatus, Stdio},
    rc::Rc,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::unix::pipe,
    sync::Notify,
    task::{LocalSet, spawn_local},
};

use crate::os::{self, process::Signal};

const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const FAILED: i64 = -32603;
/// How long a cancelled command gets between SIGTERM and SIGKILL.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
const CHUNK_BYTES: usize = 64 * 1024;

struct Session {
    id: String,
    cwd: String,
    cancel: RefCell<Rc<Notify>>,
}

pub fn main() -> ExitCode {
    os::spawn::set_own_name(c"hostler-shell");
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
        return ExitCode::FAILURE;
    };
    LocalSet::new().block_on(&runtime, serve());
    ExitCode::SUCCESS
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let _ = writeln!(io::stdout().lock(), "{message}");
}

fn respond(id: &Value, result: Result<Value, (i64, String)>) {
    send(match result {
        Ok(result) => json!({"id": id, "result": result}),
        Err((code, message)) => json!({"id": id, "error": {"code": code, "message": message}}),
    });
}

async fn serve() {
    let mut sessions = HashMap::<String, Rc<Session>>::new();
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        let (id, params) = (&message["id"], &message["params"]);
        let named = params["sessionId"].as_str();
        let result =
            match (message["method"].as_str(), named.and_then(|id| sessions.get(id)).cloned()) {
                (Some("initialize"), _) => Ok(json!({
                    "protocolVersion": 1,
                    "agentInfo": {"name": "hostler-shell", "version": env!("CARGO_PKG_VERSION")},
                    "agentCapabilities": {"sessionCapabilities": {"resume": {}}},
                })),
                (Some("session/new" | "session/resume"), _) => {
                    let id = named
                        .map(str::to_owned)
                        .or_else(|| os::random_hex(8).ok())
                        .unwrap_or_default();
                    let cwd = params["cwd"].as_str().unwrap_or(".").to_owned();
                    sessions.insert(
                        id.clone(),
                        Rc::new(Session { id: id.clone(), cwd, cancel: RefCell::default() }),
                    );
                    Ok(json!({"sessionId": id}))
                }
                (Some("session/prompt"), Some(session)) => {
                    // A cancel that came after the last turn's end is not for this one.
                    session.cancel.take();
                    let (id, script, cancel) =
                        (id.clone(), script(&params["prompt"]), session.cancel.borrow().clone());
                    spawn_local(async move { respond(&id, turn(session, script, &cancel).await) });
                    continue;
                }
                (Some("session/cancel"), Some(session)) => {
                    session.cancel.borrow().notify_one();
                    continue;
                }
                _ if id.is_null() => continue,
                (Some("session/prompt"), None) => Err((INVALID_PARAMS, "no such session".into())),
                (Some(_), _) => Err((METHOD_NOT_FOUND, "Method not found".into())),
                (None, _) => continue,
            };
        respond(id, result);
    }
}

/// The prompt's text, without what Hostler says to a model ahead of it. None with an attachment.
fn script(prompt: &Value) -> Option<String> {
    let mut blocks =
        prompt.as_array()?.iter().filter(|block| block["_meta"]["hostler"] != "preface");
    let script = blocks.next()?["text"].as_str()?.to_owned();
    blocks.next().is_none().then_some(script)
}

async fn turn(
    session: Rc<Session>,
    script: Option<String>,
    cancel: &Notify,
) -> Result<Value, (i64, String)> {
    let script = script.ok_or((
        INVALID_PARAMS,
        "the shell takes one block of text, and no attachments".to_owned(),
    ))?;
    let ended = run(session, &script, cancel)
        .await
        .map_err(|error| (FAILED, format!("could not run sh: {error}")))?;
    match ended.map(|status| (status.code(), status.signal())) {
        None => Ok(json!({"stopReason": "cancelled"})),
        Some((Some(0), _)) => Ok(json!({"stopReason": "end_turn"})),
        Some((Some(code), _)) => Err((FAILED, format!("the command exited with status {code}"))),
        Some((None, signal)) => {
            Err((FAILED, format!("the command was killed by signal {}", signal.unwrap_or(0))))
        }
    }
}

/// How the command ended; none if it was cancelled.
async fn run(
    session: Rc<Session>,
    script: &str,
    cancel: &Notify,
) -> io::Result<Option<ExitStatus>> {
    let (reader, writer) = io::pipe()?;
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", "--", script]).current_dir(&session.cwd).process_group(0);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut child = tokio::process::Command::from(command).spawn()?;
    let pipe = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut output = Relay { session, pipe, unsent: Vec::new(), is_open: true };
    let mut kill_at = None;
    let status = loop {
        let signal = tokio::select! {
            status = child.wait() => break status?,
            () = output.relay(), if output.is_open => continue,
            () = cancel.notified(), if kill_at.is_none() => Signal::TERM,
            () = async { tokio::time::sleep_until(kill_at.unwrap_or_else(tokio::time::Instant::now)).await }, if kill_at.is_some() => Signal::KILL,
        };
        kill_at = Some(tokio::time::Instant::now() + CANCEL_GRACE);
        os::command::signal_group(&child, signal);
    };
    output.relay_what_is_there();
    // A background job may hold the pipe. Its output goes on, outside the turn.
    spawn_local(async move {
        while output.is_open {
            output.relay().await;
        }
    });
    Ok(kill_at.is_none().then_some(status))
}

struct Relay {
    session: Rc<Session>,
    pipe: pipe::Receiver,
    /// The start of a character whose end has not come yet.
    unsent: Vec<u8>,
    is_open: bool,
}

impl Relay {
    async fn relay(&mut self) {
        let _ = self.pipe.readable().await;
        let mut chunk = vec![0; CHUNK_BYTES];
        match self.pipe.try_read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => self.send(&chunk[..read.unwrap_or(0)]),
        }
    }

    /// Asks the kernel, since the runtime may not have heard of the last write yet.
    fn relay_what_is_there(&mut self) {
        for _ in 0..2 {
            if let Ok(bytes) = os::pipe::read_now(&self.pipe) {
                self.send(&bytes);
            }
        }
    }

    /// No bytes mean the end.
    fn send(&mut self, bytes: &[u8]) {
        self.is_open = !bytes.is_empty();
        self.unsent.extend_from_slice(bytes);
        let tail = self.unsent.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = self.is_open
            && std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let kept =
            self.unsent.split_off(self.unsent.len() - if is_unfinished { tail.len() } else { 0 });
        let whole = std::mem::replace(&mut self.unsent, kept);
        if !whole.is_empty() {
            let content = json!({"type": "text", "text": String::from_utf8_lossy(&whole)});
            let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
            send(
                json!({"method": "session/update", "params": {"sessionId": self.session.id, "update": update}}),
            );
        }
    }
}

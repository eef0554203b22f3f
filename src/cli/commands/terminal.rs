//! `attach` and `takeover`.

use std::{
    io::{self, IsTerminal, Read, Write},
    time::Duration,
};

use futures_util::{SinkExt, StreamExt};
use reqwest::Method;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
        waits,
    },
    model::{Code, Error, Result, Runtime, Session, SessionStatus},
    os::console::{self, RawMode},
    server::ErrorBody,
};

/// Ctrl-], as a terminal sends it: plainly, and when a program has asked for either newer encoding.
const DETACH_KEYS: [&[u8]; 3] = [b"\x1d", b"\x1b[93;5u", b"\x1b[27;5;93~"];
/// Undoes what a program may have asked of the terminal: colours, a scroll region, a hidden cursor,
/// the mouse, focus and paste reports, the key encodings, and the alternate screen. That is entered
/// first, since leaving it moves the cursor of a terminal that was not on it.
const RESET: &str = "\x1b[m\x1b7\x1b[r\x1b8\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b[<u\x1b[>4m\x1b[?1049h\x1b[?1049l\r\n";

enum Parting {
    Detached,
    /// The program left by itself.
    Exited,
    Closed,
}

fn require_terminal() -> Result<()> {
    match io::stdin().is_terminal() && io::stdout().is_terminal() {
        true => Ok(()),
        false => Err(Error::invalid("this command needs a terminal")
            .with_hint("`hostler logs -f` and `hostler send` work without one")),
    }
}

pub async fn attach(shell: &Shell, session: &str) -> Outcome {
    require_terminal()?;
    let client = Client::connect(shell).await?;
    let mut session = client.session(session).await?;
    if !session.live && session.runtime != Some(Runtime::Acp) {
        let body = json!({"environment": client.environment()});
        let call = Call::on(Method::POST, session.id.as_str(), &["ensure"]).body(body);
        session = waits::call(&shell.out, &client, session.id.as_str(), call).await?;
    }
    use_terminal(shell, &client, session).await
}

pub async fn take_over(shell: &Shell, session: &str) -> Outcome {
    require_terminal()?;
    let client = Client::connect(shell).await?;
    let session = client.session(session).await?;
    if matches!(session.status, SessionStatus::Running | SessionStatus::Waiting) {
        shell.out.note(&format!(
            "waiting for the turn in progress; `hostler cancel {}` ends it",
            session.name
        ));
    }
    let call = Call::on(Method::POST, session.id.as_str(), &["takeover"])
        .body(json!({"environment": client.environment()}));
    let session = waits::call(&shell.out, &client, session.id.as_str(), call.repeatable()).await?;
    use_terminal(shell, &client, session).await
}

async fn use_terminal(shell: &Shell, client: &Client, session: Session) -> Outcome {
    let (name, id) = (&session.name, session.id.as_str());
    let is_takeover = session
        .runs
        .iter()
        .flatten()
        .last()
        .is_some_and(|run| run.takeover && run.ended_at.is_none());
    let explain = |error: Error| match (error.code, &error.hint) {
        (Code::InvalidState, None) => {
            error.with_hint(format!("`hostler logs {name}` shows how it ended"))
        }
        _ => error,
    };
    match (relay(client, id).await.map_err(explain)?, is_takeover) {
        (Parting::Detached, true) => shell.out.note(&format!(
            "detached, and the queue is still held; `hostler attach {name}` returns"
        )),
        (Parting::Detached, false) => {
            shell.out.note(&format!("detached; `hostler attach {name}` returns"))
        }
        (Parting::Exited, true) => {
            shell.out.note("adding what was said to the transcript");
            client.call::<Session>(Call::on(Method::POST, id, &["ensure"]).repeatable()).await?;
        }
        // A stop must stand. After a takeover, the next turn catches up in any case.
        (Parting::Exited | Parting::Closed, _) => shell.out.note("the program has ended"),
    }
    Ok(DONE)
}

/// The terminal passes every key on, until this is dropped.
struct Raw {
    _mode: RawMode,
}

impl Raw {
    fn begin() -> Result<Self> {
        let _mode = RawMode::begin().map_err(|error| Error::io("set the terminal up", error))?;
        Ok(Self { _mode })
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        show(RESET.as_bytes());
    }
}

fn show(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
}

/// It ends at the detach key.
fn read_keys() -> mpsc::Receiver<Vec<u8>> {
    let (sender, keys) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            let typed = &buffer[..length];
            let end = DETACH_KEYS.iter().filter_map(|key| memchr::memmem::find(typed, key)).min();
            if sender.blocking_send(typed[..end.unwrap_or(length)].to_vec()).is_err()
                || end.is_some()
            {
                return;
            }
        }
    });
    keys
}

fn size() -> Message {
    let (rows, cols) = console::size().unwrap_or((24, 80));
    Message::text(json!({"rows": rows, "cols": cols}).to_string())
}

async fn connect(client: &Client, id: &str) -> Result<WebSocketStream<reqwest::Upgraded>> {
    let response = client.open(Call::on(Method::GET, id, &["terminal"]).websocket()).await?;
    let stream = response.upgrade().await.map_err(|error| {
        Error::new(Code::DaemonUnavailable, format!("no WebSocket was opened: {error}"))
    })?;
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
}

fn parting_of(last_message: &str) -> Parting {
    let last: serde_json::Value = serde_json::from_str(last_message).unwrap_or_default();
    if last["exited"] == true { Parting::Exited } else { Parting::Closed }
}

/// It rides out a restart of the daemon.
async fn relay(client: &Client, id: &str) -> Result<Parting> {
    let catch = |kind| signal(kind).map_err(|error| Error::io("handle signals", error));
    let (mut resized, mut terminated) =
        (catch(SignalKind::window_change())?, catch(SignalKind::terminate())?);
    let mut socket = connect(client, id).await?;
    let (_raw, mut keys) = (Raw::begin()?, read_keys());
    loop {
        let mut next = Some(size());
        loop {
            if let Some(message) = next.take()
                && socket.send(message).await.is_err()
            {
                break;
            }
            tokio::select! {
                message = socket.next() => match message {
                    Some(Ok(Message::Binary(bytes))) => show(&bytes),
                    Some(Ok(Message::Text(last))) => match serde_json::from_str(&last) {
                        Ok(ErrorBody { error }) if error.code == Code::DaemonUnavailable => break,
                        Ok(ErrorBody { error }) => return Err(error),
                        Err(_) => return Ok(parting_of(&last)),
                    },
                    Some(Ok(_)) => {}
                    _ => break,
                },
                typed = keys.recv() => match typed {
                    Some(typed) => next = Some(Message::binary(typed)),
                    None => return Ok(Parting::Detached),
                },
                _ = resized.recv() => next = Some(size()),
                _ = terminated.recv() => return Ok(Parting::Detached),
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
        socket = match connect(client, id).await {
            Err(error) if error.code == Code::InvalidState => return Ok(Parting::Closed),
            connected => connected?,
        };
    }
}

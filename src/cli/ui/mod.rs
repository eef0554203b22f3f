//! `hostler ui`: every session on one screen. It is a client of the API, like any command.
//!
//! | File | Has |
//! | --- | --- |
//! | `app` | the state, and what each message from the daemon does to it |
//! | `keys`, `commands` | which key means what, and what that does |
//! | `requests`, `feeds` | the calls that change something, and those that follow the daemon |
//! | `overview`, `pane`, `card` | the list, the selected session, and what it asks of a person |
//! | `dialogs`, `task`, `search` | what takes over the keys for a while |
//! | `draw`, `text`, `screen` | the layout, styled text, and the terminal itself |
//!
//! Nothing here polls: with no key and no message, the loop sleeps.

mod app;
mod card;
mod commands;
mod dialogs;
mod draw;
mod editor;
mod feeds;
mod keys;
mod overview;
mod pane;
mod requests;
mod screen;
mod search;
mod task;
mod text;

use std::{io::IsTerminal, time::Duration};

use futures_util::StreamExt;
use tokio::{
    signal::unix::SignalKind,
    time::{Instant, sleep_until},
};

use self::{
    app::{App, Leave},
    screen::Screen,
};
use super::{
    Shell,
    client::Client,
    exit::{DONE, Outcome},
    interrupts::Interrupts,
    view::plain,
};
use crate::{
    model::{Code, Error, Result},
    os,
};

/// A flood of output is drawn at most this often.
const FRAME: Duration = Duration::from_millis(30);
/// The signals that end it. Each would otherwise leave the terminal in raw mode.
const ENDINGS: [SignalKind; 4] =
    [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];

pub async fn run(shell: &Shell, session: Option<String>) -> Outcome {
    if shell.out.json || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        let hint = "`hostler ls --all --json` lists the same sessions without one";
        return Err(Error::invalid("`ui` needs a terminal, and prints no JSON")
            .with_hint(hint)
            .into());
    }
    // A wrong address, token or name is reported as by any command, before the screen is taken.
    let client = Client::connect(shell).await?;
    let sessions = feeds::list(&client).await?;
    let first = match session {
        Some(name) => Some(client.summary(&name).await?),
        None => None,
    };
    let mut app = App::new(shell, client, sessions, first);
    let shown = show(shell, &mut app).await;
    for (about, text) in app.finish().await {
        shell.out.aside(&format!("{} {}\n", shell.out.aside_palette.warning(&about), plain(&text)));
    }
    shown?;
    Ok(DONE)
}

async fn show(shell: &Shell, app: &mut App) -> Result<()> {
    let mut endings = Interrupts::catch_these(&ENDINGS)?;
    loop {
        let leave = {
            let mut screen = Screen::enter()?;
            tokio::select! {
                leave = interact(&mut screen, app) => leave?,
                () = endings.next() => Leave::Quit,
            }
        };
        match leave {
            Leave::Quit => return Ok(()),
            Leave::Suspend => os::console::suspend(),
            Leave::Redraw => {}
            Leave::Run(arguments) => app.report(run_command(shell, &arguments).await),
        }
    }
}

async fn interact(screen: &mut Screen, app: &mut App) -> Result<Leave> {
    let mut input = crossterm::event::EventStream::new();
    let (mut is_stale, mut next_frame) = (true, Instant::now());
    loop {
        if is_stale && Instant::now() >= next_frame {
            screen.draw(app)?;
            (is_stale, next_frame) = (false, Instant::now() + FRAME);
        }
        let wake = if is_stale { Some(next_frame) } else { app.deadline() };
        tokio::select! {
            biased;
            event = input.next() => match event {
                Some(Ok(event)) => {
                    if let Some(leave) = app.on_input(event) {
                        return Ok(leave);
                    }
                }
                _ => return Ok(Leave::Quit),
            },
            () = sleep_until(wake.unwrap_or(next_frame)), if wake.is_some() => app.on_quiet(),
            () = app.take_next_message() => {}
        }
        is_stale = true;
    }
}

/// Hands the terminal to another command of ours, and returns the last thing that it said.
///
/// It is a process of its own because its thread that reads the keys cannot be stopped.
async fn run_command(shell: &Shell, arguments: &[String]) -> Result<String> {
    let mut command = tokio::process::Command::new(os::spawn::own_program());
    match &shell.remote {
        Some(remote) => command
            .args(["--url", remote.url.as_str()])
            .envs(remote.token.iter().map(|it| ("HOSTLER_TOKEN", it))),
        None => command.args(["--url", "local"]),
    };
    let failed = |error| Error::io("run the command", error);
    let child =
        command.args(arguments).stderr(std::process::Stdio::piped()).spawn().map_err(failed)?;
    let output = child.wait_with_output().await.map_err(failed)?;
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true => Ok(said
            .lines()
            .last()
            .and_then(|line| line.split(';').next())
            .unwrap_or_default()
            .to_owned()),
        false => Err(Error::new(Code::Internal, said.trim().trim_start_matches("error: "))),
    }
}

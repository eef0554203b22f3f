//! Embeds Hostler: runs one prompt through an ACP agent, in the current directory.
//!
//! ```sh
//! cargo run --example embed --no-default-features -- HOME_DIR PROMPT AGENT [ARG...]
//! ```
//!
//! It brings a preparer of its own, lends the turn a token that is never stored, and is its own
//! keeper, so it needs no `hostler` binary.

use std::{error::Error, path::Path, process::ExitCode};

use async_trait::async_trait;
use hostler::{
    Home, Host, KeeperOptions,
    model::{Context, Environment, EventKind, NewSession, Overlay, Prepared, TurnStatus},
    prepare::{Launch, Preparer},
};

/// Launches one command, with the context's `token` in its environment.
struct OneAgent {
    command: Vec<String>,
}

#[async_trait]
impl Preparer for OneAgent {
    async fn choose_agent(&self, _: Option<&str>, _: &Environment) -> hostler::Result<String> {
        Ok("embedded".into())
    }

    async fn prepare(&self, launch: Launch) -> hostler::Result<Prepared> {
        let mut env = launch.env;
        if let Some(token) = launch.context.get("token").and_then(|token| token.as_str()) {
            env.set("APP_TOKEN", token);
        }
        Ok(Prepared::new(self.command.clone(), launch.session.workspace.path, env))
    }
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        // A keeper is single-threaded, so this comes before any runtime is started.
        [role, dir] if role == "keeper" => Ok(hostler::keeper_main(Path::new(dir))),
        [home, prompt, command @ ..] if !command.is_empty() => serve(home, prompt, command),
        _ => Err("usage: embed HOME_DIR PROMPT AGENT [ARG...]".into()),
    }
}

#[tokio::main]
async fn serve(home: &str, prompt: &str, command: &[String]) -> Result<ExitCode, Box<dyn Error>> {
    let host = Host::builder(Home::at(home)?, KeeperOptions::own_program())
        .preparer(OneAgent { command: command.to_vec() })
        .start()
        .await?;
    let outcome = converse(&host, prompt).await;
    // Without this the agent would go on, for the next host to adopt.
    host.shutdown().await?;
    outcome
}

async fn converse(host: &Host, prompt: &str) -> Result<ExitCode, Box<dyn Error>> {
    let mut new = NewSession::new(std::env::current_dir()?);
    new.worktree = Some(false);
    new.prompt = Some(prompt.into());
    new.overlay = Some(Overlay::new(Context::from_iter([("token".into(), "lent".into())])));
    let session = host.create(new).await?;

    let mut transcript = host.transcript(&session.id).follow(0);
    loop {
        for event in transcript.next().await? {
            match event.kind {
                EventKind::Text { text } => print!("{text}"),
                // Nobody is here to ask, and the turn would wait for ever.
                EventKind::ApprovalRequested(_) => host.turns(&session.id).cancel(None).await?,
                EventKind::TurnEnded { error: Some(error), .. } => return Err(error.into()),
                EventKind::TurnEnded { status, .. } => {
                    println!();
                    return Ok(u8::from(status != TurnStatus::Completed).into());
                }
                _ => {}
            }
        }
    }
}

//! The command line: a client of the HTTP API, and the entry points of the daemon, the keeper and
//! the shell agent. It is not part of the library's interface.

mod args;
mod ask;
mod attach;
mod client;
mod commands;
mod exit;
mod input;
mod launch;
mod shell_agent;
mod stream;
mod view;

use std::process::ExitCode;

use clap::Parser;

use self::{
    args::{Cli, Command},
    exit::{Exit, Outcome},
    view::Output,
};
use crate::{Home, model::Error};

/// What every command has.
struct Shell {
    home: Home,
    out: Output,
}

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    // Before anything else is set up: a keeper is to be small, and to have one thread.
    let args: Vec<_> = std::env::args_os().collect();
    match args.as_slice() {
        [_, verb, dir] if verb == "keeper" => return crate::keeper_main(dir.as_ref()),
        [_, verb] if verb == "shell-agent" => return shell_agent::main(),
        _ => {}
    }
    let (out, outcome) = match Cli::try_parse_from(&args) {
        Ok(Cli { json, command }) => (Output::new(json), run(command, Output::new(json))),
        Err(error) if error.use_stderr() && args.iter().any(|arg| arg == "--json") => {
            let text = error.render().to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            (Output::new(true), Err(Error::invalid(cause).with_hint("see `hostler --help`").into()))
        }
        Err(error) => error.exit(),
    };
    ExitCode::from(outcome.unwrap_or_else(|Exit { status, error }| {
        error.inspect(|error| out.error(error));
        status
    }))
}

fn run(command: Command, out: Output) -> Outcome {
    let mut runtime = match command {
        Command::Serve { detached } => commands::daemon::runtime_for_serving(detached),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build().map_err(|error| Error::io("start", error))?;
    let shell = Shell { home: Home::from_env()?, out };
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, commands::run(command, shell));
    // A thread may still be waiting for an answer on the terminal.
    runtime.shutdown_background();
    outcome
}

//! The command line: a client of the HTTP API, and the entry points of the daemon, the keeper,
//! a node and the shell agent. It is not part of the library's interface.

mod acp;
mod args;
mod ask;
mod attach;
mod client;
mod commands;
mod editor;
mod exit;
mod hang;
mod input;
mod interrupts;
mod launch;
mod log;
mod managed;
mod mcp;
mod operation;
mod remote;
mod rpc;
mod shell_agent;
mod stream;
mod ui;
mod view;
mod waits;

use std::process::ExitCode;

use self::{
    args::{Cli, Command},
    exit::Outcome,
    hang::RecentHang,
    remote::Remote,
    view::Output,
};
use crate::{
    Config, Home,
    model::{Code, Error},
};

/// What every command has.
struct Shell {
    home: Home,
    out: Output,
    /// The daemon to use instead of the home's own.
    remote: Option<Remote>,
    /// The directory to act in, if not the current one.
    dir: Option<String>,
    recent_hang: RecentHang,
}

/// The flags that say which daemon to use, and from which directory.
#[derive(Default)]
struct Where {
    url: Option<String>,
    token: Option<String>,
    dir: Option<String>,
}

impl Shell {
    /// Only a command that `is_client` goes to the daemon that the configuration names.
    fn new(json: bool, Where { url, token, dir }: Where, is_client: bool) -> crate::Result<Self> {
        let home = Home::from_env()?;
        // A run's commands go to the run's own daemon.
        let is_free = client::run_credential(&home).is_none() && is_client;
        let configured = match is_free.then(|| Config::load(home.config_file())) {
            Some(Ok(config)) => config.client,
            // Otherwise a command that is meant for a server would act on this machine.
            Some(Err(error)) if url.is_none() && Config::may_name_client(home.config_file()) => {
                return Err(error);
            }
            // A mistake in the file is the daemon's to report.
            _ => None,
        };
        let remote = Remote::named(url, token, configured.as_ref())?;
        let projects =
            configured.filter(|_| remote.as_ref().is_some_and(|remote| remote.is_configured));
        let mapped = projects.and_then(|it| it.remote_dir(&std::env::current_dir().ok()?));
        let dir = dir.or(mapped.map(|dir| dir.to_string_lossy().into_owned()));
        let shell =
            Shell { home, out: Output::new(json), remote, dir, recent_hang: RecentHang::default() };
        if shell.remote.is_some() && shell.dir.as_ref().is_some_and(|dir| !dir.starts_with('/')) {
            return Err(Error::invalid("-C takes an absolute path on the daemon's machine"));
        }
        Ok(shell)
    }

    /// The directory to act in, as the API takes it.
    fn dir(&self) -> crate::Result<String> {
        let missing = |why: String| {
            Error::new(Code::DirectoryNotFound, format!("the current directory {why}"))
        };
        let cwd = match &self.dir {
            Some(dir) => std::path::absolute(crate::os::disk::expand_home(dir.as_ref())),
            None => std::env::current_dir(),
        };
        let cwd = cwd.map_err(|error| missing(format!("cannot be used: {error}")))?;
        cwd.into_os_string()
            .into_string()
            .map_err(|_| missing("has a path that is not UTF-8".into()))
    }

    fn refuse_remote(&self, what: &str) -> crate::Result<()> {
        match &self.remote {
            Some(_) => {
                Err(Error::invalid(format!("{what} works only on the daemon's own machine"))
                    .with_hint("`--url local` names this machine's daemon"))
            }
            None => Ok(()),
        }
    }
}

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    // Before anything else is set up: a keeper is to be small, and to have one thread.
    let args: Vec<_> = std::env::args_os().collect();
    match args.as_slice() {
        [_, verb, dir] if verb == "keeper" => {
            // macOS makes a pipe and marks it close-on-exec in two steps, so a keeper that is
            // started in between would hold another child's pipe open for as long as it lives.
            crate::os::spawn::close_inherited_descriptors();
            return crate::keeper_main(dir.as_ref());
        }
        [_, verb, dir] if verb == "node" => return crate::node::far::main(dir.as_ref()),
        #[cfg(target_os = "linux")]
        [_, verb, dir] if verb == crate::sandbox::PROXY_VERB => {
            return crate::sandbox::supervisor::main(dir.as_ref());
        }
        #[cfg(target_os = "linux")]
        [_, verb] if verb == crate::sandbox::INIT_VERB => {
            return crate::sandbox::init::main(crate::node::far::main);
        }
        [_, verb, codex, arguments @ ..] if verb == crate::sandbox::CODEX_VERB => {
            return crate::sandbox::codex::main(codex, arguments);
        }
        [_, verb] if verb == "shell-agent" => return shell_agent::main(),
        [_, verb] if verb == launch::LAUNCHER => return launch::launcher_main(),
        _ => commands::complete::answer_shell(),
    }
    if args.len() == 1 {
        Output::new(false).aside(args::FIRST_STEPS);
        return ExitCode::from(exit::USAGE);
    }
    let (out, outcome) = match args::parse(&args) {
        Ok(cli) => (Output::new(cli.json), run(cli)),
        Err(error) if error.use_stderr() && args.iter().any(|arg| arg == "--json") => {
            let text = error.render().to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            (Output::new(true), Err(Error::invalid(cause).with_hint("see `hostler --help`").into()))
        }
        Err(error) => error.exit(),
    };
    ExitCode::from(outcome.unwrap_or_else(|exit| exit.report(&out)))
}

fn run(Cli { json, url, token, dir, command }: Cli) -> Outcome {
    let mut runtime = match command {
        Command::Serve { detached, .. } => commands::daemon::runtime_for_serving(detached),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build().map_err(|error| Error::io("start", error))?;
    let shell =
        Shell::new(json, Where { url, token, dir }, !matches!(command, Command::Serve { .. }))?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, commands::run(command, shell));
    // A thread may still be waiting for an answer on the terminal.
    runtime.shutdown_background();
    outcome
}

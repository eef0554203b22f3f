//! Starting git: under a keeper if it may run the user's code, and directly if it cannot.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Output},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    keeper::{Ending, Keepers},
    model::{Code, Environment, Error, Prepared, Result, limits},
    os,
};

/// These only read, or write objects, and start no hook, filter, signer or monitor. A keeper would
/// take longer to start than most of them run. Every other command gets one.
const SELF_CONTAINED: [&str; 18] = [
    "cat-file",
    "check-attr",
    "check-ref-format",
    "config",
    "diff-tree",
    "for-each-ref",
    "grep",
    "ls-files",
    "ls-tree",
    "merge-base",
    "remote",
    "rev-list",
    "rev-parse",
    "show-ref",
    "symbolic-ref",
    "unpack-file",
    "var",
    "version",
];

/// `merge-tree --write-tree` came with it.
const OLDEST_GIT: [u32; 2] = [2, 38];

/// Fails if `git version` printed that of a git which is too old.
pub fn check_version(printed: &str) -> Result<()> {
    let numbers: Vec<u32> =
        printed.trim().split([' ', '.']).filter_map(|part| part.parse().ok()).take(2).collect();
    let [major, minor] = OLDEST_GIT;
    if numbers.is_empty() || numbers.as_slice() >= &OLDEST_GIT {
        return Ok(());
    }
    let message = format!("{} is too old: Hostler needs {major}.{minor} or later", printed.trim());
    Err(Error::new(Code::GitFailed, message).with_hint("install a later git, first on the PATH"))
}

/// What keeps the git commands of one call to a node.
pub struct Supervisor {
    pub keepers: Arc<Keepers>,
    /// How the names of its keepers begin. It is unique to the call.
    pub prefix: String,
    /// Ends the command that is running, and refuses further ones that would need a keeper. Those
    /// that only read still run, so the caller can find out how far it got.
    pub interrupt: CancellationToken,
    /// Where the output goes that is to be shown.
    pub output: Option<mpsc::Sender<String>>,
    pub started: AtomicU64,
    /// A hash of the last `PATH` whose git was recent enough. All calls to the node share it.
    pub checked_path: Arc<AtomicU64>,
}

pub(super) struct Invocation<'a> {
    /// For git itself, before the command.
    pub options: &'a [&'a str],
    pub args: &'a [&'a str],
    pub dir: &'a Path,
    pub env: &'a Environment,
    pub timeout: Duration,
    pub ignores_interrupt: bool,
    pub shows_output: bool,
}

impl Invocation<'_> {
    pub async fn run(&self, supervisor: Option<&Supervisor>) -> Result<Output> {
        if let Some(supervisor) = supervisor {
            self.check_version_once(&supervisor.checked_path).await?;
        }
        let verb = verb_of(self.args);
        let is_self_contained = (SELF_CONTAINED.contains(&verb)
            && !self.args.contains(&"--filters"))
            || self.args.starts_with(&["worktree", "list"])
            || (verb == "commit-tree" && self.args.contains(&"--no-gpg-sign"));
        match supervisor.filter(|_| !is_self_contained) {
            Some(supervisor) => self.run_under_keeper(supervisor).await,
            None => self.run_directly().await,
        }
    }

    async fn check_version_once(&self, checked_path: &AtomicU64) -> Result<()> {
        let path = BuildHasherDefault::<DefaultHasher>::new().hash_one(self.env.get("PATH"));
        if checked_path.load(Ordering::Relaxed) != path {
            let version =
                Invocation { options: &[], args: &["version"], ..*self }.run_directly().await?;
            check_version(&String::from_utf8_lossy(&version.stdout))?;
            checked_path.store(path, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn run_directly(&self) -> Result<Output> {
        // By its path, since the standard library forks to search another PATH than its own.
        let found = self.env.get("PATH").and_then(|path| os::program::find("git", path, self.dir));
        let mut command = Command::new(found.unwrap_or("git".into()));
        command.arg0("git");
        // Whatever reads the index would start the user's file monitor.
        command.args(["-c", "core.fsmonitor=false"]).args(self.options);
        command.args(self.args).current_dir(self.dir).env_clear().envs(&self.env.0);
        let output = os::command::run(command, self.timeout, limits::DIFF_BYTES).await;
        output.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Error::new(Code::ProgramNotFound, "git is not on the PATH").with_hint("install git")
            }
            io::ErrorKind::TimedOut => self.timed_out(),
            io::ErrorKind::FileTooLarge => self.printed_too_much(),
            _ => Error::io("run git", error),
        })
    }

    async fn run_under_keeper(&self, supervisor: &Supervisor) -> Result<Output> {
        let Supervisor { keepers, prefix, interrupt, output, started, .. } = supervisor;
        let interrupt = if self.ignores_interrupt { &CancellationToken::new() } else { interrupt };
        let stopped =
            || Error::new(Code::Cancelled, format!("`git {}` was stopped", verb_of(self.args)));
        if interrupt.is_cancelled() {
            return Err(stopped());
        }
        let name = format!("{prefix}-{}", started.fetch_add(1, Ordering::Relaxed));
        // The keeper would end a `gc` in the background half way through.
        let git = ["git", "-c", "maintenance.auto=false"];
        let command = git
            .iter()
            .chain(self.options)
            .chain(self.args)
            .map(|word| (*word).to_owned())
            .collect();
        let command = Prepared::new(command, self.dir.to_owned(), self.env.clone());
        let deadline = tokio::time::Instant::now() + self.timeout;
        let ends = async { drop(tokio::time::timeout_at(deadline, interrupt.cancelled()).await) };
        let output = output.as_ref().filter(|_| self.shows_output);
        match keepers.run_command(&name, command, limits::DIFF_BYTES, output, ends).await? {
            Ending::Exited(output) => Ok(output),
            Ending::TooMuchOutput => Err(self.printed_too_much()),
            Ending::Interrupted if tokio::time::Instant::now() >= deadline => Err(self.timed_out()),
            Ending::Interrupted => Err(stopped()),
        }
    }

    fn timed_out(&self) -> Error {
        let (verb, allowed) = (verb_of(self.args), humantime::format_duration(self.timeout));
        Error::new(Code::GitFailed, format!("`git {verb}` did not finish in {allowed}"))
    }

    fn printed_too_much(&self) -> Error {
        let message = format!(
            "`git {}` printed more than {} MiB",
            verb_of(self.args),
            limits::DIFF_BYTES >> 20
        );
        Error::new(Code::TooLarge, message).with_hint(format!("use git in {}", self.dir.display()))
    }
}

pub(super) fn verb_of<'a>(args: &[&'a str]) -> &'a str {
    args.iter()
        .copied()
        .find(|arg| !arg.starts_with('-') && !arg.contains('='))
        .unwrap_or("version")
}

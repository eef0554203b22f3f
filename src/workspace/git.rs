//! Calls to the git command.

use std::{
    io,
    path::{Path, PathBuf},
    process::{Command, Output},
    time::Duration,
};

use crate::{
    model::{Code, Environment, Error, Result, limits, tail},
    os,
};

/// Long enough for a checkout of a very large repository.
const TIMEOUT: Duration = Duration::from_secs(600);

/// The variables that point git at a repository other than the one it stands in.
pub const GIT_LOCATION_VARIABLES: [&str; 13] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_REPLACE_REF_BASE",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
    "GIT_PREFIX",
];

/// Git in one directory, with one user's environment.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    env: Environment,
}

impl Git {
    pub fn new(dir: &Path, env: &Environment) -> Self {
        let mut env = env.clone();
        env.0.retain(|name, _| !GIT_LOCATION_VARIABLES.contains(&name.as_str()));
        // Never ask, never take a lock just to refresh an index, and fail in words we can match.
        for (name, value) in
            [("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("LANGUAGE", "en")]
        {
            env.set(name, value);
        }
        Self { dir: dir.to_owned(), env }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), env: self.env.clone() }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.env.set(name, value);
        git
    }

    /// Runs git, whatever its exit status.
    pub async fn attempt(&self, args: &[&str]) -> Result<Output> {
        if !self.dir.is_dir() {
            return Err(Error::new(
                Code::DirectoryNotFound,
                format!("{} does not exist", self.dir.display()),
            ));
        }
        let mut command = Command::new("git");
        command.args(args).current_dir(&self.dir).env_clear().envs(&self.env.0);
        let verb = args.first().copied().unwrap_or_default();
        os::command::run(command, TIMEOUT, limits::DIFF_BYTES).await.map_err(|error| {
            match error.kind() {
                io::ErrorKind::NotFound => {
                    Error::new(Code::ProgramNotFound, "git is not on the PATH")
                        .with_hint("install git")
                }
                io::ErrorKind::TimedOut => Error::new(
                    Code::GitFailed,
                    format!("`git {verb}` did not finish in 10 minutes"),
                ),
                io::ErrorKind::FileTooLarge => {
                    let message =
                        format!("`git {verb}` printed more than {} MiB", limits::DIFF_BYTES >> 20);
                    Error::new(Code::TooLarge, message)
                        .with_hint(format!("use git in {}", self.dir.display()))
                }
                _ => Error::io("run git", error),
            }
        })
    }

    /// What git printed, if it succeeded.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let output = self.attempt(args).await?;
        if !output.status.success() {
            return Err(failure(args, &output));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// The one line that git printed.
    pub async fn line(&self, args: &[&str]) -> Result<String> {
        let mut line = self.run(args).await?;
        line.truncate(line.strip_suffix('\n').map_or(line.len(), str::len));
        Ok(line)
    }

    /// The line that git printed, or none if it said no by exiting with 1.
    pub async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.attempt(args).await?;
        match output.status.code() {
            Some(0) => {
                Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()))
            }
            Some(1) => Ok(None),
            _ => Err(failure(args, &output)),
        }
    }

    /// The commit that `revision` names, if any.
    pub async fn commit(&self, revision: &str) -> Result<Option<String>> {
        let revision = format!("{revision}^{{commit}}");
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &revision]).await
    }
}

pub fn failure(args: &[&str], output: &Output) -> Error {
    let said = String::from_utf8_lossy(&output.stderr);
    let code =
        if said.contains("No space left on device") { Code::DiskFull } else { Code::GitFailed };
    let said = Some(tail(said.trim(), 4096).to_owned()).filter(|said| !said.is_empty());
    let verb = args.first().copied().unwrap_or_default();
    Error::new(code, format!("`git {verb}` failed: {}", said.unwrap_or(output.status.to_string())))
}

//! Calls to the git command.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    sync::Arc,
    time::Duration,
};

use tempfile::TempDir;

use super::{
    layout::{common_dir, is_git_dir, own_dir},
    process::{Invocation, Supervisor, verb_of},
};
use crate::{
    model::{Code, Environment, Error, GIT_LOCATION_VARIABLES, Result, tail},
    os::{self, tasks::Boxed},
};

/// How often a command is tried when it meets a worktree that another git is adding or removing.
const TRIES: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(600);
/// For each command that tidies up after an interrupt. A host that is going away waits that long.
const TIDY_TIMEOUT: Duration = Duration::from_secs(5);
/// Paths given to one command.
pub const BATCH: usize = 200;

/// Below this, a failure to write is put down to the disk.
const FULL_DISK_BYTES: u64 = 1024 * 1024;

/// How git finds its repository.
#[derive(Clone, Copy)]
enum Place {
    /// In its directory or above, as it does for the user.
    Anywhere,
    /// Its directory is the root of a working tree, or a bare repository. It looks no further.
    Root,
}

/// Git in one directory, with one user's environment.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    place: Place,
    env: Environment,
    /// Settings that override the user's, as `NAME=VALUE`.
    config: Vec<&'static str>,
    timeout: Duration,
    supervisor: Option<Arc<Supervisor>>,
    ignores_interrupt: bool,
    shows_output: bool,
    /// Where new objects go instead of the repository. It is deleted with the last clone of this.
    scratch_objects: Option<Arc<TempDir>>,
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
        Self {
            dir: dir.to_owned(),
            place: Place::Anywhere,
            env,
            // Every message that Hostler reads or writes is UTF-8.
            config: vec!["i18n.commitEncoding=UTF-8", "i18n.logOutputEncoding=UTF-8"],
            timeout: TIMEOUT,
            supervisor: None,
            ignores_interrupt: false,
            shows_output: false,
            scratch_objects: None,
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn env(&self) -> &Environment {
        &self.env
    }

    /// Git at the root of a working tree, or in a bare repository. It never looks above `dir`.
    pub fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), place: Place::Root, ..self.clone() }
    }

    /// Git in a directory of the user's, in whichever repository holds that.
    pub fn around(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), place: Place::Anywhere, ..self.clone() }
    }

    pub fn configured(&self, settings: &[&'static str]) -> Self {
        Self { config: [&self.config, settings].concat(), ..self.clone() }
    }

    /// Git in a repository inside this one, which has objects and an index of its own.
    pub fn in_other_repository(&self, dir: &Path) -> Self {
        let mut git = self.at(dir);
        git.env.0.retain(|name, _| !GIT_LOCATION_VARIABLES.contains(&name.as_str()));
        git
    }

    /// How long each call may take, its hooks included.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Git whose hooks, filters and helpers run under keepers.
    pub fn supervised(self, supervisor: Supervisor) -> Self {
        Self { supervisor: Some(Arc::new(supervisor)), ..self }
    }

    /// Git that still runs once its call has been interrupted, but not for long.
    pub fn for_tidying(&self) -> Self {
        match self.supervisor.as_ref().is_some_and(|it| it.interrupt.is_cancelled()) {
            true => Self { ignores_interrupt: true, ..self.clone().within(TIDY_TIMEOUT) },
            false => self.clone(),
        }
    }

    /// Git whose output, with that of its hooks, also goes to the caller of the node as it comes.
    pub fn showing_output(&self) -> Self {
        Self { shows_output: true, ..self.clone() }
    }

    pub fn has_scratch_index(&self) -> bool {
        self.env.get("GIT_INDEX_FILE").is_some()
    }

    pub fn with_own_index(&self) -> Self {
        let mut git = self.clone();
        git.env.0.remove("GIT_INDEX_FILE");
        git
    }

    /// Git that reads the repository's objects, and leaves none of its own there.
    pub async fn leaving_no_objects(&self) -> Result<Self> {
        let objects = self.own_file("objects").await?;
        let scratch = os::tasks::blocking(move || {
            let make = || {
                let dir = tempfile::tempdir()?;
                std::fs::create_dir(dir.path().join("info"))?;
                std::fs::write(
                    dir.path().join("info/alternates"),
                    objects.as_os_str().as_encoded_bytes(),
                )?;
                std::io::Result::Ok(dir)
            };
            make().map_err(|error| Error::io("make a temporary directory", error))
        });
        let scratch = Arc::new(scratch.await?);
        let git = self.with("GIT_OBJECT_DIRECTORY", &scratch.path().to_string_lossy());
        Ok(Self { scratch_objects: Some(scratch), ..git })
    }

    /// Git that signs commits with Hostler's name, for objects that are on no branch.
    pub fn as_hostler(&self) -> Self {
        ["AUTHOR", "COMMITTER"].iter().fold(self.clone(), |git, role| {
            git.with(&format!("GIT_{role}_NAME"), "Hostler")
                .with(&format!("GIT_{role}_EMAIL"), "hostler@localhost")
        })
    }

    /// Whether the user has given git a name to commit with.
    pub async fn has_identity(&self) -> Result<bool> {
        let knows =
            async |role| Ok::<_, Error>(self.attempt(&["var", role]).await?.status.success());
        Ok(tokio::try_join!(knows("GIT_AUTHOR_IDENT"), knows("GIT_COMMITTER_IDENT"))?
            == (true, true))
    }

    /// Git that commits as the user, or as Hostler if the user has given git no name.
    pub async fn as_user(&self) -> Result<Self> {
        Ok(if self.has_identity().await? { self.clone() } else { self.as_hostler() })
    }

    /// Whether its directory is a repository with no working tree of its own.
    pub async fn is_bare(&self) -> Result<bool> {
        // A `.git` directory that has been made bare never gets an index.
        let is_ordinary = own_dir(&self.dir).join("index").exists();
        let ask = ["rev-parse", "--is-inside-work-tree"];
        Ok(!is_ordinary
            && self.dir.is_dir()
            && self.attempt(&ask).await?.stdout.starts_with(b"false"))
    }

    /// Whether a setting of the user's is true.
    pub async fn is_set(&self, name: &str) -> Result<bool> {
        Ok(self.ask(&["config", "--type=bool", name]).await?.is_some_and(|value| value == "true"))
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.env.set(name, value);
        git
    }

    /// Runs git, whatever its exit status.
    ///
    /// The future is boxed. Inline, its kilobytes would be in every caller's future, several times
    /// over where calls are joined, and unoptimised builds would run out of stack.
    pub fn attempt<'a>(&'a self, args: &'a [&'a str]) -> Boxed<'a, Result<Output>> {
        Box::pin(self.attempt_with_retries(args))
    }

    async fn attempt_with_retries(&self, args: &[&str]) -> Result<Output> {
        if !self.dir.is_dir() {
            return Err(Error::new(
                Code::DirectoryNotFound,
                format!("{} does not exist", self.dir.display()),
            ));
        }
        let (dir, mut env) = (&self.dir, self.env.clone());
        let mut options: Vec<_> = self.config.iter().flat_map(|setting| ["-c", setting]).collect();
        match self.place {
            // Under `safe.bareRepository`, git uses only a bare repository that is named.
            Place::Root if is_git_dir(dir) && !dir.join(".git").exists() => {
                options.push("--git-dir=.")
            }
            Place::Root => env.confine_git_to(dir),
            Place::Anywhere => {}
        }
        let Self { timeout, ignores_interrupt, shows_output, .. } = *self;
        let invocation = Invocation {
            options: &options,
            args,
            dir,
            env: &env,
            timeout,
            ignores_interrupt,
            shows_output,
        };
        let log = |error: &Error| tracing::warn!(dir = %self.dir.display(), "{error}");
        let mut tries = 1;
        loop {
            let output = invocation.run(self.supervisor.as_deref()).await.inspect_err(log)?;
            if tries == TRIES || !has_met_half_a_worktree(&output) {
                return Ok(output);
            }
            tries += 1;
        }
    }

    /// What git printed, if it succeeded.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args).await?).into_owned())
    }

    pub async fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        let output = self.attempt(args).await?;
        if !output.status.success() {
            return Err(self.name_full_disk(failure(args, &output)));
        }
        Ok(output.stdout)
    }

    /// Runs a command that reads `input`, and that may start none of the user's code. It writes to
    /// `output` if there is one, and else what it printed is returned.
    pub async fn filter(&self, args: &[&str], input: File, output: Option<File>) -> Result<String> {
        let mut env = self.env.clone();
        env.confine_git_to(&self.dir);
        let mut command = tokio::process::Command::new("git");
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        if is_git_dir(&self.dir) && !self.dir.join(".git").exists() {
            command.arg("--git-dir=.");
        }
        command.args(args).current_dir(&self.dir).env_clear().envs(&env.0).kill_on_drop(true);
        command.stdin(input).stdout(output.map_or(Stdio::piped(), Stdio::from));
        let child = command.stderr(Stdio::piped()).spawn();
        let child = child
            .map_err(|error| Error::io(format_args!("run git in {}", self.dir.display()), error))?;
        let late =
            |_| Error::new(Code::GitFailed, format!("`git {}` took too long", verb_of(args)));
        let output =
            tokio::time::timeout(self.timeout, child.wait_with_output()).await.map_err(late)?;
        match output.map_err(|error| Error::io("run git", error))? {
            output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
            output => Err(self.name_full_disk(failure(args, &output))),
        }
    }

    /// Git often says only that it was unable to write a file.
    pub fn name_full_disk(&self, error: Error) -> Error {
        let is_full = os::disk::free_bytes(&self.dir).is_ok_and(|free| free < FULL_DISK_BYTES);
        if !is_full || !["write", "create"].iter().any(|word| error.message.contains(word)) {
            return error;
        }
        let error =
            error.context(format_args!("the disk that holds {} is full", self.dir.display()));
        Error { code: Code::DiskFull, retryable: true, ..error }.with_hint("free some disk space")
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

    /// The commit that a local branch is at, if there is such a branch.
    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        // It also lists the refs under that name, and those that it fits as a pattern.
        let found = self.run(&["for-each-ref", "--format=%(objectname) %(refname)", &name]).await?;
        let exact =
            found.lines().filter_map(|line| line.split_once(' ')).find(|entry| entry.1 == name);
        Ok(exact.map(|entry| entry.0.to_owned()))
    }

    /// The commit that a user means by `revision`, and its full ref name, which may be empty. A
    /// branch goes before a tag of the same name, as it does in `git switch`.
    pub async fn resolve(&self, revision: &str) -> Result<(String, String)> {
        let unknown = || Error::invalid(format!("`{revision}` names no commit in this repository"));
        if revision.starts_with(['-', '^']) {
            return Err(unknown());
        }
        let exact = match self.tip(revision).await? {
            Some(_) => &format!("refs/heads/{revision}"),
            None => revision,
        };
        let commit = self.commit(exact).await.ok().flatten().ok_or_else(unknown)?;
        let name = ["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", exact];
        Ok((commit, self.line(&name).await?))
    }

    /// The branch that is checked out; none when HEAD is detached.
    pub async fn branch(&self) -> Result<Option<String>> {
        let name = self.ask(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.line(&["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{tree}}")])
            .await
    }

    /// As [`tree_of`](Self::tree_of) for several object ids, in one call.
    pub async fn trees_of<const N: usize>(&self, ids: [&str; N]) -> Result<[String; N]> {
        let names = ids.map(|id| format!("{id}^{{tree}}"));
        let printed =
            self.run(&[&["rev-parse"], &names.each_ref().map(String::as_str)[..]].concat()).await?;
        let mut lines = printed.lines().map(str::to_owned);
        Ok(ids.map(|_| lines.next().unwrap_or_default()))
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(older == newer
            || self.ask(&["merge-base", "--is-ancestor", older, newer]).await?.is_some())
    }

    /// The entries that a command with `-z` printed.
    pub async fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(args).await?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Runs a command on `paths`, however many there are. None is taken for a pattern.
    pub async fn on_paths(&self, command: &[&str], paths: &[String]) -> Result<()> {
        self.list_paths(command, paths).await.map(drop)
    }

    /// As [`on_paths`](Self::on_paths), and returns what a command with `-z` printed.
    pub async fn list_paths(&self, command: &[&str], paths: &[String]) -> Result<Vec<String>> {
        let mut entries = Vec::new();
        for batch in paths.chunks(BATCH) {
            let mut args = [&["--literal-pathspecs"], command, &["--"]].concat();
            args.extend(batch.iter().map(String::as_str));
            entries.extend(self.list(&args).await?);
        }
        Ok(entries)
    }

    /// Makes the index that of `commit`, and moves the current branch there. No file changes.
    pub async fn reset(&self, commit: &str) -> Result<()> {
        self.run(&["reset", "--quiet", commit, "--"]).await?;
        // The reset marks a new file outside a sparse checkout as absent, although it is on disk.
        // Git corrects that as it reads the index, but would miss it once the file is deleted.
        if self.is_set("core.sparseCheckout").await? {
            self.run(&["update-index", "--force-write-index"]).await?;
        }
        Ok(())
    }

    /// A file of git's own for this working tree, such as `index`.
    pub async fn own_file(&self, name: &str) -> Result<PathBuf> {
        // The two that every checkpoint needs are found without starting git.
        let dir = match name {
            "index" if !self.has_scratch_index() => {
                Some(own_dir(&self.dir)).filter(|dir| dir.is_dir())
            }
            "objects" if self.scratch_objects.is_none() => common_dir(&self.dir),
            _ => None,
        };
        if let Some(dir) = dir {
            return Ok(dir.join(name));
        }
        Ok(self.line(&["rev-parse", "--path-format=absolute", "--git-path", name]).await?.into())
    }

    /// Makes a commit that is on no branch and runs no hook.
    pub async fn record(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.as_hostler().line(&args).await
    }

    /// Points a ref of ours at `commit`, which garbage collection then spares.
    pub async fn keep(&self, name: &str, commit: &str) -> Result<()> {
        self.run(&["update-ref", name, commit]).await.map(drop)
    }

    /// Deletes every ref under `prefix`.
    pub async fn forget(&self, prefix: &str) -> Result<()> {
        for name in self.run(&["for-each-ref", "--format=%(refname)", prefix]).await?.lines() {
            self.run(&["update-ref", "-d", name]).await?;
        }
        Ok(())
    }
}

/// A pathspec for one path that git has listed. The bytes of a name that were not UTF-8 have been
/// replaced, and match anything.
pub fn pathspec(path: &str) -> String {
    let as_pattern = |letter| match letter {
        char::REPLACEMENT_CHARACTER => "*".to_owned(),
        '*' | '?' | '[' | '\\' => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    match is_lossy(path) {
        true => format!(":(glob){}", path.chars().map(as_pattern).collect::<String>()),
        false => format!(":(literal){path}"),
    }
}

pub fn is_lossy(path: &str) -> bool {
    path.contains(char::REPLACEMENT_CHARACTER)
}

pub fn failure(args: &[&str], output: &Output) -> Error {
    let said = String::from_utf8_lossy(if output.stderr.is_empty() {
        &output.stdout
    } else {
        &output.stderr
    });
    let is_full = ["No space left on device", "Out of diskspace", "Disk quota exceeded"];
    let code = if is_full.iter().any(|words| said.contains(words)) {
        Code::DiskFull
    } else {
        Code::GitFailed
    };
    let said = Some(tail(said.trim(), 4096).to_owned()).filter(|said| !said.is_empty());
    let verb = verb_of(args);
    let cause = Error::new(code, said.unwrap_or(output.status.to_string()));
    let error = cause.context(format_args!("`git {verb}` failed"));
    tracing::warn!(status = %output.status, "{error}");
    error
}

/// Git writes a new worktree's files one by one, and dies if it reads another's between two.
fn has_met_half_a_worktree(output: &Output) -> bool {
    let said = String::from_utf8_lossy(&output.stderr);
    let is_fatal =
        |line: &str| line.starts_with("fatal: failed to read ") && line.contains("/commondir");
    output.status.code() == Some(128) && said.lines().any(is_fatal)
}

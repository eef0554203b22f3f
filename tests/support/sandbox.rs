//! A temporary home, PATH and git repository, and the commands that run in them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::network::Network;
use super::{Events, HOSTLER, Output, Process, Running, json_lines, system_tool, write_file};

/// All that is on PATH besides `hostler`, so that no agent of the machine is ever discovered.
const TOOLS: &[&str] =
    &["bash", "cat", "env", "git", "id", "ls", "mkdir", "python3", "rm", "setsid", "sh", "sleep"];

const GIT_CONFIG: &str = "[user]\nname = Test\nemail = test@example.invalid\n";

pub struct Sandbox {
    pub root: PathBuf,
    /// `HOME`.
    pub home: PathBuf,
    /// `HOSTLER_HOME`.
    pub hostler_home: PathBuf,
    /// The only directory on `PATH`.
    pub bin: PathBuf,
    /// Where commands run: a repository with one commit, of `README.md`, on `main`.
    pub repo: PathBuf,
    /// Unique. A process that has it as an argument belongs to this sandbox.
    pub tag: String,
    pub(super) dir: TempDir,
    env: BTreeMap<String, OsString>,
    wrapper: Vec<OsString>,
    network: Option<Network>,
}

impl Sandbox {
    /// A sandbox in which the agent `scripted` is configured and no daemon runs yet.
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("hostler-").tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let [home, hostler_home, bin, repo, tmp] =
            ["home", "hostler", "bin", "repo", "tmp"].map(|name| root.join(name)).map(private_dir);
        let env = [
            ("HOME", home.clone().into()),
            ("HOSTLER_HOME", hostler_home.clone().into()),
            ("PATH", bin.clone().into()),
            ("SHELL", bin.join("bash").into()),
            ("TMPDIR", tmp.into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let tag = format!("sandbox-{:016x}", fastrand::u64(..));
        let (wrapper, network) = (Vec::new(), None);
        let sandbox = Self { root, home, hostler_home, bin, repo, tag, dir, env, wrapper, network };

        sandbox.install("hostler", Path::new(HOSTLER));
        for tool in TOOLS {
            sandbox.install(tool, &system_tool(tool));
        }
        // The daemon asks a login shell for its environment, and /etc/profile resets PATH.
        let profile = format!("export PATH='{}' GIT_CONFIG_NOSYSTEM=1\n", sandbox.bin.display());
        write_file(&sandbox.home.join(".profile"), profile);
        write_file(&sandbox.home.join(".gitconfig"), GIT_CONFIG);
        sandbox.git(&["init", "--initial-branch=main"]);
        sandbox.commit("README.md", "# Test\n");
        sandbox.configure("");
        sandbox
    }

    /// A sandbox whose commands run in a network namespace that has only loopback.
    pub fn offline() -> Self {
        let (network, mut sandbox) = (Network::new(), Self::new());
        sandbox.wrap(network.enter());
        sandbox.network = Some(network);
        sandbox
    }

    /// Replaces `config.toml` with `toml` followed by the agent `scripted`.
    pub fn configure(&self, toml: &str) {
        let scripted = self.scripted_profile("scripted", &[]);
        let sweep = super::sweeps() && !toml.contains("force_sweep");
        let sweep = if sweep { "force_sweep = true\n" } else { "" };
        let (default, node) = match super::uses_node() {
            true => ("default_node = 'far'\n", self.node_profile("far")),
            false => ("", String::new()),
        };
        let config = format!("{sweep}{default}{toml}\n{scripted}\n{node}");
        write_file(&self.hostler_home.join("config.toml"), config);
    }

    /// A node that is a shell on this machine, with a directory of its own in the sandbox.
    pub fn node_profile(&self, name: &str) -> String {
        format!("[nodes.{name}]\ncommand = 'sh'\ndir = '{}'\n", self.root.join(name).display())
    }

    /// Puts a program on PATH.
    pub fn install(&self, name: &str, program: &Path) {
        symlink(program, self.bin.join(name)).unwrap();
    }

    /// `git submodule` is a shell script that needs these.
    pub fn install_git_submodule(&self) {
        for tool in ["basename", "sed", "uname"] {
            self.install(tool, &system_tool(tool));
        }
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
    }

    /// Runs every later command through `prefix`, whose program needs an absolute path.
    pub fn wrap(&mut self, prefix: Vec<OsString>) {
        self.wrapper = prefix;
    }

    /// A program on the sandbox's PATH, to be run with [`Running::spawn`].
    pub fn command(&self, program: &str) -> Command {
        let mut words = self.wrapper.iter().cloned().chain([self.bin.join(program).into()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_clear().envs(&self.env).current_dir(&self.repo);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        // A session on a node always has a worktree.
        let args = args.iter().filter(|arg| **arg != "--here" || !super::uses_node());
        Running::spawn(self.command("hostler").args(args))
    }

    /// Runs `hostler` to its end, with no terminal and no input.
    #[track_caller]
    pub fn hostler(&self, args: &[&str]) -> Output {
        self.spawn(args).finish()
    }

    /// The answer of a command that must succeed, with `--json` added.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.hostler(&[args, &["--json"]].concat()).ok().json()
    }

    #[track_caller]
    pub fn show(&self, session: &str) -> Value {
        self.json(&["show", session])
    }

    #[track_caller]
    pub fn workspace(&self, session: &str) -> PathBuf {
        match super::uses_node() {
            true => self.show(session)["workspace"]["path"].as_str().unwrap().into(),
            false => self.hostler(&["path", session]).ok().stdout.trim_end().into(),
        }
    }

    /// The events stored so far.
    #[track_caller]
    pub fn events(&self, session: &str) -> Vec<Value> {
        json_lines(&self.hostler(&["logs", session, "--json"]).ok().stdout)
    }

    /// The stored events, then the live ones.
    pub fn follow(&self, session: &str) -> Events {
        Events::new(self.spawn(&["logs", session, "-f", "--json"]))
    }

    /// The contents of `daemon.json`.
    pub fn daemon_info(&self) -> Value {
        let path = self.hostler_home.join("daemon.json");
        serde_json::from_slice(&fs::read(path).expect("no daemon has started")).unwrap()
    }

    #[track_caller]
    pub fn daemon(&self) -> Process {
        let daemon = Process::of(&self.daemon_info()["pid"]);
        assert!(self.owns(daemon), "daemon.json names {daemon:?}, which is not this sandbox's");
        daemon
    }

    /// Runs git in the repository and returns its trimmed stdout.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Running::spawn(self.command("git").args(args)).finish().ok().stdout.trim().to_owned()
    }

    pub fn commit(&self, path: &str, content: impl AsRef<[u8]>) {
        write_file(&self.repo.join(path), content);
        self.git(&["add", "--", path]);
        self.git(&["commit", "--message", &format!("Write {path}")]);
    }
}

fn private_dir(path: PathBuf) -> PathBuf {
    fs::DirBuilder::new().mode(0o700).create(&path).unwrap();
    path
}

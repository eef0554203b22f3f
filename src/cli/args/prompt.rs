//! The flags of the commands that take a prompt.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use crate::model::{ApprovalPolicy, parse_duration};

#[derive(Args)]
pub struct Run {
    /// Default: the configured one, or the first one installed. Each further one makes an attempt
    #[arg(short, long)]
    pub agent: Vec<String>,
    /// Make this many attempts with each agent or model, named NAME-1, NAME-2 and so on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub attempts: Option<u8>,
    /// Default: made from the prompt
    #[arg(short, long)]
    pub name: Option<String>,
    /// Work in this directory, not in a new worktree
    #[arg(long)]
    pub here: bool,
    /// Values for {{context.KEY}} in the agent's profile
    #[arg(long, value_name = "JSON|@FILE")]
    pub context: Option<String>,
    /// For CI: however the turn ends, stop the run, and the daemon if this call started it
    #[arg(long, conflicts_with_all = ["detach", "draft"])]
    pub once: bool,
    /// Create the session, and leave it to `hostler start`
    #[arg(long, conflicts_with = "overlay")]
    pub draft: bool,
    /// Take over that session's conversation, in its workspace
    #[arg(long, value_name = "SESSION", conflicts_with = "here")]
    pub follow_up: Option<String>,
    /// Work in that session's workspace, in a conversation of its own
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["here", "follow_up"])]
    pub workspace: Option<String>,
    /// Start once that session is merged, from the result
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["once", "overlay"])]
    pub needs: Vec<String>,
    /// Start from this branch or commit, not from HEAD; a branch is the target too
    #[arg(long, value_name = "REF", conflicts_with = "here")]
    pub base: Option<String>,
    /// The branch to start from and land on; a remote's, such as origin/main, is fetched first
    #[arg(long, value_name = "BRANCH", conflicts_with_all = ["here", "follow_up", "workspace"])]
    pub target: Option<String>,
    /// Start from this issue, with its comments
    #[arg(long, value_name = "N|URL", group = "topic", conflicts_with_all = ["here", "follow_up", "workspace"])]
    pub issue: Option<String>,
    /// Start from this pull request's branch, and make it the session's
    #[arg(long, value_name = "N|URL", group = "topic")]
    #[arg(conflicts_with_all = ["here", "follow_up", "workspace", "base", "target", "include_changes"])]
    pub pr: Option<String>,
    /// Approve an outsider's issue or pull request, with the code that a first try prints
    #[arg(long, value_name = "CODE", requires = "topic")]
    pub accept: Option<String>,
    /// The worktree's new branch. Default: hostler/NAME
    #[arg(long, conflicts_with = "here")]
    pub branch: Option<String>,
    /// Start the agent in this directory of the worktree, given from its root
    #[arg(long = "dir", value_name = "PATH", conflicts_with_all = ["here", "follow_up", "workspace"])]
    pub start_in: Option<String>,
    /// Work on this node. Default: `default_node`, or this machine
    #[arg(long = "on", value_name = "NODE")]
    pub node: Option<String>,
    #[command(flatten)]
    pub confine: super::Confine,
    /// Bring your uncommitted changes into the worktree
    #[arg(long, conflicts_with_all = ["here", "base"])]
    pub include_changes: bool,
    /// Do not commit after each completed turn
    #[arg(long)]
    pub no_auto_commit: bool,
    /// Accept the repository's .hostler.toml as it is now
    #[arg(long)]
    pub trust: bool,
    /// What to ask; `-` reads it from standard input
    #[arg(required_unless_present = "topic")]
    pub prompt: Option<String>,
    #[command(flatten)]
    pub turn: Turn,
    #[command(flatten)]
    pub bounds: super::Bounds,
}

#[derive(Args)]
pub struct Send {
    pub session: String,
    /// Cancel the turn in progress, and run next
    #[arg(long)]
    pub interrupt: bool,
    /// Put the prompt into the turn in progress; it is queued if the agent cannot take it there
    #[arg(long, conflicts_with_all = ["interrupt", "fresh"])]
    pub steer: bool,
    /// Begin a new conversation, with a recap of this one
    #[arg(long)]
    pub fresh: bool,
    /// What to ask; `-` reads it from standard input
    pub prompt: String,
    #[command(flatten)]
    pub turn: Turn,
    #[command(flatten)]
    pub bounds: super::Bounds,
}

#[derive(Args)]
pub struct Rewind {
    pub session: String,
    /// Retract this turn and all after it. Default: the last one
    #[arg(long = "turn", value_name = "N")]
    pub from: Option<u32>,
    /// Leave the files as they are
    #[arg(long)]
    pub keep_files: bool,
    /// What to ask instead; `-` reads it from standard input
    pub prompt: Option<String>,
    #[command(flatten)]
    pub turn: Turn,
}

#[derive(Args)]
pub struct Fork {
    pub session: String,
    /// Branch off after this turn. Default: now
    #[arg(long = "turn", value_name = "N")]
    pub after: Option<u32>,
    /// Default: that session's
    #[arg(short, long)]
    pub agent: Option<String>,
    /// Default: made from the prompt, or from that session's name
    #[arg(short, long)]
    pub name: Option<String>,
    /// The worktree's new branch. Default: hostler/NAME
    #[arg(long)]
    pub branch: Option<String>,
    /// Work on this node. Default: that session's
    #[arg(long = "on", value_name = "NODE")]
    pub node: Option<String>,
    #[command(flatten)]
    pub confine: super::Confine,
    /// The new session's first prompt
    pub prompt: Option<String>,
    #[command(flatten)]
    pub turn: Turn,
}

#[derive(Args)]
pub struct Handoff {
    pub session: String,
    /// The agent that takes over
    #[arg(short, long)]
    pub agent: String,
    /// Its first prompt
    pub prompt: Option<String>,
    #[command(flatten)]
    pub turn: Turn,
}

#[derive(Args)]
#[command(next_help_heading = "The turn")]
pub struct Turn {
    /// Send an image or another file with the prompt
    #[arg(long, value_name = "FILE", aliases = ["image", "file"])]
    pub attach: Vec<PathBuf>,
    /// Return once the turn is accepted, and print the session's id
    #[arg(short, long)]
    pub detach: bool,
    /// A repeat with this key returns the first turn, and sends nothing
    #[arg(long)]
    pub key: Option<String>,
    /// Who answers the agent's requests, from now on
    #[arg(long, value_name = "POLICY", ignore_case = true)]
    pub approve: Option<ApprovalPolicy>,
    /// The agent's model, from now on. With `run`, each further one makes an attempt
    #[arg(long)]
    pub model: Vec<String>,
    /// The agent's mode, from now on
    #[arg(long)]
    pub mode: Option<String>,
    /// Any setting that the agent offers, such as effort=high, from now on
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub set: Vec<(String, String)>,
    /// A further directory that the agent may use, from now on; it restarts the agent
    #[arg(long, value_name = "DIR")]
    pub add_dir: Vec<PathBuf>,
    /// Text to add to the agent's system prompt, from now on; it restarts the agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub instructions: Option<String>,
    /// Lend these context values to this turn alone; they are never stored
    #[arg(long, value_name = "JSON|@FILE")]
    pub overlay: Option<String>,
    /// Add a variable to the environment of the session's next runs
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Cancel the turn this long after it starts, such as 90s or 1h
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

impl Turn {
    pub fn one_model(&self) -> crate::Result<Option<String>> {
        match &self.model[..] {
            [] | [_] => Ok(self.model.first().cloned()),
            _ => Err(crate::Error::invalid("only `run` takes `--model` more than once")),
        }
    }
}

fn setting(typed: &str) -> Result<(String, String), &'static str> {
    let (key, value) = typed.split_once('=').ok_or("it needs the form KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

//! The commands and their flags. Doc comments here are the help text.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};

use crate::model::{ApprovalPolicy, parse_duration};

const EXAMPLES: &str = "\
Examples:
  hostler run --agent codex --name fix \"make the failing test pass\"
  hostler send fix \"now add a test\"
  hostler diff fix
  hostler stop fix

SESSION is a session's name, its id, or a unique start of its id.

Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 refused in this state,
4 not found, 5 needs a person, 75 usage limit, 124 timed out, 130 cancelled.";

/// Run coding agents as durable sessions, each in its own git worktree
#[derive(Parser)]
#[command(name = "hostler", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    /// Print JSON: one event a line for streams, and errors on stderr
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a session in a new worktree, and stream its first turn
    Run(Run),
    /// Send the next prompt; it is queued if a turn is in progress
    Send(Send),
    /// Start a draft
    Start {
        session: String,
        /// Stream the turn
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait for the turns accepted so far, and exit as the last one ended
    Wait(Wait),
    /// End the turn in progress, and keep the run
    Cancel {
        session: String,
        /// Withdraw this queued turn instead
        #[arg(long, value_name = "N")]
        turn: Option<u32>,
    },
    /// End every process of a session, and return once that is on record
    Stop { session: String },
    /// Carry on after a failure or usage limit, and release the queue
    Retry {
        session: String,
        /// Not now but then: 15:30, 3pm, 2h, or a date and time
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
        /// Stream the turn
        #[arg(short, long, conflicts_with = "at")]
        follow: bool,
    },
    /// Replace an idle run with a newly prepared one
    Reprepare(Reprepare),

    /// List this project's sessions
    #[command(alias = "list")]
    Ls {
        /// Those of every project
        #[arg(short, long)]
        all: bool,
        /// Only those that wait for you
        #[arg(long)]
        needs_me: bool,
    },
    /// Show a session with its turns and runs
    Show { session: String },
    /// List a session's processes, with memory and CPU time
    Ps {
        session: String,
        /// Show arguments too; they can hold secrets
        #[arg(long)]
        args: bool,
    },
    /// Print a session's directory
    Path { session: String },
    /// Print a session's transcript
    Logs(Logs),

    /// Allow what the agent asks to do
    Approve {
        session: String,
        /// The approval's id, if several are waiting
        request: Option<String>,
        /// Let the agent do the like from now on
        #[arg(long)]
        always: bool,
    },
    /// Refuse what the agent asks to do
    Deny {
        session: String,
        /// The approval's id, if several are waiting
        request: Option<String>,
    },

    /// Show a session's changes, committed or not
    Diff {
        session: String,
        /// Only the files, and how much each changed
        #[arg(long)]
        stat: bool,
    },
    /// Stop a session and delete it, with its worktree
    Rm {
        session: String,
        /// Even with unmerged work, which is kept in a git ref
        #[arg(short, long)]
        force: bool,
    },

    /// List the agents and which are ready, or install one
    Agents {
        #[command(subcommand)]
        command: Option<AgentsCommand>,
    },
    /// Run the daemon in the foreground
    Serve {
        /// Started by a client, which waits for one line on stdout
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Look at, stop or restart the daemon
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Check the installation, and list runs that are not cleaned up
    Doctor {
        /// Stop tracking this session's quarantined run, so that it can run again
        #[arg(long, value_name = "SESSION")]
        forget: Option<String>,
    },
}

#[derive(Args)]
pub struct Run {
    /// Default: the configured one, or the first one installed
    #[arg(short, long)]
    pub agent: Option<String>,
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
    #[command(flatten)]
    pub turn: Turn,
}

#[derive(Args)]
pub struct Send {
    pub session: String,
    /// Cancel the turn in progress
    #[arg(long)]
    pub interrupt: bool,
    /// Begin a new conversation, with a recap of this one
    #[arg(long)]
    pub fresh: bool,
    #[command(flatten)]
    pub turn: Turn,
}

#[derive(Args)]
pub struct Turn {
    /// What to ask; `-` reads it from standard input
    pub prompt: String,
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
    /// The agent's model, from now on
    #[arg(long)]
    pub model: Option<String>,
    /// The agent's mode, from now on
    #[arg(long)]
    pub mode: Option<String>,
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

#[derive(Args)]
pub struct Wait {
    #[arg(required = true, value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Return with the first session that is done
    #[arg(long)]
    pub any: bool,
    /// Wait for this turn only
    #[arg(long, value_name = "N")]
    pub turn: Option<u32>,
    /// Stop waiting after this long; the turns go on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Reprepare {
    pub session: String,
    /// Lend these context values to the new run; they are never stored
    #[arg(long, value_name = "JSON|@FILE")]
    pub overlay: Option<String>,
    /// The context that must be stored now
    #[arg(long, value_name = "JSON|@FILE", requires = "context")]
    pub expect: Option<String>,
    /// The context to store instead
    #[arg(long, value_name = "JSON|@FILE", requires = "expect")]
    pub context: Option<String>,
}

#[derive(Args)]
pub struct Logs {
    pub session: String,
    /// Go on with live events
    #[arg(short, long)]
    pub follow: bool,
    /// Begin after this event
    #[arg(long, value_name = "SEQ", default_value_t = 0, hide_default_value = true)]
    pub after: u64,
    /// Only the agent's reply text, byte for byte
    #[arg(long)]
    pub text: bool,
    /// Also whole tool output, the agent's stderr, and the starts and ends of runs
    #[arg(short, long, conflicts_with = "text")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum AgentsCommand {
    /// Install an agent with npm, into Hostler's home
    Install {
        name: String,
        /// The newest release, not the one that Hostler was tested with
        #[arg(long)]
        latest: bool,
    },
}

#[derive(Subcommand)]
pub enum DaemonCommand {
    /// Say whether it runs, and where
    Status,
    /// End every run, and exit
    Stop,
    /// Start anew with this binary and the current configuration; runs go on
    Restart,
}

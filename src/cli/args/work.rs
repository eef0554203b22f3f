//! The flags of the commands that land work, and of operations and services.

use std::time::Duration;

use clap::{Args, Subcommand};

use crate::model::{Allow, Strategy, parse_duration};

#[derive(Args)]
pub struct Merge {
    #[arg(required = true, value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// The branch to land on. Default: the one that each session began on
    #[arg(long, value_name = "BRANCH")]
    pub into: Option<String>,
    /// The message of the squash or merge commit
    #[arg(short, long, allow_hyphen_values = true)]
    pub message: Option<String>,
    /// How to land. Default: squash
    #[arg(long, ignore_case = true, group = "how")]
    pub strategy: Option<Strategy>,
    /// Short for --strategy squash
    #[arg(long, group = "how")]
    pub squash: bool,
    /// Short for --strategy rebase
    #[arg(long, group = "how")]
    pub rebase: bool,
    /// Short for --strategy merge
    #[arg(long, group = "how", aliases = ["merge", "no-ff"])]
    pub merge_commit: bool,
    /// Do everything, the check too, but move no branch
    #[arg(long)]
    pub dry_run: bool,
    /// Hand a conflict or a failed check to the session's agent, and try once more
    #[arg(long, conflicts_with = "dry_run")]
    pub fix: bool,
    /// First have the agent describe the work, for the commit's message
    #[arg(long, conflicts_with_all = ["dry_run", "message"])]
    pub describe: bool,
    /// Go on past a session that cannot land
    #[arg(short, long)]
    pub keep_going: bool,
    /// Run one check for all of the sessions. If it fails, find the session that breaks it
    #[arg(long, conflicts_with = "describe")]
    pub together: bool,
    #[command(flatten)]
    pub common: Landing,
}

#[derive(Args)]
pub struct Check {
    #[arg(required = true, value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// The branch to merge with. Default: each session's target
    #[arg(long, value_name = "BRANCH")]
    pub into: Option<String>,
    /// Hand a conflict or a failed check to the session's agent, and check once more
    #[arg(long)]
    pub fix: bool,
    #[command(flatten)]
    pub common: Landing,
}

/// What `merge` and `check` share.
#[derive(Args)]
pub struct Landing {
    /// Do not refuse work for this
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    pub allow: Vec<Allow>,
    /// Accept the repository's .hostler.toml as it is now
    #[arg(long)]
    pub trust: bool,
    /// Print all of the check's output as it comes
    #[arg(short, long)]
    pub verbose: bool,
    /// Return once it is on record, and print its operation's id
    #[arg(short, long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct Ops {
    /// Also the latest ones that have ended
    #[arg(short, long)]
    pub all: bool,
    #[command(subcommand)]
    pub command: Option<OpsCommand>,
}

#[derive(Subcommand)]
pub enum OpsCommand {
    /// Cancel an operation, and return once its processes are gone
    Cancel {
        /// The operation's id, or a unique start of it
        id: String,
    },
    /// Follow an operation to its end, and exit as it ended
    #[command(alias = "watch")]
    Wait {
        /// The operation's id, or a unique start of it
        id: String,
        /// Stop waiting after this long; the operation goes on
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
}

#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Start a command in the session's workspace, with a free port in PORT
    Start {
        session: String,
        name: String,
        /// The program and its arguments; no shell reads them
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// List the workspace's services
    #[command(alias = "list")]
    Ls { session: String },
    /// Print a service's output
    Logs {
        session: String,
        name: String,
        /// Go on until it ends
        #[arg(short, long)]
        follow: bool,
    },
    /// End every process of a service
    Stop { session: String, name: String },
    /// End a service and start its command again
    Restart { session: String, name: String },
    /// Forget a service that is not running, and delete its log
    Rm { session: String, name: String },
}

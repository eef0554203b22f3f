//! The flags of the commands that land work, and of services.

use clap::{Args, Subcommand};

use crate::model::Strategy;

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
    /// Accept the repository's .hostler.toml as it is now
    #[arg(long)]
    pub trust: bool,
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
}

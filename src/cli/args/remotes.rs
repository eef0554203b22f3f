//! The flags of the commands that work with remotes and pull requests.

use std::path::PathBuf;

use clap::Args;

use crate::model::{Allow, Strategy};

#[derive(Args)]
pub struct Sync {
    #[arg(required = true, value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Replay the session's commits. This is the default unless the branch has other people's
    #[arg(long, group = "how")]
    pub rebase: bool,
    /// Add a merge commit, and rewrite nothing
    #[arg(long, group = "how")]
    pub merge: bool,
    /// Hand a conflict to the session's agent
    #[arg(long)]
    pub fix: bool,
    /// Take the last sync back
    #[arg(long, conflicts_with_all = ["how", "fix"])]
    pub undo: bool,
    /// Return once it is on record, and print its operation's id
    #[arg(short, long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct Describe {
    pub session: String,
    /// Ask the agent for a new one
    #[arg(long, conflicts_with_all = ["title", "body", "body_file"])]
    pub again: bool,
    #[command(flatten)]
    pub text: Text,
}

#[derive(Args)]
#[command(next_help_heading = "Your own text")]
pub struct Text {
    /// The title
    #[arg(short, long, allow_hyphen_values = true)]
    pub title: Option<String>,
    /// The description
    #[arg(short, long, allow_hyphen_values = true)]
    pub body: Option<String>,
    /// Read the description from this file; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    pub body_file: Option<PathBuf>,
    /// Change both in $VISUAL or $EDITOR first
    #[arg(short, long)]
    pub edit: bool,
}

#[derive(Args)]
pub struct Pr {
    pub session: String,
    /// Open it as a draft
    #[arg(long)]
    pub draft: bool,
    /// Hand failed checks, comments and conflicts to the agent, and push its fixes, until `hostler stop`
    #[arg(short, long)]
    pub watch: bool,
    /// Watch it, and merge it once its checks have passed. Default: squash
    #[arg(long, value_name = "STRATEGY", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "squash", ignore_case = true)]
    pub merge: Option<Strategy>,
    /// Pause the watch after this many rounds. Default: 10
    #[arg(long, value_name = "N")]
    pub max_rounds: Option<u32>,
    /// The branch to merge into, such as upstream/main. Default: the session's target
    #[arg(long, value_name = "BRANCH", alias = "base")]
    pub into: Option<String>,
    /// The remote to push to. Default: the usual one
    #[arg(long)]
    pub remote: Option<String>,
    /// Hand a conflict with what others have pushed to the agent
    #[arg(long)]
    pub fix: bool,
    /// Do not refuse work for this
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    pub allow: Vec<Allow>,
    /// Return once it is on record, and print its operation's id
    #[arg(short, long)]
    pub detach: bool,
    #[command(flatten)]
    pub text: Text,
}

#[derive(Args)]
pub struct Comments {
    pub session: String,
    /// Give these to the agent
    #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ',')]
    pub accept: Vec<String>,
    /// Drop these; with no id, all the others
    #[arg(long, value_name = "ID", num_args = 0.., value_delimiter = ',')]
    pub dismiss: Option<Vec<String>>,
}

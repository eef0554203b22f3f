//! The flags of `search`, `review` and `init`.

use clap::Args;

#[derive(Args)]
pub struct Search {
    /// Plain words, all of which a message must have
    #[arg(required = true, value_name = "WORDS")]
    pub words: Vec<String>,
    /// In every project, not only this one
    #[arg(short, long)]
    pub all: bool,
    /// Only in this session
    #[arg(long, conflicts_with = "all")]
    pub session: Option<String>,
    /// Show at most this many, newest first
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=200))]
    pub limit: u8,
}

#[derive(Args)]
pub struct Review {
    pub session: String,
    /// Comment on a line that the diff shows, by its number in the new file
    #[arg(long, num_args = 2, value_names = ["FILE:LINE", "TEXT"], allow_hyphen_values = true)]
    pub add: Vec<String>,
    /// Delete this comment
    #[arg(long, value_name = "ID")]
    pub delete: Vec<String>,
    /// Send all the comments to the agent, as one prompt
    #[arg(long)]
    pub send: bool,
}

#[derive(Args)]
pub struct Init {
    /// Only print it
    #[arg(long)]
    pub dry_run: bool,
    /// Also accept it, as `hostler trust` does
    #[arg(long, conflicts_with = "dry_run")]
    pub trust: bool,
}

//! The flags of `nodes` and `move`.

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum NodesCommand {
    /// Connect as a session would, and show the node's version, agents and load
    Check { node: String },
    /// Go on without a node that does not answer, from each session's last checkpoint
    GiveUp {
        node: String,
        /// Move all of its sessions here. Default: each gets a new place on the same node
        #[arg(long, value_name = "NODE")]
        to: Option<String>,
    },
}

#[derive(Args)]
pub struct Move {
    pub session: String,
    /// The node; `local` is the daemon's machine
    #[arg(long, value_name = "NODE", required_unless_present = "give_up")]
    pub to: Option<String>,
    /// If its node does not answer, go on from the last checkpoint
    #[arg(long)]
    pub give_up: bool,
}

//! The flags of `nodes`, `move` and `hosts`.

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

#[derive(Args)]
pub struct Confine {
    /// Confine the agent, with its git, set-up, services and check
    #[arg(long, overrides_with = "no_sandbox")]
    pub sandbox: bool,
    /// Do not confine it, whatever the default is
    #[arg(long)]
    pub no_sandbox: bool,
    /// Let its sandbox connect to this host too
    #[arg(long = "allow-host", value_name = "HOST[:PORT]", conflicts_with = "no_sandbox")]
    pub allow_hosts: Vec<String>,
}

impl Confine {
    /// Only what was given, since a daemon of version 0.1 refuses a field that it does not know.
    pub fn add_to(self, body: &mut serde_json::Value) {
        if self.sandbox || self.no_sandbox {
            body["sandbox"] = self.sandbox.into();
        }
        if !self.allow_hosts.is_empty() {
            body["allow_hosts"] = self.allow_hosts.into();
        }
    }
}

#[derive(Args)]
pub struct Hosts {
    pub session: String,
    /// Allow this host
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow: Vec<String>,
    /// Allow them for every sandbox of the project
    #[arg(long, requires = "allow")]
    pub project: bool,
    /// Take back a host that was allowed for the session or the project
    #[arg(long, value_name = "HOST[:PORT]")]
    pub remove: Vec<String>,
}

//! Links to other nodes: one byte stream to each machine, container or pod, which carries many.
//!
//! | File | Has |
//! | --- | --- |
//! | `links` | the host's links, which connect when they are needed |
//! | `shell` | getting from a shell on the node to a running `hostler node` |
//! | `mux` | streams and heartbeats over the one byte stream |
//! | `runtime` | making, inspecting and deleting containers, pods and sandboxes |

mod links;
pub mod mux;
mod runtime;
mod shell;

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

#[cfg(feature = "server")]
pub use self::links::NodeConnection;
pub use self::links::{Links, within};

/// Raise it with any change to what crosses a link, the calls in `model/node` included.
const PROTOCOL: u32 = 2;

/// What `hostler node --protocol` prints. A node is compatible if it prints the same.
pub fn protocol() -> String {
    let (major, minor) = (env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"));
    format!("hostler {major}.{minor} node protocol {PROTOCOL}")
}

/// The first message on a stream that the host opens.
#[derive(Serialize, Deserialize)]
pub enum Service {
    /// The first stream. The node answers with [`Welcome`], and heartbeats follow.
    Hello(Hello),
    /// A request about a run.
    Run,
    /// A request about files, scripts or services.
    Work,
    /// The bytes of a connection to this port on the node's loopback.
    Port(u16),
}

/// The host's settings that apply on the node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub link_timeout: Duration,
    pub orphan_after: Duration,
    pub close_grace: Duration,
    pub git_timeout: Duration,
    pub script_timeout: Duration,
    pub force_sweep: bool,
    /// Programs get the login shell's environment, since that of an SSH command is bare.
    pub uses_login_shell: bool,
    /// The node is a container for one place, whose paths then need not name it. An agent finds its
    /// history by its path, so a history that a volume keeps is found again in the next container.
    pub has_one_place: bool,
    pub sandbox: Option<InSandbox>,
}

/// What a node in a sandbox has to know.
#[derive(Clone, Serialize, Deserialize)]
pub struct InSandbox {
    /// The host's home, of which it sees the installed agents.
    pub home: PathBuf,
    pub is_check: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Welcome {
    /// Tells this machine and directory from any other that may come to answer at its address.
    pub machine: String,
    /// The node's own directory.
    pub root: PathBuf,
}

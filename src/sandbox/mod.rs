//! Sandboxes: places on this machine, each inside a bubblewrap of its own.
//!
//! ```text
//! daemon ── link ──────────────┐
//!    ▲                         ▼
//!    └─ asks ── proxy ── bwrap ─┤ init ── hostler node ── keepers ── agents, scripts, git
//!                 ▲             │                                       │
//!                 └─────────────┴──────────── 127.0.0.1 ────────────────┘
//! ```
//!
//! A sandbox is a directory, which lasts as long as its place. Its processes are started when a
//! link is wanted, need no daemon, and end once nothing runs inside.
//!
//! | File | Has |
//! | --- | --- |
//! | `grant` | what one sandbox is given |
//! | `sandboxes` | the host's side: making, starting, ending and deleting them |
//! | `mounts`, `toolchains` | the files that are seen inside |
//! | `bubblewrap` | finding `bwrap`, and why it fails. `os::seccomp` has the calls that are refused |
//! | `supervisor`, `proxy` | the process outside, which starts `bwrap` and is the only way to the network |
//! | `init` | the first process inside |
//! | `codex` | turning Codex's own sandbox off |

mod bubblewrap;
#[cfg(feature = "cli")]
pub mod codex;
mod grant;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub mod init;
mod mounts;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod proxy;
mod sandboxes;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub mod supervisor;
mod toolchains;

use std::{collections::BTreeSet, ffi::OsString, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

pub use self::{
    grant::{AgentGrant, Grant, Work},
    sandboxes::Sandboxes,
};
use crate::{
    model::{Endpoint, Environment},
    os::process::ProcessId,
};

// In a sandbox's directory, out of its own sight.
const GRANT: &str = "grant";
const HOSTS: &str = "hosts";
const LINK: &str = "link";
const RUNNING: &str = "running";
// In the same directory, and seen inside at the same path.
const NODE: &str = "node";
pub const WORK: &str = "work";

/// In the directory of all sandboxes: where a proxy asks the host.
const ASK_SOCKET: &str = "ask";
pub const PROXY_VERB: &str = "sandbox-proxy";
#[cfg(all(feature = "cli", target_os = "linux"))]
pub const INIT_VERB: &str = "sandbox-init";
pub const CODEX_VERB: &str = "sandbox-codex";
/// Set for all that runs in a sandbox.
pub const SANDBOX_VARIABLE: &str = "HOSTLER_SANDBOX";
/// On the sandbox's own loopback.
const PROXY_PORT: u16 = 13128;

/// A proxy's question about a host that is not on its list. It is answered with a `Result<()>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ask {
    pub workspace: String,
    pub to: Endpoint,
    /// The name that resolved to `to`, which is then a private address.
    pub name: Option<String>,
}

/// What the process outside reads on its standard input. It answers with a `Result<()>`.
#[derive(Serialize, Deserialize)]
struct Order {
    bwrap: PathBuf,
    /// The mounts.
    arguments: Vec<OsString>,
    env: Environment,
    inside: Inside,
    workspace: Option<String>,
    /// The directory of [`ASK_SOCKET`].
    asks_in: PathBuf,
    made_with: MadeWith,
}

/// What the first process inside is told.
#[derive(Serialize, Deserialize)]
struct Inside {
    /// The directory of `hostler node`.
    node: PathBuf,
    /// Ports on the machine's loopback that are to be on the sandbox's too.
    ports: BTreeSet<u16>,
    is_check: bool,
    /// With no link for this long, the sandbox ends with whatever runs in it.
    orphan_after: Duration,
}

/// Mounts cannot be changed, so a sandbox that was started with others has to be started again.
#[derive(Clone, Serialize, Deserialize)]
struct MadeWith {
    protocol: String,
    digest: String,
    /// The agents whose own files it has.
    agents: BTreeSet<String>,
}

/// Written before anything inside runs a command.
#[derive(Serialize, Deserialize)]
struct Running {
    boot: String,
    proxy: ProcessId,
    /// When this has exited, the kernel has ended every process inside.
    init: ProcessId,
    made_with: MadeWith,
}

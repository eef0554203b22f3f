//! A run, as callers read it.

use serde::{Deserialize, Serialize};

use super::{Runtime, Time};

/// One life of an agent's process tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Run {
    /// From 1.
    pub number: u32,
    /// How it is spoken to.
    #[serde(default)]
    pub runtime: Runtime,
    /// It is the agent's own terminal interface, in a person's hands.
    #[serde(default)]
    pub takeover: bool,
    /// The agent's process.
    pub pid: Option<u32>,
    /// The keeper's process.
    pub keeper_pid: Option<u32>,
    /// How far its removal is.
    pub cleanup: Cleanup,
    /// What shows that it is gone.
    pub proof: Option<Proof>,
    /// How many tries at cleanup failed.
    pub attempts: u32,
    /// Why the last one did, until one succeeds.
    pub error: Option<String>,
    /// The program's exit status, if it exited by itself.
    #[serde(default)]
    pub exit_code: Option<i32>,
    /// When it was started.
    pub started_at: Time,
    /// When it was confirmed gone, or forgotten.
    pub ended_at: Option<Time>,
}

/// The stages of a run's removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cleanup {
    /// In use.
    Active,
    /// Being closed.
    Pending,
    /// The last try failed; another follows.
    Failed,
    /// Gone, on record.
    Confirmed,
    /// Its identity is unusable: it is never signalled and never counted as clean.
    Quarantined,
}

/// What shows that a run's processes are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Proof {
    /// The kernel told the keeper that it has no descendants.
    Kernel,
    /// The machine has been restarted.
    Reboot,
    /// A search of all processes found none that is the run's.
    Sweep,
    /// Its container or pod has ended, by the word of what ran that.
    Container,
}

/// The sums of a session's launch ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LaunchTotals {
    /// Attempts.
    pub claims: u32,
    /// Attempts with an outcome.
    pub resolved: u32,
    /// Attempts that started a process.
    pub processes: u32,
}

/// One process of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's.
    pub parent: u32,
    /// The program's name.
    pub name: String,
    /// Resident memory.
    pub memory_bytes: u64,
    /// Processor time used so far.
    pub cpu_ms: u64,
    /// When it started.
    pub started_at: Time,
    /// Its arguments, which can hold secrets: only for the owner, on request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
}

/// The run that makes a session live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ensured {
    /// The run's number.
    pub run: u32,
    /// Whether the agent says that it can resume the conversation.
    pub resumable: bool,
}

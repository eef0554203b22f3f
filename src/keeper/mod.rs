//! The keeper: one small process per run that owns the agent's process tree and its pipes, so that
//! both outlive the host. Only this module knows of pids, spools and receipts.
//!
//! A run has a directory with four entries: `spool` (what the agent wrote), `socket` (where a
//! host attaches), `receipt` (how the tree ended) and `identity` (which processes are its own, in
//! case the database is lost).

mod client;
mod command;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod job;
mod link;
mod process;
mod protocol;
pub(crate) mod relay;
mod spool;
mod tree;

#[cfg(feature = "cli")]
pub(crate) use self::client::end_unattended;
pub use self::{client::KeeperOptions, process::keeper_main};
pub(crate) use self::{
    client::{Identity, Keeper, Keepers},
    command::Ending,
    job::Job,
    link::Link,
    protocol::{Cause, FIRST_SIZE, Lane, Receipt, Typing, Wiring},
    spool::{Mark, Record, SpoolReader},
    tree::OWNERSHIP_VARIABLE,
};

const SPOOL: &str = "spool";
const SOCKET: &str = "socket";
const RECEIPT: &str = "receipt";

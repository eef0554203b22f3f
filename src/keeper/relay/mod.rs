//! A keeper on another node, over a stream that may be cut at any moment.
//!
//! The node greets, and the host says from which offset it wants the spool. From then on the host
//! sends the keeper's own messages, and the node sends [`Event`]s. Input is numbered and the spool
//! has offsets, so a new stream carries on exactly where the last one ended.

#[cfg(feature = "cli")]
mod far;
mod near;

use serde::{Deserialize, Serialize};

#[cfg(feature = "cli")]
pub use self::far::serve;
pub use self::near::{Relay, SpoolCopy, start};
use super::{Receipt, protocol::Status};

#[derive(Default, Serialize, Deserialize)]
pub struct Greeting {
    /// None if the keeper cannot be attached to, as when it has exited.
    status: Option<Status>,
    note: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Event {
    Status(Status),
    /// The next frame has whole records of the spool.
    Records,
    /// The keeper has exited, and all of its spool has been sent.
    Exited(Option<Receipt>),
}

//! Runs on other nodes. The keeper is there, and the pump is here: a node's output passes the same
//! parser, with the same limits, as any agent's.

#[cfg(feature = "cli")]
mod far;
mod keeper;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[cfg(feature = "cli")]
pub use self::far::serve;
pub use self::keeper::{RemoteKeeper, processes};
use super::acp::EditCheck;
use crate::{
    keeper::Identity,
    model::{Code, Error, Place, Result},
};

/// What is stored of a run on a node.
#[derive(Serialize, Deserialize)]
pub struct RemoteIdentity {
    pub place: Place,
    /// Its identity on that node.
    pub run: Value,
}

impl RemoteIdentity {
    pub fn parse(stored: &Value) -> Result<Self> {
        Self::deserialize(stored)
            .map_err(|_| Error::new(Code::RunQuarantined, "its stored identity cannot be read"))
    }
}

/// The second message on a stream for a run.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The id of its place.
    pub place: String,
    name: String,
    action: Action,
}

/// Each is answered with a `Result`.
#[derive(Serialize, Deserialize)]
enum Action {
    /// Gives the new keeper's `Identity`. A relay follows.
    Spawn,
    /// A relay follows.
    Attach(Identity),
    /// Gives the `Proof`.
    Close(Identity),
    ListProcesses {
        identity: Identity,
        with_args: bool,
    },
    /// Gives whether the spool ends at this offset.
    IsSilentAfter(u64),
    CheckEdit(EditCheck),
    Discard,
}

//! The node port: everything that happens where a workspace's files are.
//!
//! [`model::node`](crate::model::node) lists the calls. The local node answers them in this
//! process. `remote` answers them for a workspace on another node, with the help of `far`, which is
//! the `hostler node` that runs there.

#[cfg(feature = "cli")]
pub mod far;
mod local;
mod machine;
mod protocol;
mod remote;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

#[cfg(any(test, fuzzing))]
pub use self::remote::fuzz;
pub use self::{
    local::LocalNode,
    remote::{Nodes, Tenant},
};
pub(crate) use crate::keeper::OWNERSHIP_VARIABLE;
use crate::model::{
    Environment, Place, Result,
    node::{Answer, Call},
};

#[async_trait]
pub trait Node: Send + Sync + 'static {
    /// When it returns, nothing that the call started is running, unless that is a service.
    async fn call(&self, call: Call, context: CallContext) -> Result<Answer>;
}

/// What goes with every call.
#[derive(Clone, Default)]
pub struct CallContext {
    /// The whole environment of the programs that the call starts.
    pub env: Environment,
    /// The id of the workspace that the call is for. It waits for what an earlier host left there.
    pub workspace: Option<String>,
    /// Ends the call's script, or its git with the hooks. The call then fails with `cancelled`.
    pub interrupt: CancellationToken,
    /// Where the output of a script or a push goes.
    pub output: Option<mpsc::Sender<String>>,
    /// The variables of `env` that a caller has named one by one. Only these go to another node.
    pub named: Environment,
    /// Where the call's workspace is now, if that is on another node.
    pub remote: Option<RemoteLocation>,
}

#[derive(Clone)]
pub struct RemoteLocation {
    pub node: String,
    /// None while the workspace is only in its mirror.
    pub place: Option<Place>,
}

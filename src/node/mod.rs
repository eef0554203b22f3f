//! The node port: everything that happens where a workspace's files are.
//!
//! [`model::node`](crate::model::node) lists the calls. The local node answers them in this process.

mod local;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::local::LocalNode;
pub(crate) use crate::keeper::OWNERSHIP_VARIABLE;
use crate::model::{
    Environment, Result,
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
}

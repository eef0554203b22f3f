//! What a person has said, or is being asked, about the hosts that a session's sandbox wants.

use serde::{Deserialize, Serialize};

use crate::model::{Approval, Endpoint, HostRule, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HostsRecord {
    pub allowed: Vec<HostRule>,
    /// Each lets the next connection through.
    pub allowed_once: Vec<Endpoint>,
    /// Nobody is asked about these again.
    pub denied: Vec<Endpoint>,
    /// Unlike the agent's own approvals, these hold up no turn, and outlast it.
    pub waiting: Vec<PendingHost>,
    /// The refusals that the transcript has had since the session had this many turns.
    pub told: (u32, Vec<Endpoint>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingHost {
    pub approval: Approval,
    pub endpoint: Endpoint,
    /// Until then a connection waits for the answer. Later ones are refused at once.
    pub holds_until: Time,
}

impl HostsRecord {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

//! An operation as the store keeps it.

use serde::{Deserialize, Serialize};

use super::{Claim, Kind};
use crate::model::{Operation, OperationId, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    Open(Box<OpenRecord>),
    Ended(Box<Operation>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OpenRecord {
    pub id: OperationId,
    pub created_at: Time,
    pub key: Option<String>,
    pub cancelled: bool,
    /// Its caller gave it an environment, which is not stored.
    pub had_environment: bool,
    pub held: Vec<Claim>,
    /// Its kind, subject, arguments and step.
    pub state: Kind,
}

impl Record {
    /// Whether it is of an operation that is in progress in the workspace with this id.
    pub fn is_open_on(&self, workspace: &str) -> bool {
        let Self::Open(record) = self else { return false };
        record.state.steps().is_about(&|subject| subject.workspace == workspace)
    }

    /// The record of an operation that version 0.1 left unfinished, in its own way.
    pub fn adopted(id: OperationId, state: Kind, held: Vec<Claim>, now: Time) -> Self {
        let (key, cancelled, had_environment) = (None, false, false);
        Self::Open(Box::new(OpenRecord {
            id,
            created_at: now,
            key,
            cancelled,
            had_environment,
            held,
            state,
        }))
    }
}

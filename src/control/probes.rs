//! What the simulation may see of the coordinator's private state.

use super::{Coordinator, Record, claims::Claims, operations::Context};
use crate::model::Time;

impl Coordinator {
    /// Whether nothing is held, queued or in progress.
    pub fn is_at_rest(&self) -> bool {
        self.claims.is_empty() && self.operations.is_empty() && self.scheduler.sessions.is_empty()
    }

    /// As [`deadline`](Self::deadline), without the reconciler's poll, which never ends.
    pub fn operation_deadline(&self) -> Option<Time> {
        self.operations.iter().filter_map(|running| running.deadline(self.is_halted)).min()
    }
}

impl Record {
    /// The name of the step that it is at; none once it has ended.
    pub fn step_name(&self) -> Option<&'static str> {
        let Self::Open(record) = self else { return None };
        let (id, cancelled, claims) = (&record.id, record.cancelled, &Claims::default());
        let context = Context {
            id,
            now: record.created_at,
            cancelled,
            gives_up: false,
            has_acted: false,
            landings: 0,
            claims,
        };
        Some(record.state.steps().step(&context).name)
    }
}

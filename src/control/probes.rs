//! What the simulation may see of the coordinator's private state.

use super::{
    Coordinator, Kind, Record,
    claims::Claims,
    operations::Context,
    running::{Phase, Running},
};
use crate::model::Time;

fn is_asleep(running: &Running) -> bool {
    matches!(running.phase, Phase::Sleeping { .. })
        && !matches!(running.record.state, Kind::Goal(_))
}

impl Coordinator {
    /// Whether nothing is held, queued or in progress, but for the pull requests that are followed.
    pub fn is_at_rest(&self) -> bool {
        self.claims.is_empty()
            && self.operations.iter().all(is_asleep)
            && self.scheduler.sessions.is_empty()
    }

    /// As [`deadline`](Self::deadline), without the polls, which never end.
    pub fn operation_deadline(&self) -> Option<Time> {
        let awake = self.operations.iter().filter(|running| !is_asleep(running));
        awake.filter_map(|running| running.deadline(self.is_set_aside(running))).min()
    }

    pub fn sleep_deadline(&self) -> Option<Time> {
        let asleep = self.operations.iter().filter(|running| is_asleep(running));
        asleep.filter_map(|running| running.deadline(self.is_set_aside(running))).min()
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
            load: Default::default(),
            claims,
        };
        Some(record.state.steps().step(&context).name)
    }
}

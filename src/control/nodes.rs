//! What an operation does when a node fails its step, and which nodes are looked after.
//!
//! No kind of operation has to know of nodes. Each command is safe to repeat, so its step waits for
//! a node that does not answer, and gets a new place where the last one is lost.

use super::{
    Coordinator, Kind, Order,
    operations::{Provision, Remedy, Tend},
    running::{Phase, Running},
};
use crate::model::{Code, Error, OperationId, Result};

/// How many new places one step is tried in, before it fails or takes a long pause.
const PLACES_PER_STEP: u32 = 3;

impl Running {
    fn tends(&mut self, node: &str) -> Option<&mut Tend> {
        match &mut self.record.state {
            Kind::Tend(tend) if tend.node() == node => Some(tend),
            _ => None,
        }
    }
}

impl Coordinator {
    pub(super) fn on_node_fault(&mut self, index: usize, error: Error) {
        let running = &self.operations[index];
        let remedy = running.record.state.steps().remedy(&error, &self.context(&running.record));
        let running = &mut self.operations[index];
        if running.record.cancelled && running.step.can_abort(true) {
            let cancellation = running.cancellation();
            return self.take_result(index, Err(cancellation));
        }
        match (remedy, running.subject().cloned()) {
            _ if running.gives_up => self.take_result(index, Err(error)),
            (Remedy::Wait, _) => self.pause(index, error),
            (Remedy::Provision, Some(subject)) if running.places_tried < PLACES_PER_STEP => {
                (running.places_tried, running.awaits_place) = (running.places_tried + 1, true);
                let key = Some(format!("place/{}", running.id()));
                self.run_child(index, Order { key, ..Order::from(Provision::new(subject)) });
            }
            _ => self.take_result(index, Err(error)),
        }
    }

    /// The child that was to give the step a place has ended.
    pub(super) fn on_provisioned(&mut self, index: usize, result: Result<()>) {
        let running = &mut self.operations[index];
        (running.phase, running.failures) = (Phase::Ready, None);
        if let Err(error) = result {
            self.take_result(index, Err(error));
        }
    }

    /// Has the node's places looked at. Unless it `searches`, only those that are on record are.
    pub(super) fn on_places_changed(&mut self, node: &str, searches: bool) {
        for running in &mut self.operations {
            if let Some(tend) = running.tends(node) {
                tend.look_again(searches);
                return running.wake();
            }
        }
        if !self.is_shutting_down {
            self.begin(Tend::new(node.to_owned(), searches).into());
        }
    }

    /// Whether a container waits to be released, or a service on a node to be forwarded.
    #[cfg(feature = "server")]
    pub fn is_needed_by_nodes(&self) -> bool {
        let is_needed =
            |it: &Running| matches!(&it.record.state, Kind::Tend(it) if it.needs_host());
        self.operations.iter().any(is_needed)
    }

    pub fn is_running(&self, id: &OperationId) -> bool {
        self.running(id).is_some()
    }
}

impl Remedy {
    pub(super) fn usual(error: &Error) -> Self {
        if error.code == Code::NodeLost { Self::Provision } else { Self::Wait }
    }
}

//! Steps that the runner carries out by itself: waiting for a time, and for another operation.

use std::time::Duration;

use super::{Coordinator, Order, Output, Reply, running::Phase};
use crate::model::{OperationId, Result, Time};

const TIDYING: Duration = Duration::from_millis(250);

impl Coordinator {
    pub(super) fn sleep(&mut self, index: usize, until: Time) {
        let running = &mut self.operations[index];
        let until = if std::mem::take(&mut running.is_woken) { self.now } else { until };
        running.phase = Phase::Sleeping { until };
    }

    /// After a restart it joins the child that has its key. One that has ended is run again, so a
    /// child must be safe to repeat, as a command is.
    pub(super) fn run_child(&mut self, index: usize, mut order: Order) {
        order.secrets = self.operations[index].secrets.clone();
        let outlasts_shutdown = self.operations[index].outlasts_shutdown();
        let id = match self.operations.iter_mut().find(|running| running.record.key == order.key) {
            // The last host's shutdown has cancelled it. It is run again once it has tidied up.
            Some(child) if child.record.cancelled && outlasts_shutdown => {
                return self.operations[index].phase = Phase::Paused { until: self.now + TIDYING };
            }
            Some(child) => {
                child.rejoin(&order.secrets);
                child.id().clone()
            }
            None => self.begin(order).id().clone(),
        };
        self.operations[index].phase = Phase::AwaitingChild(id);
    }

    /// Passes a cancel on, and says whether that was still to do.
    pub(super) fn cancel_child(&mut self, id: &OperationId) -> bool {
        let child = self.operations.iter_mut().find(|running| running.id() == id);
        let Some(child) = child.filter(|child| !child.record.cancelled) else { return false };
        child.cancel(self.rules.grace);
        self.interrupt_overdue();
        true
    }

    pub(super) fn answer_parents(&mut self, child: &OperationId, result: &Result<Output>) {
        for running in &mut self.operations {
            if running.phase == Phase::AwaitingChild(child.clone()) {
                (running.phase, running.child_result) = (Phase::ChildEnded, Some(result.clone()));
            }
        }
    }

    pub(super) fn end_wait(&mut self, index: usize, result: Result<Reply>) {
        self.operations[index].phase = Phase::Ready;
        self.take_result(index, result);
    }
}

//! How an operation begins, is resumed or is joined by its key, and who waits for it.

use std::time::Duration;

use super::{
    Coordinator, Kind, Output, Record, Waiter,
    activity::no_such_operation,
    claims::Holder,
    record::OpenRecord,
    running::{ExtraWrite, Phase, Running},
};
use crate::model::{Code, Error, Operation, OperationId, Secrets, limits};

/// How long a resumed operation waits for its client to come back with its environment.
const AWAIT_ENVIRONMENT: Duration = Duration::from_secs(3);

/// An operation to start.
#[derive(Debug)]
pub(crate) struct Order {
    pub kind: Kind,
    /// If its kind allows, one with the key of an earlier one joins that.
    pub key: Option<String>,
    pub secrets: Secrets,
}

impl<K: Into<Kind>> From<K> for Order {
    fn from(kind: K) -> Self {
        Self { kind: kind.into(), key: None, secrets: Secrets::default() }
    }
}

/// When a waiter is answered, and with what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Until {
    /// It is on record: with the `Operation`.
    Recorded,
    /// It has ended: with the `Operation`.
    Ended,
    /// It has ended: with its own output, or its error.
    Output,
    /// Its state as it is now is stored.
    Saved,
}

impl Coordinator {
    pub(super) fn resume(&mut self, records: Vec<Record>) {
        let mut open = Vec::new();
        for record in records {
            match record {
                Record::Open(record) => open.push(*record),
                Record::Ended(operation) => self.ended.push_back(*operation),
            }
        }
        self.ended.make_contiguous().sort_by_key(|operation| operation.ended_at);
        open.sort_by_key(|record| record.created_at);
        for mut record in open {
            for claim in &record.held {
                self.claims.hold(&Holder::Operation(record.id.clone()), claim);
            }
            record.state.steps_mut().resume();
            let awaits_client = record.had_environment && record.state.is_joined_by_key();
            let until = self.now + AWAIT_ENVIRONMENT;
            let interrupt_after = record.cancelled.then_some(self.rules.grace);
            let running = self.add(record, Secrets::default());
            (running.is_stored, running.interrupt_after) = (true, interrupt_after);
            running.may_have_acted =
                running.step.claims.iter().all(|claim| running.record.held.contains(claim));
            if awaits_client && !running.record.cancelled {
                running.phase = Phase::Paused { until };
            }
            self.show_step(self.operations.len() - 1);
        }
    }

    fn add(&mut self, record: OpenRecord, secrets: Secrets) -> &mut Running {
        let step = record.state.steps().step(&self.context(&record));
        self.operations.push(Running {
            record,
            secrets,
            waiters: Vec::new(),
            phase: Phase::Ready,
            step,
            may_have_acted: false,
            queued_for: None,
            is_stored: false,
            is_dirty: true,
            extra_write: ExtraWrite::NotDue,
            child_result: None,
            gives_up: false,
            is_woken: false,
            interrupt_after: None,
            failures: None,
            places_tried: 0,
            awaits_place: false,
            activity: None,
            outcome: None,
        });
        let last = self.operations.len() - 1;
        &mut self.operations[last]
    }

    pub(super) fn begin(&mut self, Order { kind, key, secrets }: Order) -> &mut Running {
        // An odd stride visits every 48-bit number once, and makes neighbours differ from the start.
        self.last_id = self.last_id.wrapping_add(0x9e37_79b9_7f4b) & 0xffff_ffff_ffff;
        let record = OpenRecord {
            id: format!("{:012x}", self.last_id).into(),
            created_at: self.now,
            key,
            cancelled: false,
            had_environment: secrets.environment.is_some(),
            held: Vec::new(),
            state: kind,
        };
        self.add(record, secrets)
    }

    pub(super) fn on_start(&mut self, waiter: Waiter, order: Order, until: Until) {
        if let Some(first) = self.first_with_key(&order) {
            return self.join(waiter, order, until, &first);
        }
        if let Kind::Schedule(new) = &order.kind {
            match self.check_new_schedule(new) {
                Ok(None) => {}
                Ok(Some(first)) => return self.wait_for(&first, waiter, until),
                Err(error) => return self.reply(waiter, Err(error)),
            }
        }
        // A rewind would change the work that a queued merge was asked to land.
        if let (Kind::Rewind(_), Some(subject)) = (&order.kind, order.kind.steps().subject())
            && let Some(merge) =
                self.operations.iter().find(|running| running.is_yet_to_reach(&subject.session))
        {
            let refusal = self.refusal(&Holder::Operation(merge.id().clone()));
            return self.reply(waiter, Err(refusal));
        }
        // A turn's set-up and checkpoint are never refused. A session has at most two at once.
        let is_for_a_turn = order.kind.is_for_a_turn();
        if self.is_shutting_down && !is_for_a_turn {
            return self.reply(waiter, Err(Error::shutting_down()));
        }
        // Upkeep is not counted, since there is at most one such operation for each node.
        let counted = self.operations.iter().filter(|it| !matches!(it.record.state, Kind::Tend(_)));
        if !is_for_a_turn && counted.count() >= limits::OPERATIONS {
            let error = Error::new(Code::Busy, "too many operations are in progress");
            return self.reply(waiter, Err(error.with_hint("`hostler ops` lists them")));
        }
        if self.is_halted {
            return self.reply(waiter, Err(Error::shutting_down()));
        }
        let id = self.begin(order).id().clone();
        self.wait_for(&id, waiter, until);
        self.cancel_if_launch_has_ended(&id);
    }

    fn first_with_key(&self, order: &Order) -> Option<Operation> {
        let (key, steps) = (order.key.as_ref()?, order.kind.steps());
        let has_key = |operation: &Operation| {
            operation.key.as_ref() == Some(key) && Some(operation.kind) == steps.listed_as()
        };
        match order.kind {
            _ if order.kind.is_joined_by_key() => self.list(true).into_iter().find(has_key),
            // A turn's key is its session's own. Once the rewind has ended, its turn has the key.
            Kind::Rewind(_) => {
                let same = |first: &Operation| has_key(first) && first.sessions == steps.sessions();
                self.list(false).into_iter().find(same)
            }
            _ => None,
        }
    }

    fn join(&mut self, waiter: Waiter, order: Order, until: Until, first: &Operation) {
        let ids = |sessions: &[crate::model::SessionName]| -> Vec<_> {
            sessions.iter().map(|session| session.id.clone()).collect()
        };
        let running = self.operations.iter_mut().find(|running| *running.id() == first.id);
        let is_same = ids(&first.sessions) == ids(&order.kind.steps().sessions())
            && running
                .as_ref()
                .is_none_or(|running| running.record.state.asks_the_same_as(&order.kind));
        if !is_same {
            let message =
                format!("the key was used for operation {}, with another request", first.id);
            let error = Error::new(Code::KeyConflict, message).with_hint("use a new key");
            return self.reply(waiter, Err(error));
        }
        if let Some(running) = running {
            running.rejoin(&order.secrets);
        }
        self.wait_for(&first.id, waiter, until);
    }

    pub(super) fn on_watch(&mut self, waiter: Waiter, id: &OperationId) {
        self.wait_for(id, waiter, Until::Ended);
    }

    pub(super) fn wait_for(&mut self, id: &OperationId, waiter: Waiter, until: Until) {
        let found = match self.index_of(id).map(|index| &mut self.operations[index]) {
            Some(running) if until == Until::Recorded && running.is_stored => running.view(),
            Some(running) => return running.waiters.push((waiter, until)),
            None => self.ended.iter().find(|operation| operation.id == *id).cloned(),
        };
        let found = found.map(|operation| Output::Operation(Box::new(operation)));
        self.reply(waiter, found.ok_or_else(|| no_such_operation(id.as_str())));
    }
}

//! The one runner of all operations.
//!
//! ```text
//! give up old claims -> take the step's claims -> store the record -> execute -> next step
//! ```
//!
//! A record lists the claims that its step relies on. They are taken before it is stored, and given
//! up only after the next one is. So the records on disk never disagree about who holds what, and
//! a new host gives each operation its claims back before it admits anyone else.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Coordinator, Effect, Execution, Kind, Output, Reply, Subject, Waiter,
    activity::{self, no_such_operation},
    claims::{Claim, Holder, Verdict},
    operations::{Context, Flow, Step},
};
use crate::model::{
    Activity, ActivityKind, Code, Error, Operation, OperationId, OperationKind, OperationStatus,
    Result, Secrets, SessionId, Time, limits,
};

const RETRY_FIRST: Duration = Duration::from_millis(100);
const RETRY_LONGEST: Duration = Duration::from_secs(10);
/// After this many failures in a row, those who wait are told. The operation goes on trying.
const FAILURES_BEFORE_TELLING: u32 = 3;
/// How long a resumed operation waits for its client to come back with its environment.
const AWAIT_ENVIRONMENT: Duration = Duration::from_secs(3);

/// An operation to start.
#[derive(Debug)]
pub(crate) struct Order {
    pub kind: Kind,
    /// A merge or a rewind with the key of an earlier one joins that.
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
}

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
        record.state.steps().subject().is_some_and(|subject| subject.workspace == workspace)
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

#[derive(Debug, PartialEq)]
pub(super) enum Phase {
    /// It has no command and no write in flight. It may be waiting for a claim.
    Ready,
    Saving,
    Executing {
        since: Time,
        is_interrupted: bool,
    },
    Paused {
        until: Time,
    },
}

#[derive(Debug)]
pub(super) struct Running {
    pub record: OpenRecord,
    pub secrets: Secrets,
    pub waiters: Vec<(Waiter, Until)>,
    pub phase: Phase,
    /// The current step. Its command is gone once that has been issued.
    pub step: Step,
    /// The step's command may have been carried out, by this host or an earlier one.
    pub may_have_acted: bool,
    /// The claim that it is queued for.
    queued_for: Option<Claim>,
    /// The store has a record of it, and whether that is behind.
    is_stored: bool,
    is_dirty: bool,
    /// When to interrupt its command, counted from the start of the command.
    pub interrupt_after: Option<Duration>,
    /// The failures in a row of its command or its write, and the last of them.
    failures: Option<(u32, Error)>,
    pub activity: Option<Activity>,
    /// How it ends, once that is on record.
    outcome: Option<(Result<Output>, Time)>,
}

impl Running {
    pub fn id(&self) -> &OperationId {
        &self.record.id
    }

    /// None for background work, which users are not shown.
    pub fn kind(&self) -> Option<OperationKind> {
        self.record.state.steps().listed_as()
    }

    pub fn subject(&self) -> Option<&Subject> {
        self.record.state.steps().subject()
    }

    pub fn is_about(&self, session: &SessionId) -> bool {
        self.subject().is_some_and(|subject| subject.session == *session)
    }

    /// Whether it is a merge that has other sessions to land first.
    pub fn is_yet_to_reach(&self, session: &SessionId) -> bool {
        matches!(&self.record.state, Kind::Merge(merge) if merge.is_yet_to_reach(session))
    }

    pub fn has_outcome(&self) -> bool {
        self.outcome.is_some()
    }

    /// Whether it keeps failing, so that nobody should wait for it.
    pub fn is_stuck(&self) -> bool {
        self.failures.as_ref().is_some_and(|failures| failures.0 >= FAILURES_BEFORE_TELLING)
    }

    pub fn deadline(&self, is_halted: bool) -> Option<Time> {
        match self.phase {
            Phase::Paused { until } if !is_halted => Some(until),
            Phase::Executing { since, is_interrupted: false } => {
                Some(since + self.interrupt_after?)
            }
            _ => None,
        }
    }

    pub fn view(&self) -> Option<Operation> {
        let steps = self.record.state.steps();
        Some(Operation {
            id: self.id().clone(),
            kind: self.kind()?,
            status: OperationStatus::Running,
            sessions: steps.sessions(),
            key: self.record.key.clone(),
            activity: self.activity.clone(),
            cancelling: self.record.cancelled,
            error: self.failures.as_ref().map(|failures| failures.1.clone()),
            merged: steps.merged(),
            created_at: self.record.created_at,
            ended_at: None,
        })
    }

    fn ended_view(&self) -> Option<Operation> {
        let (result, at) = self.outcome.as_ref()?;
        let error = result.as_ref().err().cloned();
        let status = match &error {
            None => OperationStatus::Succeeded,
            Some(error) if error.code == Code::Cancelled => OperationStatus::Cancelled,
            Some(_) => OperationStatus::Failed,
        };
        let ended_at = Some(*at);
        Some(Operation {
            status,
            error,
            ended_at,
            activity: None,
            cancelling: false,
            ..self.view()?
        })
    }

    fn needs_saving(&self) -> bool {
        self.is_dirty && (self.is_stored || (self.outcome.is_none() && self.step.is_recorded))
    }
}

impl Coordinator {
    pub(super) fn running(&self, id: &OperationId) -> Option<&Running> {
        self.operations.iter().find(|running| running.id() == id)
    }

    pub(super) fn index_of(&self, id: &OperationId) -> Option<usize> {
        self.operations.iter().position(|running| running.id() == id)
    }

    fn context<'a>(&'a self, record: &'a OpenRecord) -> Context<'a> {
        Context {
            id: &record.id,
            cancelled: record.cancelled,
            landings: self.landings,
            claims: &self.claims,
        }
    }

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
            let awaits_client = record.had_environment && matches!(record.state, Kind::Merge(_));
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
            interrupt_after: None,
            failures: None,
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
        // A session waits for these, and there are at most two for each.
        let is_for_a_turn = matches!(order.kind, Kind::SetUp(_) | Kind::Checkpoint(_));
        if self.is_shutting_down && !is_for_a_turn {
            return self.reply(waiter, Err(Error::shutting_down()));
        }
        if !is_for_a_turn && self.operations.len() >= limits::OPERATIONS {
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
            Kind::Merge(_) => self.list(true).into_iter().find(has_key),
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
            running.secrets = std::mem::take(&mut running.secrets).with(&order.secrets);
            if matches!(running.phase, Phase::Paused { .. }) {
                running.phase = Phase::Ready;
            }
        }
        self.wait_for(&first.id, waiter, until);
    }

    pub(super) fn on_watch(&mut self, waiter: Waiter, id: &OperationId) {
        self.wait_for(id, waiter, Until::Ended);
    }

    fn wait_for(&mut self, id: &OperationId, waiter: Waiter, until: Until) {
        let found = match self.index_of(id).map(|index| &mut self.operations[index]) {
            Some(running) if until == Until::Recorded && running.is_stored => running.view(),
            Some(running) => return running.waiters.push((waiter, until)),
            None => self.ended.iter().find(|operation| operation.id == *id).cloned(),
        };
        let found = found.map(|operation| Output::Operation(Box::new(operation)));
        self.reply(waiter, found.ok_or_else(|| no_such_operation(id.as_str())));
    }

    pub(super) fn advance_operations(&mut self) -> bool {
        let mut has_moved = false;
        let mut index = 0;
        while index < self.operations.len() {
            // One that has moved may have ended, and then the next one is at its index.
            match self.drive(index) {
                true => has_moved = true,
                false => index += 1,
            }
        }
        has_moved
    }

    /// Makes an operation's next move, and says whether there was one.
    fn drive(&mut self, index: usize) -> bool {
        let running = &mut self.operations[index];
        match running.phase {
            Phase::Paused { until } if until <= self.now => running.phase = Phase::Ready,
            Phase::Ready => {}
            _ => return false,
        }
        if running.outcome.is_some() {
            match running.needs_saving() {
                true => self.save(index),
                false => self.finish(index),
            }
            return true;
        }
        if running.record.cancelled && running.step.can_abort(running.may_have_acted) {
            let error = running.cancellation();
            self.take_result(index, Err(error));
            return true;
        }
        let Running { record, step, .. } = running;
        if record.held.len() > step.kept(&record.held).len() {
            match running.needs_saving() {
                true => self.save(index),
                false => self.release_old_claims(index),
            }
            return true;
        }
        if let Some(claim) = step.claims.iter().find(|claim| !record.held.contains(claim)).cloned()
        {
            return self.request_claim(index, claim);
        }
        match running.needs_saving() {
            true => self.save(index),
            false => self.execute(index),
        }
        true
    }

    fn release_old_claims(&mut self, index: usize) {
        let Running { record, step, outcome, .. } = &mut self.operations[index];
        let holder = Holder::Operation(record.id.clone());
        let kept = if outcome.is_some() { &[] } else { step.kept(&record.held) };
        for claim in record.held.extract_if(.., |claim| !kept.contains(claim)) {
            self.claims.release(&holder, &claim);
        }
    }

    fn request_claim(&mut self, index: usize, claim: Claim) -> bool {
        let running = &mut self.operations[index];
        let holder = Holder::Operation(running.id().clone());
        match self.claims.request(&holder, &claim, running.step.waits_for(&claim)) {
            Verdict::Admitted => {
                running.record.held.push(claim);
                (running.queued_for, running.is_dirty) = (None, true);
            }
            Verdict::Refused(busy) => {
                let refusal = self.refusal(&busy);
                self.take_result(index, Err(refusal));
            }
            Verdict::Queued(blocker) => {
                let kind = match claim {
                    Claim::Workspace(..) => ActivityKind::AwaitingWorkspace,
                    Claim::Lock(_) => ActivityKind::AwaitingOperation,
                };
                running.queued_for = Some(claim);
                let needs_saving = running.needs_saving();
                self.show(index, Some(self.waiting_for(kind, &blocker)));
                if needs_saving {
                    self.save(index);
                }
                return needs_saving;
            }
        }
        true
    }

    fn save(&mut self, index: usize) {
        let running = &mut self.operations[index];
        let record = match running.ended_view() {
            Some(ended) => Record::Ended(Box::new(ended)),
            None => {
                let mut record = running.record.clone();
                record.held = running.step.kept(&record.held).to_vec();
                Record::Open(Box::new(record))
            }
        };
        (running.phase, running.is_dirty) = (Phase::Saving, false);
        self.effects.push(Effect::Save(running.id().clone(), Box::new(record)));
        if self.operations[index].activity.is_none() {
            self.show_step(index);
        }
    }

    pub(super) fn on_saved(&mut self, id: &OperationId, result: Result<()>) {
        let Some(index) = self.index_of(id) else { return };
        let running = &mut self.operations[index];
        running.phase = Phase::Ready;
        match result {
            Ok(()) => {
                running.is_stored = true;
                let recorded =
                    running.waiters.extract_if(.., |waiting| waiting.1 == Until::Recorded);
                for (waiter, _) in recorded.collect::<Vec<_>>() {
                    self.wait_for(id, waiter, Until::Recorded);
                }
            }
            // Nothing acts before its first record, so nothing has changed.
            Err(error) if !running.is_stored => {
                let error = error.context("the operation could not be recorded");
                for (_, until) in &mut running.waiters {
                    *until = Until::Output;
                }
                self.end(index, Err(error));
            }
            Err(error) => {
                running.is_dirty = true;
                self.pause(index, error.context("the operation's progress could not be saved"));
            }
        }
    }

    fn execute(&mut self, index: usize) {
        let running = &self.operations[index];
        let step = running.record.state.steps().step(&self.context(&running.record));
        let running = &mut self.operations[index];
        running.phase = Phase::Executing { since: self.now, is_interrupted: false };
        running.may_have_acted = true;
        self.effects.push(Effect::Execute(Box::new(Execution {
            id: running.id().clone(),
            name: running.record.state.name(),
            step: step.name,
            is_listed: running.kind().is_some(),
            subject: running.subject().cloned(),
            secrets: running.secrets.clone(),
            command: step.command,
        })));
        self.show_step(index);
    }

    pub(super) fn on_executed(&mut self, id: &OperationId, result: Result<Reply>) {
        let Some(index) = self.index_of(id) else { return };
        let running = &mut self.operations[index];
        running.phase = Phase::Ready;
        if running.interrupt_after == Some(Duration::ZERO) {
            // What tidies up after a cancel gets time to finish, but not for ever.
            running.interrupt_after = Some(self.rules.grace);
        }
        if !self.is_halted {
            self.take_result(index, result);
        }
    }

    fn take_result(&mut self, index: usize, result: Result<Reply>) {
        self.withdraw_request(index);
        let running = &mut self.operations[index];
        let OpenRecord { id, cancelled, state, .. } = &mut running.record;
        let context =
            Context { id, cancelled: *cancelled, landings: self.landings, claims: &self.claims };
        let steps = state.steps_mut();
        let former = steps.subject().cloned();
        let flow = result.and_then(|reply| steps.on_reply(reply, &context));
        let flow = flow.unwrap_or_else(|error| steps.on_error(error, &context));
        self.landings += u64::from(matches!(flow, Flow::Landed));
        match flow {
            Flow::Retry(error) => return self.pause(index, error),
            Flow::End(result) => self.end(index, result),
            Flow::Next | Flow::Landed => {
                let running = &self.operations[index];
                let step = running.record.state.steps().step(&self.context(&running.record));
                let running = &mut self.operations[index];
                (running.step, running.is_dirty, running.may_have_acted) = (step, true, false);
            }
        }
        self.operations[index].failures = None;
        // A merge has gone on to its next session.
        if let Some(former) =
            former.filter(|former| self.operations[index].subject() != Some(former))
        {
            self.reconciler.note_change(&former.placement, Some(&former.workspace));
            self.effects.push(Effect::Changed(former.session));
        }
    }

    fn withdraw_request(&mut self, index: usize) {
        let running = &mut self.operations[index];
        if let Some(claim) = running.queued_for.take() {
            self.claims.release(&Holder::Operation(running.id().clone()), &claim);
        }
    }

    fn pause(&mut self, index: usize, error: Error) {
        let running = &mut self.operations[index];
        let count = running.failures.as_ref().map_or(0, |failures| failures.0) + 1;
        let pause = RETRY_FIRST.saturating_mul(1 << (count - 1).min(10)).min(RETRY_LONGEST);
        running.phase = Phase::Paused { until: self.now + pause };
        running.failures = Some((count, error.clone()));
        let (id, message) = (running.id().clone(), format!("trying again: {error}"));
        if running.is_stuck() {
            let hint = format!("operation {id} keeps trying; `hostler ops` shows it");
            for (waiter, _) in std::mem::take(&mut running.waiters) {
                self.reply(waiter, Err(error.clone().with_hint(hint.clone())));
            }
        }
        self.show(index, Some(self.activity(ActivityKind::Retrying, message, Some(id))));
    }

    fn end(&mut self, index: usize, result: Result<Output>) {
        self.withdraw_request(index);
        let running = &mut self.operations[index];
        (running.outcome, running.is_dirty) = (Some((result, self.now)), true);
    }

    fn finish(&mut self, index: usize) {
        self.release_old_claims(index);
        self.show(index, None);
        let running = self.operations.remove(index);
        let view = running.ended_view();
        let Running { record, waiters, is_stored, outcome: Some((result, _)), .. } = running else {
            unreachable!("only an operation with an outcome is finished")
        };
        self.reconcile_after(&record, &result);
        for (waiter, until) in waiters {
            let ended = view.clone().filter(|_| until != Until::Output);
            self.reply(
                waiter,
                ended.map_or(result.clone(), |ended| Ok(Output::Operation(Box::new(ended)))),
            );
        }
        let (name, is_listed) = (record.state.name(), view.is_some());
        self.effects.push(Effect::Ended {
            id: record.id,
            name,
            is_listed,
            result: result.map(drop),
        });
        self.ended.extend(view.filter(|_| is_stored));
        while self.ended.len() > limits::ENDED_OPERATIONS {
            self.effects.extend(self.ended.pop_front().map(|oldest| Effect::Forget(oldest.id)));
        }
    }

    fn show_step(&mut self, index: usize) {
        let running = &self.operations[index];
        let id = Some(running.id().clone());
        let shown =
            running.step.activity.map(|kind| self.activity(kind, running.step.name.to_owned(), id));
        self.show(index, shown);
    }

    fn show(&mut self, index: usize, activity: Option<Activity>) {
        let running = &mut self.operations[index];
        let activity = activity.filter(|_| running.kind().is_some());
        if activity::replace(&mut running.activity, activity) {
            let sessions = running.record.state.steps().sessions();
            self.effects.extend(sessions.into_iter().map(|session| Effect::Changed(session.id)));
        }
    }
}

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

use super::{
    Command, Coordinator, Effect, Execution, Kind, Output, Record, Reply, Until, activity,
    claims::{Claim, Holder, Lock, Verdict},
    operations::{Context, Flow},
    record::OpenRecord,
    running::{ExtraWrite, Phase, Running},
};
use crate::model::{
    Activity, ActivityKind, Code, Error, OperationId, OperationKind, Result, limits,
};

const RETRY_FIRST: Duration = Duration::from_millis(100);
const RETRY_LONGEST: Duration = Duration::from_secs(10);

impl Coordinator {
    pub(super) fn running(&self, id: &OperationId) -> Option<&Running> {
        self.operations.iter().find(|running| running.id() == id)
    }

    pub(super) fn index_of(&self, id: &OperationId) -> Option<usize> {
        self.operations.iter().position(|running| running.id() == id)
    }

    pub(super) fn context<'a>(&'a self, record: &'a OpenRecord) -> Context<'a> {
        Context {
            id: &record.id,
            now: self.now,
            cancelled: record.cancelled,
            gives_up: false,
            has_acted: false,
            landings: self.landings,
            load: self.load_for(record),
            claims: &self.claims,
        }
    }

    pub(super) fn advance_operations(&mut self) -> bool {
        let mut has_moved = false;
        let mut index = 0;
        while index < self.operations.len() {
            // An operation that has advanced may have ended, which puts the next one at its index.
            match self.drive(index) {
                true => has_moved = true,
                false => index += 1,
            }
        }
        has_moved
    }

    /// Makes an operation's next move, and says whether there was one.
    fn drive(&mut self, index: usize) -> bool {
        let is_set_aside = self.is_set_aside(&self.operations[index]);
        let running = &mut self.operations[index];
        match running.phase {
            _ if running.extra_write == ExtraWrite::InFlight => return false,
            Phase::Executing { .. } | Phase::Paused { .. } | Phase::AwaitingChild(_)
                if running.extra_write == ExtraWrite::Due && running.is_stored =>
            {
                self.write_record(index);
                self.operations[index].extra_write = ExtraWrite::InFlight;
                return true;
            }
            _ if is_set_aside && !running.has_outcome() => return false,
            Phase::Paused { until } if until <= self.now => running.phase = Phase::Ready,
            Phase::Sleeping { until } if until <= self.now => {
                self.end_wait(index, Ok(Reply::Done));
                return true;
            }
            Phase::AwaitingChild(ref child)
                if running.record.cancelled && running.step.can_abort(true) =>
            {
                let child = child.clone();
                return self.cancel_child(&child);
            }
            Phase::ChildEnded => {
                let result = running.child_result.take().unwrap_or(Ok(Output::Done));
                match std::mem::take(&mut running.awaits_place) {
                    true => self.on_provisioned(index, result.map(drop)),
                    false => self.end_wait(index, result.map(Reply::Child)),
                }
                return true;
            }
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
        // After a restart an operation has its claims at once. It must still wait for the sessions
        // to load, because one of their agents may have begun a turn meanwhile.
        let loading = record.held.iter().find_map(|claim| self.claims.loading_blocker(claim));
        match loading {
            _ if running.needs_saving() => self.save(index),
            None => self.execute(index),
            Some(session) => {
                self.show(index, Some(self.waiting_for(ActivityKind::AwaitingWorkspace, &session)));
                return false;
            }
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
                if let Some(refusal) = self.refusal_behind_stuck(index, &claim, &blocker) {
                    self.operations[index].queued_for = Some(claim);
                    self.take_result(index, Err(refusal));
                    return true;
                }
                let running = &mut self.operations[index];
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

    /// Nobody is kept waiting for an operation that keeps failing, unless it cannot turn back.
    fn refusal_behind_stuck(&self, index: usize, claim: &Claim, blocker: &Holder) -> Option<Error> {
        let (running, Holder::Operation(id)) = (&self.operations[index], blocker) else {
            return None;
        };
        let stuck = self.running(id).filter(|blocker| blocker.is_stuck())?;
        let can_turn_back = running.step.can_abort(running.may_have_acted)
            && (running.record.held.is_empty() || matches!(claim, Claim::Lock(Lock::Target(..))))
            && !running.is_for_a_turn()
            && !matches!(running.record.state, Kind::Provision(_));
        let (what, _) = self.describe(blocker);
        let error = stuck.failures.clone()?.1.context(format_args!("{what} keeps failing"));
        can_turn_back.then(|| Error { code: Code::SessionActive, ..keeps_trying(error, id) })
    }

    fn save(&mut self, index: usize) {
        self.write_record(index);
        self.operations[index].phase = Phase::Saving;
        if self.operations[index].activity.is_none() {
            self.show_step(index);
        }
    }

    fn write_record(&mut self, index: usize) {
        let running = &mut self.operations[index];
        let record = match running.ended_view() {
            Some(ended) => Record::Ended(Box::new(ended)),
            None => {
                let mut record = running.record.clone();
                record.held = running.step.kept(&record.held).to_vec();
                Record::Open(Box::new(record))
            }
        };
        (running.extra_write, running.is_dirty) = (ExtraWrite::NotDue, false);
        self.effects.push(Effect::Save(running.id().clone(), Box::new(record)));
    }

    pub(super) fn on_saved(&mut self, id: &OperationId, result: Result<()>) {
        let Some(index) = self.index_of(id) else { return };
        self.answer_amendments(index, &result);
        let running = &mut self.operations[index];
        if running.extra_write == ExtraWrite::InFlight {
            // After a failure, the next step's record has the cancel.
            running.is_dirty |= result.is_err();
            let is_due = running.is_dirty && result.is_ok();
            running.extra_write = if is_due { ExtraWrite::Due } else { ExtraWrite::NotDue };
            return;
        }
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

    /// A write that began before an amendment does not have it.
    fn answer_amendments(&mut self, index: usize, written: &Result<()>) {
        let running = &mut self.operations[index];
        if running.kind() != Some(OperationKind::Schedule) || (running.is_dirty && written.is_ok())
        {
            return;
        }
        let unsaved =
            |error: Error| error.context("the change took effect, but could not be saved yet");
        let answer = written.clone().map(|()| Output::Done).map_err(unsaved);
        let waiters = running.waiters.extract_if(.., |waiting| waiting.1 == Until::Saved);
        self.effects.extend(waiters.map(|(waiter, _)| Effect::Reply(waiter, answer.clone())));
        self.effects.push(Effect::OperationsChanged);
    }

    fn execute(&mut self, index: usize) {
        let running = &self.operations[index];
        let step = running.record.state.steps().step(&self.context(&running.record));
        let running = &mut self.operations[index];
        running.may_have_acted = true;
        let command = match step.command {
            Command::Sleep(until) => return self.sleep(index, until),
            Command::Fail(error) => return self.take_result(index, Err(error)),
            Command::Child(order) => {
                self.run_child(index, *order);
                return self.show_step(index);
            }
            command => command,
        };
        running.phase = Phase::Executing { since: self.now, is_interrupted: false };
        self.effects.push(Effect::Execute(Box::new(Execution {
            id: running.id().clone(),
            name: running.record.state.name(),
            step: step.name,
            // A watch looks at its pull request all day, and that is no news for the log.
            is_listed: running.kind().is_some_and(|kind| kind != OperationKind::Watch),
            subject: running.subject().cloned(),
            secrets: running.secrets.clone(),
            command,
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
        match result {
            _ if self.is_set_aside(&self.operations[index]) => {}
            Err(error) if error.is_node_fault() => self.on_node_fault(index, error),
            result => self.take_result(index, result),
        }
    }

    pub(super) fn take_result(&mut self, index: usize, result: Result<Reply>) {
        self.withdraw_request(index);
        let load = self.load_for(&self.operations[index].record);
        let running = &mut self.operations[index];
        let OpenRecord { id, cancelled, state, .. } = &mut running.record;
        let context = Context {
            id,
            now: self.now,
            cancelled: *cancelled,
            gives_up: std::mem::take(&mut running.gives_up),
            has_acted: running.may_have_acted,
            landings: self.landings,
            load,
            claims: &self.claims,
        };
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
        (self.operations[index].failures, self.operations[index].places_tried) = (None, 0);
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

    pub(super) fn pause(&mut self, index: usize, error: Error) {
        let running = &mut self.operations[index];
        let count = running.failures.as_ref().map_or(0, |failures| failures.0) + 1;
        let pause = RETRY_FIRST.saturating_mul(1 << (count - 1).min(10)).min(RETRY_LONGEST);
        // A step that is retried until it succeeds would be stuck once its places are used up.
        // Allow new places, but only after the longest pause, since the node may lose each one.
        if error.code == Code::NodeLost && pause == RETRY_LONGEST {
            running.places_tried = 0;
        }
        let (kind, message, pause) = match error.code {
            Code::NodeUnreachable => (ActivityKind::NodeUnreachable, error.message.clone(), pause),
            Code::NodeStarting => (ActivityKind::Provisioning, error.message.clone(), pause / 4),
            _ => (ActivityKind::Retrying, format!("trying again: {error}"), pause),
        };
        running.phase = Phase::Paused { until: self.now + pause };
        running.failures = Some((count, error.clone()));
        let id = running.id().clone();
        if running.is_stuck() && !(error.is_node_fault() && running.is_for_a_turn()) {
            // A node comes back by itself, and one who watches the operation sees what it waits for.
            let is_told =
                |waiting: &mut (_, Until)| !error.is_node_fault() || waiting.1 != Until::Ended;
            for (waiter, _) in running.waiters.extract_if(.., is_told).collect::<Vec<_>>() {
                self.reply(waiter, Err(keeps_trying(error.clone(), &id)));
            }
        }
        self.show(index, Some(self.activity(kind, message, Some(id))));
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
        let Running { record, secrets, waiters, is_stored, outcome: Some((result, _)), .. } =
            running
        else {
            unreachable!("only an operation with an outcome is finished")
        };
        self.reconcile_after(&record, &result);
        self.answer_parents(&record.id, &result);
        if result.is_ok() {
            self.wake_tracker(&record, secrets);
        }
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
        // These kinds are never stored, but a caller can still ask how one has ended.
        let is_kept = |kind| {
            is_stored
                || matches!(kind, OperationKind::Push | OperationKind::Watch | OperationKind::Goal)
        };
        self.ended.extend(view.filter(|view| is_kept(view.kind)));
        while self.ended.len() > limits::ENDED_OPERATIONS {
            self.effects.extend(self.ended.pop_front().map(|oldest| Effect::Forget(oldest.id)));
        }
    }

    pub(super) fn show_step(&mut self, index: usize) {
        let running = &self.operations[index];
        // A step that is being retried keeps showing why, and since when.
        if running.failures.is_some() && running.activity.is_some() {
            return;
        }
        let id = Some(running.id().clone());
        let shown =
            running.step.activity.map(|kind| self.activity(kind, running.step.name.to_owned(), id));
        self.show(index, shown);
    }

    fn show(&mut self, index: usize, activity: Option<Activity>) {
        let running = &mut self.operations[index];
        let activity = activity.filter(|_| running.kind().is_some());
        let steps = running.record.state.steps();
        if !activity::replace(&mut running.activity, activity) {
            return;
        }
        let sessions = steps.sessions();
        if sessions.is_empty() || !steps.has_stored_sessions() {
            self.effects.push(Effect::OperationsChanged);
        } else {
            self.effects.extend(sessions.into_iter().map(|session| Effect::Changed(session.id)));
        }
    }
}

fn keeps_trying(error: Error, id: &OperationId) -> Error {
    let hint = format!(
        "operation {id} tries again until that is mended; `hostler ops cancel {id}` gives it up"
    );
    if error.is_node_fault() { error.and_hint(&hint) } else { error.with_hint(hint) }
}

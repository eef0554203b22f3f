//! A session's task: it loads the machine, steps it, tells the coordinator what it demands, and
//! drops it when it is cold.

use super::{
    callers::Waiting,
    daemon::Job,
    dice::Fault,
    keeper::Phase,
    world::{SimSession, World},
};
use crate::{
    control::{
        self, Identity, Output, Waiter,
        operations::{Checkpoint, SetUp},
    },
    lifecycle::{Admitted, Demand, Effect, Input, Machine, Reply, Request, Rules, Ticket},
    model::{
        Code, Error, Result, SessionId, Workspace,
        record::{Conversation, Unsaved},
        report::{self, Report},
    },
};

/// The driver's hold on a run.
#[derive(Default)]
pub struct Handle {
    pub run: u32,
    pub keeper: Option<usize>,
    /// How much of the spool has been emitted; none unless it is being read.
    pub cursor: Option<usize>,
    pub first: Option<Report>,
    pub awaits_acknowledgement: bool,
    pub unwinding: bool,
    /// This daemon started the run, or has heard from its keeper that it is not closing.
    pub vouched_for: bool,
    pub closed: bool,
    pub has_told_of_cut: bool,
}

pub struct Task {
    pub machine: Machine,
    pub handle: Option<Handle>,
    pub callers: Vec<Waiting>,
    pub identity: Identity,
    /// What the coordinator was last told.
    pub demand: Option<Demand>,
    /// The turn that was last granted a launch.
    pub slot: Option<u32>,
    /// The id of the place that its last admission found the workspace in.
    pub place: Option<String>,
    /// The admission in progress, and its wait for an operation.
    admitting: Option<(Admission, Option<Waiter>)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Admission {
    at: usize,
    /// Tickets begin again with each task, so this tells admissions apart.
    serial: u64,
    ticket: Ticket,
    turn: Option<u32>,
    follows: Option<usize>,
    cold: bool,
}

impl SimSession {
    pub fn handle(&self) -> Option<&Handle> {
        self.task.as_ref()?.handle.as_ref()
    }

    pub fn handle_mut(&mut self) -> Option<&mut Handle> {
        self.task.as_mut()?.handle.as_mut()
    }

    fn own(&mut self, run: u32) -> &mut Handle {
        let handle = &mut self.task.as_mut().unwrap().handle;
        handle.take_if(|handle| handle.run != run);
        handle.get_or_insert(Handle { run, ..Handle::default() })
    }

    pub fn can_emit(&self) -> bool {
        let Some(handle) = self.handle() else { return false };
        let (Some(keeper), Some(cursor)) = (handle.keeper, handle.cursor) else { return false };
        let keeper = &self.keepers[keeper];
        !handle.awaits_acknowledgement
            && (handle.first.is_some()
                || cursor < keeper.spool.len()
                || keeper.phase == Phase::Gone)
    }
}

impl World {
    /// Starts the session's task, unless it has one.
    pub fn load(&mut self, at: usize) -> Result<&mut Task> {
        let SimSession { header, store, secrets, task, .. } = &self.sessions[at];
        if task.is_none() {
            let (id, name) = (header.id.clone(), header.name.clone());
            if self.daemon.is_shutting_down {
                return Err(Error::shutting_down());
            }
            if !self.sessions[at].can_load() {
                self.tell_control(control::Input::NotLoaded(id));
                return Err(Error::new(Code::NotFound, "there is no such session"));
            }
            let checkpoints = self.rules.checkpoints || !header.workspace.repos.is_empty();
            let rules = Rules { checkpoints, ..self.rules };
            let machine =
                Machine::recover(id.clone(), name.clone(), store.snapshot(), rules, self.now);
            let (workspace, ancestors) = (header.workspace.id.clone(), self.ancestors_of(at));
            let placement = header.placement.key.clone();
            self.sessions[at].task = Some(Box::new(Task {
                machine: machine.with_secrets(secrets.clone()),
                handle: None,
                callers: Vec::new(),
                identity: Identity { id, name, workspace, placement, ancestors },
                demand: None,
                slot: None,
                place: None,
                admitting: None,
            }));
        }
        Ok(self.sessions[at].task.as_mut().unwrap())
    }

    fn ancestors_of(&self, at: usize) -> Vec<SessionId> {
        let parent_of = |&child: &usize| {
            let parent = self.index_of(self.sessions[child].header.parent.as_ref()?)?;
            self.sessions[parent].can_load().then_some(parent)
        };
        let lineage = std::iter::successors(parent_of(&at), parent_of);
        lineage.map(|ancestor| self.sessions[ancestor].header.id.clone()).collect()
    }

    pub fn step(&mut self, at: usize, input: Input) {
        self.trace(format_args!("s{at} {input:?}"));
        self.steps += 1;
        let machine = &mut self.sessions[at].task.as_mut().unwrap().machine;
        let effects = machine.step(input, self.now);
        let (run, is_cold, demand) = (machine.run_number(), machine.is_cold(), machine.demand());
        self.note_given_up(at, run, &effects);
        self.report_demand(at, demand);
        for effect in effects {
            self.trace(format_args!("    -> {effect:?}"));
            self.check_effect(at, &effect);
            self.carry_out(at, effect);
        }
        self.sessions[at].check_credential();
        self.sessions[at].check_own_work_is_seen();
        let task = self.sessions[at].task.as_mut().unwrap();
        task.handle.take_if(|handle| Some(handle.run) != run);
        if is_cold {
            let asked: Vec<_> = task.callers.iter().map(|waiting| &waiting.asked).collect();
            check!(CallerAnswered, asked.is_empty(), "{asked:?} wait on a cold session");
            self.trace(format_args!("s{at} is cold"));
            self.sessions[at].task = None;
            self.daemon.jobs.retain(|job| job.session() != Some(at));
        }
    }

    /// A run on the other node that the machine drops with no `Discard` has been given up.
    fn note_given_up(&mut self, at: usize, run: Option<u32>, effects: &[Effect]) {
        let session = &mut self.sessions[at];
        let dropped =
            session.handle().filter(|held| Some(held.run) != run).and_then(|held| held.keeper);
        let Some(keeper) = dropped.map(|id| &mut session.keepers[id]) else { return };
        if !keeper.is_unidentifiable
            && !effects.iter().any(|it| matches!(it, Effect::Discard { .. }))
        {
            check!(
                OneRun,
                self.far.has_been_given_up,
                "a run is forgotten, and nobody has asked for that"
            );
            self.seen.insert(("", "a run is given up with its node"));
            keeper.is_unidentifiable = true;
        }
    }

    fn report_demand(&mut self, at: usize, demand: Demand) {
        let task = self.sessions[at].task.as_mut().unwrap();
        let aborted = task.admitting.take_if(|admitting| Some(admitting.0.ticket) != demand.launch);
        task.slot.take_if(|turn| Some(*turn) != demand.turn);
        if task.demand.replace(demand) != Some(demand) {
            let identity = task.identity.clone();
            self.tell_control(control::Input::Demand(identity, demand));
        }
        if let Some((_, Some(waiter))) = aborted {
            self.daemon.jobs.push(Job::Control(control::Input::Leave(waiter)));
        }
    }

    fn carry_out(&mut self, at: usize, effect: Effect) {
        let session = &mut self.sessions[at];
        match effect {
            Effect::Reply(caller, result) => return self.on_reply(at, caller, result),
            Effect::KeepSecrets(secrets) => return session.secrets = secrets,
            Effect::Admit { ticket, turn, follows, cold } => {
                turn.inspect(|_| self.check_charges_are_stored(at));
                let follows = follows.and_then(|source| self.index_of(&source));
                let admission =
                    Admission { at, serial: self.next_serial(), ticket, turn, follows, cold };
                self.sessions[at].task.as_mut().unwrap().admitting = Some((admission, None));
                return self.later(move |world| world.set_up(admission));
            }
            Effect::Checkpoint(unsaved) => return self.checkpoint(at, unsaved),
            Effect::Unwind { run } => return session.own(run).unwinding = true,
            Effect::Acknowledge { run } => {
                if let Some(handle) = session.handle_mut().filter(|held| held.run == run) {
                    handle.awaits_acknowledgement = false;
                }
                return;
            }
            Effect::Discard { .. } => return,
            Effect::Open { run, .. } => session.own(run).vouched_for = true,
            Effect::Attach { ref run, .. } => {
                session.own(run.run.number).keeper = run.identity.as_u64().map(|id| id as usize);
            }
            Effect::Reserve { run } => drop(session.own(run)),
            _ => {}
        }
        self.daemon.jobs.push(Job::Perform(at, effect));
    }

    fn checkpoint(&mut self, at: usize, unsaved: Unsaved) {
        let checkpoint =
            Checkpoint::after(self.sessions[at].subject(), unsaved, self.rules.checkpoints);
        let report = move |world: &mut Self, result| {
            // One that keeps failing goes on alone, and the session says so in a notice.
            let events = if let Ok(Output::Events(events)) = result { events } else { Vec::new() };
            // A session that was removed meanwhile has lost its task.
            let task = world.sessions[at].task.as_ref();
            if task.is_some_and(|task| task.machine.record().unsaved == Some(unsaved)) {
                world.step(at, Input::Checkpointed { turn: unsaved.turn, events });
            }
        };
        self.run_operation(checkpoint, Some(Box::new(report)));
    }

    fn is_current(&self, admission: Admission) -> bool {
        let admitting = self.sessions[admission.at].task.as_ref().and_then(|task| task.admitting);
        admitting.is_some_and(|admitting| admitting.0 == admission)
    }

    /// An admission that has been aborted may yet start the operation that it was about to.
    fn admit_through(
        &mut self,
        admission: Admission,
        order: control::Order,
        next: fn(&mut Self, Admission),
    ) {
        if !self.is_current(admission) && self.dice.one_in(2) {
            return;
        }
        let then = move |world: &mut Self, result: Result<Output>| match result {
            Ok(_) => next(world, admission),
            Err(error) => world.admit(admission, Err(error)),
        };
        let waiter = self.run_operation(order, Some(Box::new(then)));
        match self.is_current(admission) {
            true => {
                self.sessions[admission.at].task.as_mut().unwrap().admitting =
                    Some((admission, Some(waiter)))
            }
            false => self.tell_control(control::Input::Leave(waiter)),
        }
    }

    fn set_up(&mut self, admission: Admission) {
        let session = &self.sessions[admission.at];
        if let Err(error) = self.dice.fail_if(Fault::Admit, Code::StoreFailed) {
            self.admit(admission, Err(error));
        } else if let Some(Err(error)) =
            admission.turn.map(|_| self.allowance(admission.at).check())
        {
            self.admit(admission, Err(error));
        } else if session.header.workspace.worktree {
            let set_up = SetUp::new(session.subject(), admission.turn).warm(!admission.cold);
            self.admit_through(admission, set_up.into(), Self::save_before_turn);
        } else {
            self.save_before_turn(admission);
        }
    }

    fn save_before_turn(&mut self, admission: Admission) {
        let session = &self.sessions[admission.at];
        match admission.turn.filter(|_| !session.header.workspace.repos.is_empty()) {
            Some(turn) => {
                let checkpoint = Checkpoint::before(session.subject(), turn);
                self.admit_through(admission, checkpoint.into(), Self::take_conversation_over);
            }
            None => self.take_conversation_over(admission),
        }
    }

    fn take_conversation_over(&mut self, admission: Admission) {
        let Some(source) = admission.follows.filter(|_| self.is_current(admission)) else {
            return self.admit(admission, Ok(None));
        };
        let to = self.sessions[admission.at].header.id.clone();
        self.request_then(source, Request::Yield { to }, move |world, result| {
            let taken_over = result.map(|reply| match reply {
                Reply::Yielded(conversation) => conversation,
                other => panic!("a yield gave {other:?}"),
            });
            if matches!(taken_over, Ok(Some(_))) {
                world.seen.insert(("", "a follow-up takes a conversation over"));
            }
            world.admit(admission, taken_over);
        });
    }

    fn admit(&mut self, admission: Admission, result: Result<Option<Conversation>>) {
        if self.is_current(admission) {
            let workspace = self.workspace(&self.sessions[admission.at].header.workspace.id);
            let place = workspace.map_or(Ok(None), Workspace::place_for_launch);
            let result = result.and_then(|taken_over| Ok(Admitted { taken_over, place: place? }));
            let report = move |world: &mut Self| {
                if world.is_current(admission) {
                    if let Ok(admitted) = &result {
                        world.sessions[admission.at].task.as_mut().unwrap().place =
                            admitted.place.clone();
                    }
                    world.step(admission.at, Input::Admitted(admission.ticket, result));
                }
            };
            self.soon(Job::Task(admission.at, Box::new(report)));
        }
    }

    /// Emits some of the spool, with the checkpoint after it, as the driver's pump does.
    pub fn emit(&mut self, at: usize) {
        let news = self.news_of_link(at);
        let SimSession { task, keepers, .. } = &mut self.sessions[at];
        let handle = task.as_mut().unwrap().handle.as_mut().unwrap();
        let (keeper, cursor) = (&mut keepers[handle.keeper.unwrap()], handle.cursor.unwrap());
        let mut output = report::Output::default();
        if let Some(news) = news {
            handle.has_told_of_cut = matches!(news, Report::Unreachable(_));
            output.reports.push(news);
        } else if let Some(first) = handle.first.take() {
            handle.vouched_for = matches!(first, Report::Attached);
            output.reports.push(first);
        } else if cursor < keeper.spool.len() {
            let end = cursor + 1 + self.dice.index(keeper.spool.len() - cursor);
            output.reports.extend_from_slice(&keeper.spool[cursor..end]);
            output.checkpoint = Some(end.to_string().into());
            handle.cursor = Some(end);
        } else {
            let cause = Error::new(keeper.cause.unwrap_or(Code::Interrupted), "");
            output.reports.push(Report::Ended { cause, stderr: String::new() });
            handle.cursor = None;
        }
        keeper.revoked |= output.reports.iter().any(|report| matches!(report, Report::Closing));
        handle.awaits_acknowledgement = true;
        let run = handle.run;
        self.step(at, Input::Output { run, output });
    }
}

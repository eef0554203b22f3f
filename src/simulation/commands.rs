//! Carries out an operation's command, as `host::execute` does, faults included.

use std::{sync::Arc, time::Duration};

use super::{daemon::Job, dice::Fault, overnight::GOAL_COMMAND, places::Link, world::World};
use crate::{
    control::{Command, Execution, Input, Reason, Reply, Script},
    lifecycle::{self, Request, Submission},
    model::{Code, Error, NewTurn, OperationId, Result, Time, TurnStatus, node::Call},
};

/// The limit on git and on scripts. It is far longer than the grace that a cancel gives.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);

/// A command whose hook or script hangs until it is interrupted, or times out.
pub struct Hung {
    pub execution: Execution,
    pub times_out_at: Time,
    pub is_cancelled: bool,
}

pub struct AwaitedTurn {
    pub id: OperationId,
    pub at: usize,
    turn: u32,
    attended: bool,
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "it was cancelled")
}

fn starts_a_process(command: &Command) -> bool {
    match command {
        Command::Node(call) => !matches!(**call, Call::StampRefs(_)),
        other => matches!(
            other,
            Command::RunScript { .. }
                | Command::CommitTurn { .. }
                | Command::Push(_)
                | Command::Forge(_)
        ),
    }
}

fn writes_files(command: &Command) -> bool {
    matches!(command, Command::Node(call) if matches!(**call, Call::ResetFiles(_) | Call::RestoreWorktree(_)))
}

impl World {
    pub fn execute(&mut self, execution: Execution) {
        let is_interrupted = self.daemon.interrupted.contains(&execution.id);
        let fails = match starts_a_process(&execution.command) {
            false => None,
            true if is_interrupted => (!self.dice.one_in(4)).then(cancelled),
            true if self.dice.strikes(Fault::Hang) => {
                self.trace(format_args!("{} hangs", execution.id));
                let times_out_at = self.now + COMMAND_TIMEOUT;
                return self.daemon.hung.push(Hung {
                    execution,
                    times_out_at,
                    is_cancelled: false,
                });
            }
            true if writes_files(&execution.command) => {
                self.dice.fail_if(Fault::Checkout, Code::GitFailed).err()
            }
            true => self.dice.fail_if(Fault::Git, Code::GitFailed).err(),
        };
        self.run_command(execution, fails);
    }

    fn run_command(&mut self, execution: Execution, fails: Option<Error>) {
        let fails = match self.cross_link(&execution) {
            Ok(of_link) => of_link.or(fails),
            Err(error) => return self.report(execution.id, Err(error)),
        };
        let fetches_from = self.fetches_from(&execution).filter(|_| self.far.link == Link::Up);
        let Execution { id, subject, command, .. } = execution;
        let at = subject.as_ref().and_then(|subject| self.index_of(&subject.session));
        let result = match command {
            Command::Node(call) => {
                self.check_call(&id, at, &call);
                let (targets, is_measurement) =
                    (self.git.targets, matches!(*call, Call::MeasureWork(_)));
                let answer = self.call_node(*call, fails);
                self.audit.has_failed_to_measure |= is_measurement && answer.is_err();
                self.check_landing(&id, targets);
                answer.map(|answer| Reply::Node(Box::new(answer)))
            }
            Command::Push(call) => {
                self.call_node((*call).into(), fails).map(|answer| Reply::Node(Box::new(answer)))
            }
            Command::Forge(call) => {
                self.call_forge(&id, *call, fails).map(|answer| Reply::Forge(Box::new(answer)))
            }
            Command::Prompt(turn) => return self.send(id, at.unwrap(), *turn, false),
            Command::RunScript { script, checkout, command, .. } => {
                let code =
                    if script == Script::Check { Code::CheckFailed } else { Code::SetupFailed };
                let ran = fails.map_or_else(|| self.dice.fail_if(Fault::Script, code), Err);
                let tree = self.git.tree(&checkout.path);
                let passed = tree
                    .files
                    .filter(|_| ran.is_ok() && script == Script::Check && !tree.is_half_made);
                match command.as_str() {
                    GOAL_COMMAND => self.night.proven.extend(passed),
                    _ => self.git.checked.extend(passed),
                }
                ran.map(|()| Reply::Done)
            }
            Command::CommitTurn { checkout, turn } => fails
                .map_or_else(|| self.commit_turn(at.unwrap(), &checkout, turn), Err)
                .map(Reply::Commit),
            Command::RunCheckpointer { .. } => Ok(Reply::Done),
            Command::Request(request) => return self.request_for(id, at.unwrap(), request),
            Command::Await(wait) => return self.request_for(id, at.unwrap(), Request::Await(wait)),
            Command::Create(new, role) => return self.create_for(id, at, *new, role),
            Command::ReadTask
            | Command::ReadAttempts
            | Command::FindFiring(..)
            | Command::Announce(_) => self.serve_night(subject.as_ref(), command),
            Command::BeginRemoval => {
                let then = |world: &mut Self, stopped: Result<()>| {
                    world.report(id, stopped.map(|()| Reply::Done))
                };
                return self.stop_family(at.unwrap(), Reason::Removal, Box::new(then));
            }
            Command::Send { turn, ends_rewind } => {
                return self.send(id, at.unwrap(), *turn, ends_rewind);
            }
            Command::AwaitTurn { .. } if self.daemon.interrupted.contains(&id) => Err(cancelled()),
            Command::AwaitTurn { turn, attended } => {
                self.daemon.awaited_turns.push(AwaitedTurn { id, at: at.unwrap(), turn, attended });
                return self.answer_awaited_turns();
            }
            Command::Insert(record) => match self.insert(at.unwrap(), &record) {
                Ok(()) => {
                    let then = |world: &mut Self, _| world.report(id, Ok(Reply::Done));
                    return self.request_then(at.unwrap(), Request::Wake(record.overlay), then);
                }
                Err(error) => Err(error),
            },
            other => self.use_records(subject.as_ref(), at, other),
        };
        fetches_from.inspect(|workspace| self.fetch_mirror(workspace));
        self.report(id, result);
    }

    pub fn report(&mut self, id: OperationId, result: Result<Reply>) {
        self.soon(Job::Control(Input::Executed(id, result)));
    }

    fn request_for(&mut self, id: OperationId, at: usize, request: Request) {
        let can_interrupt = matches!(request, Request::Ensure | Request::Await(_));
        if can_interrupt && self.daemon.interrupted.contains(&id) {
            return self.report(id, Err(cancelled()));
        }
        self.daemon.ensuring.extend(can_interrupt.then(|| id.clone()));
        self.request_then(at, request, move |world, result| {
            if !can_interrupt
                || world.daemon.ensuring.extract_if(.., |other| *other == id).count() > 0
            {
                let reply = result.map(|reply| match reply {
                    lifecycle::Reply::Rest(rest) => Reply::Rest(rest),
                    _ => Reply::Done,
                });
                world.report(id, reply);
            }
        });
    }

    fn send(&mut self, id: OperationId, at: usize, turn: NewTurn, ends_rewind: bool) {
        let (NewTurn { prompt, key, .. }, session) = (turn, &self.sessions[at]);
        if let Err(error) = self.dice.fail_if(Fault::Store, Code::StoreLocked) {
            return self.report(id, Err(error));
        }
        if let Some(first) =
            session.store.turns.iter().find(|row| row.key == key).filter(|_| session.can_load())
        {
            let turn = Box::new(first.view());
            return self.report(id, Ok(Reply::Turn(turn)));
        }
        let submission =
            Submission { prompt: Arc::new(prompt), key, ends_rewind, ..Submission::default() };
        self.request_then(at, Request::Send(Box::new(submission)), move |world, result| {
            let turn = result.map(|reply| match reply {
                lifecycle::Reply::Turn(number) => world.sessions[at].store.turn(number).view(),
                other => panic!("a send gave {other:?}"),
            });
            world.report(id, turn.map(|turn| Reply::Turn(Box::new(turn))));
        });
    }

    pub fn answer_awaited_turns(&mut self) {
        let Self { daemon, sessions, .. } = self;
        daemon.awaited_turns.retain(|AwaitedTurn { id, at, turn, attended }| {
            let store = &sessions[*at].store;
            let (row, turn) = (store.turn(*turn), &store.turn(*turn).record);
            let result = match &turn.ended {
                _ if !sessions[*at].can_load() => {
                    Err(Error::new(Code::NotFound, "the session was removed"))
                }
                Some((outcome, _)) if outcome.status == TurnStatus::Completed => {
                    Ok(Reply::Turn(Box::new(row.view())))
                }
                Some((outcome, _)) => Err(outcome.error.clone().unwrap_or_else(cancelled)),
                None if !attended && turn.delivered && !store.session.pending.is_empty() => {
                    Err(Error::new(Code::NeedsPerson, "the fix waits for an approval"))
                }
                None => return true,
            };
            daemon.jobs.push(Job::Control(Input::Executed(id.clone(), result)));
            false
        });
    }

    pub fn interrupt(&mut self, id: OperationId) {
        let daemon = &mut self.daemon;
        let waits = daemon.awaited_turns.extract_if(.., |awaited| awaited.id == id).count()
            + daemon.ensuring.extract_if(.., |other| *other == id).count();
        if waits > 0 {
            daemon.jobs.push(Job::Control(Input::Executed(id.clone(), Err(cancelled()))));
        }
        for hung in daemon.hung.extract_if(.., |hung| hung.execution.id == id) {
            self.seen.insert(("", "a command that hangs is interrupted"));
            daemon.jobs.push(Job::Execute(Box::new(hung.execution)));
        }
        daemon.interrupted.push(id);
    }

    pub fn time_out(&mut self, deadline: Time) {
        let index = self.daemon.hung.iter().position(|hung| hung.times_out_at == deadline);
        let Hung { execution, is_cancelled, .. } = self.daemon.hung.swap_remove(index.unwrap());
        check!(CancelInterrupts, !is_cancelled, "{} hangs on after its cancel", execution.id);
        self.run_command(execution, Some(Error::new(Code::TimedOut, "injected")));
    }

    /// A crash has come while the command was perhaps under way.
    pub fn cut_short(&mut self, execution: Execution) {
        let has_begun = self.dice.one_in(2) && self.cross_link(&execution).is_ok();
        if let (Command::Node(call), true) = (&execution.command, has_begun) {
            self.trace(format_args!("{} is left half done", execution.id));
            self.serve_half(call);
            self.check_nothing_is_lost();
        }
    }
}

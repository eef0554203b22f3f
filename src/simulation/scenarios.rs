//! Fixed schedules: the machine's timers on the simulated clock, and a power cut.

use std::time::Duration;

use super::{dice::Fault, world::World};
use crate::lifecycle::Request;
use crate::model::{Cleanup, Code, TurnStatus, limits};

impl World {
    fn without_faults() -> Self {
        let mut world = Self::new(0, false);
        world.dice.stop_faults();
        world.rules.idle_after = Duration::from_secs(30 * 60);
        world.add_empty_session();
        world
    }

    /// Lets everything happen that takes no time.
    fn rest(&mut self) {
        while self.progress() || self.approve() {}
    }

    fn ask(&mut self, request: Request) {
        self.request(0, request);
        self.rest();
    }

    /// Lets time pass until `is_done`, and says how many seconds that took.
    fn seconds_until(&mut self, is_done: impl Fn(&Self) -> bool) -> u64 {
        let began = self.now;
        while !is_done(self) {
            assert!(self.wait_for_deadline(), "no timer is set");
            self.rest();
        }
        self.now.since(began).as_secs()
    }

    /// The store holds all that a power cut is certain to leave.
    fn with_a_prompt_just_accepted() -> Self {
        let mut world = Self::without_faults();
        world.ask(Request::Ensure);
        world.request(0, Request::Send(Box::default()));
        while world.sessions[0].store.turns.is_empty() {
            assert!(world.progress());
        }
        world
    }

    fn at_a_usage_limit() -> Self {
        let mut world = Self::without_faults();
        world.rules.wait_on_limit = true;
        world.dice.set(Fault::UsageLimit, 100);
        world.ask(Request::Send(Box::default()));
        assert!(world.sessions[0].store.session.pause.as_ref().unwrap().until.is_some());
        world
    }
}

#[test]
fn a_failed_cleanup_is_retried_ever_more_slowly() {
    for fault in [Fault::Close, Fault::SkippedProposal] {
        let mut world = World::without_faults();
        world.ask(Request::Ensure);
        world.dice.set(fault, 100);
        world.ask(Request::Stop);
        let waits = [2, 3, 4, 5, 6, 7].map(|tries| {
            world.seconds_until(|world| world.sessions[0].store.runs[0].run.attempts == tries)
        });
        assert_eq!(waits, [1, 5, 30, 120, 300, 300]);

        world.dice.stop_faults();
        assert_eq!(world.seconds_until(|world| world.sessions[0].store.open_run().is_none()), 300);
        let run = &world.sessions[0].store.runs[0].run;
        assert_eq!((run.cleanup, run.attempts, &run.error), (Cleanup::Confirmed, 7, &None));
    }
}

#[test]
fn a_usage_limit_is_waited_out_a_bounded_number_of_times() {
    let mut world = World::at_a_usage_limit();
    world.seconds_until(|world| world.deadline().is_none());
    assert_eq!(world.sessions[0].delivered.len(), 1 + limits::LIMIT_WAITS as usize);
    let pause = world.sessions[0].store.session.pause.clone().unwrap();
    assert_eq!((pause.code, pause.until), (Code::UsageLimit, None));
}

#[test]
fn the_wait_for_a_usage_limit_survives_a_crash() {
    let mut world = World::at_a_usage_limit();
    let until = world.sessions[0].store.session.pause.as_ref().unwrap().until;
    world.dice.stop_faults();
    world.crash();
    world.rest();
    world.seconds_until(|world| world.sessions[0].store.turns.len() == 2);
    let retry = &world.sessions[0].store.turn(2).record;
    assert_eq!((retry.started_at, retry.status()), (until, TurnStatus::Completed));
}

#[test]
fn a_stop_ends_the_wait_for_a_usage_limit() {
    let mut world = World::at_a_usage_limit();
    world.ask(Request::Stop);
    assert_eq!((world.deadline(), world.sessions[0].store.busy), (None, false));
    assert_eq!(world.sessions[0].delivered, [1]);
}

#[test]
fn an_idle_run_is_released_and_the_next_turn_resumes() {
    let mut world = World::without_faults();
    world.ask(Request::Send(Box::default()));
    let conversation = world.sessions[0].store.session.conversation.clone();
    assert_eq!(world.seconds_until(|world| world.sessions[0].store.open_run().is_none()), 30 * 60);
    assert!(world.sessions[0].task.is_none());

    world.ask(Request::Send(Box::default()));
    assert_eq!(
        (world.sessions[0].store.runs.len(), world.sessions[0].store.session.conversation.clone()),
        (2, conversation)
    );
}

#[test]
fn a_process_started_in_a_turn_keeps_an_idle_run() {
    let mut world = World::without_faults();
    world.dice.set(Fault::BusyChild, 100);
    world.ask(Request::Send(Box::default()));
    let later = world.now + world.rules.idle_after;
    world.seconds_until(|world| world.now >= later);
    world.dice.stop_faults();
    assert_eq!(world.seconds_until(|world| world.sessions[0].store.open_run().is_none()), 30 * 60);
}

#[test]
fn a_prompt_accepted_just_before_a_power_cut_is_sent_once() {
    for keeper_survives in [false, true] {
        let mut world = World::with_a_prompt_just_accepted();
        if !keeper_survives {
            world.sessions[0].keepers[0].end();
        }
        world.crash();
        world.rest();
        assert_eq!(world.sessions[0].store.turn(1).record.status(), TurnStatus::Completed);
        assert_eq!(world.sessions[0].delivered, [1]);
    }
}

#[test]
fn a_prompt_that_version_0_1_may_have_sent_is_never_sent_again() {
    let mut world = World::with_a_prompt_just_accepted();
    world.sessions[0].store.turns[0].record.meant_for = Some(1);
    world.sessions[0].keepers[0].end();
    world.crash();
    world.rest();
    assert_eq!(world.sessions[0].store.turn(1).record.status(), TurnStatus::Interrupted);
    assert!(world.sessions[0].delivered.is_empty());
}

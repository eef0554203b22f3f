//! The daemon is lost while the agent is in each step of starting.

use super::adoption::for_each_loss;
use crate::support::Sandbox;

/// The agent has `method` when the daemon is lost, and answers it afterwards.
fn survives_in(method: &str, flags: &[&str], start: impl Fn(&Sandbox), text: &str) {
    for_each_loss(|sandbox, lose_daemon| {
        let (latch, reached) = (sandbox.latch("step"), sandbox.latch("step.reached"));
        let hold = ["--hold", method, latch.0.to_str().unwrap()];
        sandbox.configure_quick(&sandbox.scripted_profile("held", &[&hold, flags].concat()));
        start(sandbox);
        sandbox.enqueue("s", "say +queued");
        reached.until_open();

        lose_daemon();
        latch.open();

        sandbox.hostler(&["wait", "s"]).ok();
        assert_eq!(sandbox.text("s"), text);
        let (trace, agent) = (sandbox.trace(), sandbox.tree("s").agent);
        let calls: Vec<_> =
            trace.iter().filter(|entry| entry["message"]["method"] == method).collect();
        assert!(matches!(calls[..], [only] if only["pid"] == agent.pid), "{calls:?}");
        assert_eq!(sandbox.prompts().len(), sandbox.statuses("s").len());
    });
}

fn first_turn(sandbox: &Sandbox) {
    sandbox.begin("held", "s", "say first");
}

fn second_run(sandbox: &Sandbox) {
    sandbox.complete("held", "s", "say first");
    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.enqueue("s", "say +second");
}

fn with_settings(sandbox: &Sandbox) {
    let settings = ["--mode", "b", "--model", "y", "settings"];
    sandbox
        .hostler(&[&["run", "--here", "-d", "-a", "held", "-n", "s"], &settings[..]].concat())
        .ok();
}

const CHOICES: [&str; 4] = ["--modes", "a,b", "--models", "x,y"];
const SET: &str = "mode=b model=y+queued";

#[test]
fn initialize() {
    survives_in("initialize", &[], first_turn, "first+queued");
}

#[test]
fn new_conversation() {
    survives_in("session/new", &[], first_turn, "first+queued");
}

#[test]
fn resume() {
    survives_in("session/resume", &[], second_run, "first+second+queued");
}

#[test]
fn load() {
    survives_in("session/load", &["--no-resume"], second_run, "first+second+queued");
}

#[test]
fn load_after_a_lost_turn() {
    let lose_a_turn = |sandbox: &Sandbox| {
        sandbox.begin("held", "s", "say first\nsleep 120");
        sandbox.follow("s").until_text("first");
        sandbox.tree("s").agent.kill();
        sandbox.enqueue("s", "say +second");
    };
    survives_in("session/load", &["--no-resume"], lose_a_turn, "first+second+queued");
}

#[test]
fn set_mode() {
    survives_in("session/set_mode", &CHOICES, with_settings, SET);
}

#[test]
fn set_model() {
    survives_in("session/set_model", &CHOICES, with_settings, SET);
}

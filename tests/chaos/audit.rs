//! Holds what the clients were told against what the agents got and what is still running.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde_json::Value;

use super::storm::{Prompt, Storm};
use crate::support::{Events, Process, assert_same_transcript};

#[derive(Default)]
pub struct Audit {
    lost_prompts: Vec<String>,
    repeated_prompts: Vec<String>,
    wrong_replies: Vec<String>,
    doubled_sessions: Vec<String>,
    leftovers: Vec<Vec<String>>,
    in_blind_spot: usize,
    events: usize,
    endings: BTreeMap<String, usize>,
}

/// The pids of the agents that got each prompt, by its key.
fn deliveries(storm: &Storm) -> HashMap<String, Vec<Value>> {
    let mut deliveries = HashMap::<_, Vec<_>>::new();
    for entry in storm.sandbox.trace() {
        let blocks = entry["message"]["params"]["prompt"].as_array();
        let script = blocks.and_then(|blocks| blocks.last()?["text"].as_str());
        if let Some(key) = script.and_then(|script| script.lines().next()?.strip_prefix("say ")) {
            deliveries.entry(key.to_owned()).or_default().push(entry["pid"].clone());
        }
    }
    deliveries
}

/// Whether this child, which cannot be traced without its keeper, is of a run that lost its keeper.
fn is_in_blind_spot(storm: &Storm, arguments: &[String]) -> Option<bool> {
    let [.., kind, tag] = arguments else { return None };
    let key = tag.rsplit_once('/').filter(|_| kind == "daemon-noenv")?.1;
    let agent = deliveries(storm).remove(key)?.pop()?;
    let log = storm.log();
    let (prompt, _) = log.acknowledged.iter().find(|(prompt, _)| prompt.key == key)?;
    let session = storm.sandbox.show(&prompt.session);
    let run = session["runs"].as_array()?.iter().rfind(|run| run["pid"] == agent)?;
    let keeper = run["keeper_pid"].as_u64()?.try_into().ok()?;
    Some(run["proof"] == "sweep" && log.killed_keepers.contains(&keeper))
}

impl Audit {
    /// Counts and ends what is still running, now that every session is stopped.
    pub fn count_leftovers(&mut self, storm: &Storm) {
        let is_follower = |process: &Process| {
            process.parent().is_some_and(|parent| parent.pid == std::process::id())
        };
        let daemon = storm.sandbox.daemon();
        let mut left = storm.sandbox.processes();
        left.retain(|process| *process != daemon && !is_follower(process));
        for process in left {
            let arguments = process.arguments();
            match is_in_blind_spot(storm, &arguments) {
                Some(true) => self.in_blind_spot += 1,
                _ => self.leftovers.push(arguments),
            }
            process.kill();
        }
    }

    pub fn check_prompts_and_events(&mut self, storm: &Storm, followers: Vec<Events>) {
        let deliveries = deliveries(storm);
        for (name, mut follower) in storm.sessions.iter().zip(followers) {
            let (session, events) = (storm.sandbox.show(name), storm.sandbox.events(name));
            follower.until(|event| event["seq"].as_u64() >= session["last_seq"].as_u64());
            assert_same_transcript(&follower.seen, &events);
            self.events += follower.seen.len();
            let runs = session["runs"].as_array().unwrap();
            assert!(runs.iter().all(|run| run["cleanup"] == "confirmed"), "{runs:?}");
            if storm.locks.join(format!("{}.twice", session["id"].as_str().unwrap())).exists() {
                self.doubled_sessions.push(name.clone());
            }
            let log = storm.log();
            for (prompt, number) in log.acknowledged.iter().filter(|sent| sent.0.session == *name) {
                let own: Vec<_> = events.iter().filter(|event| event["turn"] == *number).collect();
                self.check_turn(prompt, &own, deliveries.get(&prompt.key).map_or(0, Vec::len));
            }
        }
    }

    fn check_turn(&mut self, prompt: &Prompt, events: &[&Value], deliveries: usize) {
        let of_kind = |kind: &'static str| events.iter().filter(move |event| event["kind"] == kind);
        let name = format!("{} of {}", prompt.key, prompt.session);
        let endings: Vec<_> = of_kind("turn_ended").map(|event| &event["status"]).collect();
        let shown: Vec<_> = of_kind("prompt").map(|event| &event["text"]).collect();
        let is_completed = endings == ["completed"];
        if endings.len() != 1 || shown != [&prompt.script] || (is_completed && deliveries == 0) {
            self.lost_prompts.push(name.clone());
        }
        if deliveries > 1 {
            self.repeated_prompts.push(name.clone());
        }
        let text: String = of_kind("text").map(|event| event["text"].as_str().unwrap()).collect();
        // An approval that is withdrawn has another outcome to report.
        let until_withdrawn = text.trim_end_matches("permission: cancelled");
        let is_right = |reply: &String| match is_completed {
            true => *reply == text,
            false => reply.starts_with(until_withdrawn),
        };
        if !prompt.reply.as_ref().is_none_or(is_right) {
            self.wrong_replies.push(format!("{name}: {text:?}"));
        }
        let ending = endings.first().and_then(|status| status.as_str()).unwrap_or("never ended");
        *self.endings.entry(ending.to_owned()).or_default() += 1;
    }

    pub fn assert_clean(&self) {
        const NONE: [&str; 0] = [];
        assert_eq!(self.lost_prompts, NONE, "acknowledged prompts were lost");
        assert_eq!(self.repeated_prompts, NONE, "prompts were delivered twice");
        assert_eq!(self.wrong_replies, NONE, "replies are not what the agent sent");
        assert_eq!(self.doubled_sessions, NONE, "sessions had two agents");
        assert!(self.leftovers.is_empty(), "processes were left: {:?}", self.leftovers);
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "their turns: {:?}", self.endings)?;
        writeln!(f, "prompts lost: {}", self.lost_prompts.len())?;
        writeln!(f, "prompts delivered twice: {}", self.repeated_prompts.len())?;
        writeln!(f, "events shown, all as stored: {}", self.events)?;
        writeln!(f, "replies with text lost or doubled: {}", self.wrong_replies.len())?;
        writeln!(f, "sessions with two agents: {}", self.doubled_sessions.len())?;
        writeln!(f, "processes left: {}", self.leftovers.len())?;
        write!(f, "processes in the sweep's blind spot: {}", self.in_blind_spot)
    }
}

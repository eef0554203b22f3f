//! The clients that act at random, and the log of what they were told.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Process, Sandbox, eventually, system_tool};

const SESSIONS: usize = 20;
const CLIENTS: usize = 4;
const CHILD_KINDS: [&str; 5] = ["plain", "setsid", "daemon", "daemon-noenv", "ignore-term"];

/// Each agent holds its session's lock for life, so the kernel tells if there is a second one.
const ONE_AGENT: &str = r#"
    exec 9>"$0/$HOSTLER_SESSION"
    flock -n 9
    case $? in 1) : >"$0/$HOSTLER_SESSION.twice" ;; 127) exit ;; esac
    exec "$@""#;

#[derive(Clone)]
pub struct Prompt {
    pub session: String,
    pub key: String,
    pub script: String,
    /// The whole reply, where that is known in advance.
    pub reply: Option<String>,
}

#[derive(Default)]
pub struct Log {
    /// Each with the number of its turn.
    pub acknowledged: Vec<(Prompt, u64)>,
    pub killed_keepers: HashSet<u32>,
    kills: u64,
    counts: BTreeMap<String, u64>,
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts.iter().try_for_each(|(what, count)| writeln!(f, "{what}: {count}"))?;
        write!(f, "kills: {}\nacknowledged prompts: {}", self.kills, self.acknowledged.len())
    }
}

pub struct Storm {
    pub sandbox: Sandbox,
    pub sessions: Vec<String>,
    pub locks: PathBuf,
    log: Mutex<Log>,
}

impl Storm {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        let locks = sandbox.root.join("locks");
        std::fs::create_dir(&locks).unwrap();
        sandbox.install("flock", &system_tool("flock"));
        let wrapper = format!(r#"command = ["sh", "-c", {}, {}, "#, json!(ONE_AGENT), json!(locks));
        let profile = sandbox.scripted_profile("locked", &[]).replace("command = [", &wrapper);
        sandbox.configure(&format!("close_grace = '200ms'\ncancel_grace = '300ms'\n{profile}"));
        let sessions: Vec<_> = (0..SESSIONS).map(|number| format!("s{number}")).collect();
        for name in &sessions {
            sandbox.hostler(&["run", "--detach", "-a", "locked", "-n", name, "say hello"]).ok();
        }
        for name in &sessions {
            sandbox.hostler(&["wait", name]).ok();
        }
        Self { sandbox, sessions, locks, log: Mutex::default() }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    fn count(&self, what: impl Into<String>) {
        *self.log().counts.entry(what.into()).or_default() += 1;
    }

    /// Goes on until there have been `kills` in all.
    pub fn rage(&self, kills: u64, random: &mut Rng) {
        std::thread::scope(|scope| {
            for mut random in (0..CLIENTS).map(|_| random.fork()) {
                scope.spawn(move || {
                    while self.log().kills < kills {
                        self.step(&mut random);
                    }
                });
            }
        });
    }

    fn step(&self, random: &mut Rng) {
        let session = &self.sessions[random.usize(..SESSIONS)];
        match random.u8(..100) {
            0..45 => self.send(self.compose(session, random), random.u8(..8) == 0),
            45..52 => self.repeat_a_send(random),
            52..67 => self.approve_one(random),
            67..74 => self.stop(session),
            74..82 => self.kill_daemon(),
            82..91 => {
                self.kill_one("keeper", random, |args| args.len() == 3 && args[1] == "keeper")
            }
            _ => self.kill_one("agent", random, |args| args.iter().any(|arg| arg == "--trace")),
        }
    }

    fn compose(&self, session: &str, random: &mut Rng) -> Prompt {
        let key = format!("{:016x}", random.u64(..));
        let lines = |count| (0..count).map(|index| format!("{:x<15}\n", format!("{index} ")));
        let stream =
            |count: usize| (format!("stream {count} 16"), lines(count).collect::<String>());
        let (script, reply) = match random.u8(..20) {
            0..6 => {
                let (script, reply) = stream(random.usize(1..300));
                (script, Some(reply))
            }
            6..12 => {
                let (script, reply) = stream(random.usize(1..20));
                (format!("{script}\nsleep 0.1\n").repeat(5), Some(reply.repeat(5)))
            }
            12..15 => ("ask".into(), Some("permission: allow".into())),
            15..19 => {
                let kind = CHILD_KINDS[random.usize(..CHILD_KINDS.len())];
                (format!("spawn {kind} {}/{key}", self.sandbox.tag), None)
            }
            _ => ("hang".into(), None),
        };
        let (script, reply) =
            (format!("say {key}\n{script}"), reply.map(|rest| key.clone() + &rest));
        Prompt { session: session.into(), key, script, reply }
    }

    /// The answer, or none if it was refused with one of the `expected` codes.
    #[track_caller]
    fn attempt(&self, args: &[&str], expected: &[&str]) -> Option<Value> {
        let output = self.sandbox.hostler(&[args, &["--json"]].concat());
        if output.status.success() {
            self.count(args[0]);
            return Some(output.json());
        }
        let code = output.error()["code"].as_str().unwrap().to_owned();
        assert!(expected.contains(&code.as_str()), "{output}");
        self.count(format!("{} refused with {code}", args[0]));
        None
    }

    fn offer(&self, prompt: &Prompt, interrupt: bool) -> Option<u64> {
        let mut args = vec!["send", &prompt.session, "-d", "--key", &prompt.key, &prompt.script];
        args.extend(interrupt.then_some("--interrupt"));
        if prompt.script.ends_with("hang") {
            args.push("--timeout=2s");
        }
        self.attempt(&args, &["session_not_admitted"])?["turn"]["number"].as_u64()
    }

    fn send(&self, prompt: Prompt, interrupt: bool) {
        let turn = self.offer(&prompt, interrupt);
        self.acknowledge(prompt, turn);
    }

    fn acknowledge(&self, prompt: Prompt, turn: Option<u64>) {
        let known = &mut self.log().acknowledged;
        let is_new =
            |turn: &u64| !known.iter().any(|sent| sent.0.key == prompt.key && sent.1 == *turn);
        let new = turn.filter(is_new);
        known.extend(new.map(|turn| (prompt, turn)));
    }

    fn repeat_a_send(&self, random: &mut Rng) {
        let earlier = random.choice(&self.log().acknowledged).cloned();
        let Some((prompt, first)) = earlier else { return };
        let second = self.offer(&prompt, false);
        if second != Some(first) {
            // Only a turn that failed before delivery frees its key.
            let turn = &self.sandbox.show(&prompt.session)["turns"][first as usize - 1];
            assert!(turn["status"] == "failed" && turn["delivered"] == false, "{turn}");
            self.acknowledge(prompt, second);
        }
    }

    fn list(&self) -> Vec<Value> {
        serde_json::from_value(self.sandbox.json(&["ls"])).unwrap()
    }

    fn approve_one(&self, random: &mut Rng) {
        let mut waiting = self.list();
        waiting.retain(|session| session["status"] == "waiting");
        random.choice(&waiting).inspect(|session| self.approve(session));
    }

    fn approve(&self, session: &Value) {
        let (name, request) = (&session["name"], &session["pending"][0]["id"]);
        let args = ["approve", name.as_str().unwrap(), request.as_str().unwrap()];
        // Another client answered first, the run is closing, or the daemon died in mid-call.
        self.attempt(&args, &["already_answered", "invalid_state", "daemon_unavailable"]);
    }

    fn stop(&self, session: &str) {
        self.attempt(&["stop", session], &[]);
    }

    fn kill_daemon(&self) {
        let pid = self.sandbox.daemon_info()["pid"].clone();
        let daemons = self.sandbox.processes_with(|args| args.iter().any(|arg| arg == "serve"));
        if let Some(&daemon) = daemons.iter().find(|daemon| pid == daemon.pid) {
            self.kill("daemon", daemon);
        }
    }

    fn kill_one(&self, role: &str, random: &mut Rng, is_one: impl Fn(&[String]) -> bool) {
        if let Some(process) = random.choice(self.sandbox.processes_with(is_one)) {
            self.kill(role, process);
        }
    }

    fn kill(&self, role: &str, process: Process) {
        process.kill();
        self.count(format!("{role} killed"));
        let mut log = self.log();
        log.kills += 1;
        log.killed_keepers.extend((role == "keeper").then_some(process.pid));
    }

    /// Lets every queue run dry before it stops the sessions, so that no stop hides a stuck turn.
    pub fn settle(&self) {
        eventually("every turn to end", || {
            let mut is_settled = true;
            for session in self.list() {
                let is_active = ["queued", "running", "waiting", "stopping"]
                    .iter()
                    .any(|status| session["status"] == *status);
                is_settled &= !is_active && session["queued"] == 0;
                if session["status"] == "waiting" {
                    self.approve(&session);
                } else if session["blocked"].is_object() && session["queued"] != 0 {
                    self.sandbox.json(&["send", session["name"].as_str().unwrap(), "-d", "say on"]);
                }
            }
            is_settled.then_some(())
        });
        self.sessions.iter().for_each(|session| self.stop(session));
    }
}

//! Clients that send, merge, rewind, archive and restore at random, while the daemon is killed.
//!
//! Each prompt writes one file of its own name, and adds that name to a log outside the repository.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use serde_json::Value;

use crate::support::{Sandbox, eventually, write_file};

const SESSIONS: [&str; 4] = ["a", "b", "c", "d"];
const CLIENTS: usize = 3;
/// What a command may get when another holds the session, or the daemon dies under it.
const REFUSALS: [&str; 8] = [
    "busy",
    "cancelled",
    "daemon_unavailable",
    "edit_retry_in_progress",
    "invalid_state",
    "session_active",
    "session_not_admitted",
    "not_found",
];

pub struct Landings {
    sandbox: Sandbox,
    kills: AtomicU64,
    counts: Mutex<BTreeMap<String, u64>>,
}

impl Landings {
    pub fn new() -> Self {
        let sandbox = Sandbox::quick("");
        write_file(&sandbox.root.join("commands"), "");
        sandbox.repo_settings("check = 'test -e README.md'");
        for name in SESSIONS {
            sandbox.worked(name, "true");
        }
        Self { sandbox, kills: AtomicU64::new(0), counts: Mutex::default() }
    }

    pub fn rage(&self, kills: u64, random: &mut Rng) {
        std::thread::scope(|scope| {
            for mut random in (0..CLIENTS).map(|_| random.fork()) {
                scope.spawn(move || {
                    while self.kills.load(Ordering::Relaxed) < kills {
                        self.step(&mut random);
                    }
                });
            }
        });
    }

    fn step(&self, random: &mut Rng) {
        let name = SESSIONS[random.usize(..SESSIONS.len())];
        let file = format!("{:016x}.work", random.u64(..));
        let log = self.sandbox.root.join("commands");
        let prompt = format!("echo {file} >> {}; echo {file} > {file}", log.display());
        match random.u8(..100) {
            0..35 => self.attempt(&["send", name, &prompt]),
            35..55 => self.attempt(&["merge", name]),
            55..68 => self.attempt(&["rewind", name, &prompt]),
            68..74 => self.attempt(&["archive", name]),
            74..90 => self.attempt(&["restore", name]),
            _ => self.kill_daemon(),
        }
    }

    fn attempt(&self, args: &[&str]) {
        let output = self.sandbox.hostler(&[args, &["--json"]].concat());
        let mut what = args[0].to_owned();
        if !output.status.success() {
            let is_known = |code: &&&str| format!("{output}").contains(&format!("\"{code}\""));
            let code = REFUSALS.iter().find(is_known).unwrap_or_else(|| panic!("{output}"));
            what = format!("{what} ended with {code}");
        }
        *self.counts.lock().unwrap().entry(what).or_default() += 1;
    }

    fn kill_daemon(&self) {
        let pid = self.sandbox.daemon_info()["pid"].clone();
        let daemons = self.sandbox.processes_with(|args| args.iter().any(|arg| arg == "serve"));
        if let Some(daemon) = daemons.iter().find(|daemon| pid == daemon.pid) {
            daemon.kill();
            self.kills.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Every session must still work. Returns each with its turns.
    fn settle(&self) -> Vec<Value> {
        let sandbox = &self.sandbox;
        sandbox.hostler(&["ls"]).ok();
        sandbox.until_no_operation();
        let settle = |name| {
            sandbox.hostler(&["restore", name]).ok();
            assert_eq!(sandbox.works_on(name, "echo alive"), "alive\n");
            sandbox.hostler(&["stop", name]).ok();
            sandbox.show(name)
        };
        SESSIONS.map(settle).into()
    }

    fn work_files(&self, git: &[&str]) -> BTreeSet<String> {
        let listed = self.sandbox.git(git);
        listed.lines().filter(|name| name.ends_with(".work")).map(str::to_owned).collect()
    }

    pub fn audit(&self) {
        let (sandbox, sessions) = (&self.sandbox, self.settle());
        sandbox.collect_garbage();
        let commands = fs::read_to_string(sandbox.root.join("commands")).unwrap();
        let distinct: BTreeSet<_> = commands.lines().collect();
        assert_eq!(distinct.len(), commands.lines().count(), "a command ran twice");

        let on_main = self.work_files(&["ls-tree", "--name-only", "main"]);
        let in_refs = self.work_files(&["log", "--all", "-m", "--format=", "--name-only"]);
        let mut completed = 0;
        for (name, session) in SESSIONS.iter().zip(&sessions) {
            let (dir, events) = (sandbox.workspace(name), sandbox.events(name));
            for turn in session["turns"].as_array().unwrap() {
                let is_prompt =
                    |event: &&Value| event["kind"] == "prompt" && event["turn"] == turn["number"];
                let prompt = events.iter().find(is_prompt).and_then(|event| event["text"].as_str());
                let file = prompt.and_then(|prompt| prompt.rsplit(' ').next());
                let Some(file) =
                    file.filter(|file| file.ends_with(".work") && turn["status"] == "completed")
                else {
                    continue;
                };
                completed += 1;
                assert!(distinct.contains(file), "{file} of {name} never ran");
                if turn["retracted"] != true {
                    assert!(dir.join(file).exists(), "{file} is gone from the worktree of {name}");
                    continue;
                }
                assert!(in_refs.contains(file), "{file} of {name} is in no ref");
                if on_main.contains(file) {
                    self.assert_landed_before_its_rewind(file, turn, &events);
                }
            }
        }
        assert_eq!(sandbox.git(&["status", "--short"]), "");
        assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1 + SESSIONS.len());
        let daemon = sandbox.daemon();
        eventually("all but the daemon to end", || (sandbox.processes() == [daemon]).then_some(()));
        let counts = self.counts.lock().unwrap();
        println!("{counts:#?}\ncompleted turns: {completed}, of which on main: {}", on_main.len());
        assert!(completed > 0 && !on_main.is_empty());
    }

    /// What has been merged stays merged, so a retracted file may be on main only that way.
    fn assert_landed_before_its_rewind(&self, file: &str, turn: &Value, events: &[Value]) {
        let commit =
            self.sandbox.git(&["log", "--diff-filter=A", "--format=%H", "main", "--", file]);
        let number = turn["number"].as_u64();
        let retracts = |event: &Value| {
            event["kind"] == "rewound"
                && event["from"].as_u64() <= number
                && number <= event["through"].as_u64()
        };
        let lands = |event: &Value| {
            event["code"] == "merged" && event["message"].as_str().unwrap().contains(&commit[..10])
        };
        let (landed, rewound) = (events.iter().position(lands), events.iter().position(retracts));
        assert!(landed.is_some() && landed < rewound, "{file} landed after it was retracted");
    }
}

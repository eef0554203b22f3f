//! Which processes belong to a sandbox, and ending them when it is dropped.

use std::fs;
use std::time::Instant;

use rustix::process::Signal;

use super::{DEADLINE, HOSTLER, Process, Sandbox};

/// The far end of a link, which stays for a while after its last use.
pub fn is_link(arguments: &[String]) -> bool {
    matches!(arguments, [_, verb, _] if verb == "node")
}

impl Sandbox {
    /// Every live process of this sandbox but its links: clients, daemon, keepers, agents and their
    /// children.
    pub fn processes(&self) -> Vec<Process> {
        self.processes_with(|arguments| !is_link(arguments))
    }

    /// The live processes that have [`Sandbox::tag`] as an argument.
    pub fn tagged(&self) -> Vec<Process> {
        Process::all().filter(|process| process.arguments().contains(&self.tag)).collect()
    }

    /// The live processes of this sandbox whose arguments match.
    pub fn processes_with(&self, matches: impl Fn(&[String]) -> bool) -> Vec<Process> {
        let matching = Process::all().filter(|process| matches(&process.arguments()));
        matching.filter(|process| process.is_alive() && self.owns(*process)).collect()
    }

    /// Prints what a hang that is seen only once needs for its diagnosis, before it is cleaned up.
    fn describe_failure(&self) {
        eprintln!("--- processes");
        for process in Process::all().filter(|process| self.owns(*process)) {
            eprintln!("{}", process.describe());
        }
        let agent_logs = fs::read_dir(self.home.join(".local/share/opencode/log"));
        let agent_logs = agent_logs.into_iter().flatten().flatten().map(|entry| entry.path());
        for log in agent_logs.chain([self.hostler_home.join("daemon.log")]) {
            let text = fs::read_to_string(&log).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            let last = &lines[lines.len().saturating_sub(20)..];
            eprintln!("--- the end of {}\n{}", log.display(), last.join("\n"));
        }
    }

    pub(super) fn owns(&self, process: Process) -> bool {
        std::iter::successors(Some(process), |process| process.parent())
            .any(|process| self.marks(process))
    }

    /// Being in the directory is not enough: that could be someone's shell, looking around.
    fn marks(&self, process: Process) -> bool {
        let (arguments, env) = (process.arguments(), process.strings("environ"));
        let root = format!("{}/", self.root.display());
        // A keeper may have no environment. A replaced binary's name ends in " (deleted)".
        let is_our_hostler = || {
            let program = process.link("exe");
            program.starts_with(&self.root)
                || program.to_string_lossy().starts_with(HOSTLER)
                    && (process.link("cwd").starts_with(&self.root)
                        || arguments.iter().chain(&env).any(|text| text.contains(&root)))
        };
        env.contains(&format!("HOME={}", self.home.display()))
            || arguments.iter().any(|argument| argument.starts_with(&self.tag))
            || is_our_hostler()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.describe_failure();
        }
        if self.hostler_home.join("daemon.json").exists()
            && let Err(output) = self.spawn(&["daemon", "stop"]).try_finish()
        {
            eprintln!("timed out: {output}");
        }
        let deadline = Instant::now() + DEADLINE;
        // Repeated, because a process may fork between being listed and being killed.
        while Instant::now() < deadline {
            let left = self.processes_with(|_| true);
            if left.is_empty() {
                break;
            }
            for process in &left {
                process.signal(Signal::KILL);
            }
            for process in &left {
                process.exits_by(deadline);
            }
        }
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            eprintln!("the sandbox is kept in {}", self.root.display());
        }
    }
}

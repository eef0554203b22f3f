//! Which processes are a run's when no living subreaper can say: the sweep.

use std::{
    collections::HashSet,
    io,
    time::{Duration, Instant},
};

use crate::os::process::{self, ProcessId, Signal, Stat};

/// The variable that marks a run's processes.
pub const OWNERSHIP_VARIABLE: &str = "HOSTLER_OWNERSHIP";
/// How long a process may outlive SIGKILL before the close has failed.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(5);
pub const PASS_INTERVAL: Duration = Duration::from_millis(10);

/// Finds a run's processes by search. It misses one that, before the first pass, has dropped its
/// environment and lost its parent, unless it shares the agent's process session with one that is
/// found.
pub struct Sweep {
    entry: String,
    agent: Option<ProcessId>,
    /// What earlier passes proved, which still holds when the proof has died.
    known: HashSet<ProcessId>,
    empty_passes: u32,
}

impl Sweep {
    pub fn new(token: &str, agent: Option<ProcessId>) -> Self {
        let entry = format!("{OWNERSHIP_VARIABLE}={token}");
        Self { entry, agent, known: agent.into_iter().collect(), empty_passes: 0 }
    }

    pub fn pass(&mut self) -> io::Result<Vec<Stat>> {
        let table = process::table()?;
        let is_proven =
            |process: &Stat| self.known.contains(&process.id) || process.has_variable(&self.entry);
        // The session's number may be a stranger's by now, unless one of ours is still in it.
        let session = self.agent.map(|agent| agent.pid).filter(|&session| {
            table.iter().any(|process| process.session == session && is_proven(process))
        });
        let mut found =
            process::trees(table, |process| Some(process.session) == session || is_proven(process));
        found.retain(|process| process.id.pid != std::process::id());
        self.known = found.iter().map(|process| process.id).collect();
        self.empty_passes = if found.is_empty() { self.empty_passes + 1 } else { 0 };
        Ok(found)
    }

    /// One empty pass is not enough: a process has no environment for a moment while it execs.
    pub fn is_clean(&self) -> bool {
        self.empty_passes >= 2
    }

    /// Ends all that it finds, and blocks until then. Returns whatever outlived SIGKILL.
    pub fn end_all(mut self, grace: Duration) -> io::Result<Vec<Stat>> {
        let start = Instant::now();
        let mut asked = HashSet::new();
        loop {
            let found = self.pass()?;
            if self.is_clean() || (!found.is_empty() && start.elapsed() > grace + KILL_TIMEOUT) {
                return Ok(found);
            }
            for process in found {
                if start.elapsed() >= grace {
                    process.id.signal(Signal::KILL);
                } else if asked.insert(process.id) {
                    ask_to_end(process.id);
                }
            }
            std::thread::sleep(PASS_INTERVAL);
        }
    }
}

/// A stopped process acts on SIGTERM only once it runs.
pub fn ask_to_end(process: ProcessId) {
    process.signal(Signal::TERM);
    process.signal(Signal::CONT);
}

/// The live descendants of `root`.
pub fn descendants(root: ProcessId) -> io::Result<Vec<Stat>> {
    let mut tree = process::trees(process::table()?, |process| process.id == root);
    tree.retain(|process| process.id != root);
    Ok(tree)
}

//! Looking at processes and signalling them. A pid is never trusted without its start time.

use std::{collections::HashMap, io, time::Duration};

use rustix::process::Pid;
pub use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::io::{Interest, unix::AsyncFd};

use super::system;
use crate::model::{Process, Time};

/// One process, for as long as the machine is up. Its pid alone may be reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// When it started, in the system's own unit.
    pub start: u64,
}

#[derive(Clone, Debug)]
pub struct Stat {
    pub id: ProcessId,
    pub parent: u32,
    /// The pid that its process session is named after. It is inherited, and cannot be joined.
    pub session: u32,
    pub name: String,
    /// It has exited, and only waits to be reaped.
    pub dead: bool,
}

pub(super) struct Usage {
    pub memory_bytes: u64,
    pub cpu_ms: u64,
    pub started_at: Time,
}

impl Stat {
    /// None if there is no such process, or it is hidden.
    pub fn of(pid: u32) -> Option<Self> {
        system::stat(pid).ok()?
    }

    pub fn describe(&self, with_args: bool) -> Process {
        let Usage { memory_bytes, cpu_ms, started_at } = system::usage(self.id);
        let text = |arg: Vec<u8>| String::from_utf8_lossy(&arg).into_owned();
        Process {
            pid: self.id.pid,
            parent: self.parent,
            name: self.name.clone(),
            memory_bytes,
            cpu_ms,
            started_at,
            args: with_args.then(|| system::arguments(self.id.pid).into_iter().map(text).collect()),
        }
    }

    /// Whether its environment has exactly this `NAME=value`.
    pub fn has_variable(&self, entry: &str) -> bool {
        system::variables(self.id.pid).iter().any(|own| own == entry.as_bytes())
    }
}

/// Every process. It fails rather than pass an unreadable table off as an empty one.
pub fn table() -> io::Result<Vec<Stat>> {
    system::pids()?.into_iter().filter_map(|pid| system::stat(pid).transpose()).collect()
}

/// The live processes that `is_root` picks and all their descendants, parents first.
pub fn trees(table: Vec<Stat>, is_root: impl Fn(&Stat) -> bool) -> Vec<Stat> {
    let (mut found, others): (Vec<_>, Vec<_>) = table.into_iter().partition(is_root);
    let mut children = HashMap::<u32, Vec<Stat>>::new();
    for process in others {
        children.entry(process.parent).or_default().push(process);
    }
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|parent| parent.id) {
        // The table is not read in one instant: a child older than its parent is a reused pid.
        let own = children.remove(&parent.pid).unwrap_or_default();
        found.extend(own.into_iter().filter(|child| child.id.start >= parent.start));
        next += 1;
    }
    found.retain(|process| !process.dead);
    found
}

impl ProcessId {
    pub fn of(pid: u32) -> Option<Self> {
        Stat::of(pid).map(|stat| stat.id)
    }

    /// A process that cannot be looked at is not taken for dead.
    pub fn is_alive(self) -> bool {
        let is_this = |stat: Stat| stat.id == self && !stat.dead;
        system::stat(self.pid).map_or(true, |stat| stat.is_some_and(is_this))
    }

    fn kernel_pid(self) -> Option<Pid> {
        i32::try_from(self.pid).ok().filter(|&pid| pid > 1).and_then(Pid::from_raw)
    }

    /// Signals this very process, if it still exists.
    pub fn signal(self, signal: Signal) {
        if let Some(pid) = self.kernel_pid() {
            system::signal_if(pid, signal, || Self::of(self.pid) == Some(self));
        }
    }

    /// Returns once the process has exited. It need not be a child.
    #[expect(unsafe_code)]
    pub async fn exit(self) {
        let handle = self.kernel_pid().and_then(system::readable_at_exit);
        // SAFETY: the `AsyncFd` owns the descriptor, which therefore stays open and the same.
        let register =
            |handle| unsafe { AsyncFd::register_with_interest(handle, Interest::READABLE) };
        let handle = handle.and_then(|handle| register(handle).ok());
        if let Some(handle) = handle.filter(|_| self.is_alive())
            && handle.readable().await.is_ok()
        {
            return;
        }
        while self.is_alive() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pid_with_another_start_time_is_not_signalled() {
        use std::os::unix::process::ExitStatusExt;
        let mut child =
            std::process::Command::new("/bin/sleep").arg("60").env_clear().spawn().unwrap();
        let id = ProcessId::of(child.id()).unwrap();
        ProcessId { start: id.start + 1, ..id }.signal(Signal::KILL);
        id.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}

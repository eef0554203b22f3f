//! A process known by pid and start time, so that a reused pid is never taken for it.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::Value;

use super::DEADLINE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    start_ticks: u64,
}

impl Process {
    pub fn find(pid: u32) -> Option<Self> {
        Stat::read(pid).map(|stat| Self { pid, start_ticks: stat.start_ticks })
    }

    /// The process with a pid that Hostler reported, such as `run["keeper_pid"]`.
    #[track_caller]
    pub fn of(pid: &Value) -> Self {
        let found = pid.as_u64().and_then(|pid| Self::find(pid.try_into().ok()?));
        found.unwrap_or_else(|| panic!("no process has the pid {pid}"))
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        Self::all_with_parents().map(|(process, _)| process)
    }

    /// Each with its parent's pid, which cannot be read once the process has exited.
    pub(super) fn all_with_parents() -> impl Iterator<Item = (Self, u32)> {
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            Stat::read(pid).map(|stat| (Self { pid, start_ticks: stat.start_ticks }, stat.parent))
        })
    }

    /// A zombie counts as dead: in a container nothing may ever reap it.
    pub fn is_alive(self) -> bool {
        self.stat().is_some_and(|stat| !stat.dead)
    }

    pub fn parent(self) -> Option<Self> {
        Self::find(self.stat()?.parent)
    }

    pub fn arguments(self) -> Vec<String> {
        self.strings("cmdline")
    }

    /// One line: its pid and parent, where it waits in the kernel, and its command.
    pub(super) fn describe(self) -> String {
        let parent = self.parent().map_or(0, |parent| parent.pid);
        let state = if self.is_alive() { self.strings("wchan").concat() } else { "zombie".into() };
        let [name, command] = ["comm", "cmdline"].map(|file| self.strings(file).join(" "));
        format!("{} (parent {parent}) {state} {}: {command:.200}", self.pid, name.trim())
    }

    /// Does nothing if the process is gone.
    pub fn signal(self, signal: Signal) {
        if let Some(pidfd) = self.pidfd() {
            let _ = pidfd_send_signal(pidfd, signal);
        }
    }

    /// Sends SIGKILL and waits for it to take effect.
    #[track_caller]
    pub fn kill(self) {
        self.signal(Signal::KILL);
        self.wait_gone();
    }

    #[track_caller]
    pub fn wait_gone(self) {
        let gone = self.exits_by(Instant::now() + DEADLINE);
        assert!(gone, "{self:?} is still running: {:?}", self.arguments());
    }

    pub fn exits_by(self, deadline: Instant) -> bool {
        let Some(pidfd) = self.pidfd() else { return true };
        let ready = retry_on_intr(|| {
            let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
            poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&left.unwrap()))
        });
        ready == Ok(1)
    }

    pub(super) fn strings(self, file: &str) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
    }

    pub(super) fn link(self, name: &str) -> PathBuf {
        fs::read_link(format!("/proc/{}/{name}", self.pid)).unwrap_or_default()
    }

    /// The identity is checked after opening, so the descriptor cannot name a successor.
    fn pidfd(self) -> Option<OwnedFd> {
        let pid = Pid::from_raw(self.pid.try_into().ok()?)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        self.stat().map(|_| pidfd)
    }

    fn stat(self) -> Option<Stat> {
        Stat::read(self.pid).filter(|stat| stat.start_ticks == self.start_ticks)
    }
}

struct Stat {
    dead: bool,
    parent: u32,
    start_ticks: u64,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&bytes);
        // The program's name comes before these fields and may hold spaces and brackets.
        let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        Some(Self {
            dead: matches!(*fields.first()?, "Z" | "X"),
            parent: fields.get(1)?.parse().ok()?,
            start_ticks: fields.get(19)?.parse().ok()?,
        })
    }
}

/// Kills them as if in one instant: none gets to react to another's death.
pub fn kill_together(processes: &[Process]) {
    processes.iter().for_each(|process| process.signal(Signal::STOP));
    processes.iter().for_each(|process| process.kill());
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

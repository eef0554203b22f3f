//! Looking at processes and signalling them. A pid is never trusted without its start time.

use std::{collections::HashMap, fs, io, time::Duration};

pub use rustix::process::Signal;
use rustix::{
    io::Errno,
    process::{Pid, PidfdFlags, kill_process, pidfd_open, pidfd_send_signal},
    time::{ClockId, clock_gettime},
};
use serde::{Deserialize, Serialize};
use tokio::io::{Interest, unix::AsyncFd};

use crate::model::{Process, Time};

/// One process, for as long as the machine is up. Its pid alone may be reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// Clock ticks from boot to its start.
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
    cpu_ticks: u64,
    resident_pages: u64,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        Self::read(pid).ok()?
    }

    /// None if there is no such process, or it is hidden. Being out of descriptors is an error.
    fn read(pid: u32) -> io::Result<Option<Self>> {
        match fs::read(format!("/proc/{pid}/stat")) {
            Ok(line) => Ok(Self::parse(pid, &String::from_utf8_lossy(&line))),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// The fields are numbered as in proc_pid_stat(5).
    fn parse(pid: u32, line: &str) -> Option<Self> {
        // A name may hold anything, spaces and brackets too.
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            id: ProcessId { pid, start: field(22)? },
            parent: field(4)?.try_into().ok()?,
            session: field(6)?.try_into().ok()?,
            name: name.to_owned(),
            // A process whose main thread has exited shows as a zombie while the others run on.
            dead: matches!(*fields.first()?, "Z" | "X") && field(20)? <= 1,
            cpu_ticks: field(14)? + field(15)?,
            resident_pages: field(24)?,
        })
    }

    pub fn describe(&self, with_args: bool) -> Process {
        let millis = |ticks: u64| ticks * 1000 / rustix::param::clock_ticks_per_second();
        let up = clock_gettime(ClockId::Boottime);
        let booted = super::now().millis() - up.tv_sec * 1000 - up.tv_nsec / 1_000_000;
        // Rounded up, so that a process never seems older than what started it.
        let started = Time::from_millis(booted) + Duration::from_millis(millis(self.id.start + 1));
        let text = |arg: Vec<u8>| String::from_utf8_lossy(&arg).into_owned();
        Process {
            pid: self.id.pid,
            parent: self.parent,
            name: self.name.clone(),
            memory_bytes: self.resident_pages * rustix::param::page_size() as u64,
            cpu_ms: millis(self.cpu_ticks),
            started_at: started,
            args: with_args.then(|| self.strings("cmdline").into_iter().map(text).collect()),
        }
    }

    /// Whether its environment has exactly this `NAME=value`.
    pub fn has_variable(&self, entry: &str) -> bool {
        self.strings("environ").iter().any(|own| own == entry.as_bytes())
    }

    fn strings(&self, file: &str) -> Vec<Vec<u8>> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.id.pid)).unwrap_or_default();
        let bytes = bytes.strip_suffix(&[0]).unwrap_or(&bytes);
        bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
    }
}

/// Every process. It fails rather than pass an unreadable table off as an empty one.
pub fn table() -> io::Result<Vec<Stat>> {
    let mut table = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        table.extend(pid.map(Stat::read).transpose()?.flatten());
    }
    Ok(table)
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
        Stat::read(self.pid).map_or(true, |stat| stat.is_some_and(is_this))
    }

    fn kernel_pid(self) -> Option<Pid> {
        i32::try_from(self.pid).ok().filter(|&pid| pid > 1).and_then(Pid::from_raw)
    }

    /// Signals this very process, if it still exists.
    pub fn signal(self, signal: Signal) {
        let Some(pid) = self.kernel_pid() else { return };
        // Opened before the check, the descriptor cannot come to mean a later process.
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if Self::of(self.pid) == Some(self) {
            let _ = match handle {
                Ok(handle) => pidfd_send_signal(handle, signal),
                Err(Errno::SRCH) => Ok(()),
                Err(_) => kill_process(pid, signal),
            };
        }
    }

    /// Returns once the process has exited. It need not be a child.
    #[expect(unsafe_code)]
    pub async fn exit(self) {
        let handle = self.kernel_pid().and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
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
    fn a_name_cannot_forge_fields() {
        let line = "7 (a) Z 1 (b) S 3 0 4 0 0 0 0 0 0 0 5 6 0 0 0 0 1 0 99 0 8 0";
        let stat = Stat::parse(7, line).unwrap();
        assert_eq!((stat.name.as_str(), stat.parent, stat.session), ("a) Z 1 (b", 3, 4));
        assert_eq!(
            (stat.id.start, stat.cpu_ticks, stat.resident_pages, stat.dead),
            (99, 11, 8, false)
        );
    }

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

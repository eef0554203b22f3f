//! The Linux side: `/proc`, pidfds, the subreaper and `fallocate`.

use std::{
    fs::{self, File},
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
    process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal},
    time::{ClockId, clock_gettime},
};

use super::process::{ProcessId, Stat, Usage};
use crate::model::Time;

pub const HAS_SUBREAPER: bool = true;
#[cfg(feature = "server")]
pub const STARTS_DELETED_PROGRAM: bool = true;
#[cfg(feature = "cli")]
pub const DESCRIPTORS: &str = "/proc/self/fd";

pub fn boot_id() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

pub fn pids() -> io::Result<Vec<u32>> {
    let mut pids = Vec::new();
    for entry in fs::read_dir("/proc")? {
        pids.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u32>().ok()));
    }
    Ok(pids)
}

pub fn stat(pid: u32) -> io::Result<Option<Stat>> {
    // qemu-user emulates a process's own `stat` file, and gets the start time slightly wrong.
    // The main thread's `stat` comes from the kernel, so it matches what other processes read.
    let file = if pid == std::process::id() { format!("task/{pid}/stat") } else { "stat".into() };
    Ok(read_stat(pid, &file)?.map(|(stat, _)| stat))
}

pub fn usage(id: ProcessId) -> Usage {
    let read = read_stat(id.pid, "stat").ok().flatten();
    let [cpu_ticks, pages] = read.map_or([0; 2], |(_, used)| used);
    let millis = |ticks: u64| ticks * 1000 / rustix::param::clock_ticks_per_second();
    let up = clock_gettime(ClockId::Boottime);
    let booted = super::now().millis() - up.tv_sec * 1000 - up.tv_nsec / 1_000_000;
    Usage {
        memory_bytes: pages * rustix::param::page_size() as u64,
        cpu_ms: millis(cpu_ticks),
        // Rounded up, so that a process never seems older than what started it.
        started_at: Time::from_millis(booted) + Duration::from_millis(millis(id.start + 1)),
    }
}

fn read_stat(pid: u32, file: &str) -> io::Result<Option<(Stat, [u64; 2])>> {
    match fs::read(format!("/proc/{pid}/{file}")) {
        Ok(line) => Ok(parse_stat(pid, &String::from_utf8_lossy(&line))),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
            _ => Err(error),
        },
    }
}

/// With its CPU ticks and resident pages. The fields are numbered as in proc_pid_stat(5).
fn parse_stat(pid: u32, line: &str) -> Option<(Stat, [u64; 2])> {
    // A name may hold anything, spaces and brackets too.
    let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let stat = Stat {
        id: ProcessId { pid, start: field(22)? },
        parent: field(4)?.try_into().ok()?,
        session: field(6)?.try_into().ok()?,
        name: name.to_owned(),
        // A process whose main thread has exited shows as a zombie while the others run on.
        dead: matches!(*fields.first()?, "Z" | "X") && field(20)? <= 1,
    };
    Some((stat, [field(14)? + field(15)?, field(24)?]))
}

pub fn arguments(pid: u32) -> Vec<Vec<u8>> {
    strings(pid, "cmdline")
}

pub fn variables(pid: u32) -> Vec<Vec<u8>> {
    strings(pid, "environ")
}

fn strings(pid: u32, file: &str) -> Vec<Vec<u8>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let bytes = bytes.strip_suffix(&[0]).unwrap_or(&bytes);
    bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
}

pub fn signal_if(pid: Pid, signal: Signal, is_meant: impl FnOnce() -> bool) {
    // Opened before the check, the descriptor cannot come to mean a later process.
    let handle = pidfd_open(pid, PidfdFlags::empty());
    if is_meant() {
        let _ = match handle {
            Ok(handle) => pidfd_send_signal(handle, signal),
            Err(Errno::SRCH) => Ok(()),
            Err(_) => kill_process(pid, signal),
        };
    }
}

pub fn readable_at_exit(pid: Pid) -> Option<OwnedFd> {
    pidfd_open(pid, PidfdFlags::empty()).ok()
}

pub fn become_subreaper() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

pub fn own_program() -> PathBuf {
    "/proc/self/exe".into()
}

pub fn set_own_name(name: &std::ffi::CStr) {
    let _ = rustix::thread::set_name(name);
}

/// A short path to a directory, which works for as long as the first value lives.
pub fn shortcut(dir: &Path) -> io::Result<(File, PathBuf)> {
    let dir = File::open(dir)?;
    let path = format!("/proc/self/fd/{}", dir.as_raw_fd());
    Ok((dir, path.into()))
}

pub fn set_aside(file: &File, offset: u64, bytes: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::KEEP_SIZE, offset, bytes) {
        Err(Errno::OPNOTSUPP) => Ok(()),
        result => Ok(result?),
    }
}

pub fn free_start(file: &File, bytes: u64) {
    let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, bytes);
}

/// It outlasts a restart, unlike the boot id. A container may have only its host name.
#[cfg(feature = "cli")]
pub fn machine_id() -> Option<String> {
    let read = |path| std::fs::read_to_string(path).ok().filter(|id| !id.trim().is_empty());
    read("/etc/machine-id").or_else(|| read("/proc/sys/kernel/hostname"))
}

/// The numbers are those of `linux/magic.h`. FUSE is left out, since it may as well be local.
#[cfg(feature = "cli")]
pub fn network_file_system(mount: &rustix::fs::StatFs) -> Option<&'static str> {
    // The field's width and sign differ between processors.
    match mount.f_type as u32 {
        0x6969 => Some("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x0102_1997 => Some("9P"),
        0x00c3_6400 => Some("Ceph"),
        0x5346_414f | 0x6b41_4653 => Some("AFS"),
        _ => None,
    }
}

pub fn load_average() -> Option<f64> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split(' ').next()?.parse().ok()
}

pub fn free_memory() -> Option<u64> {
    let all = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib = all.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    Some(kib.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    #[test]
    #[cfg(feature = "cli")]
    fn a_network_file_system_is_told_from_a_local_one() {
        let mut mount = rustix::fs::statfs("/proc").unwrap();
        assert_eq!(super::network_file_system(&mount), None);
        mount.f_type = rustix::fs::NFS_SUPER_MAGIC;
        assert_eq!(super::network_file_system(&mount), Some("NFS"));
    }

    #[test]
    fn a_name_cannot_forge_fields() {
        let line = "7 (a) Z 1 (b) S 3 0 4 0 0 0 0 0 0 0 5 6 0 0 0 0 1 0 99 0 8 0";
        let (stat, used) = super::parse_stat(7, line).unwrap();
        assert_eq!((stat.name.as_str(), stat.parent, stat.session), ("a) Z 1 (b", 3, 4));
        assert_eq!((stat.id.start, used, stat.dead), (99, [11, 8], false));
    }
}

//! The macOS side: libproc, sysctl and kqueue. There is no subreaper, so every close is a sweep.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use libproc::processes::{ProcFilter, pids_by_type};
use rustix::{
    event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue},
    process::{Pid, Signal, getsid, kill_process},
};
use sysctl::Sysctl;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{
    darwin_records::{PROCESS_BYTES, Strings, parse_process, parse_strings},
    process::{ProcessId, Stat, Usage},
};
use crate::model::Time;

pub const HAS_SUBREAPER: bool = false;
#[cfg(feature = "server")]
pub const STARTS_DELETED_PROGRAM: bool = false;
#[cfg(feature = "cli")]
pub const DESCRIPTORS: &str = "/dev/fd";

/// Not the time of the boot, which moves when the clock is set.
pub fn boot_id() -> Option<String> {
    sysctl::Ctl::new("kern.bootsessionuuid").and_then(|id| id.value_string()).ok()
}

pub fn pids() -> io::Result<Vec<u32>> {
    pids_by_type(ProcFilter::All)
}

/// Fills the start of `buffer`, and returns how much of it.
#[expect(unsafe_code)]
fn read_sysctl(name: &mut [libc::c_int], buffer: &mut [u8]) -> io::Result<usize> {
    let (parts, mut bytes) = (name.len() as libc::c_uint, buffer.len());
    let (name, buffer) = (name.as_mut_ptr(), buffer.as_mut_ptr().cast());
    // SAFETY: both pointers are valid for the lengths given, and no new value is set.
    match unsafe { libc::sysctl(name, parts, buffer, &raw mut bytes, std::ptr::null_mut(), 0) } {
        0 => Ok(bytes),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Through `sysctl`, since libproc refuses to tell of another user's process, such as `sudo`.
pub fn stat(pid: u32) -> io::Result<Option<Stat>> {
    let Ok(raw) = i32::try_from(pid) else { return Ok(None) };
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, raw];
    let mut record = [0; PROCESS_BYTES];
    if read_sysctl(&mut name, &mut record)? == 0 {
        return Ok(None);
    }
    let leader = Pid::from_raw(raw).and_then(|pid| getsid(Some(pid)).ok());
    let session = leader.map_or(0, |leader| leader.as_raw_pid().unsigned_abs());
    Ok(Some(Stat { session, ..parse_process(&record) }))
}

pub fn usage(id: ProcessId) -> Usage {
    let (mut system, pid) = (System::new(), sysinfo::Pid::from_u32(id.pid));
    let what = ProcessRefreshKind::nothing().with_memory().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, what);
    let used = system.process(pid).map(|it| (it.memory(), it.accumulated_cpu_time()));
    let (memory_bytes, cpu_ms) = used.unwrap_or_default();
    let started_at = Time::from_millis(0) + Duration::from_millis(id.start.div_ceil(1000));
    Usage { memory_bytes, cpu_ms, started_at }
}

/// Not through sysinfo, which lists every pid to read one: the sweep asks this of each process.
fn strings(pid: u32) -> Strings {
    // The kernel refuses a buffer that is larger than `kern.argmax`.
    static MOST_BYTES: LazyLock<usize> = LazyLock::new(|| {
        let mut value = [0; 4];
        let read = read_sysctl(&mut [libc::CTL_KERN, libc::KERN_ARGMAX], &mut value);
        read.map_or(256 * 1024, |_| u32::from_le_bytes(value) as usize)
    });
    let Ok(raw) = i32::try_from(pid) else { return Strings::default() };
    let mut record = vec![0; *MOST_BYTES];
    let read = read_sysctl(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, raw], &mut record);
    read.map(|bytes| parse_strings(&record[..bytes])).unwrap_or_default()
}

pub fn arguments(pid: u32) -> Vec<Vec<u8>> {
    strings(pid).arguments
}

/// The kernel hides those of Apple's restricted programs, such as `/bin/sh`, and of other users.
pub fn variables(pid: u32) -> Vec<Vec<u8>> {
    strings(pid).variables
}

/// With no handle on a process, the pid could be reused between the check and the signal.
pub fn signal_if(pid: Pid, signal: Signal, is_meant: impl FnOnce() -> bool) {
    if is_meant() {
        let _ = kill_process(pid, signal);
    }
}

#[expect(unsafe_code)]
pub fn readable_at_exit(pid: Pid) -> Option<OwnedFd> {
    let queue = kqueue().ok()?;
    let exit = EventFilter::Proc { pid, flags: ProcessEvents::EXIT };
    let change = Event::new(exit, EventFlags::ADD, std::ptr::null_mut());
    let no_events: &mut [Event] = &mut [];
    // SAFETY: the filter names a process, and no descriptor that could be closed under it.
    unsafe { kevent(&queue, &[change], no_events, Some(Duration::ZERO)) }.ok()?;
    Some(queue)
}

pub fn become_subreaper() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// After an upgrade it is the new program, whose keeper also serves an older daemon.
pub fn own_program() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "hostler".into())
}

pub fn set_own_name(_: &std::ffi::CStr) {}

/// A short path to a directory, which works for as long as the first value lives.
pub fn shortcut(dir: &Path) -> io::Result<(tempfile::TempDir, PathBuf)> {
    let holder = tempfile::tempdir_in("/tmp")?;
    let link = holder.path().join("dir");
    std::os::unix::fs::symlink(dir, &link)?;
    Ok((holder, link))
}

/// APFS copies on write, so space that was set aside would promise nothing.
pub fn set_aside(_: &File, _: u64, _: u64) -> io::Result<()> {
    Ok(())
}

#[expect(unsafe_code)]
pub fn free_start(file: &File, bytes: u64) {
    // A hole must be of whole blocks.
    let Ok(block) = file.metadata().map(|file| file.blksize().max(1)) else { return };
    let Ok(fp_length) = (bytes - bytes % block).try_into() else { return };
    let hole = libc::fpunchhole_t { fp_flags: 0, reserved: 0, fp_offset: 0, fp_length };
    // SAFETY: the descriptor is open, and `F_PUNCHHOLE` reads one `fpunchhole_t`.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PUNCHHOLE, &raw const hole) };
}

/// Its host name changes with the network, and no other id is at hand.
#[cfg(feature = "cli")]
pub fn machine_id() -> Option<String> {
    None
}

#[cfg(feature = "cli")]
pub fn network_file_system(mount: &rustix::fs::StatFs) -> Option<&'static str> {
    (mount.f_flags & libc::MNT_LOCAL.unsigned_abs() == 0).then_some("not a local volume")
}

pub fn load_average() -> Option<f64> {
    Some(System::load_average().one)
}

pub fn free_memory() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    Some(system.available_memory())
}

//! The macOS side: libproc, sysctl and kqueue. There is no subreaper, so every close is a sweep.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStringExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use libproc::{
    bsd_info::BSDInfo,
    proc_pid::pidinfo,
    processes::{ProcFilter, pids_by_type},
};
use rustix::{
    event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue},
    process::{Pid, Signal, getsid, kill_process},
};
use sysctl::Sysctl;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::process::{ProcessId, Stat, Usage};
use crate::model::Time;

pub const HAS_SUBREAPER: bool = false;
#[cfg(feature = "cli")]
pub const DESCRIPTORS: &str = "/dev/fd";

/// Not the time of the boot, which moves when the clock is set.
pub fn boot_id() -> Option<String> {
    sysctl::Ctl::new("kern.bootsessionuuid").and_then(|id| id.value_string()).ok()
}

pub fn pids() -> io::Result<Vec<u32>> {
    pids_by_type(ProcFilter::All)
}

/// The call takes no descriptor, so it fails only for a process that is gone or another user's.
pub fn stat(pid: u32) -> io::Result<Option<Stat>> {
    const ZOMBIES_TOO: u64 = 1;
    let Ok(raw) = i32::try_from(pid) else { return Ok(None) };
    let Ok(info) = pidinfo::<BSDInfo>(raw, ZOMBIES_TOO) else { return Ok(None) };
    let session = Pid::from_raw(raw).and_then(|pid| getsid(Some(pid)).ok());
    let name: Vec<_> = info.pbi_comm.iter().map(|&c| c as u8).take_while(|&c| c != 0).collect();
    Ok(Some(Stat {
        id: ProcessId { pid, start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec },
        parent: info.pbi_ppid,
        session: session.map_or(0, |leader| leader.as_raw_pid().unsigned_abs()),
        name: String::from_utf8_lossy(&name).into_owned(),
        dead: info.pbi_status == libc::SZOMB,
    }))
}

fn look<T: Default>(pid: u32, what: ProcessRefreshKind, read: fn(&sysinfo::Process) -> T) -> T {
    let (mut system, pid) = (System::new(), sysinfo::Pid::from_u32(pid));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, what);
    system.process(pid).map(read).unwrap_or_default()
}

pub fn usage(id: ProcessId) -> Usage {
    let what = ProcessRefreshKind::nothing().with_memory().with_cpu();
    let (memory_bytes, cpu_ms) = look(id.pid, what, |it| (it.memory(), it.accumulated_cpu_time()));
    let started_at = Time::from_millis(0) + Duration::from_millis(id.start.div_ceil(1000));
    Usage { memory_bytes, cpu_ms, started_at }
}

pub fn arguments(pid: u32) -> Vec<Vec<u8>> {
    let what = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    look(pid, what, |it| it.cmd().iter().cloned().map(OsString::into_vec).collect())
}

/// The kernel hides those of Apple's restricted programs, such as `/bin/sh`.
pub fn variables(pid: u32) -> Vec<Vec<u8>> {
    let what = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    look(pid, what, |it| it.environ().iter().cloned().map(OsString::into_vec).collect())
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

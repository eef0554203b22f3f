//! What processes and directories take up.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use crate::support::Process;

fn read(process: Process, file: &str) -> String {
    fs::read_to_string(format!("/proc/{}/{file}", process.pid)).unwrap_or_default()
}

pub fn pss_mib(processes: &[Process]) -> f64 {
    let kib = |process: &Process| {
        let rollup = read(*process, "smaps_rollup");
        let line = rollup.lines().find_map(|line| line.strip_prefix("Pss:"))?;
        line.trim().trim_end_matches(" kB").parse::<f64>().ok()
    };
    processes.iter().filter_map(kib).sum::<f64>() / 1024.0
}

/// The time that they have run, to the nanosecond, with that of their threads which have exited.
#[expect(unsafe_code)]
pub fn cpu_seconds(processes: &[Process]) -> f64 {
    let ran = |process: &Process| {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the local value that it is given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(process.pid as libc::pid_t, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        assert!(is_read, "process {} has gone", process.pid);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    processes.iter().map(ran).sum()
}

pub fn descriptors(process: Process) -> usize {
    fs::read_dir(format!("/proc/{}/fd", process.pid)).map_or(0, Iterator::count)
}

pub fn disk_bytes(path: &Path) -> f64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten();
    let own = path.symlink_metadata().map_or(0, |file| file.blocks() * 512);
    own as f64 + inside.map(|entry| disk_bytes(&entry.path())).sum::<f64>()
}

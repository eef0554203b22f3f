//! The boundary with the operating system: processes, clocks, randomness and programs on disk.

pub mod command;
pub mod process;
pub mod program;
pub mod spawn;
pub mod terminal;

use std::{
    fs::{DirBuilder, File},
    io,
    os::{fd::AsRawFd, unix::fs::DirBuilderExt},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use rustix::fs::{FallocateFlags, fallocate};

use crate::model::{Environment, Error, Result, Time};

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// `bytes` random bytes, in hexadecimal.
pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random)
        .map_err(|error| Error::io("get random bytes", io::Error::other(error.to_string())))?;
    Ok(hex::encode(random))
}

/// Differs after every restart of the machine. It is empty if the system does not tell.
pub fn boot_id() -> &'static str {
    static ID: OnceLock<String> = OnceLock::new();
    let read = || std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    ID.get_or_init(|| read().trim().to_owned())
}

/// This process's variables, without any that are not UTF-8.
pub fn environment() -> Environment {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let nameable = |(name, _): &(String, String)| !name.contains('=');
    Environment(std::env::vars_os().filter_map(text).filter(nameable).collect())
}

/// Creates a directory, and its parents, for the owner alone.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|error| Error::io(format_args!("create {}", path.display()), error))
}

/// A short path to `name` in the open directory `dir`: a socket's path has room for 100 bytes.
pub fn short_path(dir: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()).into()
}

/// Sets disk space aside without changing the file's size. Where that is not offered, it does
/// nothing.
pub fn set_aside(file: &File, offset: u64, bytes: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::KEEP_SIZE, offset, bytes) {
        Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
        result => Ok(result?),
    }
}

/// Holds some disk space in the file `path` while there is plenty, and gives it up when there is
/// none. Opening a database needs a little, and a host that cannot start cannot stop a run.
pub fn balance_reserve(path: &Path) {
    const RESERVE: u64 = 2 * 1024 * 1024;
    let Some(Ok(disk)) = path.parent().map(rustix::fs::statvfs) else { return };
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if free < RESERVE {
        let _ = std::fs::remove_file(path);
    } else if free > 4 * RESERVE {
        let _ = File::create_new(path).and_then(|file| set_aside(&file, 0, RESERVE));
    }
}

/// Frees the disk space of a file's first `bytes`, where the file system can.
pub fn free_start(file: &File, bytes: u64) {
    let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, bytes);
}

//! The boundary with the operating system. What differs between systems is in `system`.

pub mod command;
#[cfg(feature = "cli")]
pub mod console;
#[cfg(any(target_os = "macos", test))]
mod darwin_records;
pub mod disk;
pub mod machine;
#[cfg(feature = "cli")]
pub mod memory;
pub mod pipe;
pub mod process;
pub mod program;
pub mod scope;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub mod seccomp;
pub mod spawn;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
pub mod tasks;
pub mod terminal;

use std::{
    io,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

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

pub fn random_number() -> Result<u64> {
    getrandom::u64()
        .map_err(|error| Error::io("get random bytes", io::Error::other(error.to_string())))
}

/// Differs after every restart of the machine. It is empty if the system does not tell.
pub fn boot_id() -> &'static str {
    static ID: OnceLock<String> = OnceLock::new();
    ID.get_or_init(|| system::boot_id().unwrap_or_default().trim().to_owned())
}

/// This process's variables, without any that are not UTF-8.
pub fn environment() -> Environment {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let nameable = |(name, _): &(String, String)| !name.contains('=');
    Environment(std::env::vars_os().filter_map(text).filter(nameable).collect())
}

/// For data that no panic can leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

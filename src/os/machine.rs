//! What this machine is, and how busy.

#[cfg(feature = "cli")]
pub use super::system::machine_id;
pub use super::system::{free_memory, load_average};

/// Such as `linux x86_64`.
pub fn platform() -> String {
    format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)
}

/// The files of the Unix sockets that are bound in this network namespace, on Linux.
pub fn socket_paths() -> Vec<std::path::PathBuf> {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let path_in =
        |row: &[u8]| Some(OsStr::from_bytes(&row[memchr::memmem::find(row, b" /")? + 1..]).into());
    table.split(|&byte| byte == b'\n').filter_map(path_in).collect()
}

/// One of Linux's settings, such as `kernel/hostname`.
pub fn kernel_setting(name: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/sys/{name}")).ok()
}

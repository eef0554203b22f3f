//! Starting processes apart from ours.

use std::{io, os::unix::process::CommandExt, path::PathBuf, process::Command};

/// Gives the child a process session of its own, so no terminal's signals reach it.
#[expect(unsafe_code)]
pub fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// Makes orphaned descendants children of this process, so none can leave its tree.
pub fn become_subreaper() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// This very program, even after its file has been replaced or deleted.
pub fn own_program() -> PathBuf {
    "/proc/self/exe".into()
}

/// Where this program is installed, for another program to start. After an upgrade it is the new one.
#[cfg(feature = "server")]
pub fn own_path() -> Option<PathBuf> {
    let path = std::env::current_exe().ok()?;
    Some(PathBuf::from(path.to_str()?.trim_end_matches(" (deleted)"))).filter(|path| path.is_file())
}

/// Names this process in `ps`. Started through [`own_program`], it would be called `exe`.
pub fn set_own_name(name: &std::ffi::CStr) {
    let _ = rustix::thread::set_name(name);
}

/// Closes what the starter leaked to us, so that a daemon holds no pipe of its caller's open.
/// It must be called before this process opens anything.
#[cfg(feature = "cli")]
#[expect(unsafe_code)]
pub fn close_inherited_descriptors() {
    let listing = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let listed: Vec<i32> =
        listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    let is_open = |fd: &i32| std::fs::symlink_metadata(format!("/proc/self/fd/{fd}")).is_ok();
    for fd in listed.into_iter().filter(|&fd| fd > 2).filter(is_open) {
        // SAFETY: the descriptor is open, and nothing in this process owns it.
        unsafe { rustix::io::close(fd) };
    }
}

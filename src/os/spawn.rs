//! Starting processes apart from ours.

use std::{
    fs::{DirBuilder, File, Metadata, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, PermissionsExt},
        process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::LazyLock,
};

use rustix::{
    io::Errno,
    process::{WaitOptions, wait},
};

use super::system;
pub use super::system::HAS_SUBREAPER;

/// Gives the child a process session of its own, so no terminal's signals reach it.
#[expect(unsafe_code)]
pub fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// Gives the child a process group of its own, and keeps it from any terminal of ours.
///
/// To give it a session, the standard library has to fork, which takes the longer the more memory
/// this process has. A daemon has no terminal, and so is spared that.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| File::open("/dev/tty").is_ok());
    if *HAS_TERMINAL { in_own_session(command) } else { command.process_group(0) }
}

/// Does nothing in a process that has been given a session of its own.
pub fn leave_session() {
    rustix::process::setsid().ok();
}

/// Makes orphaned descendants children of this process, so none can leave its tree.
pub fn become_subreaper() -> io::Result<()> {
    system::become_subreaper()
}

/// Keeps the user's other processes from tracing this one, and from its memory and descriptors.
pub fn seal() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// Makes /dev read-only for this process and its children, whose devices still work. Root owns
/// them, and could change their modes for the whole machine. It must be called with one thread.
#[cfg(all(feature = "cli", target_os = "linux"))]
#[expect(unsafe_code)]
pub fn protect_devices() -> io::Result<()> {
    use rustix::mount::{MountFlags, MountPropagationFlags, mount_change, mount_remount};
    // SAFETY: the flag leaves the table of descriptors alone, and no other thread shares anything.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS) }?;
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    Ok(mount_remount("/dev", MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID, "")?)
}

/// Gives `each` the pid and status of every child that has exited. Returns whether none is left.
pub fn reap(mut each: impl FnMut(u32, ExitStatus)) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => {
                each(pid.as_raw_pid().unsigned_abs(), ExitStatus::from_raw(status.as_raw()));
            }
            Err(Errno::INTR) => {}
            result => return matches!(result, Err(Errno::CHILD)),
        }
    }
}

/// This very program. On Linux that holds even after its file has been replaced or deleted.
pub fn own_program() -> PathBuf {
    system::own_program()
}

/// Where this program is installed, for another program to start. After an upgrade it is the new one.
pub fn own_path() -> Option<PathBuf> {
    let path = std::env::current_exe().ok()?;
    Some(PathBuf::from(path.to_str()?.trim_end_matches(" (deleted)"))).filter(|path| path.is_file())
}

/// A path to this program that still works after an upgrade deletes its file. macOS cannot
/// start a deleted file, so there this writes the program to `copy` and returns that path.
#[cfg(feature = "server")]
pub fn own_program_across_upgrades(copy: &Path) -> PathBuf {
    let copied = || copy_own_program(copy);
    (!system::STARTS_DELETED_PROGRAM).then(copied).flatten().unwrap_or_else(own_program)
}

/// As [`own_path`]. Where an upgrade has deleted that path, as Homebrew and Nix do, it is `copy`,
/// to which this program is first written.
pub fn own_path_or_copy(copy: &Path) -> Option<PathBuf> {
    own_path().or_else(|| copy_own_program(copy))
}

fn copy_own_program(copy: &Path) -> Option<PathBuf> {
    let warn = |error: &_| tracing::warn!(%error, "could not write {}", copy.display());
    copy_program(&own_program(), copy).inspect_err(warn).ok().map(|()| copy.to_owned())
}

/// Brings `copy` up to date. Once `program` is deleted, the copy that was made earlier stands.
fn copy_program(program: &Path, copy: &Path) -> io::Result<()> {
    let mut own = match File::open(program) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && copy.is_file() => return Ok(()),
        opened => opened?,
    };
    let version = |file: Metadata| io::Result::Ok((file.len(), file.modified()?));
    let (bytes, modified) = version(own.metadata()?)?;
    if copy.metadata().and_then(version).is_ok_and(|found| found == (bytes, modified)) {
        return Ok(());
    }
    let dir = copy.parent().unwrap_or(copy);
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut new = tempfile::NamedTempFile::new_in(dir)?;
    io::copy(&mut own, new.as_file_mut())?;
    new.as_file().set_permissions(Permissions::from_mode(0o700))?;
    new.as_file().set_modified(modified)?;
    Ok(new.persist(copy).map(drop)?)
}

/// Names this process in `ps`. Started through [`own_program`], it would be called `exe`.
pub fn set_own_name(name: &std::ffi::CStr) {
    system::set_own_name(name);
}

/// Lets this process open up to `wanted` descriptors, as far as the hard limit allows.
#[cfg(feature = "cli")]
pub fn allow_descriptors(wanted: u64) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let Some(current) = current else { return };
    // macOS refuses a value above a ceiling of its own, which the hard limit does not show.
    let tries = std::iter::successors(Some(wanted.min(maximum.unwrap_or(wanted))), |n| Some(n / 2));
    tries
        .take_while(|&count| count > current)
        .any(|count| setrlimit(Resource::Nofile, Rlimit { current: Some(count), maximum }).is_ok());
}

/// Closes what the starter leaked to us, so that a daemon holds no pipe of its caller's open.
/// It must be called before this process opens anything.
#[cfg(feature = "cli")]
#[expect(unsafe_code)]
pub fn close_inherited_descriptors() {
    let listing = std::fs::read_dir(system::DESCRIPTORS).into_iter().flatten().flatten();
    let listed: Vec<i32> =
        listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    let is_open =
        |fd: &i32| std::fs::symlink_metadata(format!("{}/{fd}", system::DESCRIPTORS)).is_ok();
    for fd in listed.into_iter().filter(|&fd| fd > 2).filter(is_open) {
        // SAFETY: the descriptor is open, and nothing in this process owns it.
        unsafe { rustix::io::close(fd) };
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::copy_program;

    #[test]
    fn the_copy_follows_the_program_and_outlives_it() {
        let dir = tempfile::tempdir().unwrap();
        let (program, copy) = (dir.path().join("hostler"), dir.path().join("home/program/hostler"));
        copy_program(&program, &copy).unwrap_err();
        for version in ["old", "newer"] {
            fs::write(&program, version).unwrap();
            copy_program(&program, &copy).unwrap();
            assert_eq!(fs::read_to_string(&copy).unwrap(), version);
        }
        fs::remove_file(&program).unwrap();
        copy_program(&program, &copy).unwrap();
        assert_eq!(fs::read_to_string(&copy).unwrap(), "newer");
    }
}

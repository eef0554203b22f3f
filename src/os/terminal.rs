//! Pseudo-terminals.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
    termios::{Winsize, tcsetwinsize},
};

/// Gives `command`, which must begin a process session of its own, a new terminal of `size`.
/// Returns the end that reads its output and types its input.
#[expect(unsafe_code)]
pub fn give_to(command: &mut Command, size: (u16, u16)) -> io::Result<OwnedFd> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let theirs = other_end(&ours)?;
    resize(&theirs, size)?;
    command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)) };
    Ok(ours)
}

fn other_end(ours: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(pty::ptsname(ours, Vec::new())?, flags, Mode::empty())?)
}

/// Whether something that was typed could be read, and has not been.
pub fn has_unread_input(ours: impl AsFd) -> bool {
    other_end(ours).is_ok_and(|theirs| rustix::io::ioctl_fionread(theirs).is_ok_and(|n| n > 0))
}

pub fn resize(terminal: impl AsFd, (rows, cols): (u16, u16)) -> io::Result<()> {
    Ok(tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: cols, ws_xpixel: 0, ws_ypixel: 0 })?)
}

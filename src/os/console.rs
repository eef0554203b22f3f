//! The terminal that this process was started on.

use std::io::{self, stdin, stdout};

use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

/// While it lives, keys arrive one by one and are not echoed.
pub struct RawMode(Termios);

impl RawMode {
    pub fn begin() -> io::Result<Self> {
        let saved = termios::tcgetattr(stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(saved))
    }

    /// Lines are still edited, but not shown.
    pub fn without_echo() -> io::Result<Self> {
        let saved = termios::tcgetattr(stdin())?;
        let mut quiet = saved.clone();
        quiet.local_modes = (quiet.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        termios::tcsetattr(stdin(), OptionalActions::Now, &quiet)?;
        Ok(Self(saved))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Flush, &self.0);
    }
}

/// Rows and columns.
pub fn size() -> Option<(u16, u16)> {
    let size = termios::tcgetwinsize(stdout()).ok().filter(|size| size.ws_row > 0)?;
    Some((size.ws_row, size.ws_col))
}

/// A background job that reads the terminal is stopped.
pub fn is_in_background() -> bool {
    termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

pub fn discard_typed() {
    let _ = termios::tcflush(stdin(), QueueSelector::IFlush);
}

/// Does what Ctrl-Z does outside raw mode, and returns once the shell has continued this process.
pub fn suspend() {
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TSTP);
}

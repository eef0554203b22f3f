//! A command on a terminal of its own.

use std::{
    fs::File,
    io::{Read, Write},
    process::Child,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt},
};

use crate::support::{DEADLINE, Sandbox};

pub struct Terminal {
    master: File,
    child: Child,
    shown: Vec<u8>,
    awaited: usize,
}

impl Terminal {
    pub fn run(sandbox: &Sandbox, args: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let side = || ioctl_tiocgptpeer(&master, flags).unwrap();
        // `setsid --ctty` makes it the controlling terminal, so that Ctrl-C is a signal.
        let mut command = sandbox.command("setsid");
        command.args(["--ctty", "hostler"]).args(args).stdin(side()).stdout(side()).stderr(side());
        Self {
            child: command.spawn().unwrap(),
            master: master.into(),
            shown: Vec::new(),
            awaited: 0,
        }
    }

    /// Returns false once nothing holds the terminal open.
    fn read(&mut self) -> bool {
        let timeout = Timespec::try_from(DEADLINE).unwrap();
        let ready = poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&timeout)).unwrap();
        assert!(
            ready > 0 && self.shown.len() < 1 << 17,
            "stuck at {:?}",
            String::from_utf8_lossy(&self.shown)
        );
        let mut chunk = [0; 4096];
        let length = self.master.read(&mut chunk).unwrap_or(0);
        self.shown.extend(&chunk[..length]);
        length > 0
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        loop {
            if let Some(at) = self.shown[self.awaited..]
                .windows(text.len())
                .position(|part| part == text.as_bytes())
            {
                self.awaited += at + text.len();
                return self;
            }
            assert!(self.read(), "no {text:?} in {:?}", String::from_utf8_lossy(&self.shown));
        }
    }

    pub fn type_in(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn echoes(&self) -> bool {
        let modes = rustix::termios::tcgetattr(&self.master).unwrap().local_modes;
        modes.contains(rustix::termios::LocalModes::ECHO)
    }

    /// All that was shown.
    #[track_caller]
    pub fn exits(&mut self, status: i32) -> String {
        while self.read() {}
        let shown = String::from_utf8_lossy(&self.shown).into_owned();
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{shown:?}");
        shown
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

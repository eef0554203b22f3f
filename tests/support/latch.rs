//! A place where a script waits for the test, or the test for a script.

use std::fs;
use std::path::PathBuf;

use super::{Process, Sandbox, eventually, write_file};

/// It is open once this file exists.
pub struct Latch(pub PathBuf);

impl Sandbox {
    pub fn latch(&self, name: &str) -> Latch {
        Latch(self.root.join(name))
    }
}

impl Latch {
    /// Shell commands that wait until it is open.
    pub fn script(&self) -> String {
        let at = self.0.display();
        format!("echo $$ > {at}.reached; until [ -e {at} ]; do sleep 0.02; done")
    }

    /// Waits for the script to get there, and returns its shell.
    #[track_caller]
    pub fn reached(&self) -> Process {
        eventually("a script to reach its latch", || {
            let pid = fs::read_to_string(format!("{}.reached", self.0.display())).ok()?;
            Process::find(pid.strip_suffix('\n')?.parse().ok()?)
        })
    }

    pub fn open(&self) {
        write_file(&self.0, "");
    }

    /// A shell command that opens it, for the test to wait on.
    pub fn open_command(&self) -> String {
        format!(": > {}", self.0.display())
    }

    #[track_caller]
    pub fn until_open(&self) {
        eventually(&self.0.to_string_lossy(), || self.0.exists().then_some(()));
    }
}

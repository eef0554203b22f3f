//! What a finished command printed, and assertions on it.

use std::fmt;
use std::process::ExitStatus;

use serde_json::Value;

// The exit statuses of `hostler`.
pub const FAILED: i32 = 1;
pub const BAD_USAGE: i32 = 2;
pub const REFUSED: i32 = 3;
pub const NEEDS_A_PERSON: i32 = 5;
pub const USAGE_LIMIT: i32 = 75;
pub const CANCELLED: i32 = 130;

pub struct Output {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout of {self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr of {self}");
        self
    }

    /// Stdout as one JSON value.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }

    /// The object inside the `{"error": ...}` that `--json` puts on stderr.
    pub fn error(&self) -> Value {
        self.stderr
            .lines()
            .rev()
            .find_map(|line| serde_json::from_str::<Value>(line).ok()?.get("error").cloned())
            .unwrap_or_else(|| panic!("no JSON error on stderr of {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "`{command}` ({status})\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}

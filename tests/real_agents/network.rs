//! A network namespace with only loopback, so that an agent can reach nothing but the mocks.

use std::ffi::OsString;
use std::process::Command;

use crate::support::{Running, system_tool};

pub struct Network {
    /// Waits for the end of its input, so it also ends if the tests are killed.
    holder: Running,
}

impl Network {
    pub fn new() -> Self {
        let mut unshare = Command::new(system_tool("unshare"));
        unshare.env_clear().arg("--net");
        if !is_root() {
            // Only the holder keeps capabilities. What enters later is the same ordinary user.
            unshare.args(["--map-current-user", "--keep-caps"]);
        }
        unshare.arg(system_tool("sh"));
        unshare.args(["-c", r#""$0" link set lo up && echo ready && read -r _"#]);
        let mut holder = Running::spawn(unshare.arg(system_tool("ip")));
        assert_eq!(holder.line(), "ready");
        Self { holder }
    }

    /// The prefix that runs a command inside.
    pub fn enter(&self) -> Vec<OsString> {
        let target = format!("--target={}", self.holder.process().pid);
        let mut prefix = vec![system_tool("nsenter").into(), target.into(), "--net".into()];
        if !is_root() {
            prefix.extend(["--user".into(), "--preserve-credentials".into()]);
        }
        prefix
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

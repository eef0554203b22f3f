//! A network namespace with only loopback, so that an agent can reach nothing but the mocks.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Mutex;

use super::{Running, is_root, system_tool};

pub(super) struct Network {
    /// Waits for the end of its input, so it also ends if the tests are killed.
    /// The mutex only lets threads share a sandbox.
    _holder: Mutex<Running>,
    pid: u32,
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
        Self { pid: holder.process().pid, _holder: Mutex::new(holder) }
    }

    /// The prefix that runs a command inside.
    pub fn enter(&self) -> Vec<OsString> {
        let target = format!("--target={}", self.pid);
        let mut prefix = vec![system_tool("nsenter").into(), target.into(), "--net".into()];
        if !is_root() {
            prefix.extend(["--user".into(), "--preserve-credentials".into()]);
        }
        prefix
    }
}

//! Stands between Codex and its ACP adapter, to turn Codex's own sandbox off.
//!
//! That sandbox cannot start inside ours, and the adapter has no mode that both does without it and
//! asks for permission. So the mode is changed on its way, in each request that has one.

use std::{
    ffi::OsString,
    io::{self, BufRead, Write},
    process::{Command, ExitCode, Stdio},
};

use serde_json::{Value, json};

/// Runs `codex` with the `arguments`, and exits as that does.
pub fn main(codex: &OsString, arguments: &[OsString]) -> ExitCode {
    let run = || {
        let mut command = Command::new(codex);
        // It would fetch the list of plugins from GitHub at each start.
        command.args(["-c", "features.plugins=false"]).args(arguments);
        let mut codex = command.stdin(Stdio::piped()).spawn()?;
        let mut input = codex.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        std::thread::spawn(move || {
            let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| {
                input.write_all(&[unconfined(&line).unwrap_or(line), b"\n".into()].concat())
            })
        });
        codex.wait()
    };
    match run() {
        Ok(status) => ExitCode::from(status.code().unwrap_or(1) as u8),
        Err(error) => {
            eprintln!("hostler: {} did not start: {error}", codex.display());
            ExitCode::FAILURE
        }
    }
}

/// None if the request is to stay as it is.
fn unconfined(request: &[u8]) -> Option<Vec<u8>> {
    memchr::memmem::find(request, b"sandboxPolicy")?;
    let mut request: Value = serde_json::from_slice(request).ok()?;
    let settings = request.get_mut("params")?;
    match settings.get("sandboxPolicy")?.get("type")?.as_str()? {
        // Nothing keeps a command from writing now, so it has to ask before each.
        "readOnly" => settings["approvalPolicy"] = "untrusted".into(),
        "workspaceWrite" => {}
        _ => return None,
    }
    settings["sandboxPolicy"] = json!({"type": "externalSandbox", "networkAccess": "enabled"});
    serde_json::to_vec(&request).ok()
}

//! Running a short command to its end, within a time limit that also ends what it started.

use std::{
    io,
    process::{Command, Output, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Child,
    time::timeout,
};

const STDERR_BYTES: usize = 64 * 1024;
/// How long output is still read after the exit, if something left behind holds the pipe.
const LINGER: Duration = Duration::from_millis(500);

/// Signals the group that `leader` began, unless it has been reaped: until then its pid cannot be
/// reused.
pub fn signal_group(leader: &Child, signal: Signal) {
    if let Some(leader) = leader.id().and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
        let _ = kill_process_group(leader, signal);
    }
}

struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        signal_group(&self.0, Signal::KILL);
    }
}

/// Reads to the end, keeping the first `limit` bytes and one more to show that there were more.
async fn collect(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>, limit: usize) {
    let Some(mut pipe) = pipe else { return };
    let _ = (&mut pipe).take(limit as u64 + 1).read_to_end(kept).await;
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
}

/// A standard input that has these bytes.
pub fn input_of(bytes: &[u8]) -> io::Result<Stdio> {
    use std::os::unix::fs::FileExt;
    let file = tempfile::tempfile()?;
    file.write_all_at(bytes, 0).map(|()| file.into())
}

/// Fails with `TimedOut` after `time_limit`, and with `FileTooLarge` past `stdout_bytes`.
pub async fn run(
    command: Command,
    time_limit: Duration,
    stdout_bytes: usize,
) -> io::Result<Output> {
    run_with_input(command, Stdio::null(), time_limit, stdout_bytes).await
}

pub async fn run_with_input(
    mut command: Command,
    input: Stdio,
    time_limit: Duration,
    stdout_bytes: usize,
) -> io::Result<Output> {
    super::spawn::in_own_group(&mut command);
    command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = Group(tokio::process::Command::from(command).spawn()?);
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let pipes = (group.0.stdout.take(), group.0.stderr.take());
    let status = timeout(time_limit, async {
        let mut reading = std::pin::pin!(async {
            tokio::join!(
                collect(pipes.0, &mut stdout, stdout_bytes),
                collect(pipes.1, &mut stderr, STDERR_BYTES)
            )
        });
        tokio::select! {
            _ = &mut reading => group.0.wait().await,
            status = group.0.wait() => {
                let _ = timeout(LINGER, reading).await;
                status
            }
        }
    })
    .await;
    if status.is_err() {
        // Git removes its lock files on SIGTERM.
        signal_group(&group.0, Signal::TERM);
        tokio::time::sleep(LINGER).await;
    }
    let status = status??;
    if stdout.len() > stdout_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(Output { status, stdout, stderr })
}

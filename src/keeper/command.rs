//! Running a short command under a keeper, so that all that it starts ends with it, even if the
//! host dies first. Git runs this way whenever it may run a hook, a filter or a helper.

use std::{
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Output},
};

use super::{Job, Keepers, Record, Wiring};
use crate::{
    model::{Code, Error, Prepared, Result},
    os,
};

const STDERR_BYTES: usize = 64 * 1024;

/// How a command under a keeper ended.
pub enum Ending {
    Exited(Output),
    /// The caller ended it.
    Interrupted,
    /// It printed more than the caller would read.
    TooMuchOutput,
}

/// Tells the keeper to end its command if the caller is dropped while that runs.
struct EndOnDrop<'a>(&'a Job<()>);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.ask_to_end();
    }
}

impl Keepers {
    /// Returns once every process of `command` is gone: after it has exited, or after `interrupt`.
    pub async fn run_command(
        &self,
        name: &str,
        command: Prepared,
        stdout_bytes: usize,
        interrupt: impl Future<Output = ()>,
    ) -> Result<Ending> {
        let (job, link) = self.start_wired(name, (), command, Wiring::Pipes).await?;
        let guard = EndOnDrop(&job);
        let too_much = async {
            match link.spooled_past((stdout_bytes + stdout_bytes / 2) as u64).await {
                Some(_) => Ending::TooMuchOutput,
                None => std::future::pending().await,
            }
        };
        let early = tokio::select! {
            () = job.exit() => None,
            () = interrupt => Some(Ending::Interrupted),
            ending = too_much => Some(ending),
        };
        job.close().await?;
        drop(guard);
        os::tasks::blocking(move || {
            // It may have exited by itself just as it was interrupted.
            let ending = match (job.exit_code(), early) {
                (None, early) => Ok(early.unwrap_or(Ending::Interrupted)),
                (Some(code), _) => read_output(&job, code, stdout_bytes),
            };
            job.discard();
            ending
        })
        .await
    }
}

fn read_output(job: &Job<()>, exit_code: i32, stdout_bytes: usize) -> Result<Ending> {
    if let Some(receipt) = job.keeper.receipt() {
        if let Some(error) = receipt.start_error {
            return Err(Error::new(Code::LaunchFailed, format!("could not start {error}")));
        }
        if receipt.lost_bytes > 0 {
            let error = Error::new(Code::DiskFull, "the disk would not take a command's output");
            return Err(error.with_hint("free some disk space"));
        }
    }
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let mut keep = |_, record: Record<'_>| match record {
        Record::Stdout(bytes) => stdout.extend_from_slice(bytes),
        Record::Stderr(bytes) => {
            stderr.extend_from_slice(bytes);
            stderr.drain(..stderr.len().saturating_sub(STDERR_BYTES));
        }
        Record::Mark(_) => {}
    };
    let failed = |error| Error::io("read a command's output", error);
    let mut spool = job.keeper.spool(0).map_err(failed)?;
    while spool.read(None, &mut keep).map_err(failed)? {}
    if stdout.len() > stdout_bytes {
        return Ok(Ending::TooMuchOutput);
    }
    // A wait status has the exit code in its second byte.
    Ok(Ending::Exited(Output { status: ExitStatus::from_raw(exit_code << 8), stdout, stderr }))
}

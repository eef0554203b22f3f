//! Running a short command under a keeper, so that all that it starts ends with it, even if the
//! host dies first. Git runs this way whenever it may run a hook, a filter or a helper.

use std::{
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Output},
};

use tokio::sync::mpsc;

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
    /// What it prints also goes to `live` as it comes.
    pub async fn run_command(
        &self,
        name: &str,
        command: Prepared,
        stdout_bytes: usize,
        live: Option<&mpsc::Sender<String>>,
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
        let mut relayed = 0;
        let relay = async {
            while let Some(live) = live
                && link.spooled_past(relayed).await.is_some()
                && relay_output(&job, &mut relayed, live).await
            {}
            std::future::pending().await
        };
        let early = tokio::select! {
            () = relay => None,
            () = job.exit() => None,
            () = interrupt => Some(Ending::Interrupted),
            ending = too_much => Some(ending),
        };
        job.close().await?;
        drop(guard);
        while let Some(live) = live
            && relay_output(&job, &mut relayed, live).await
        {}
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

/// Sends on the next output after `offset`, and says whether there was any.
async fn relay_output(job: &Job<()>, offset: &mut u64, live: &mpsc::Sender<String>) -> bool {
    // With the room taken first, the offset and the text move together even if this is dropped.
    let (Ok(room), Ok(mut spool)) = (live.reserve().await, job.keeper.spool(*offset)) else {
        return false;
    };
    let read = os::tasks::blocking(move || {
        let (mut bytes, mut end) = (Vec::new(), None);
        let keep = |span: std::ops::Range<u64>, record: Record<'_>| {
            if let Record::Stdout(more) | Record::Stderr(more) = record {
                bytes.extend_from_slice(more);
            }
            end = Some(span.end);
        };
        spool.read(None, keep).map_err(|error| Error::io("read a command's output", error))?;
        Ok(end.map(|end| (bytes, end)))
    });
    let Ok(Some((bytes, end))) = read.await else { return false };
    *offset = end;
    if !bytes.is_empty() {
        room.send(String::from_utf8_lossy(&bytes).into_owned());
    }
    true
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

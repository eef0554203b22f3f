//! Feeds a connection from its keeper's spool, and commits what comes of it.

use std::{io, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, timeout_at},
};

use super::{
    agreement::Agreement,
    connection::{Connection, State},
    handshake::{Phase, Setup},
    lines::{Line, Lines, Position},
    replay::Replay,
};
use crate::{
    driver::{
        offload::{self, Lendable},
        pump::{FREE_BYTES, PumpContext, RunIdentity, encode_checkpoint},
    },
    keeper::{Cause, Lane, Mark, Record, SpoolReader},
    model::report::{Output, Report},
    os,
};

/// A turn's end is synced anyway.
const FREE_AT_END_BYTES: u64 = 64 * 1024;
/// How long a replay that comes after the answer to a load may pause before it counts as over.
const REPLAY_PAUSE: Duration = Duration::from_millis(500);
/// A tool's output is committed no more often than this. Each commit writes several pages.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
struct Checkpoint<S> {
    position: Position,
    state: S,
}

pub struct Pump {
    pub context: PumpContext,
    pub agreement: watch::Sender<Agreement>,
}

struct Reading {
    connection: Connection,
    lines: Lines,
    /// Gains the agent's process once the spool names it.
    identity: RunIdentity,
    freed: u64,
    /// The last batch's commit. The next batch is parsed meanwhile, and handed over after it.
    committing: Option<oneshot::Receiver<()>>,
    committed_at: Instant,
}

impl Reading {
    /// When to commit the reports, if all that they have is more output of running tools.
    fn output_due_at(&self) -> Option<Instant> {
        let is_output = |report: &Report| {
            matches!(report, Report::Tool(patch) if !patch.announces && !patch.ends_call()
                && (patch.content.is_some() || !patch.appended.is_empty()))
        };
        let reports = &self.connection.reports;
        let can_wait = !reports.is_empty() && self.connection.outbox.is_empty();
        (can_wait && reports.iter().all(is_output)).then(|| self.committed_at + OUTPUT_INTERVAL)
    }

    async fn await_commit(&mut self) {
        if let Some(commit) = self.committing.take()
            && commit.await.is_err()
        {
            tracing::debug!("the host let go of the run before its output was committed");
        }
    }

    fn on_record(&mut self, span: std::ops::Range<u64>, record: Record<'_>) {
        let Reading { connection, lines, identity, .. } = self;
        connection.now = os::now();
        match record {
            Record::Stdout(bytes) => lines.feed(span, bytes, |line| connection.on_line(line)),
            _ if !lines.pass(&span) => {}
            Record::Stderr(bytes) => connection.on_stderr(bytes),
            Record::Mark(Mark::Started { agent }) => {
                identity.processes.agent = Some(agent);
                let identity = identity.to_json();
                connection.reports.push(Report::Started { pid: agent.pid, identity });
            }
            Record::Mark(Mark::Closing { cause }) => {
                // An agent that answers and then exits has answered.
                connection.state.cut_off = cause != Cause::AgentEnded;
                connection.reports.push(Report::Closing);
            }
            Record::Mark(_) => {}
        }
    }
}

/// Parses the next records that end by `end`. Returns whether there were any.
async fn read_batch(
    reading: &mut Lendable<Reading>,
    spool: &mut SpoolReader,
    end: Option<u64>,
) -> io::Result<bool> {
    let is_small = offload::is_small(spool, end, reading.lines.held_bytes());
    let read = move |reading: &mut Reading, spool: &mut SpoolReader| {
        spool.read(end, |span, record| reading.on_record(span, record))
    };
    reading.read(spool, is_small, read).await
}

impl Pump {
    /// Reports `first`, then all that the run does, to its end.
    pub async fn run(
        mut self,
        checkpoint: Option<Arc<str>>,
        setup: Option<Setup>,
        replay: Option<Replay>,
        first: Option<Report>,
    ) {
        let checkpoint =
            checkpoint.map_or(Ok(Checkpoint::default()), |json| serde_json::from_str(&json));
        let (reading, trouble) = match checkpoint {
            Ok(Checkpoint::<State> { position, state }) => {
                self.agreement.send_replace(state.agreement.clone());
                let connection = Connection::new(state, setup, replay, os::now());
                let mut reading = Lendable::new(Reading {
                    identity: self.context.identity.clone(),
                    connection,
                    lines: Lines::from(position),
                    freed: 0,
                    committing: None,
                    committed_at: Instant::now(),
                });
                self.context.report(first).await;
                let trouble = self.read_to_end(&mut reading).await.err();
                reading.await_commit().await;
                (Some(reading), trouble)
            }
            Err(error) => (None, Some(error.into())),
        };
        if let Some(error) = trouble {
            self.context.close_unreadable(error).await;
        }
        let state = reading
            .map(|mut reading| std::mem::take(&mut reading.connection.state))
            .unwrap_or_default();
        let receipt = self.context.receipt().await;
        self.context.report_end(receipt, state.phase == Phase::Ready, state.stderr_tail).await;
    }

    async fn read_to_end(&mut self, reading: &mut Lendable<Reading>) -> io::Result<()> {
        let mut spool = self.context.open_spool(reading.lines.position().resume).await?;
        self.send_frames(reading).await;
        let mut replay_ends_at = None;
        while let Some(link) = self.context.link.clone() {
            let more = link.spooled_past(spool.offset());
            let more = match replay_ends_at.or(reading.output_due_at()) {
                Some(deadline) => timeout_at(deadline, more).await,
                None => Ok(more.await),
            };
            let Ok(more) = more else {
                if replay_ends_at.take().is_some() {
                    reading.connection.end_replay();
                }
                self.commit(reading, false).await;
                continue;
            };
            let Some(end) = more else { break };
            let replayed = reading.connection.state.replayed;
            if !read_batch(reading, &mut spool, Some(end)).await? {
                return Err(io::Error::other("the spool is damaged"));
            }
            if reading.connection.state.phase == Phase::AwaitingReplay
                && (replay_ends_at.is_none() || reading.connection.state.replayed > replayed)
            {
                replay_ends_at = Some(Instant::now() + REPLAY_PAUSE);
            }
            if reading.output_due_at().is_none_or(|due| due <= Instant::now()) {
                self.commit(reading, spool.offset() < end).await;
            }
        }
        reading.await_commit().await;
        // The keeper has exited or cannot be reached. Either way the run is over.
        self.context.link = None;
        self.context.report([Report::Closing]).await;
        self.context.keeper_exit().await;
        while read_batch(reading, &mut spool, None).await? {
            self.commit(reading, false).await;
        }
        reading
            .blocking(|Reading { connection, lines, .. }| {
                connection.on_line(Line::Whole(&lines.take_unfinished()))
            })
            .await;
        reading.connection.replay = None;
        if reading.connection.state.phase == Phase::AwaitingReplay {
            reading.connection.state.phase = Phase::Failed;
        }
        self.commit(reading, false).await;
        Ok(())
    }

    /// The keeper has each frame before the state that made it is committed, so none is skipped.
    async fn send_frames(&self, reading: &mut Reading) {
        for (number, frame) in std::mem::take(&mut reading.connection.outbox) {
            if let Some(link) = &self.context.link {
                link.input(Lane::Protocol, number, &frame).await;
            }
        }
    }

    async fn commit(&self, reading: &mut Reading, is_behind: bool) {
        reading.await_commit().await;
        self.send_frames(reading).await;
        reading.committed_at = Instant::now();
        let Reading { connection, lines, freed, committing, .. } = reading;
        connection.check_file_requests(self.context.remote()).await;
        let position = lines.position();
        let ends_turn =
            connection.reports.iter().any(|report| matches!(report, Report::Answered { .. }));
        let sync =
            position.resume - *freed >= if ends_turn { FREE_AT_END_BYTES } else { FREE_BYTES };
        if !connection.can_checkpoint() || (connection.reports.is_empty() && !sync) {
            return;
        }
        let agreement = &connection.state.agreement;
        if *self.agreement.borrow() != *agreement {
            self.agreement.send_replace(agreement.clone());
        }
        let checkpoint = encode_checkpoint(&Checkpoint { position, state: &connection.state });
        let reports = std::mem::take(&mut connection.reports);
        let output = Output { reports, checkpoint, sync };
        if is_behind && !sync {
            *committing = Some(self.context.sink.hand_over(output).await);
            // The session's task may be next on this very thread.
            tokio::task::yield_now().await;
        } else if self.context.sink.emit(output).await
            && sync
            && self.context.link.as_ref().is_some_and(|link| link.free(position.resume))
        {
            *freed = position.resume;
        }
    }
}

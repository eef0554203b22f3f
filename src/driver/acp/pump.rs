//! Feeds a connection from its keeper's spool, and commits what comes of it.

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use super::{
    connection::{Connection, State},
    handshake::{Agreement, Phase, Setup},
    lines::{Line, Lines, Position},
    replay::Replay,
};
use crate::{
    driver::keepers::{FREE_BYTES, Tether},
    keeper::{Cause, Lane, Mark, Record},
    model::report::{Output, Report},
    os,
};

/// A turn's end is synced anyway.
const FREE_AT_END_BYTES: u64 = 64 * 1024;

#[derive(Default, Serialize, Deserialize)]
struct Checkpoint<S> {
    position: Position,
    state: S,
}

pub struct Pump {
    pub tether: Tether,
    pub agreement: watch::Sender<Agreement>,
}

struct Reading {
    connection: Connection,
    lines: Lines,
    freed: u64,
    /// The last batch's commit. The next batch is parsed meanwhile, and handed over after it.
    committing: Option<oneshot::Receiver<()>>,
}

impl Reading {
    async fn settle(&mut self) {
        if let Some(commit) = self.committing.take() {
            let _ = commit.await;
        }
    }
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
        let (mut reading, trouble) = match checkpoint {
            Ok(Checkpoint::<State> { position, state }) => {
                self.agreement.send_replace(state.agreement.clone());
                let connection = Connection::new(state, setup, replay, os::now());
                let mut reading = Reading {
                    connection,
                    lines: Lines::from(position),
                    freed: 0,
                    committing: None,
                };
                self.tether.say(first).await;
                let trouble = self.read_to_end(&mut reading).await.err();
                reading.settle().await;
                (Some(reading), trouble)
            }
            Err(error) => (None, Some(error.into())),
        };
        if let Some(error) = trouble {
            self.tether.give_up(error).await;
        }
        let state = reading.take().map(|reading| reading.connection.state).unwrap_or_default();
        let receipt = self.tether.keeper.receipt();
        self.tether.report_end(receipt, state.phase == Phase::Ready, state.stderr_tail).await;
    }

    async fn read_to_end(&mut self, reading: &mut Reading) -> io::Result<()> {
        let mut spool = self.tether.keeper.spool(reading.lines.position().resume)?;
        self.send_frames(reading).await;
        while let Some(link) = self.tether.link.clone()
            && let Some(end) = link.spooled_past(spool.offset()).await
        {
            if !spool.read(Some(end), |span, record| self.on_record(reading, span, record))? {
                return Err(io::Error::other("the spool is damaged"));
            }
            self.commit(reading, spool.offset() < end).await;
        }
        reading.settle().await;
        // The keeper has exited or cannot be reached. Either way the run is over.
        self.tether.link = None;
        self.tether.say([Report::Closing]).await;
        self.tether.identity.keeper_exit().await;
        while spool.read(None, |span, record| self.on_record(reading, span, record))? {
            self.commit(reading, false).await;
        }
        reading.connection.on_line(Line::Whole(&reading.lines.take_unfinished()));
        reading.connection.replay = None;
        self.commit(reading, false).await;
        Ok(())
    }

    fn on_record(&mut self, reading: &mut Reading, span: std::ops::Range<u64>, record: Record<'_>) {
        let Reading { connection, lines, .. } = reading;
        connection.now = os::now();
        match record {
            Record::Stdout(bytes) => lines.feed(span, bytes, |line| connection.on_line(line)),
            _ if !lines.pass(&span) => {}
            Record::Stderr(bytes) => connection.on_stderr(bytes),
            Record::Mark(Mark::Started { agent }) => {
                self.tether.identity.agent = Some(agent);
                let identity = self.tether.identity.to_json();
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

    /// The keeper has each frame before the state that made it is committed, so none is skipped.
    async fn send_frames(&self, reading: &mut Reading) {
        for (number, frame) in std::mem::take(&mut reading.connection.outbox) {
            if let Some(link) = &self.tether.link {
                link.input(Lane::Protocol, number, &frame).await;
            }
        }
    }

    async fn commit(&self, reading: &mut Reading, is_behind: bool) {
        reading.settle().await;
        self.send_frames(reading).await;
        let Reading { connection, lines, freed, committing } = reading;
        connection.check_file_requests().await;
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
        let checkpoint = serde_json::to_string(&Checkpoint { position, state: &connection.state });
        let reports = std::mem::take(&mut connection.reports);
        let output = Output { reports, checkpoint: checkpoint.ok().map(Arc::from), sync };
        if is_behind && !sync {
            *committing = Some(self.tether.sink.hand_over(output).await);
            // The session's task may be next on this very thread.
            tokio::task::yield_now().await;
        } else if self.tether.sink.emit(output).await
            && sync
            && self.tether.link.as_ref().is_some_and(|link| link.free(position.resume))
        {
            *freed = position.resume;
        }
    }
}

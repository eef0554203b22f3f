//! Feeds a connection from its keeper's spool, and commits what comes of it.

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    connection::{Connection, State},
    handshake::{Agreement, Phase, Setup},
    lines::{Line, Lines, Position},
};
use crate::{
    driver::{LostTurn, Sink},
    keeper::{Cause, Identity, Keeper, Lane, Link, Mark, Receipt, Record},
    model::{
        Code, Error, EventKind,
        report::{Output, Report},
    },
    os,
};

/// Spool is freed in steps of this size, each behind a synced commit.
const FREE_BYTES: u64 = 8 * 1024 * 1024;

#[derive(Default, Serialize, Deserialize)]
struct Checkpoint<S> {
    position: Position,
    state: S,
}

pub struct Pump {
    pub keeper: Keeper,
    pub identity: Identity,
    pub link: Option<Arc<Link>>,
    pub sink: Sink,
    pub agreement: watch::Sender<Agreement>,
}

struct Reading {
    connection: Connection,
    lines: Lines,
    freed: u64,
}

impl Pump {
    /// Reports `first`, then all that the run does, to its end.
    pub async fn run(
        mut self,
        checkpoint: Option<Arc<str>>,
        setup: Option<Setup>,
        lost: Option<LostTurn>,
        first: Option<Report>,
    ) {
        let checkpoint =
            checkpoint.map_or(Ok(Checkpoint::default()), |json| serde_json::from_str(&json));
        let (mut reading, trouble) = match checkpoint {
            Ok(Checkpoint::<State> { position, state }) => {
                self.agreement.send_replace(state.agreement.clone());
                let connection = Connection::new(state, setup, lost, os::now());
                let mut reading = Reading { connection, lines: Lines::from(position), freed: 0 };
                self.say(first).await;
                let trouble = self.read_to_end(&mut reading).await.err();
                (Some(reading), trouble)
            }
            Err(error) => (None, Some(error.into())),
        };
        if let Some(error) = trouble {
            let message =
                format!("the run's output cannot be read, so it is being closed: {error}");
            self.say([Report::Event(EventKind::notice("output_lost", message)), Report::Closing])
                .await;
            self.identity.keeper_exit().await;
        }
        let receipt = self.keeper.receipt();
        let state = reading.take().map(|reading| reading.connection.state).unwrap_or_default();
        let lost_bytes =
            receipt.as_ref().map(|receipt| receipt.lost_bytes).filter(|bytes| *bytes > 0);
        let loss = lost_bytes
            .map(|bytes| format!("the disk would not take the last {bytes} bytes of output"));
        let loss = loss.map(|message| Report::Event(EventKind::notice("output_lost", message)));
        let ended =
            Report::Ended { cause: cause_of(receipt, state.phase), stderr: state.stderr_tail };
        self.say(loss.into_iter().chain([ended])).await;
    }

    async fn say(&self, reports: impl IntoIterator<Item = Report>) {
        let reports: Vec<_> = reports.into_iter().collect();
        if !reports.is_empty() {
            self.sink.emit(Output { reports, ..Output::default() }).await;
        }
    }

    async fn read_to_end(&mut self, reading: &mut Reading) -> io::Result<()> {
        let mut spool = self.keeper.spool(reading.lines.position().resume)?;
        self.send_frames(reading).await;
        while let Some(link) = self.link.clone()
            && let Some(end) = link.spooled_past(spool.offset()).await
        {
            if !spool.read(Some(end), |span, record| self.on_record(reading, span, record))? {
                return Err(io::Error::other("the spool is damaged"));
            }
            self.commit(reading).await;
        }
        // The keeper has exited or cannot be reached. Either way the run is over.
        self.link = None;
        self.say([Report::Closing]).await;
        self.identity.keeper_exit().await;
        while spool.read(None, |span, record| self.on_record(reading, span, record))? {
            self.commit(reading).await;
        }
        reading.connection.on_line(Line::Whole(&reading.lines.take_unfinished()));
        reading.connection.replay = None;
        self.commit(reading).await;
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
                self.identity.agent = Some(agent);
                let identity = self.identity.to_json();
                connection.reports.push(Report::Started { pid: agent.pid, identity });
            }
            Record::Mark(Mark::Closing { cause }) => {
                // An agent that answers and then exits has answered.
                connection.state.cut_off = cause != Cause::AgentEnded;
                connection.reports.push(Report::Closing);
            }
            Record::Mark(Mark::Unknown) => {}
        }
    }

    /// The keeper has each frame before the state that made it is committed, so none is skipped.
    async fn send_frames(&self, reading: &mut Reading) {
        for (number, frame) in std::mem::take(&mut reading.connection.outbox) {
            if let Some(link) = &self.link {
                link.input(Lane::Protocol, number, &frame).await;
            }
        }
    }

    async fn commit(&self, reading: &mut Reading) {
        self.send_frames(reading).await;
        let Reading { connection, lines, freed } = reading;
        let position = lines.position();
        let sync = position.resume - *freed >= FREE_BYTES;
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
        if self.sink.emit(output).await
            && sync
            && self.link.as_ref().is_some_and(|link| link.free(position.resume))
        {
            *freed = position.resume;
        }
    }
}

fn cause_of(receipt: Option<Receipt>, phase: Phase) -> Error {
    let interrupted = |message: &str| Error::new(Code::Interrupted, message);
    let Some(receipt) = receipt else {
        return interrupted("the run was lost: its keeper was killed, or the machine restarted");
    };
    let when = if phase == Phase::Ready { "" } else { " before it was ready" };
    match (receipt.cause, receipt.start_error, receipt.exit_code, receipt.signal) {
        (_, Some(error), ..) => Error::new(Code::LaunchFailed, format!("could not start {error}")),
        (Cause::Requested, ..) => interrupted("the run was closed"),
        (Cause::Orphaned, ..) => {
            interrupted("the run was closed, since no daemon came back for it")
        }
        (Cause::AgentEnded, _, Some(code), _) => {
            Error::new(Code::AgentExited, format!("the agent exited with status {code}{when}"))
        }
        // SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside. Other signals are crashes.
        (Cause::AgentEnded, _, None, signal) => {
            let from_outside = matches!(signal, Some(1 | 2 | 9 | 15)) && phase == Phase::Ready;
            let code = if from_outside { Code::Interrupted } else { Code::AgentExited };
            Error::new(
                code,
                format!("the agent was killed by signal {}{when}", signal.unwrap_or(0)),
            )
        }
    }
}

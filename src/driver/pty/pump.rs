//! Feeds a screen from its keeper's spool, and says when the program is ready and a turn is over.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::{
    Setup, SharedTerminal,
    screen::{SavedScreen, Screen},
};
use crate::{
    driver::{
        offload::{self, Lendable},
        pump::{FREE_BYTES, PumpContext, encode_checkpoint},
    },
    keeper::{Cause, Mark, Receipt, Record, SpoolReader},
    model::{
        Code, Error, EventKind, Settings, TurnStatus,
        record::Outcome,
        report::{Output, Report},
    },
};

/// How long a screen is unchanged before its new lines go into the transcript. A spinner on a busy
/// machine stalls for a good part of this.
const STILL_AFTER: Duration = Duration::from_secs(1);
/// A program that has printed nothing yet gets this many times `quiet_after`.
const SILENT_START: u32 = 3;
/// A program that never falls quiet counts as ready after this long.
const READY_BY: Duration = Duration::from_secs(15);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    offset: u64,
    has_started: bool,
    has_printed: bool,
    is_ready: bool,
    turn: Option<u32>,
    /// The program has all of the turn's prompt.
    is_entered: bool,
    is_interrupted: bool,
    picture: Option<SavedScreen>,
}

pub struct Pump {
    context: PumpContext,
    pub live: Arc<SharedTerminal>,
    state: State,
    reports: Vec<Report>,
    began: Instant,
    last_heard: Instant,
    has_new_text: bool,
    /// The program has had answers, which the next host must not give again.
    has_answered: bool,
    freed: u64,
    /// Why the checkpoint is of no use. Reading from the start instead would repeat stored text.
    unreadable: Option<serde_json::Error>,
}

impl Pump {
    pub fn new(context: PumpContext, setup: Setup, checkpoint: Option<&str>) -> Self {
        let (mut state, unreadable) = match checkpoint.map(serde_json::from_str::<State>) {
            Some(Ok(state)) => (state, None),
            other => (State::default(), other.and_then(Result::err)),
        };
        let live = Arc::new(SharedTerminal::new(
            setup,
            Screen::new(state.picture.take()),
            context.link.clone(),
            state.has_started,
        ));
        let now = Instant::now();
        Self {
            context,
            live,
            state,
            reports: Vec::new(),
            began: now,
            last_heard: now,
            has_new_text: true,
            has_answered: false,
            freed: 0,
            unreadable,
        }
    }

    /// Reports `first`, then all that the run does, to its end.
    pub async fn run(self, first: Option<Report>) {
        let mut pump = Lendable::new(self);
        pump.context.report(first).await;
        if let Err(error) = Self::read_to_end(&mut pump).await {
            pump.context.close_unreadable(error).await;
        }
        pump.finish().await;
    }

    async fn finish(&mut self) {
        let receipt = self.context.receipt().await;
        self.report_new_text(true);
        let outcome = receipt.as_ref().and_then(outcome_of);
        let exited = outcome.is_some();
        if let Some(outcome) = outcome {
            self.explain_takeover(&outcome);
            self.end_turn(outcome);
        }
        self.commit().await;
        self.live.end(exited);
        self.context.report_end(receipt, self.state.is_ready, String::new()).await;
    }

    async fn read_to_end(pump: &mut Lendable<Self>) -> io::Result<()> {
        pump.unreadable.take().map_or(Ok(()), Err)?;
        let mut spool = pump.context.open_spool(pump.state.offset).await?;
        while let Some(link) = pump.context.link.clone() {
            let spooled = match pump.deadline() {
                Some(deadline) => timeout_at(deadline, link.spooled_past(spool.offset())).await,
                None => Ok(link.spooled_past(spool.offset()).await),
            };
            match spooled {
                Ok(None) => break,
                Ok(end) => {
                    let is_small = offload::is_small(&spool, end, 0);
                    let read = move |pump: &mut Self, spool: &mut _| pump.read_batch(spool, end);
                    if !pump.read(&mut spool, is_small, read).await? {
                        return Err(io::Error::other("the spool is damaged"));
                    }
                    pump.has_answered = pump.live.answer_questions().await;
                }
                Err(_) if pump.context.is_silent_after(spool.offset()).await => pump.on_silence(),
                Err(_) => {}
            }
            if pump.began.elapsed() >= READY_BY {
                pump.become_ready();
            }
            pump.commit().await;
        }
        pump.context.link = None;
        pump.context.report([Report::Closing]).await;
        pump.context.keeper_exit().await;
        while pump.read(&mut spool, false, |pump, spool| pump.read_batch(spool, None)).await? {
            pump.commit().await;
        }
        Ok(())
    }

    /// Applies the next records that end by `end`. Returns whether there were any.
    fn read_batch(&mut self, spool: &mut SpoolReader, end: Option<u64>) -> io::Result<bool> {
        // A terminal's records are short, and the screen takes a flood faster in long stretches.
        let mut output = Vec::new();
        let any = spool.read(end, |span, record| self.on_record(span.end, record, &mut output));
        self.live.write(&output);
        self.last_heard = Instant::now();
        self.report_new_text(false);
        any
    }

    /// Adds a record's bytes to `output`, which is written to the screen before a mark takes effect.
    fn on_record(&mut self, end: u64, record: Record<'_>, output: &mut Vec<u8>) {
        if matches!(record, Record::Mark(_)) {
            self.live.write(&std::mem::take(output));
        }
        self.state.offset = end;
        match record {
            Record::Stdout(bytes) | Record::Stderr(bytes) => {
                output.extend_from_slice(bytes);
                (self.state.has_printed, self.has_new_text) = (true, true);
            }
            Record::Mark(Mark::Started { agent }) => {
                self.context.identity.processes.agent = Some(agent);
                self.reports.push(Report::Started {
                    pid: agent.pid,
                    identity: self.context.identity.to_json(),
                });
                self.live.has_started.store(true, Relaxed);
                (self.state.has_started, self.state.is_entered) = (true, true);
            }
            Record::Mark(Mark::Prompted { turn }) => {
                (self.state.turn, self.state.is_entered, self.state.is_interrupted) =
                    (Some(turn), false, false);
            }
            Record::Mark(Mark::Entered) => self.state.is_entered = true,
            Record::Mark(Mark::Interrupted) => {
                self.state.is_interrupted = true;
                // It may never fall quiet, and is to live on all the same.
                if self.live.setup.pty.interactive {
                    self.end_turn(Outcome::plain(TurnStatus::Cancelled));
                }
            }
            Record::Mark(Mark::Resized { rows, cols }) => self.live.screen().resize(rows, cols),
            Record::Mark(Mark::Closing { .. }) => self.reports.push(Report::Closing),
            Record::Mark(Mark::Unknown) => {}
        }
    }

    /// When the silence will mean that the program is ready, or has answered.
    fn quiet_at(&self) -> Option<Instant> {
        let Setup { pty, deferred, takeover, .. } = &self.live.setup;
        let awaits_answer = pty.interactive && self.state.turn.is_some() && self.state.is_entered;
        match self.state.is_ready {
            false if *takeover || !deferred.is_empty() => Some(self.began),
            true if !awaits_answer => None,
            _ => self.last_heard.checked_add(
                pty.quiet_after.saturating_mul(if self.state.has_printed {
                    1
                } else {
                    SILENT_START
                }),
            ),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.quiet_at()
            .into_iter()
            .chain(self.has_new_text.then(|| self.last_heard + STILL_AFTER))
            .chain((!self.state.is_ready).then(|| self.began + READY_BY))
            .min()
    }

    fn on_silence(&mut self) {
        self.report_new_text(true);
        self.has_new_text = false;
        if self.quiet_at().is_some_and(|at| at <= Instant::now()) {
            self.end_turn(answered());
            self.become_ready();
        }
    }

    fn become_ready(&mut self) {
        if !std::mem::replace(&mut self.state.is_ready, true) {
            let Setup { pty, conversation, resumed, .. } = self.live.setup.clone();
            self.reports.push(Report::Ready {
                conversation,
                resumed,
                resumable: pty.resume.is_some(),
                current: Settings::default(),
            });
        }
    }

    fn end_turn(&mut self, mut outcome: Outcome) {
        if let Some(turn) = self.state.turn.take() {
            self.report_new_text(true);
            if self.state.is_interrupted {
                outcome = Outcome::plain(TurnStatus::Cancelled);
            }
            self.reports.push(Report::Answered { turn, outcome: Box::new(outcome) });
        }
    }

    /// An interface that fails at once is gone before anybody can look at it.
    fn explain_takeover(&mut self, outcome: &Outcome) {
        if let Some(error) = outcome.error.as_ref().filter(|_| self.live.setup.takeover) {
            let message = format!("{}: {}", error.message, self.live.screen().last_text());
            self.reports.push(Report::Event(EventKind::notice("takeover_failed", message)));
        }
    }

    fn report_new_text(&mut self, is_still: bool) {
        let text = self.live.screen().take_new_text(is_still);
        // What is said in a takeover joins the transcript from the agent's own record.
        if !text.is_empty() && !self.live.setup.takeover {
            self.reports.push(Report::Event(EventKind::Text { text }));
        }
    }

    async fn commit(&mut self) {
        let offset = self.state.offset;
        let sync = offset - self.freed >= FREE_BYTES;
        if !std::mem::take(&mut self.has_answered) && self.reports.is_empty() && !sync {
            return;
        }
        self.state.picture = Some(self.live.screen().save());
        let checkpoint = encode_checkpoint(&self.state);
        self.state.picture = None;
        let output = Output { reports: std::mem::take(&mut self.reports), checkpoint, sync };
        if self.context.sink.emit(output).await
            && sync
            && self.context.link.as_ref().is_some_and(|link| link.free(offset))
        {
            self.freed = offset;
        }
    }
}

fn answered() -> Outcome {
    Outcome { stop_reason: Some("end_turn".into()), ..Outcome::plain(TurnStatus::Completed) }
}

/// How the program's own exit ends a turn. One that was told to end gives no answer.
fn outcome_of(receipt: &Receipt) -> Option<Outcome> {
    Some(match receipt.exit_code.filter(|_| receipt.cause == Cause::AgentEnded)? {
        0 => answered(),
        status => Outcome::because(
            TurnStatus::Failed,
            Error::new(Code::AgentExited, format!("the program exited with status {status}")),
        ),
    })
}

//! Feeds a screen from its keeper's spool, and says when the program is ready and a turn is over.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::{
    Live, Setup,
    screen::{Picture, Screen},
};
use crate::{
    driver::keepers::{FREE_BYTES, Tether},
    keeper::{Cause, Mark, Receipt, Record},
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
    picture: Option<Picture>,
}

pub struct Pump {
    tether: Tether,
    pub live: Arc<Live>,
    state: State,
    reports: Vec<Report>,
    began: Instant,
    last_heard: Instant,
    is_untold: bool,
    /// The program has had answers, which the next host must not give again.
    has_answered: bool,
    freed: u64,
    /// Why the checkpoint is of no use. Reading from the start instead would repeat stored text.
    unreadable: Option<serde_json::Error>,
}

impl Pump {
    pub fn new(tether: Tether, setup: Setup, checkpoint: Option<&str>) -> Self {
        let (mut state, unreadable) = match checkpoint.map(serde_json::from_str::<State>) {
            Some(Ok(state)) => (state, None),
            other => (State::default(), other.and_then(Result::err)),
        };
        let live = Arc::new(Live::new(
            setup,
            Screen::new(state.picture.take()),
            tether.link.clone(),
            state.has_started,
        ));
        let now = Instant::now();
        Self {
            tether,
            live,
            state,
            reports: Vec::new(),
            began: now,
            last_heard: now,
            is_untold: true,
            has_answered: false,
            freed: 0,
            unreadable,
        }
    }

    /// Reports `first`, then all that the run does, to its end.
    pub async fn run(mut self, first: Option<Report>) {
        self.tether.say(first).await;
        if let Err(error) = self.read_to_end().await {
            self.tether.give_up(error).await;
        }
        let receipt = self.tether.keeper.receipt();
        self.tell(true);
        let outcome = receipt.as_ref().and_then(outcome_of);
        let exited = outcome.is_some();
        if let Some(outcome) = outcome {
            self.explain_takeover(&outcome);
            self.end_turn(outcome);
        }
        self.commit().await;
        self.live.end(exited);
        self.tether.report_end(receipt, self.state.is_ready, String::new()).await;
    }

    async fn read_to_end(&mut self) -> io::Result<()> {
        self.unreadable.take().map_or(Ok(()), Err)?;
        let mut spool = self.tether.keeper.spool(self.state.offset)?;
        while let Some(link) = self.tether.link.clone() {
            let spooled = match self.deadline() {
                Some(deadline) => timeout_at(deadline, link.spooled_past(spool.offset())).await,
                None => Ok(link.spooled_past(spool.offset()).await),
            };
            match spooled {
                Ok(None) => break,
                Ok(end) if !spool.read(end, |span, record| self.on_record(span.end, record))? => {
                    return Err(io::Error::other("the spool is damaged"));
                }
                Ok(_) => self.has_answered = self.live.answer_questions().await,
                Err(_) => self.on_silence(),
            }
            if self.began.elapsed() >= READY_BY {
                self.become_ready();
            }
            self.tell(false);
            self.commit().await;
        }
        self.tether.link = None;
        self.tether.say([Report::Closing]).await;
        self.tether.identity.keeper_exit().await;
        while spool.read(None, |span, record| self.on_record(span.end, record))? {
            self.tell(false);
            self.commit().await;
        }
        Ok(())
    }

    fn on_record(&mut self, end: u64, record: Record<'_>) {
        (self.state.offset, self.last_heard) = (end, Instant::now());
        match record {
            Record::Stdout(bytes) | Record::Stderr(bytes) => {
                self.live.write(bytes);
                (self.state.has_printed, self.is_untold) = (true, true);
            }
            Record::Mark(Mark::Started { agent }) => {
                self.tether.identity.agent = Some(agent);
                self.reports.push(Report::Started {
                    pid: agent.pid,
                    identity: self.tether.identity.to_json(),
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
            .chain(self.is_untold.then(|| self.last_heard + STILL_AFTER))
            .chain((!self.state.is_ready).then(|| self.began + READY_BY))
            .min()
    }

    fn on_silence(&mut self) {
        self.tell(true);
        self.is_untold = false;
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
            self.tell(true);
            if self.state.is_interrupted {
                outcome = Outcome::plain(TurnStatus::Cancelled);
            }
            self.reports.push(Report::Answered { turn, outcome: Box::new(outcome) });
        }
    }

    /// An interface that fails at once is gone before anybody can look at it.
    fn explain_takeover(&mut self, outcome: &Outcome) {
        if let Some(error) = outcome.error.as_ref().filter(|_| self.live.setup.takeover) {
            let message = format!("{}: {}", error.message, self.live.screen().last_words());
            self.reports.push(Report::Event(EventKind::notice("takeover_failed", message)));
        }
    }

    fn tell(&mut self, is_still: bool) {
        let text = self.live.screen().tell(is_still);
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
        self.state.picture = Some(self.live.screen().picture());
        let checkpoint = serde_json::to_string(&self.state).ok().map(Arc::from);
        self.state.picture = None;
        let output = Output { reports: std::mem::take(&mut self.reports), checkpoint, sync };
        if self.tether.sink.emit(output).await
            && sync
            && self.tether.link.as_ref().is_some_and(|link| link.free(offset))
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

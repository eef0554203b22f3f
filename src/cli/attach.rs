//! Following one turn to its end: its output, its approvals, and Ctrl-C.

use std::time::Duration;

use futures_util::future::OptionFuture;
use reqwest::Method;
use serde_json::json;

use super::{
    ask::{self, Asker, Said},
    client::{Call, Client},
    exit::{self, Exit, Outcome},
    interrupts::Interrupts,
    stream::{EventStream, Received},
    view::{self, Output, Spinner, Transcript},
    waits::Reasons,
};
use crate::model::{Code, Error, EventKind, Result, Session, SessionStatus, Turn, TurnStatus};

const SPINNER_FRAME: Duration = Duration::from_millis(100);
pub const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(2);

/// The error for a queue that will not move until a person acts.
pub fn blocked(session: &Session) -> Option<Error> {
    let blocked = session.blocked.as_ref();
    let blocked = blocked.filter(|blocked| {
        blocked.until.is_none()
            && !matches!(
                blocked.code,
                Code::RuntimeCleanupPending | Code::NeedsUnmet | Code::TakenOver
            )
    })?;
    let error = Error::new(Code::NeedsPerson, format!("`{}`: {}", session.name, blocked.message));
    Some(Error { hint: blocked.hint.clone(), ..error })
}

struct Attached<'a> {
    client: &'a Client,
    out: &'a Output,
    /// As last read. What waits for a person is kept up with the events.
    session: Session,
    turn: u32,
    cursor: u64,
    has_started: bool,
    is_cancelling: bool,
    /// The session may have changed in a way that matters here.
    is_stale: bool,
    /// The turn has ended, and its checkpoint is still to come.
    is_unsaved: bool,
    /// What came with the turn's end.
    after_end: Vec<Received>,
    /// The end of the last other turn, which this one's prompt may have been steered into.
    other_end: Option<Received>,
    transcript: Transcript,
    spinner: Spinner,
    asker: Asker,
    /// Why the turn has not started. None once it has.
    reasons: Option<Reasons>,
    /// It follows the session's goal, and so every turn until that ends.
    has_goal: bool,
}

pub async fn follow(
    client: &Client,
    out: &Output,
    session: Session,
    turn: &Turn,
    interrupts: Interrupts,
) -> Outcome {
    attend(client, out, session, (turn, false), interrupts).await
}

/// As [`follow`], and on to the end of the goal that the turn begins or joins.
pub async fn follow_with_goal(
    client: &Client,
    out: &Output,
    session: Session,
    turn: &Turn,
    interrupts: Interrupts,
) -> Outcome {
    let has_goal = session.goal.as_ref().is_some_and(|goal| {
        goal.is_running()
            || goal.first_turn == turn.number
            || (!goal.dismissed && goal.first_turn < turn.number)
    });
    attend(client, out, session, (turn, has_goal), interrupts).await
}

async fn attend(
    client: &Client,
    out: &Output,
    session: Session,
    (turn, has_goal): (&Turn, bool),
    mut interrupts: Interrupts,
) -> Outcome {
    let mut events = EventStream::open_with(client, &session.id, turn.after_seq, !out.json);
    let mut attached = Attached {
        client,
        out,
        turn: turn.number,
        cursor: turn.after_seq,
        has_started: has_goal,
        has_goal,
        is_cancelling: false,
        is_stale: false,
        is_unsaved: false,
        after_end: Vec::new(),
        other_end: None,
        transcript: Transcript::live(out),
        spinner: Spinner::new(out),
        asker: Asker::default(),
        reasons: (!out.json).then(|| Reasons::of_session(client, session.id.as_str())),
        session,
    };
    let mut frames = tokio::time::interval(SPINNER_FRAME);
    frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            batch = events.next() => {
                if let Some(outcome) = attached.on_events(batch?).await.transpose() {
                    attached.await_checkpoint(&mut events).await?;
                    return outcome;
                }
            }
            said = attached.asker.said(out) => attached.on_said(said).await?,
            Some(reason) = OptionFuture::from(attached.reasons.as_mut().map(Reasons::next)) => {
                attached.spinner.clear();
                attached.transcript.remark(&reason)?;
            }
            () = interrupts.next() => attached.on_interrupt().await?,
            _ = frames.tick(), if attached.spinner.is_enabled() => attached.spin(),
        }
    }
}

fn ends_goal(code: &str) -> bool {
    matches!(code, "goal_met" | "goal_exhausted" | "goal_stuck" | "goal_cancelled")
}

/// Whether the event ends a turn whose prompt another turn may answer.
pub fn may_go_on(event: &EventKind) -> bool {
    let EventKind::TurnEnded { stop_reason, error, .. } = event else { return false };
    stop_reason.as_deref() == Some(Turn::STEERED)
        || error.as_ref().is_some_and(|error| error.code == Code::PolicyChanged)
}

/// Waits for [`Session::answering_turn`] to be known.
pub async fn answering_turn(client: &Client, session: &mut Session, turn: u32) -> Result<u32> {
    loop {
        if let Some(number) = session.answering_turn(turn) {
            return Ok(number);
        }
        // A stop ends the wait with no event.
        let mut events = EventStream::open(client, &session.id, session.last_seq);
        tokio::time::timeout(Duration::from_secs(1), events.next()).await.ok().transpose()?;
        *session = client.session(session.id.as_str()).await?;
    }
}

impl Attached<'_> {
    async fn on_events(&mut self, batch: Vec<Received>) -> Result<Option<u8>, Exit> {
        self.spinner.clear();
        let mut batch = batch.into_iter();
        while let Some(received) = batch.next() {
            if self.has_goal {
                match self.on_goal_event(received).await? {
                    Some(status) => return Ok(Some(status)),
                    None => continue,
                }
            }
            let Some(received) = self.follow_prompt(received).await? else { continue };
            if let Some(outcome) = self.on_event(received).transpose() {
                self.after_end = batch.collect();
                return outcome.map(Some);
            }
        }
        if std::mem::take(&mut self.is_stale) {
            match self.client.summary(self.session.id.as_str()).await {
                Ok(session) => self.session = session,
                // A stopping daemon still sends the turn's end.
                Err(error) if error.code == Code::DaemonUnavailable => {
                    self.session.pending.clear();
                    self.session.questions.clear();
                }
                Err(error) => return Err(error.into()),
            }
        }
        // What the session says is acted on only once all that came before has been shown.
        if self.cursor < self.session.last_seq || self.is_cancelling {
            return Ok(None);
        }
        match (self.has_started, ask::needs_person(&self.session, Asker::can_ask(self.out))) {
            (false, _) => blocked(&self.session).map_or(Ok(None), |error| Err(error.into())),
            (true, Some(unasked)) if !self.asker.is_asking() => {
                self.transcript.end_line()?;
                if !Asker::can_ask(self.out) {
                    return Err(unasked.into());
                }
                self.transcript.asked_about =
                    self.session.pending.first().map(|it| it.tool.id.clone());
                self.asker.ask(&self.session, self.out);
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    async fn on_goal_event(&mut self, received: Received) -> Result<Option<u8>, Exit> {
        let event = &received.event;
        self.cursor = self.cursor.max(event.seq);
        self.asker.on_event(&event.kind, &mut self.session, self.out);
        self.is_stale |= ask::concerns_person(&event.kind);
        match &event.kind {
            // What matters of a check's output is in the next prompt, or in the goal's error.
            EventKind::Script { .. } if event.turn.is_none() && !self.out.json => {}
            EventKind::Prompt { text, .. } if event.turn > Some(self.turn) && !self.out.json => {
                self.transcript.end_line()?;
                self.out.aside(&(self.out.aside_palette.dim(&view::plain(text)) + "\n"));
            }
            _ => self.show(&received)?,
        }
        if !matches!(&event.kind, EventKind::Notice { code, .. } if ends_goal(code)) {
            return Ok(None);
        }
        // It may have been resumed since.
        let session = self.client.summary(self.session.id.as_str()).await?;
        let Some(goal) = session.goal.as_ref().filter(|goal| !goal.is_running()) else {
            return Ok(None);
        };
        self.transcript.finish()?;
        exit::of_goal(&session.name, goal).map(Some)
    }

    /// A prompt may be answered in another turn than its own, which is then followed. Returns the
    /// event to handle in this one's place.
    async fn follow_prompt(&mut self, received: Received) -> Result<Option<Received>, Exit> {
        if received.event.turn != Some(self.turn) || !may_go_on(&received.event.kind) {
            return Ok(Some(received));
        }
        let mut session = self.client.session(self.session.id.as_str()).await?;
        let next = answering_turn(self.client, &mut session, self.turn).await?;
        if next == self.turn {
            return Ok(Some(received));
        }
        self.show(&received)?;
        (self.cursor, self.turn) = (received.event.seq, next);
        (self.has_started, self.reasons, self.is_stale) = (true, None, true);
        Ok(self.other_end.take().filter(|end| end.event.turn == Some(self.turn)))
    }

    fn show(&mut self, Received { event, json }: &Received) -> std::io::Result<()> {
        if self.out.json { self.out.line(json) } else { self.transcript.show(event) }
    }

    fn on_event(&mut self, received: Received) -> Result<Option<u8>, Exit> {
        let event = &received.event;
        self.cursor = self.cursor.max(event.seq);
        let is_ours = event.turn == Some(self.turn);
        self.asker.on_event(&event.kind, &mut self.session, self.out);
        match &event.kind {
            EventKind::TurnStarted if is_ours => (self.has_started, self.reasons) = (true, None),
            EventKind::ApprovalRequested(_) | EventKind::QuestionAsked(_) => self.is_stale = true,
            EventKind::TurnEnded { .. } if !is_ours => {
                (self.is_stale, self.other_end) = (true, Some(received));
                return Ok(None);
            }
            EventKind::Notice { code, .. } if code == "run_quarantined" => self.is_stale = true,
            _ => {}
        }
        if !is_ours {
            return Ok(None);
        }
        self.show(&received)?;
        let EventKind::TurnEnded { status, error, .. } = received.event.kind else {
            return Ok(None);
        };
        self.is_unsaved = self.has_started && !self.session.workspace.repos.is_empty();
        let exit_status = exit::of_turn(status, error.as_ref());
        match error.filter(|_| status != TurnStatus::Completed) {
            Some(error) => {
                Err(Exit { status: exit_status, error: Some(Box::new(self.with_next_step(error))) })
            }
            None => Ok(Some(exit_status)),
        }
    }

    /// So that the next command finds the turn's commit. A slow hook is not waited for.
    async fn await_checkpoint(&mut self, events: &mut EventStream) -> std::io::Result<()> {
        let deadline = tokio::time::Instant::now() + CHECKPOINT_TIMEOUT;
        let mut batch = std::mem::take(&mut self.after_end);
        while self.is_unsaved {
            let goes_on = |received: &Received| matches!(&received.event.kind, EventKind::Notice { code, .. } if code == "began_by_itself");
            if batch.iter().any(goes_on) {
                let name = &self.session.name;
                self.out.note(&format!(
                    "the agent goes on by itself, as `hostler logs {name} -f` shows"
                ));
            }
            for Received { event, .. } in
                batch.iter().filter(|received| received.event.turn == Some(self.turn))
            {
                self.is_unsaved &= !matches!(event.kind, EventKind::Checkpoint { .. });
                if !self.out.json {
                    self.transcript.show(event)?;
                }
            }
            if self.is_unsaved {
                let Ok(Ok(next)) = tokio::time::timeout_at(deadline, events.next()).await else {
                    break;
                };
                batch = next;
            }
        }
        Ok(())
    }

    fn with_next_step(&self, mut error: Error) -> Error {
        let name = &self.session.name;
        error.hint.get_or_insert_with(|| match error.resets_at {
            Some(at) => format!("`hostler retry {name} --at {at}` carries on after the reset"),
            None if error.code == Code::TimedOut => {
                format!("`hostler send {name} PROMPT` carries on")
            }
            None => format!(
                "`hostler retry {name}` tries again, and `hostler send {name} PROMPT` moves on"
            ),
        });
        error
    }

    async fn on_said(&mut self, said: Option<Said>) -> Result<()> {
        match said {
            Some(said) => said.send(self.client, &mut self.session).await,
            None => ask::needs_person(&self.session, false).map_or(Ok(()), Err),
        }
    }

    async fn on_interrupt(&mut self) -> Result<(), Exit> {
        self.spinner.clear();
        self.asker.stop();
        if std::mem::replace(&mut self.is_cancelling, true) {
            return Err(Exit { status: exit::CANCELLED, error: None });
        }
        if !self.out.json {
            let what = if self.has_goal { "goal" } else { "turn" };
            self.transcript
                .remark(&format!("cancelling the {what}; Ctrl-C again leaves without waiting"))?;
        }
        let cancel = Call::on(Method::POST, self.session.id.as_str(), &["cancel"])
            .body(json!({"turn": Some(self.turn).filter(|_| !self.has_goal)}));
        self.client.call::<Session>(cancel.repeatable()).await?;
        Ok(())
    }

    fn spin(&mut self) {
        if self.asker.is_asking() || !self.transcript.is_at_line_start() {
            return;
        }
        let is_behind = self.session.queued > 0
            && matches!(self.session.status, SessionStatus::Running | SessionStatus::Waiting);
        let reason = self.reasons.as_ref().and_then(Reasons::current);
        let doing = match (self.has_started, is_behind) {
            _ if self.is_cancelling => "cancelling".to_owned(),
            _ if reason.is_some() => reason.unwrap_or_default(),
            (true, _) => self.transcript.running_tool().unwrap_or("working").to_owned(),
            (false, _) if !self.session.needs.is_empty() => {
                "waiting for other sessions to be merged".to_owned()
            }
            (false, false) => format!("starting {}", self.session.agent),
            (false, _) if self.session.status == SessionStatus::Waiting => {
                "queued behind a turn that waits for a person".to_owned()
            }
            (false, true) => "queued behind another turn".to_owned(),
        };
        self.spinner.draw(&doing);
    }
}

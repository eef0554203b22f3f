//! Watching an operation until it ends.

use std::{collections::HashSet, time::Duration};

use serde_json::Value;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use crate::{
    cli::{
        ask::Asker,
        attach,
        client::{Call, Client},
        exit::{self, Exit},
        interrupts::Interrupts,
        operation,
        stream::EventStream,
        view::{Output, Transcript},
    },
    model::{
        Event, EventKind, Operation, OperationId, OperationKind, Result, Session, SessionId, Turn,
        head,
    },
};

/// Well under the time for which a restarted daemon waits for a merge's client.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const LONG_POLL_SECONDS: u64 = 50;
/// How much of a check's output is shown as it comes. If it fails, the error has its end.
const LINES_SHOWN: usize = 12;
const BYTES_SHOWN: usize = 2048;
/// The codes of the notices that say what the command's own result says.
const RESULTS: [&str; 3] = ["merged", "synced", "pull_request"];

/// A request that starts an operation. It has a key, so a repeat joins that operation.
#[derive(Clone)]
pub struct Start {
    kind: OperationKind,
    call: Call,
}

impl Start {
    pub fn new(kind: OperationKind, call: Call, body: Value) -> Self {
        Self { kind, call: call.body(body).repeatable() }
    }

    async fn send(&self, client: &Client) -> Result<Operation> {
        client.call(self.call.clone()).await
    }

    /// Prints the operation's id. It returns the operation only if that was refused at once.
    pub async fn detached(&self, out: &Output, client: &Client) -> Result<Option<Operation>, Exit> {
        let started = self.send(client).await?;
        if started.error.is_some() && started.ended_at.is_some() {
            return Ok(Some(started));
        }
        out.result(&started, |started| started.id.to_string())?;
        out.note(&format!("`hostler ops wait {}` follows it", started.id));
        Ok(None)
    }

    /// The daemon's answer, and whether an interrupt came before it.
    pub async fn attached(
        &self,
        client: &Client,
        interrupts: &mut Interrupts,
    ) -> Result<(Result<Operation>, bool)> {
        let mut starting = std::pin::pin!(self.send(client));
        tokio::select! {
            started = &mut starting => Ok((started, false)),
            // It may be on record already, and only the answer tells its id.
            () = interrupts.next() => tokio::select! {
                started = starting => Ok((started, true)),
                () = interrupts.next() => Err(operation::left_running(self.kind)),
            },
        }
    }
}

/// Shows an operation's activity, and the output of a merge's checks, on stderr.
///
/// It reads in tasks of its own, so that it still rejoins a restarted daemon and still learns how
/// the operation ended while a fix is being followed.
pub struct Watcher<'a> {
    out: &'a Output,
    client: &'a Client,
    id: OperationId,
    sessions: &'a [Session],
    kind: OperationKind,
    pub follows_fixes: bool,
    pub is_verbose: bool,
    /// Set for `merge --together`, where one check covers a group of sessions.
    pub checks_groups: bool,
    is_cancelling: bool,
    transcript: Transcript,
    /// The session whose check is printing.
    checking: Option<SessionId>,
    /// What that check has shown; none once the rest is held back.
    shown: Option<String>,
    /// The notices that have been shown.
    warned: Vec<String>,
    events: mpsc::Receiver<Event>,
    activity: watch::Receiver<Option<String>>,
    /// Each of these returns the operation once it has ended.
    endings: JoinSet<Result<Operation>>,
    _readers: JoinSet<()>,
}

impl<'a> Watcher<'a> {
    /// `request` is what started the operation, if this command did.
    pub fn new(
        out: &'a Output,
        client: &'a Client,
        operation: &Operation,
        sessions: &'a [Session],
        request: Option<Start>,
    ) -> Self {
        let (mut readers, mut endings) = (JoinSet::new(), JoinSet::new());
        let ((event_sender, events), (sender, activity)) =
            (mpsc::channel(64), watch::channel(None));
        // A session may be named twice, and its output is shown once.
        let mut followed = HashSet::new();
        for session in sessions.iter().filter(|it| !out.json && followed.insert(&it.id)) {
            let stream = EventStream::open(client, &session.id, session.last_seq);
            readers.spawn_local(forward(stream, event_sender.clone()));
        }
        let id = operation.id.clone();
        readers.spawn_local(poll_activity(*out, client.clone(), id.clone(), request, sender));
        endings.spawn_local(await_end(client.clone(), operation.clone()));
        Self {
            out,
            client,
            id,
            sessions,
            kind: operation.kind,
            follows_fixes: false,
            is_verbose: false,
            checks_groups: false,
            shown: None,
            warned: Vec::new(),
            is_cancelling: false,
            transcript: Transcript::live(out),
            checking: None,
            events,
            activity,
            endings,
            _readers: readers,
        }
    }

    pub async fn until_ended(&mut self) -> Result<Operation, Exit> {
        loop {
            if let Some(ended) = self.until_ended_or(std::future::pending()).await? {
                return Ok(ended);
            }
        }
    }

    /// The first interrupt cancels the operation, and the second leaves it.
    pub async fn until_ended_or_left(
        &mut self,
        interrupts: &mut Interrupts,
    ) -> Result<Operation, Exit> {
        loop {
            match self.until_ended_or(interrupts.next()).await? {
                Some(ended) => return Ok(ended),
                None if self.is_cancelling => {
                    self.transcript.end_line()?;
                    return Err(operation::left_running(self.kind).into());
                }
                None => self.cancel()?,
            }
        }
    }

    /// None if `interrupt` comes first.
    async fn until_ended_or(
        &mut self,
        interrupt: impl Future<Output = ()>,
    ) -> Result<Option<Operation>, Exit> {
        let mut interrupt = std::pin::pin!(interrupt);
        loop {
            tokio::select! {
                biased;
                () = &mut interrupt => return Ok(None),
                Some(event) = self.events.recv() => self.on_event(&event).await?,
                Some(Ok(ended)) = self.endings.join_next() => {
                    self.transcript.finish()?;
                    let ended = ended?;
                    // The end can overtake the events.
                    let warnings = ended.merged.iter().flat_map(|result| &result.warnings);
                    let warnings = warnings.chain(ended.synced.iter().flat_map(|it| &it.warnings));
                    warnings.for_each(|warning| self.warn_once(warning));
                    return Ok(Some(ended));
                }
                Ok(()) = self.activity.changed() => {
                    let activity = self.activity.borrow().clone();
                    activity.map_or(Ok(()), |activity| self.remark(&activity))?;
                }
            }
        }
    }

    fn remark(&mut self, text: &str) -> std::io::Result<()> {
        if self.out.json { Ok(()) } else { self.transcript.remark(text) }
    }

    fn warn_once(&mut self, warning: &str) {
        if !self.out.json && self.warned.iter().all(|shown| shown != warning) {
            self.out.warn(warning);
            self.warned.push(warning.to_owned());
        }
    }

    pub fn cancel(&mut self) -> std::io::Result<()> {
        self.is_cancelling = true;
        let (client, id) = (self.client.clone(), self.id.clone());
        self.endings.spawn_local(async move { operation::cancel(&client, &id).await });
        self.remark(&operation::cancelling(self.kind))
    }

    async fn on_event(&mut self, event: &Event) -> Result<(), Exit> {
        match &event.kind {
            EventKind::Notice { code, message }
                if event.turn.is_none() && !RESULTS.contains(&code.as_str()) =>
            {
                self.transcript.end_line()?;
                self.warn_once(message);
                Ok(())
            }
            EventKind::Script { script, .. } if script == "push" => {
                Ok(self.transcript.show(event)?)
            }
            EventKind::Script { script, text } if event.turn.is_none() => {
                if self.checking.replace(event.session.clone()).as_ref() != Some(&event.session) {
                    let session = self.sessions.iter().find(|session| session.id == event.session);
                    let name = session.map_or("", |session| &session.name);
                    let group = if self.checks_groups { "the group that ends with " } else { "" };
                    self.transcript.remark(&format!("checking {group}{name}"))?;
                    self.shown = Some(String::new());
                }
                let Some(shown) = &mut self.shown else { return Ok(()) };
                let room = LINES_SHOWN.saturating_sub(shown.matches('\n').count());
                let start: String = head(text, BYTES_SHOWN - shown.len())
                    .split_inclusive('\n')
                    .take(room)
                    .collect();
                if self.is_verbose {
                    return Ok(self.transcript.show(event)?);
                }
                shown.push_str(&start);
                let is_cut = start.len() < text.len();
                let kind = EventKind::Script { script: script.clone(), text: start };
                self.transcript.show(&Event { kind, ..event.clone() })?;
                if is_cut {
                    self.shown = None;
                    self.transcript.remark("more output is not shown; --verbose shows it")?;
                }
                Ok(())
            }
            EventKind::TurnQueued if self.follows_fixes && !self.is_cancelling => {
                self.transcript.end_line()?;
                self.checking = None;
                self.follow_fix(event).await
            }
            _ => Ok(()),
        }
    }

    /// Its reply is no part of the command's output, so it is followed only where a person may have
    /// to answer an approval.
    async fn await_description(&self, session: Session, turn: &Turn) -> Result<(), Exit> {
        if Asker::can_ask(self.out) && self.out.is_terminal {
            attach::follow(self.client, self.out, session, turn, Interrupts::catch()?).await.ok();
        }
        Ok(())
    }

    /// However the fix ends, the merge's own result says so.
    async fn follow_fix(&self, queued: &Event) -> Result<(), Exit> {
        let session = self.client.session(queued.session.as_str()).await?;
        let turn = session.turns.iter().flatten().find(|turn| Some(turn.number) == queued.turn);
        // A person or the agent may begin another turn. Only the operation's own have its id in their keys.
        let is_the_fix =
            |turn: &&Turn| turn.key.as_ref().is_some_and(|key| key.contains(self.id.as_str()));
        let Some(turn) = turn.filter(is_the_fix).cloned() else { return Ok(()) };
        let describes = turn.key.as_ref().is_some_and(|key| key.contains("describe"));
        self.out.note(&format!(
            "asking {} to {}",
            session.name,
            if describes { "describe its work" } else { "fix it" }
        ));
        if describes {
            return self.await_description(session, &turn).await;
        }
        let ending =
            attach::follow(self.client, self.out, session, &turn, Interrupts::catch()?).await;
        // Into a pipe, the reply ends as the agent ended it, and the results follow.
        if !self.out.is_terminal {
            self.out.line("")?;
        }
        match ending {
            // A second Ctrl-C. The first has cancelled the turn, which ends the merge.
            Err(Exit { status: exit::CANCELLED, error: None }) => {
                Err(operation::left_running(self.kind).into())
            }
            _ => Ok(()),
        }
    }
}

/// If the stream fails, so does the wait for the operation's end, which reports it.
async fn forward(mut stream: EventStream, events: mpsc::Sender<Event>) {
    while let Ok(batch) = stream.next().await {
        for received in batch {
            if events.send(received.event).await.is_err() {
                return;
            }
        }
    }
}

/// A merge that is refused at once has ended in the answer to its start, and has no record to read.
pub async fn await_end(client: Client, mut operation: Operation) -> Result<Operation> {
    while operation.ended_at.is_none() {
        let call = operation::get(operation.id.as_str()).query("wait", Some(LONG_POLL_SECONDS));
        operation = client.call(call).await?;
    }
    Ok(operation)
}

/// Also repeats `request` to each new daemon, because the environment in it is never stored.
async fn poll_activity(
    out: Output,
    client: Client,
    id: OperationId,
    request: Option<Start>,
    activity: watch::Sender<Option<String>>,
) {
    let daemon_pid = || client.daemon().map(|daemon| daemon.pid);
    let mut joined = daemon_pid();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        // A failure that lasts is reported by the wait for the operation's end.
        let Ok(operation) = client.call::<Operation>(operation::get(id.as_str())).await else {
            continue;
        };
        if std::mem::replace(&mut joined, daemon_pid()) != joined
            && operation.ended_at.is_none()
            && let Some(request) = &request
            && let Err(error) = request.send(&client).await
        {
            out.warn(&format!("it goes on without this command's environment: {error}"));
        }
        let reason = operation::reason(&operation);
        activity.send_if_modified(|shown| std::mem::replace(shown, reason) != *shown);
    }
}

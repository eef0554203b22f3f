//! `merge`, and watching an operation until it ends.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::land::trust_project;
use crate::{
    cli::{
        Shell, args,
        ask::Asker,
        attach,
        client::{Call, Client},
        exit::{self, DONE, Exit, Outcome},
        interrupts::Interrupts,
        operation,
        stream::EventStream,
        view::{Output, Palette, Table, Transcript, one_line},
    },
    model::{
        Code, Error, Event, EventKind, MergeStatus, Merged, Operation, OperationId, OperationKind,
        Result, Session, SessionId, Strategy, head,
    },
    os,
};

/// Well under the time for which a restarted daemon waits for a merge's client.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const LONG_POLL_SECONDS: u64 = 50;

pub async fn run(shell: &Shell, merge: args::Merge) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    let mut sessions = Vec::new();
    for name in &merge.sessions {
        let session = client.summary(name).await?;
        if let Some(project) = session.placement.project.as_ref().filter(|_| merge.trust) {
            trust_project(&client, project.to_string_lossy().into_owned()).await?;
        }
        sessions.push(session);
    }
    let shorthand = [(merge.rebase, Strategy::Rebase), (merge.merge_commit, Strategy::Merge)];
    let strategy = shorthand.into_iter().find(|flag| flag.0).map(|flag| flag.1).or(merge.strategy);
    let request = json!({
        "sessions": sessions.iter().map(|session| &session.id).collect::<Vec<_>>(),
        "into": merge.into,
        "message": merge.message,
        "strategy": strategy.unwrap_or_default(),
        "dry_run": merge.dry_run,
        "fix": merge.fix,
        "attended": !merge.detach && Asker::can_ask(out),
        "key": os::random_hex(12)?,
        "environment": client.environment(),
    });
    if merge.detach {
        let started = start(&client, &request).await?;
        if started.error.is_some() && started.ended_at.is_some() {
            out.result(&started, |refused| describe(&refused.merged, out.palette))?;
            return exit_status(started);
        }
        out.result(&started, |started| started.id.to_string())?;
        out.note(&format!("`hostler ops wait {}` follows the merge", started.id));
        return Ok(DONE);
    }

    let mut interrupts = Interrupts::catch()?;
    let mut starting = std::pin::pin!(start(&client, &request));
    let (started, is_interrupted) = tokio::select! {
        started = &mut starting => (started, false),
        // The merge may be on record already, and only the answer tells its id.
        () = interrupts.next() => tokio::select! {
            started = starting => (started, true),
            () = interrupts.next() => return Err(operation::left_running(OperationKind::Merge).into()),
        },
    };
    let started = match started {
        Err(error) if error.code == Code::NotFound && !is_interrupted => {
            return merge_without_operation(out, &client, request.clone(), interrupts).await;
        }
        started => started?,
    };
    let mut watcher = Watcher::new(out, &client, &started, &sessions, Some(request.clone()));
    watcher.follows_fixes = merge.fix;
    if is_interrupted {
        watcher.cancel()?;
    }
    let ended = loop {
        match watcher.until_ended_or(interrupts.next()).await? {
            Some(ended) => break ended,
            None if watcher.is_cancelling => {
                watcher.transcript.end_line()?;
                return Err(operation::left_running(OperationKind::Merge).into());
            }
            None => watcher.cancel()?,
        }
    };
    out.result(&ended.merged, |results| describe(results, out.palette))?;
    exit_status(ended)
}

async fn start(client: &Client, request: &Value) -> Result<Operation> {
    let call = Call::new(Method::POST, &["merges", "start"]).body(request.clone());
    client.call(call.repeatable()).await
}

/// For a daemon of version 0.1, which has only the route that blocks, and takes no key.
async fn merge_without_operation(
    out: &Output,
    client: &Client,
    mut request: Value,
    mut interrupts: Interrupts,
) -> Outcome {
    if let Some(fields) = request.as_object_mut() {
        fields.remove("key");
    }
    let results: Vec<Merged> = tokio::select! {
        results = client.call(Call::new(Method::POST, &["merges"]).body(request)) => results?,
        () = interrupts.next() => {
            let left = Error::new(Code::Cancelled, "the merge goes on in the daemon");
            return Err(left.with_hint("`hostler cancel SESSION` ends its check").into());
        }
    };
    out.result(&results, |results| describe(results, out.palette))?;
    results.into_iter().find_map(|result| result.error).map_or(Ok(DONE), |error| Err(error.into()))
}

pub fn exit_status(ended: Operation) -> Outcome {
    let error = ended.merged.into_iter().find_map(|result| result.error).or(ended.error);
    error.map_or(Ok(DONE), |error| Err(operation::explain_cancel(ended.kind, error).into()))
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
    follows_fixes: bool,
    is_cancelling: bool,
    transcript: Transcript,
    /// The session whose check is printing.
    checking: Option<SessionId>,
    events: mpsc::Receiver<Event>,
    activity: watch::Receiver<Option<String>>,
    /// Each of these returns the operation once it has ended.
    endings: JoinSet<Result<Operation>>,
    _readers: JoinSet<()>,
}

impl<'a> Watcher<'a> {
    /// `request` is what started the merge, if this command did.
    pub fn new(
        out: &'a Output,
        client: &'a Client,
        operation: &Operation,
        sessions: &'a [Session],
        request: Option<Value>,
    ) -> Self {
        let (mut readers, mut endings) = (JoinSet::new(), JoinSet::new());
        let ((event_sender, events), (sender, activity)) =
            (mpsc::channel(64), watch::channel(None));
        for session in sessions.iter().filter(|_| !out.json) {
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
            follows_fixes: false,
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
                    return Ok(Some(ended?));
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

    fn cancel(&mut self) -> std::io::Result<()> {
        self.is_cancelling = true;
        let (client, id) = (self.client.clone(), self.id.clone());
        self.endings.spawn_local(async move { operation::cancel(&client, &id).await });
        self.remark(&operation::cancelling(OperationKind::Merge))
    }

    async fn on_event(&mut self, event: &Event) -> Result<(), Exit> {
        match &event.kind {
            EventKind::Script { .. } if event.turn.is_none() => {
                if self.checking.replace(event.session.clone()).as_ref() != Some(&event.session) {
                    let session = self.sessions.iter().find(|session| session.id == event.session);
                    let name = session.map_or("", |session| &session.name);
                    self.transcript.remark(&format!("checking {name}"))?;
                }
                Ok(self.transcript.show(event)?)
            }
            EventKind::TurnQueued if self.follows_fixes && !self.is_cancelling => {
                self.transcript.end_line()?;
                self.checking = None;
                self.follow_fix(event).await
            }
            _ => Ok(()),
        }
    }

    /// However the fix ends, the merge's own result says so.
    async fn follow_fix(&self, queued: &Event) -> Result<(), Exit> {
        let session = self.client.session(queued.session.as_str()).await?;
        let turn = session.turns.iter().flatten().find(|turn| Some(turn.number) == queued.turn);
        let Some(turn) = turn.cloned() else { return Ok(()) };
        self.out.note(&format!("asking {} to fix it", session.name));
        let ending =
            attach::follow(self.client, self.out, session, &turn, Interrupts::catch()?).await;
        // Into a pipe, the reply ends as the agent ended it, and the results follow.
        if !self.out.is_terminal {
            self.out.line("")?;
        }
        match ending {
            // A second Ctrl-C. The first has cancelled the turn, which ends the merge.
            Err(Exit { status: exit::CANCELLED, error: None }) => {
                Err(operation::left_running(OperationKind::Merge).into())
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
async fn await_end(client: Client, mut operation: Operation) -> Result<Operation> {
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
    request: Option<Value>,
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
            && let Err(error) = start(&client, request).await
        {
            out.warn(&format!("the merge goes on without this command's environment: {error}"));
        }
        let reason = operation::reason(&operation);
        activity.send_if_modified(|shown| std::mem::replace(shown, reason) != *shown);
    }
}

pub fn describe(results: &[Merged], palette: Palette) -> String {
    let mut table = Table::new(&[], palette);
    for result in results {
        let target = one_line(result.target.as_deref().unwrap_or("its target"), 200);
        let commit = head(result.commit.as_deref().unwrap_or_default(), 10);
        let said = match result.status {
            MergeStatus::Merged => palette.good(&format!("merged into {target} as {commit}")),
            MergeStatus::Mergeable => palette.good(&format!("would merge into {target}")),
            MergeStatus::UpToDate => format!("nothing to merge: {target} has it all"),
            MergeStatus::Conflict => palette.bad(&format!("conflicts with {target}")),
            MergeStatus::CheckFailed => palette.bad("failed the check"),
            MergeStatus::Failed => palette.bad("not merged"),
            MergeStatus::Skipped => palette.dim("skipped"),
        };
        table.row([
            palette.bold(&result.name),
            said + if result.fixed { ", after a fix" } else { "" },
        ]);
    }
    table.to_string()
}

//! The built-in ports, reporting to a probe.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use hostler::{
    Checkpointer, Result,
    driver::{Driver, KeeperDriver, Message, Opening, RunHandle, Sink, Unwind},
    model::{
        Environment, Event, ListSessions, Page, Prepared, Process, Prompt, Proof, Session,
        SessionId, Turn, Workspace,
        record::{Change, Commit, Header, Proposal, RunRecord, Snapshot},
        report::Reserved,
    },
    prepare::{Launch, Preparer, ProfilePreparer, Spent},
    store::{Candidate, Creation, Lookup, SqliteStore, Store},
};
use serde_json::{Value, json};

use super::probe::{Point, Probe};

pub struct Probed<T>(pub T, pub Probe);

#[async_trait]
impl Checkpointer for Probe {
    async fn after_turn(&self, _: &Header, _: u32) {
        let _ = self.pass(Point::Checkpoint).await;
    }
}

#[async_trait]
impl Preparer for Probed<ProfilePreparer> {
    async fn choose_agent(&self, name: Option<&str>, env: &Environment) -> Result<String> {
        self.0.choose_agent(name, env).await
    }

    async fn prepare(&self, launch: Launch) -> Result<Prepared> {
        self.1.pass(Point::Prepare).await?;
        let prepared = self.0.prepare(launch.clone()).await?;
        self.1.seen().prepared.push(launch);
        Ok(prepared)
    }

    async fn clean_up(&self, spent: Spent) {
        self.1.seen().spent.push(spent.clone());
        let _ = self.1.pass(Point::CleanUp).await;
        self.0.clean_up(spent).await;
    }
}

#[async_trait]
impl Driver for Probed<KeeperDriver> {
    fn run(&self, session: &SessionId, number: u32, sink: Sink) -> Arc<dyn RunHandle> {
        self.1.seen().owned.push(number);
        let (inner, probe) = (self.0.run(session, number, sink), self.1.clone());
        Arc::new(ProbedRun { inner, probe, session: session.clone(), number })
    }

    async fn processes(&self, identity: &Value, with_args: bool) -> Result<Vec<Process>> {
        self.0.processes(identity, with_args).await
    }

    async fn keep_only(&self, open: &[(SessionId, u32)]) {
        self.0.keep_only(open).await;
    }
}

struct ProbedRun {
    inner: Arc<dyn RunHandle>,
    probe: Probe,
    session: SessionId,
    number: u32,
}

impl Drop for ProbedRun {
    fn drop(&mut self) {
        self.probe.seen().owned.extract_if(.., |number| *number == self.number).next();
    }
}

#[async_trait]
impl RunHandle for ProbedRun {
    async fn reserve(&self) -> Result<Reserved> {
        self.probe.pass(Point::Reserve).await?;
        self.inner.reserve().await
    }

    async fn open(&self, prepared: Prepared, opening: Opening) -> Result<()> {
        self.probe.seen().opened.push((self.session.clone(), prepared.clone(), opening.clone()));
        self.probe.pass(Point::Open).await?;
        self.inner.open(prepared, opening).await
    }

    async fn attach(&self, run: RunRecord, opening: Opening) {
        let _ = self.probe.pass(Point::Attach).await;
        self.inner.attach(run, opening).await;
    }

    async fn hand_off(&self, number: u64, message: Message, unwind: Unwind) -> Result<()> {
        if matches!(message, Message::Prompt { .. }) {
            self.probe.pass(Point::HandOff).await?;
        }
        self.inner.hand_off(number, message, unwind).await
    }

    async fn close(&self, identity: &Value) -> Result<Proof> {
        self.probe.pass(Point::Close).await?;
        self.inner.close(identity).await
    }

    fn discard(&self) {
        self.inner.discard();
    }
}

#[async_trait]
impl Store for Probed<Arc<SqliteStore>> {
    async fn commit(&self, id: &SessionId, mut commit: Commit) -> Result<bool> {
        let point = match commit.proposal {
            Some(Proposal::Accept { .. }) => Point::Accept,
            Some(Proposal::Confirm { .. }) => Point::Confirm,
            Some(Proposal::Swap(_)) => Point::Swap,
            _ => Point::Commit,
        };
        if self.1.pass(point).await? {
            commit.proposal = None;
        }
        for change in &mut commit.changes {
            match change {
                Change::Resolve { outcome, .. } => self.1.seen().outcomes.push(*outcome),
                Change::Event { kind, .. } => {
                    self.1.seen().events.push(Arc::downgrade(kind));
                    *kind = Arc::new((**kind).clone());
                }
                _ => {}
            }
        }
        self.0.commit(id, commit).await
    }

    async fn header(&self, id: &SessionId) -> Result<Header> {
        self.1.pass(Point::Header).await?;
        self.0.header(id).await
    }

    async fn snapshot(&self, id: &SessionId) -> Result<Snapshot> {
        let mangle = self.1.pass(Point::Snapshot).await?;
        let mut snapshot = self.0.snapshot(id).await?;
        if mangle {
            snapshot.run.as_mut().unwrap().identity = json!("damaged");
        }
        Ok(snapshot)
    }

    async fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Page<Event>> {
        self.1.pass(Point::Transcript).await?;
        self.0.events(id, after, limit).await
    }

    async fn events_before(
        &self,
        id: &SessionId,
        before: u64,
        limit: usize,
    ) -> Result<Page<Event>> {
        self.0.events_before(id, before, limit).await
    }

    async fn standing_events(&self, id: &SessionId) -> Result<Vec<Event>> {
        self.0.standing_events(id).await
    }

    async fn session(&self, id: &SessionId) -> Result<Session> {
        self.1.pass(Point::Read).await?;
        self.0.session(id).await
    }

    async fn turn(&self, id: &SessionId, number: u32) -> Result<Turn> {
        self.1.pass(Point::Read).await?;
        self.0.turn(id, number).await
    }

    async fn turn_with_key(&self, id: &SessionId, key: &str) -> Result<Option<(Turn, Prompt)>> {
        self.1.pass(Point::Read).await?;
        self.0.turn_with_key(id, key).await
    }

    async fn prompt(&self, id: &SessionId, number: u32) -> Result<Prompt> {
        self.1.pass(Point::Read).await?;
        self.0.prompt(id, number).await
    }

    async fn create(&self, creation: Creation) -> Result<()> {
        self.0.create(creation).await
    }

    async fn delete(&self, id: &SessionId) -> Result<()> {
        self.0.delete(id).await
    }

    async fn sessions(&self, query: &ListSessions) -> Result<Page<Session>> {
        self.0.sessions(query).await
    }

    async fn find(&self, lookup: Lookup<'_>) -> Result<Vec<Candidate>> {
        self.0.find(lookup).await
    }

    async fn open_runs(&self) -> Result<Vec<(SessionId, u32)>> {
        self.0.open_runs().await
    }

    async fn put_workspace(&self, workspace: &Workspace) -> Result<()> {
        self.0.put_workspace(workspace).await
    }

    async fn shelve(&self, id: &SessionId, shelving: hostler::store::Shelving) -> Result<()> {
        self.0.shelve(id, shelving).await
    }

    async fn put_note(&self, kind: &str, key: &str, body: Option<Value>) -> Result<()> {
        self.0.put_note(kind, key, body).await
    }

    async fn notes(&self, kind: &str, prefix: &str) -> Result<Vec<(String, Value)>> {
        self.0.notes(kind, prefix).await
    }

    async fn workspace(&self, id: &str) -> Result<Workspace> {
        self.0.workspace(id).await
    }

    async fn workspace_at(&self, path: &Path) -> Result<Option<Workspace>> {
        self.0.workspace_at(path).await
    }

    async fn unused_workspaces(&self) -> Result<Vec<Workspace>> {
        self.0.unused_workspaces().await
    }

    async fn delete_workspace(&self, id: &str) -> Result<()> {
        self.0.delete_workspace(id).await
    }
}

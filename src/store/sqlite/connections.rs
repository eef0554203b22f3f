//! One writer that commits in groups, and a few readers that never wait for it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    thread::JoinHandle,
    time::Duration,
};

use rusqlite::Connection;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::failure::{Failure, Fallible};
use crate::model::{Code, Error, Result};

/// How long to wait for another program's lock before reporting it.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
const QUEUED_WRITES: usize = 1024;
const GROUP_WRITES: usize = 256;
const READERS: usize = 4;

pub fn connect(path: &Path) -> Fallible<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(48);
    db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 4194304")?;
    Ok(db)
}

/// How far a write has got when it is answered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    Logged,
    Synced,
    /// The log has been emptied into the database, so both files are as small as they can be.
    Compacted,
}

trait Write: Send {
    fn depth(&self) -> Depth;
    fn run(&mut self, db: &Connection) -> Result<()>;
    /// Answers, given what became of the group.
    fn finish(self: Box<Self>, group: &Result<()>);
}

struct Job<F, T> {
    depth: Depth,
    work: F,
    outcome: Option<Result<T>>,
    answer: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Connection) -> Fallible<T> + Send, T: Send> Write for Job<F, T> {
    fn depth(&self) -> Depth {
        self.depth
    }

    fn run(&mut self, db: &Connection) -> Result<()> {
        let outcome = self.outcome.insert((self.work)(db).map_err(|failure| failure.0));
        outcome.as_ref().map(drop).map_err(Error::clone)
    }

    fn finish(self: Box<Self>, group: &Result<()>) {
        let _ = self.answer.send(group.clone().and(self.outcome.unwrap_or_else(|| Err(closed()))));
    }
}

fn closed() -> Error {
    Error::new(Code::StoreFailed, "the database has been closed")
}

pub struct Connections {
    writes: Option<mpsc::Sender<Box<dyn Write>>>,
    writer: Option<JoinHandle<()>>,
    path: PathBuf,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_places: Arc<Semaphore>,
}

impl Connections {
    pub fn start(db: Connection, path: &Path) -> Fallible<Self> {
        let (writes, mut queue) = mpsc::channel::<Box<dyn Write>>(QUEUED_WRITES);
        let write_groups = move || {
            let mut group = Vec::new();
            while queue.blocking_recv_many(&mut group, GROUP_WRITES) > 0 {
                let outcome = write_group(&db, &mut group).map_err(|failure| failure.0);
                if !db.is_autocommit() {
                    let _ = db.execute_batch("ROLLBACK");
                }
                group.drain(..).for_each(|write| write.finish(&outcome));
            }
        };
        let writer = std::thread::Builder::new().name("store".into()).spawn(write_groups);
        Ok(Self {
            writes: Some(writes),
            writer: Some(writer.map_err(|error| Error::io("start a thread", error))?),
            path: path.to_owned(),
            idle_readers: Arc::default(),
            reader_places: Arc::new(Semaphore::new(READERS)),
        })
    }

    /// Runs `work` in a transaction. With `sync`, what it wrote survives a power cut.
    pub async fn write<T: Send + 'static>(
        &self,
        sync: bool,
        work: impl Fn(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(if sync { Depth::Synced } else { Depth::Logged }, work).await
    }

    /// As a synced write, and then gives the room that `work` freed back to the file system.
    pub async fn erase(
        &self,
        work: impl Fn(&Connection) -> Fallible<()> + Send + 'static,
    ) -> Result<()> {
        self.submit(Depth::Compacted, work).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        depth: Depth,
        work: impl Fn(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let job = Box::new(Job { depth, work, outcome: None, answer });
        self.writes.as_ref().ok_or_else(closed)?.send(job).await.map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }

    /// Runs `work` on one consistent view of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let place = self.reader_places.clone().acquire_owned().await.map_err(|_| closed())?;
        let (idle, path) = (self.idle_readers.clone(), self.path.clone());
        let read = move || {
            let _place = place;
            let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
            let reader = idle().pop();
            let mut db = reader.map_or_else(|| connect(&path), Ok)?;
            let outcome = db.transaction().map_err(Failure::from).and_then(|view| work(&view));
            idle().push(db);
            outcome
        };
        let outcome = tokio::task::spawn_blocking(read).await.map_err(|_| closed())?;
        outcome.map_err(|failure| failure.0)
    }
}

/// Waits for the writer, so that nothing is written after the store is gone.
impl Drop for Connections {
    fn drop(&mut self) {
        self.writes = None;
        let _ = self.writer.take().map(JoinHandle::join);
    }
}

fn write_group(db: &Connection, group: &mut [Box<dyn Write>]) -> Fallible<()> {
    let run = |sql| db.prepare_cached(sql)?.execute([]).map(drop);
    let depth = group.iter().map(|write| write.depth()).max();
    // This pragma takes effect when it is prepared, so it cannot be cached.
    db.execute_batch(if depth >= Some(Depth::Synced) {
        "PRAGMA synchronous = FULL"
    } else {
        "PRAGMA synchronous = NORMAL"
    })?;
    run("BEGIN IMMEDIATE")?;
    for write in group {
        run("SAVEPOINT one")?;
        match write.run(db) {
            Ok(()) => {}
            // Some failures, a full disk among them, roll the whole transaction back.
            Err(error) if db.is_autocommit() => return Err(error.into()),
            Err(_) => run("ROLLBACK TO one")?,
        }
        run("RELEASE one")?;
    }
    run("COMMIT")?;
    if depth == Some(Depth::Compacted) {
        // The group is committed either way, and a later checkpoint makes up for this one.
        let _ = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    }
    Ok(())
}

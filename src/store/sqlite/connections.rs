//! Ways into the database: one writer, and a few readers that never wait for it.
//!
//! Work runs on the writer's thread or a blocking one, with two exceptions: `write_directly` and
//! `peek` run on the caller's async thread. Every streamed chunk is written once and read once, and
//! handing each to another thread and back would add four wake-ups to the event latency that
//! `scripts/bench` measures. Both take only work of a bounded size, and wait for no lock or sync.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use rusqlite::{Connection, config::DbConfig};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{
    failure::{Fallible, log_failure},
    writer::{self, Depth, Write, Writer},
};
use crate::{
    model::{Code, Error, Result},
    os::lock,
};

/// How long to wait for another program's lock before reporting it.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
const QUEUED_WRITES: usize = 1024;
const READERS: usize = 4;

pub fn connect(path: &Path) -> Fallible<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement is planned again each time that its values change.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.execute_batch(
        // Without `fullfsync`, a sync on macOS stops at the drive's cache. `secure_delete` keeps a
        // pruned session's text from lingering in pages that other rows still use.
        "PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 4194304; PRAGMA temp_store = MEMORY;
         PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST",
    )?;
    Ok(db)
}

struct Job<F, T> {
    depth: Depth,
    work: F,
    outcome: Option<Result<T>>,
    answer: oneshot::Sender<Result<T>>,
    _slot: OwnedSemaphorePermit,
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
        // The caller may have stopped waiting. The write stands all the same.
        let _ = self.answer.send(group.clone().and(self.outcome.unwrap_or_else(|| Err(closed()))));
    }
}

fn closed() -> Error {
    Error::new(Code::StoreFailed, "the database has been closed")
}

pub struct Connections {
    writes: Option<mpsc::Sender<Box<dyn Write>>>,
    /// Bounds `writes`.
    write_slots: Arc<Semaphore>,
    writer: Arc<Mutex<Writer>>,
    thread: Option<JoinHandle<()>>,
    path: PathBuf,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_slots: Arc<Semaphore>,
}

impl Connections {
    pub fn start(db: Connection, path: &Path) -> Fallible<Self> {
        let (writes, queue) = mpsc::channel();
        let writer = Arc::new(Mutex::new(Writer::new(db)));
        let served = writer.clone();
        let thread = std::thread::Builder::new().name("store".into());
        let thread = thread.spawn(move || writer::serve(&served, &queue));
        Ok(Self {
            writes: Some(writes),
            write_slots: Arc::new(Semaphore::new(QUEUED_WRITES)),
            writer,
            thread: Some(thread.map_err(|error| Error::io("start a thread", error))?),
            path: path.to_owned(),
            idle_readers: Arc::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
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

    /// Commits a small write on this thread, with no sync. None if it would have to wait, or fails.
    /// The caller then uses `write`, which reports errors.
    pub fn write_directly<T>(&self, work: impl Fn(&Connection) -> Fallible<T>) -> Option<T> {
        // Where others wait, one commit for all is quicker.
        let is_alone = self.write_slots.available_permits() == QUEUED_WRITES;
        self.writer.try_lock().ok().filter(|_| is_alone)?.write_directly(work)
    }

    /// Syncs what has been written, and makes the database and its log as small as they can be.
    pub async fn compact(&self) -> Result<()> {
        self.submit(Depth::Compacted, |_| Ok(())).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        depth: Depth,
        work: impl Fn(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _slot = self.write_slots.clone().acquire_owned().await.map_err(|_| closed())?;
        let job = Box::new(Job { depth, work, outcome: None, answer, _slot });
        self.writes.as_ref().ok_or_else(closed)?.send(job).map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }

    /// Runs a few lookups by index on this thread, which takes less time than waking another.
    /// None if no connection is free or `work` fails. The caller then uses `read`, which reports errors.
    pub fn peek<T>(&self, work: impl FnOnce(&Connection) -> Fallible<T>) -> Option<T> {
        // The writer's is the one connection whose cache no commit empties.
        if let Ok(writer) = self.writer.try_lock() {
            return in_read_transaction(&writer.db, work).ok();
        }
        let _slot = self.reader_slots.try_acquire().ok()?;
        let db = lock(&self.idle_readers).pop()?;
        let outcome =
            db.busy_timeout(Duration::ZERO).ok().and_then(|()| in_read_transaction(&db, work).ok());
        if db.busy_timeout(BUSY_TIMEOUT).is_ok() && db.is_autocommit() {
            lock(&self.idle_readers).push(db);
        }
        outcome
    }

    /// As [`read`](Self::read), for work that is always small.
    pub async fn look_up<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        match self.peek(&work) {
            Some(found) => Ok(found),
            None => self.read(work).await,
        }
    }

    /// Runs `work` on one consistent view of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let slot = self.reader_slots.clone().acquire_owned().await.map_err(|_| closed())?;
        let (readers, path) = (self.idle_readers.clone(), self.path.clone());
        let read = move || {
            let _slot = slot;
            let reader = lock(&readers).pop();
            let db = reader.map_or_else(|| connect(&path), Ok)?;
            let outcome = in_read_transaction(&db, work);
            if db.is_autocommit() {
                lock(&readers).push(db);
            }
            outcome
        };
        let outcome = crate::os::tasks::spawn_blocking(read).await.map_err(|_| closed())?;
        outcome.map_err(|failure| failure.0)
    }
}

/// Waits for the writer, so that nothing is written after the store is gone.
impl Drop for Connections {
    fn drop(&mut self) {
        self.writes = None;
        if let Some(Err(_)) = self.thread.take().map(JoinHandle::join) {
            tracing::error!("the database's writer thread panicked");
        }
    }
}

pub fn run(db: &Connection, sql: &str) -> Fallible<()> {
    Ok(db.prepare_cached(sql)?.execute([]).map(drop)?)
}

fn in_read_transaction<T>(
    db: &Connection,
    work: impl FnOnce(&Connection) -> Fallible<T>,
) -> Fallible<T> {
    run(db, "BEGIN")?;
    let outcome = work(db);
    roll_back(db);
    outcome
}

/// Ends the open transaction, if there is one.
pub fn roll_back(db: &Connection) {
    if !db.is_autocommit() {
        log_failure("roll a transaction back", run(db, "ROLLBACK"));
    }
}

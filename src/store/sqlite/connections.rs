//! One writer that commits in groups, and a few readers that never wait for it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use rusqlite::Connection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::failure::{Failure, Fallible};
use crate::model::{Code, Error, Result};
use crate::os::lock;

/// How long to wait for another program's lock before reporting it.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
const QUEUED_WRITES: usize = 1024;
const GROUP_WRITES: usize = 256;
const READERS: usize = 4;
/// After this long with no write, the files are made as small as they can be.
const TIDY_AFTER: Duration = Duration::from_secs(1);
const LOG_KEPT_BYTES: u64 = 1024 * 1024;

pub fn connect(path: &Path) -> Fallible<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(48);
    db.execute_batch(
        // Without `fullfsync`, a sync on macOS stops at the drive's cache.
        "PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 4194304; PRAGMA temp_store = MEMORY;
         PRAGMA fullfsync = ON",
    )?;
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
    _place: OwnedSemaphorePermit,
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
    /// Bounds `writes`.
    write_places: Arc<Semaphore>,
    writer: Option<JoinHandle<()>>,
    path: PathBuf,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_places: Arc<Semaphore>,
}

impl Connections {
    pub fn start(db: Connection, path: &Path) -> Fallible<Self> {
        let (writes, queue) = mpsc::channel();
        let write_groups = move || Writer { db, is_syncing: None }.serve(&queue);
        let writer = std::thread::Builder::new().name("store".into()).spawn(write_groups);
        Ok(Self {
            writes: Some(writes),
            write_places: Arc::new(Semaphore::new(QUEUED_WRITES)),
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
        let _place = self.write_places.clone().acquire_owned().await.map_err(|_| closed())?;
        let job = Box::new(Job { depth, work, outcome: None, answer, _place });
        self.writes.as_ref().ok_or_else(closed)?.send(job).map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }

    /// Runs a few lookups by index on this very thread, which takes less time than waking another.
    /// None if no reader is free, or if anything at all is in the way.
    pub fn peek<T>(&self, work: impl FnOnce(&Connection) -> Fallible<T>) -> Option<T> {
        let _place = self.reader_places.try_acquire().ok()?;
        let db = lock(&self.idle_readers).pop()?;
        let outcome = db
            .busy_timeout(Duration::ZERO)
            .map_err(Failure::from)
            .and_then(|()| in_view(&db, work));
        if db.busy_timeout(BUSY_TIMEOUT).is_ok() && db.is_autocommit() {
            lock(&self.idle_readers).push(db);
        }
        outcome.ok()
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
        let place = self.reader_places.clone().acquire_owned().await.map_err(|_| closed())?;
        let (readers, path) = (self.idle_readers.clone(), self.path.clone());
        let read = move || {
            let _place = place;
            let reader = lock(&readers).pop();
            let db = reader.map_or_else(|| connect(&path), Ok)?;
            let outcome = in_view(&db, work);
            if db.is_autocommit() {
                lock(&readers).push(db);
            }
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

fn run(db: &Connection, sql: &str) -> Fallible<()> {
    Ok(db.prepare_cached(sql)?.execute([]).map(drop)?)
}

fn in_view<T>(db: &Connection, work: impl FnOnce(&Connection) -> Fallible<T>) -> Fallible<T> {
    run(db, "BEGIN")?;
    let outcome = work(db);
    let _ = run(db, "ROLLBACK");
    outcome
}

struct Writer {
    db: Connection,
    is_syncing: Option<bool>,
}

impl Writer {
    fn serve(mut self, queue: &mpsc::Receiver<Box<dyn Write>>) {
        let mut next = queue.recv().ok();
        while let Some(first) = next {
            let mut group: Vec<_> =
                [first].into_iter().chain(queue.try_iter().take(GROUP_WRITES)).collect();
            let outcome = self.write(&mut group).map_err(|failure| failure.0);
            if !self.db.is_autocommit() {
                let _ = self.db.execute_batch("ROLLBACK");
            }
            group.into_iter().for_each(|write| write.finish(&outcome));
            next = queue.recv_timeout(TIDY_AFTER).ok().or_else(|| {
                self.tidy();
                queue.recv().ok()
            });
        }
    }

    fn write(&mut self, group: &mut [Box<dyn Write>]) -> Fallible<()> {
        let (db, depth) = (&self.db, group.iter().map(|write| write.depth()).max());
        let syncs = depth >= Some(Depth::Synced);
        if self.is_syncing.take() != Some(syncs) {
            // This pragma takes effect when it is prepared, so it cannot be cached.
            db.execute_batch(if syncs {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            })?;
        }
        self.is_syncing = Some(syncs);
        run(db, "BEGIN IMMEDIATE")?;
        if let [only] = group {
            only.run(db)?;
        } else {
            for write in group {
                run(db, "SAVEPOINT one")?;
                match write.run(db) {
                    Ok(()) => {}
                    // Some failures, a full disk among them, roll the whole transaction back.
                    Err(error) if db.is_autocommit() => return Err(error.into()),
                    Err(_) => run(db, "ROLLBACK TO one")?,
                }
                run(db, "RELEASE one")?;
            }
        }
        run(db, "COMMIT")?;
        if depth == Some(Depth::Compacted) {
            self.compact();
        }
        Ok(())
    }

    /// Gives back what a burst took up. A small log is kept: its room may be the last on the disk.
    fn tidy(&self) {
        let log = self.db.path().and_then(|path| std::fs::metadata(format!("{path}-wal")).ok());
        if log.is_some_and(|log| log.len() > LOG_KEPT_BYTES) {
            let _ = self.db.busy_timeout(Duration::ZERO);
            self.compact();
            let _ = self.db.busy_timeout(BUSY_TIMEOUT);
        }
    }

    /// If this fails, a later one makes up for it.
    fn compact(&self) {
        // Each step of this statement gives one page back to the file system.
        let _ = super::read::all(&self.db, "PRAGMA incremental_vacuum", [], |_| Ok(()));
        let _ = self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    }
}

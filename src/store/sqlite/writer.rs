//! The one connection that writes, and the thread that commits its queue in groups.

use std::{
    sync::{Mutex, mpsc},
    time::{Duration, Instant},
};

use rusqlite::Connection;

use super::{
    connections::{BUSY_TIMEOUT, roll_back, run},
    delete,
    failure::{Fallible, log_failure},
    indexer,
    wal::{WalCopier, checkpoint, uncopied_pages},
};
use crate::{model::Result, os::lock};

const GROUP_WRITES: usize = 256;
/// Commits on callers' threads before the log is emptied: about 3 MiB of it.
const DIRECT_COMMITS: u32 = 200;
/// Where commits come closer together than this, it takes less work to group them.
const DIRECT_GAP: Duration = Duration::from_millis(1);
/// After this long with no write, the files are made as small as they can be.
const TIDY_AFTER: Duration = Duration::from_secs(1);
/// A writer that is never idle indexes one slice this often.
const INDEX_EVERY: Duration = Duration::from_secs(1);
const INDEX_RETRY_AFTER: Duration = Duration::from_secs(60);
const LOG_KEPT_BYTES: u64 = 1024 * 1024;

/// How far a write has got when it is answered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Logged, on a thread that must wait for no lock and no sync.
    Direct,
    Logged,
    Synced,
    /// The log has been emptied into the database, so both files are as small as they can be.
    Compacted,
}

pub trait Write: Send {
    fn depth(&self) -> Depth;
    fn run(&mut self, db: &Connection) -> Result<()>;
    /// Answers, given what became of the group.
    fn finish(self: Box<Self>, group: &Result<()>);
}

pub struct Writer {
    pub db: Connection,
    set_for: Option<Depth>,
    direct_commits: u32,
    last_commit: Instant,
    /// The next commit begins the log anew, which takes a sync.
    pub is_log_empty: bool,
    /// When a slice was last indexed, and whether that failed.
    last_index: (Instant, bool),
}

/// Commits what is queued, until the queue is closed.
pub fn serve(writer: &Mutex<Writer>, queue: &mpsc::Receiver<Box<dyn Write>>) {
    std::thread::scope(|scope| {
        let mut copier = WalCopier::new(scope, writer);
        while let Some(first) = wait(writer, queue, &mut copier) {
            let mut group: Vec<_> =
                [first].into_iter().chain(queue.try_iter().take(GROUP_WRITES)).collect();
            // SQLite refuses a second checkpoint while one is running.
            if group.iter().any(|write| write.depth() == Depth::Compacted) {
                copier.finish();
            }
            let mut held = lock(writer);
            let outcome = held.write(&mut group).map_err(|failure| failure.0);
            let is_log_due = held.direct_commits >= DIRECT_COMMITS;
            held.direct_commits %= DIRECT_COMMITS;
            let measure = |()| log_failure("measure the database's log", uncopied_pages(&held.db));
            let pages = outcome.as_ref().ok().copied().and_then(measure).unwrap_or(0);
            drop(held);
            group.into_iter().for_each(|write| write.finish(&outcome));
            copier.after_commit(pages, is_log_due);
        }
    });
}

/// Returns the next write, or none once the queue is closed. It does upkeep while there is none.
fn wait(
    writer: &Mutex<Writer>,
    queue: &mpsc::Receiver<Box<dyn Write>>,
    copier: &mut WalCopier<'_, '_>,
) -> Option<Box<dyn Write>> {
    let mut timeout = TIDY_AFTER;
    loop {
        let before = {
            let mut held = lock(writer);
            if held.last_index.0.elapsed() >= INDEX_EVERY {
                held.index();
            }
            held.direct_commits
        };
        let is_closed = match queue.recv_timeout(timeout) {
            Ok(write) => return Some(write),
            Err(error) => error == mpsc::RecvTimeoutError::Disconnected,
        };
        copier.finish();
        let mut held = lock(writer);
        if is_closed {
            held.tidy();
            return None;
        } else if held.direct_commits != before {
            timeout = TIDY_AFTER;
        } else if log_failure("finish deleting a session", held.resume_deletion()) == Some(true)
            || held.index()
        {
            timeout = Duration::ZERO;
        } else {
            held.tidy();
            drop(held);
            return queue.recv().ok();
        }
    }
}

impl Writer {
    pub fn new(db: Connection) -> Self {
        Self {
            db,
            set_for: None,
            direct_commits: 0,
            last_commit: Instant::now(),
            is_log_empty: true,
            last_index: (Instant::now(), false),
        }
    }

    /// Commits a small write on the caller's thread. None if that fails, or could take long.
    pub fn write_directly<T>(&mut self, work: impl Fn(&Connection) -> Fallible<T>) -> Option<T> {
        let is_busy = self.last_commit.elapsed() < DIRECT_GAP;
        if is_busy || self.is_log_empty || self.direct_commits >= DIRECT_COMMITS {
            return None;
        }
        self.direct_commits += 1;
        self.in_transaction(Depth::Direct, work).ok()
    }

    fn write(&mut self, group: &mut [Box<dyn Write>]) -> Fallible<()> {
        let depth = group.iter().map(|write| write.depth()).max().unwrap_or(Depth::Logged);
        self.in_transaction(depth.min(Depth::Synced), |db| {
            if let [only] = group {
                return Ok(only.run(db)?);
            }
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
            Ok(())
        })?;
        self.is_log_empty = false;
        if depth == Depth::Compacted {
            self.compact();
        }
        Ok(())
    }

    fn in_transaction<T>(
        &mut self,
        depth: Depth,
        work: impl FnOnce(&Connection) -> Fallible<T>,
    ) -> Fallible<T> {
        self.set_for(depth)?;
        let db = &self.db;
        let outcome = run(db, "BEGIN IMMEDIATE")
            .and_then(|()| work(db))
            .and_then(|done| run(db, "COMMIT").map(|()| done));
        roll_back(db);
        self.last_commit = Instant::now();
        outcome
    }

    /// These pragmas take effect when they are prepared, so they cannot be cached.
    fn set_for(&mut self, depth: Depth) -> Fallible<()> {
        if self.set_for.take() != Some(depth) {
            let (pragmas, timeout) = match depth {
                Depth::Direct => {
                    ("synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0", Duration::ZERO)
                }
                Depth::Logged => {
                    ("synchronous = NORMAL; PRAGMA wal_autocheckpoint = 1000", BUSY_TIMEOUT)
                }
                _ => ("synchronous = FULL; PRAGMA wal_autocheckpoint = 1000", BUSY_TIMEOUT),
            };
            self.db.execute_batch(&format!("PRAGMA {pragmas}"))?;
            self.db.busy_timeout(timeout)?;
        }
        self.set_for = Some(depth);
        Ok(())
    }

    /// Does one slice of a deletion that was cut short. Returns whether there was any to do.
    fn resume_deletion(&mut self) -> Fallible<bool> {
        let Some(session) = delete::unfinished(&self.db)? else { return Ok(false) };
        self.in_transaction(Depth::Logged, |db| {
            if !delete::shrink_slice(db)? {
                delete::remove_slice(db, session)?;
            }
            Ok(true)
        })
    }

    /// Indexes one slice for searches, if any is due. Returns whether more is left.
    fn index(&mut self) -> bool {
        let (at, has_failed) = self.last_index;
        if has_failed && at.elapsed() < INDEX_RETRY_AFTER {
            return false;
        }
        let outcome = indexer::is_behind(&self.db).and_then(|is_behind| match is_behind {
            true => self.in_transaction(Depth::Logged, indexer::index_slice),
            false => Ok(false),
        });
        self.last_index = (Instant::now(), outcome.is_err());
        log_failure("index messages for searches", outcome) == Some(true)
    }

    /// Gives back what a burst took up. A small log is kept: its room may be the last on the disk.
    fn tidy(&mut self) {
        let log = self.db.path().and_then(|path| std::fs::metadata(format!("{path}-wal")).ok());
        if log.is_some_and(|log| log.len() > LOG_KEPT_BYTES)
            && log_failure("tidy the database", self.set_for(Depth::Direct)).is_some()
        {
            self.compact();
            log_failure("release memory", self.db.release_memory().map_err(Into::into));
        }
    }

    fn compact(&mut self) {
        while log_failure("shrink the database", delete::shrink_slice(&self.db)) == Some(true) {}
        checkpoint(&self.db, "TRUNCATE");
        self.is_log_empty = true;
    }
}

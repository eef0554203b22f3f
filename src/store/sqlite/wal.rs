//! Copying the write-ahead log (WAL) into the database, beside the writer. SQLite calls that a
//! checkpoint; it is unrelated to the git checkpoint of a turn.
//!
//! SQLite's own checkpoint runs inside a commit, and begins by syncing the whole log. Under load
//! every session's output would wait for that, many times a second.

use std::{
    sync::Mutex,
    thread::{self, Scope, ScopedJoinHandle},
};

use rusqlite::Connection;

use super::{
    connections::connect,
    failure::{Fallible, log_failure},
    writer::Writer,
};
use crate::os::lock;

/// A checkpoint starts at this many pages, which is before SQLite's own at 1,000.
const START_PAGES: u32 = 700;
/// At this many uncopied pages the writer waits for the checkpoint, which bounds the log's size.
const MOST_PAGES: u32 = 2000;

/// Runs one checkpoint at a time, on a thread of its own.
pub struct WalCopier<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    writer: &'env Mutex<Writer>,
    running: Option<ScopedJoinHandle<'scope, ()>>,
}

impl<'scope, 'env> WalCopier<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, writer: &'env Mutex<Writer>) -> Self {
        Self { scope, writer, running: None }
    }

    /// Follows a commit that left `pages` to copy. The caller must not hold the writer's lock.
    pub fn after_commit(&mut self, pages: u32, is_asked_for: bool) {
        if self.running.as_ref().is_some_and(|thread| !thread.is_finished()) {
            if pages >= MOST_PAGES {
                self.finish();
            }
        } else if is_asked_for || pages >= START_PAGES {
            self.finish();
            let (writer, thread) = (self.writer, thread::Builder::new().name("checkpoint".into()));
            let started = thread.spawn_scoped(self.scope, move || copy_log(writer));
            let warn = |error: &_| tracing::warn!(%error, "could not start a checkpoint");
            self.running = started.inspect_err(warn).ok();
        }
    }

    /// Waits for the running checkpoint, if any. The caller must not hold the writer's lock.
    pub fn finish(&mut self) {
        if let Some(Err(panic)) = self.running.take().map(ScopedJoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

fn copy_log(writer: &Mutex<Writer>) {
    let path = lock(writer).db.path().unwrap_or_default().to_owned();
    if let Some(second) = log_failure("open the database", connect(path.as_ref())) {
        checkpoint(&second, "PASSIVE");
    }
    // The log starts again only once all of it is copied, so commits wait for the little that is left.
    let mut held = lock(writer);
    checkpoint(&held.db, "PASSIVE");
    held.is_log_empty = true;
}

/// If a checkpoint fails, a later one makes up for it.
pub fn checkpoint(db: &Connection, mode: &str) {
    let done = db.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |_| Ok(()));
    log_failure("checkpoint the database's log", done.map_err(Into::into));
}

/// The pages of the log that are not in the database yet.
pub fn uncopied_pages(db: &Connection) -> Fallible<u32> {
    let mut count = db.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
    let (logged, copied): (i64, i64) = count.query_row([], |row| Ok((row.get(1)?, row.get(2)?)))?;
    Ok((logged - copied).try_into().unwrap_or(0))
}

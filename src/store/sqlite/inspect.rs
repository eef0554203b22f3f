//! Looks for damage in a database file, which a daemon may have open.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::{SqliteStore, connections::BUSY_TIMEOUT, failure::Fallible};
use crate::model::{Code, Error, Result};

impl SqliteStore {
    /// Fails if a page is corrupt or the database is not in WAL mode. It reads the whole file, and
    /// blocks while it does.
    pub(crate) fn inspect(path: &Path) -> Result<()> {
        inspect(path).map_err(|failure| failure.at(path))
    }
}

fn inspect(path: &Path) -> Fallible<()> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    let first_fault: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if first_fault != "ok" {
        // The first line may only name the database.
        let fault = first_fault.lines().last().unwrap_or_default();
        let hint = "run `hostler daemon stop`, then put a backup in its place, or save what is left \
                    with the `.recover` command of `sqlite3`";
        let message = format!("the database is corrupt: {fault}");
        return Err(Error::new(Code::StoreFailed, message).with_hint(hint).into());
    }
    let mode: String = db.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    if mode != "wal" {
        let message =
            format!("the database is not in WAL mode but in `{mode}`, so reads hold up writes");
        let hint = "run `hostler daemon stop`, then `PRAGMA journal_mode = WAL` in `sqlite3`";
        return Err(Error::new(Code::StoreFailed, message).with_hint(hint).into());
    }
    Ok(())
}

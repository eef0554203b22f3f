//! Deleting a session: one commit hides it for good, and then its rows are removed in slices, so
//! that other writes go between them.

use rusqlite::{Connection, OptionalExtension, params};

use super::{commit::execute, failure::Fallible, read};
use crate::model::{Code, Error, SessionId};

/// A slice ends with the row that takes it past this size.
const SLICE_BYTES: usize = 4 * 1024 * 1024;
/// The same for messages, each of whose words has to be found in the search index.
const SLICE_MESSAGE_BYTES: usize = 64 * 1024;
const SLICE_ROWS: usize = 2000;
/// Free pages that one slice gives back to the file system.
const SLICE_PAGES: usize = 1024;

/// Each table that grows with a session's history, its key within the session, its large column,
/// and the size of its slices.
const HISTORY: [(&str, &str, &str, usize); 6] = [
    ("events", "seq", "body", SLICE_BYTES),
    ("messages", "after_seq", "text", SLICE_MESSAGE_BYTES),
    ("prompts", "turn", "blocks", SLICE_BYTES),
    ("turns", "number", "reply", SLICE_BYTES),
    ("runs", "number", "state", SLICE_BYTES),
    ("launches", "number", "outcome", SLICE_BYTES),
];

/// Hides the session from every query, and frees its name and key. Returns its ordinal.
pub fn mark(db: &Connection, id: &SessionId) -> Fallible<i64> {
    let sql = "SELECT ordinal FROM sessions WHERE id = ? AND NOT deleted";
    let session = db.query_row(sql, [id.as_str()], |row| row.get(0)).optional()?;
    let session = session.ok_or_else(|| read::not_found(format!("session {id}")))?;
    if db.prepare("SELECT 1 FROM runs WHERE session = ? AND ended_at IS NULL")?.exists([session])? {
        let message = "the session has a run that is not confirmed gone";
        return Err(Error::new(Code::RuntimeCleanupPending, message).into());
    }
    let sql = "UPDATE sessions SET deleted = 1, key = NULL, busy = 0, has_needs = 0,
                   archived_at = updated_at, removed_at = updated_at
               WHERE ordinal = ?";
    execute(db, sql, [session])?;
    execute(db, "DELETE FROM index_cursors WHERE session = ?", [session])?;
    Ok(session)
}

/// A marked session that still has rows, as after a crash in the middle of its deletion.
pub fn unfinished(db: &Connection) -> Fallible<Option<i64>> {
    let sql = "SELECT ordinal FROM sessions WHERE deleted LIMIT 1";
    Ok(read::all(db, sql, [], |row| Ok(row.get(0)?))?.pop())
}

/// Removes some rows of a marked session, and last its own. Returns whether any are left.
pub fn remove_slice(db: &Connection, session: i64) -> Fallible<bool> {
    for (table, key, column, slice_bytes) in HISTORY {
        // Newest first: those pages are nearest the end of the file, so few others have to move.
        let sql = format!(
            "SELECT {key}, coalesce(octet_length({column}), 0) FROM {table} WHERE session = ?
             ORDER BY {key} DESC LIMIT {SLICE_ROWS}"
        );
        let mut select = db.prepare(&sql)?;
        let mut rows = select.query([session])?;
        let (mut oldest, mut bytes) = (None::<i64>, 0);
        while bytes < slice_bytes
            && let Some(row) = rows.next()?
        {
            oldest = Some(row.get(0)?);
            bytes += row.get::<_, usize>(1)?;
        }
        drop(rows);
        if let Some(oldest) = oldest {
            let sql = format!("DELETE FROM {table} WHERE session = ? AND {key} >= ?");
            db.execute(&sql, params![session, oldest])?;
            return Ok(true);
        }
    }
    execute(db, "DELETE FROM sessions WHERE ordinal = ?", [session])?;
    Ok(false)
}

/// Gives some free pages back to the file system. Returns whether more may be left.
///
/// SQLite searches its list of free pages for each one, so this must follow every slice of rows.
/// Shrinking once at the end would take time in proportion to the square of the size.
pub fn shrink_slice(db: &Connection) -> Fallible<bool> {
    // The statement returns one row for each page.
    let sql = format!("PRAGMA incremental_vacuum({SLICE_PAGES})");
    Ok(read::all(db, &sql, [], |_| Ok(()))?.len() == SLICE_PAGES)
}

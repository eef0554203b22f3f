//! Reading a transcript from its end, so that the cost does not grow with its length.

use rusqlite::{Connection, OptionalExtension, params};

use super::{failure::Fallible, read, transcript};
use crate::model::{Event, EventKind, Page, SessionId, head};

/// A page begins with the event that takes it past this size. It is small enough to draw at once.
const PAGE_BYTES: usize = 64 * 1024;

/// The last events up to the cursor `before`, oldest first. `next` is the cursor before them.
pub fn read(db: &Connection, id: &SessionId, before: u64, limit: usize) -> Fallible<Page<Event>> {
    let (session, before) = (read::ordinal(db, id)?, before.min(i64::MAX as u64));
    let sql = "SELECT seq, octet_length(body) FROM events WHERE session = ? AND seq <= ?
               ORDER BY seq DESC";
    let mut select = db.prepare_cached(sql)?;
    // While these rows are open, the reads below see the same state of the store.
    let mut rows = select.query(params![session, before])?;
    let cut = cut_by(db, id, session, before)?;
    let mut items = Vec::from_iter(cut);
    let (mut bytes, mut next) = (0, None);
    while let Some(row) = rows.next()? {
        let seq: u64 = row.get(0)?;
        if items.len() >= limit.max(1) || bytes > PAGE_BYTES {
            next = Some(seq);
            break;
        }
        let Some(event) = transcript::at(db, id, session, seq)? else { continue };
        let Some(event) = transcript::whole(db, session, event)? else { continue };
        bytes += match &event.kind {
            EventKind::Tool { tool, .. } => tool.text_bytes().max(row.get(1)?),
            _ => row.get(1)?,
        };
        items.push(event);
    }
    items.reverse();
    Ok(Page { items, next })
}

/// The start of the text that `cursor` lies inside, if it does.
fn cut_by(db: &Connection, id: &SessionId, session: i64, cursor: u64) -> Fallible<Option<Event>> {
    let sql = "SELECT seq FROM events WHERE session = ? AND seq > ? ORDER BY seq LIMIT 1";
    let seq = db.prepare_cached(sql)?.query_row(params![session, cursor], |row| row.get(0));
    let Some(seq) = seq.optional()? else { return Ok(None) };
    let Some(mut event) = transcript::at(db, id, session, seq)? else { return Ok(None) };
    let (EventKind::Text { text } | EventKind::Thought { text }) = &mut event.kind else {
        return Ok(None);
    };
    let start = seq - text.len() as u64;
    text.truncate(head(text, cursor.saturating_sub(start) as usize).len());
    event.seq = start + text.len() as u64;
    Ok((event.seq > start).then_some(event))
}

/// The latest event of each kind that states a whole value, oldest first.
pub fn standing(db: &Connection, id: &SessionId) -> Fallible<Vec<Event>> {
    // The list is that of the index `standing_events`, word for word, so that SQLite uses it.
    let sql = "SELECT max(seq) AS latest FROM events
               WHERE session = ? AND kind IN ('plan', 'usage', 'commands', 'options', 'settings')
               GROUP BY kind ORDER BY latest";
    let session = read::ordinal(db, id)?;
    let latest: Vec<u64> = read::all(db, sql, [session], |row| Ok(row.get(0)?))?;
    let events = latest.into_iter().map(|seq| transcript::at(db, id, session, seq));
    events.filter_map(Result::transpose).collect()
}

//! The transcript: how events are numbered, merged and read back.
//!
//! Any cursor ever handed out resumes to the same text and the same final tool states.
//!
//! A row's `kind` is its event's, except that tool calls and prompts from format 1 have `json`.

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Deserialize;

use super::{
    commit::execute,
    failure::{Fallible, from_json, to_json},
    read,
};
use crate::model::{Event, EventKind, Page, SessionId, Time, Tool, ToolPatch, head, limits};

/// A row of text grows up to this size, which fills one page. Each addition rewrites it.
const MERGED_BYTES: usize = 4000;
/// A page ends with the event that takes it past this size.
const PAGE_BYTES: usize = 1024 * 1024;
/// More than can have been shown without a sync: the log is synced every few megabytes.
const REBOOT_JUMP: u64 = 1 << 32;

/// A power cut can take output that was shown, so after a reboot no number is used again.
pub fn jump_after_reboot(db: &mut Connection, boot_id: &str) -> Fallible<()> {
    if db.prepare("SELECT 1 FROM meta WHERE key = 'boot' AND value = ?")?.exists([boot_id])? {
        return Ok(());
    }
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute("UPDATE sessions SET seq = seq + ? WHERE busy", [REBOOT_JUMP])?;
    transaction.execute("REPLACE INTO meta VALUES ('boot', ?)", [boot_id])?;
    Ok(transaction.commit()?)
}

pub struct Transcript<'a> {
    db: &'a Connection,
    session: i64,
    at: Time,
    pub seq: u64,
}

impl<'a> Transcript<'a> {
    pub fn open(db: &'a Connection, session: i64, at: Time) -> Fallible<Self> {
        let mut select = db.prepare_cached("SELECT seq FROM sessions WHERE ordinal = ?")?;
        Ok(Self { db, session, at, seq: select.query_row([session], |row| row.get(0))? })
    }

    pub fn append(&mut self, turn: Option<u32>, event: &EventKind) -> Fallible<()> {
        let (kind, text) = match event {
            EventKind::Text { text } => ("text", text),
            EventKind::Thought { text } => ("thought", text),
            _ => {
                let body = to_json(event)?;
                return self.insert(turn, &from_json::<Tagged>(&body)?.kind, 1, &body, None);
            }
        };
        let merge = "UPDATE events SET body = body || ?, seq = ?
                     WHERE session = ? AND seq = ? AND kind = ? AND turn IS ?
                       AND octet_length(body) <= ?";
        let end = self.seq + text.len() as u64;
        if let Some(room) = MERGED_BYTES.checked_sub(text.len())
            && (text.is_empty()
                || execute(
                    self.db,
                    merge,
                    params![text, end, self.session, self.seq, kind, turn, room],
                )? > 0)
        {
            self.seq = end;
            return Ok(());
        }
        self.insert(turn, kind, text.len() as u64, text, None)
    }

    /// Appends the call's whole state, and drops the snapshot that this one makes needless.
    pub fn patch_tool(&mut self, turn: Option<u32>, patch: ToolPatch) -> Fallible<()> {
        let sql = "SELECT rowid, turn, body FROM events WHERE session = ? AND tool = ?
                   ORDER BY seq DESC LIMIT 1";
        let row = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get(1)?, row.get(2)?));
        let former: Option<(i64, Option<u32>, String)> = self
            .db
            .prepare_cached(sql)?
            .query_row(params![self.session, patch.id], row)
            .optional()?;
        let (mut tool, mut first_seq, mut turn) = (Tool::default(), self.seq + 1, turn);
        if let Some((rowid, its_turn, body)) = former
            && (!patch.announces || its_turn == turn)
            && let Ok(ToolCall { tool: state, first_seq: began }) = from_json(&body)
        {
            execute(self.db, "DELETE FROM events WHERE rowid = ?", [rowid])?;
            (tool, first_seq, turn) = (state, began, its_turn);
        }
        patch.apply(&mut tool);
        let id = tool.id.clone();
        let body = to_json(&EventKind::Tool { tool, first_seq })?;
        self.insert(turn, "tool", 1, &body, Some((&id, first_seq)))
    }

    fn insert(
        &mut self,
        turn: Option<u32>,
        kind: &str,
        span: u64,
        body: &str,
        tool: Option<(&str, u64)>,
    ) -> Fallible<()> {
        self.seq += span;
        let sql = "INSERT INTO events (session, seq, at, turn, kind, tool, first_seq, body)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let (tool, first_seq) = tool.unzip();
        let values =
            params![self.session, self.seq, self.at.millis(), turn, kind, tool, first_seq, body];
        execute(self.db, sql, values).map(drop)
    }

    /// The start of the last stretch of text that no tool call interrupted.
    pub fn final_message(&self, turn: u32) -> Fallible<String> {
        let sql = "WITH own AS NOT MATERIALIZED (
                       SELECT * FROM events WHERE session = ?1 AND turn = ?2 AND seq >
                           (SELECT after_seq FROM turns WHERE session = ?1 AND number = ?2))
                   SELECT body FROM own WHERE kind = 'text' AND seq > (
                       SELECT coalesce(max(first_seq), 0) FROM own
                       WHERE first_seq < (SELECT max(seq) FROM own WHERE kind = 'text'))
                   ORDER BY seq";
        let mut select = self.db.prepare_cached(sql)?;
        let mut rows = select.query(params![self.session, turn])?;
        let mut message = String::new();
        while message.len() < limits::REPLY_BYTES
            && let Some(row) = rows.next()?
        {
            message += &row.get::<_, String>(0)?;
        }
        Ok(head(&message, limits::REPLY_BYTES).to_owned())
    }
}

/// Whether only a few small events follow `after`, as for a reader that keeps up.
pub fn is_near_end(db: &Connection, id: &SessionId, after: u64) -> Fallible<bool> {
    let sql = "SELECT count(*) < 32 AND total(bytes) < 65536 FROM (
                   SELECT octet_length(body) AS bytes FROM events
                   WHERE session = (SELECT ordinal FROM sessions WHERE id = ?) AND seq > ? LIMIT 32)";
    let values = params![id.as_str(), after.min(i64::MAX as u64)];
    Ok(db.prepare_cached(sql)?.query_row(values, |row| row.get(0))?)
}

pub fn read(db: &Connection, id: &SessionId, after: u64, limit: usize) -> Fallible<Page<Event>> {
    let sql =
        "SELECT seq, at, turn, kind, body FROM events WHERE session = ? AND seq > ? ORDER BY seq";
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query(params![read::ordinal(db, id)?, after.min(i64::MAX as u64)])?;
    let (mut items, mut bytes) = (Vec::<Event>::new(), 0);
    while let Some(row) = rows.next()? {
        if items.len() >= limit.max(1) || bytes > PAGE_BYTES {
            return Ok(Page { next: items.last().map(|event| event.seq), items });
        }
        bytes += row.get_ref(4)?.as_bytes().map_or(0, <[u8]>::len);
        items.push(event(id, row, after)?);
    }
    Ok(Page { items, next: None })
}

/// The whole event that ends at `seq`.
pub fn at(db: &Connection, id: &SessionId, session: i64, seq: u64) -> Fallible<Option<Event>> {
    let sql = "SELECT seq, at, turn, kind, body FROM events WHERE session = ? AND seq = ?";
    Ok(read::all(db, sql, params![session, seq], |row| event(id, row, 0))?.pop())
}

/// A row's event, without any text before the cursor `after`.
fn event(id: &SessionId, row: &rusqlite::Row<'_>, after: u64) -> Fallible<Event> {
    let (seq, body): (u64, String) = (row.get(0)?, row.get(4)?);
    let unseen = |text: String| match usize::try_from(seq - after) {
        Ok(unseen) if unseen < text.len() => crate::model::tail(&text, unseen).to_owned(),
        _ => text,
    };
    let kind = match row.get_ref(3)?.as_str() {
        Ok("text") => Ok(EventKind::Text { text: unseen(body) }),
        Ok("thought") => Ok(EventKind::Thought { text: unseen(body) }),
        Ok("tool") => {
            from_json(&body).map(|ToolCall { tool, first_seq }| EventKind::Tool { tool, first_seq })
        }
        _ => from_json(&body),
    };
    // One damaged event must not hide the rest.
    let kind = kind.unwrap_or_else(|error| EventKind::notice("damaged", error.0.message));
    Ok(Event {
        session: id.clone(),
        seq,
        at: Time::from_millis(row.get(1)?),
        turn: row.get(2)?,
        kind,
    })
}

/// Any event, for the name that serde gives its kind.
#[derive(Deserialize)]
struct Tagged {
    kind: String,
}

/// A `tool` event. These come in floods, and serde reads a tagged enum by copying all its fields.
#[derive(Deserialize)]
struct ToolCall {
    tool: Tool,
    first_seq: u64,
}

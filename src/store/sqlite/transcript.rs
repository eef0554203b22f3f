//! The transcript: how events are numbered, merged and read back.
//!
//! Any cursor ever handed out resumes to the same text and the same final tool states.
//!
//! A row's `kind` is its event's, except that tool calls and prompts from format 1 have `json`.

use rusqlite::{Connection, TransactionBehavior, params};
use serde::Deserialize;

use super::{
    commit::execute,
    failure::{Fallible, from_json, to_json},
    indexer, read,
    tools::{self, PIECE, Piece, ToolCall},
};
use crate::model::{Event, EventKind, Page, SessionId, Time, head, limits};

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

/// How a reader gets the output of a running tool call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Whole,
    InPieces,
}

pub struct Transcript<'a> {
    pub db: &'a Connection,
    pub session: i64,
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
                let divides_at = (*event == EventKind::MessageBreak).then_some(self.seq + 1);
                let kind = from_json::<Tagged>(&body)?.kind;
                return self.insert(turn, &kind, 1, &body, None, divides_at);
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
        self.insert(turn, kind, text.len() as u64, text, None, None)
    }

    pub fn insert(
        &mut self,
        turn: Option<u32>,
        kind: &str,
        span: u64,
        body: &str,
        tool: Option<&str>,
        first_seq: Option<u64>,
    ) -> Fallible<()> {
        self.seq += span;
        // Streamed text is indexed with the event that follows it.
        if !matches!(kind, "text" | "thought" | PIECE) {
            indexer::mark_due(self.db, self.session)?;
        }
        let sql = "INSERT INTO events (session, seq, at, turn, kind, tool, first_seq, body)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let values =
            params![self.session, self.seq, self.at.millis(), turn, kind, tool, first_seq, body];
        execute(self.db, sql, values).map(drop)
    }

    /// The start of the last stretch of text that no tool call or other message interrupted.
    pub fn final_message(&self, turn: u32) -> Fallible<String> {
        let sql = "WITH own AS NOT MATERIALIZED (
                       SELECT * FROM events WHERE session = ?1 AND turn = ?2 AND seq >
                           (SELECT after_seq FROM turns WHERE session = ?1 AND number = ?2))
                   SELECT body FROM own WHERE kind = 'text' AND seq > (
                       SELECT coalesce(max(first_seq), 0) FROM own
                       WHERE kind <> 'tool_output'
                         AND first_seq < (SELECT max(seq) FROM own WHERE kind = 'text'))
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
pub fn is_near_end(db: &Connection, id: &SessionId, after: u64, output: Output) -> Fallible<bool> {
    let sql = "SELECT count(*) < 32 AND total(bytes) < 65536 AND (?3 OR NOT total(is_piece)) FROM (
                   SELECT octet_length(body) AS bytes, kind = 'tool_output' AS is_piece FROM events
                   WHERE session = (SELECT ordinal FROM sessions WHERE id = ?1) AND seq > ?2 LIMIT 32)";
    let values = params![id.as_str(), after.min(i64::MAX as u64), output == Output::InPieces];
    Ok(db.prepare_cached(sql)?.query_row(values, |row| row.get(0))?)
}

pub fn read(
    db: &Connection,
    id: &SessionId,
    after: u64,
    limit: usize,
    output: Output,
) -> Fallible<Page<Event>> {
    let sql =
        "SELECT seq, at, turn, kind, body FROM events WHERE session = ? AND seq > ? ORDER BY seq";
    let mut select = db.prepare_cached(sql)?;
    let session = read::ordinal(db, id)?;
    let mut rows = select.query(params![session, after.min(i64::MAX as u64)])?;
    let (mut items, mut bytes) = (Vec::<Event>::new(), 0);
    while let Some(row) = rows.next()? {
        if items.len() >= limit.max(1) || bytes > PAGE_BYTES {
            return Ok(Page { next: items.last().map(|event| event.seq), items });
        }
        let event = match event(id, row, after)? {
            event if output == Output::InPieces => Some(event),
            Event { kind: EventKind::Tool { tool, first_seq }, .. }
                if !tool.has_ended() && tools::has_piece_after(db, session, first_seq, 0)? =>
            {
                None
            }
            event => whole(db, session, event)?,
        };
        bytes += match &event {
            Some(Event { kind: EventKind::Tool { tool, .. }, .. })
                if row.get_ref(3)?.as_str() == Ok(PIECE) =>
            {
                tool.text_bytes()
            }
            Some(_) => row.get_ref(4)?.as_bytes().map_or(0, <[u8]>::len),
            None => 0,
        };
        items.extend(event);
    }
    Ok(Page { items, next: None })
}

/// A call's last piece stands for its whole state, and its other pieces for nothing.
pub fn whole(db: &Connection, session: i64, event: Event) -> Fallible<Option<Event>> {
    let EventKind::ToolOutput { id, first_seq, .. } = &event.kind else { return Ok(Some(event)) };
    Ok(tools::whole_at(db, session, event.seq, id, *first_seq)?.map(|kind| Event { kind, ..event }))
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
        Ok(PIECE) => from_json(&body)
            .map(|Piece { id, first_seq, text, .. }| EventKind::ToolOutput { id, first_seq, text }),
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

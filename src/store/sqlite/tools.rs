//! Tool calls in the transcript.
//!
//! A call is one row with its whole state, and then a row for each piece of output since. Any other
//! change folds them all into one new row. So output is written twice, however many pieces it has.

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{
    commit::execute,
    failure::{Fallible, from_json, to_json},
    read,
    transcript::Transcript,
};
use crate::model::{EventKind, Tool, ToolContent, ToolPatch, limits, tail};

pub const PIECE: &str = "tool_output";
const LEFT_OUT: &str = "[the start of the output is left out]\n";

/// A `tool` event. These come in floods, and serde reads a tagged enum by copying all its fields.
#[derive(Deserialize)]
pub struct ToolCall {
    pub tool: Tool,
    pub first_seq: u64,
}

/// The body of a piece's row.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub id: String,
    pub first_seq: u64,
    /// How many bytes of pieces the call has had before it, dropped ones included.
    offset: usize,
    pub text: String,
}

/// The row of a call's whole state.
struct Stored {
    rowid: i64,
    turn: Option<u32>,
    call: ToolCall,
}

/// The latest call with this id that `is_it`. Sub-agents, and later turns, may use an id again.
fn find(
    db: &Connection,
    session: i64,
    id: &str,
    is_it: impl Fn(&ToolCall) -> bool,
) -> Fallible<Option<Stored>> {
    let sql = "SELECT rowid, turn, body FROM events WHERE session = ? AND tool = ?
               ORDER BY seq DESC LIMIT 64";
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query(params![session, id])?;
    while let Some(row) = rows.next()? {
        if let Some(call) = from_json(&row.get::<_, String>(2)?).ok().filter(&is_it) {
            return Ok(Some(Stored { rowid: row.get(0)?, turn: row.get(1)?, call }));
        }
    }
    Ok(None)
}

/// The pieces of the call that began at `first_seq`, as one text.
fn joined_pieces(db: &Connection, session: i64, first_seq: u64) -> Fallible<String> {
    let sql = "SELECT body FROM events INDEXED BY tool_output
               WHERE session = ? AND first_seq = ? AND kind = 'tool_output' ORDER BY seq";
    let mut select = db.prepare_cached(sql)?;
    let (mut rows, mut joined) = (select.query(params![session, first_seq])?, None);
    while let Some(row) = rows.next()? {
        let Ok(Piece { offset, text, .. }) = from_json(&row.get::<_, String>(0)?) else { continue };
        *joined.get_or_insert_with(|| if offset == 0 { "" } else { LEFT_OUT }.to_owned()) += &text;
    }
    let mut joined = joined.unwrap_or_default();
    keep_end(&mut joined);
    Ok(joined)
}

fn append(tool: &mut Tool, appended: String) {
    ToolPatch { id: tool.id.clone(), appended, ..ToolPatch::default() }.apply(tool);
}

pub fn has_piece_after(db: &Connection, session: i64, first_seq: u64, seq: u64) -> Fallible<bool> {
    let sql = "SELECT 1 FROM events INDEXED BY tool_output
               WHERE session = ? AND first_seq = ? AND kind = 'tool_output' AND seq > ?";
    Ok(db.prepare_cached(sql)?.exists(params![session, first_seq, seq])?)
}

/// The call's whole state as of the piece at `seq`, unless a later piece will give that.
pub fn whole_at(
    db: &Connection,
    session: i64,
    seq: u64,
    id: &str,
    first_seq: u64,
) -> Fallible<Option<EventKind>> {
    if has_piece_after(db, session, first_seq, seq)? {
        return Ok(None);
    }
    let stored = find(db, session, id, |call| call.first_seq == first_seq)?;
    let Some(mut tool) = stored.map(|stored| stored.call.tool) else { return Ok(None) };
    append(&mut tool, joined_pieces(db, session, first_seq)?);
    Ok(Some(EventKind::Tool { tool, first_seq }))
}

impl Transcript<'_> {
    pub fn patch_tool(&mut self, turn: Option<u32>, mut patch: ToolPatch) -> Fallible<()> {
        let has_its_parent = |call: &ToolCall| {
            call.tool
                .parent
                .as_ref()
                .zip(patch.parent.as_ref())
                .is_none_or(|(one, other)| one == other)
        };
        let former = find(self.db, self.session, &patch.id, has_its_parent)?;
        let former = match former {
            // The id now names another call, so the earlier one gets no more output.
            Some(earlier) if patch.announces && earlier.turn != turn => {
                self.fold_if_in_pieces(earlier)?;
                None
            }
            former => former,
        };
        let Some(former) = former else {
            let mut tool = Tool::default();
            patch.apply(&mut tool);
            return self.put_call(turn, ToolCall { tool, first_seq: self.seq + 1 });
        };
        if let Some(text) = self.added_output(&former.call, &mut patch)? {
            return self.add_piece(&former, text);
        }
        self.fold(former, Some(patch))
    }

    /// The text that the patch adds to the call's output, if it changes nothing else.
    fn added_output(&self, call: &ToolCall, patch: &mut ToolPatch) -> Fallible<Option<String>> {
        fn keeps<T: PartialEq>(new: &Option<T>, old: Option<&T>) -> bool {
            new.is_none() || new.as_ref() == old
        }
        let tool = &call.tool;
        let keeps_the_rest = keeps(&patch.title, Some(&tool.title))
            && keeps(&patch.kind, Some(&tool.kind))
            && keeps(&patch.status, Some(&tool.status))
            && keeps(&patch.locations, Some(&tool.locations))
            && keeps(&patch.input, tool.input.as_ref())
            && keeps(&patch.output, tool.output.as_ref())
            && keeps(&patch.parent, tool.parent.as_ref())
            && (tool.subagent || !patch.subagent);
        Ok(match (patch.content.as_deref(), tool.content.as_slice()) {
            _ if !keeps_the_rest => None,
            (None, _) => Some(std::mem::take(&mut patch.appended)).filter(|text| !text.is_empty()),
            // Most agents send all of the output again each time.
            (Some([ToolContent::Text { text: new }]), [ToolContent::Text { text: old }])
                if !tool.has_ended() =>
            {
                let pieces = joined_pieces(self.db, self.session, call.first_seq)?;
                let more = new.strip_prefix(old).and_then(|rest| rest.strip_prefix(&pieces));
                let fits = |more: &&str| pieces.len() + more.len() <= limits::TOOL_OUTPUT_BYTES;
                more.filter(fits).map(|more| [more, &patch.appended].concat())
            }
            _ => None,
        })
    }

    fn add_piece(&mut self, of: &Stored, text: String) -> Fallible<()> {
        if text.is_empty() {
            return Ok(());
        }
        let (id, first_seq) = (of.call.tool.id.clone(), of.call.first_seq);
        let sql = "SELECT (body ->> '$.offset') + octet_length(body ->> '$.text')
                   FROM events INDEXED BY tool_output
                   WHERE session = ? AND first_seq = ? AND kind = 'tool_output'
                   ORDER BY seq DESC LIMIT 1";
        let mut select = self.db.prepare_cached(sql)?;
        let start = select.query_row(params![self.session, first_seq], |row| row.get(0));
        let end = start.optional()?.unwrap_or(0usize) + text.len();
        let text = tail(&text, limits::TOOL_OUTPUT_BYTES).to_owned();
        let piece = Piece { id, first_seq, offset: end - text.len(), text };
        self.insert(of.turn, PIECE, 1, &to_json(&piece)?, None, Some(first_seq))?;
        // The end of a command's output says how it went, so the start makes room. A piece can be
        // megabytes long, so it goes only once the later ones fill the limit.
        let oldest = "DELETE FROM events WHERE rowid = (
                          SELECT rowid FROM events INDEXED BY tool_output
                          WHERE session = ?1 AND first_seq = ?2 AND kind = 'tool_output'
                          ORDER BY seq LIMIT 1)
                      AND (SELECT body ->> '$.offset' FROM events INDEXED BY tool_output
                           WHERE session = ?1 AND first_seq = ?2 AND kind = 'tool_output'
                           ORDER BY seq LIMIT 1 OFFSET 1) <= ?3";
        if let Some(kept_from) = end.checked_sub(limits::TOOL_OUTPUT_BYTES) {
            while execute(self.db, oldest, params![self.session, first_seq, kept_from])? > 0 {}
        }
        Ok(())
    }

    /// Folds every call that has pieces. A reader that was spared some of them then has them all.
    pub fn fold_calls(&mut self) -> Fallible<()> {
        let sql = "SELECT body ->> '$.id', first_seq FROM events INDEXED BY tool_output
                   WHERE session = ? AND kind = 'tool_output' GROUP BY first_seq";
        let call = |row: &rusqlite::Row<'_>| Ok((row.get::<_, String>(0)?, row.get::<_, u64>(1)?));
        for (id, first_seq) in read::all(self.db, sql, [self.session], call)? {
            if let Some(stored) = find(self.db, self.session, &id, |it| it.first_seq == first_seq)?
            {
                self.fold(stored, None)?;
            }
        }
        Ok(())
    }

    fn fold_if_in_pieces(&mut self, stored: Stored) -> Fallible<()> {
        match has_piece_after(self.db, self.session, stored.call.first_seq, 0)? {
            true => self.fold(stored, None),
            false => Ok(()),
        }
    }

    /// Appends the call's whole state, and drops the rows that this makes needless.
    fn fold(
        &mut self,
        Stored { rowid, turn, mut call }: Stored,
        patch: Option<ToolPatch>,
    ) -> Fallible<()> {
        let pieces = joined_pieces(self.db, self.session, call.first_seq)?;
        execute(self.db, "DELETE FROM events WHERE rowid = ?", [rowid])?;
        if !pieces.is_empty() {
            let sql = "DELETE FROM events INDEXED BY tool_output
                       WHERE session = ? AND first_seq = ? AND kind = 'tool_output'";
            execute(self.db, sql, params![self.session, call.first_seq])?;
        }
        let is_appended = patch.as_ref().is_none_or(|patch| patch.content.is_none());
        let grows = !pieces.is_empty() || patch.as_ref().is_some_and(|it| !it.appended.is_empty());
        append(&mut call.tool, pieces);
        patch.into_iter().for_each(|patch| patch.apply(&mut call.tool));
        if is_appended
            && grows
            && let Some(ToolContent::Text { text }) = call.tool.content.last_mut()
        {
            keep_end(text);
        }
        self.put_call(turn, call)
    }

    fn put_call(
        &mut self,
        turn: Option<u32>,
        ToolCall { tool, first_seq }: ToolCall,
    ) -> Fallible<()> {
        // A sub-agent's calls go on beside the reply, and do not divide it.
        let (id, divides_at) = (tool.id.clone(), tool.parent.is_none().then_some(first_seq));
        let body = to_json(&EventKind::Tool { tool, first_seq })?;
        self.insert(turn, "tool", 1, &body, Some(&id), divides_at)
    }
}

fn keep_end(text: &mut String) {
    if text.len() > limits::TOOL_OUTPUT_BYTES {
        *text = [LEFT_OUT, tail(text, limits::TOOL_OUTPUT_BYTES - LEFT_OUT.len())].concat();
    }
}

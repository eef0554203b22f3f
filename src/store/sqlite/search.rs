//! Queries of the search index, and the form that text has in it.

use rusqlite::{Connection, Row, params};

use super::{
    failure::{Fallible, to_json},
    indexer::{self, IDS_PER_MILLISECOND},
    read,
};
use crate::model::{Hit, HitKind, Placement, Search, SearchResults, SnippetPart, Time};

const PAGE_HITS: usize = 20;
const MOST_HITS: usize = 200;
/// A shorter word is searched for whole, since it would be the start of too many others.
const SHORTEST_PREFIX: usize = 3;
/// A zero-width space, which the tokenizer takes for the end of a word.
const WORD_BREAK: char = '\u{200b}';
/// What a snippet has around each match. No stored text has a control character.
const MATCH_START: char = '\u{2}';
const MATCH_END: char = '\u{3}';

/// Whether its script has no spaces between words, or joins particles to them as Korean does.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{0e00}'..='\u{0eff}' // Thai and Lao
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{30ff}' // kana
        | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' // Han
        | '\u{ac00}'..='\u{d7af}' // Hangul
        | '\u{ff66}'..='\u{ff9f}' // half-width kana
    )
}

/// The text as it is stored. Each character of an unspaced script is a word of its own, so that any
/// run of them can be found as a phrase. SQLite's trigrams would miss the many words of two.
pub fn searchable(text: &str) -> String {
    let mut stored = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if c.is_control() => stored.push(' '),
            _ if is_unspaced(c) => stored.extend([WORD_BREAK, c, WORD_BREAK]),
            _ => stored.push(c),
        }
    }
    stored
}

/// Each word is quoted, so that nothing in it is FTS5's syntax.
fn expression(words: &str) -> String {
    let phrase = |word: &str| {
        let last_letters =
            word.chars().rev().take_while(|c| c.is_alphanumeric() && !is_unspaced(*c));
        let prefix = if last_letters.count() >= SHORTEST_PREFIX { "*" } else { "" };
        format!("\"{}\"{prefix} ", searchable(word).replace('"', "\"\""))
    };
    words
        .split_whitespace()
        .filter(|word| word.contains(char::is_alphanumeric))
        .map(phrase)
        .collect()
}

pub fn find(db: &Connection, search: &Search) -> Fallible<SearchResults> {
    let (expression, indexing) = (expression(&search.words), indexer::is_behind(db)?);
    if expression.is_empty() {
        return Ok(SearchResults { indexing, ..SearchResults::default() });
    }
    let limit = search.limit.unwrap_or(PAGE_HITS).clamp(1, MOST_HITS);
    let sessions = search.sessions.as_ref().map(to_json).transpose()?;
    let (first, last) = match &sessions {
        Some(sessions) => span_of(db, sessions)?,
        None => (0, i64::MAX),
    };
    let last = search.after.map_or(last, |after| last.min(after.min(i64::MAX as u64) as i64 - 1));
    // CROSS JOIN keeps the index outermost, so that the reading stops with the page's last hit.
    let sql = "SELECT m.id AS number, s.id, s.name, s.project, s.archived_at NOTNULL AS archived,
                   m.kind, m.turn, m.after_seq,
                   snippet(message_words, 0, char(2), char(3), '…', 24) AS snippet
               FROM message_words
               CROSS JOIN messages m ON m.id = message_words.rowid
               CROSS JOIN sessions s ON s.ordinal = m.session
               WHERE message_words MATCH ?1 AND message_words.rowid BETWEEN ?6 AND ?2
                 AND s.removed_at IS NULL
                 AND (?3 IS NULL OR s.placement = ?3)
                 AND (?4 IS NULL OR s.id IN (SELECT value FROM json_each(?4)))
               ORDER BY message_words.rowid DESC LIMIT ?5";
    let values = params![expression, last, search.placement, sessions, limit + 1, first];
    let mut found =
        read::all(db, sql, values, |row| Ok((row.get::<_, u64>("number")?, hit_of(row)?)))?;
    let next = (found.len() > limit).then(|| found[limit - 1].0);
    found.truncate(limit);
    Ok(SearchResults { items: found.into_iter().map(|(_, hit)| hit).collect(), next, indexing })
}

/// The ids of the first and last messages of these sessions. Without them, a search in one old
/// session would read through every later session's matches.
fn span_of(db: &Connection, sessions: &str) -> Fallible<(i64, i64)> {
    let sql = "SELECT coalesce(min(m.id), 0), coalesce(max(m.id), 0)
               FROM sessions s CROSS JOIN messages m ON m.session = s.ordinal
               WHERE s.id IN (SELECT value FROM json_each(?))";
    Ok(db.prepare_cached(sql)?.query_row([sessions], |row| Ok((row.get(0)?, row.get(1)?)))?)
}

fn hit_of(row: &Row<'_>) -> Fallible<Hit> {
    Ok(Hit {
        session: row.get::<_, String>("id")?.into(),
        name: row.get("name")?,
        placement: Placement::of(row.get::<_, Option<String>>("project")?.map(Into::into)),
        archived: row.get("archived")?,
        kind: match row.get::<_, String>("kind")?.as_str() {
            "prompt" => HitKind::Prompt,
            "tool" => HitKind::Tool,
            _ => HitKind::Reply,
        },
        turn: row.get("turn")?,
        after_seq: row.get("after_seq")?,
        at: Time::from_millis(row.get::<_, i64>("number")? / IDS_PER_MILLISECOND),
        snippet: parts_of(&row.get::<_, String>("snippet")?),
    })
}

fn parts_of(snippet: &str) -> Vec<SnippetPart> {
    /// A word can be as long as its message, such as a line of base64.
    const PART_BYTES: usize = 400;
    let snippet = snippet.replace(WORD_BREAK, "").split_whitespace().collect::<Vec<_>>().join(" ");
    let parts = snippet.split([MATCH_START, MATCH_END]).enumerate();
    let part = |(index, text): (usize, &str)| {
        let cut = if index == 0 { crate::model::tail } else { crate::model::head };
        SnippetPart { text: cut(text, PART_BYTES).to_owned(), matched: index % 2 == 1 }
    };
    parts.filter(|(_, text)| !text.is_empty()).map(part).collect()
}

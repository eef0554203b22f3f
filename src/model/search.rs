//! Searching transcripts.

use serde::{Deserialize, Serialize};

use super::{Error, Placement, Result, SessionId, Time, limits};

/// What to search for, and where.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// Plain text with no operators. A message must have every word, or a word that begins with it.
    pub words: String,
    /// Only in the placement with this key.
    pub placement: Option<String>,
    /// Only in these sessions.
    pub sessions: Option<Vec<SessionId>>,
    /// The `next` of the page before.
    pub after: Option<u64>,
    /// The most hits in a page: 20 by default, and no more than 200.
    pub limit: Option<usize>,
}

impl Search {
    /// A search of every session.
    pub fn new(words: impl Into<String>) -> Self {
        Self { words: words.into(), ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.words.trim().len() {
            0 => Err(Error::invalid("there is nothing to search for")),
            bytes if bytes > limits::SEARCH_BYTES => {
                Err(Error::too_large("the search", bytes, limits::SEARCH_BYTES))
            }
            _ => Ok(()),
        }
    }
}

/// A page of hits, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SearchResults {
    /// This page.
    pub items: Vec<Hit>,
    /// The `after` that gives the next page; none at the end.
    pub next: Option<u64>,
    /// Some transcripts are not indexed yet, so hits may be missing.
    pub indexing: bool,
}

/// A message that has the words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Hit {
    /// Its session.
    pub session: SessionId,
    /// That session's name.
    pub name: String,
    /// The group that the session is listed under.
    pub placement: Placement,
    /// Whether the session is archived.
    pub archived: bool,
    /// What sort of message it is.
    pub kind: HitKind,
    /// Its turn, if any.
    pub turn: Option<u32>,
    /// The cursor just before it. For a tool call, that is one less than its `first_seq`.
    pub after_seq: u64,
    /// When it began.
    pub at: Time,
    /// The text around the words, on one line.
    pub snippet: Vec<SnippetPart>,
}

/// The kinds of message that are searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HitKind {
    /// A prompt.
    Prompt,
    /// Text of the agent's.
    Reply,
    /// A tool call's title.
    Tool,
}

/// A stretch of a hit's snippet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SnippetPart {
    /// Plain text.
    pub text: String,
    /// It is one of the words searched for.
    pub matched: bool,
}

//! A person's comments on the lines of a session's diff.

use serde::{Deserialize, Serialize};

use super::{Error, Result, Time, check_name, limits};

/// How many lines on each side of a commented one are kept.
const NEIGHBOURS: usize = 3;

/// The line that a comment is about, as it was when the comment was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CommentedLine {
    /// From 1. For a removed line it counts in the old file.
    pub number: u32,
    /// The diff removes it.
    #[serde(default)]
    pub removed: bool,
    /// Its text.
    pub text: String,
    /// Up to 3 lines above it, by which a client finds it again once the file has changed.
    #[serde(default)]
    pub before: Vec<String>,
    /// Up to 3 lines below it.
    #[serde(default)]
    pub after: Vec<String>,
}

/// A review comment to save.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewReviewComment {
    /// The file, from the root of the repository.
    pub path: String,
    /// The line.
    pub line: CommentedLine,
    /// What the person says.
    pub text: String,
}

/// A comment that has not been sent to the agent yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReviewComment {
    /// Chosen by the client, and unique in the session.
    pub id: String,
    /// The file, from the root of the repository.
    pub path: String,
    /// The line.
    pub line: CommentedLine,
    /// What the person says.
    pub text: String,
    /// When it was last saved.
    pub updated_at: Time,
}

/// Enough about a session's review comments to tell when to read them again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReviewComments {
    /// How many there are.
    pub count: usize,
    /// When the latest was saved.
    pub updated_at: Time,
}

impl ReviewComments {
    pub(crate) fn of(comments: &[ReviewComment]) -> Option<Self> {
        let updated_at = comments.iter().map(|comment| comment.updated_at).max()?;
        Some(Self { count: comments.len(), updated_at })
    }
}

impl ReviewComment {
    /// A line of a minified file can be megabytes long, so lines are cut and not refused.
    pub(crate) fn new(id: &str, new: NewReviewComment, now: Time) -> Result<Self> {
        let NewReviewComment { path, mut line, text } = new;
        check_name(id).map_err(|error| error.context("the comment's id"))?;
        if text.trim().is_empty() || path.is_empty() {
            return Err(Error::invalid("a comment needs a file and some text"));
        }
        let bytes = text.len() + path.len();
        if bytes > limits::COMMENT_BYTES {
            return Err(Error::too_large("the comment", bytes, limits::COMMENT_BYTES));
        }
        line.before.drain(..line.before.len().saturating_sub(NEIGHBOURS));
        line.after.truncate(NEIGHBOURS);
        for text in line.before.iter_mut().chain(&mut line.after).chain([&mut line.text]) {
            text.truncate(super::head(text, limits::COMMENTED_LINE_BYTES).len());
        }
        Ok(Self { id: id.to_owned(), path, line, text, updated_at: now })
    }

    /// Such as `src/cart.ts:12`.
    pub fn location(&self) -> String {
        let removed = if self.line.removed { " (removed line)" } else { "" };
        format!("{}:{}{removed}", self.path, self.line.number)
    }

    /// The prompt that gives these to the agent, in the order of the diff.
    pub(crate) fn prompt_of(comments: &[Self]) -> String {
        let mut sorted: Vec<_> = comments.iter().collect();
        sorted.sort_by_key(|comment| (&comment.path, comment.line.number));
        let parts = sorted.iter().map(|comment| {
            let (line, text) = (comment.line.text.trim(), comment.text.trim());
            format!("\n\n{}\n> {line}\n{text}", comment.location())
        });
        format!("Please address these review comments.{}", parts.collect::<String>())
    }
}

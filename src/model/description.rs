//! The title and description under which a session's work is published.

use serde::{Deserialize, Serialize};

use super::{Environment, Error, Result, limits};

/// What a pull request, and a commit that is pushed or squashed, says of a session's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Description {
    /// One line.
    pub title: String,
    /// Markdown.
    pub body: String,
    /// Who wrote them.
    pub by: DescribedBy,
    /// The commit message for the work since the last push.
    pub latest: Option<String>,
    /// A turn has changed files since it was written.
    pub stale: bool,
}

/// Who wrote a [`Description`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DescribedBy {
    /// The session's agent. It is asked again when the work has changed.
    Agent,
    /// A person. It stays until a person replaces it.
    Person,
    /// Hostler, from the subjects of the commits, because the agent could not be asked.
    Commits,
}

impl Description {
    pub(crate) fn new(title: String, body: String, by: DescribedBy) -> Self {
        Self { title, body, by, latest: None, stale: false }
    }

    /// The title and the body as one commit message.
    pub fn message(&self) -> String {
        format!("{}\n\n{}", self.title, self.body).trim_end().to_owned()
    }
}

/// How to describe a session's work. With no field set, its agent is asked unless the description
/// is up to date.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Describe {
    /// Your own title.
    pub title: Option<String>,
    /// Your own description.
    pub body: Option<String>,
    /// Ask the agent for a new one, whatever there is.
    #[serde(default)]
    pub again: bool,
    /// Someone will answer the agent's approvals. Otherwise the first one fails the request.
    #[serde(default)]
    pub attended: bool,
    /// A repeat with this key joins the first request, and starts no other.
    pub key: Option<String>,
    /// The caller's whole environment, for the `commit-msg` hook.
    pub environment: Option<Environment>,
}

/// Fails unless a forge and git can both take the text.
pub(crate) fn check_text(title: Option<&str>, body: Option<&str>) -> Result<()> {
    let (title_bytes, body_bytes) = (title.map_or(0, str::len), body.map_or(0, str::len));
    if title.is_some_and(|title| title.trim().is_empty() || title.trim().contains(char::is_control))
    {
        Err(Error::invalid("a title is one line that is not empty"))
    } else if title_bytes > limits::TITLE_BYTES {
        Err(Error::too_large("the title", title_bytes, limits::TITLE_BYTES))
    } else if body_bytes > limits::DESCRIPTION_BYTES {
        Err(Error::too_large("the description", body_bytes, limits::DESCRIPTION_BYTES))
    } else if body.is_some_and(|body| body.contains('\0')) {
        Err(Error::invalid("the description has a NUL character"))
    } else {
        Ok(())
    }
}

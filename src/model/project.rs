//! What a new session can start from.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RepoSettings;

/// The repository that a directory is in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Project {
    /// Its main checkout; none outside git.
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub path: Option<PathBuf>,
    /// The branch that the directory is on.
    pub branch: Option<String>,
    /// Its local branches, those with the latest commits first.
    pub branches: Vec<String>,
    /// The branches of its remotes as last fetched, such as `origin/main`, in the same order.
    #[serde(default)]
    pub remote_branches: Vec<String>,
    /// What its `.hostler.toml` says, accepted or not.
    pub settings: Option<RepoSettings>,
}

/// The directories that a typed path may be the start of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Directories {
    /// The typed path, with `~` expanded.
    pub path: String,
    /// At most 50, repositories first.
    pub items: Vec<Directory>,
}

/// One of some [`Directories`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Directory {
    /// Absolute.
    pub path: String,
    /// It has a `.git` of its own.
    pub is_repository: bool,
}

/// A `.hostler.toml` made from what a project's files say of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ProposedSettings {
    /// Where it belongs.
    #[cfg_attr(feature = "server", schema(value_type = String))]
    pub file: PathBuf,
    /// The file's text, whose comments say where each line comes from.
    pub text: String,
    /// What that text says.
    pub settings: RepoSettings,
    /// What else the project needs before the file works well.
    pub warnings: Vec<String>,
    /// Whether the file has been written.
    pub written: bool,
}

//! Workspaces and the work in them: what callers send, and what they get back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    BeforeSync, CheckOutcome, Comment, Description, LOCAL_NODE, NewTurn, Place, PullRequest,
    RefusedCommit, RemoteBranch, SessionId, SyncStrategy, Time, Turn, forge::Tracking,
};

/// A directory that agents work in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Workspace {
    /// Unique in the home.
    pub id: String,
    /// Where it is.
    #[cfg_attr(feature = "server", schema(value_type = String))]
    pub path: PathBuf,
    /// Whether it is a worktree of Hostler's, not the user's own directory.
    pub worktree: bool,
    /// Its repository, if it is in one.
    pub repos: Vec<Repo>,
    /// Whether it can be worked in.
    #[serde(default)]
    pub state: WorkspaceState,
    /// Whether each completed turn is committed.
    #[serde(default)]
    pub auto_commit: bool,
    /// Files copied in that git does not ignore. No snapshot, commit or merge has them.
    #[serde(default)]
    pub private: Vec<String>,
    /// Files and directories copied in that git ignores. They stay out even if it stops doing so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copied: Vec<String>,
    /// The directory under `path` in which agents start, if not at the root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub dir: Option<PathBuf>,
    /// The node that it is on, unless it is a directory of the host's own machine. `path` is then
    /// a path on that node, from when it first has a place there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// What it has on that node now. With none, its files are in a git ref until they are needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

impl Workspace {
    pub(crate) fn new(id: String, path: PathBuf, worktree: bool, repo: Option<Repo>) -> Self {
        let (repos, state) = (repo.into_iter().collect(), WorkspaceState::Ready);
        let (private, copied, dir, node, place, auto_commit) = Default::default();
        Self { id, path, worktree, repos, state, auto_commit, private, copied, dir, node, place }
    }

    /// The name of its node, which is `local` for the host's own machine.
    pub fn node_name(&self) -> &str {
        self.node.as_deref().unwrap_or(LOCAL_NODE)
    }

    /// Whether all that runs in it is confined.
    pub fn is_sandboxed(&self) -> bool {
        self.node_name() == super::SANDBOX_NODE
    }

    /// Its place, if that has its files.
    pub(crate) fn ready_place(&self) -> Option<&Place> {
        self.place.as_ref().filter(|place| place.is_ready())
    }

    /// The id of the place that a run would start in; none on the host's own machine. It fails if
    /// the place has been lost or replaced since the workspace was set up.
    pub(crate) fn place_for_launch(&self) -> super::Result<Option<String>> {
        match (&self.node, self.ready_place()) {
            (None, _) => Ok(None),
            (_, Some(place)) if self.state == WorkspaceState::Ready => Ok(Some(place.id.clone())),
            (Some(node), _) => {
                let message = format!("the workspace keeps losing its place on node `{node}`");
                Err(super::Error::new(super::Code::NodeLost, message))
            }
        }
    }

    /// Where its agents start.
    pub fn agent_dir(&self) -> PathBuf {
        self.path.iter().chain(self.dir.iter().flatten()).collect()
    }

    /// Whether its files are in a git ref, and not to be looked for on disk.
    pub(crate) fn is_archived(&self) -> bool {
        matches!(self.state, WorkspaceState::Shelved | WorkspaceState::Restoring)
    }
}

/// Whether a workspace can be worked in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WorkspaceState {
    /// It can.
    #[default]
    Ready,
    /// The repository's set-up command runs before the next launch.
    Unprepared,
    /// Its files are kept in a git ref.
    Shelved,
    /// Its files are being brought back.
    Restoring,
}

/// A workspace's place in a git repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Repo {
    /// The repository's main checkout.
    #[cfg_attr(feature = "server", schema(value_type = String))]
    pub source: PathBuf,
    /// The branch that the work is on.
    pub branch: Option<String>,
    /// The commit that the work began from.
    pub base_commit: Option<String>,
    /// The branch that the work is meant for: a local one, or a remote's such as `origin/main`.
    pub target: Option<String>,
    /// Whether the target had all of the work when it was last measured.
    pub landed: bool,
    /// When it was last found to have landed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed_at: Option<Time>,
    /// It was made for a draft, and catches up with its target before its first run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "server", schema(ignore))]
    pub(crate) is_draft: bool,
    /// That catch-up has begun, so its branch may have moved while `base_commit` has not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "server", schema(ignore))]
    pub(crate) is_catching_up: bool,
    /// Its last check. A session's `work.check` says whether that still holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked: Option<CheckOutcome>,
    /// Its last automatic commit, if that was refused. A session's `work.problem` says whether
    /// that still matters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_commit: Option<RefusedCommit>,
    /// What is published of the work that has not landed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<Description>,
    /// The branch that its pull request comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<RemoteBranch>,
    /// Set while its last sync can be undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_sync: Option<BeforeSync>,
    /// The issue that it was started from, as a pull request refers to it: `#12`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<String>,
    /// Its latest pull request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    /// Comments that wait for a person, because their authors have no write access.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_comments: Vec<Comment>,
    /// It is stored, and taken out of the sessions that callers read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "server", schema(ignore, value_type = Option<Object>))]
    pub(crate) tracking: Option<Box<Tracking>>,
}

impl Repo {
    pub(crate) fn new(
        source: PathBuf,
        branch: Option<String>,
        base_commit: Option<String>,
        target: Option<String>,
    ) -> Self {
        Self {
            source,
            branch,
            base_commit,
            target,
            landed: false,
            landed_at: None,
            is_draft: false,
            is_catching_up: false,
            checked: None,
            refused_commit: None,
            description: None,
            upstream: None,
            before_sync: None,
            issue: None,
            pull_request: None,
            held_comments: Vec::new(),
            tracking: None,
        }
    }
}

/// A session's changes, committed or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Diff {
    /// What the changes are measured from.
    pub base: String,
    /// The files that changed.
    pub files: Vec<FileChange>,
    /// A unified diff. Bytes that are not UTF-8 are replaced.
    pub patch: String,
    /// The workspace's node does not answer, so this is as of the last checkpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    #[serde(skip)]
    pub(crate) content: Option<Vec<u8>>,
}

/// Which of a session's changes to read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffQuery {
    /// Only what this turn changed.
    pub turn: Option<u32>,
    /// Compare with this other session's files, and not with where the work began.
    pub from: Option<SessionId>,
    /// Only these files, directories or patterns, as git takes them at the repository's root.
    pub paths: Vec<String>,
    /// Only the files: the `patch` is empty.
    pub stat: bool,
}

/// A file before a diff's changes, or after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum DiffSide {
    /// Before.
    Old,
    /// After.
    New,
}

/// One file of a [`Diff`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FileChange {
    /// From the repository's root.
    pub path: String,
    /// Its path before a rename.
    pub old_path: Option<String>,
    /// Lines added; none for a binary file.
    pub added: Option<u64>,
    /// Lines removed; none for a binary file.
    pub removed: Option<u64>,
}

/// Another session whose unlanded work changes the same files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Overlap {
    /// That session.
    pub session: SessionId,
    /// Its name.
    pub name: String,
    /// The first of those files.
    pub files: Vec<String>,
}

/// What shelving a session does, or would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Shelved {
    /// The session.
    pub session: SessionId,
    /// Its name.
    pub name: String,
    /// The git ref that keeps its worktree's work, committed or not.
    pub kept: Option<String>,
    /// The ignored files and directories that go with the worktree.
    pub ignored: Vec<String>,
    /// Its directory, if that stays on disk because it is no longer a worktree of its repository.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub left: Option<PathBuf>,
}

/// Where a new session branches off another.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fork {
    /// The other session.
    pub session: SessionId,
    /// The last turn to take. Default: all of them, with the files as they are now.
    pub turn: Option<u32>,
}

impl Fork {
    /// All of `session`, as it is now.
    pub fn of(session: SessionId) -> Self {
        Self { session, turn: None }
    }
}

/// Turns to retract.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rewind {
    /// The first turn to retract. Default: the last one that reached the agent.
    pub turn: Option<u32>,
    /// What to send in their place.
    pub send: Option<NewTurn>,
    /// Leave the files as they are.
    #[serde(default)]
    pub keep_files: bool,
}

/// What a [`Rewind`] did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Rewound {
    /// The first turn that was retracted.
    pub from: u32,
    /// The last one.
    pub through: u32,
    /// The git ref that keeps the files as they were.
    pub kept: Option<String>,
    /// The turn that was sent in their place.
    pub turn: Option<Turn>,
}

/// How to write a session out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ExportFormat {
    /// For reading.
    #[default]
    #[cfg_attr(feature = "cli", value(alias = "md"))]
    Markdown,
    /// The session and all of its events.
    Json,
}

/// A repository's `.hostler.toml`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RepoSettings {
    /// A shell command that makes a new worktree ready.
    pub setup: Option<String>,
    /// A shell command that must pass before a merge lands.
    pub check: Option<String>,
    /// Untracked files to copy into a new worktree, as `.gitignore` patterns.
    #[serde(default, deserialize_with = "one_or_many")]
    pub copy: Vec<String>,
    /// Ignored directories that a set-up gets from the project's last one, as `.gitignore` patterns.
    #[serde(default, deserialize_with = "patterns", skip_serializing_if = "Vec::is_empty")]
    pub reuse: Vec<String>,
    /// Whether to commit after each completed turn. Default: as the home's configuration says.
    pub auto_commit: Option<bool>,
    /// The target of new sessions, such as `origin/main`. Default: the branch that the user is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// How a sync takes in new commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncStrategy>,
    /// Logins on the forge, such as bots, whose text reaches an agent without approval.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub trusted_authors: Vec<String>,
    /// Files that a goal's check takes from the target, as `.gitignore` patterns.
    #[serde(default, deserialize_with = "patterns", skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<String>,
    /// Further hosts that its sandboxes may connect to, each as `HOST` or `HOST:PORT`.
    #[serde(default, deserialize_with = "hosts", skip_serializing_if = "Vec::is_empty")]
    pub allow_hosts: Vec<String>,
}

/// A `.hostler.toml` that has been accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Trusted {
    /// The file; none if the project has none.
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub file: Option<PathBuf>,
    /// What it says.
    pub settings: RepoSettings,
}

/// Git takes a malformed pattern as one that matches nothing, which would protect nothing.
fn patterns<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let patterns = one_or_many(from)?;
    for pattern in &patterns {
        let path = pattern.strip_prefix('!').unwrap_or(pattern);
        let opened = path.match_indices('[').rfind(|(at, _)| !path[..*at].ends_with('\\'));
        let flaw = if path.trim_matches('/').is_empty() || path.trim() != path {
            "is empty, or has space at one end"
        } else if path.contains(char::is_control) || path.ends_with('\\') {
            "has a control character, or ends with a backslash"
        } else if path.split('/').any(|part| matches!(part, "." | "..")) || path.contains("//") {
            "has `.`, `..` or `//` in its path; write it from the repository's root"
        } else if opened.is_some_and(|(at, _)| !path[at..].contains(']')) {
            "has a `[` that is never closed"
        } else if path.contains('{') && path.contains(',') {
            "has braces, which git does not expand; give each as a pattern of its own"
        } else {
            continue;
        };
        return Err(serde::de::Error::custom(format!("the pattern {pattern:?} {flaw}")));
    }
    Ok(patterns)
}

fn hosts<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let read = |text| super::HostRule::try_from(text).map(String::from);
    one_or_many(from)?
        .into_iter()
        .map(read)
        .collect::<Result<_, _>>()
        .map_err(serde::de::Error::custom)
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let many = match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(one) => return Ok(vec![one]),
        many => many,
    };
    Vec::deserialize(many).map_err(serde::de::Error::custom)
}

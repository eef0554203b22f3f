//! The hidden refs in which work is kept. Garbage collection spares what they reach.

use super::SessionId;

/// All of a session's refs are under this.
pub fn of_session(session: &SessionId) -> String {
    format!("refs/hostler/sessions/{session}")
}

pub fn before(session: &SessionId, turn: u32) -> String {
    format!("{}/turns/{turn}/before", of_session(session))
}

pub fn after(session: &SessionId, turn: u32) -> String {
    format!("{}/turns/{turn}/after", of_session(session))
}

/// The files as a rewind found them.
pub fn retracted(session: &SessionId, rewind: &str) -> String {
    format!("{}/retracted/{rewind}", of_session(session))
}

/// All of a workspace's refs are under this.
pub fn of_workspace(workspace: &str) -> String {
    format!("refs/hostler/workspaces/{workspace}")
}

pub fn shelved(workspace: &str) -> String {
    format!("{}/shelved", of_workspace(workspace))
}

/// The work as it was before a merge squashed or rebased it.
pub fn landed(workspace: &str, commit: &str) -> String {
    format!("{}/landed/{commit}", of_workspace(workspace))
}

/// Each time that a workspace's work has landed has a numbered ref under this.
pub fn landings(workspace: &str) -> String {
    format!("{}/landings", of_workspace(workspace))
}

/// It exists if the workspace was removed because its work seemed to be merged.
pub fn removed_as_merged(workspace: &str) -> String {
    format!("{}/removed-as-merged", of_workspace(workspace))
}

/// The last commit that a workspace had of its remote branch: pushed by it, or taken in by a sync.
pub fn had(workspace: &str) -> String {
    format!("{}/remote/had", of_workspace(workspace))
}

/// The last commit that it began to push, which may or may not have arrived.
pub fn pushing(workspace: &str) -> String {
    format!("{}/remote/pushing", of_workspace(workspace))
}

/// Its remote branch as last fetched.
pub fn fetched(workspace: &str) -> String {
    format!("{}/remote/fetched", of_workspace(workspace))
}

/// The files as a sync, or the undo of one, found them.
pub fn synced(workspace: &str, id: &str) -> String {
    format!("{}/synced/{id}", of_workspace(workspace))
}

/// What the repository knows of a workspace on another node is under this.
pub fn on_node(workspace: &str) -> String {
    format!("{}/node", of_workspace(workspace))
}

/// The mirror: its files, index and `HEAD` as they were last fetched from there.
pub fn mirror(workspace: &str) -> String {
    format!("{}/mirror", on_node(workspace))
}

/// Where its branch was when the worktree was last seen, on a node or before an archive. While this
/// exists, the branch is the workspace's own wherever it has moved to.
pub fn agreed(workspace: &str) -> String {
    format!("{}/agreed", on_node(workspace))
}

/// The last tip of its target that the node was sent.
pub fn sent(workspace: &str) -> String {
    format!("{}/sent", on_node(workspace))
}

/// The stashes and other branches that it had when it last left a place on another node.
pub fn aside(workspace: &str) -> String {
    format!("{}/aside", of_workspace(workspace))
}

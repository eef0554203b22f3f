//! What the host asks of a node, which is the machine where a workspace's files are.
//!
//! Calls are coarse, and their arguments and answers are plain values, so that they can cross a
//! byte stream. A call that changes anything is safe to repeat after a crash.

mod values;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::values::*;
use super::{
    Allow, Code, Diff, Environment, Error, Project, Pushed, RepoSettings, Result, Service,
    ServiceLog, SessionId, Strategy, Trusted, Workspace, record::Follows,
};

/// One kind of call, with the type of its answer.
pub trait NodeCall: Into<Call> {
    type Answer;

    /// Fails if `answer` is that of another kind of call.
    fn unpack(answer: Answer) -> Result<Self::Answer>;
}

macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? } -> $answer:ty;)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "a call is made once and moved once")]
        pub enum Call { $($name($name)),* }

        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "an answer is made once and moved once")]
        pub enum Answer { $($name($answer)),* }

        impl Call {
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => stringify!($name)),* }
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Serialize, Deserialize)]
            pub struct $name { $(pub $field: $type),* }

            impl From<$name> for Call {
                fn from(call: $name) -> Self {
                    Self::$name(call)
                }
            }

            impl NodeCall for $name {
                type Answer = $answer;

                fn unpack(answer: Answer) -> Result<$answer> {
                    match answer {
                        Answer::$name(answer) => Ok(answer),
                        _ => Err(wrong_answer(stringify!($name))),
                    }
                }
            }
        )*
    };
}

fn wrong_answer(call: &str) -> Error {
    Error::new(Code::Internal, format!("the node gave the wrong kind of answer to {call}"))
}

calls! {
    // The node itself.

    /// Adopts the services that an earlier host left, and ends its scripts and git commands.
    Recover {} -> ();
    /// Ends every service, script and git command.
    EndAll {} -> ();
    /// The environment that the user's login shell makes of the call's.
    LoginEnvironment {} -> Environment;

    // Directories and projects. None of these changes a repository.

    /// `path` with links resolved, if it is a directory that a session can work in.
    ResolveDirectory { path: PathBuf } -> PathBuf;
    /// The main checkout of the repository that holds `dir`. For the usual layouts it runs no git.
    FindProject { dir: PathBuf } -> Option<PathBuf>;
    /// The working tree that holds `dir`; none outside git.
    Locate { dir: PathBuf } -> Option<Location>;
    /// With a `target`, the settings are those that a merge into that branch would use.
    DescribeProject { dir: PathBuf, target: Option<String> } -> Project;
    /// Fails with `untrusted` unless the user has accepted this exact `.hostler.toml`.
    ReadSettings { project: PathBuf } -> RepoSettings;
    /// With a `target`, it accepts the file that a merge into that branch would use.
    TrustSettings { project: PathBuf, target: Option<String> } -> Trusted;
    /// Where a worktree would start: at `base`, or else at the working tree's HEAD.
    FindStart { location: Location, base: Option<String> } -> Start;
    ListUncommitted { dir: PathBuf } -> Vec<String>;
    /// The full ref name of `revision`, which is empty if it has none. Then the branches and tags
    /// that contain its commit, with `HEAD` if that does.
    FindRefs { dir: PathBuf, revision: String } -> (String, Vec<String>);

    // Worktrees.

    /// Where a fork starts: at the checkpoint after `turn`, or else at the files as they are.
    FindForkPoint { checkout: Checkout, session: SessionId, turn: Option<u32> } -> (Start, Seed);
    /// Chooses a new worktree's path and branch, and makes nothing.
    PlanWorktree { id: String, name: String, start: Start, branch: Option<String> } -> Workspace;
    /// Fails if the worktree would lack the directory `dir`.
    CreateWorktree { checkout: Checkout, copy: Vec<String>, seed: Seed, dir: Option<PathBuf> }
        -> Copies;
    /// Fails unless the directory is still a working tree of its repository. It runs no git.
    VerifyCheckout { checkout: Checkout } -> ();
    /// Verifies a worktree, and undoes a change of Hostler's to the files that was cut short.
    /// Fails if the worktree lacks `dir`, the subdirectory that the agent works in.
    PrepareCheckout { checkout: Checkout, dir: Option<PathBuf> } -> ();
    /// Deletes the directory. If it was `saved`, whatever has been written since is saved too.
    RemoveWorktree { checkout: Checkout, saved: Option<Archived> } -> ();
    /// Deletes the checkout's branch, if it is still `at` this commit.
    RemoveBranch { checkout: Checkout, at: Option<String> } -> ();

    // Checkpoints.

    SaveBeforeTurn { checkout: Checkout, session: SessionId, turn: u32 } -> ();
    SaveAfterTurn { checkout: Checkout, session: SessionId, turn: u32, follows: Option<Follows> }
        -> SavedTurn;
    /// The commits that are due after the last of `turns`, oldest first.
    PlanCommits { checkout: Checkout, session: SessionId, turns: Vec<u32> } -> Vec<PlannedCommit>;
    /// Commits each tree with its message, through the user's hooks. Returns the last commit.
    CommitTurn { checkout: Checkout, session: SessionId, turn: u32, commits: Vec<Layer> }
        -> Option<String>;

    // Reading the work. None of these adds anything to the repository.

    /// The work that has not landed.
    DiffWork { checkout: Checkout, with_patch: bool } -> Diff;
    /// What one turn changed. One that `is_open` has no checkpoint after it yet.
    DiffTurn { checkout: Checkout, session: SessionId, turn: u32, follows: Option<Follows>,
        is_open: bool, with_patch: bool }
        -> Diff;
    /// `at_work` says that an agent may be changing the files.
    MeasureWork { checkout: Checkout, at_work: bool } -> Measurement;
    /// For each checkout, a number that changes when its branch or target moves. It runs no git.
    StampRefs { checkouts: Vec<Checkout> } -> Vec<u64>;

    // Landing.

    /// Builds the commit that `target` would move to, as objects alone. With `onto`, that commit
    /// stands in for the target's tip.
    BuildMerge {
        checkout: Checkout,
        target: String,
        onto: Option<String>,
        strategy: Strategy,
        message: MergeMessage,
        allow: Vec<Allow>,
        scratch_id: String,
    } -> Box<Candidate>;
    /// Moves `target` `from` one commit `to` another. False if someone else has moved it. One that
    /// `is_cancelled` only finds out whether an earlier try has moved it, and fails if not.
    AdvanceTarget {
        repository: PathBuf,
        target: String,
        from: String,
        to: String,
        is_cancelled: bool,
    } -> bool;
    /// Runs the `post-merge` hook in the checkout that has `target`, which has moved `from` a commit.
    RunMergeHook { repository: PathBuf, target: String, from: String } -> ();
    /// Undoes what an `AdvanceTarget` that failed has left in the checkout that has `target`.
    RepairTarget { repository: PathBuf, target: String } -> ();
    /// Records that the target has the `work` since it moved `from` one commit to `landed`, and
    /// moves the worktree on to that.
    FollowTarget { checkout: Checkout, work: Snapshot, from: String, landed: String } -> Followed;
    /// Commits the work and begins to merge `target` into it, for the agent to finish.
    MergeTargetIn { checkout: Checkout, target: String } -> ();
    /// Fast-forwards a worktree with no work yet to its target.
    FastForward { checkout: Checkout } -> Option<Followed>;
    Push { checkout: Checkout, how: super::Push } -> Pushed;

    // Rewinding.

    /// The checkpoint before `turns`, if going back to it touches only their work. `neighbours`
    /// are the names and directories of the sessions that may share the working tree.
    PlanRewind {
        checkout: Checkout,
        session: SessionId,
        turns: Vec<u32>,
        neighbours: Vec<(String, PathBuf)>,
    } -> String;
    /// Saves, in the ref `name`, the files that going back `to` a checkpoint would replace. If the
    /// ref exists, it stays, and files that have changed since get a ref beside it.
    KeepFiles { checkout: Checkout, name: String, to: String } -> ();
    /// Puts the files, the index and the branch back as a checkpoint has them. Files that have
    /// changed since they were `kept` in that ref get a ref beside it.
    ResetFiles { checkout: Checkout, to: String, kept: Option<String> } -> ();

    // Archiving.

    /// Says what work no other branch has, such as "2 unmerged commits", if there is any. The
    /// `unsafe_branches` do not count, since they would not carry the work to a target. The
    /// `checkpoints` are as for `PlanRestore`.
    FindUnmerged { checkout: Checkout, unsafe_branches: Vec<String>, checkpoints: Vec<String> }
        -> Option<String>;
    /// Whether the checkout was removed only because its work seemed to be merged.
    WasRemovedAsMerged { checkout: Checkout } -> bool;
    /// Fails if the worktree has work that `SaveWorktree` could not keep.
    CheckKeepable { checkout: Checkout } -> ();
    ListIgnored { checkout: Checkout } -> Vec<String>;
    /// Saves all that the worktree has in its archive ref. None if it is cut off from its
    /// repository, and so must stay on disk.
    SaveWorktree { checkout: Checkout, as_merged: bool, checkpoints: Vec<String> }
        -> Option<Archived>;
    /// Whether the worktree has to be made again from its archive ref. Fails if that cannot be done.
    /// One that is damaged is linked to its repository again, or if its files are gone, gets an
    /// archive ref from the first of the `checkpoints` that fits its branch.
    PlanRestore { checkout: Checkout, checkpoints: Vec<String> } -> bool;
    RestoreWorktree { checkout: Checkout, copy: Vec<String> } -> Restored;
    DeleteRefs { repository: PathBuf, prefixes: Vec<String> } -> ();

    // Scripts and services.

    /// Runs a shell command in `dir` to its end, and streams its output to the caller.
    RunScript { command: String, checkout: Checkout } -> ScriptEnd;
    ListServices { workspace: String } -> Vec<Service>;
    /// Starts `command`. With none, it restarts the service of that name.
    StartService { workspace: String, dir: PathBuf, name: String, command: Option<Vec<String>> }
        -> Service;
    StopService { workspace: String, name: String } -> Service;
    ReadServiceLog { workspace: String, name: String, after: u64 } -> ServiceLog;
    /// Ends a workspace's services and deletes their logs.
    EndServices { workspace: String } -> ();
    HasRunningService {} -> bool;
}

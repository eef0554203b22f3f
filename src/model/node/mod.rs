//! What the host asks of a node, which is the machine where a workspace's files are.
//!
//! Calls are coarse, and their arguments and answers are plain values, so that they can cross a
//! byte stream. A call that changes anything is safe to repeat after a crash.

mod remotes;
mod values;

use std::path::PathBuf;

pub use self::{remotes::*, values::*};
use super::{
    Allow, BeforeSync, Description, Diff, Directories, Environment, Error, MachineInfo, Place,
    Project, ProposedSettings, Pushed, RepoSettings, Service, ServiceLog, SessionId, Strategy,
    SyncStrategy, Trusted, Workspace, calls::calls, record::Follows,
};

calls! {
    NodeCall:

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
    /// The directories that complete a typed path.
    CompleteDirectory { typed: String } -> Directories;
    /// The main checkout of the repository that holds `dir`. For the usual layouts it runs no git.
    FindProject { dir: PathBuf } -> Option<PathBuf>;
    /// The working tree that holds `dir`; none outside git.
    Locate { dir: PathBuf } -> Option<Location>;
    /// With a `target`, the settings are those that a merge into that branch would use.
    DescribeProject { dir: PathBuf, target: Option<String> } -> Project;
    /// Fails with `untrusted` unless the user has accepted this exact `.hostler.toml`.
    ReadSettings { project: PathBuf } -> RepoSettings;
    /// Makes a `.hostler.toml` from a project's lockfiles and scripts. With `write` it saves that,
    /// and fails if the project has another.
    ProposeSettings { project: PathBuf, write: bool } -> ProposedSettings;
    /// With a `target`, it accepts the file that a merge into that branch would use.
    TrustSettings { project: PathBuf, target: Option<String> } -> Trusted;
    /// Where a worktree would start: at `base`, or else at `target`, or else at the working tree's
    /// HEAD. A target on a remote is fetched first.
    FindStart { location: Location, base: Option<String>, target: Option<String> }
        -> (Start, Vec<Warning>);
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
    DiffWork { checkout: Checkout, extent: DiffExtent } -> Diff;
    /// What one turn changed. One that `is_open` has no checkpoint after it yet.
    DiffTurn { checkout: Checkout, session: SessionId, turn: u32, follows: Option<Follows>,
        is_open: bool, extent: DiffExtent }
        -> Diff;
    /// From one worktree's files to another's. An archived worktree is read from its ref.
    DiffWorktrees { from: Checkout, to: Checkout, extent: DiffExtent } -> Diff;
    /// The id of the tree that the worktree's files make, committed or not.
    IdentifyWork { checkout: Checkout } -> String;
    /// `at_work` says that an agent may be changing the files.
    MeasureWork { checkout: Checkout, at_work: bool, with_disk: bool } -> Measurement;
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
        is_in_batch: bool,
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
    /// With `skips_hook` it only sets `ORIG_HEAD`. Returns whether there is a hook that was skipped.
    RunMergeHook { repository: PathBuf, target: String, from: String, skips_hook: bool } -> bool;
    /// Undoes what an `AdvanceTarget` that failed has left in the checkout that has `target`.
    RepairTarget { repository: PathBuf, target: String } -> ();
    /// Records that the target has the `work` since it moved `from` one commit to `landed`, and
    /// moves the worktree on to that.
    FollowTarget { checkout: Checkout, work: Snapshot, from: String, landed: String } -> Followed;
    /// Commits the work and begins to merge `target` into it, for the agent to finish. With a
    /// `commit`, `target` is only its name.
    MergeTargetIn { checkout: Checkout, target: String, commit: Option<String> } -> ();
    /// Fast-forwards a worktree with no work yet to its target, or to a remote's branch among those
    /// that its needs have `landed_on`, if the target lacks that.
    /// With `takes_upstream`, it also takes what only the target's upstream has.
    FastForward { checkout: Checkout, landed_on: Vec<String>, takes_upstream: bool } -> Option<Followed>;

    // Remotes.

    /// Fetches the checkout's target and its own remote branch.
    Fetch { checkout: Checkout } -> Fetched;
    /// Builds a sync as objects. It first commits a merge whose conflicts have been resolved.
    PlanSync { checkout: Checkout, fetched: Fetched, strategy: Option<SyncStrategy>, when: SyncWhen }
        -> SyncPlan;
    /// Moves the branch and the files, or fails and leaves them. It returns why a submodule was
    /// not updated.
    ApplySync { checkout: Checkout, plan: Box<SyncMove> } -> Option<Error>;
    /// Keeps the files in the ref `kept`, and puts the worktree back as it was `before`.
    UndoSync { checkout: Checkout, before: BeforeSync, kept: String } -> ();
    ReadConventions { checkout: Checkout } -> Conventions;
    /// What the `commit-msg` hook says against the first of the `messages` that it refuses.
    CheckMessages { checkout: Checkout, messages: Vec<String> } -> Option<String>;
    /// Gives the work that has not been pushed the `description`'s message, in place of automatic
    /// ones. Work that is in no commit is committed.
    CommitDescribed { checkout: Checkout, description: Description } -> ();
    /// Streams git's output to the caller. If it `replaces_own`, it also replaces commits that the
    /// session pushed before, but none of anyone else's.
    Push { checkout: Checkout, how: super::Push, replaces_own: bool } -> Pushed;
    /// Where a pull request of the checkout would come from, and go `into`.
    FindEnds { checkout: Checkout, into: Option<String>, remote: Option<String> } -> Ends;
    /// The names and URLs of the remotes, with the one that pull requests go to first.
    ListRemotes { project: PathBuf } -> Vec<(String, String)>;
    /// Whether the target is a remote's branch.
    IsRemoteBranch { project: PathBuf, target: String } -> bool;
    /// Fetches a pull request's `head` ref and its `base` branch, and returns where a worktree of it
    /// starts. It starts at `commit`, whatever has been pushed since.
    FetchPull { project: PathBuf, remote: String, head: String, commit: String, base: String }
        -> (Start, Seed);
    /// For a pull request whose `head` the forge has merged as the commit `landed`: the work that
    /// this has put on the checkout's target, and where the target was. None if it has lost that.
    FindLanding { checkout: Checkout, head: String, landed: String } -> Option<(Snapshot, String)>;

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

    /// Runs a shell command in `dir` to its end, and streams its output to the caller. The
    /// directories that `reuse` names come from the project's cache, and go to it if the command passes.
    RunScript { command: String, checkout: Checkout, reuse: Vec<String> } -> ScriptEnd;
    /// Runs a program from the `PATH`. With an `input`, its last argument is a file that has that.
    RunProgram { command: Vec<String>, input: Option<String> } -> ProgramOutput;
    ListServices { workspace: String } -> Vec<Service>;
    /// Starts `command`. With none, it restarts the service of that name.
    StartService { workspace: String, dir: PathBuf, name: String, command: Option<Vec<String>> }
        -> Service;
    StopService { workspace: String, name: String } -> Service;
    /// Forgets a service that is not running, and deletes its log.
    RemoveService { workspace: String, name: String } -> ();
    ReadServiceLog { workspace: String, name: String, after: u64 } -> ServiceLog;
    /// Ends a workspace's services and deletes their logs.
    EndServices { workspace: String } -> ();
    HasRunningService {} -> bool;

    // Places on other nodes.

    /// Makes the container or pod, unless it exists, and returns its uid once it is running.
    StartPlace { place: Place } -> String;
    /// Makes the worktree there, from the checkout's mirror.
    FillPlace { checkout: Checkout, place: Place, copy: Vec<String> } -> Filled;
    /// Fails with `node_lost` if the checkout's place no longer has it.
    FindPlace { checkout: Checkout } -> ();
    /// Saves all that the worktree has in its mirror, and returns the ignored paths, which are not.
    MirrorWork { checkout: Checkout } -> Vec<String>;
    /// Deletes this machine's worktree once its mirror has all but the `ignored` paths.
    DropWorktree { checkout: Checkout, ignored: Vec<String> } -> ();
    /// Ends all that runs in a place, and deletes it.
    DestroyPlace { place: Place } -> ();
    /// The places that this home has on a node, whether or not they are on record.
    ListPlaces { node: String } -> Vec<Place>;
    /// Where a worktree starts that is stacked on this one, `with_changes` that are not committed.
    FindStackedStart { checkout: Checkout, with_changes: bool } -> (Start, Seed);
    /// Fails unless the node answers. It starts no container.
    ReachNode { node: String } -> ();
    /// What the node says of itself from `place`, and how many milliseconds an exchange takes.
    DescribeMachine { place: Place, agents: serde_json::Value } -> (MachineInfo, u64);
}

macro_rules! checkout_of {
    ($call:ident: $($name:ident)*) => {
        match $call {
            $(Call::$name($name { checkout, .. }))|* => Some(checkout),
            _ => None,
        }
    };
}

impl Call {
    /// The one checkout that it is about, if there is one.
    pub fn checkout(&mut self) -> Option<&mut Checkout> {
        checkout_of!(self:
            FindForkPoint CreateWorktree VerifyCheckout PrepareCheckout RemoveWorktree RemoveBranch
            SaveBeforeTurn SaveAfterTurn PlanCommits CommitTurn
            DiffWork DiffTurn IdentifyWork MeasureWork
            BuildMerge FollowTarget MergeTargetIn FastForward
            Fetch PlanSync ApplySync UndoSync ReadConventions CheckMessages CommitDescribed Push
            FindEnds FindLanding
            PlanRewind KeepFiles ResetFiles
            FindUnmerged WasRemovedAsMerged CheckKeepable ListIgnored SaveWorktree PlanRestore
            RestoreWorktree RunScript
            FillPlace FindPlace MirrorWork DropWorktree FindStackedStart
        )
    }

    /// The id of the workspace whose services it is about, if it is about any.
    pub fn services_of(&mut self) -> Option<&mut String> {
        match self {
            Self::ListServices(ListServices { workspace })
            | Self::StartService(StartService { workspace, .. })
            | Self::StopService(StopService { workspace, .. })
            | Self::RemoveService(RemoveService { workspace, .. })
            | Self::ReadServiceLog(ReadServiceLog { workspace, .. })
            | Self::EndServices(EndServices { workspace }) => Some(workspace),
            _ => None,
        }
    }
}

//! The node that is this machine.

mod archive;
mod checkpoints;
mod landing;
mod moving;
mod projects;
mod reading;
mod remotes;
pub(super) mod rewind;
mod scripts;
mod services;
mod worktrees;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;

use super::{CallContext, Node};
use crate::{
    config::Config,
    home::Home,
    keeper::{KeeperOptions, Keepers},
    model::{
        Code, Error, Result,
        node::{Answer, Call, Checkout, EndAll, NodeCall, Recover},
    },
    os::{self, tasks::Tasks},
    workspace::{self, Git, Journal, Supervisor},
};

/// How long git goes on once its host has died. To kill it at once could leave a checkout half
/// written, and most commands need far less.
const GIT_ORPHAN_AFTER: Duration = Duration::from_secs(10);
/// Git removes its lock files on SIGTERM at once, so only a hook makes use of this.
const GIT_CLOSE_GRACE: Duration = Duration::from_secs(1);

pub struct LocalNode(Arc<Local>);

struct Local {
    home: Home,
    config: Config,
    tasks: Tasks,
    /// Both keep their directories in the same place, named `WORKSPACE.HOST.CALL`.
    scripts: Keepers,
    git: Arc<Keepers>,
    services: Keepers,
    /// Tells this host's scripts and git commands from those that an earlier one left.
    host: String,
    calls: AtomicU64,
    checked_git_path: Arc<AtomicU64>,
    may_have_leftovers: AtomicBool,
}

/// One call in progress.
#[derive(Clone)]
pub(super) struct Job {
    node: Arc<Local>,
    pub context: CallContext,
    /// Unique on the node.
    name: String,
    pub git: Git,
}

/// How the local node answers one kind of call.
pub(super) trait Serve: NodeCall {
    fn serve(self, job: &Job) -> impl Future<Output = Result<Self::Answer>> + Send;
}

impl LocalNode {
    pub fn new(home: &Home, keeper: &KeeperOptions, config: &Config, tasks: Tasks) -> Result<Self> {
        let keepers = |dir, orphan_after, close_grace| {
            Keepers::new(dir, keeper.clone().with(orphan_after, close_grace, config.force_sweep))
        };
        Ok(Self(Arc::new(Local {
            // A script's result is of no use without its host.
            scripts: keepers(home.scripts_dir(), Duration::ZERO, config.close_grace),
            git: Arc::new(keepers(home.scripts_dir(), GIT_ORPHAN_AFTER, GIT_CLOSE_GRACE)),
            services: keepers(home.services_dir(), config.orphan_after, config.close_grace),
            home: home.clone(),
            config: config.clone(),
            tasks,
            host: os::random_hex(4)?,
            calls: AtomicU64::new(0),
            checked_git_path: Arc::default(),
            may_have_leftovers: AtomicBool::new(true),
        })))
    }
}

/// Makes a future in a stack frame of its own. An unoptimized build gives each arm of a `match` its
/// own room on the stack, and the futures of all the calls together would overflow that.
pub(super) fn boxed<F: Future>(make: impl FnOnce() -> F) -> std::pin::Pin<Box<F>> {
    Box::pin(make())
}

macro_rules! dispatch {
    ($call:ident, $job:ident: $($name:ident)*) => {
        match $call {
            $(Call::$name(call) => boxed(|| call.serve($job)).await.map(Answer::$name),)*
            other => Err(Error::new(Code::Internal, format!("{} is for another node", other.name()))),
        }
    };
}

#[async_trait]
impl Node for LocalNode {
    async fn call(&self, call: Call, context: CallContext) -> Result<Answer> {
        self.job(context).await?.answer(call).await
    }
}

impl LocalNode {
    pub(super) fn home(&self) -> &Home {
        &self.0.home
    }

    /// Returns once the service is not running.
    #[cfg(feature = "cli")]
    pub(super) async fn await_service(&self, workspace: &str, name: &str) -> Result<()> {
        self.0.await_service(workspace, name).await
    }

    /// Ends the scripts and git commands of a workspace that is being deleted.
    #[cfg(feature = "cli")]
    pub(super) async fn end_scripts(&self, workspace: &str) -> Result<()> {
        self.0.scripts.end_jobs(&format!("{workspace}.")).await
    }

    pub(super) async fn job(&self, context: CallContext) -> Result<Job> {
        let (node, workspace) = (self.0.clone(), context.workspace.clone().unwrap_or_default());
        if !workspace.is_empty() {
            node.end_leftovers(&format!("{workspace}.")).await?;
        }
        let name =
            format!("{workspace}.{}.{}", node.host, node.calls.fetch_add(1, Ordering::Relaxed));
        let supervisor = Supervisor {
            keepers: node.git.clone(),
            prefix: name.clone(),
            interrupt: context.interrupt.clone(),
            output: context.output.clone(),
            started: AtomicU64::new(0),
            checked_path: node.checked_git_path.clone(),
        };
        let git = Git::new(Path::new("/"), &context.env)
            .within(node.config.git_timeout)
            .supervised(supervisor);
        Ok(Job { node, context, name, git })
    }
}

impl Job {
    pub async fn answer(&self, call: Call) -> Result<Answer> {
        let job = self;
        dispatch!(call, job:
            Recover EndAll LoginEnvironment
            CompleteDirectory ProposeSettings RemoveService
            ResolveDirectory FindProject Locate DescribeProject ReadSettings TrustSettings FindStart
            ListUncommitted FindRefs
            FindForkPoint PlanWorktree CreateWorktree VerifyCheckout PrepareCheckout RemoveWorktree
            RemoveBranch
            SaveBeforeTurn SaveAfterTurn PlanCommits CommitTurn
            DiffWork DiffTurn DiffWorktrees IdentifyWork MeasureWork StampRefs
            BuildMerge AdvanceTarget RunMergeHook RepairTarget FollowTarget MergeTargetIn
            FastForward
            Fetch PlanSync ApplySync UndoSync ReadConventions CheckMessages CommitDescribed Push
            FindEnds ListRemotes IsRemoteBranch FetchPull FindLanding
            PlanRewind KeepFiles ResetFiles
            FindUnmerged WasRemovedAsMerged CheckKeepable ListIgnored SaveWorktree
            PlanRestore RestoreWorktree DeleteRefs
            RunScript RunProgram
            ListServices StartService StopService ReadServiceLog EndServices HasRunningService
            FillPlace FindPlace MirrorWork DropWorktree
        )
    }

    pub fn home(&self) -> &Home {
        &self.node.home
    }

    /// Git in the checkout's repository.
    pub fn source(&self, checkout: &Checkout) -> Git {
        self.git.at(&checkout.repository)
    }

    /// Git at the root of the checkout's working tree, once that is verified.
    pub fn root(&self, checkout: &Checkout) -> Result<Git> {
        Ok(self.git.at(&workspace::verify(checkout)?))
    }

    /// As [`root`](Self::root), for a call that saves or changes the files. It first undoes a
    /// change of Hostler's that was cut short, whose remains would pass for someone's edits.
    pub async fn whole_root(&self, checkout: &Checkout) -> Result<Git> {
        let git = self.root(checkout)?;
        Journal::of_worktree(&git).undo(&git).await.map(|()| git)
    }
}

impl Local {
    /// Gives an earlier host's git commands a moment to finish, and then ends them and its scripts.
    /// Otherwise a step that is repeated would race its own first try.
    async fn end_leftovers(self: &Arc<Self>, prefix: &str) -> Result<()> {
        if !self.may_have_leftovers.load(Ordering::Acquire) {
            return Ok(());
        }
        let (node, prefix) = (self.clone(), prefix.to_owned());
        let leftovers = os::tasks::blocking(move || {
            let mut names = node.scripts.job_names(&prefix);
            names.retain(|name| !name.contains(&format!(".{}.", node.host)));
            Ok(names
                .into_iter()
                .map(|name| (node.scripts.job::<()>(&name), name))
                .collect::<Vec<_>>())
        });
        let deadline = tokio::time::Instant::now() + self.config.close_grace;
        for (job, name) in leftovers.await? {
            if let Some(job) = job {
                if tokio::time::timeout_at(deadline, job.exit()).await.is_err() {
                    tracing::warn!(name, "ending a command that the last host left running");
                }
                job.close().await?;
            }
            self.scripts.named(&name).discard();
        }
        Ok(())
    }
}

impl Serve for Recover {
    async fn serve(self, job: &Job) -> Result<()> {
        job.node.adopt_services().await?;
        let node = job.node.clone();
        job.node.tasks.spawn_until_end(async move {
            match node.end_leftovers("").await {
                Ok(()) => node.may_have_leftovers.store(false, Ordering::Release),
                Err(error) => {
                    tracing::error!("a command that the last host left could not be ended: {error}")
                }
            }
            let worktrees = node.home.worktrees_dir();
            workspace::empty_trash(&worktrees).await;
            workspace::tidy_caches(&worktrees, &format!(".{}.", node.host)).await;
        });
        Ok(())
    }
}

impl Serve for EndAll {
    async fn serve(self, job: &Job) -> Result<()> {
        let (scripts, services) =
            tokio::join!(job.node.scripts.end_jobs(""), job.node.services.end_jobs(""));
        scripts.and(services)
    }
}

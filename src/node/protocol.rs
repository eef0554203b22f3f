//! What a host asks of a node about files, scripts and services. Each request has a stream of its
//! own, and is answered with a `Result` unless it says otherwise.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    model::{
        Allow, Environment, Error, Push, Result,
        node::{Answer, Call, Checkout, Copies, SyncPlan},
    },
    prepare::portable::{Portable, Profiles},
    wire::{Reader, Writer},
    workspace::{
        Destination, Extent, Git,
        transfer::{Pack, Refs},
    },
};

#[derive(Serialize, Deserialize)]
pub enum Request {
    Ping,
    /// Gives a `MachineInfo`.
    Describe {
        profiles: Profiles,
        variables: Environment,
    },
    /// Gives the `Resolved` launch, which has only the variables that the node's own lacks.
    Prepare {
        portable: Box<Portable>,
        cwd: PathBuf,
        variables: Environment,
    },
    /// Gives the tips of the project's cache, unless that has the commit. A pack then follows, and
    /// a second answer.
    Stock {
        project: Project,
        commit: String,
    },
    /// Makes a place with an empty repository. [`Furnishing`]s follow, up to a `None`.
    Furnish {
        place: String,
        project: Project,
        settings: Vec<(String, String)>,
        /// The place stays as it is, but for what follows.
        is_addition: bool,
    },
    /// A pack follows. It is answered with [`Progress`].
    Exchange(Box<Exchange>),
    /// A call about services, which gives its `Answer`.
    Service {
        place: String,
        call: Box<Call>,
        variables: Environment,
    },
    /// Answered once the service is not running.
    AwaitService {
        place: String,
        name: String,
    },
    /// Gives their ids.
    ListPlaces,
    /// For runs that the host's records have lost.
    EndRuns {
        place: String,
    },
    Destroy {
        place: String,
    },
}

/// The places of one project share a cache of its objects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    pub key: String,
    pub object_format: String,
    /// The repository's own objects, which a sandbox reads in place of a cache.
    pub borrowed: Option<PathBuf>,
}

/// Something for the repository's main checkout on the node, from which worktrees are populated.
#[derive(Serialize, Deserialize)]
pub enum Furnishing {
    /// Its bytes follow.
    File {
        path: PathBuf,
        mode: u32,
    },
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    /// A pack follows.
    Submodule {
        path: PathBuf,
        commit: String,
    },
}

/// One round trip: the node takes the host's refs, does a task, and sends what has changed.
#[derive(Serialize, Deserialize)]
pub struct Exchange {
    pub place: String,
    pub checkout: Checkout,
    pub variables: Environment,
    /// The refs that the task reads. None for one that changes nothing.
    pub refs: Option<Refs>,
    /// The objects that it names besides.
    pub needs: Vec<String>,
    /// The branch has been moved at home, from one commit to another.
    pub moved: Option<(String, String)>,
    pub task: Task,
    /// The patterns of the refs that it may write.
    pub writes: Vec<String>,
    /// How much of the worktree to send afterwards.
    pub mirror: Option<Extent>,
    /// Commits that the host has.
    pub haves: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    Nothing,
    Call(Box<Call>),
    /// Makes the worktree from a `mirror`, with its branch at `branch_tip`; or else at its base.
    CheckOut {
        mirror: Option<String>,
        branch_tip: Option<String>,
    },
    /// Fails unless the work is fit to land, as far as only the worktree can tell.
    Inspect {
        target: String,
        destination: Destination,
        allow: Vec<Allow>,
    },
    /// The same for a push.
    InspectPush(Push),
    /// Fails if the worktree has what a mirror cannot keep. Gives the ignored paths.
    Leave {
        is_move: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Done {
    Nothing,
    Answer(Box<Answer>),
    Copies(Copies),
    /// The files that a push or a merge leaves out, and why they are in no commit.
    LeftOut(Vec<String>, Option<Error>),
    Ignored(Vec<String>),
}

/// Any message from the host meanwhile interrupts the task.
#[derive(Serialize, Deserialize)]
pub enum Progress {
    /// The node lacks objects, and has these commits. The host sends a pack.
    Lacks(Vec<String>),
    Output(String),
    /// A pack follows one that is `Ok`.
    Ended(Box<Result<Outcome>>),
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub done: Result<Done>,
    /// The worktree.
    pub path: PathBuf,
    /// Those that the task has written.
    pub refs: Refs,
    pub branch_tip: Option<String>,
    pub mirror: Option<Result<String>>,
}

impl Outcome {
    /// The commits that it names.
    pub fn commits(&self) -> Vec<String> {
        let (mirror, answer) = (self.mirror.iter().flatten(), self.answer());
        let in_answer: Vec<&String> = match answer {
            Some(Answer::SaveAfterTurn(saved)) => saved.head.iter().collect(),
            Some(Answer::CommitTurn(commit)) => commit.iter().collect(),
            Some(Answer::PlanRewind(commit)) => vec![commit],
            Some(Answer::FollowTarget(to) | Answer::FastForward(Some(to))) => vec![&to.base],
            Some(Answer::PlanSync(plan)) => commits_of(plan),
            _ => Vec::new(),
        };
        self.refs.values().chain(&self.branch_tip).chain(mirror).chain(in_answer).cloned().collect()
    }

    pub fn trees(&self) -> Vec<String> {
        match self.answer() {
            Some(Answer::PlanCommits(planned)) => {
                planned.iter().map(|it| it.tree.clone()).collect()
            }
            Some(Answer::PlanSync(SyncPlan::Move(plan))) => {
                let landing = plan.landing.iter().map(|work| &work.tree);
                [&plan.from.1, &plan.to.1].into_iter().chain(landing).cloned().collect()
            }
            _ => Vec::new(),
        }
    }

    fn answer(&self) -> Option<&Answer> {
        match &self.done {
            Ok(Done::Answer(answer)) => Some(answer),
            _ => None,
        }
    }
}

fn commits_of(plan: &SyncPlan) -> Vec<&String> {
    let (before, mut commits) = match plan {
        SyncPlan::UpToDate => return Vec::new(),
        SyncPlan::Conflict { before, commit, .. } => (&**before, vec![commit]),
        SyncPlan::Move(plan) => {
            let landing = plan.landing.iter();
            let landing = landing.flat_map(|it| [&it.commit, &it.base].into_iter().chain(&it.head));
            let ends = [&plan.from.0, &plan.to.0].into_iter();
            (&plan.before, ends.chain(&plan.base).chain(landing).collect())
        }
    };
    commits.push(&before.checkpoint);
    commits.extend([&before.base, &before.had, &before.remote_tip].into_iter().flatten());
    commits
}

pub async fn send_pack(writer: &mut Writer, pack: Option<&Pack>) -> Result<()> {
    match pack {
        Some(pack) => writer.send_bytes(tokio::fs::File::from_std(pack.file()?)).await,
        None => writer.frame(&[]).await,
    }
}

/// None if nothing was sent.
pub async fn receive_pack(reader: &mut Reader, git: &Git, most_bytes: u64) -> Result<Option<Pack>> {
    let pack = Pack::empty(git).await?;
    reader.receive_bytes(tokio::fs::File::from_std(pack.file()?), most_bytes).await?;
    Ok((pack.objects() > 0).then_some(pack))
}

//! The host's side of an [`Exchange`]: one round trip, unless the node turns out to lack objects.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use tokio::{sync::oneshot, time::timeout};

use super::{LISTED, Remote, stopped, validate};
use crate::{
    link::Service,
    model::{
        Code, Error, Result, head, limits,
        node::{Answer, Call, Checkout},
        refs,
    },
    node::local::boxed,
    node::protocol::{Done, Exchange, Outcome, Progress, Request, Task, receive_pack, send_pack},
    wire::{Channel, Reader, Writer, from_node},
    workspace::{
        Extent, Git,
        transfer::{self, Pack, Refs, Transaction, is_object_id},
    },
};

/// How long a node gets to tidy up after an interrupt.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(15);
/// How often the mirror is fetched again because another call has written it meanwhile.
const TRIES: usize = 3;
const OUTPUT_BYTES: usize = 1024 * 1024;

/// What to ask of the node.
pub struct Errand {
    pub task: Task,
    /// The patterns of the refs that it reads, besides the workspace's own and its target.
    pub reads: Vec<String>,
    /// Refs for the node alone.
    pub extra: Refs,
    pub needs: Vec<String>,
    pub writes: Vec<String>,
    pub mirror: Option<Extent>,
    /// It makes the worktree of a sandbox, which reads the repository's objects. The checkpoints
    /// keep those of its base and its work from a `git gc`, and it is given copies of the rest.
    pub borrows_history: bool,
}

impl Errand {
    /// One that may change the worktree.
    pub fn new(task: Task) -> Self {
        let (reads, extra, needs, writes, borrows_history) = Default::default();
        Self {
            task,
            reads,
            extra,
            needs,
            writes,
            mirror: Some(Extent::Checkpoint),
            borrows_history,
        }
    }

    pub fn call(call: Call) -> Self {
        Self::new(Task::Call(Box::new(call)))
    }

    pub fn fetching(self, mirror: Option<Extent>) -> Self {
        Self { mirror, ..self }
    }
}

/// An errand that has succeeded.
pub struct Returned {
    pub done: Done,
    pub path: PathBuf,
    pub mirror: Option<String>,
    /// Why the branch at home is not where the node has it.
    pub out_of_step: Option<Error>,
}

impl Returned {
    pub fn answer(self) -> Result<Answer> {
        match self.done {
            Done::Answer(answer) => Ok(*answer),
            _ => Err(Error::new(Code::LaunchFailed, "the node gave the wrong kind of answer")),
        }
    }
}

/// The refs at home, as they were before the node was asked.
struct Known {
    refs: Refs,
    checked_out: BTreeSet<String>,
    /// Full names.
    branch: Option<String>,
    target: Option<String>,
}

impl Known {
    async fn read(git: &Git, checkout: &Checkout, reads: &[String]) -> Result<Self> {
        let branch = checkout.branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
        let targets: Vec<_> =
            checkout.target.iter().flat_map(|target| branch_refs(target)).collect();
        let own = refs::of_workspace(&checkout.workspace);
        let patterns: Vec<_> =
            reads.iter().chain(&targets).chain(&branch).chain([&own]).cloned().collect();
        let (refs, checked_out) = transfer::list_refs(git, &patterns).await?;
        let target = targets.into_iter().find(|name| refs.contains_key(name));
        Ok(Self { refs, checked_out, branch, target })
    }

    fn get(&self, name: Option<&String>) -> Option<&str> {
        self.refs.get(name?).map(String::as_str)
    }

    /// The refs that the node is given. The node keeps the worktree's branch itself.
    fn for_node(&self, workspace: &str) -> Refs {
        let (own, archive) = (refs::on_node(workspace), refs::shelved(workspace));
        let mut refs = self.refs.clone();
        refs.retain(|name, _| {
            !name.starts_with(&own) && *name != archive && Some(name) != self.branch.as_ref()
        });
        refs
    }
}

/// The refs that a target of this name may be.
pub fn branch_refs(name: &str) -> [String; 2] {
    ["heads", "remotes"].map(|kind| format!("refs/{kind}/{name}"))
}

impl Remote<'_> {
    /// Runs an errand, and stores the refs that it wrote, its mirror and its branch, even if it failed.
    pub(super) async fn exchange(&self, checkout: &Checkout, errand: Errand) -> Result<Returned> {
        boxed(|| self.run_errand(checkout, errand)).await
    }

    async fn run_errand(&self, checkout: &Checkout, mut errand: Errand) -> Result<Returned> {
        let (git, mut first_done) = (self.job.source(checkout), None);
        for tries in 1.. {
            let known = Known::read(&git, checkout, &errand.reads).await?;
            let extent = errand.mirror;
            let (outcome, pack) =
                boxed(|| self.ask_node(&git, checkout, errand, &known, true)).await?;
            let git = git.for_tidying();
            verify(&git.leaving_no_objects().await?, &outcome, pack.as_ref()).await?;
            if let Some(pack) = pack {
                pack.store(&git).await?;
            }
            let (mut changes, out_of_step) =
                self.plan_refs(&git, checkout, &known, &outcome).await?;
            let Outcome { done, path, refs: written, mirror, .. } = outcome;
            let done = first_done.take().unwrap_or(done);
            written.iter().for_each(|(name, id)| changes.set(name, id));
            match changes.commit(&git).await {
                Ok(()) => {
                    return Ok(Returned {
                        done: done?,
                        path,
                        mirror: mirror.transpose()?,
                        out_of_step,
                    });
                }
                Err(error) if tries == TRIES => return Err(error),
                Err(_) => {}
            }
            // Which of the two mirrors is newer is not known, so a third is fetched.
            let mut changes = Transaction::default();
            written.iter().for_each(|(name, id)| changes.set(name, id));
            changes.commit(&git).await?;
            (first_done, errand) = (Some(done), Errand::new(Task::Nothing).fetching(extent));
        }
        Err(stopped())
    }

    /// The worktree as it is now, as a commit in the scratch objects of this call's git.
    pub(super) async fn peek(&self, checkout: &Checkout, extent: Extent) -> Result<String> {
        let git = self.job.source(checkout);
        let (known, errand) = (Known::read(&git, checkout, &[]).await?, Errand::new(Task::Nothing));
        let (outcome, pack) =
            boxed(|| self.ask_node(&git, checkout, errand.fetching(Some(extent)), &known, false))
                .await?;
        verify(&git, &outcome, pack.as_ref()).await?;
        outcome.mirror.unwrap_or_else(|| Err(stopped()))
    }

    async fn ask_node(
        &self,
        git: &Git,
        checkout: &Checkout,
        Errand { task, extra, mut needs, writes, mirror, borrows_history, .. }: Errand,
        known: &Known,
        gives_refs: bool,
    ) -> Result<(Outcome, Option<Pack>)> {
        let id = &checkout.workspace;
        let own =
            |name: fn(&str) -> String| known.refs.get(&name(id)).filter(|_| !checkout.is_scratch());
        let (last_mirror, agreed, sent) = (own(refs::mirror), own(refs::agreed), own(refs::sent));
        let (tip, target) = (known.get(known.branch.as_ref()), known.get(known.target.as_ref()));
        let moved = agreed
            .cloned()
            .zip(tip.map(str::to_owned))
            .filter(|(from, to)| gives_refs && from != to);
        let gives_refs = gives_refs && !checkout.is_scratch();
        let unkept = Vec::from_iter(extra.values().cloned().chain(target.map(str::to_owned)));
        let refs = match gives_refs {
            true => Some(known.for_node(id).into_iter().chain(extra).collect::<Refs>()),
            false => (!extra.is_empty()).then_some(extra),
        };
        needs.extend(checkout.base.clone());
        let wants: Vec<_> = refs
            .iter()
            .flat_map(Refs::values)
            .chain(&needs)
            .chain(moved.iter().map(|it| &it.1))
            .cloned()
            .collect();
        let surely_there: Vec<_> =
            last_mirror.into_iter().chain(agreed).chain(sent).cloned().collect();
        // A target that has moved would otherwise cost the turn a second round trip.
        let news = target
            .filter(|_| gives_refs && sent.is_some() && !matches!(task, Task::CheckOut { .. }));
        let first_pack = match borrows_history && gives_refs {
            true => Pack::make(git, &unkept, checkout.base.as_slice()).await?,
            false => {
                Pack::make(git, &Vec::from_iter(news.map(str::to_owned)), &surely_there).await?
            }
        };

        let exchange = Exchange {
            place: self.place()?.id.clone(),
            checkout: Checkout { checked: None, ..checkout.clone() },
            variables: self.variables().await?,
            haves: [&wants[..], &surely_there].concat(),
            writes: writes.clone(),
            refs,
            needs,
            moved,
            task,
            mirror,
        };
        let begin = async {
            let mut channel = self.nodes.links.open(self.place()?, Service::Work).await?;
            channel.writer.send(&Request::Exchange(Box::new(exchange))).await?;
            send_pack(&mut channel.writer, first_pack.as_ref()).await.map(|()| channel)
        };
        let Channel { mut reader, writer } = self.interruptible(begin).await?;
        let (lacks, lacked) = oneshot::channel();
        let receive = async {
            let outcome = self.await_outcome(&mut reader, lacks).await?;
            let outcome = validate::outcome(outcome, checkout, &writes)
                .map_err(|why| reader.violation(why))?;
            Ok((outcome, receive_pack(&mut reader, git, limits::PACK_BYTES as u64).await?))
        };
        let ended = tokio::select! {
            ended = receive => ended,
            error = self.supply(git, writer, lacked, &wants) => Err(error),
        };
        match ended {
            Err(error) if error.is_node_fault() && self.job.context.interrupt.is_cancelled() => {
                Err(stopped())
            }
            ended => ended,
        }
    }

    async fn await_outcome(
        &self,
        reader: &mut Reader,
        lacks: oneshot::Sender<Vec<String>>,
    ) -> Result<Outcome> {
        let mut lacks = Some(lacks);
        loop {
            match (reader.receive().await?, &self.job.context.output) {
                (Progress::Ended(outcome), _) => return outcome.map_err(from_node),
                (Progress::Output(text), Some(output)) => {
                    drop(output.send(head(&text, OUTPUT_BYTES).to_owned()).await)
                }
                (Progress::Output(_), None) => {}
                (Progress::Lacks(tips), _) => match lacks.take() {
                    Some(lacks) => drop(lacks.send(tips)),
                    None => return Err(reader.violation("it asked for objects twice")),
                },
            }
        }
    }

    /// Sends the objects that the node asks for, and passes an interrupt on. It returns only to give up.
    async fn supply(
        &self,
        git: &Git,
        mut writer: Writer,
        lacked: oneshot::Receiver<Vec<String>>,
        wants: &[String],
    ) -> Error {
        let interrupt = &self.job.context.interrupt;
        if let Some(Ok(mut tips)) = interrupt.run_until_cancelled(lacked).await {
            tips.retain(|tip| is_object_id(tip));
            tips.truncate(LISTED);
            let send = async {
                send_pack(&mut writer, Pack::make(git, wants, &tips).await?.as_ref()).await
            };
            if let Err(error) = self.interruptible(send).await {
                return error;
            }
        }
        interrupt.cancelled().await;
        let tell = async {
            writer.send(&()).await.ok();
            std::future::pending::<()>().await
        };
        timeout(INTERRUPT_TIMEOUT, tell).await.ok();
        stopped()
    }

    /// Each change holds only if nobody has moved that ref since the node was asked.
    async fn plan_refs(
        &self,
        git: &Git,
        checkout: &Checkout,
        known: &Known,
        outcome: &Outcome,
    ) -> Result<(Transaction, Option<Error>)> {
        let (id, mut changes) = (&checkout.workspace, Transaction::default());
        let Some(branch) = &known.branch else { return Ok((changes, None)) };
        let mut replace = |name: &String, new: &str| {
            if known.get(Some(name)) != Some(new) {
                changes.replace(name, known.get(Some(name)), new);
            }
        };
        known.get(known.target.as_ref()).into_iter().for_each(|tip| replace(&refs::sent(id), tip));
        // The branch goes with the mirror, so that the two always tell of the same moment.
        let Some(Ok(mirror)) = &outcome.mirror else { return Ok((changes, None)) };
        replace(&refs::mirror(id), mirror);
        let Some(theirs) = &outcome.branch_tip else { return Ok((changes, None)) };
        let (name, node) = (checkout.branch.as_deref().unwrap_or_default(), &self.node);
        let agreed = known.get(Some(&refs::agreed(id)));
        let out_of_step = match known.get(Some(branch)) {
            Some(ours) if ours == theirs => None,
            _ if known.checked_out.contains(branch) => Some((
                format!("`{name}` is checked out here, so it cannot follow node `{node}`"),
                "switch that checkout to another branch".to_owned(),
            )),
            Some(ours) if Some(ours) == agreed => None,
            Some(ours) if !git.is_ancestor(ours, theirs).await? => Some((
                format!("`{name}` has commits here that its worktree on node `{node}` lacks"),
                format!("have the agent merge `home/{name}`, which has them there"),
            )),
            Some(ours) => match agreed {
                Some(agreed)
                    if git.is_ancestor(ours, agreed).await?
                        && git.is_ancestor(agreed, theirs).await? =>
                {
                    Some((
                        format!("`{name}` has been moved back here, but not on node `{node}`"),
                        format!(
                            "have the agent reset to `home/{name}`, or put it back at {}",
                            head(agreed, 12)
                        ),
                    ))
                }
                _ => None,
            },
            None => None,
        };
        if out_of_step.is_none() {
            replace(branch, theirs);
            replace(&refs::agreed(id), theirs);
        }
        Ok((
            changes,
            out_of_step.map(|(why, hint)| Error::new(Code::InvalidState, why).with_hint(hint)),
        ))
    }
}

/// Fails unless all that an outcome names is whole and of the right type. `git` has scratch objects.
async fn verify(git: &Git, outcome: &Outcome, pack: Option<&Pack>) -> Result<()> {
    if let Some(pack) = pack {
        pack.verify(git).await?;
    }
    let head_of_mirror = outcome.mirror.iter().flatten().map(|mirror| format!("{mirror}^2"));
    let commits: Vec<_> = outcome.commits().into_iter().chain(head_of_mirror).collect();
    let trees = outcome.trees();
    let found = transfer::find_objects(git, commits.iter().chain(&trees)).await?;
    let are = |ids: &[String], kind: &str| {
        ids.iter().all(|id| found.get(id).is_some_and(|it| it == kind))
    };
    match are(&commits, "commit") && are(&trees, "tree") {
        true => Ok(()),
        false => {
            Err(Error::new(Code::GitFailed, "the node named git objects that it did not send"))
        }
    }
}

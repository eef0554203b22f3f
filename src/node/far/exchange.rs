//! The node's side of an [`Exchange`]. The task itself is the local node's code, in a repository
//! that has just been given the refs which that reads.

use tokio::sync::mpsc;

use super::{Far, places::SOURCE};
use crate::{
    model::{
        Code, Error, Result,
        node::{Call, CheckKeepable, Checkout, ListIgnored},
        refs,
    },
    node::{
        CallContext,
        local::{Job, Serve},
        protocol::{Done, Exchange, Outcome, Progress, Task, receive_pack, send_pack},
    },
    wire::{Channel, Reader, Writer},
    workspace::{
        self, Damage, Extent, Git, Journal, Saved, Target, Work, Worktree,
        remote::TargetRef,
        transfer::{self, Pack, Refs, Transaction},
    },
};

/// Keeps the objects of the last mirror, which the next pack is a change to.
const LAST_MIRROR: &str = "refs/hostler/mirror";

impl Far {
    pub(super) async fn exchange(&self, mut exchange: Exchange, channel: Channel) -> Result<()> {
        let Channel { mut reader, mut writer } = channel;
        let dir = self.place_dir(&exchange.place)?;
        let worktrees = match self.hello.sandbox {
            Some(_) => self.root.dir().with_file_name(crate::sandbox::WORK),
            None => dir.clone(),
        };
        let (path, repository) = (worktrees.join(exchange.checkout.name()), dir.join(SOURCE));
        exchange.checkout = Checkout { path, repository, node: None, ..exchange.checkout };
        let ended = self.carry_out(exchange, &mut reader, &mut writer).await;
        let (ended, pack) = match ended {
            Ok((outcome, pack)) => (Ok(outcome), Some(pack)),
            Err(error) => (Err(error), None),
        };
        writer.send(&Progress::Ended(Box::new(ended))).await?;
        match pack {
            Some(pack) => send_pack(&mut writer, pack.as_ref()).await,
            None => Ok(()),
        }
    }

    async fn carry_out(
        &self,
        exchange: Exchange,
        reader: &mut Reader,
        writer: &mut Writer,
    ) -> Result<(Outcome, Option<Pack>)> {
        let checkout = &exchange.checkout;
        match (workspace::examine(checkout), &exchange.task) {
            (Err(Damage::NoFiles), Task::CheckOut { .. }) => {}
            (Err(Damage::NoFiles | Damage::NoRepository), _) => {
                reader.receive_bytes(tokio::io::sink(), u64::MAX).await?;
                let message = format!("its directory {} is gone", checkout.path.display());
                return Err(Error::new(Code::NodeLost, message));
            }
            _ => {}
        }
        let (output, mut printed) = mpsc::channel(1);
        let (env, workspace) =
            (self.env_with(exchange.variables.clone()), Some(exchange.place.clone()));
        let context =
            CallContext { env, workspace, output: Some(output), ..CallContext::default() };
        let job = self.local.job(context).await?;
        let source = job.source(checkout);
        self.take_objects(&source, &exchange, reader, writer).await?;

        let interrupt = job.context.interrupt.clone();
        let mut work = std::pin::pin!(async {
            let outcome = work(&job, &exchange).await?;
            let wants = [outcome.commits(), outcome.trees()].concat();
            Ok((outcome, Pack::make(&source, &wants, &exchange.haves).await?))
        });
        let listen = async {
            reader.receive::<()>().await.ok();
            interrupt.cancel();
            std::future::pending().await
        };
        let relay = async {
            loop {
                // The work goes on to its end whatever becomes of the stream, so as to tidy up.
                tokio::select! {
                    biased;
                    Some(text) = printed.recv() => drop(writer.send(&Progress::Output(text)).await),
                    ended = &mut work => return ended,
                }
            }
        };
        tokio::select! {
            ended = relay => ended,
            never = listen => never,
        }
    }

    async fn take_objects(
        &self,
        source: &Git,
        exchange: &Exchange,
        reader: &mut Reader,
        writer: &mut Writer,
    ) -> Result<()> {
        let moved = exchange.moved.iter().map(|moved| &moved.1);
        let needed =
            exchange.refs.iter().flat_map(Refs::values).chain(&exchange.needs).chain(moved);
        // The host has guessed what this repository has, and may be wrong.
        let is_stored = match receive_pack(reader, source, u64::MAX).await? {
            Some(pack) => pack.store(source).await.is_ok(),
            None => true,
        };
        let found = transfer::find_objects(source, needed.clone()).await?;
        if is_stored && needed.clone().all(|id| found.contains_key(id)) {
            return Ok(());
        }
        let own = ["refs/heads", "refs/remotes", LAST_MIRROR].map(str::to_owned);
        let own = transfer::list_refs(source, &own).await?.0.into_values();
        let tips = self.stock_tips(source).await?.into_iter().chain(own);
        writer.send(&Progress::Lacks(tips.collect())).await?;
        match receive_pack(reader, source, u64::MAX).await? {
            Some(pack) => pack.store(source).await,
            None => Ok(()),
        }
    }
}

async fn work(job: &Job, exchange: &Exchange) -> Result<Outcome> {
    let Exchange { checkout, refs, moved, task, writes, mirror, .. } = exchange;
    let source = job.source(checkout);
    if let Some(refs) = refs {
        take_refs(&source, checkout, refs).await?;
    }
    let follow = async || match (moved, &checkout.branch) {
        (Some((from, to)), Some(branch)) => follow_branch(job, checkout, branch, from, to).await,
        _ => Ok(()),
    };
    let done = match task {
        Task::CheckOut { .. } => {
            let done = do_task(job, checkout, task.clone()).await?;
            follow().await.map(|()| done)
        }
        _ => {
            follow().await?;
            do_task(job, checkout, task.clone()).await
        }
    };

    let branch = checkout.branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
    let patterns: Vec<_> = writes.iter().chain(&branch).cloned().collect();
    let (mut written, _) = transfer::list_refs(&source, &patterns).await?;
    let branch_tip = branch.and_then(|branch| written.remove(&branch));
    written.retain(|name, _| !name.starts_with("refs/heads/"));
    // The checkpoint before a turn is as good as a mirror, and the prompt waits for both.
    let is_before_turn =
        matches!(task, Task::Call(call) if matches!(**call, Call::SaveBeforeTurn(_)));
    let fresh = written.values().next().filter(|_| is_before_turn && done.is_ok()).cloned();
    written.retain(|name, id| refs.as_ref().and_then(|sent| sent.get(name)) != Some(id));
    let mirror = match mirror.filter(|_| !job.context.interrupt.is_cancelled()) {
        // What has been refused must not become what a lost place is made again from.
        Some(_) if done.is_err() => {
            Some(take_mirror(job, checkout, Extent::Checkpoint, None).await)
        }
        Some(extent) => Some(take_mirror(job, checkout, extent, fresh).await),
        None => None,
    };
    Ok(Outcome { done, path: checkout.path.clone(), refs: written, branch_tip, mirror })
}

async fn take_mirror(
    job: &Job,
    checkout: &Checkout,
    extent: Extent,
    fresh: Option<String>,
) -> Result<String> {
    let git = job.root(checkout)?;
    if let Some(fresh) = fresh
        && git.commit("MERGE_HEAD").await?.is_none()
    {
        return Ok(fresh);
    }
    let (mirror, mut refs) =
        (Saved::take_mirror(&git, &checkout.private, extent).await?, Transaction::default());
    refs.set(LAST_MIRROR, &mirror.commit);
    refs.commit(&git).await.map(|()| mirror.commit)
}

async fn take_refs(source: &Git, checkout: &Checkout, sent: &Refs) -> Result<()> {
    let landings = refs::landings(&checkout.workspace);
    let patterns: Vec<_> = sent.keys().chain([&landings]).cloned().collect();
    let ((own, checked_out), mut changes) =
        (transfer::list_refs(source, &patterns).await?, Transaction::default());
    let target = checkout.target.as_ref().map(|target| format!("refs/heads/{target}"));
    if let Some(target) = target.filter(|it| sent.contains_key(it) && !checked_out.contains(it)) {
        // Git then keeps the agent from checking it out, as the user's checkout does at home.
        source.run(&["symbolic-ref", "HEAD", &target]).await?;
    }
    for (name, id) in sent.iter().filter(|(name, id)| own.get(*name) != Some(id)) {
        // If it moved without its files, the worktree would seem to undo the new commits.
        let is_agents = checked_out.contains(name)
            && checkout.path.exists()
            && source.at(&checkout.path).branch().await?.as_deref()
                == name.strip_prefix("refs/heads/");
        if !is_agents {
            changes.set(name, id);
        }
    }
    for taken_back in
        own.keys().filter(|name| name.starts_with(&landings) && !sent.contains_key(*name))
    {
        changes.delete(taken_back);
    }
    changes.commit(source).await
}

/// Moves the branch and its files as they were moved at home, unless the branch has commits of its
/// own by now. The host sees from the branch's tip whether it has followed.
async fn follow_branch(
    job: &Job,
    checkout: &Checkout,
    branch: &str,
    from: &str,
    to: &str,
) -> Result<()> {
    let git = job.whole_root(checkout).await?;
    git.keep(&format!("refs/remotes/home/{branch}"), to).await?;
    if git.is_ancestor(from, to).await? {
        let own = Target { branch: branch.to_owned(), tip: from.to_owned() };
        own.advance(&git, &Journal::of_worktree(&git), to).await.ok();
    }
    Ok(())
}

async fn do_task(job: &Job, checkout: &Checkout, task: Task) -> Result<Done> {
    Ok(match task {
        Task::Nothing => Done::Nothing,
        Task::Call(mut call) => {
            call.checkout().into_iter().for_each(|own| own.clone_from(checkout));
            Done::Answer(Box::new(job.answer(*call).await?))
        }
        Task::CheckOut { mirror, branch_tip } => {
            let worktree = Worktree::of(checkout, &job.git)?;
            if let Some((branch, tip)) = checkout.branch.as_ref().zip(branch_tip) {
                worktree.source.keep(&format!("refs/heads/{branch}"), &tip).await?;
            }
            match mirror {
                Some(mirror) => {
                    let mirror = Saved::find(&worktree.source, &mirror).await?;
                    let lacking = || Error::new(Code::GitFailed, "the mirror has not arrived");
                    worktree.recreate_from_mirror(&mirror.ok_or_else(lacking)?).await?;
                    workspace::aside::put_back(&worktree.git(), checkout).await?;
                }
                None => worktree.create().await?,
            }
            // The main checkout here has nothing but what is to be copied.
            Done::Copies(
                workspace::populate(&worktree.source, &checkout.path, &["*".into()]).await?,
            )
        }
        Task::Inspect { target, destination, allow } => {
            let git = job.whole_root(checkout).await?;
            let tip = TargetRef::find(&git, &target).await?.map(|found| found.tip);
            let work = Work::read(&git, checkout, tip).await?;
            work.inspect(checkout, destination, &allow).await?;
            Done::LeftOut(workspace::untracked_in_submodules(&git, &work.tree).await?, None)
        }
        Task::InspectPush(how) => {
            let git = job.whole_root(checkout).await?;
            let branch = checkout.branch.as_deref().unwrap_or_default();
            let gone = || Error::no_such_branch(branch);
            let tip = Worktree::of(checkout, &git)?.tip().await?.ok_or_else(gone)?;
            let (files, refusal) =
                workspace::inspect_push(&git, checkout, true, &tip, &how).await?;
            Done::LeftOut(files, refusal)
        }
        Task::Leave { is_move } => {
            let git = job.whole_root(checkout).await?;
            if is_move {
                workspace::check_movable(&git).await?;
            }
            CheckKeepable { checkout: checkout.clone() }.serve(job).await?;
            workspace::aside::keep(&git, checkout).await?;
            Done::Ignored(ListIgnored { checkout: checkout.clone() }.serve(job).await?)
        }
    })
}

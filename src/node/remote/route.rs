//! Where each call about a workspace on another node runs: there, at home, or some of each.

use std::time::Duration;

use super::{
    Remote,
    exchange::{Errand, Returned, branch_refs},
    mirror::{read_mirror, read_with_tips},
};
use crate::{
    model::{
        Code, Error, LOCAL_NODE, Place, Result, SessionId,
        node::{
            Answer, Call, Checkout, CreateWorktree, DiffWorktrees, FillPlace, FindStackedStart,
            RemoveWorktree, Seed, Start,
        },
        refs,
    },
    node::{
        local::boxed,
        protocol::{Done, Request, Task},
    },
    workspace::{self, Destination, Extent, Saved, remote::TargetRef},
};

/// How long a reader waits for a link, before it is shown the last checkpoint.
const LINK_TIMEOUT: Duration = Duration::from_secs(3);

/// How new the files have to be that a call reads.
#[derive(Clone, Copy, PartialEq)]
enum Freshness {
    /// The mirror will do.
    Mirror,
    /// As they are now, if the node answers.
    IfReachable,
    Now,
}

fn turn_refs(session: &SessionId, turns: impl IntoIterator<Item = u32>) -> Vec<String> {
    turns.into_iter().flat_map(|it| [refs::before(session, it), refs::after(session, it)]).collect()
}

impl Remote<'_> {
    pub(super) async fn route(mut self, mut call: Call) -> Result<Answer> {
        if let Some(workspace) = call.services_of().cloned() {
            return boxed(|| self.about_services(&workspace, call)).await;
        } else if let Call::EndAll(_) = call {
            // Whatever the agent has done to its keepers, nothing outlives the sandbox.
            if self.borrows().await? {
                let (links, place) = (&self.nodes.links, self.place()?);
                links.without_link(place, links.sandboxes.end(&place.id)).await?;
                return Ok(Answer::EndAll(()));
            }
            let end = Request::EndRuns { place: self.place()?.id.clone() };
            return self.nodes.ask(self.place()?, &end).await.map(Answer::EndAll);
        } else if let Call::DiffWorktrees(DiffWorktrees { from, to, .. }) = &mut call {
            self.job.git = self.job.source(from).leaving_no_objects().await?;
            for checkout in
                [from, to].into_iter().filter(|it| it.node.is_some() && !it.is_archived())
            {
                checkout.saved =
                    Some(read_mirror(&self.job.source(checkout), checkout).await?.commit);
            }
            return self.job.answer(call).await;
        }
        let Some(checkout) = call.checkout() else { return self.job.answer(call).await };
        if checkout.is_scratch() {
            let checkout = checkout.clone();
            return boxed(|| self.in_scratch(&checkout, call)).await;
        }
        // Whatever runs at home must find nothing at the path.
        checkout.path = self.job.home().worktrees_dir().join(".elsewhere").join(checkout.name());
        checkout.saved = None;
        let checkout = checkout.clone();
        if checkout.is_archived() {
            self.place = None;
        }
        boxed(|| self.in_workspace(&checkout, call)).await
    }

    /// A check has a place of its own, which the agent cannot reach.
    async fn in_scratch(mut self, checkout: &Checkout, call: Call) -> Result<Answer> {
        let place = self.place.insert(Place::for_check(&self.node, &checkout.name())).clone();
        match call {
            Call::CreateWorktree(CreateWorktree { copy, .. }) => {
                self.interruptible(self.nodes.start(&place)).await?;
                Ok(Answer::CreateWorktree(boxed(|| self.fill(checkout, &copy)).await?.copies))
            }
            Call::RemoveWorktree(_) => {
                self.interruptible(self.nodes.destroy(&place)).await.map(Answer::RemoveWorktree)
            }
            call => {
                let returned = self.exchange(checkout, Errand::call(call).fetching(None)).await?;
                let path = returned.path.to_string_lossy().into_owned();
                let mut answer = returned.answer()?;
                // The caller knows the directory by this name.
                if let Answer::RunScript(end) = &mut answer {
                    end.excerpt = end.excerpt.replace(&path, &checkout.path.to_string_lossy());
                }
                Ok(answer)
            }
        }
    }

    async fn in_workspace(&mut self, checkout: &Checkout, mut call: Call) -> Result<Answer> {
        let (git, id) = (self.job.source(checkout), &checkout.workspace);
        let there = Errand::call(call.clone());
        let moves_to = match &call {
            Call::FollowTarget(follow) => Some(&follow.landed),
            Call::ApplySync(apply) => Some(&apply.plan.to.1),
            Call::MergeTargetIn(merge) => merge.commit.as_ref().or(Some(&merge.target)),
            Call::FastForward(forward) => forward.landed_on.last().or(checkout.target.as_ref()),
            _ => None,
        };
        if let Some(revision) = moves_to {
            boxed(|| self.restock(checkout, revision)).await;
        }
        let errand = match &mut call {
            // These need neither the files nor the mirror.
            Call::Fetch(_)
            | Call::FindEnds(_)
            | Call::FindLanding(_)
            | Call::CheckMessages(_)
            | Call::RemoveBranch(_)
            | Call::WasRemovedAsMerged(_) => return self.job.answer(call).await,
            Call::PlanRestore(_) if checkout.is_archived() => return self.job.answer(call).await,

            Call::MeasureWork(_) => return boxed(|| self.read(call, Freshness::Mirror)).await,
            Call::DiffTurn(diff)
                if !diff.is_open
                    || git.commit(&refs::after(&diff.session, diff.turn)).await?.is_some() =>
            {
                return boxed(|| self.read(call, Freshness::Mirror)).await;
            }
            Call::DiffWork(_) | Call::DiffTurn(_) => {
                return boxed(|| self.read(call, Freshness::IfReachable)).await;
            }
            Call::IdentifyWork(_) | Call::ReadConventions(_) | Call::FindUnmerged(_) => {
                return boxed(|| self.read(call, Freshness::Now)).await;
            }

            Call::CreateWorktree(create) => {
                return boxed(|| self.create(create.clone())).await.map(Answer::CreateWorktree);
            }
            Call::RestoreWorktree(_) => {
                return boxed(|| self.restore(checkout)).await.map(Answer::RestoreWorktree);
            }
            Call::RemoveWorktree(RemoveWorktree { saved, .. }) => {
                if saved.is_none() && workspace::is_repository(&checkout.repository) {
                    git.forget(&refs::on_node(id)).await?;
                }
                return Ok(Answer::RemoveWorktree(()));
            }
            Call::FillPlace(FillPlace { place, .. }) if place.node == LOCAL_NODE => {
                return self.job.answer(call).await;
            }
            Call::FillPlace(FillPlace { place, copy, .. }) => {
                self.place = Some(place.clone());
                return boxed(|| self.fill(checkout, copy)).await.map(Answer::FillPlace);
            }
            Call::FindPlace(_) => {
                self.exchange(checkout, Errand::new(Task::Nothing).fetching(None)).await?;
                return Ok(Answer::FindPlace(()));
            }
            Call::MirrorWork(_) => {
                return self.leave(checkout, true).await.map(Answer::MirrorWork);
            }
            Call::SaveWorktree(save) => {
                // Without its repository there is nowhere to save it, so it stays on its node.
                if !workspace::is_repository(&checkout.repository) {
                    return Ok(Answer::SaveWorktree(None));
                }
                let ignored = self.leave(checkout, false).await?;
                save.checkout.saved = self.saved(checkout).await?;
                let mut answer = self.job.answer(call).await?;
                if let Answer::SaveWorktree(Some(archived)) = &mut answer {
                    archived.ignored = ignored;
                }
                return Ok(answer);
            }
            Call::FindForkPoint(fork) => {
                if fork.turn.is_none() {
                    self.fetch(checkout, Errand::new(Task::Nothing)).await?;
                }
                fork.checkout.saved = self.saved(checkout).await?;
                return self.job.answer(call).await;
            }
            Call::FindStackedStart(find) => {
                return boxed(|| self.stacked_start(find)).await.map(Answer::FindStackedStart);
            }
            Call::BuildMerge(build) => {
                let (target, allow) = (build.target.clone(), build.allow.clone());
                let reads = branch_refs(&target).into();
                let task =
                    Task::Inspect { target, destination: Destination::of(build.strategy), allow };
                let errand = Errand { reads, ..Errand::new(task).fetching(Some(Extent::Whole)) };
                let (mirror, done) = boxed(|| self.fetch_in_step(checkout, errand)).await?;
                let warning = match done {
                    Done::LeftOut(files, _) => workspace::left_in_submodules(&files),
                    _ if self.place.is_some() => Some(self.warn_of_loss(&git, &mirror).await?),
                    _ => None,
                };
                build.checkout.saved = Some(mirror);
                let mut answer = self.job.answer(call).await?;
                if let Answer::BuildMerge(candidate) = &mut answer {
                    candidate.commit_warnings.extend(warning);
                }
                return Ok(answer);
            }
            Call::Push(push) if !checkout.is_archived() => {
                let errand = Errand::new(Task::InspectPush(push.how.clone()));
                let (_, done) = boxed(|| self.fetch_in_step(checkout, errand)).await?;
                let mut answer = self.job.answer(call).await?;
                if let (Answer::Push(pushed), Done::LeftOut(files, refusal)) = (&mut answer, done) {
                    (pushed.uncommitted, pushed.left_out, pushed.refusal) =
                        (!files.is_empty(), files, refusal);
                }
                return Ok(answer);
            }
            Call::Push(_) => return self.job.answer(call).await,

            // With no place there is nothing to object to, and nothing to lose.
            Call::VerifyCheckout(_) | Call::CheckKeepable(_) | Call::ListIgnored(_) => {
                return match (self.fetch(checkout, there.fetching(None)).await?, call) {
                    (Some(returned), _) => returned.answer(),
                    (None, Call::VerifyCheckout(_)) => Ok(Answer::VerifyCheckout(())),
                    (None, Call::CheckKeepable(_)) => Ok(Answer::CheckKeepable(())),
                    (None, _) => Ok(Answer::ListIgnored(Vec::new())),
                };
            }
            Call::FollowTarget(follow) => {
                workspace::record_landing(&git, id, &follow.work, (&follow.from, &follow.landed))
                    .await?;
                return match self.fetch(checkout, there).await? {
                    Some(returned) => returned.answer(),
                    None => boxed(|| self.follow(follow.clone())).await.map(Answer::FollowTarget),
                };
            }
            Call::ApplySync(apply) => {
                let plan = &apply.plan;
                let needs =
                    vec![plan.to.0.clone(), plan.to.1.clone(), plan.before.checkpoint.clone()];
                let errand = Errand { needs, writes: vec![refs::had(id)], ..there };
                let answer = self.exchange(checkout, errand).await?.answer()?;
                if let Some(work) = &plan.landing {
                    workspace::record_landing(
                        &git.for_tidying(),
                        id,
                        work,
                        (&plan.to.0, &plan.to.0),
                    )
                    .await?;
                }
                return Ok(answer);
            }

            Call::PlanSync(sync) => {
                sync.strategy = sync.strategy.or(self
                    .job
                    .trusted_settings(&checkout.repository, None)
                    .await?
                    .sync);
                let reads = sync.fetched.target.iter().flat_map(|it| branch_refs(it)).collect();
                let needs = Vec::from_iter(sync.fetched.remote_tip.clone());
                Errand {
                    reads,
                    needs,
                    writes: vec![refs::had(id), refs::synced(id, "*")],
                    ..Errand::call(call)
                }
            }
            Call::FastForward(forward) => {
                // The node does not know which branch follows which.
                let target =
                    TargetRef::find(&git, checkout.target.as_deref().unwrap_or_default()).await?;
                let target = target.filter(|_| forward.takes_upstream);
                let upstream = target.as_ref().and_then(TargetRef::fuller_upstream);
                forward.landed_on.splice(..0, upstream.map(str::to_owned));
                let reads = forward.landed_on.iter().flat_map(|it| branch_refs(it)).collect();
                Errand { reads, ..Errand::call(call) }
            }
            Call::CommitDescribed(_) => {
                // What any remote has keeps its message.
                let branch =
                    format!("refs/heads/{}", checkout.branch.as_deref().unwrap_or_default());
                let own = git
                    .run(&[
                        "rev-list",
                        "--first-parent",
                        "--boundary",
                        &branch,
                        "--not",
                        "--remotes",
                    ])
                    .await?;
                let pushed = match own.lines().find_map(|line| line.strip_prefix('-')) {
                    None if own.is_empty() => git.commit(&branch).await?,
                    boundary => boundary.map(str::to_owned),
                };
                let extra = pushed.map(|id| ("refs/remotes/home/pushed".to_owned(), id));
                Errand { extra: extra.into_iter().collect(), ..there }
            }
            Call::UndoSync(undo) => {
                let needs =
                    [undo.before.checkpoint.clone()].into_iter().chain(undo.before.had.clone());
                Errand {
                    needs: needs.collect(),
                    writes: vec![refs::had(id), format!("{}*", undo.kept)],
                    ..there
                }
            }
            Call::MergeTargetIn(merge) => match &merge.commit {
                Some(commit) => Errand { needs: vec![commit.clone()], ..there },
                None => Errand { reads: branch_refs(&merge.target).into(), ..there },
            },
            Call::SaveBeforeTurn(save) => {
                Errand { writes: vec![refs::before(&save.session, save.turn)], ..there }
            }
            Call::SaveAfterTurn(save) => {
                let earlier =
                    save.follows.map(|it| it.turn).into_iter().chain(save.turn.checked_sub(1));
                let reads = turn_refs(&save.session, earlier.chain([save.turn]));
                Errand { reads, writes: turn_refs(&save.session, [save.turn]), ..there }
            }
            Call::PlanCommits(plan) => Errand {
                reads: turn_refs(&plan.session, plan.turns.clone()),
                ..there.fetching(None)
            },
            Call::CommitTurn(commit) => {
                let after = vec![refs::after(&commit.session, commit.turn)];
                let needs = commit.commits.iter().map(|layer| layer.tree.clone()).collect();
                Errand { reads: after.clone(), needs, writes: after, ..there }
            }
            Call::PlanRewind(plan) => {
                // A session on another node is in another directory, whatever its path.
                let is_own = |path: &std::path::Path| path.ends_with(checkout.name());
                plan.neighbours.retain(|neighbour| is_own(&neighbour.1));
                let reads = turn_refs(&plan.session, plan.turns.first().copied());
                Errand { reads, ..Errand::call(call).fetching(None) }
            }
            Call::KeepFiles(keep) => {
                let (needs, writes) = (vec![keep.to.clone()], vec![format!("{}*", keep.name)]);
                Errand { reads: writes.clone(), needs, writes, ..there }
            }
            Call::ResetFiles(reset) => {
                let (needs, reads) = match reset.to.starts_with("refs/") {
                    true => (Vec::new(), vec![reset.to.clone()]),
                    false => (vec![reset.to.clone()], Vec::new()),
                };
                let writes: Vec<_> = reset.kept.iter().map(|name| format!("{name}*")).collect();
                Errand { reads: [reads, writes.clone()].concat(), needs, writes, ..there }
            }
            Call::PrepareCheckout(_) | Call::PlanRestore(_) | Call::RunScript(_) => {
                there.fetching(None)
            }
            other => {
                return Err(Error::new(Code::Internal, format!("{} has no route", other.name())));
            }
        };
        self.exchange(checkout, errand).await?.answer()
    }

    /// As [`exchange`](Self::exchange). None if there is no place, so that the mirror is all there is.
    async fn fetch(&self, checkout: &Checkout, errand: Errand) -> Result<Option<Returned>> {
        match self.exchange(checkout, errand).await {
            Err(error) if error.code == Code::NodeLost => Ok(None),
            returned => returned.map(Some),
        }
    }

    /// The mirror of work that is about to leave, which must have all that its branch has at home.
    async fn fetch_in_step(&self, checkout: &Checkout, errand: Errand) -> Result<(String, Done)> {
        if let Some(Returned { done, mirror, out_of_step, .. }) =
            self.fetch(checkout, errand).await?
        {
            let mirror = mirror.ok_or_else(super::stopped)?;
            return out_of_step.map_or(Ok((mirror, done)), Err);
        }
        let git = self.job.source(checkout);
        let (mirror, [agreed, tip]) = read_with_tips(&git, checkout).await?;
        // Otherwise it takes a worktree, to follow the branch or to be inspected.
        match agreed == tip && mirror.head == tip {
            true => Ok((mirror.commit, Done::Nothing)),
            false => Err(Error::new(Code::NodeLost, "its last checkpoint is not on its branch")),
        }
    }

    /// Fetches all that a worktree has, and returns its ignored paths.
    async fn leave(&self, checkout: &Checkout, is_move: bool) -> Result<Vec<String>> {
        let writes = vec![refs::aside(&checkout.workspace)];
        let errand = Errand { writes, ..Errand::new(Task::Leave { is_move }) };
        match self.fetch(checkout, errand.fetching(Some(Extent::Exact))).await? {
            Some(Returned { mirror: None, .. }) => Err(super::stopped()),
            Some(Returned { done: Done::Ignored(paths), .. }) => Ok(paths),
            _ => Ok(Vec::new()),
        }
    }

    /// What stands in for the files at home. An archive has a ref of its own.
    async fn saved(&self, checkout: &Checkout) -> Result<Option<String>> {
        match checkout.is_archived() {
            true => Ok(None),
            false => Ok(Some(read_mirror(&self.job.source(checkout), checkout).await?.commit)),
        }
    }

    /// Answers a call that only reads, and so adds nothing to the repository.
    async fn read(&mut self, mut call: Call, freshness: Freshness) -> Result<Answer> {
        let Some(checkout) = call.checkout().filter(|it| workspace::is_repository(&it.repository))
        else {
            return self.job.answer(call).await;
        };
        self.job.git = self.job.source(checkout).leaving_no_objects().await?;
        let (git, mut is_stale) = (self.job.source(checkout), false);
        if let Some(place) = self.place.as_ref().filter(|_| freshness != Freshness::Mirror) {
            let peek = async {
                if freshness == Freshness::IfReachable {
                    let late = |_| Error::new(Code::NodeUnreachable, "there is no link");
                    tokio::time::timeout(LINK_TIMEOUT, self.nodes.links.root(place))
                        .await
                        .map_err(late)??;
                }
                let now = Saved::find(&git, &self.peek(checkout, Extent::Whole).await?).await?;
                match (now, read_with_tips(&git, checkout).await?.1) {
                    (Some(now), [Some(agreed), Some(tip)]) => {
                        now.after_move(&git, &agreed, &tip).await.map(Some)
                    }
                    (now, _) => Ok(now),
                }
            };
            match peek.await {
                Ok(now) => checkout.saved = now.map(|now| now.commit),
                Err(error) if error.code == Code::NodeLost => {}
                Err(error) if error.is_node_fault() && freshness == Freshness::IfReachable => {
                    is_stale = true
                }
                Err(error) => return Err(error),
            }
        }
        if checkout.saved.is_none() {
            checkout.saved = self.saved(checkout).await?;
        }
        let mut answer = self.job.answer(call).await?;
        if let Answer::DiffWork(diff) | Answer::DiffTurn(diff) = &mut answer {
            diff.stale = is_stale;
        }
        Ok(answer)
    }

    async fn stacked_start(
        &self,
        FindStackedStart { checkout, with_changes }: &FindStackedStart,
    ) -> Result<(Start, Seed)> {
        self.fetch(checkout, Errand::new(Task::Nothing)).await?;
        let mirror = read_mirror(&self.job.source(checkout), checkout).await?;
        let (project, target) = (checkout.repository.clone(), checkout.branch.clone());
        let start = Start { project, commit: mirror.head.unwrap_or_default(), target };
        Ok((start, if *with_changes { Seed::Checkpoint(mirror.commit) } else { Seed::Nothing }))
    }
}

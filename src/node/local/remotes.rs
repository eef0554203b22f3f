//! Syncing with a repository's remotes, and publishing to them.

use super::{Job, Serve};
use crate::{
    model::{
        Code, Error, Pushed, RemoteBranch, Result, head,
        node::{
            ApplySync, CheckMessages, Checkout, CommitDescribed, Conventions, Ends, Fetch,
            FetchPull, Fetched, FindEnds, FindLanding, IsRemoteBranch, KeepFiles, ListRemotes,
            Located, PlanSync, Push, ReadConventions, ResetFiles, Seed, Snapshot, Start, SyncPlan,
            UndoSync,
        },
        refs,
    },
    workspace::{
        self, Damage, Git, Saved,
        remote::{self, TargetRef},
    },
};

/// By custom, the name in a fork's clone of the repository that it was forked from.
const UPSTREAM: &str = "upstream";

impl Serve for Fetch {
    async fn serve(self, job: &Job) -> Result<Fetched> {
        let (checkout, git) = (&self.checkout, job.source(&self.checkout));
        let had = git.commit(&refs::had(&checkout.workspace)).await?;
        let mut fetched = Fetched { target: checkout.target.clone(), had, ..Fetched::default() };
        let mut note = |error: Error| match error.code {
            Code::GitFailed | Code::NotFound => {
                fetched.failure.get_or_insert(error);
                Ok(())
            }
            _ => Err(error),
        };
        if let Some(target) = &checkout.target {
            let local = TargetRef::find(&git, target).await?;
            let followed = local.and_then(|local| local.upstream).unwrap_or(target.clone());
            if let Some(at) = remote::remote_branch(&git, &followed).await? {
                remote::fetch_branch(&git, &at).await.map(drop).or_else(&mut note)?;
            }
            let missing = || Error::no_such_branch(target);
            let found = TargetRef::find(&git, target).await?.ok_or_else(missing)?;
            fetched.target = Some(found.fuller_upstream().unwrap_or(target).to_owned());
        }
        if let Some(at) = remote::own_remote_branch(&git, checkout).await? {
            match remote::fetch_own(&git, &checkout.workspace, &at).await {
                Ok(tip) => fetched.remote_tip = tip,
                Err(error) => note(error)?,
            }
        }
        Ok(fetched)
    }
}

impl Serve for PlanSync {
    async fn serve(self, job: &Job) -> Result<SyncPlan> {
        let (checkout, git) = (&self.checkout, job.whole_root(&self.checkout).await?);
        let settings = job.trusted_settings(&checkout.repository, None).await?;
        let strategy = self.strategy.or(settings.sync);
        workspace::plan_sync(&git, checkout, &self.fetched, strategy, self.when).await
    }
}

impl Serve for ApplySync {
    async fn serve(self, job: &Job) -> Result<Option<Error>> {
        let checkout = &self.checkout;
        workspace::apply_sync(&job.whole_root(checkout).await?, checkout, &self.plan).await?;
        Ok(workspace::update_submodules(&job.source(checkout), &checkout.path).await.err())
    }
}

impl Serve for UndoSync {
    async fn serve(self, job: &Job) -> Result<()> {
        let Self { checkout, before, kept } = self;
        let (git, had) = (job.root(&checkout)?, refs::had(&checkout.workspace));
        if git.branch().await? != checkout.branch {
            return Err(Error::new(Code::InvalidState, "the worktree is on another branch"));
        }
        let to = before.checkpoint;
        KeepFiles { checkout: checkout.clone(), name: kept.clone(), to: to.clone() }
            .serve(job)
            .await?;
        // First, so that no later push can take the commits that go for the session's to replace.
        if let Some(former) = before.had
            && git.commit(&had).await?.is_none_or(|had| Some(had) == before.remote_tip)
        {
            git.keep(&had, &former).await?;
        }
        ResetFiles { checkout: checkout.clone(), to, kept: Some(kept) }.serve(job).await?;
        workspace::update_submodules(&job.source(&checkout), &checkout.path).await
    }
}

impl Serve for ReadConventions {
    async fn serve(self, job: &Job) -> Result<Conventions> {
        workspace::read_conventions(&job.source(&self.checkout), &self.checkout).await
    }
}

impl Serve for CheckMessages {
    async fn serve(self, job: &Job) -> Result<Option<String>> {
        let git = match self.checkout.node {
            Some(_) => job.source(&self.checkout),
            None => job.root(&self.checkout)?,
        };
        for message in &self.messages {
            if let Err(refusal) = workspace::ask_message_hook(&git, message).await? {
                return Ok(Some(refusal));
            }
        }
        Ok(None)
    }
}

impl Serve for CommitDescribed {
    async fn serve(self, job: &Job) -> Result<()> {
        let git = job.whole_root(&self.checkout).await?;
        workspace::commit_described(&git, &self.checkout, &self.description).await
    }
}

impl Serve for Push {
    async fn serve(self, job: &Job) -> Result<Pushed> {
        let checkout = &self.checkout;
        let (git, has_files) = match workspace::examine(checkout) {
            Ok(_) => (job.whole_root(checkout).await?, true),
            Err(Damage::NoFiles) => (job.source(checkout), false),
            Err(damage) => return Err(damage.explain(checkout)),
        };
        workspace::push(&git, checkout, has_files, &self.how, self.replaces_own).await
    }
}

impl Serve for IsRemoteBranch {
    async fn serve(self, job: &Job) -> Result<bool> {
        Ok(remote::remote_branch(&job.git.at(&self.project), &self.target).await?.is_some())
    }
}

impl Serve for FindEnds {
    async fn serve(self, job: &Job) -> Result<Ends> {
        let (checkout, git) = (&self.checkout, job.source(&self.checkout));
        let head = match checkout.upstream.clone() {
            Some(at) => at,
            None => free_remote_branch(&git, checkout, self.remote.as_deref()).await?,
        };
        let target = checkout.target_or_own(self.into)?;
        let base = match remote::remote_branch(&git, &target).await? {
            Some(at) => at,
            None => {
                let followed =
                    match TargetRef::find(&git, &target).await?.and_then(|it| it.upstream) {
                        Some(upstream) => remote::remote_branch(&git, &upstream).await?,
                        None => None,
                    };
                let remote = head.remote.clone();
                let mut at = followed.unwrap_or(RemoteBranch { remote, branch: target });
                // In a fork's clone, `main` follows the fork's own copy.
                if remote::list_remotes(&git).await?.iter().any(|it| it == UPSTREAM) {
                    UPSTREAM.clone_into(&mut at.remote);
                }
                at
            }
        };
        let locate = async |at: RemoteBranch| {
            Ok::<_, Error>(Located { url: remote::url_of(&git, &at.remote).await?, at })
        };
        Ok(Ends { head: locate(head).await?, base: locate(base).await? })
    }
}

/// The branch's own name, unless the remote has someone else's work under that.
async fn free_remote_branch(
    git: &Git,
    checkout: &Checkout,
    wanted: Option<&str>,
) -> Result<RemoteBranch> {
    let known = remote::own_remote_branch(git, checkout).await?;
    if let Some(at) = known.filter(|at| wanted.is_none_or(|wanted| wanted == at.remote)) {
        return Ok(at);
    }
    let branch = checkout.branch.clone().unwrap_or_default();
    let tip = git.tip(&branch).await?.unwrap_or_default();
    let mut at = RemoteBranch { remote: remote::choose_remote(git, wanted).await?, branch };
    if let Some(theirs) = remote::fetch_own(git, &checkout.workspace, &at).await? {
        let had = remote::last_had(git, checkout, &tip, &theirs).await?;
        if !remote::is_in(git, &theirs, had.as_deref()).await? {
            at.branch = format!("{}-{}", at.branch, head(&checkout.workspace, 6));
        }
    }
    Ok(at)
}

impl Serve for ListRemotes {
    async fn serve(self, job: &Job) -> Result<Vec<(String, String)>> {
        let git = job.git.at(&self.project);
        let mut names = remote::list_remotes(&git).await?;
        names.sort_by_key(|name| (name != UPSTREAM, name != "origin"));
        let mut remotes = Vec::new();
        for name in names {
            let url = remote::url_of(&git, &name).await?;
            remotes.push((name, url));
        }
        Ok(remotes)
    }
}

impl Serve for FetchPull {
    async fn serve(self, job: &Job) -> Result<(Start, Seed)> {
        let Self { project, remote, head, commit, base } = self;
        let (git, target) = (job.git.at(&project), format!("{remote}/{base}"));
        remote::fetch(&git, &remote, &head, "").await?;
        let tip = remote::fetch_branch(&git, &RemoteBranch { remote, branch: base }).await?;
        let moved = Error::new(Code::Busy, "the pull request has been pushed to just now");
        let commit = git.commit(&commit).await?.ok_or(moved.with_hint("try again"))?;
        let seed = Saved::of_clean(&git, &commit, "A pull request").await?.commit;
        let commit = git.ask(&["merge-base", &commit, &tip]).await?.unwrap_or(commit);
        Ok((Start { project, commit, target: Some(target) }, Seed::Checkpoint(seed)))
    }
}

impl Serve for FindLanding {
    async fn serve(self, job: &Job) -> Result<Option<(Snapshot, String)>> {
        let (checkout, git) = (&self.checkout, job.source(&self.checkout));
        let target = checkout.target.as_deref().unwrap_or_default();
        let Some(at) = remote::remote_branch(&git, target).await? else { return Ok(None) };
        let tip = match remote::fetch_branch(&git, &at).await {
            Err(error) if error.code == Code::NotFound => return Ok(None),
            fetched => fetched?,
        };
        let Some(landed) = git.commit(&self.landed).await? else { return Ok(None) };
        let own = git.tip(checkout.branch.as_deref().unwrap_or_default()).await?;
        // The head may have commits of others that the session never had. A push that came too late
        // has left the session with commits that the head lacks.
        let had = git.commit(&refs::had(&checkout.workspace)).await?;
        let work = match git.commit(&self.head).await? {
            Some(head) if remote::is_in(&git, &head, own.as_deref()).await? => Some(head),
            Some(head) if remote::is_in(&git, &head, had.as_deref()).await? => Some(head),
            _ => had,
        };
        let (Some(work), Some(base), true) =
            (work, &checkout.base, git.is_ancestor(&landed, &tip).await?)
        else {
            return Ok(None);
        };
        let from = git.commit(&format!("{landed}^")).await?.unwrap_or(landed);
        // After a fast-forward, the commit before the landing is one of the work's own.
        let shared = git.ask(&["merge-base", &work, &from]).await?;
        let is_forward = git.is_ancestor(&from, &work).await?;
        let base = shared.filter(|_| !is_forward).unwrap_or(base.clone());
        let (tree, head) = (git.tree_of(&work).await?, Some(work.clone()));
        let work =
            Snapshot { commit: work, tree, head, base, replaces: Vec::new(), is_empty: false };
        Ok(Some((work, from)))
    }
}

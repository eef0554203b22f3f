//! What is done to a workspace in its mirror alone, so that it takes no node.

use super::Remote;
use crate::{
    model::{
        Result, head,
        node::{Checkout, Copies, CreateWorktree, FollowTarget, Followed, Restored, Seed, Warning},
        refs, some_of,
    },
    node::local::rewind::checkpoint,
    workspace::{
        self, Git, Saved,
        transfer::{self, Transaction},
    },
};

/// The mirror, and the branch's tip where the node last had it and as it is at home.
pub(super) async fn read_with_tips(
    git: &Git,
    checkout: &Checkout,
) -> Result<(Saved, [Option<String>; 2])> {
    let (id, branch) = (&checkout.workspace, checkout.branch.as_deref().unwrap_or_default());
    let (mirror, agreed) = (refs::mirror(id), refs::agreed(id));
    let (saved, agreed, tip) =
        tokio::try_join!(checkpoint(git, &mirror), git.commit(&agreed), git.tip(branch))?;
    Ok((saved, [agreed, tip]))
}

/// The worktree as it was last fetched, with what has landed on its branch since.
pub async fn read_mirror(git: &Git, checkout: &Checkout) -> Result<Saved> {
    match read_with_tips(git, checkout).await? {
        (saved, [Some(agreed), Some(tip)]) => saved.after_move(git, &agreed, &tip).await,
        (saved, _) => Ok(saved),
    }
}

/// Makes `saved` the mirror, and moves `branch` to its HEAD if that is still at `old`.
async fn start_from(
    git: &Git,
    id: &str,
    saved: &Saved,
    branch: &str,
    old: Option<&str>,
) -> Result<()> {
    let (tip, mut changes) = (saved.head.as_deref().unwrap_or_default(), Transaction::default());
    changes.replace(&format!("refs/heads/{branch}"), old, tip);
    changes.set(&refs::agreed(id), tip);
    changes.set(&refs::mirror(id), &saved.commit);
    changes.commit(git).await
}

impl Remote<'_> {
    /// Makes the branch and the mirror. The files follow when the workspace first needs a place.
    pub(super) async fn create(
        &self,
        CreateWorktree { checkout, copy, seed, dir }: CreateWorktree,
    ) -> Result<Copies> {
        let git = self.job.source(&checkout);
        let saved = match &seed {
            Seed::Nothing | Seed::AllFiles => {
                Saved::mirror_of_clean(&git, checkout.base.as_deref().unwrap_or_default()).await?
            }
            Seed::Checkpoint(commit) => checkpoint(&git, commit).await?,
            Seed::ChangesIn(root) => {
                let copied = workspace::files_to_copy(&git, &copy).await?.0.map(|it| it.1);
                Saved::take_exactly(
                    &git.at(root),
                    &copied.unwrap_or_default(),
                    "Included changes",
                    None,
                )
                .await?
            }
        };
        if let Some(dir) = dir {
            let name = format!("{}:{}", saved.tree, dir.display());
            if name.contains('\n')
                || transfer::find_objects(&git, [&name])
                    .await?
                    .get(&name)
                    .is_none_or(|it| it != "tree")
            {
                return Err(workspace::no_such_directory(&dir));
            }
        }
        let branch = checkout.branch.as_deref().unwrap_or_default();
        start_from(&git, &checkout.workspace, &saved, branch, None).await?;
        let filters = [
            "grep",
            "--quiet",
            "-E",
            "^[^#]*[[:space:]]filter=",
            &saved.tree,
            "--",
            "*.gitattributes",
        ];
        let message = "the project's git filters, such as LFS or git-crypt, are not set up on the node: \
                       the agent sees those files as git stores them, and what it writes is stored as it is";
        let warning =
            git.ask(&filters).await?.map(|_| Warning::new("filters_skipped", message.into()));
        Ok(Copies { warnings: Vec::from_iter(warning), ..Copies::default() })
    }

    /// For work that is taken from the `mirror`, since its place has been lost.
    pub(super) async fn warn_of_loss(&self, git: &Git, mirror: &str) -> Result<Warning> {
        let mut message =
            format!("its place on node `{}` is gone, so this is its last checkpoint", self.node);
        let skipped = checkpoint(git, mirror).await?.skipped(git).await?;
        if !skipped.is_empty() {
            message += &format!(", without the large {}", some_of(&skipped, 10));
        }
        Ok(Warning::new("place_lost", message))
    }

    /// A workspace that was removed gets a new branch if another has taken the name.
    pub(super) async fn restore(&self, checkout: &Checkout) -> Result<Restored> {
        let git = self.job.source(checkout);
        let saved = checkpoint(&git, &refs::shelved(&checkout.workspace)).await?;
        let mut branch = checkout.branch.clone().unwrap_or_default();
        if git.tip(&branch).await?.is_some_and(|tip| Some(tip) != saved.head) {
            if git.commit(&refs::agreed(&checkout.workspace)).await?.is_some() {
                // The branch is still the workspace's. A new one would hide what the files lack.
                git.keep(&refs::mirror(&checkout.workspace), &saved.commit).await?;
                return Ok(Restored { branch: Some(branch), copies: Copies::default() });
            }
            branch = format!("{branch}-{}", head(&saved.commit, 6));
        }
        let old = git.tip(&branch).await?.and(saved.head.clone());
        start_from(&git, &checkout.workspace, &saved, &branch, old.as_deref()).await?;
        Ok(Restored { branch: Some(branch), copies: Copies::default() })
    }

    /// Moves a workspace that has no place on to the commit that its work has landed as.
    pub(super) async fn follow(
        &self,
        FollowTarget { checkout, work, landed, .. }: FollowTarget,
    ) -> Result<Followed> {
        let (git, branch) =
            (self.job.source(&checkout), checkout.branch.clone().unwrap_or_default());
        let saved = read_mirror(&git, &checkout).await?;
        let (tips, checked_out) =
            transfer::list_refs(&git, &[format!("refs/heads/{branch}")]).await?;
        if saved.head.as_ref() != Some(&landed) || saved.head == work.head {
            let is_as_it_landed = saved.tree == work.tree && saved.head == work.head;
            if !is_as_it_landed
                || tips.values().next() != work.head.as_ref()
                || !checked_out.is_empty()
            {
                return Ok(Followed { base: work.commit, error: None });
            }
            let clean = Saved::mirror_of_clean(&git, &landed).await?;
            start_from(&git, &checkout.workspace, &clean, &branch, work.head.as_deref()).await?;
        }
        Ok(Followed { base: landed, error: None })
    }
}

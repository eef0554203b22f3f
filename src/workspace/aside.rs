//! The stashes and other branches that an agent has made on another node. A local worktree shares
//! those with the project, but a place's repository is deleted with it.
//!
//! They are kept as the parents of one commit, whose message has a line for each:
//! `branch ID NAME`, or `stash ID DESCRIPTION`. Only a node acts on those names.

use super::Git;
use crate::model::{
    Result,
    node::{Checkout, Warning},
    refs,
};

#[cfg(feature = "cli")]
pub async fn keep(git: &Git, checkout: &Checkout) -> Result<()> {
    let name = refs::aside(&checkout.workspace);
    let branches =
        ["for-each-ref", "--format=branch %(objectname) %(refname:strip=2)", "refs/heads"];
    let stashes = ["stash", "list", "--no-show-signature", "--format=stash %H %gs"];
    let (branches, stashes) = tokio::try_join!(git.run(&branches), git.run(&stashes))?;
    let is_agents = |line: &&str| {
        let branch = line.rsplit(' ').next();
        branch != checkout.branch.as_deref() && branch != checkout.target.as_deref()
    };
    let mut lines: Vec<_> =
        branches.lines().filter(is_agents).chain(stashes.lines().rev()).collect();
    // A sandbox may have named a commit of the user's, which the user has since deleted.
    let ids: Vec<_> =
        lines.iter().filter_map(|line| line.split(' ').nth(1).map(str::to_owned)).collect();
    let found = super::transfer::find_objects(git, &ids).await?;
    lines
        .retain(|line| line.split(' ').nth(1).is_some_and(|id| found.contains_key(&id.to_owned())));
    if lines.is_empty() && git.commit(&name).await?.is_none() {
        return Ok(());
    }
    let parents: Vec<_> = lines.iter().filter_map(|line| line.split(' ').nth(1)).collect();
    let message = format!("Stashes and branches from a node\n\n{}", lines.join("\n"));
    git.keep(&name, &git.record(&git.tree_of("HEAD").await?, &parents, &message).await?).await
}

/// The lines of the commit's message.
async fn list(git: &Git, checkout: &Checkout) -> Result<String> {
    git.run(&["for-each-ref", "--format=%(contents:body)", &refs::aside(&checkout.workspace)]).await
}

#[cfg(feature = "cli")]
pub async fn put_back(git: &Git, checkout: &Checkout) -> Result<()> {
    for line in list(git, checkout).await?.lines() {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["stash", id, name] => drop(git.run(&["stash", "store", "-m", name, id]).await?),
            // The worktree may have been made on a branch of that name.
            ["branch", id, name] if git.tip(name).await?.is_none() => {
                git.keep(&format!("refs/heads/{name}"), id).await?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// For a workspace that has come to this machine, where they are not put back.
pub async fn warning(git: &Git, checkout: &Checkout) -> Result<Option<Warning>> {
    let message = format!(
        "the stashes and other branches from its node are not made here; `git show -s {}` lists their commits",
        refs::aside(&checkout.workspace)
    );
    let has_any = !list(git, checkout).await?.trim().is_empty();
    Ok(has_any.then(|| Warning::new("kept_aside", message)))
}

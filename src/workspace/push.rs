//! Pushing a session's branch.

use super::{
    base::Base,
    files::Files,
    git::{Git, failure},
    inspect::{Destination, Inspection},
    state::State,
    target::Target,
};
use crate::model::{Code, Error, Push, Pushed, Result, node::Checkout, tail};

/// Pushes the checkout's branch under its own name, if it passes the inspection. `git` is in the
/// worktree if that `has_files`, and else in the repository.
pub async fn push(git: &Git, checkout: &Checkout, has_files: bool, how: &Push) -> Result<Pushed> {
    let remote = choose_remote(git, how.remote.as_deref()).await?;
    let branch = checkout.branch.clone().unwrap_or_default();
    let tip = git.tip(&branch).await?;
    let tip =
        tip.ok_or_else(|| Error::new(Code::NotFound, format!("there is no branch `{branch}`")))?;
    let uncommitted =
        inspect(&git.leaving_no_objects().await?, checkout, has_files, &tip, how).await?;

    // The commit and not the branch, which an agent at work may have moved since the inspection.
    let (name, forcing) = (
        format!("refs/heads/{branch}"),
        if how.force { "--force-with-lease" } else { "--no-force-with-lease" },
    );
    let args = ["push", forcing, "--", &remote, &format!("{tip}:{name}")];
    let output = git.attempt(&args).await?;
    if !output.status.success() {
        return Err(failure(&args, &output));
    }
    for (key, value) in [("remote", &remote), ("merge", &name)] {
        if let Err(error) =
            git.run(&["config", "--", &format!("branch.{branch}.{key}"), value]).await
        {
            tracing::warn!("the branch is pushed, but has no upstream: {error}");
        }
    }
    // A forge answers with the address at which to open a pull request.
    let said = String::from_utf8_lossy(&output.stderr);
    let said: Vec<_> =
        said.lines().filter_map(|line| line.strip_prefix("remote:")).map(str::trim).collect();
    let message = tail(said.join("\n").trim(), 4096).to_owned();
    Ok(Pushed { remote, branch, message, uncommitted })
}

/// Returns whether the worktree has changes that `tip` lacks.
async fn inspect(
    git: &Git,
    checkout: &Checkout,
    has_files: bool,
    tip: &str,
    how: &Push,
) -> Result<bool> {
    let (tree, parents) = (git.tree_of(tip).await?, [tip.to_owned()]);
    let target = Target::tip_for(git, checkout).await?;
    let base = Base::find(git, checkout, &parents, target.as_deref()).await?;
    let worktree = match has_files {
        true => Some(tokio::try_join!(State::read(git), Files::read(git, &checkout.private))?),
        false => None,
    };
    let inspection = Inspection {
        git,
        checkout,
        destination: Destination::Remote,
        allowed: &how.allow,
        worktree: worktree.as_ref().map(|(state, files)| (state, files.tree.as_str())),
        base: base.as_ref().map_or(tip, |base| &base.start),
        tree: &tree,
        parents: &parents,
        target: target.as_deref(),
    };
    inspection.run().await?;
    Ok(worktree.is_some_and(|(_, files)| files.tree != tree))
}

async fn choose_remote(git: &Git, remote: Option<&str>) -> Result<String> {
    let remotes = git.run(&["remote"]).await?;
    let remotes: Vec<_> = remotes.lines().collect();
    let preferred = git.ask(&["config", "--get", "remote.pushDefault"]).await?;
    let remote = match (remote.or(preferred.as_deref()), remotes.as_slice()) {
        (None, [only]) => only,
        (named, _) => named.unwrap_or("origin"),
    };
    // Only a configured name: anything else would be taken for a URL, or for a command to run.
    if !remotes.contains(&remote) {
        let hint = if remotes.is_empty() {
            "add one with `git remote add`".to_owned()
        } else {
            format!("it has {}", remotes.join(", "))
        };
        return Err(Error::new(Code::NotFound, format!("the repository has no remote `{remote}`"))
            .with_hint(hint));
    }
    Ok(remote.to_owned())
}

//! Pushing a session's branch.

use super::{
    base::Base,
    diff::changed_paths,
    files::Files,
    git::{Git, failure},
    history::others_commits,
    inspect::{Destination, Inspection},
    remote::{choose_remote, fetch_own, is_in, last_had, own_remote_branch},
    state::State,
    target::Target,
};
use crate::model::{
    Code, Error, Push, Pushed, RemoteBranch, Result, node::Checkout, refs, some_of, tail,
};

const FILES_NAMED: usize = 50;
const SYNC_HINT: &str = "`hostler sync` takes in what others have pushed";

/// Pushes the checkout's branch if it passes the inspection. `git` is in the worktree if that
/// `has_files`, and else in the repository.
pub async fn push(
    git: &Git,
    checkout: &Checkout,
    has_files: bool,
    how: &Push,
    replaces_own: bool,
) -> Result<Pushed> {
    let own = checkout.branch.clone().unwrap_or_default();
    let is_meant = |at: &RemoteBranch| how.remote.as_ref().is_none_or(|it| *it == at.remote);
    let at = match checkout.upstream.clone().filter(is_meant) {
        Some(at) => at,
        None => RemoteBranch {
            remote: choose_remote(git, how.remote.as_deref()).await?,
            branch: own.clone(),
        },
    };
    let tip = git.tip(&own).await?;
    let tip =
        tip.ok_or_else(|| Error::new(Code::NotFound, format!("there is no branch `{own}`")))?;
    let (left_out, refusal) =
        inspect(&git.leaving_no_objects().await?, checkout, has_files, &tip, how).await?;

    let name = format!("refs/heads/{}", at.branch);
    let forcing = match how.force || replaces_own {
        true => {
            format!("--force-with-lease={name}:{}", lease(git, checkout, &at, &tip, how).await?)
        }
        false => "--no-force-with-lease".to_owned(),
    };
    let is_own = checkout.upstream.as_ref().is_none_or(|upstream| *upstream == at);
    let (had, pushing) = (refs::had(&checkout.workspace), refs::pushing(&checkout.workspace));
    if is_own {
        git.keep(&pushing, &tip).await?;
    }
    // The commit and not the branch, which an agent at work may have moved since the inspection.
    let args = ["push", "--quiet", &forcing, "--", &at.remote, &format!("{tip}:{name}")];
    let output = git.showing_output().attempt(&args).await?;
    let said = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        let is_behind =
            ["fetch first", "non-fast-forward", "stale info"].iter().any(|it| said.contains(it));
        return Err(Error {
            hint: is_behind.then(|| SYNC_HINT.to_owned()),
            ..failure(&args, &output)
        });
    }
    let git = git.for_tidying();
    if is_own {
        git.keep(&had, &tip).await?;
        git.forget(&pushing).await?;
    }
    for (key, value) in [("remote", &at.remote), ("merge", &name)] {
        if let Err(error) = git.run(&["config", "--", &format!("branch.{own}.{key}"), value]).await
        {
            tracing::warn!("the branch is pushed, but has no upstream: {error}");
        }
    }
    // A forge answers with the address at which to open a pull request.
    let said: Vec<_> =
        said.lines().filter_map(|line| line.strip_prefix("remote:")).map(str::trim).collect();
    let message = tail(said.join("\n").trim(), 4096).to_owned();
    let RemoteBranch { remote, branch } = at;
    let uncommitted = !left_out.is_empty();
    Ok(Pushed { remote, branch, message, uncommitted, left_out, refusal, commit: tip })
}

/// The commit that a forced push may replace, which is empty for a new branch. Git's own lease is the
/// tracking ref, and any fetch moves that on to commits which the session has never had.
async fn lease(
    git: &Git,
    checkout: &Checkout,
    at: &RemoteBranch,
    tip: &str,
    how: &Push,
) -> Result<String> {
    let Some(theirs) = fetch_own(git, &checkout.workspace, at).await? else {
        return Ok(String::new());
    };
    let RemoteBranch { remote, branch } = at;
    let had = last_had(git, checkout, tip, &theirs).await?;
    let is_known = match own_remote_branch(git, checkout).await?.as_ref() == Some(at) {
        // A remote branch that is behind what the checkout had has been forced back.
        true => theirs == tip || had.as_ref() == Some(&theirs),
        false => {
            git.is_ancestor(&theirs, tip).await? || is_in(git, &theirs, had.as_deref()).await?
        }
    };
    if !is_known {
        let message = format!("someone else has pushed to `{branch}` on `{remote}`");
        return Err(Error::new(Code::GitFailed, message).with_hint(SYNC_HINT));
    }
    if how.force || git.is_ancestor(&theirs, tip).await? {
        return Ok(theirs);
    }
    // A rewind may have gone back to before the sync that took them in.
    let target = Target::tip_for(git, checkout).await?.unwrap_or(tip.to_owned());
    let mut lost = others_commits(git, &[&theirs, "--not", tip, &target]).await?;
    let kept = others_commits(git, &[tip, "--not", &theirs]).await?;
    lost.retain(|commit| !kept.contains(commit));
    // What the target has taken, as by a squash, is not lost.
    if lost.is_empty() || is_taken(git, &theirs, &target).await? {
        return Ok(theirs);
    }
    let message = format!("the push would erase commits from `{branch}`: {}", some_of(&lost, 3));
    Err(Error::new(Code::GitFailed, message)
        .with_hint("`hostler push --force` does that on purpose"))
}

async fn is_taken(git: &Git, work: &str, target: &str) -> Result<bool> {
    match git.ask(&["merge-base", work, target]).await? {
        Some(base) => super::merged::is_in(git, (&base, work), target).await,
        None => Ok(false),
    }
}

/// Returns the first of the files whose changes `tip` lacks, and why they were not committed.
pub async fn inspect(
    git: &Git,
    checkout: &Checkout,
    has_files: bool,
    tip: &str,
    how: &Push,
) -> Result<(Vec<String>, Option<Error>)> {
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
    let Some((_, files)) = worktree.filter(|(_, files)| files.tree != tree) else {
        return Ok((Vec::new(), None));
    };
    let mut left_out = changed_paths(git, &tree, &files.tree).await?;
    left_out.truncate(FILES_NAMED);
    let refused = checkout.refused_commit.as_ref().filter(|it| it.head.as_deref() == Some(tip));
    match refused.map(|refused| refused.error.clone()) {
        Some(refusal) if checkout.base.as_deref() == Some(tip) => {
            let what = format!("nothing was pushed, as no commit has {}", some_of(&left_out, 5));
            let hint = "mend what the hook names, or commit in the worktree; `hostler describe` \
                        gives the work a better message";
            Err(Error { files: left_out, ..refusal.context(what) }.with_hint(hint))
        }
        refusal => Ok((left_out, refusal)),
    }
}

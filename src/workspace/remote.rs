//! A repository's remotes: naming their branches, and fetching those.

use super::git::{Git, failure};
use crate::model::{
    Code, Error, RemoteBranch, Result, counted,
    node::{Checkout, Warning},
    refs,
};

/// Two fetches of one branch at once race for its ref, and the loser has only to try again.
const FETCHES: usize = 4;
const REMOTES: &str = "refs/remotes/";

/// A target as the repository has it now. A local branch goes before a remote's of the same name,
/// as it does for git.
pub struct TargetRef {
    /// In full, such as `refs/remotes/origin/main`.
    pub name: String,
    pub tip: String,
    /// The remote's branch that a local one follows, such as `origin/main`.
    pub upstream: Option<String>,
    /// The commits of that, as last fetched, which the target lacks.
    pub behind: u64,
    is_ahead: bool,
}

impl TargetRef {
    pub async fn find(git: &Git, target: &str) -> Result<Option<Self>> {
        let names = [format!("refs/heads/{target}"), format!("{REMOTES}{target}")];
        let format = "--format=%(refname) %(objectname) %(upstream) %(upstream:track,nobracket)";
        let listed = git.run(&["for-each-ref", format, &names[0], &names[1]]).await?;
        let read = |line: &str| {
            let [name, tip, upstream, track] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let behind = track.split_once("behind ").and_then(|it| it.1.parse().ok());
            let upstream = upstream.strip_prefix(REMOTES).map(str::to_owned);
            // It also lists the refs under those names.
            names.iter().any(|own| own == name).then(|| Self {
                name: name.to_owned(),
                tip: tip.to_owned(),
                behind: behind.filter(|_| upstream.is_some()).unwrap_or(0),
                upstream,
                is_ahead: track.contains("ahead"),
            })
        };
        Ok(listed.lines().find_map(read))
    }

    pub fn is_remote(&self) -> bool {
        self.name.starts_with(REMOTES)
    }

    /// Its upstream, if that has every commit of the target and more.
    pub fn fuller_upstream(&self) -> Option<&str> {
        self.upstream.as_deref().filter(|_| self.behind > 0 && !self.is_ahead)
    }

    /// The tip of its upstream, if that has commits which the target lacks.
    pub async fn newer_upstream_tip(&self, git: &Git) -> Result<Option<String>> {
        match self.upstream.as_ref().filter(|_| self.behind > 0) {
            Some(upstream) => git.commit(&format!("{REMOTES}{upstream}")).await,
            None => Ok(None),
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        let upstream = self.upstream.as_ref().filter(|_| self.behind > 0)?;
        let message = format!(
            "`{}` is {} behind `{upstream}`; `git pull` brings it up to date",
            self.name.trim_start_matches("refs/heads/"),
            counted(self.behind, "commit")
        );
        Some(Warning::new("target_behind", message))
    }
}

pub async fn list_remotes(git: &Git) -> Result<Vec<String>> {
    Ok(git.run(&["remote"]).await?.lines().map(str::to_owned).collect())
}

/// The remote's branch that `target` names, whether or not that has been fetched. None if it names
/// a local branch, or no remote.
pub async fn remote_branch(git: &Git, target: &str) -> Result<Option<RemoteBranch>> {
    if !target.contains('/') || git.tip(target).await?.is_some() {
        return Ok(None);
    }
    let split = |remote: String| {
        let branch = target.strip_prefix(&remote)?.strip_prefix('/')?.to_owned();
        Some(RemoteBranch { remote, branch })
    };
    // A remote's name can have a slash too.
    Ok(list_remotes(git).await?.into_iter().filter_map(split).max_by_key(|at| at.remote.len()))
}

/// The remote that `wanted` names, or else the one that pushes go to.
pub async fn choose_remote(git: &Git, wanted: Option<&str>) -> Result<String> {
    let remotes = list_remotes(git).await?;
    let preferred = git.ask(&["config", "--get", "remote.pushDefault"]).await?;
    let remote = match (wanted.or(preferred.as_deref()), remotes.as_slice()) {
        (None, [only]) => only,
        (named, _) => named.unwrap_or("origin"),
    };
    // Only a configured name: anything else would be taken for a URL, or for a command to run.
    if remotes.iter().all(|known| known != remote) {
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

/// The URL by which a remote's forge is known, with no login in it.
pub async fn url_of(git: &Git, remote: &str) -> Result<String> {
    // `insteadOf` may turn a forge's URL into a mirror's, or a shorthand such as `gh:` into a URL.
    let url = match git.ask(&["config", "--get", &format!("remote.{remote}.url")]).await? {
        Some(url) if url.contains("://") || url.contains('@') => url,
        Some(_) => git.line(&["remote", "get-url", "--", remote]).await?,
        None => remote.to_owned(),
    };
    let Some((scheme @ ("http" | "https"), rest)) = url.split_once("://") else { return Ok(url) };
    let login = rest.split('/').next().and_then(|authority| authority.rfind('@'));
    Ok(format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..]))
}

/// Fetches a remote's branch into its tracking ref, and returns its tip.
pub async fn fetch_branch(git: &Git, at: &RemoteBranch) -> Result<String> {
    let RemoteBranch { remote, branch } = at;
    let (from, into) = (format!("refs/heads/{branch}"), format!("{REMOTES}{remote}/{branch}"));
    let missing = || Error::new(Code::NotFound, format!("`{remote}` has no branch `{branch}`"));
    fetch(git, remote, &from, &into).await?.ok_or_else(missing)
}

/// Where a workspace's remote branch is now. None if the remote has no such branch.
pub async fn fetch_own(git: &Git, workspace: &str, at: &RemoteBranch) -> Result<Option<String>> {
    fetch(git, &at.remote, &format!("refs/heads/{}", at.branch), &refs::fetched(workspace)).await
}

/// Returns the commit of the remote's ref `from`, if it has that ref. With an empty `into`, it
/// fetches only the objects and returns none.
pub async fn fetch(git: &Git, remote: &str, from: &str, into: &str) -> Result<Option<String>> {
    if !git.attempt(&["check-ref-format", from]).await?.status.success() {
        return Err(Error::invalid(format!("`{from}` cannot be the name of a branch")));
    }
    let refspec = format!("+{from}:{into}");
    let options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
    let args = [&["fetch", "--no-prune"], &options[..], &["--", remote, &refspec]].concat();
    let mut tries = 1;
    loop {
        let output = git.attempt(&args).await?;
        let said = String::from_utf8_lossy(&output.stderr);
        let has_raced =
            ["cannot lock ref", "incorrect old value"].iter().any(|it| said.contains(it));
        match output.status.success() {
            true if !into.is_empty() => return git.commit(into).await,
            true => return Ok(None),
            false if said.contains("couldn't find remote ref") => return Ok(None),
            false if has_raced && tries < FETCHES => tries += 1,
            false => return Err(git.name_full_disk(failure(&args, &output))),
        }
    }
}

/// Fetches `target` if it is a remote's branch. If that fails and an earlier fetch has left the
/// branch, the failure is returned as a warning.
pub async fn refresh_target(git: &Git, target: &str) -> Result<Option<Warning>> {
    let Some(at) = remote_branch(git, target).await? else { return Ok(None) };
    match fetch_branch(git, &at).await {
        Ok(_) => Ok(None),
        Err(error)
            if error.code == Code::GitFailed && TargetRef::find(git, target).await?.is_some() =>
        {
            let message = format!("`{target}` is used as it was last fetched: {error}");
            Ok(Some(Warning::new("fetch_failed", message)))
        }
        Err(error) => Err(error),
    }
}

/// The branch that the checkout has been pushed to. A branch that only has its name may be anyone's.
pub async fn own_remote_branch(git: &Git, checkout: &Checkout) -> Result<Option<RemoteBranch>> {
    let (None, Some(branch)) = (&checkout.upstream, checkout.branch.clone()) else {
        return Ok(checkout.upstream.clone());
    };
    let setting =
        async |key| git.ask(&["config", "--get", &format!("branch.{branch}.{key}")]).await;
    let Some(remote) = setting("remote").await? else { return Ok(None) };
    let is_own = setting("merge").await? == Some(format!("refs/heads/{branch}"))
        && list_remotes(git).await?.contains(&remote);
    Ok(is_own.then_some(RemoteBranch { remote, branch }))
}

/// The last commit that the checkout, which is at `head`, had of a remote branch that is now at
/// `remote_tip`. What has been pushed there since is someone else's. A fetch changes nothing of this.
pub async fn last_had(
    git: &Git,
    checkout: &Checkout,
    head: &str,
    remote_tip: &str,
) -> Result<Option<String>> {
    let names = [refs::had(&checkout.workspace), refs::pushing(&checkout.workspace)];
    let (mut last, pushing) = tokio::try_join!(git.commit(&names[0]), git.commit(&names[1]))?;
    // A push that was cut short has arrived.
    if let Some(pushing) = pushing
        && git.is_ancestor(&pushing, remote_tip).await?
        && !is_in(git, &pushing, last.as_deref()).await?
    {
        last = Some(pushing);
    }
    // Hostler has never pushed it, but the agent or version 0.1 may have.
    if let (None, Some(branch)) = (&last, &checkout.branch) {
        let log = ["rev-list", "--walk-reflogs", &format!("refs/heads/{branch}"), "--"];
        last = git.run(&log).await?.lines().find(|it| *it == remote_tip).map(str::to_owned);
    }
    Ok(match (last, git.ask(&["merge-base", head, remote_tip]).await?) {
        (Some(last), Some(shared)) if git.is_ancestor(&last, &shared).await? => Some(shared),
        (last, shared) => last.or(shared),
    })
}

/// Whether there is a `history`, and it has `commit`.
pub async fn is_in(git: &Git, commit: &str, history: Option<&str>) -> Result<bool> {
    match history {
        Some(history) => git.is_ancestor(commit, history).await,
        None => Ok(false),
    }
}

/// Moves a remote's branch `from` one commit `to` another by compare-and-swap. False if someone else
/// has moved it. One that `is_cancelled` only finds out whether an earlier try has moved it.
pub async fn advance_remote(
    git: &Git,
    at: &RemoteBranch,
    (from, to): (&str, &str),
    is_cancelled: bool,
) -> Result<bool> {
    let tip = fetch_branch(git, at).await?;
    if git.is_ancestor(to, &tip).await? {
        return Ok(true);
    } else if is_cancelled {
        return Err(Error::new(Code::Cancelled, "it was cancelled"));
    } else if tip != from {
        return Ok(false);
    }
    let name = format!("refs/heads/{}", at.branch);
    let (lease, refspec) = (format!("--force-with-lease={name}:{from}"), format!("{to}:{name}"));
    let pushed = git.run(&["push", "--quiet", &lease, "--", &at.remote, &refspec]).await;
    match (pushed, fetch_branch(&git.for_tidying(), at).await) {
        (_, Ok(tip)) if git.is_ancestor(to, &tip).await? => Ok(true),
        (Err(error), Ok(tip)) if tip == from => {
            Err(error.with_hint("if the branch is protected, `hostler pr` opens a pull request"))
        }
        (_, Ok(_)) => Ok(false),
        // The remote has confirmed the move.
        (Ok(_), Err(_)) => Ok(true),
        (Err(error), Err(_)) => {
            Err(error.with_hint("the push may have arrived; merge again to find out"))
        }
    }
}

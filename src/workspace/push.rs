//! Pushing a session's branch.

use super::git::{Git, failure};
use crate::model::{Code, Error, Pushed, Result, tail};

/// Pushes `branch` under its own name. With `force` it replaces only what was last seen there.
pub async fn push(git: &Git, branch: &str, remote: Option<&str>, force: bool) -> Result<Pushed> {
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
    let refspec = format!("refs/heads/{branch}:refs/heads/{branch}");
    let forcing = if force { "--force-with-lease" } else { "--no-force-with-lease" };
    let args = ["push", "--set-upstream", forcing, "--", remote, &refspec];
    let output = git.attempt(&args).await?;
    if !output.status.success() {
        return Err(failure(&args, &output));
    }
    // A forge answers with the address at which to open a pull request.
    let said = String::from_utf8_lossy(&output.stderr);
    let said: Vec<_> =
        said.lines().filter_map(|line| line.strip_prefix("remote:")).map(str::trim).collect();
    let message = tail(said.join("\n").trim(), 4096).to_owned();
    Ok(Pushed { remote: remote.to_owned(), branch: branch.to_owned(), message, uncommitted: false })
}

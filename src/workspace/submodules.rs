//! Checking out a worktree's submodules.

use std::path::Path;

use super::{git::Git, locate::main_checkout};
use crate::model::Result;

/// Checks out the submodules' commits that the index names. One that is left behind would be taken
/// for a change, and be merged back over the newer commit.
pub async fn update_submodules(source: &Git, dir: &Path) -> Result<()> {
    if dir.join(".gitmodules").exists() {
        let git = source.at(dir);
        if let Some(main) = main_checkout(source).await? {
            clone_submodules_from(&main, &git).await;
        }
        git.run(&["submodule", "--quiet", "update", "--init", "--recursive"]).await?;
    }
    Ok(())
}

/// The user's own clones need no network, and may have commits that are not pushed. Whatever fails
/// here is logged by the call, and left to the ordinary update that follows.
async fn clone_submodules_from(source: &Git, git: &Git) {
    let paths = ["config", "--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"];
    for entry in git.list(&paths).await.unwrap_or_default() {
        let Some((name, path)) = entry.split_once(".path\n") else { continue };
        let Ok(own) = source.dir().join(path).canonicalize() else { continue };
        if own.starts_with(source.dir()) && own.join(".git").exists() {
            if git.dir().join(path).join(".git").exists() {
                // Into a ref, or git would ask the remote for the commit all the same.
                let (from, head) = (own.to_string_lossy(), "+HEAD:refs/hostler/source");
                let fetch = ["fetch", "--quiet", "--no-tags", "--", &from, head];
                let _ = git.at(&git.dir().join(path)).run(&fetch).await;
            }
            let local = git.with("HOSTLER_SUBMODULE", &own.to_string_lossy());
            let url = format!("--config-env={name}.url=HOSTLER_SUBMODULE");
            let submodule = ["--literal-pathspecs", "submodule", "--quiet"];
            let allowed = [url.as_str(), "-c", "protocol.file.allow=always"];
            let _ = local.run(&[&allowed[..], &submodule, &["update", "--", path]].concat()).await;
            let _ = git.run(&[&submodule[..], &["sync", "--", path]].concat()).await;
        }
    }
}

//! What a new worktree needs besides its tracked files: submodules, and files from the user's checkout.

use std::{fs, io, path::Path};

use super::git::Git;
use crate::model::{Code, Error, Result};

const INCLUDE_FILE: &str = ".worktreeinclude";
/// Copies that git does not ignore are left out of every snapshot by name, so they must be few.
const PRIVATE_PATHS: usize = 100;

/// Checks out the submodules, and copies the untracked files of `source` that `patterns` name, and
/// the ignored ones that `.worktreeinclude` names. Returns the copies that git does not ignore.
pub async fn populate(source: &Git, dir: &Path, patterns: &[String]) -> Result<Vec<String>> {
    update_submodules(source, dir).await?;
    let includes = source.dir().join(INCLUDE_FILE).is_file();
    if patterns.is_empty() && !includes {
        return Ok(Vec::new());
    }
    let untracked = async |rules: &[String]| {
        let list =
            ["ls-files", "--others", "-z"].into_iter().chain(rules.iter().map(String::as_str));
        source.list(&list.collect::<Vec<_>>()).await
    };
    let visible = untracked(&["--exclude-standard".to_owned()]).await?;
    let mut wanted = Vec::new();
    if includes {
        wanted =
            untracked(&["--ignored".to_owned(), format!("--exclude-from={INCLUDE_FILE}")]).await?;
        wanted.retain(|path| visible.binary_search(path).is_err());
    }
    if !patterns.is_empty() {
        let rules = patterns
            .iter()
            .map(|pattern| format!("--exclude={}", pattern.trim_start_matches("./")));
        wanted.extend(untracked(&rules.chain(["--ignored".to_owned()]).collect::<Vec<_>>()).await?);
    }
    let (from, to) = (source.dir().to_owned(), dir.to_owned());
    let copy_all = move || -> Result<Vec<String>> {
        let mut private = Vec::new();
        for path in wanted {
            let copied = copy(&from, &to, &path)
                .map_err(|error| Error::io(format_args!("copy {path}"), error))?;
            private.extend((copied && visible.binary_search(&path).is_ok()).then_some(path));
        }
        Ok(private)
    };
    let private = crate::os::tasks::blocking(copy_all).await?;
    if private.len() > PRIVATE_PATHS {
        let message = format!(
            "`copy` names {} files that git does not ignore; the limit is {PRIVATE_PATHS}",
            private.len()
        );
        return Err(Error::new(Code::TooLarge, message).with_hint("add them to .gitignore"));
    }
    Ok(private)
}

/// Checks out the submodules' commits that the index names. One that is left behind would be taken
/// for a change, and be merged back over the newer commit.
pub async fn update_submodules(source: &Git, dir: &Path) -> Result<()> {
    if dir.join(".gitmodules").exists() {
        let git = source.at(dir);
        clone_submodules_from(source, &git).await;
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

/// Copies one file or link, unless the worktree has it. Nothing is written through a link, which
/// the repository could point anywhere.
fn copy(from: &Path, to: &Path, path: &str) -> io::Result<bool> {
    let (original, copy) = (from.join(path), to.join(path));
    let is_link = |path: &Path| path.symlink_metadata().is_ok_and(|file| file.is_symlink());
    let kind = original.symlink_metadata()?.file_type();
    if copy.symlink_metadata().is_ok()
        || copy.ancestors().take_while(|dir| *dir != to).any(is_link)
        || kind.is_dir()
    {
        return Ok(false);
    }
    fs::create_dir_all(copy.parent().unwrap_or(to))?;
    if kind.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(&original)?, &copy)?;
    } else {
        fs::copy(&original, &copy)?;
    }
    Ok(true)
}

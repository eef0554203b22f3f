//! What a new worktree needs besides its tracked files: submodules, and files from the user's checkout.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
};

use super::{
    files::temporary_dir, git::Git, locate::main_checkout, shelf::ignored_paths,
    submodules::update_submodules,
};
use crate::{
    authority::edits::is_under,
    config::text,
    model::{
        Code, Error, Result,
        node::{Copies, Warning},
    },
    os::tasks::blocking,
};

const INCLUDE_FILE: &str = ".worktreeinclude";
/// Copies are left out of every snapshot by name, so they must be few. Ignored ones that are more
/// are named by their directories.
const NAMED_COPIES: usize = 100;
const IGNORED_PATHS: usize = 1000;

/// Checks out the submodules, and copies from the project's main checkout: the untracked files that
/// `patterns` name, the ignored ones that `.worktreeinclude` names, and untracked hooks.
pub async fn populate(repository: &Git, dir: &Path, patterns: &[String]) -> Result<Copies> {
    update_submodules(repository, dir).await?;
    let (git, mut copies) = (repository.at(dir), Copies::default());
    let hooks = relative_hooks(&git).await?;
    let Some(source) = main_checkout(repository).await? else {
        let message = "nothing was copied: no worktree has the bare repository's default branch";
        copies
            .warnings
            .extend((!patterns.is_empty()).then(|| Warning::new("nothing_copied", message.into())));
        return Ok(copies);
    };
    let wanted = list_wanted(&source, patterns, hooks.as_deref()).await?;
    let (from, to) = (source.dir().to_owned(), dir.to_owned());
    let copied = blocking(move || copy_all(&from, &to, wanted)).await?;
    if let Some(hooks) = hooks.filter(|it| source.dir().join(it).is_dir() && !dir.join(it).is_dir())
    {
        let message = format!(
            "your git hooks do not run in the worktree: it lacks {hooks}, which `core.hooksPath` names; \
             make that path absolute, or have `setup` install them"
        );
        copies.warnings.push(Warning::new("hooks_skipped", message));
    }
    if copied.is_empty() {
        return Ok(copies);
    }
    // By the worktree's own rules: the user's checkout may have some that are not committed.
    let visible = git.list(&["ls-files", "--others", "--exclude-standard", "-z"]).await?;
    let is_visible = |copy: &String| match copy.ends_with('/') {
        true => visible.iter().any(|path| path.starts_with(copy)),
        false => visible.binary_search(copy).is_ok(),
    };
    (copies.visible, copies.ignored) = copied.into_iter().partition(is_visible);
    if copies.visible.len() > NAMED_COPIES {
        let message = format!(
            "`copy` names {} files that git does not ignore; the limit is {NAMED_COPIES}",
            copies.visible.len()
        );
        return Err(Error::new(Code::TooLarge, message)
            .with_hint("add them to .gitignore, and commit that"));
    }
    if copies.ignored.len() > NAMED_COPIES {
        copies.ignored = ignored_paths(&git).await?;
        copies.ignored.truncate(IGNORED_PATHS);
    }
    Ok(copies)
}

/// What [`populate`] would copy: the main checkout, and the paths in it. Also returns
/// `core.hooksPath`, if that is in the working tree.
pub async fn files_to_copy(
    repository: &Git,
    patterns: &[String],
) -> Result<(Option<(Git, Vec<String>)>, Option<String>)> {
    let hooks = relative_hooks(repository).await?;
    let Some(source) = main_checkout(repository).await? else { return Ok((None, hooks)) };
    let mut wanted = list_wanted(&source, patterns, hooks.as_deref()).await?;
    wanted.sort();
    wanted.dedup();
    Ok((Some((source, wanted)), hooks))
}

/// The tracked hooks that differ between two commits.
pub async fn changed_hooks(git: &Git, from: &str, to: &str) -> Result<Vec<String>> {
    let mut tracked = Vec::from_iter(relative_hooks(git).await?.map(PathBuf::from));
    // An absolute path, a linked directory or a linked hook may lead into the checkout too.
    let (dir, root) = (git.own_file("hooks").await?, git.dir().canonicalize().unwrap_or_default());
    let hooks = fs::read_dir(&dir).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in hooks.filter(|hook| hook.is_symlink()).chain([dir.clone()]) {
        // What does not exist yet may be about to land.
        let path =
            path.parent().zip(path.read_link().ok()).map_or(path.clone(), |(dir, to)| dir.join(to));
        let real = path.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?))
        });
        let inside = real.as_deref().and_then(|real| real.strip_prefix(&root).ok());
        tracked.extend(inside.filter(|inside| !inside.starts_with(".git")).map(Path::to_owned));
    }
    if tracked.is_empty() {
        return Ok(Vec::new());
    }
    for path in &mut tracked {
        *path = path.components().filter(|part| *part != Component::CurDir).collect();
        // Husky's hooks are in `.husky/_`, and only run the scripts beside that.
        if path.ends_with("_") {
            path.pop();
        }
    }
    let mut changed = super::changed_paths(git, from, to).await?;
    // A link in the place of a directory on the way leads to other hooks.
    changed.retain(|path| {
        tracked.iter().any(|it| is_under(path.as_ref(), it) || is_under(it, path.as_ref()))
    });
    Ok(changed)
}

async fn relative_hooks(git: &Git) -> Result<Option<String>> {
    let hooks = git.ask(&["config", "--type=path", "core.hooksPath"]).await?;
    Ok(hooks.filter(|hooks| !hooks.is_empty() && Path::new(hooks).is_relative()))
}

/// Git lists a repository among the files as its directory, with a slash.
async fn list_wanted(
    source: &Git,
    patterns: &[String],
    hooks: Option<&str>,
) -> Result<Vec<String>> {
    let untracked = async |rules: &[String]| {
        let list =
            ["ls-files", "--others", "-z"].into_iter().chain(rules.iter().map(String::as_str));
        source.list(&list.collect::<Vec<_>>()).await
    };
    let (mut wanted, includes) = (Vec::new(), source.dir().join(INCLUDE_FILE));
    if includes.is_file() {
        let decoded = temporary_dir()?;
        let rules = decoded.path().join(INCLUDE_FILE);
        let failed = |error| Error::io(format_args!("read {}", includes.display()), error);
        let text = text::decode_typed(tokio::fs::read(&includes).await.map_err(failed)?).map_err(
            |why| Error::new(Code::InvalidConfig, format!("{}: {why}", includes.display())),
        )?;
        tokio::fs::write(&rules, text).await.map_err(failed)?;
        let visible = untracked(&["--exclude-standard".to_owned()]).await?;
        wanted =
            untracked(&["--ignored".to_owned(), format!("--exclude-from={}", rules.display())])
                .await?;
        wanted.retain(|path| visible.binary_search(path).is_err());
    }
    if !patterns.is_empty() {
        let rules = patterns
            .iter()
            .map(|pattern| format!("--exclude={}", pattern.trim_start_matches("./")));
        wanted.extend(untracked(&rules.chain(["--ignored".to_owned()]).collect::<Vec<_>>()).await?);
    }
    // Hook managers such as husky keep theirs in an untracked directory of the checkout.
    let is_inside = |hooks: &&str| {
        let mut parts =
            Path::new(hooks).components().filter(|part| *part != Component::CurDir).peekable();
        parts.peek().is_some()
            && parts.all(|part| matches!(part, Component::Normal(name) if name != ".git"))
    };
    let hooks = Vec::from_iter(hooks.filter(is_inside).map(str::to_owned));
    wanted.extend(source.list_paths(&["ls-files", "--others", "-z"], &hooks).await?);
    Ok(wanted)
}

/// Returns the paths that were copied, and those that the worktree had already: its base may be a
/// branch on which an agent has committed one.
fn copy_all(from: &Path, to: &Path, wanted: Vec<String>) -> Result<Vec<String>> {
    let failed = |path: &str, error| Error::io(format_args!("copy {path}"), error);
    let (mut copied, mut present, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for path in wanted.into_iter().filter(|path| seen.insert(path.clone())) {
        if copy(from, to, Path::new(&path)).map_err(|error| failed(&path, error))? {
            copied.push(path);
        } else if to.join(&path).is_file() {
            present.push(path);
        }
    }
    for path in &copied {
        mend_link(&from.join(path), &to.join(path)).map_err(|error| failed(path, error))?;
    }
    Ok([copied, present].concat())
}

/// Copies a file, a link, or a repository's files without its history, unless the worktree has that
/// path. Nothing is written through a link, which the repository could point anywhere.
fn copy(from: &Path, to: &Path, path: &Path) -> io::Result<bool> {
    let (original, own) = (from.join(path), to.join(path));
    let kind = original.symlink_metadata()?.file_type();
    if own.symlink_metadata().is_ok()
        || own.ancestors().take_while(|dir| *dir != to).any(Path::is_symlink)
    {
        return Ok(false);
    }
    fs::create_dir_all(own.parent().unwrap_or(to))?;
    if kind.is_symlink() {
        symlink(fs::read_link(&original)?, &own)?;
    } else if kind.is_file() {
        fs::copy(&original, &own)?;
    } else if kind.is_dir() {
        for entry in fs::read_dir(&original)? {
            let name = entry?.file_name();
            if name != ".git" {
                copy(from, to, &path.join(name))?;
            }
        }
    }
    Ok(true)
}

/// A relative link may lead nowhere from the worktree. It becomes a copy of its file, or a link to
/// its directory's real place.
fn mend_link(original: &Path, own: &Path) -> io::Result<()> {
    if !own.is_symlink() || own.exists() || !original.exists() {
        return Ok(());
    }
    fs::remove_file(own)?;
    match original.is_file() {
        true => fs::copy(original, own).map(drop),
        false => symlink(original.canonicalize()?, own),
    }
}

//! What a user should hear before a check runs or a commit lands, although it stops neither.

use std::{os::unix::fs::PermissionsExt, path::Path};

use super::{git::Git, locate::main_checkout, nested::untracked_in_submodules};
use crate::model::{
    Result,
    node::{Snapshot, Warning},
    some_of,
};

/// These say where the caller is, or are set anew for the check. No program finds code by them.
const HARMLESS_VARIABLES: [&str; 6] = ["PWD", "OLDPWD", "_", "INIT_CWD", "HOSTLER_", "DIRENV_"];

/// A variable such as `PYTHONPATH` that names the user's checkout has the check load the code
/// there, and not the merged code.
pub async fn before_check(repository: &Git) -> Result<Vec<Warning>> {
    let Some(main) = main_checkout(repository).await? else { return Ok(Vec::new()) };
    let (env, root) = (main.env(), main.dir());
    // In a home directory that is a repository, most variables name a path inside.
    if env.get("HOME").is_some_and(|home| Path::new(home).starts_with(root)) {
        return Ok(Vec::new());
    }
    let is_harmless = |name: &str| {
        let fits = |own: &&str| {
            name == *own || (own.len() > 1 && own.ends_with('_') && name.starts_with(own))
        };
        HARMLESS_VARIABLES.iter().any(fits)
    };
    let names_root = |value: &str| {
        let paths = value.split(':').chain(value.split([' ', '='])).map(Path::new);
        let mut paths = paths.filter(|path| path.is_absolute());
        paths.any(|path| path.canonicalize().as_deref().unwrap_or(path).starts_with(root))
    };
    let names: Vec<_> = env
        .0
        .iter()
        .filter(|(name, value)| !is_harmless(name) && names_root(value))
        .map(|it| it.0)
        .collect();
    let message = format!(
        "the check may test the code in {}, and not the merged result: that path is in {}",
        root.display(),
        some_of(&names, 10)
    );
    Ok(Vec::from_iter((!names.is_empty()).then(|| Warning::new("check_sees_checkout", message))))
}

/// `git` is in the worktree that has the `work` if that `has_files` here, and else in the repository.
pub async fn before_landing(git: &Git, work: &Snapshot, has_files: bool) -> Result<Vec<Warning>> {
    let mut warnings = Vec::new();
    if !git.has_identity().await? {
        let message = "git has no identity, so the commit is by `Hostler <hostler@localhost>`; \
                       set `user.name` and `user.email` to make it yours";
        warnings.push(Warning::new("no_identity", message.to_owned()));
    }
    if work.head.as_ref() != Some(&work.commit)
        && let Ok(hook) = git.own_file("hooks/pre-commit").await?.metadata()
        && hook.permissions().mode() & 0o111 != 0
    {
        let message = "uncommitted work lands too, and has not passed your `pre-commit` hook";
        warnings.push(Warning::new("hooks_skipped", message.to_owned()));
    }
    if has_files {
        warnings.extend(left_in_submodules(&untracked_in_submodules(git, &work.tree).await?));
    }
    Ok(warnings)
}

/// Untracked files in a submodule are usually build output, so they get a warning and no refusal.
pub fn left_in_submodules(files: &[String]) -> Option<Warning> {
    let message =
        format!("these files are in a submodule, and do not land: {}", some_of(files, 10));
    (!files.is_empty()).then(|| Warning::new("files_left_behind", message))
}

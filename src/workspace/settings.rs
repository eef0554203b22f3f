//! Finding a project's `.hostler.toml`, and naming what a check depends on.

use sha2::{Digest, Sha256};

use super::{git::Git, locate::main_checkout, remote::TargetRef};
use crate::{
    config::{REPO_FILE, RepoFile},
    model::{CheckKey, Code, RepoSettings, Result},
    os::tasks::blocking,
};

/// The file in the project's main checkout, or in a bare repository the one on its HEAD. The
/// checkout may be on an old branch, from before the project had the file or a check. A merge then
/// obeys the one that is committed on its `target`.
pub async fn find_settings(repository: &Git, target: Option<&str>) -> Result<Option<RepoFile>> {
    let committed_on_target = async || match target {
        Some(target) => match TargetRef::find(repository, target).await? {
            Some(found) => committed(repository, &found.name).await,
            None => Ok(None),
        },
        None => Ok(None),
    };
    let Some(main) = main_checkout(repository).await? else {
        return match committed_on_target().await? {
            None => committed(repository, "HEAD").await,
            file => Ok(file),
        };
    };
    let (project, dir) = (repository.dir().to_owned(), main.dir().to_owned());
    let Some(own) = blocking(move || RepoFile::read(&project, &dir)).await? else {
        return committed_on_target().await;
    };
    if own.settings.check.is_some() || target.is_none() || main.branch().await?.as_deref() == target
    {
        return Ok(Some(own));
    }
    Ok(committed_on_target().await?.filter(|file| file.settings.check.is_some()).or(Some(own)))
}

/// The checkout's `protect`, and then that of the target's `tip`, which holds whatever is checked out.
/// It runs nothing, so it needs no trust.
pub async fn protected_by(repository: &Git, tip: &str, own: Vec<String>) -> Result<Vec<String>> {
    let theirs = match committed(repository, tip).await {
        // The checkout's file may be the one that mends it.
        Err(error) if error.code == Code::InvalidConfig => None,
        file => file?,
    };
    let theirs = theirs.map(|file| file.settings.protect).unwrap_or_default();
    Ok(own.into_iter().filter(|pattern| !theirs.contains(pattern)).chain(theirs.clone()).collect())
}

async fn committed(repository: &Git, commit: &str) -> Result<Option<RepoFile>> {
    let name = format!("{commit}:{REPO_FILE}");
    let find = ["rev-parse", "--quiet", "--verify", "--end-of-options", &name];
    let Some(blob) = repository.ask(&find).await? else { return Ok(None) };
    let bytes = repository.bytes(&["cat-file", "blob", &blob]).await?;
    RepoFile::parse(repository.dir(), name.trim_start_matches("refs/heads/").into(), bytes)
        .map(Some)
}

pub fn check_key(tree: String, settings: &RepoSettings) -> CheckKey {
    let RepoSettings {
        check,
        setup,
        copy,
        reuse: _,
        auto_commit: _,
        target: _,
        sync: _,
        trusted_authors: _,
        protect: _,
        allow_hosts: _,
    } = settings;
    let digest = Sha256::digest(serde_json::json!([check, setup, copy]).to_string());
    CheckKey { tree, settings: hex::encode(&digest[..16]) }
}

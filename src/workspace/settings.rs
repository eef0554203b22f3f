//! Finding a project's `.hostler.toml`, and naming what a check depends on.

use sha2::{Digest, Sha256};

use super::{git::Git, locate::main_checkout};
use crate::{
    config::{REPO_FILE, RepoFile},
    model::{CheckKey, RepoSettings, Result},
    os::tasks::blocking,
};

/// The file in the project's main checkout. Where that has none, as on an old branch, a merge still
/// obeys the one that is committed on its `target`, and a bare repository the one on its HEAD.
pub async fn find_settings(repository: &Git, target: Option<&str>) -> Result<Option<RepoFile>> {
    let (project, main) = (repository.dir().to_owned(), main_checkout(repository).await?);
    if let Some(main) = &main {
        let (project, dir) = (project.clone(), main.dir().to_owned());
        if let Some(file) = blocking(move || RepoFile::read(&project, &dir)).await? {
            return Ok(Some(file));
        }
    }
    let target = target.map(|target| format!("refs/heads/{target}"));
    for commit in target.into_iter().chain(main.is_none().then(|| "HEAD".to_owned())) {
        let name = format!("{commit}:{REPO_FILE}");
        let find = ["rev-parse", "--quiet", "--verify", "--end-of-options", &name];
        if let Some(blob) = repository.ask(&find).await? {
            let bytes = repository.bytes(&["cat-file", "blob", &blob]).await?;
            let name = name.trim_start_matches("refs/heads/").into();
            return RepoFile::parse(&project, name, bytes).map(Some);
        }
    }
    Ok(None)
}

pub fn check_key(tree: String, settings: &RepoSettings) -> CheckKey {
    let RepoSettings { check, setup, copy, auto_commit: _ } = settings;
    let digest = Sha256::digest(serde_json::json!([check, setup, copy]).to_string());
    CheckKey { tree, settings: hex::encode(&digest[..16]) }
}

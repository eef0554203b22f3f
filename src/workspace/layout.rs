//! What can be told of a repository from its files, for the reads that must start no git.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::model::node::Checkout;

/// The git directory that all working trees of a repository share, given the root of one.
fn common_dir(root: &Path) -> Option<PathBuf> {
    let own = match fs::read_to_string(root.join(".git")) {
        Ok(link) => root.join(link.strip_prefix("gitdir: ")?.trim_end_matches(['\n', '\r'])),
        Err(_) => root.join(".git"),
    };
    let common = fs::read_to_string(own.join("commondir")).unwrap_or_default();
    own.join(common.trim_end_matches(['\n', '\r']))
        .canonicalize()
        .ok()
        .filter(|dir| dir.join("HEAD").exists())
}

/// What the files say of the project that a directory is in.
pub enum Layout {
    OutsideGit,
    /// The root of the main working tree.
    Project(PathBuf),
    /// A submodule, a bare repository or a damaged one: only git can tell.
    Unusual,
}

pub fn layout_of(dir: &Path) -> Layout {
    let Some(root) = dir.ancestors().find(|above| above.join(".git").exists()) else {
        return Layout::OutsideGit;
    };
    let common = common_dir(root).filter(|common| common.ends_with(".git"));
    common
        .as_deref()
        .and_then(Path::parent)
        .map_or(Layout::Unusual, |main| Layout::Project(main.to_owned()))
}

/// A number that changes when the checkout's branch or its target moves. Git moves a ref by
/// renaming a new file into place, in either format of refs, so the files' identities tell.
pub fn stamp_of(checkout: &Checkout) -> u64 {
    let common = common_dir(&checkout.repository).unwrap_or(checkout.repository.clone());
    let branches =
        checkout.branch.iter().chain(&checkout.target).map(|branch| format!("refs/heads/{branch}"));
    let mut hasher = DefaultHasher::new();
    for file in branches.chain(["packed-refs", "reftable/tables.list"].map(str::to_owned)) {
        let identity =
            |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        common.join(file).metadata().ok().map(identity).hash(&mut hasher);
    }
    hasher.finish()
}

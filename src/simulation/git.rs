//! A repository, reduced to which edits are where. An edit is one bit, and a commit or a set of
//! files is the edits that it has, so merging is `|` and a commit's name is its number.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::dice::Dice;
use crate::model::{
    Code, Error, OperationId, RepoSettings, Result,
    node::{Checkout, Measurement},
};

pub const REPOSITORY: &str = "/repo";
/// The last two are also the branches of the first two worktrees, whose files this model leaves be.
pub const TARGETS: [&str; 4] = ["main", "release", "w0", "w1"];

pub fn name_of(commit: u64) -> String {
    commit.to_string()
}

pub fn commit_named(name: &str) -> u64 {
    name.parse().unwrap()
}

/// A checkpoint: a working tree's files and its HEAD.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Saved {
    pub files: u64,
    pub head: u64,
}

impl Saved {
    pub fn clean(commit: u64) -> Self {
        Self { files: commit, head: commit }
    }

    pub fn name(self) -> String {
        format!("{}+{}", self.files, self.head)
    }
}

/// A path that has, or has had, a working tree.
#[derive(Debug, Default)]
pub struct Tree {
    pub path: PathBuf,
    /// None if the directory is not there.
    pub files: Option<u64>,
    pub is_half_made: bool,
    pub branch: Option<u64>,

    // What the invariants go by.
    /// The edits made here that no rewind has taken back.
    pub standing: u64,
    pub retracted: u64,
    /// The operation that has had it to itself since it last read it.
    pub owner: Option<OperationId>,
}

impl Tree {
    pub fn state(&self) -> Result<Saved> {
        let files =
            self.files.ok_or_else(|| Error::new(Code::GitFailed, "the directory is missing"))?;
        Ok(Saved { files, head: self.branch.unwrap_or_default() })
    }

    pub fn put(&mut self, saved: Saved) {
        (self.files, self.branch, self.is_half_made) = (Some(saved.files), Some(saved.head), false);
    }
}

pub struct Git {
    pub settings: RepoSettings,
    pub targets: [u64; TARGETS.len()],
    pub trees: Vec<Tree>,
    pub refs: BTreeMap<String, Saved>,
    /// The targets whose checkout is half written.
    pub half_moved: BTreeSet<String>,
    /// The commits that have passed the check.
    pub checked: Vec<u64>,
    /// Every edit that a turn has made, but for those that a prune has deleted.
    pub kept_edits: u64,
    edits: u32,
}

impl Git {
    pub fn new(dice: &mut Dice) -> Self {
        let settings = RepoSettings {
            setup: dice.one_in(3).then(|| "setup".into()),
            check: dice.one_in(2).then(|| "check".into()),
            copy: Vec::new(),
            auto_commit: Some(dice.one_in(2)),
            ..RepoSettings::default()
        };
        let (trees, refs, checked, half_moved) = Default::default();
        let mut git = Self {
            settings,
            targets: [0; TARGETS.len()],
            trees,
            refs,
            half_moved,
            checked,
            kept_edits: 0,
            edits: 0,
        };
        git.tree(Path::new(REPOSITORY)).put(Saved::default());
        git
    }

    /// No edit at all, once every bit is used.
    pub fn new_edit(&mut self) -> u64 {
        self.edits += 1;
        1u64.checked_shl(self.edits - 1).unwrap_or(0)
    }

    pub fn find_tree(&self, path: &Path) -> Option<&Tree> {
        self.trees.iter().find(|tree| tree.path.as_os_str() == path.as_os_str())
    }

    pub fn tree(&mut self, path: &Path) -> &mut Tree {
        let index = self.trees.iter().position(|tree| tree.path.as_os_str() == path.as_os_str());
        let index = index.unwrap_or_else(|| {
            self.trees.push(Tree { path: path.to_owned(), ..Tree::default() });
            self.trees.len() - 1
        });
        &mut self.trees[index]
    }

    pub fn target(&mut self, name: &str) -> &mut u64 {
        let name = name.trim_start_matches("origin/");
        &mut self.targets[TARGETS.iter().position(|target| *target == name).unwrap()]
    }

    pub fn landed(&self) -> u64 {
        self.targets.iter().fold(0, |all, target| all | target)
    }

    /// The checkpoint in this ref, or with this name.
    pub fn checkpoint(&self, name: &str) -> Result<Saved> {
        let named = name
            .split_once('+')
            .map(|(files, head)| Saved { files: commit_named(files), head: commit_named(head) });
        let found = named.or_else(|| self.refs.get(name).copied());
        found.ok_or_else(|| {
            Error::new(Code::GitFailed, format!("the repository no longer has {name}"))
        })
    }

    /// The work as it is on disk, or else in its archive.
    pub fn work(&self, checkout: &Checkout) -> Result<Saved> {
        let archive =
            checkout.is_archived().then(|| crate::model::refs::shelved(&checkout.workspace));
        match archive.and_then(|name| self.refs.get(&name)) {
            Some(saved) => Ok(*saved),
            None => self.find_tree(&checkout.path).unwrap().state(),
        }
    }

    pub fn measure(&self, checkout: &Checkout) -> Result<Measurement> {
        let (work, tip) = (self.work(checkout)?, self.targets[0]);
        let (unlanded, base) = (work.files & !tip, work.head & tip);
        let has_base_moved = checkout.base.as_deref().map(commit_named) != Some(base);
        let landed =
            if work.files == base { checkout.landed || has_base_moved } else { unlanded == 0 };
        let paths = (unlanded != 0).then(|| name_of(unlanded)).into_iter().collect();
        Ok(Measurement { landed, paths, ..Measurement::default() })
    }

    /// All that a user can get back without digging in the checkpoints of single turns.
    pub fn reachable(&self) -> u64 {
        let kept = self
            .refs
            .iter()
            .filter(|(name, _)| !name.contains("/turns/"))
            .map(|(_, saved)| saved.files);
        let on_disk = self.trees.iter().filter_map(|tree| tree.files);
        kept.chain(on_disk).fold(self.landed(), |all, files| all | files)
    }
}

//! What git is in the middle of in a working tree, as its own commands report it.

use std::collections::BTreeMap;

use super::git::Git;
use crate::model::Result;

/// How the lines of `git status` begin that tell of an operation, with the command that ends it.
/// No format for programs has these, and git's files for them differ between versions.
const OPERATIONS: [(&str, &str); 11] = [
    ("You are in the middle of an am session", "am"),
    ("You are currently rebasing", "rebase"),
    ("You are currently splitting a commit", "rebase"),
    ("You are currently editing a commit", "rebase"),
    ("interactive rebase in progress", "rebase"),
    ("rebase in progress", "rebase"),
    ("You are currently cherry-picking", "cherry-pick"),
    ("Cherry-pick currently in progress", "cherry-pick"),
    ("You are currently reverting", "revert"),
    ("Revert currently in progress", "revert"),
    ("You are currently bisecting", "bisect"),
];

/// A file's mode and object id, as in `100644 e69de29…`.
pub type Entry = String;

pub struct State {
    /// The git command, other than `merge`, that has stopped part way.
    pub operation: Option<&'static str>,
    /// The commit that is being merged in.
    pub merging: Option<String>,
    /// By path: what the base, our side and their side have.
    pub unmerged: BTreeMap<String, [Option<Entry>; 3]>,
}

impl State {
    pub async fn read(git: &Git) -> Result<Self> {
        let plain = git.configured(&["color.status=false", "status.displayCommentPrefix=false"]);
        // No file has this path, so git looks at none.
        let status =
            ["status", "--long", "-uno", "--no-ahead-behind", "--ignore-submodules", "--", ".git"];
        let (status, merging, listed) = tokio::try_join!(
            plain.run(&status),
            git.commit("MERGE_HEAD"),
            git.list(&["ls-files", "--unmerged", "-z"])
        )?;
        let is_said = |start: &str| status.lines().any(|line| line.starts_with(start));
        let operation = OPERATIONS.into_iter().find(|known| is_said(known.0)).map(|known| known.1);
        let mut unmerged = BTreeMap::<_, [_; 3]>::new();
        for (fields, path) in listed.iter().filter_map(|line| line.split_once('\t')) {
            let Some((entry, stage)) = fields.rsplit_once(' ') else { continue };
            let Some(side) = ["1", "2", "3"].iter().position(|own| *own == stage) else { continue };
            unmerged.entry(path.to_owned()).or_default()[side] = Some(entry.to_owned());
        }
        Ok(Self { operation, merging, unmerged })
    }

    /// As in "in the middle of …". None if it is in the middle of nothing.
    pub fn unfinished(&self) -> Option<String> {
        match (self.operation, &self.merging) {
            (Some("am"), _) => Some("`git am`".to_owned()),
            (Some(command), _) => Some(format!("a {command}")),
            (None, Some(_)) => Some("a merge".to_owned()),
            (None, None) => (!self.unmerged.is_empty()).then(|| "a conflict".to_owned()),
        }
    }
}

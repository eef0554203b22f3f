//! Moving objects and refs between repositories that share no file system.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{Seek, Write},
    os::unix::fs::FileExt,
};

use super::git::Git;
use crate::model::{Code, Error, Result};

/// From this many objects on, a pack is kept whole. It is git's own limit for a fetch.
const UNPACK_LIMIT: u32 = 100;
/// A delta may claim a result of any size.
const ALLOCATION_LIMIT: &str = "2g";

/// By full name.
pub type Refs = BTreeMap<String, String>;

pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}

fn failed(error: std::io::Error) -> Error {
    Error::io("write a temporary file", error)
}

fn file_with(text: &str) -> Result<File> {
    let mut file = tempfile::tempfile().map_err(failed)?;
    file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map_err(failed)?;
    Ok(file)
}

/// The refs that the `patterns` of `git for-each-ref` name, and those of them that are checked out.
pub async fn list_refs(git: &Git, patterns: &[String]) -> Result<(Refs, BTreeSet<String>)> {
    let (mut refs, mut checked_out) = Default::default();
    if patterns.is_empty() {
        return Ok((refs, checked_out));
    }
    let format = "--format=%(objectname) %(refname)%(if)%(worktreepath)%(then) *%(end)";
    let list =
        ["for-each-ref", format, "--"].into_iter().chain(patterns.iter().map(String::as_str));
    for line in git.run(&list.collect::<Vec<_>>()).await?.lines() {
        let mut fields = line.split(' ').map(str::to_owned);
        let Some((id, name)) = fields.next().zip(fields.next()) else { continue };
        BTreeSet::extend(&mut checked_out, fields.next().map(|_| name.clone()));
        Refs::insert(&mut refs, name, id);
    }
    Ok((refs, checked_out))
}

/// Changes to refs that are made all together, or not at all.
#[derive(Default)]
pub struct Transaction(String);

impl Transaction {
    pub fn set(&mut self, name: &str, id: &str) {
        self.0 += &format!("update {name} {id}\n");
    }

    /// As [`set`](Self::set), if the ref is still at `old`, or with none does not exist.
    pub fn replace(&mut self, name: &str, old: Option<&str>, id: &str) {
        self.0 += &match old {
            Some(old) => format!("update {name} {id} {old}\n"),
            None => format!("create {name} {id}\n"),
        };
    }

    pub fn delete(&mut self, name: &str) {
        self.0 += &format!("delete {name}\n");
    }

    pub async fn commit(self, git: &Git) -> Result<()> {
        if !self.0.is_empty() {
            let update = ["update-ref", "-m", "hostler: from a node", "--no-deref", "--stdin"];
            git.filter(&update, file_with(&self.0)?, None).await?;
        }
        Ok(())
    }
}

/// The type of each of the `revisions` that names an object.
pub async fn find_objects<'a>(
    git: &Git,
    revisions: impl IntoIterator<Item = &'a String>,
) -> Result<BTreeMap<&'a String, String>> {
    let revisions: BTreeSet<_> = revisions.into_iter().collect();
    if revisions.is_empty() {
        return Ok(BTreeMap::new());
    }
    let input: String = revisions.iter().map(|revision| format!("{revision}\n")).collect();
    let git = git.with("GIT_NO_LAZY_FETCH", "1");
    let check = ["cat-file", "--batch-check=%(objecttype)"];
    let types = git.filter(&check, file_with(&input)?, None).await?;
    let types = revisions.into_iter().zip(types.lines().map(str::to_owned));
    Ok(types.filter(|(_, found)| !found.contains(' ')).collect())
}

/// Git objects, in a file that has no name.
pub struct Pack(File);

impl Pack {
    /// A file to receive one in, on the repository's own disk.
    pub async fn empty(git: &Git) -> Result<Self> {
        tempfile::tempfile_in(git.own_file("objects").await?).map(Self).map_err(failed)
    }

    /// What `wants` reach and `haves` do not. None if that is nothing.
    pub async fn make(git: &Git, wants: &[String], haves: &[String]) -> Result<Option<Self>> {
        let wants: Vec<_> = wants.iter().filter(|want| !haves.contains(want)).collect();
        if wants.is_empty() {
            return Ok(None);
        }
        let (known, pack) = tokio::try_join!(find_objects(git, haves), Self::empty(git))?;
        let known = known.into_keys().map(|have| format!("^{have}\n"));
        let revisions: String = wants.iter().map(|want| format!("{want}\n")).chain(known).collect();
        let make = ["pack-objects", "--revs", "--thin", "--delta-base-offset", "--stdout", "-q"];
        git.filter(&make, file_with(&revisions)?, Some(pack.file()?)).await?;
        Ok((pack.objects() > 0).then_some(pack))
    }

    /// A handle at its start.
    pub fn file(&self) -> Result<File> {
        let mut file = self.0.try_clone().map_err(failed)?;
        file.rewind().map(|()| file).map_err(failed)
    }

    /// How many objects its header claims.
    pub fn objects(&self) -> u32 {
        let mut count = [0; 4];
        self.0.read_exact_at(&mut count, 8).map_or(0, |()| u32::from_be_bytes(count))
    }

    /// Adds its objects to the repository.
    pub async fn store(&self, git: &Git) -> Result<()> {
        let store: &[_] = match self.objects() {
            ..UNPACK_LIMIT => &["unpack-objects", "-q"],
            _ => &["index-pack", "--stdin", "--fix-thin"],
        };
        git.filter(store, self.file()?, None).await.map(drop)
    }

    /// Adds its objects to the scratch directory of `git`. It fails unless each is well formed and
    /// has all that it refers to.
    pub async fn verify(&self, git: &Git) -> Result<()> {
        let git = git.with("GIT_ALLOC_LIMIT", ALLOCATION_LIMIT).with("GIT_NO_LAZY_FETCH", "1");
        let verify = ["index-pack", "--stdin", "--fix-thin", "--strict"];
        git.filter(&verify, self.file()?, None).await.map(drop).map_err(|error| match error.code {
            Code::GitFailed => error.context("the node's git objects were refused"),
            _ => error,
        })
    }
}

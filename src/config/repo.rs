//! A repository's `.hostler.toml`, and the user's trust in it.
//!
//! It runs commands, so it is read from the user's own checkout, where no agent in a worktree can
//! change it, and is used only once that exact content has been accepted.

use std::{
    io,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{Mistake, from_toml, text};
use crate::model::{Code, Error, RepoSettings, Result, Trusted};

pub(crate) const REPO_FILE: &str = ".hostler.toml";
const FILE_BYTES: u64 = 64 * 1024;

pub struct RepoFile {
    path: PathBuf,
    pub settings: RepoSettings,
    /// Of the project's path and the content.
    digest: String,
}

impl RepoFile {
    /// The file in `dir`, which is a checkout of `project`.
    pub fn read(project: &Path, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(REPO_FILE);
        // It is not trusted yet, and could be a link to something that never ends.
        let read =
            path.metadata().and_then(|file| match file.is_file() && file.len() <= FILE_BYTES {
                true => std::fs::read(&path),
                false => Err(io::Error::other("it is not a regular file of at most 64 KiB")),
            });
        let bytes = match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Mistake::from(error.to_string()).at(&path))?,
        };
        Self::parse(project, path, bytes).map(Some)
    }

    /// `path` says to people where the `bytes` are from.
    pub fn parse(project: &Path, path: PathBuf, bytes: Vec<u8>) -> Result<Self> {
        let digest = Sha256::new()
            .chain_update(project.join(REPO_FILE).as_os_str().as_encoded_bytes())
            .chain_update([0])
            .chain_update(&bytes);
        let settings =
            text::decode_typed(bytes).map_err(Mistake::from).and_then(|text| from_toml(&text));
        let settings = settings.map_err(|mistake| mistake.at(&path))?;
        Ok(Self { path, settings, digest: hex::encode(digest.finalize()) })
    }

    /// Notes, in the directory `trusted`, that this content is accepted.
    pub fn trust(self, trusted: &Path) -> Result<Trusted> {
        let noted = std::fs::create_dir_all(trusted)
            .and_then(|()| std::fs::write(trusted.join(&self.digest), ""));
        noted.map_err(|error| Error::io(format_args!("write in {}", trusted.display()), error))?;
        Ok(Trusted { file: Some(self.path), settings: self.settings })
    }

    /// A project's settings: the defaults if it has no file, and an error if that is not trusted.
    pub fn trusted_settings(file: Option<Self>, trusted: &Path) -> Result<RepoSettings> {
        match file {
            None => Ok(RepoSettings::default()),
            Some(file) if trusted.join(&file.digest).exists() => Ok(file.settings),
            Some(file) => {
                let message =
                    format!("{} is new or has changed, and may run commands", file.path.display());
                Err(Error::new(Code::Untrusted, message)
                    .with_hint("read it, then run `hostler trust`, or add `--trust`"))
            }
        }
    }
}

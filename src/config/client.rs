//! The `[client]` table: a daemon on another machine that commands go to.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::os;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only commands read it"))]
pub struct ClientEntry {
    pub url: String,
    token: Option<String>,
    /// A file that has the token, for a configuration that is shared.
    token_file: Option<PathBuf>,
    /// From a directory here to the same project on the daemon's machine.
    #[serde(default)]
    projects: BTreeMap<PathBuf, PathBuf>,
}

impl ClientEntry {
    #[cfg(feature = "cli")]
    pub fn token(&self) -> crate::Result<Option<String>> {
        let read = |file: &PathBuf| {
            let bytes = std::fs::read(os::disk::expand_home(file));
            let text = bytes.map_err(|error| error.to_string()).and_then(super::text::decode_typed);
            text.map_err(|why| {
                let message = format!("the `token_file` {} cannot be read: {why}", file.display());
                crate::model::Error::new(crate::model::Code::InvalidConfig, message)
            })
        };
        let token =
            self.token.clone().map(Ok).or(self.token_file.as_ref().map(read)).transpose()?;
        Ok(token.map(|token| token.trim().to_owned()))
    }

    /// What the daemon's machine calls `dir`, if that is in one of the projects.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only commands read it"))]
    pub fn remote_dir(&self, dir: &Path) -> Option<PathBuf> {
        let below = |(here, there): (&PathBuf, &PathBuf)| {
            let here = os::disk::expand_home(here).canonicalize().ok()?;
            Some((there.clone(), dir.strip_prefix(here).ok()?))
        };
        let fitting = self.projects.iter().filter_map(below);
        let (there, rest) = fitting.min_by_key(|(_, rest)| rest.iter().count())?;
        Some(there.iter().chain(rest).collect())
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.projects.values().find(|there| !there.is_absolute()) {
            Some(there) => Err(format!(
                "[client.projects]: {} must be an absolute path on the daemon's machine",
                there.display()
            )),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for ClientEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ClientEntry(..)")
    }
}

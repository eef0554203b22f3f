//! The files by which clients find a daemon: `daemon.json` and `token`.
//!
//! The home's lock file has a copy of `daemon.json`, by which a daemon that has lost it is found.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    Config, Home,
    model::{Error, Result},
    os::{self, process::ProcessId},
};

/// `daemon.json`, written once the daemon is ready.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    pub pid: u32,
    pub url: String,
    pub version: String,
    /// With `boot` and `pid`, tells the daemon from a later process with its pid.
    started: u64,
    boot: String,
    /// Of the settings that it started with.
    #[serde(default)]
    settings: String,
}

fn file(home: &Home) -> PathBuf {
    home.dir().join("daemon.json")
}

/// What `daemon.json` becomes on a deliberate stop. A rename needs no disk space.
fn stopped_file(home: &Home) -> PathBuf {
    home.dir().join("daemon.stopped")
}

fn token_file(home: &Home) -> PathBuf {
    home.dir().join("token")
}

/// Replaces a file whole, with one that only the owner can read.
fn replace(home: &Home, path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(home.dir())?;
    file.write_all(content)?;
    Ok(file.persist(path).map(drop)?)
}

impl Presence {
    pub fn own(url: String, config: &Config) -> Self {
        let pid = std::process::id();
        let started = ProcessId::of(pid).map_or(0, |process| process.start);
        Self {
            pid,
            url,
            version: env!("CARGO_PKG_VERSION").into(),
            started,
            boot: os::boot_id().into(),
            settings: config.startup_digest(),
        }
    }

    pub fn publish(&self, home: &Home) -> Result<()> {
        log_failure("remove daemon.stopped", fs::remove_file(stopped_file(home)));
        let json = self.to_json();
        log_failure("copy daemon.json into the lock file", home.set_holder_note(json.as_bytes()));
        let path = file(home);
        // On a full disk, a killed daemon's file can still be written over in place.
        let overwrite = |error| {
            File::options().write(true).open(&path).or(Err(error))?.write_all(json.as_bytes())
        };
        let written = replace(home, &path, json.as_bytes()).or_else(overwrite);
        written.map_err(|error| Error::io(format_args!("write {}", path.display()), error))
    }

    /// Padded, so that it covers an earlier daemon's.
    fn to_json(&self) -> String {
        format!("{:<255}\n", serde_json::json!(self).to_string())
    }

    /// After a stop that was made `deliberately`, clients that lose the daemon start no other.
    pub fn withdraw(home: &Home, deliberately: bool) {
        log_failure("clear the lock file", home.set_holder_note(&[]));
        let withdrawn = if deliberately {
            fs::rename(file(home), stopped_file(home))
                .or_else(|_| fs::write(stopped_file(home), ""))
        } else {
            fs::remove_file(file(home))
        };
        log_failure("withdraw daemon.json", withdrawn);
    }
}

/// A file that is gone already is no failure.
fn log_failure(action: &str, outcome: io::Result<()>) {
    if let Some(error) = outcome.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(%error, "could not {action}");
    }
}

#[cfg(feature = "cli")]
impl Presence {
    /// The daemon that is running. If its `daemon.json` is gone or damaged, this puts it back.
    pub fn find(home: &Home) -> Option<Self> {
        let published = || Self::if_alive(&fs::read(file(home)).ok()?);
        published().or_else(|| {
            let daemon = Self::if_alive(&home.holder_note()?).filter(|it| it.holds(home))?;
            log_failure(
                "restore daemon.json",
                replace(home, &file(home), daemon.to_json().as_bytes()),
            );
            Some(daemon)
        })
    }

    /// A dead daemon's port may be a stranger's, who must get no token.
    fn if_alive(json: &[u8]) -> Option<Self> {
        let daemon: Self = serde_json::from_slice(json).ok()?;
        let is_whole = url::Url::parse(&daemon.url).is_ok();
        (is_whole && daemon.boot == os::boot_id() && daemon.process().is_alive()).then_some(daemon)
    }

    /// Whether it has this home's lock. In a copy of a home, `daemon.json` names the original's daemon.
    pub fn holds(&self, home: &Home) -> bool {
        home.holder().is_some_and(|holder| holder.pid == Some(self.pid))
    }

    pub fn process(&self) -> ProcessId {
        ProcessId { pid: self.pid, start: self.started }
    }

    /// Whether the configuration has a change that only a restart applies.
    pub fn is_behind_config(&self, home: &Home) -> bool {
        let config = Config::load(home.config_file());
        self.version == env!("CARGO_PKG_VERSION")
            && config.is_ok_and(|config| config.startup_digest() != self.settings)
    }

    pub fn was_stopped(home: &Home) -> bool {
        stopped_file(home).exists()
    }
}

pub fn read_token(home: &Home) -> Result<String> {
    let path = token_file(home);
    let token = fs::read_to_string(&path)
        .map_err(|error| Error::io(format_args!("read {}", path.display()), error))?;
    Ok(token.trim().to_owned())
}

/// The owner's token. It is made once, and lasts until its file is deleted.
pub fn ensure_token(home: &Home) -> Result<String> {
    if let Some(token) = read_token(home).ok().filter(|token| !token.is_empty()) {
        return Ok(token);
    }
    let (token, path) = (os::random_hex(32)?, token_file(home));
    let written = replace(home, &path, token.as_bytes());
    written
        .map(|()| token)
        .map_err(|error| Error::io(format_args!("write {}", path.display()), error))
}

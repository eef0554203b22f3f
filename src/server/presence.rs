//! The files by which clients find a daemon: `daemon.json` and `token`.

use std::{
    fs::{self, File},
    io::Write,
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
fn replace(home: &Home, path: &Path, content: &[u8]) -> std::io::Result<()> {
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
        let path = file(home);
        let _ = fs::remove_file(stopped_file(home));
        let json = format!("{:<255}\n", serde_json::to_string(self).unwrap_or_default());
        // On a full disk, a killed daemon's file can still be written over in place.
        let overwrite = |error| {
            File::options().write(true).open(&path).or(Err(error))?.write_all(json.as_bytes())
        };
        let written = replace(home, &path, json.as_bytes()).or_else(overwrite);
        written.map_err(|error| Error::io(format_args!("write {}", path.display()), error))
    }

    pub fn withdraw(home: &Home, deliberately: bool) {
        let _ = if deliberately {
            fs::rename(file(home), stopped_file(home))
        } else {
            fs::remove_file(file(home))
        };
    }
}

#[cfg(feature = "cli")]
impl Presence {
    /// The daemon that is running. A dead one's port may be a stranger's, who must get no token.
    pub fn find(home: &Home) -> Option<Self> {
        let presence: Self = serde_json::from_slice(&fs::read(file(home)).ok()?).ok()?;
        (presence.boot == os::boot_id() && presence.process().is_alive()).then_some(presence)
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

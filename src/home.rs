//! Where Hostler keeps its files.

use std::{
    fmt,
    fs::{File, Permissions, TryLockError},
    io::Write,
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use crate::{
    model::{Code, Error, Result},
    os,
};

/// The variable that puts everything in one directory.
pub(crate) const HOME_VARIABLE: &str = "HOSTLER_HOME";
/// SQLite opens no path over 512 bytes, and resolves links first.
const LONGEST_HOME: usize = 480;
/// The lock file's first line is the holder's pid. It has a fixed width, so that it can be written
/// over even on a full disk.
const PID_LINE_BYTES: usize = 11;

/// A home is held for as long as this is open.
pub(crate) type HomeLock = File;

/// A set of sessions with their files. One host serves it at a time.
#[derive(Clone, Debug)]
pub struct Home {
    dir: PathBuf,
    config: PathBuf,
    is_default: bool,
}

impl Home {
    /// Everything in `dir`, which is created if need be.
    pub fn at(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = prepare_dir(dir.as_ref())?;
        Ok(Self { config: dir.join("config.toml"), dir, is_default: false })
    }

    /// `HOSTLER_HOME`, or else the user's XDG directories.
    pub fn from_env() -> Result<Self> {
        if let Some(dir) = std::env::var_os(HOME_VARIABLE).filter(|dir| !dir.is_empty()) {
            return Self::at(os::disk::expand_home(dir.as_ref()));
        }
        let xdg = etcetera::base_strategy::Xdg::new().map_err(|_| {
            Error::new(Code::InvalidConfig, "there is no home directory")
                .with_hint("set HOSTLER_HOME")
        })?;
        let dir = prepare_dir(&xdg.data_dir().join("hostler"))?;
        Ok(Self { dir, config: xdg.config_dir().join("hostler/config.toml"), is_default: true })
    }

    /// The directory of everything but, in the XDG layout, the configuration.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// `config.toml`. It need not exist.
    pub fn config_file(&self) -> &Path {
        &self.config
    }

    /// `hostler.db`.
    pub fn database(&self) -> PathBuf {
        self.dir.join("hostler.db")
    }

    /// The secret from which the home's mark on other nodes is made. The first use of one makes it.
    pub(crate) fn owner_file(&self) -> PathBuf {
        self.dir.join("owner")
    }

    /// The key with which push services know the daemon. The first subscription makes it.
    #[cfg(feature = "server")]
    pub(crate) fn push_key_file(&self) -> PathBuf {
        self.dir.join("push-key")
    }

    /// Where the running program is copied, so that the daemon outlives an upgrade that deletes it.
    pub(crate) fn program_copy(&self) -> PathBuf {
        self.dir.join("program/hostler")
    }

    /// The directory of the live runs' spools and receipts.
    pub(crate) fn runs_dir(&self) -> PathBuf {
        self.dir.join("runs")
    }

    /// The directory of the keepers of set-up and check scripts.
    pub(crate) fn scripts_dir(&self) -> PathBuf {
        self.dir.join("scripts")
    }

    /// The directory of the services' keepers and logs.
    pub(crate) fn services_dir(&self) -> PathBuf {
        self.dir.join("services")
    }

    /// The directory that notes which `.hostler.toml` files are accepted.
    pub(crate) fn trusted_dir(&self) -> PathBuf {
        self.dir.join("trusted")
    }

    pub(crate) fn sandboxes_dir(&self) -> PathBuf {
        self.dir.join("sandboxes")
    }

    /// The home in `dir`, which a sandbox cannot write.
    #[cfg(feature = "cli")]
    pub(crate) fn seen_from_sandbox(dir: PathBuf) -> Self {
        Self { config: dir.join("config.toml"), dir, is_default: false }
    }

    pub(crate) fn worktrees_dir(&self) -> PathBuf {
        self.dir.join("worktrees")
    }

    /// Where `hostler agents install` puts an agent.
    pub(crate) fn agent_dir(&self, name: &str) -> PathBuf {
        self.dir.join("agents").join(name)
    }

    /// Whether this is the XDG layout, not `HOSTLER_HOME`.
    pub(crate) fn is_default(&self) -> bool {
        self.is_default
    }

    /// How this home's run credentials begin, so that a client can tell that it is inside a run.
    #[cfg(feature = "cli")]
    pub(crate) fn credential_prefix(&self) -> String {
        Self::credential_prefix_in(&self.dir)
    }

    /// The same, for the directory that a run has as its home, on whichever node.
    pub(crate) fn credential_prefix_in(dir: &Path) -> String {
        let digest = Sha256::digest(dir.as_os_str().as_encoded_bytes());
        format!("hrun_{}_", hex::encode(&digest[..4]))
    }

    /// Takes the home for this process, until the file is closed or the process dies.
    pub(crate) fn lock(&self) -> Result<File> {
        let path = self.lock_file();
        let failed = |error| Error::io(format_args!("lock {}", path.display()), error);
        let open = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut file = open.map_err(failed)?;
        // A dead holder's child has the lock too, from its fork until its exec.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => {
                    let line = format!("{:<1$}\n", std::process::id(), PID_LINE_BYTES - 1);
                    let written = file.write_all(line.as_bytes());
                    if let Err(error) = written.and_then(|()| file.set_len(line.len() as u64)) {
                        tracing::warn!(%error, "could not write {}", path.display());
                    }
                    return Ok(file);
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
        let message = format!("{} already serves {}", Holder::read(&file), self.dir.display());
        Err(Error::new(Code::HomeLocked, message).with_hint("`hostler daemon status` shows it"))
    }

    fn lock_file(&self) -> PathBuf {
        self.dir.join("lock")
    }
}

/// What the lock file tells other processes.
#[cfg(feature = "server")]
impl Home {
    /// The process that has the lock now, if any has.
    #[cfg(feature = "cli")]
    pub(crate) fn holder(&self) -> Option<Holder> {
        let file = File::open(self.lock_file()).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then(|| Holder::read(&file))
    }

    /// What the last holder wrote after its pid.
    #[cfg(feature = "cli")]
    pub(crate) fn holder_note(&self) -> Option<Vec<u8>> {
        Some(std::fs::read(self.lock_file()).ok()?.get(PID_LINE_BYTES..)?.to_vec())
    }

    /// Replaces that note, which lasts until another process takes the lock.
    pub(crate) fn set_holder_note(&self, note: &[u8]) -> std::io::Result<()> {
        let file = File::options().write(true).open(self.lock_file())?;
        file.set_len(PID_LINE_BYTES as u64)?;
        file.write_all_at(note, PID_LINE_BYTES as u64)
    }

    /// Runs `work`, which holds the home for a while and answers no requests, such as a start or an
    /// exit. Meanwhile it touches the lock file each second, to show clients that it is not hung.
    pub(crate) async fn with_heartbeat<T>(&self, work: impl Future<Output = T>) -> T {
        let beat = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let path = self.lock_file();
                let touched = tokio::task::spawn_blocking(move || touch_if_own(&path)).await;
                if let Err(error) = touched.unwrap_or_else(|error| Err(error.into())) {
                    tracing::warn!(%error, "could not touch the home's lock file");
                }
            }
        };
        tokio::select! {
            done = work => done,
            never = beat => never,
        }
    }
}

#[cfg(feature = "server")]
fn touch_if_own(lock_file: &Path) -> std::io::Result<()> {
    let file = File::options().read(true).write(true).open(lock_file)?;
    if Holder::read(&file).pid == Some(std::process::id()) {
        file.set_modified(SystemTime::now())?;
    }
    Ok(())
}

/// The process that a home's lock file names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Holder {
    /// None if the file is damaged.
    pub pid: Option<u32>,
    /// When the file was last touched.
    heartbeat: Option<SystemTime>,
}

impl Holder {
    fn read(lock_file: &File) -> Self {
        let mut line = [0; PID_LINE_BYTES];
        let pid = lock_file.read_exact_at(&mut line, 0).ok();
        Self {
            pid: pid.and_then(|()| str::from_utf8(&line).ok()?.trim().parse().ok()),
            heartbeat: lock_file.metadata().and_then(|file| file.modified()).ok(),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pid {
            Some(pid) => write!(formatter, "process {pid}"),
            None => formatter.write_str("another process"),
        }
    }
}

/// Notes that a cache or an uploaded program is still wanted.
pub(crate) fn mark_used(path: &Path) {
    File::open(path).and_then(|file| file.set_modified(SystemTime::now())).ok();
}

/// Whether a cache or an uploaded program has gone unused for so long that it can be deleted.
pub(crate) fn is_long_unused(path: &Path) -> bool {
    const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 60 * 60);
    let used_at = path.metadata().and_then(|file| file.modified());
    used_at.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT_FOR))
}

fn prepare_dir(dir: &Path) -> Result<PathBuf> {
    let unusable = |error: Error| {
        Error::new(Code::InvalidConfig, error.message).with_hint("check HOSTLER_HOME")
    };
    os::disk::create_private_dir(dir).map_err(unusable)?;
    let failed = |error| unusable(Error::io(format_args!("use {}", dir.display()), error));
    let dir = dir.canonicalize().map_err(failed)?;
    if dir.as_os_str().len() > LONGEST_HOME {
        let message =
            format!("{} is too long: SQLite allows a home of {LONGEST_HOME} bytes", dir.display());
        return Err(unusable(Error::invalid(message)));
    }
    let mode = dir.metadata().map_err(failed)?.permissions().mode();
    const STICKY: u32 = 0o1000;
    if mode & STICKY != 0 || dir.to_str().is_none() {
        let message =
            format!("{} is shared between users, or its path is not UTF-8", dir.display());
        return Err(unusable(Error::invalid(message)));
    }
    if mode & 0o077 != 0 {
        std::fs::set_permissions(&dir, Permissions::from_mode(mode & !0o077)).map_err(failed)?;
    }
    Ok(dir)
}

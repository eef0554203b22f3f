//! The daemon's log.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Mutex,
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt::writer::BoxMakeWriter, prelude::*};

use crate::{
    Home,
    model::{Code, Error, Result},
};

pub const LEVEL_VARIABLE: &str = "HOSTLER_LOG";
/// At this size the log's lines move to `daemon.log.1`, in place of those there.
const LOG_BYTES: u64 = 4 * 1024 * 1024;

pub fn path(home: &Home) -> PathBuf {
    home.dir().join("daemon.log")
}

pub fn open(home: &Home) -> io::Result<File> {
    File::options().create(true).append(true).open(path(home))
}

/// Logs to the home's file if the daemon is `detached`, and otherwise to stderr.
pub fn start(home: &Home, detached: bool) -> Result<()> {
    let level = level()?;
    // A daemon must start even if its log cannot be opened, as on a full disk.
    let (writer, failure) = match detached.then(|| open(home)) {
        Some(Ok(file)) => {
            (BoxMakeWriter::new(Mutex::new(Rotating { file, path: path(home) })), None)
        }
        other => (BoxMakeWriter::new(io::stderr), other.and_then(Result::err)),
    };
    // Libraries report whole requests at their finer levels, and rmcp does so at `info`.
    let filter = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("rmcp", level.min(LevelFilter::ERROR))
        .with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter).init();
    if let Some(error) = failure {
        tracing::warn!(%error, "could not open {}", path(home).display());
    }
    Ok(())
}

pub fn level() -> Result<LevelFilter> {
    let Some(name) = std::env::var_os(LEVEL_VARIABLE).filter(|name| !name.is_empty()) else {
        return Ok(LevelFilter::INFO);
    };
    name.to_string_lossy().parse().map_err(|_| {
        Error::new(Code::InvalidConfig, format!("{LEVEL_VARIABLE} is {name:?}, which is no level"))
            .with_hint("use off, error, warn, info, debug or trace")
    })
}

struct Rotating {
    file: File,
    path: PathBuf,
}

impl Write for Rotating {
    /// A full log is copied and emptied, not renamed, because stderr appends to the same file.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.len() >= LOG_BYTES {
            let copied = fs::copy(&self.path, self.path.with_extension("log.1"));
            self.file.set_len(0)?;
            if let Err(error) = copied {
                writeln!(self.file, "the earlier lines could not be kept: {error}")?;
            }
        }
        self.file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

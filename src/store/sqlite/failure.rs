//! Reports SQLite's failures as what they are.

use std::path::Path;

use rusqlite::{ErrorCode, ffi};
use serde::{Serialize, de::DeserializeOwned};

use crate::model::{Code, Error};

/// An [`Error`] that `?` can make from SQLite's, without SQLite showing in the public API.
#[derive(Debug)]
pub struct Failure(pub Error);

pub type Fallible<T> = Result<T, Failure>;

impl Failure {
    pub fn at(self, path: &Path) -> Error {
        Error { message: format!("{}: {}", path.display(), self.0.message), ..self.0 }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        let codes = error.sqlite_error().map(|error| (error.code, error.extended_code.get()));
        Self(match codes {
            Some((ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked, _)) => {
                Error::new(Code::StoreLocked, "another program has locked the database")
                    .with_hint("close whatever has hostler.db open for writing")
            }
            Some((ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_SHMSIZE)) => {
                Error::new(Code::DiskFull, "the disk that holds the database is full")
                    .with_hint("free some disk space")
            }
            Some((_, ffi::SQLITE_CONSTRAINT_TRIGGER)) => {
                Error::new(Code::RuntimeCleanupPending, error.to_string())
            }
            _ => Error::new(Code::StoreFailed, format!("the database failed: {error}")),
        })
    }
}

pub fn to_json(value: &impl Serialize) -> Fallible<String> {
    serde_json::to_string(value).map_err(|error| {
        Error::new(Code::StoreFailed, format!("a record cannot be written: {error}")).into()
    })
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Fallible<T> {
    serde_json::from_str(json).map_err(|error| {
        Error::new(Code::StoreFailed, format!("a stored record is damaged: {error}")).into()
    })
}

/// For upkeep whose failure no caller waits to hear of.
pub fn log_failure<T>(action: &str, outcome: Fallible<T>) -> Option<T> {
    outcome.inspect_err(|Failure(error)| tracing::warn!(%error, "could not {action}")).ok()
}

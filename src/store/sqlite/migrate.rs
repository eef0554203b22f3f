//! Numbered migrations. The database's `user_version` is how many it has had.

use std::path::Path;

use rusqlite::{Connection, MAIN_DB, TransactionBehavior};

use super::failure::Fallible;
use crate::model::{Code, Error};

/// Only ever appended to.
pub const MIGRATIONS: &[&str] = &[include_str!("migrations/001_sessions.sql")];

pub fn bring_up_to_date(db: &mut Connection, path: &Path, migrations: &[&str]) -> Fallible<()> {
    let version: usize = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = migrations.get(version..) else {
        let known = migrations.len();
        let message =
            format!("the database has format {version}; this version reads up to {known}");
        return Err(Error::new(Code::StoreTooNew, message).with_hint("upgrade Hostler").into());
    };
    if pending.is_empty() {
        return Ok(());
    }
    if version == 0 {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
    } else {
        db.backup(MAIN_DB, path.with_extension(format!("v{version}.bak")), None::<fn(_)>)?;
    }
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    transaction.pragma_update(None, "user_version", migrations.len())?;
    Ok(transaction.commit()?)
}

//! Numbered migrations. The database's `user_version` is how many it has had.

use std::path::Path;

use rusqlite::{Connection, MAIN_DB, TransactionBehavior};

use super::failure::Fallible;
use crate::model::{Code, Error};

/// Only ever appended to.
pub const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_sessions.sql"),
    include_str!("migrations/002_kinds_and_deletion.sql"),
    include_str!("migrations/003_tool_output_and_settings.sql"),
    include_str!("migrations/004_usage.sql"),
    include_str!("migrations/005_search.sql"),
];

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
        let backup = path.with_extension(format!("v{version}.bak"));
        tracing::info!(backup = %backup.display(), "migrating the database from format {version}");
        db.backup(MAIN_DB, backup, None::<fn(_)>)?;
    }
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    transaction.pragma_update(None, "user_version", migrations.len())?;
    Ok(transaction.commit()?)
}

//! What a new host finds of the last one's operations. It only reads their records: the
//! coordinator carries them on.

use super::control::OPERATION_NOTE;
use crate::{
    control::{
        Record, Subject,
        operations::{Create, LegacyRewind, Rewind},
    },
    model::{Code, Error, Placement, Result, SessionId},
    os,
    store::Store,
};

/// The kind of note in which version 0.1 kept a rewind's plan, under its session's id.
const LEGACY_REWIND_NOTE: &str = "rewind";

pub async fn stored_operations(store: &dyn Store) -> Result<Vec<Record>> {
    adopt_legacy_rewinds(store).await?;
    let mut records = Vec::new();
    for (id, body) in store.notes(OPERATION_NOTE, "").await? {
        match serde_json::from_value(body) {
            Ok(record) => records.push(record),
            Err(error) => tracing::error!(
                operation = id,
                "its record cannot be read, so it is left as it is: {error}"
            ),
        }
    }
    // Version 0.1 marked a worktree that it was making, or checking in, by a record with no session.
    for workspace in store.unused_workspaces().await? {
        let is_in_hand = |record: &Record| record.is_open_on(&workspace.id);
        let Some(worktree) =
            workspace.own_worktree().ok().filter(|_| !records.iter().any(is_in_hand))
        else {
            continue;
        };
        let subject = Subject {
            session: workspace.id.clone().into(),
            name: worktree.branch.clone().unwrap_or(workspace.id.clone()),
            workspace: workspace.id.clone(),
            placement: Placement::of(Some(worktree.repository.clone())).key,
        };
        records.push(Record::adopted(
            workspace.id.into(),
            Create::undo(subject, worktree).into(),
            Vec::new(),
            os::now(),
        ));
    }
    Ok(records)
}

/// The new record is written before the old one goes, under an id that a repeat would choose again.
async fn adopt_legacy_rewinds(store: &dyn Store) -> Result<()> {
    for (session, plan) in store.notes(LEGACY_REWIND_NOTE, "").await? {
        let id = SessionId::from(session);
        match (store.header(&id).await, serde_json::from_value::<LegacyRewind>(plan)) {
            (Ok(header), Ok(plan)) => {
                let (rewind, held) = Rewind::adopt(Subject::from(&header), &header.workspace, plan);
                let record = Record::adopted(id.to_string().into(), rewind.into(), held, os::now());
                let body = serde_json::to_value(record)
                    .map_err(|error| Error::io("encode an operation", error))?;
                store.put_note(OPERATION_NOTE, id.as_str(), Some(body)).await?;
            }
            (Err(error), _) if error.code == Code::NotFound => {}
            (Err(error), _) => {
                return Err(error.context("an unfinished rewind could not be resumed"));
            }
            (_, Err(error)) => {
                tracing::error!(session = %id, "the plan of its rewind cannot be read, so it stays fenced: {error}");
                continue;
            }
        }
        store.put_note(LEGACY_REWIND_NOTE, id.as_str(), None).await?;
    }
    Ok(())
}

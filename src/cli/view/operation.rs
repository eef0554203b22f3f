//! Operations, in tables and in sentences.

use super::{Palette, Table, ago, elapsed, one_line};
use crate::{
    model::{Activity, Operation, OperationKind, OperationStatus, some_of, word},
    os,
};

/// As in "the merge".
pub fn noun(kind: OperationKind) -> String {
    match kind {
        OperationKind::Create => "creation".to_owned(),
        OperationKind::Setup => "set-up".to_owned(),
        OperationKind::Provision => "provisioning".to_owned(),
        OperationKind::Remove => "removal".to_owned(),
        OperationKind::Unblock => "start".to_owned(),
        OperationKind::Describe => "description".to_owned(),
        OperationKind::PullRequest => "pull request".to_owned(),
        OperationKind::Comments => "settling of comments".to_owned(),
        OperationKind::Attempts => "comparison".to_owned(),
        OperationKind::Unknown => "operation".to_owned(),
        other => word(&other),
    }
}

fn names(operation: &Operation) -> String {
    let names: Vec<_> = operation.sessions.iter().map(|session| &session.name).collect();
    one_line(&some_of(&names, 3), 200)
}

/// Such as "the merge of a, b was cancelled".
pub fn summary(operation: &Operation) -> String {
    let of = if operation.sessions.is_empty() { "" } else { " of " };
    let ending = match operation.status {
        OperationStatus::Running => "is in progress",
        OperationStatus::Succeeded => "succeeded",
        OperationStatus::Failed => "failed",
        OperationStatus::Cancelled => "was cancelled",
    };
    format!("the {}{of}{} {ending}", noun(operation.kind), names(operation))
}

/// Such as "running the check, for 12s".
pub fn activity(activity: &Activity) -> String {
    format!(
        "{}, for {}",
        one_line(&activity.message, 200),
        elapsed(os::now().since(activity.since))
    )
}

pub fn list(operations: &[Operation], palette: Palette) -> String {
    let mut table = Table::new(&["ID", "KIND", "SESSIONS", "STATUS", "STARTED", "DETAIL"], palette);
    for operation in operations {
        let status = word(&operation.status);
        let status = match operation.status {
            _ if operation.cancelling => palette.warning("cancelling"),
            OperationStatus::Running => palette.accent(&status),
            OperationStatus::Succeeded => palette.good(&status),
            OperationStatus::Failed => palette.bad(&status),
            OperationStatus::Cancelled => palette.warning(&status),
        };
        let error = || operation.error.as_ref().map(|error| one_line(&error.message, 100));
        table.row([
            palette.bold(operation.id.as_str()),
            word(&operation.kind),
            match operation.kind {
                // Its key is its name.
                OperationKind::Schedule => {
                    one_line(operation.key.as_deref().unwrap_or_default(), 64)
                }
                _ => names(operation),
            },
            status,
            ago(operation.created_at),
            operation.activity.as_ref().map(activity).or_else(error).unwrap_or_default(),
        ]);
    }
    table.to_string()
}

/// A line for a session that cannot be listed yet.
pub fn creation(operation: &Operation, palette: Palette) -> String {
    let doing = operation.activity.as_ref().map(|doing| format!(" ({})", activity(doing)));
    format!("{} {}{}\n", palette.accent("creating:"), names(operation), doing.unwrap_or_default())
}

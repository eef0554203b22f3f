//! The part of a request for a session that a schedule stores. It has no secret.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::{ApprovalPolicy, Budget, Context, NewGoal, NewSession, Prompt};

/// Declares the fields once for the record and for both conversions. The `dropped` are refused by
/// `NewSchedule::check`, or are the caller's own. A new field of `NewSession` goes in either list.
macro_rules! task {
    ($($field:ident: $kind:ty),*; dropped: $($dropped:ident),*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub(super) struct Task { $(pub $field: $kind),* }

        impl From<NewSession> for Task {
            fn from(NewSession { $($field,)* $($dropped: _),* }: NewSession) -> Self {
                Self { $($field),* }
            }
        }

        impl From<Task> for NewSession {
            fn from(Task { $($field),* }: Task) -> Self {
                Self { $($field,)* ..Self::default() }
            }
        }
    };
}

task! {
    agent: Option<String>,
    cwd: PathBuf,
    worktree: Option<bool>,
    node: Option<String>,
    sandbox: Option<bool>,
    allow_hosts: Vec<String>,
    prompt: Option<Prompt>,
    context: Context,
    approve: Option<ApprovalPolicy>,
    base: Option<String>,
    target: Option<String>,
    dir: Option<PathBuf>,
    auto_commit: Option<bool>,
    model: Option<String>,
    mode: Option<String>,
    settings: BTreeMap<String, String>,
    add_dirs: Vec<PathBuf>,
    instructions: Option<String>,
    timeout: Option<Duration>,
    goal: Option<NewGoal>,
    budget: Budget;
    dropped: name, key, draft, follow_up, workspace, fork, needs, issue, pull_request, accept, branch,
        include_changes, overlay, environment, env
}

//! Checking the paths of the requests that have just been read.

use std::io;

use super::Connection;
use crate::{
    driver::{
        acp::edit_check::{EditCheck, FileRequest},
        remote::RemoteKeeper,
    },
    model::{Environment, report::Report},
};

impl Connection {
    /// Sets `within_workspace` on the requests that `edits` covers. It is false until then.
    pub async fn check_file_requests(&mut self, remote: Option<&RemoteKeeper>) {
        for FileRequest { request, paths, writes } in std::mem::take(&mut self.file_requests) {
            let Some(setup) = &self.setup else { return };
            let (root, launched) = (setup.cwd.clone(), setup.launched.clone());
            let check = EditCheck { root, launched, paths, writes };
            let checked = match remote {
                Some(keeper) => keeper.check_edit(check).await.map_err(io::Error::other),
                None => check.run(&Environment::default()).await,
            };
            let is_covered = checked.unwrap_or_else(|error| {
                tracing::warn!(
                    "a request's paths could not be checked, so it is left to a person: {error}"
                );
                false
            });
            // An agent can reuse a request's id, and then there is no telling which one this is.
            let mut flags = self.reports.iter_mut().filter_map(|report| match report {
                Report::Asked { request: id, within_workspace, .. } if *id == request => {
                    Some(within_workspace)
                }
                _ => None,
            });
            if let (Some(flag), None) = (flags.next(), flags.next()) {
                *flag = is_covered;
            }
        }
    }
}

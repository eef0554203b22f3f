//! Reads for a client that shows a session without following it from the start.

use std::path::Path;

use super::Host;
use crate::{
    config::RepoFile,
    model::{Event, Page, Project, Prompt, Result, SessionId},
    workspace,
};

const BRANCHES: usize = 200;

impl Host {
    /// At most `limit` events up to the cursor `before`, oldest first. The page's `next` is the
    /// `before` of the earlier page.
    pub async fn events_before(
        &self,
        id: &SessionId,
        before: u64,
        limit: usize,
    ) -> Result<Page<Event>> {
        self.shared.store.events_before(id, before, limit).await
    }

    /// The latest `plan`, `usage`, `commands` and `options` events.
    pub async fn standing_events(&self, id: &SessionId) -> Result<Vec<Event>> {
        self.shared.store.standing_events(id).await
    }

    /// A turn's whole prompt, which the transcript has only once the turn leaves the queue.
    pub async fn prompt(&self, id: &SessionId, turn: u32) -> Result<Prompt> {
        self.shared.store.prompt(id, turn).await
    }

    /// The repository that `cwd` is in.
    pub async fn project(&self, cwd: &Path) -> Result<Project> {
        let git = self.shared.git(&workspace::directory(cwd)?, None).await;
        let Some(checkout) = workspace::locate(&git).await? else { return Ok(Project::default()) };
        let (count, name) = (format!("--count={BRANCHES}"), "--format=%(refname:lstrip=2)");
        let list = ["for-each-ref", "--sort=-committerdate", &count, name, "refs/heads"];
        Ok(Project {
            branches: git.run(&list).await?.lines().map(str::to_owned).collect(),
            settings: RepoFile::read(&checkout.project)?.map(|file| file.settings),
            path: Some(checkout.project),
            branch: checkout.branch,
        })
    }
}

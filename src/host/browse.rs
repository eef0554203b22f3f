//! Reads for a client that shows a session without following it from the start.

use std::path::Path;

use super::Host;
use crate::model::{
    Directories, Error, Event, Page, Project, Prompt, ProposedSettings, RepoSettings, Result,
    SessionId, Trusted, check_words,
    node::{CompleteDirectory, DescribeProject, ProposeSettings, TrustSettings},
};

impl Host {
    /// Proposes a `.hostler.toml` for the project that holds `cwd`, from its lockfiles and scripts.
    /// With `write` it saves the file, unless the project has one. It does not trust it.
    pub async fn propose_settings(&self, cwd: &Path, write: bool) -> Result<ProposedSettings> {
        let outside = || Error::not_in_repository(cwd);
        let project = self.placement(cwd).await?.project.ok_or_else(outside)?;
        self.call(ProposeSettings { project, write }).await
    }

    /// The directories on this machine that complete a typed path, which may begin with `~`.
    pub async fn complete_directory(&self, typed: &str) -> Result<Directories> {
        self.call(CompleteDirectory { typed: typed.to_owned() }).await
    }

    /// As [`events`](Self::events), but a running tool call grows by `tool_output` events.
    pub async fn events_in_pieces(
        &self,
        id: &SessionId,
        after: u64,
        limit: usize,
    ) -> Result<Page<Event>> {
        self.shared.store.events_in_pieces(id, after, limit).await
    }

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

    /// The latest `plan`, `usage`, `commands`, `options` and `settings` events.
    pub async fn standing_events(&self, id: &SessionId) -> Result<Vec<Event>> {
        self.shared.store.standing_events(id).await
    }

    /// A turn's whole prompt, which the transcript has only once the turn leaves the queue.
    pub async fn prompt(&self, id: &SessionId, turn: u32) -> Result<Prompt> {
        self.shared.store.prompt(id, turn).await
    }

    /// The repository that `cwd` is in.
    pub async fn project(&self, cwd: &Path) -> Result<Project> {
        self.project_for(cwd, None).await
    }

    /// As [`project`](Self::project), with the settings that a merge into `target` would obey.
    pub async fn project_for(&self, cwd: &Path, target: Option<&str>) -> Result<Project> {
        let target = target.map(str::to_owned);
        check_words([("target", &target)])?;
        self.call(DescribeProject { dir: cwd.to_owned(), target }).await
    }

    /// Accepts the `.hostler.toml` of the project that `cwd` is in, exactly as it is now.
    pub async fn trust(&self, cwd: &Path) -> Result<Trusted> {
        self.trust_for(cwd, None).await
    }

    /// As [`trust`](Self::trust). If the project's checkout has no such file, it accepts the one
    /// that is committed on `target`, which a merge into that branch obeys.
    pub async fn trust_for(&self, cwd: &Path, target: Option<&str>) -> Result<Trusted> {
        let target = target.map(str::to_owned);
        check_words([("target", &target)])?;
        match self.placement(cwd).await?.project {
            Some(project) => self.call(TrustSettings { project, target }).await,
            None => Ok(Trusted { file: None, settings: RepoSettings::default() }),
        }
    }
}

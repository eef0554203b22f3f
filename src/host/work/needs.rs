//! Sessions that wait for others to be merged.

use std::collections::HashSet;

use super::{repo_of, review, update_repo, worktree_of};
use crate::{
    host::{Host, Lock},
    lifecycle::Request,
    model::{Code, Error, EventKind, Need, Placement, Result, SessionId, limits, record::Header},
    store::Lookup,
    workspace::update_submodules,
};

impl Host {
    /// Replaces the sessions that one which has not started waits for. With none, it goes ahead.
    pub async fn set_needs(&self, id: &SessionId, needs: &[SessionId]) -> Result<()> {
        let placement = self.shared.store.header(id).await?.placement;
        let exclusive = self.shared.hold(Lock::Project(placement.key.clone())).await;
        let needs = self.check_needs(id, &placement, needs).await?;
        self.shared.request(id, Request::Needs(needs)).await?;
        drop(exclusive);
        self.release_dependants().await;
        Ok(())
    }

    pub(in crate::host) async fn check_needs(
        &self,
        id: &SessionId,
        placement: &Placement,
        needs: &[SessionId],
    ) -> Result<Vec<Need>> {
        if needs.len() > limits::SESSIONS_NAMED {
            return Err(Error::new(
                Code::TooLarge,
                format!("a session needs at most {} others", limits::SESSIONS_NAMED),
            ));
        }
        let mut checked = Vec::<Need>::new();
        for need in needs {
            let Header { name, placement: its, workspace, .. } =
                self.shared.store.header(need).await?;
            if its != *placement || !workspace.worktree {
                return Err(Error::invalid(format!(
                    "`{name}` has no branch in this project, so it will never be merged"
                )));
            }
            let (mut seen, mut next) = (HashSet::new(), vec![need.clone()]);
            while let Some(other) = next.pop() {
                if other == *id {
                    return Err(Error::invalid(format!(
                        "needing `{name}` would make a cycle: it waits for this session"
                    )));
                }
                if seen.insert(other.clone())
                    && let Ok(stored) = self.shared.store.snapshot(&other).await
                {
                    next.extend(stored.session.needs.into_iter().map(|need| need.session));
                }
            }
            if checked.iter().all(|other| other.session != *need) {
                checked.push(Need { session: need.clone(), name });
            }
        }
        Ok(checked)
    }

    /// Lets go the sessions whose needs have all landed.
    pub(in crate::host) async fn release_dependants(&self) {
        for waiting in self.shared.store.find(Lookup::Needy).await.unwrap_or_default() {
            let _exclusive = self.shared.hold(Lock::Project(waiting.placement)).await;
            if let Err(error) = self.drop_met_needs(&waiting.id).await {
                tracing::warn!(session = %waiting.id, "its needs could not be looked at: {error}");
            }
        }
    }

    async fn drop_met_needs(&self, id: &SessionId) -> Result<()> {
        let needs = self.shared.store.snapshot(id).await?.session.needs;
        let mut unmet = Vec::new();
        for need in &needs {
            if !self.has_landed(&need.session).await {
                unmet.push(need.clone());
            }
        }
        if unmet.len() == needs.len() {
            return Ok(());
        }
        if unmet.is_empty()
            && let Err(error) = self.move_to_target(id).await
        {
            let message =
                format!("its worktree does not have the work that it waited for: {error}");
            self.shared.tell(id, Some(1), EventKind::notice("base_not_moved", message)).await;
        }
        self.shared.request(id, Request::Needs(unmet)).await.map(drop)
    }

    async fn has_landed(&self, id: &SessionId) -> bool {
        let Ok(Header { workspace, .. }) = self.shared.store.header(id).await else { return false };
        workspace.repos.iter().any(|repo| repo.landed)
            || review::standing(&self.shared, id, &workspace)
                .await
                .is_ok_and(|standing| standing.landed)
    }

    async fn move_to_target(&self, id: &SessionId) -> Result<()> {
        let workspace = self.shared.store.header(id).await?.workspace;
        let git = self.shared.git(&workspace.path, Some(id)).await;
        let (Ok(_), Some(target)) = (worktree_of(&workspace, &git), &repo_of(&workspace)?.target)
        else {
            return Ok(());
        };
        let Some(tip) = git.tip(target).await? else { return Ok(()) };
        git.run(&[
            "merge",
            "--quiet",
            "--ff-only",
            "--no-autostash",
            "--no-overwrite-ignore",
            &tip,
        ])
        .await?;
        update_repo(&self.shared, &workspace.id, |repo| repo.base_commit = Some(tip)).await?;
        update_submodules(&git.at(&repo_of(&workspace)?.source), &workspace.path).await
    }
}

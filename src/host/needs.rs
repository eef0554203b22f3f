//! Saying which sessions one waits for. The reconciler lets it go once they have landed.

use std::collections::HashSet;

use super::Host;
use crate::{
    control::{Claim, Input, Lock},
    lifecycle::Request,
    model::{Code, Error, Need, Placement, Result, SessionId, limits, record::Header},
};

impl Host {
    /// Replaces the sessions that one which has not started waits for. With none, it goes ahead.
    pub async fn set_needs(&self, id: &SessionId, needs: &[SessionId]) -> Result<()> {
        let (host, id, needs) = (self.clone(), id.clone(), needs.to_vec());
        self.shared
            .uncancellable(async move {
                let (shared, placement) =
                    (&host.shared, host.shared.store.header(&id).await?.placement);
                // Two changes at once could make a cycle that neither sees.
                let lease =
                    shared.acquire(Claim::Lock(Lock::Needs(placement.key.clone())), true).await?;
                let needs = host.check_needs(&id, &placement, &needs).await?;
                shared.request(&id, Request::Needs(needs)).await?;
                drop(lease);
                shared.tell_control(Input::ProjectChanged(placement.key.clone()));
                shared.settle_after_change(&placement.key).await;
                Ok(())
            })
            .await
    }

    pub(super) async fn check_needs(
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
}

//! Finding the session that a name means, and the placement that a directory is in.

use std::path::Path;

use super::Host;
use crate::{
    model::{Code, Error, ListSessions, Placement, Result, SessionId, nearest, node::FindProject},
    store::{Candidate, Lookup},
};

impl Host {
    /// The placement of a session created in `cwd`.
    pub async fn placement(&self, cwd: &Path) -> Result<Placement> {
        Ok(Placement::of(self.call(FindProject { dir: cwd.to_owned() }).await?))
    }

    /// The session that `reference` means: an id, a name, or the start of an id, in that order.
    /// Where projects share a name, that of `cwd` wins.
    pub async fn resolve(&self, reference: &str, cwd: Option<&Path>) -> Result<SessionId> {
        self.choose(reference, Lookup::Reference(reference), cwd).await
    }

    /// As [`resolve`](Self::resolve), but an archived or removed session wins.
    pub async fn resolve_shelved(&self, reference: &str, cwd: Option<&Path>) -> Result<SessionId> {
        match self.choose(reference, Lookup::Shelved(reference), cwd).await {
            Err(error) if error.code == Code::NotFound => self.resolve(reference, cwd).await,
            found => found,
        }
    }

    async fn choose(
        &self,
        reference: &str,
        lookup: Lookup<'_>,
        cwd: Option<&Path>,
    ) -> Result<SessionId> {
        let mut found = match reference {
            "" => Vec::new(),
            _ => self.shared.store.find(lookup).await?,
        };
        narrow(&mut found, |candidate| candidate.id.as_str() == reference);
        narrow(&mut found, |candidate| candidate.name.eq_ignore_ascii_case(reference));
        if let Some(cwd) = cwd.filter(|_| found.len() > 1)
            && let Ok(here) = self.placement(cwd).await
        {
            narrow(&mut found, |candidate| candidate.placement == here.key);
        }
        narrow(&mut found, |candidate| !candidate.archived);
        // Archived sessions can share a name, and then it means the newest.
        found.reverse();
        found.dedup_by(|older, newer| {
            older.name.eq_ignore_ascii_case(&newer.name) && older.placement == newer.placement
        });
        match found.as_slice() {
            [only] => Ok(only.id.clone()),
            [] => {
                let recent = self.shared.store.sessions(&ListSessions::default()).await?.items;
                let hint =
                    match nearest(reference, recent.iter().map(|session| session.name.as_str())) {
                        Some(name) => format!("did you mean `{name}`?"),
                        None => "`hostler ls --all` lists them".to_owned(),
                    };
                Err(Error::new(Code::NotFound, format!("there is no session `{reference}`"))
                    .with_hint(hint))
            }
            several => {
                let ids: Vec<_> =
                    several.iter().take(8).map(|candidate| candidate.id.as_str()).collect();
                let message = format!("`{reference}` fits {} sessions", several.len());
                Err(Error::new(Code::Ambiguous, message)
                    .with_hint(format!("use an id: {}", ids.join(", "))))
            }
        }
    }
}

/// Keeps only the preferred candidates, if there are any.
fn narrow(candidates: &mut Vec<Candidate>, is_preferred: impl Fn(&Candidate) -> bool) {
    if candidates.iter().any(&is_preferred) {
        candidates.retain(is_preferred);
    }
}

//! Run credentials. Which ones are valid is known only in memory, so a stop revokes one without
//! any write, and a restart revokes all until their keepers have answered.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::{Host, lock, work};
use crate::{
    home::Home,
    model::{ApprovalPolicy, Code, Error, Result, SessionId, Shelf, limits, record::Header, word},
    os, workspace,
};

pub const CREDENTIAL_VARIABLE: &str = "HOSTLER_CREDENTIAL";

/// What a run's credential is good for: its session, that session's descendants, and its
/// workspace. It scopes the API, and is no sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// The run's session.
    pub session: SessionId,
    /// The id of its workspace.
    pub workspace: String,
    hash: String,
}

#[derive(Clone, Default)]
pub struct Credentials(Arc<Mutex<HashMap<String, Scope>>>, watch::Sender<()>);

/// A credential is valid for as long as its grant exists.
pub struct Grant {
    credentials: Credentials,
    hash: String,
}

impl Grant {
    pub fn hash(&self) -> &str {
        &self.hash
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        lock(&self.credentials.0).remove(&self.hash);
        self.credentials.1.send_replace(());
    }
}

impl Credentials {
    pub fn len(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn grant(&self, hash: &str, session: &Header) -> Grant {
        let hash = hash.to_owned();
        let scope = Scope {
            session: session.id.clone(),
            workspace: session.workspace.id.clone(),
            hash: hash.clone(),
        };
        lock(&self.0).insert(hash.clone(), scope);
        Grant { credentials: self.clone(), hash }
    }
}

/// A new credential, and the hash by which it is stored.
pub fn mint(home: &Home) -> Result<(String, String)> {
    let secret = home.credential_prefix() + &os::random_hex(32)?;
    let hash = hash_of(&secret);
    Ok((secret, hash))
}

fn hash_of(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

impl Host {
    /// The scope of a run's `HOSTLER_CREDENTIAL`; none once that run has begun to close.
    pub fn authenticate(&self, credential: &str) -> Option<Scope> {
        lock(&self.shared.credentials.0).get(&hash_of(credential)).cloned()
    }

    /// Whether the credential that `scope` came from is still valid.
    pub fn is_valid(&self, scope: &Scope) -> bool {
        lock(&self.shared.credentials.0).contains_key(&scope.hash)
    }

    /// Returns once it is not.
    pub async fn revocation(&self, scope: &Scope) {
        let _ = self.shared.credentials.1.subscribe().wait_for(|()| !self.is_valid(scope)).await;
    }

    /// Whether `session` is the scope's own or descends from it.
    pub async fn reaches(&self, scope: &Scope, session: &SessionId) -> Result<bool> {
        Ok(self.lineage(session).await?.contains(&scope.session))
    }

    /// Refuses a session whose workspace is not the run's own, as it must be for its services.
    #[cfg(feature = "server")]
    pub(crate) async fn check_own_workspace(
        &self,
        scope: &Scope,
        session: &SessionId,
    ) -> Result<()> {
        let is_own = self.shared.store.header(session).await?.workspace.id == scope.workspace;
        let message = "a run's credential reaches the services of its own workspace only";
        if is_own { Ok(()) } else { Err(Error::new(Code::Forbidden, message)) }
    }

    /// Refuses a directory in a worktree that only sessions outside the scope use.
    pub(super) async fn check_not_a_strangers(&self, scope: &Scope, dir: &Path) -> Result<()> {
        let dir = workspace::directory(dir)?;
        let worktrees = self.shared.home.worktrees_dir();
        for root in dir.ancestors().take_while(|above| above.starts_with(&worktrees)) {
            let Some(worktree) = self.shared.store.workspace_at(root).await? else { continue };
            for user in work::users(&self.shared, &worktree, Shelf::Any).await? {
                if self.reaches(scope, &user.id).await? {
                    return Ok(());
                }
            }
            let message = format!("{} is outside this credential's scope", dir.display());
            return Err(Error::new(Code::Forbidden, message));
        }
        Ok(())
    }

    /// Refuses a turn that would run under a laxer policy than the run's own.
    #[cfg(feature = "server")]
    pub(crate) async fn check_may_send(
        &self,
        scope: &Scope,
        to: &SessionId,
        turn: &crate::model::NewTurn,
    ) -> Result<()> {
        let in_force = self.shared.store.snapshot(to).await?.session.approve;
        self.check_no_laxer(scope, turn.approve.or(Some(in_force)), turn.mode.as_deref()).await
    }

    /// Refuses a policy, or a mode, by which a run could let itself or a child do more than it may.
    pub(super) async fn check_no_laxer(
        &self,
        scope: &Scope,
        approve: Option<ApprovalPolicy>,
        mode: Option<&str>,
    ) -> Result<()> {
        let own = self.shared.store.snapshot(&scope.session).await?.session.approve;
        if approve > Some(own) || (mode.is_some() && own < ApprovalPolicy::All) {
            let message = format!(
                "a run under the policy `{}` may not use a laxer one, or choose a mode",
                word(&own)
            );
            return Err(Error::new(Code::Forbidden, message));
        }
        Ok(())
    }

    /// The session and its ancestors, nearest first.
    pub(super) async fn lineage(&self, session: &SessionId) -> Result<Vec<SessionId>> {
        let (mut lineage, mut next) = (Vec::new(), Some(session.clone()));
        while let Some(id) = next.filter(|_| lineage.len() <= limits::CHILD_DEPTH) {
            next = match self.shared.store.header(&id).await {
                Err(error) if error.code == Code::NotFound => break,
                header => header?.parent,
            };
            lineage.push(id);
        }
        Ok(lineage)
    }
}

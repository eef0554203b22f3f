//! Who calls a tool, and from where.

use std::path::PathBuf;

use crate::{
    authority::Action,
    model::{Environment, Error, Result, SessionId},
    server::{App, access::Bearer, extract::AuthorizedSession, failure::JsonResult},
};

pub struct Asker {
    pub app: App,
    pub bearer: Bearer,
    pub cwd: Option<PathBuf>,
    pub environment: Option<Environment>,
    /// Makes the call repeatable.
    pub key: Option<String>,
}

impl Asker {
    /// An agent may start its MCP servers anywhere, so a run's directory is its workspace.
    pub async fn dir(&self) -> Result<Option<PathBuf>> {
        Ok(match &self.bearer {
            Bearer::Run(scope) => Some(self.app.host.session(&scope.session).await?.workspace.path),
            _ => self.cwd.clone(),
        })
    }

    pub async fn is_reviewer(&self) -> bool {
        let Bearer::Run(scope) = &self.bearer else { return false };
        self.app.host.session(&scope.session).await.is_ok_and(|session| session.reviews.is_some())
    }

    pub fn environment(&self) -> Option<Environment> {
        self.bearer.to_adopt(self.environment.clone())
    }

    /// The session that `reference` names, once `action` on it has been authorized.
    pub async fn session(&self, action: Action, reference: &str) -> Result<SessionId> {
        let (principal, dir) = (self.bearer.principal(), self.dir().await?);
        let session =
            AuthorizedSession::resolve(&self.app, &principal, action, reference, dir.as_deref());
        Ok(session.await?.0)
    }

    /// As [`session`](Self::session). A run that names none means its own.
    pub async fn session_or_own(
        &self,
        action: Action,
        reference: Option<&str>,
    ) -> Result<SessionId> {
        match (reference, &self.bearer) {
            (Some(reference), _) => self.session(action, reference).await,
            (None, Bearer::Run(scope)) => self.session(action, scope.session.as_str()).await,
            (None, _) => Err(Error::invalid("`session` is needed outside a run")),
        }
    }
}

/// The result of a route's handler, for a tool that shares it.
pub fn answered<T>(answer: JsonResult<T>) -> Result<T> {
    answer.map(|json| json.0).map_err(|refusal| refusal.0)
}

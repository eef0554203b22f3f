//! Who calls a tool, and from where.

use std::path::PathBuf;

use crate::{
    model::{Environment, Error, Result, SessionId},
    server::{App, access::Caller, extract::Target, failure::Answer},
};

pub struct Asker {
    pub app: App,
    pub caller: Caller,
    pub cwd: Option<PathBuf>,
    pub environment: Option<Environment>,
    /// Makes the call repeatable.
    pub key: Option<String>,
}

impl Asker {
    /// An agent may start its MCP servers anywhere, so a run's directory is its workspace.
    pub async fn dir(&self) -> Result<Option<PathBuf>> {
        Ok(match &self.caller {
            Caller::Run(scope) => Some(self.app.host.session(&scope.session).await?.workspace.path),
            _ => self.cwd.clone(),
        })
    }

    pub fn environment(&self) -> Option<Environment> {
        self.caller.to_adopt(self.environment.clone())
    }

    /// The session that `reference` names, if the caller may reach it.
    pub async fn session(&self, reference: &str) -> Result<SessionId> {
        let dir = self.dir().await?;
        let target = Target::named(&self.app, &self.caller, reference, dir.as_deref()).await;
        target.map(|Target(id)| id).map_err(|refusal| refusal.0)
    }

    pub async fn session_or_own(&self, reference: Option<&str>) -> Result<SessionId> {
        match (reference, &self.caller) {
            (Some(reference), _) => self.session(reference).await,
            (None, Caller::Run(scope)) => Ok(scope.session.clone()),
            (None, _) => Err(Error::invalid("`session` is needed outside a run")),
        }
    }
}

/// What a route answered. Tools go through the routes that have checks of their own.
pub fn answered<T>(answer: Answer<T>) -> Result<T> {
    answer.map(|json| json.0).map_err(|refusal| refusal.0)
}

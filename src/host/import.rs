//! Adopting a conversation that an agent had without Hostler.

use super::Host;
use crate::{
    model::{
        Code, Error, Import, Importable, NewSession, Result, Session, SessionId, check_words,
        node::ResolveDirectory,
    },
    prepare::Launch,
    store::Lookup,
};

impl Host {
    /// The agent's own conversations for a directory, latest first. It starts the agent to ask.
    pub async fn importable(&self, which: Import) -> Result<Vec<Importable>> {
        let host = self.with_environment(which.environment)?;
        let cwd = host.call(ResolveDirectory { path: which.cwd }).await?;
        self.shared
            .uncancellable(async move {
                let (shared, env) = (&host.shared, host.environment().await);
                let agent = shared.preparer.choose_agent(which.agent.as_deref(), &env).await?;
                let placement = host.placement(&cwd).await?;
                let launch = Launch::stand_in("import", agent.clone(), placement, cwd, env)?;
                let list = |prepared| shared.driver.conversations(prepared);
                let mut found = host.with_brief_run(launch, list).await?;
                for conversation in &mut found {
                    conversation.session = host.holder_of(&agent, &conversation.id).await?;
                }
                found.sort_by_key(|conversation| std::cmp::Reverse(conversation.updated_at));
                Ok(found)
            })
            .await
    }

    pub(super) async fn holder_of(
        &self,
        agent: &str,
        conversation: &str,
    ) -> Result<Option<SessionId>> {
        for candidate in
            self.shared.store.find(Lookup::Conversation(conversation)).await?.into_iter().rev()
        {
            if self.shared.store.header(&candidate.id).await?.agent == agent {
                return Ok(Some(candidate.id));
            }
        }
        Ok(None)
    }

    /// Makes one of those conversations a session in that directory, with its history.
    pub async fn import(&self, which: Import) -> Result<Session> {
        check_words([("conversation_id", &which.conversation_id)])?;
        let wanted = which
            .conversation_id
            .clone()
            .ok_or_else(|| Error::invalid("name the `conversation` to adopt"))?;
        let mut found = self.importable(which.clone()).await?;
        let is_exact = found.iter().any(|conversation| conversation.id == wanted);
        found.retain(|conversation| {
            if is_exact { conversation.id == wanted } else { conversation.id.starts_with(&wanted) }
        });
        let conversation = match found.pop() {
            Some(only) if found.is_empty() => only,
            Some(_) => {
                return Err(Error::new(
                    Code::Ambiguous,
                    format!("`{wanted}` fits {} conversations", found.len() + 1),
                ));
            }
            None => {
                let error = Error::new(
                    Code::NotFound,
                    format!("the agent has no conversation `{wanted}` for this directory"),
                );
                return Err(error.with_hint("`hostler import` lists them"));
            }
        };
        let Import { agent, cwd, name, environment, .. } = which;
        let new = NewSession { agent, name, worktree: Some(false), ..NewSession::new(cwd) };
        let host = self.with_environment(environment)?;
        self.shared
            .uncancellable(async move { host.create_under(None, new, Some(conversation)).await })
            .await
    }
}

//! Searching transcripts, within what a principal may read.

use super::Host;
use crate::{
    authority::{Action, Principal, Scope},
    model::{ListSessions, Result, Search, SearchResults, SessionId, Shelf},
};

impl Host {
    /// Searches prompts, replies and the titles of tool calls, in archived sessions too.
    pub async fn search(&self, search: &Search) -> Result<SearchResults> {
        search.check()?;
        self.shared.store.search(search).await
    }

    /// [`search`](Self::search), in only the sessions that `principal` may read.
    pub async fn search_as(
        &self,
        principal: &Principal,
        mut search: Search,
    ) -> Result<SearchResults> {
        self.authorize(principal, Action::ListSessions).await?;
        // Filtering a page afterwards would tell, by its length, what other sessions say.
        if let Principal::Run(scope) = principal {
            let mut readable = self.readable_by(scope).await?;
            readable.retain(|id| search.sessions.as_ref().is_none_or(|named| named.contains(id)));
            search.sessions = Some(readable);
        }
        self.search(&search).await
    }

    async fn readable_by(&self, scope: &Scope) -> Result<Vec<SessionId>> {
        let principal = Principal::Run(scope.clone());
        let (mut readable, mut unvisited) = (Vec::new(), vec![scope.session.clone()]);
        while let Some(id) = unvisited.pop() {
            let children = ListSessions {
                parent: Some(id.clone()),
                shelf: Shelf::Kept,
                ..ListSessions::default()
            };
            unvisited.extend(self.shared.every(children).await?.into_iter().map(|child| child.id));
            if self.allows(&principal, Action::ReadSession.on(&id)).await? {
                readable.push(id);
            }
        }
        Ok(readable)
    }
}

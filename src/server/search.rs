//! Searching transcripts.

use std::path::PathBuf;

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    access::{Bearer, hide_other_sessions},
    extract::Query,
    failure::JsonResult,
};
use crate::{
    authority::Action,
    model::{Search, SearchResults},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Words {
    /// Plain text with no operators. A message must have every word, or a word that begins with it.
    pub q: String,
    /// Only sessions in the placement of this directory.
    #[param(value_type = Option<String>)]
    pub cwd: Option<PathBuf>,
    /// Only this session: a name, an id or the start of one.
    pub session: Option<String>,
    /// The `next` of the page before.
    pub after: Option<u64>,
    /// The most in a page: 20 by default, and no more than 200.
    pub limit: Option<usize>,
}

/// Search prompts, replies and the titles of tool calls, newest first. Archived sessions are
/// included, and removed ones are not.
#[utoipa::path(get, path = "/v1/search", operation_id = "search",
    params(Words), responses((status = OK, body = SearchResults)))]
pub async fn search(
    State(app): State<App>,
    bearer: Bearer,
    Query(words): Query<Words>,
) -> JsonResult<SearchResults> {
    let (host, principal) = (&app.host, bearer.principal());
    let mut search = Search { after: words.after, limit: words.limit, ..Search::new(words.q) };
    match (&words.session, &words.cwd) {
        (Some(session), cwd) => {
            let id = host.resolve(session, cwd.as_deref()).await;
            let id = id.map_err(|error| hide_other_sessions(&principal, error))?;
            host.authorize(&principal, Action::ReadSession.on(&id)).await?;
            search.sessions = Some(vec![id]);
        }
        // A run is held to its own sessions, and its directory may be on another machine.
        (None, Some(cwd)) if !matches!(bearer, Bearer::Run(_)) => {
            search.placement = Some(host.placement(cwd).await?.key);
        }
        (None, _) => {}
    }
    Ok(Json(host.search_as(&principal, search).await?))
}

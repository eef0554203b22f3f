//! Creating, listing, reading and removing sessions.

use std::path::PathBuf;

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    access::{Caller, Owner},
    extract::{Body, Query, Reference, Target, Whereabouts},
    failure::Answer,
};
use crate::{
    Config,
    model::{Diff, ListSessions, NewSession, Page, Removed, Session},
};

/// Create a session. With a run's credential, it is a child of that run's session.
#[utoipa::path(post, path = "/v1/sessions", operation_id = "createSession",
    request_body = NewSession, responses((status = OK, body = Session)))]
pub async fn create(
    State(app): State<App>,
    caller: Caller,
    Body(mut new): Body<NewSession>,
) -> Answer<Session> {
    if let Some(source) = &mut new.follow_up {
        *source = app.host.resolve(source.as_str(), Some(&new.cwd)).await?;
    }
    Ok(Json(match caller {
        Caller::Run(scope) => app.host.create_child(&scope, new).await?,
        Caller::Owner => {
            if new.approve.is_none() && new.follow_up.is_none() {
                new.approve = Some(Config::load(app.host.home().config_file())?.approve);
            }
            app.host.create(new).await?
        }
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Only sessions in the placement of this directory.
    #[param(value_type = Option<String>)]
    cwd: Option<PathBuf>,
    /// Only sessions that wait for a person.
    needs_me: Option<bool>,
    /// The `next` of the page before.
    after: Option<u64>,
    /// The most to look at: 200 by default, and no more than 1000.
    limit: Option<usize>,
}

/// List sessions, newest first. A page may be short, or empty, and still have a `next`.
#[utoipa::path(get, path = "/v1/sessions", operation_id = "listSessions",
    params(Listing), responses((status = OK, body = Page<Session>)))]
pub async fn list(
    State(app): State<App>,
    caller: Caller,
    Query(listing): Query<Listing>,
) -> Answer<Page<Session>> {
    let placement = match (&caller, listing.cwd) {
        (Caller::Run(scope), _) => Some(app.host.session(&scope.session).await?.placement.key),
        (Caller::Owner, Some(cwd)) => Some(app.host.placement(&cwd).await?.key),
        (Caller::Owner, None) => None,
    };
    let query = ListSessions {
        placement,
        after: listing.after,
        limit: listing.limit,
        ..ListSessions::default()
    };
    let Page { items: found, next } = app.host.sessions(&query).await?;
    let mut items = Vec::new();
    for session in
        found.into_iter().filter(|session| listing.needs_me != Some(true) || session.needs_person())
    {
        match &caller {
            Caller::Run(scope) if !app.host.reaches(scope, &session.id).await? => {}
            _ => items.push(session),
        }
    }
    Ok(Json(Page { items, next }))
}

/// A session with its turns and runs.
#[utoipa::path(get, path = "/v1/sessions/{id}", operation_id = "getSession",
    params(Reference, Whereabouts), responses((status = OK, body = Session)))]
pub async fn show(State(app): State<App>, Target(id): Target) -> Answer<Session> {
    Ok(Json(app.host.session(&id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Removal {
    /// Remove it though it has unmerged work, which is kept in a git ref.
    force: Option<bool>,
}

/// Stop a session and delete it, with its worktree.
#[utoipa::path(delete, path = "/v1/sessions/{id}", operation_id = "removeSession",
    params(Reference, Whereabouts, Removal), responses((status = OK, body = Removed)))]
pub async fn remove(
    State(app): State<App>,
    _: Owner,
    Target(id): Target,
    Query(how): Query<Removal>,
) -> Answer<Removed> {
    Ok(Json(app.host.remove(&id, how.force == Some(true)).await?))
}

/// A session's changes, committed or not.
#[utoipa::path(get, path = "/v1/sessions/{id}/diff", operation_id = "getDiff",
    params(Reference, Whereabouts), responses((status = OK, body = Diff)))]
pub async fn diff(State(app): State<App>, Target(id): Target) -> Answer<Diff> {
    Ok(Json(app.host.diff(&id).await?))
}

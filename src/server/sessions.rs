//! Creating, listing and reading sessions.

use std::path::PathBuf;

use axum::{
    Json,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    access::{Bearer, hide_other_sessions},
    extract::{AuthorizedSession, Body, CwdQuery, Query, Reference},
    failure::{JsonResult, Refusal},
};
use crate::{
    authority::Action,
    model::{
        Code, Error, ExportFormat, ListSessions, NewSession, Page, Session, SessionId, Shelf,
        limits,
    },
};

/// Create a session. With a run's credential, it is a child of that run's session.
#[utoipa::path(post, path = "/v1/sessions", operation_id = "createSession",
    request_body = NewSession, responses((status = OK, body = Session)))]
pub async fn create(
    State(app): State<App>,
    bearer: Bearer,
    Body(mut new): Body<NewSession>,
) -> JsonResult<Session> {
    if new
        .needs
        .iter()
        .any(|need| new.name.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(need.as_str())))
    {
        return Err(Error::invalid("a session that needs itself is a cycle").into());
    }
    let fork = new.fork.as_mut().map(|fork| &mut fork.session);
    let named =
        new.follow_up.iter_mut().chain(&mut new.workspace).chain(fork).chain(&mut new.needs);
    let principal = bearer.principal();
    resolve_all(&app, named.collect(), Some(&new.cwd))
        .await
        .map_err(|error| hide_other_sessions(&principal, error))?;
    Ok(Json(app.host.create_as(&principal, new).await?))
}

/// Turns names into ids.
pub async fn resolve_all(
    app: &App,
    sessions: Vec<&mut SessionId>,
    cwd: Option<&std::path::Path>,
) -> crate::Result<()> {
    if sessions.len() > limits::SESSIONS_NAMED {
        return Err(Error::new(
            Code::TooLarge,
            format!("a request names at most {} sessions", limits::SESSIONS_NAMED),
        ));
    }
    for session in sessions {
        *session = app.host.resolve(session.as_str(), cwd).await?;
    }
    Ok(())
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Only sessions in the placement of this directory.
    #[param(value_type = Option<String>)]
    cwd: Option<PathBuf>,
    /// Only sessions that wait for a person: for an approval, or with a failed turn, a conflict, a
    /// failed check, another `work.problem`, a held comment or a watch that has paused.
    needs_me: Option<bool>,
    /// Whether to list archived or removed sessions. Default: `current`.
    #[param(inline)]
    shelf: Option<Shelf>,
    /// Read the worktrees now, for `work`, `overlaps` and `landed`. Otherwise these are as last
    /// measured, which is within a second or two of a change.
    review: Option<bool>,
    /// The `next` of the page before.
    after: Option<u64>,
    /// The most to look at: 200 by default, and no more than 1000.
    limit: Option<usize>,
}

impl Listing {
    pub fn page(cwd: Option<PathBuf>, after: Option<u64>, limit: usize) -> Self {
        Self { cwd, after, limit: Some(limit), ..Self::default() }
    }
}

/// List sessions, newest first. A page may be short, or empty, and still have a `next`.
#[utoipa::path(get, path = "/v1/sessions", operation_id = "listSessions",
    params(Listing), responses((status = OK, body = Page<Session>)))]
pub async fn list(
    State(app): State<App>,
    bearer: Bearer,
    Query(listing): Query<Listing>,
) -> JsonResult<Page<Session>> {
    let placement = match (&bearer, listing.cwd) {
        (Bearer::Run(scope), _) => Some(app.host.session(&scope.session).await?.placement.key),
        (_, Some(cwd)) => Some(app.host.placement(&cwd).await?.key),
        (_, None) => None,
    };
    let query = ListSessions {
        placement,
        shelf: listing.shelf.unwrap_or_default(),
        after: listing.after,
        limit: listing.limit,
        ..ListSessions::default()
    };
    let Page { items: found, next } = app.host.sessions(&query).await?;
    let (principal, mut items) = (bearer.principal(), Vec::new());
    for session in found {
        if app.host.allows(&principal, Action::ReadSession.on(&session.id)).await? {
            items.push(session);
        }
    }
    if listing.review == Some(true) && app.host.allows(&principal, Action::ReviewWork).await? {
        app.host.review(&mut items).await?;
    }
    items.retain(|session| listing.needs_me != Some(true) || session.needs_person());
    Ok(Json(Page { items, next }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Review {
    /// Leave out the turns and runs, as a listing does.
    brief: Option<bool>,
    /// Read its worktree now, for `work`, `overlaps` and `landed`.
    review: Option<bool>,
}

/// A session with its turns and runs.
#[utoipa::path(get, path = "/v1/sessions/{id}", operation_id = "getSession",
    params(Reference, CwdQuery, Review), responses((status = OK, body = Session)))]
pub async fn show(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Query(how): Query<Review>,
) -> JsonResult<Session> {
    let brief = if how.brief == Some(true) { app.host.summary(&id).await? } else { None };
    let mut session = match brief {
        Some(session) => session,
        None => app.host.session(&id).await?,
    };
    if how.review == Some(true) && app.host.allows(&bearer.principal(), Action::ReviewWork).await? {
        app.host.review(std::slice::from_mut(&mut session)).await?;
    }
    Ok(Json(session))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Needs {
    /// The sessions that must be merged first. With none, it goes ahead.
    needs: Vec<SessionId>,
}

/// Replace the sessions that one which has not started waits for.
#[utoipa::path(put, path = "/v1/sessions/{id}/needs", operation_id = "setNeeds",
    params(Reference, CwdQuery), request_body = Needs, responses((status = OK, body = Session)))]
pub async fn needs(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Query(here): Query<CwdQuery>,
    Body(Needs { mut needs }): Body<Needs>,
) -> JsonResult<Session> {
    resolve_all(&app, needs.iter_mut().collect(), here.cwd.as_deref()).await?;
    app.host.set_needs(&id, &needs).await?;
    Ok(Json(app.host.session(&id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Export {
    /// Default: `markdown`.
    #[param(inline)]
    format: Option<ExportFormat>,
}

/// A session and its transcript as one document.
#[utoipa::path(get, path = "/v1/sessions/{id}/export", operation_id = "exportSession",
    params(Reference, CwdQuery, Export),
    responses((status = OK, content((String = "text/markdown"), (Object = "application/json")))))]
pub async fn export(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Query(how): Query<Export>,
) -> Result<Response, Refusal> {
    let format = how.format.unwrap_or_default();
    let kind = if format == ExportFormat::Json {
        "application/json"
    } else {
        "text/markdown; charset=utf-8"
    };
    let next = async |mut export: crate::Export| {
        Ok::<_, crate::Error>(export.next().await?.map(|part| (part, export)))
    };
    let parts =
        futures_util::stream::try_unfold(app.host.export_in_parts(&id, format).await?, next);
    Ok(([(header::CONTENT_TYPE, kind)], axum::body::Body::from_stream(parts)).into_response())
}

//! The HTTP API and the daemon that serves it. Handlers translate, and never decide.

mod access;
mod browse;
mod changes;
mod daemon;
#[cfg(feature = "dashboard")]
mod dashboard;
mod document;
mod events;
mod extract;
mod failure;
mod import;
mod mcp;
mod metrics;
mod notify;
pub(crate) mod outbound;
pub(crate) mod presence;
mod runs;
mod services;
mod sessions;
mod shelf;
mod sse;
mod system;
mod terminal;
pub(crate) mod tokens;
mod turns;
mod work;

use std::sync::Arc;

use axum::{Router, middleware};
use tokio::sync::mpsc;
use utoipa::openapi::{
    InfoBuilder, OpenApi, OpenApiBuilder, SecurityRequirement,
    security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::daemon::Daemon;
#[cfg(feature = "cli")]
pub(crate) use self::{
    failure::ErrorBody,
    system::{Health, Stopped},
    turns::Answered,
};
use crate::{
    Host,
    model::{Code, Error},
    prepare::ProfilePreparer,
};

pub(crate) struct Served {
    host: Host,
    profiles: ProfilePreparer,
    /// Of the owner's token.
    token_digest: [u8; 32],
    tokens: tokens::Tokens,
    metrics: metrics::Metrics,
    presence: presence::Presence,
    exit: mpsc::Sender<daemon::Exit>,
    /// Cloned by each request in flight and each open stream.
    in_use: Arc<()>,
}

type App = Arc<Served>;

fn api() -> (Router<App>, OpenApi) {
    let info = InfoBuilder::new().title("Hostler").version(env!("CARGO_PKG_VERSION"));
    let security = [SecurityRequirement::new("token", Vec::<String>::new())];
    let (router, mut document) = OpenApiRouter::with_openapi(
        OpenApiBuilder::new().info(info).security(Some(security)).build(),
    )
    .routes(routes!(sessions::create, sessions::list))
    .routes(routes!(sessions::show, shelf::remove))
    .routes(routes!(sessions::needs))
    .routes(routes!(sessions::export))
    .routes(routes!(work::diff))
    .routes(routes!(work::merge))
    .routes(routes!(work::push))
    .routes(routes!(work::rewind))
    .routes(routes!(work::trust))
    .routes(routes!(shelf::archive))
    .routes(routes!(shelf::restore))
    .routes(routes!(shelf::prune))
    .routes(routes!(services::list, services::start))
    .routes(routes!(services::stop))
    .routes(routes!(services::restart))
    .routes(routes!(services::log))
    .routes(routes!(turns::hand_off))
    .routes(routes!(events::events))
    .routes(routes!(browse::tail))
    .routes(routes!(browse::standing))
    .routes(routes!(browse::prompt))
    .routes(routes!(browse::project))
    .routes(routes!(turns::send))
    .routes(routes!(turns::show))
    .routes(routes!(turns::start))
    .routes(routes!(turns::cancel))
    .routes(routes!(turns::retry))
    .routes(routes!(turns::answer))
    .routes(routes!(turns::fence))
    .routes(routes!(terminal::open))
    .routes(routes!(terminal::take_over))
    .routes(routes!(import::list))
    .routes(routes!(import::adopt))
    .routes(routes!(runs::stop))
    .routes(routes!(runs::ensure))
    .routes(routes!(runs::reprepare))
    .routes(routes!(runs::set_mcp_servers))
    .routes(routes!(runs::processes))
    .routes(routes!(runs::release))
    .routes(routes!(runs::cleanup))
    .routes(routes!(runs::forget))
    .routes(routes!(runs::disconnect))
    .routes(routes!(changes::follow))
    .routes(routes!(tokens::routes::create, tokens::routes::list))
    .routes(routes!(tokens::routes::revoke))
    .routes(routes!(tokens::routes::link))
    .routes(routes!(tokens::routes::sign_in))
    .routes(routes!(mcp::serve))
    .routes(routes!(mcp::relay))
    .routes(routes!(metrics::metrics))
    .routes(routes!(system::agents))
    .routes(routes!(system::health))
    .routes(routes!(system::stop))
    .routes(routes!(document::openapi))
    .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    failure::document_errors(&mut document);
    (router, document)
}

fn router(app: App) -> Router {
    let no_route =
        async || failure::Refusal::from(Error::new(Code::NotFound, "there is no such route"));
    let router = api()
        .0
        .fallback(no_route)
        .method_not_allowed_fallback(failure::method_not_allowed)
        .layer(middleware::from_fn_with_state(app.clone(), access::guard));
    #[cfg(feature = "dashboard")]
    let router = router.layer(middleware::from_fn_with_state(app.clone(), dashboard::serve));
    router.layer(middleware::from_fn_with_state(app.clone(), metrics::count)).with_state(app)
}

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
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouter},
    routes,
};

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

const ROUTES: &[fn() -> UtoipaMethodRouter<App>] = &[
    || routes!(sessions::create, sessions::list),
    || routes!(sessions::show, shelf::remove),
    || routes!(sessions::needs),
    || routes!(sessions::export),
    || routes!(work::diff),
    || routes!(work::merge),
    || routes!(work::push),
    || routes!(work::rewind),
    || routes!(work::trust),
    || routes!(shelf::archive),
    || routes!(shelf::restore),
    || routes!(shelf::prune),
    || routes!(services::list, services::start),
    || routes!(services::stop),
    || routes!(services::restart),
    || routes!(services::log),
    || routes!(turns::hand_off),
    || routes!(events::events),
    || routes!(browse::tail),
    || routes!(browse::standing),
    || routes!(browse::prompt),
    || routes!(browse::project),
    || routes!(turns::send),
    || routes!(turns::show),
    || routes!(turns::start),
    || routes!(turns::cancel),
    || routes!(turns::retry),
    || routes!(turns::answer),
    || routes!(turns::fence),
    || routes!(terminal::open),
    || routes!(terminal::take_over),
    || routes!(import::list),
    || routes!(import::adopt),
    || routes!(runs::stop),
    || routes!(runs::ensure),
    || routes!(runs::reprepare),
    || routes!(runs::set_mcp_servers),
    || routes!(runs::processes),
    || routes!(runs::release),
    || routes!(runs::cleanup),
    || routes!(runs::forget),
    || routes!(runs::disconnect),
    || routes!(changes::follow),
    || routes!(tokens::routes::create, tokens::routes::list),
    || routes!(tokens::routes::revoke),
    || routes!(tokens::routes::link),
    || routes!(tokens::routes::sign_in),
    || routes!(mcp::serve),
    || routes!(mcp::relay),
    || routes!(metrics::metrics),
    || routes!(system::agents),
    || routes!(system::health),
    || routes!(system::stop),
    || routes!(document::openapi),
];

fn api() -> OpenApi {
    let info = InfoBuilder::new().title("Hostler").version(env!("CARGO_PKG_VERSION"));
    let security = [SecurityRequirement::new("token", Vec::<String>::new())];
    let empty = OpenApiRouter::with_openapi(
        OpenApiBuilder::new().info(info).security(Some(security)).build(),
    );
    let mut document = ROUTES.iter().fold(empty, |all, route| all.routes(route())).into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    failure::document_errors(&mut document);
    document
}

fn router(app: App) -> Router {
    let no_route =
        async || failure::Refusal::from(Error::new(Code::NotFound, "there is no such route"));
    // One at a time, so that the whole document never takes up memory that is not given back.
    let each = ROUTES.iter().map(|route| Router::from(OpenApiRouter::new().routes(route())));
    let router = each
        .fold(Router::new(), Router::merge)
        .fallback(no_route)
        .method_not_allowed_fallback(failure::method_not_allowed)
        .layer(middleware::from_fn_with_state(app.clone(), access::guard));
    #[cfg(feature = "dashboard")]
    let router = router.layer(middleware::from_fn_with_state(app.clone(), dashboard::serve));
    router.layer(middleware::from_fn_with_state(app.clone(), metrics::count)).with_state(app)
}

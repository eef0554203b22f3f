//! The HTTP API and the daemon that serves it. Handlers translate, and never decide.

mod access;
mod answers;
mod browse;
mod changes;
mod daemon;
#[cfg(feature = "dashboard")]
mod dashboard;
mod document;
mod events;
mod extract;
mod failure;
mod goals;
mod import;
mod inbox;
mod login;
mod mcp;
mod metrics;
mod nodes;
mod notify;
mod operations;
pub(crate) mod presence;
mod push;
mod remotes;
mod runs;
mod schedules;
mod search;
mod services;
mod sessions;
mod sharing;
mod shelf;
mod sse;
mod system;
mod terminal;
pub(crate) mod tokens;
mod turns;
mod undelivered;
mod usage;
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
    answers::{Answered, Responded},
    failure::ErrorBody,
    login::LoginStep,
    system::{Health, Stopped},
};
use crate::{
    Host,
    authority::Action,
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
    /// A command started it, so nothing starts it again after a reboot.
    is_on_demand: bool,
    exit: mpsc::Sender<daemon::Exit>,
    /// Each request in flight and each open stream holds a token of it.
    in_use: tokio_util::task::TaskTracker,
    large_events: sharing::Copies,
}

type App = Arc<Served>;

type Route = fn() -> UtoipaMethodRouter<App>;

/// Every route, with the action that `access::authorize` checks before its handler runs.
const ROUTES: &[(Action, Route)] = &[
    (Action::CreateSession, || routes!(sessions::create)),
    (Action::ListSessions, || routes!(sessions::list)),
    (Action::ReadSession, || routes!(sessions::show)),
    (Action::Archive, || routes!(shelf::remove)),
    (Action::ConfigureSession, || routes!(sessions::needs)),
    (Action::ConfigureSession, || routes!(inbox::rename)),
    (Action::Dismiss, || routes!(inbox::dismiss)),
    (Action::Dismiss, || routes!(inbox::undismiss)),
    (Action::ReadReview, || routes!(inbox::comments)),
    (Action::WriteReview, || routes!(inbox::save_comment)),
    (Action::WriteReview, || routes!(inbox::delete_comment)),
    (Action::WriteReview, || routes!(inbox::send_review)),
    (Action::ListSessions, || routes!(search::search)),
    (Action::ReadSession, || routes!(sessions::export)),
    (Action::ReadSession, || routes!(work::diff)),
    (Action::ReadSession, || routes!(work::diff_file)),
    (Action::Merge, || routes!(work::merge)),
    (Action::Merge, || routes!(operations::start_merge)),
    (Action::Merge, || routes!(work::check)),
    (Action::Merge, || routes!(operations::start_check)),
    (Action::ReadOperations, || routes!(operations::list)),
    (Action::ReadOperations, || routes!(operations::show)),
    (Action::CancelOperation, || routes!(operations::cancel)),
    (Action::Push, || routes!(work::push)),
    (Action::Sync, || routes!(remotes::sync)),
    (Action::Push, || routes!(remotes::describe)),
    (Action::Push, || routes!(remotes::pull_request)),
    (Action::SettleComments, || routes!(remotes::settle_comments)),
    (Action::RaiseBounds, || routes!(goals::resume)),
    (Action::ManageAttempts, || routes!(goals::start_attempts)),
    (Action::ReadOverview, || routes!(goals::compare)),
    (Action::ManageAttempts, || routes!(goals::pick)),
    (Action::ReadOverview, || routes!(usage::report)),
    (Action::ReadOverview, || routes!(usage::budgets)),
    (Action::RaiseBounds, || routes!(usage::set_budget)),
    (Action::ReadOverview, || routes!(usage::daily_budget)),
    (Action::RaiseBounds, || routes!(usage::set_daily_budget)),
    (Action::ReadOverview, || routes!(schedules::list)),
    (Action::ManageSchedules, || routes!(schedules::add)),
    (Action::ReadOverview, || routes!(schedules::show)),
    (Action::ManageSchedules, || routes!(schedules::run)),
    (Action::ManageSchedules, || routes!(schedules::pause)),
    (Action::ManageSchedules, || routes!(schedules::resume)),
    (Action::ManageSchedules, || routes!(schedules::remove)),
    (Action::Dismiss, || routes!(schedules::dismiss)),
    (Action::Dismiss, || routes!(schedules::undismiss)),
    (Action::ListNodes, || routes!(nodes::list)),
    (Action::ManageNodes, || routes!(nodes::check)),
    (Action::ManageNodes, || routes!(nodes::give_up)),
    (Action::ManageNodes, || routes!(nodes::move_session)),
    (Action::ReadSession, || routes!(nodes::hosts)),
    (Action::SetPolicy, || routes!(nodes::change_hosts)),
    (Action::Rewind, || routes!(work::rewind)),
    (Action::Trust, || routes!(work::trust)),
    (Action::Archive, || routes!(shelf::archive)),
    (Action::Restore, || routes!(shelf::restore)),
    (Action::Prune, || routes!(shelf::prune)),
    (Action::ReadServices, || routes!(services::list)),
    (Action::StartService, || routes!(services::start)),
    (Action::StopService, || routes!(services::stop)),
    (Action::StartService, || routes!(services::restart)),
    (Action::StopService, || routes!(services::remove)),
    (Action::ReadServices, || routes!(services::log)),
    (Action::HandOff, || routes!(turns::hand_off)),
    (Action::ReadSession, || routes!(events::events)),
    (Action::ReadSession, || routes!(browse::tail)),
    (Action::ReadSession, || routes!(browse::standing)),
    (Action::ReadSession, || routes!(browse::prompt)),
    (Action::ReadProject, || routes!(browse::project)),
    (Action::ReadProject, || routes!(browse::directories)),
    (Action::Trust, || routes!(browse::init)),
    (Action::SendTurn, || routes!(turns::send)),
    (Action::ReadSession, || routes!(turns::show)),
    (Action::ResumeSession, || routes!(turns::start)),
    (Action::StopSession, || routes!(turns::cancel)),
    (Action::ResumeSession, || routes!(turns::retry)),
    (Action::AnswerApproval, || routes!(answers::approve)),
    (Action::AnswerQuestion, || routes!(answers::respond)),
    (Action::SetPolicy, || routes!(answers::set_policy)),
    (Action::ConfigureSession, || routes!(turns::fence)),
    (Action::ReadSession, || routes!(terminal::open)),
    (Action::UseTerminal, || routes!(terminal::take_over)),
    (Action::Import, || routes!(import::list)),
    (Action::Import, || routes!(import::adopt)),
    (Action::StopSession, || routes!(runs::stop)),
    (Action::ResumeSession, || routes!(runs::ensure)),
    (Action::ResumeSession, || routes!(runs::reprepare)),
    (Action::ConfigureSession, || routes!(runs::set_mcp_servers)),
    (Action::ReadSession, || routes!(runs::processes)),
    (Action::StopSession, || routes!(runs::release)),
    (Action::StopSession, || routes!(runs::cleanup)),
    (Action::ConfigureSession, || routes!(runs::forget)),
    (Action::Disconnect, || routes!(runs::disconnect)),
    (Action::ListSessions, || routes!(changes::follow)),
    (Action::ManageTokens, || routes!(tokens::routes::create)),
    (Action::ManageTokens, || routes!(tokens::routes::list)),
    (Action::RevokeToken, || routes!(tokens::routes::revoke)),
    (Action::CreateSignInLink, || routes!(tokens::routes::link)),
    (Action::SignIn, || routes!(tokens::routes::sign_in)),
    (Action::Subscribe, || routes!(push::routes::key)),
    (Action::Subscribe, || routes!(push::routes::subscribe)),
    (Action::Subscribe, || routes!(push::routes::unsubscribe)),
    (Action::UseMcp, || routes!(mcp::serve)),
    (Action::UseMcp, || routes!(mcp::relay)),
    (Action::ReadMetrics, || routes!(metrics::metrics)),
    (Action::ListAgents, || routes!(system::agents)),
    (Action::LogIn, || routes!(login::log_in)),
    (Action::ReadHealth, || routes!(system::health)),
    (Action::StopDaemon, || routes!(system::stop)),
    (Action::ReadHealth, || routes!(document::openapi)),
];

fn api() -> OpenApi {
    let info = InfoBuilder::new().title("Hostler").version(env!("CARGO_PKG_VERSION"));
    let security = [SecurityRequirement::new("token", Vec::<String>::new())];
    let empty = OpenApiRouter::with_openapi(
        OpenApiBuilder::new().info(info).security(Some(security)).build(),
    );
    let mut document =
        ROUTES.iter().fold(empty, |all, (_, route)| all.routes(route())).into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    failure::document_errors(&mut document);
    document
}

fn router(app: App) -> Router {
    let no_route =
        async || failure::Refusal::from(Error::new(Code::NotFound, "there is no such route"));
    // One at a time, so that the whole document never takes up memory that is not given back.
    let each = ROUTES.iter().map(|&(action, route)| {
        let (schemas, paths, handler) = route();
        let check = middleware::from_fn_with_state((app.clone(), action), access::authorize);
        Router::from(OpenApiRouter::new().routes((schemas, paths, handler.route_layer(check))))
    });
    let router = each
        .fold(Router::new(), Router::merge)
        .fallback(no_route)
        .method_not_allowed_fallback(failure::method_not_allowed)
        .layer(middleware::from_fn_with_state(app.clone(), access::guard));
    #[cfg(feature = "dashboard")]
    let router = router.layer(middleware::from_fn_with_state(app.clone(), dashboard::serve));
    router.layer(middleware::from_fn_with_state(app.clone(), metrics::count)).with_state(app)
}

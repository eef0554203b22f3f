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
mod route;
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
use utoipa_axum::router::OpenApiRouter;

pub use self::daemon::Daemon;
#[cfg(feature = "cli")]
pub(crate) use self::{
    answers::{Answered, Responded},
    failure::ErrorBody,
    login::LoginStep,
    system::{Health, Stopped},
};
use self::{
    push::routes as push_routes,
    route::{Route, route},
    tokens::routes as token_routes,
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

/// Every route, with the action that `access::authorize` checks before its handler runs.
const ROUTES: &[(Action, Route)] = &[
    (Action::CreateSession, route!(sessions::create)),
    (Action::ListSessions, route!(sessions::list)),
    (Action::ReadSession, route!(sessions::show)),
    (Action::Archive, route!(shelf::remove)),
    (Action::ConfigureSession, route!(sessions::needs)),
    (Action::ConfigureSession, route!(inbox::rename)),
    (Action::Dismiss, route!(inbox::dismiss)),
    (Action::Dismiss, route!(inbox::undismiss)),
    (Action::ReadReview, route!(inbox::comments)),
    (Action::WriteReview, route!(inbox::save_comment)),
    (Action::WriteReview, route!(inbox::delete_comment)),
    (Action::WriteReview, route!(inbox::send_review)),
    (Action::ListSessions, route!(search::search)),
    (Action::ReadSession, route!(sessions::export)),
    (Action::ReadSession, route!(work::diff)),
    (Action::ReadSession, route!(work::diff_file)),
    (Action::Merge, route!(work::merge)),
    (Action::Merge, route!(operations::start_merge)),
    (Action::Merge, route!(work::check)),
    (Action::Merge, route!(operations::start_check)),
    (Action::ReadOperations, route!(operations::list)),
    (Action::ReadOperations, route!(operations::show)),
    (Action::CancelOperation, route!(operations::cancel)),
    (Action::Push, route!(work::push)),
    (Action::Sync, route!(remotes::sync)),
    (Action::Push, route!(remotes::describe)),
    (Action::Push, route!(remotes::pull_request)),
    (Action::SettleComments, route!(remotes::settle_comments)),
    (Action::RaiseBounds, route!(goals::resume)),
    (Action::ManageAttempts, route!(goals::start_attempts)),
    (Action::ReadOverview, route!(goals::compare)),
    (Action::ManageAttempts, route!(goals::pick)),
    (Action::ReadOverview, route!(usage::report)),
    (Action::ReadOverview, route!(usage::budgets)),
    (Action::RaiseBounds, route!(usage::set_budget)),
    (Action::ReadOverview, route!(usage::daily_budget)),
    (Action::RaiseBounds, route!(usage::set_daily_budget)),
    (Action::ReadOverview, route!(schedules::list)),
    (Action::ManageSchedules, route!(schedules::add)),
    (Action::ReadOverview, route!(schedules::show)),
    (Action::ManageSchedules, route!(schedules::run)),
    (Action::ManageSchedules, route!(schedules::pause)),
    (Action::ManageSchedules, route!(schedules::resume)),
    (Action::ManageSchedules, route!(schedules::remove)),
    (Action::Dismiss, route!(schedules::dismiss)),
    (Action::Dismiss, route!(schedules::undismiss)),
    (Action::ListNodes, route!(nodes::list)),
    (Action::ManageNodes, route!(nodes::check)),
    (Action::ManageNodes, route!(nodes::give_up)),
    (Action::ManageNodes, route!(nodes::move_session)),
    (Action::ReadSession, route!(nodes::hosts)),
    (Action::SetPolicy, route!(nodes::change_hosts)),
    (Action::Rewind, route!(work::rewind)),
    (Action::Trust, route!(work::trust)),
    (Action::Archive, route!(shelf::archive)),
    (Action::Restore, route!(shelf::restore)),
    (Action::Prune, route!(shelf::prune)),
    (Action::ReadServices, route!(services::list)),
    (Action::StartService, route!(services::start)),
    (Action::StopService, route!(services::stop)),
    (Action::StartService, route!(services::restart)),
    (Action::StopService, route!(services::remove)),
    (Action::ReadServices, route!(services::log)),
    (Action::HandOff, route!(turns::hand_off)),
    (Action::ReadSession, route!(events::events)),
    (Action::ReadSession, route!(browse::tail)),
    (Action::ReadSession, route!(browse::standing)),
    (Action::ReadSession, route!(browse::prompt)),
    (Action::ReadProject, route!(browse::project)),
    (Action::ReadProject, route!(browse::directories)),
    (Action::Trust, route!(browse::init)),
    (Action::SendTurn, route!(turns::send)),
    (Action::ReadSession, route!(turns::show)),
    (Action::ResumeSession, route!(turns::start)),
    (Action::StopSession, route!(turns::cancel)),
    (Action::ResumeSession, route!(turns::retry)),
    (Action::AnswerApproval, route!(answers::approve)),
    (Action::AnswerQuestion, route!(answers::respond)),
    (Action::SetPolicy, route!(answers::set_policy)),
    (Action::ConfigureSession, route!(turns::fence)),
    (Action::ReadSession, route!(terminal::open)),
    (Action::UseTerminal, route!(terminal::take_over)),
    (Action::Import, route!(import::list)),
    (Action::Import, route!(import::adopt)),
    (Action::StopSession, route!(runs::stop)),
    (Action::ResumeSession, route!(runs::ensure)),
    (Action::ResumeSession, route!(runs::reprepare)),
    (Action::ConfigureSession, route!(runs::set_mcp_servers)),
    (Action::ReadSession, route!(runs::processes)),
    (Action::StopSession, route!(runs::release)),
    (Action::StopSession, route!(runs::cleanup)),
    (Action::ConfigureSession, route!(runs::forget)),
    (Action::Disconnect, route!(runs::disconnect)),
    (Action::ListSessions, route!(changes::follow)),
    (Action::ManageTokens, route!(token_routes::create)),
    (Action::ManageTokens, route!(token_routes::list)),
    (Action::RevokeToken, route!(token_routes::revoke)),
    (Action::CreateSignInLink, route!(token_routes::link)),
    (Action::SignIn, route!(token_routes::sign_in)),
    (Action::Subscribe, route!(push_routes::key)),
    (Action::Subscribe, route!(push_routes::subscribe)),
    (Action::Subscribe, route!(push_routes::unsubscribe)),
    (Action::UseMcp, route!(mcp::serve)),
    (Action::UseMcp, route!(mcp::relay)),
    (Action::ReadMetrics, route!(metrics::metrics)),
    (Action::ListAgents, route!(system::agents)),
    (Action::LogIn, route!(login::log_in)),
    (Action::ReadHealth, route!(system::health)),
    (Action::StopDaemon, route!(system::stop)),
    (Action::ReadHealth, route!(document::openapi)),
];

fn api() -> OpenApi {
    let info = InfoBuilder::new().title("Hostler").version(env!("CARGO_PKG_VERSION"));
    let security = [SecurityRequirement::new("token", Vec::<String>::new())];
    let empty = OpenApiRouter::with_openapi(
        OpenApiBuilder::new().info(info).security(Some(security)).build(),
    );
    let mut document =
        ROUTES.iter().fold(empty, |all, (_, route)| all.routes((route.describe)())).into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    failure::document_errors(&mut document);
    document
}

fn router(app: App) -> Router {
    let no_route =
        async || failure::Refusal::from(Error::new(Code::NotFound, "there is no such route"));
    let add = |router: Router<App>, (action, route): &(Action, Route)| {
        let (path, handler) = (route.serve)();
        let check = middleware::from_fn_with_state((app.clone(), *action), access::authorize);
        router.route(&path, handler.route_layer(check))
    };
    let router = ROUTES
        .iter()
        .fold(Router::new(), add)
        .fallback(no_route)
        .method_not_allowed_fallback(failure::method_not_allowed)
        .layer(middleware::from_fn_with_state(app.clone(), access::guard));
    #[cfg(feature = "dashboard")]
    let router = router.layer(middleware::from_fn_with_state(app.clone(), dashboard::serve));
    router.layer(middleware::from_fn_with_state(app.clone(), metrics::count)).with_state(app)
}

//! One route, which can be served without being described.
//!
//! utoipa's own `routes!` builds a route's schemas along with its handler. For every route, that
//! would take as long as all the rest of the daemon's start.

use axum::{handler::Handler, routing::MethodRouter};
use utoipa_axum::{PathItemExt, router::UtoipaMethodRouter};

use super::App;

pub struct Route {
    /// Its path, and its handler under its methods.
    pub serve: fn() -> (String, MethodRouter<App>),
    /// Its part of the OpenAPI document.
    pub describe: fn() -> UtoipaMethodRouter<App>,
}

pub fn serve<P: utoipa::Path, T: 'static>(
    handler: impl Handler<T, App>,
) -> (String, MethodRouter<App>) {
    let add = |router: MethodRouter<App>, method: &utoipa::openapi::HttpMethod| {
        router.on(method.to_method_filter(), handler.clone())
    };
    (P::path(), P::methods().iter().fold(MethodRouter::new(), add))
}

/// The [`Route`] of a handler that has `#[utoipa::path]`, which defines the type `__path_HANDLER`.
macro_rules! route {
    ($module:ident :: $handler:ident) => {
        utoipa_axum::paste! {
            $crate::server::route::Route {
                serve: || $crate::server::route::serve::<$module::[<__path_ $handler>], _>($module::$handler),
                describe: || utoipa_axum::routes!($module::$handler),
            }
        }
    };
}
pub(super) use route;

//! The dashboard's files. They hold nothing private, so they need no token.

use axum::{
    extract::{Request, State},
    http::{Method, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{
    App, access,
    failure::{self, Refusal},
};
use crate::model::{Code, Error};

/// By path. `build.rs` writes the list.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/dashboard.rs"));

/// Nothing from outside, nothing inline, and no way from a string to HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; \
    img-src 'self' data:; connect-src 'self'; manifest-src 'self'; worker-src 'self'; \
    base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Answers every request outside the API.
pub async fn serve(
    State(app): State<App>,
    request: Request,
    api: Next,
) -> Result<Response, Refusal> {
    let path = request.uri().path();
    if path == "/v1" || path.starts_with("/v1/") {
        return Ok(api.run(request).await);
    }
    access::check_site(&app, request.headers())?;
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return Ok(failure::method_not_allowed().await);
    }
    let find = |wanted: &str| FILES.iter().find(|(name, _)| *name == wanted);
    // The page has routes of its own. A file that is missing must not be answered with HTML.
    let is_page = path.starts_with("/sessions/") || !path.contains('.');
    let (name, content) = find(if is_page { "/index.html" } else { path })
        .ok_or_else(|| Error::new(Code::NotFound, "there is no such file"))?;
    // Those names have a hash of the content.
    let is_immutable = name.starts_with("/assets/");
    let headers = [
        (header::CONTENT_TYPE, media_type(name)),
        (
            header::CACHE_CONTROL,
            if is_immutable { "max-age=31536000, immutable" } else { "no-cache" },
        ),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    let isolation = [
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ];
    Ok((headers, isolation, *content).into_response())
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("txt") => "text/plain; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        Some("webmanifest") => "application/manifest+json",
        Some("woff2") => "font/woff2",
        _ => "application/octet-stream",
    }
}

//! Prometheus metrics. No label names a session.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request, State},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::App;

type Labels = [(&'static str, String); 2];

pub struct Metrics {
    requests: Family<Labels, Counter>,
    seconds: Histogram,
    pub notifications: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = Histogram::new(exponential_buckets(0.001, 4.0, 9));
        Self { requests: Family::default(), seconds, notifications: Family::default() }
    }
}

pub async fn count(State(app): State<App>, request: Request, next: Next) -> Response {
    let (route, start) = (request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let response = next.run(request).await;
    let route = route.as_ref().map_or("other", MatchedPath::as_str).to_owned();
    app.metrics
        .requests
        .get_or_create(&[("route", route), ("status", response.status().as_str().to_owned())])
        .inc();
    app.metrics.seconds.observe(start.elapsed().as_secs_f64());
    response
}

/// Metrics, in the OpenMetrics text format.
#[utoipa::path(get, path = "/v1/metrics", operation_id = "getMetrics",
    responses((status = OK, content((String = "application/openmetrics-text")))))]
pub async fn metrics(State(app): State<App>) -> Response {
    let (mut registry, load, metrics) =
        (Registry::with_prefix("hostler"), app.host.load(), &app.metrics);
    for (name, help, value) in [
        ("active_sessions", "Sessions that have something going on", load.active_sessions),
        ("live_runs", "Runs that are not closing", load.live_runs),
        ("running_turns", "Turns that hold a place under max_running", load.running_turns),
        ("open_requests", "Requests and streams in progress", app.in_use.len()),
    ] {
        let gauge = Gauge::<i64>::default();
        gauge.set(value.try_into().unwrap_or(i64::MAX));
        registry.register(name, help, gauge);
    }
    registry.register("http_requests", "Requests that were answered", metrics.requests.clone());
    registry.register(
        "http_request_duration_seconds",
        "Time until the answer began",
        metrics.seconds.clone(),
    );
    registry.register(
        "notifications",
        "Tries that were sent or failed, and notifications given up",
        metrics.notifications.clone(),
    );
    let mut text = String::new();
    let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response()
}

//! The web page and the metrics of a scheduler or a server.

mod metrics;

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use pelton_base::{Error, Result};
use tonic::service::Routes;

use crate::owner::is_grpc;
use crate::protocol::Overview;

/// Nothing but the daemon's own files can run, or be fetched.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; frame-ancestors 'none'";

const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("page.html")),
    ("/page.css", "text/css", include_str!("page.css")),
    ("/page.js", "text/javascript", include_str!("page.js")),
    ("/elements.js", "text/javascript", include_str!("elements.js")),
    ("/job.js", "text/javascript", include_str!("job.js")),
];

/// A browser sends this header to another site only if that site agrees, which no daemon does.
pub const STOP_HEADER: &str = "x-pelton-stop";

/// What the page is about.
#[async_trait]
pub trait Daemon: Send + Sync {
    async fn overview(&self) -> Result<Overview>;

    /// Says whether the job was running.
    async fn stop(&self, job: &str) -> Result<bool>;
}

/// Who can reach the page. Without a token or a certificate, any site could use it by pointing a name of
/// its own at this machine.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Authenticated,
    /// It answers only to a loopback name.
    Loopback,
    /// It stops a job only if it is called by an address.
    Network,
}

/// The page, beside a daemon's own calls.
pub fn routes(calls: Routes, daemon: Arc<dyn Daemon>, audience: Audience) -> Router {
    let mut router = calls.into_axum_router().layer(from_fn(only_grpc));
    for (path, kind, text) in FILES {
        router = router.route(path, get(async move || answer(kind, text.into())));
    }
    type Render = fn(&Overview) -> String;
    let json: Render = |overview| serde_json::to_string(overview).unwrap_or_default();
    let views = [
        ("/overview.json", "application/json", json),
        ("/metrics", "text/plain; version=0.0.4", metrics::text),
    ];
    for (path, kind, render) in views {
        let daemon = Arc::clone(&daemon);
        let handler = move |headers: HeaderMap| async move {
            if audience == Audience::Loopback && loopback_of(&headers) != Some(true) {
                return (StatusCode::FORBIDDEN, "ask for localhost or 127.0.0.1").into_response();
            }
            daemon
                .overview()
                .await
                .map_or_else(unavailable, |overview| answer(kind, render(&overview)))
        };
        router = router.route(path, get(handler));
    }
    router.route("/stop", post(move |headers| stop(daemon, audience, headers)))
}

async fn stop(daemon: Arc<dyn Daemon>, audience: Audience, headers: HeaderMap) -> Response {
    let is_own_site = match audience {
        Audience::Authenticated => true,
        Audience::Loopback => loopback_of(&headers) == Some(true),
        Audience::Network => loopback_of(&headers).is_some(),
    };
    let Some(job) =
        headers.get(STOP_HEADER).and_then(|own| own.to_str().ok()).filter(|_| is_own_site)
    else {
        let refusal = "a job is stopped only from the page, opened by the daemon's IP address";
        return (StatusCode::FORBIDDEN, refusal).into_response();
    };
    match daemon.stop(job).await {
        Ok(true) => StatusCode::NO_CONTENT.into_response(),
        Ok(false) => (StatusCode::NOT_FOUND, format!("no job '{job}' is running")).into_response(),
        Err(error) => unavailable(error),
    }
}

fn unavailable(error: Error) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response()
}

/// Tonic would take any POST for a call, and any site can make a browser send one.
async fn only_grpc(request: Request, next: Next) -> Response {
    if is_grpc(&request) { next.run(request).await } else { StatusCode::NOT_FOUND.into_response() }
}

/// Whether the request names a loopback address, if it names an address at all.
fn loopback_of(headers: &HeaderMap) -> Option<bool> {
    let host = headers.get(header::HOST)?.to_str().ok()?;
    match url::Url::parse(&format!("http://{host}")).ok()?.host()? {
        url::Host::Domain(name) => (name == "localhost").then_some(true),
        url::Host::Ipv4(address) => Some(address.is_loopback()),
        url::Host::Ipv6(address) => Some(address.is_loopback()),
    }
}

fn answer(kind: &'static str, text: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, text).into_response()
}

//! The web page and the metrics of a scheduler or a server.

mod metrics;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::future::BoxFuture;
use pelton_base::Result;
use tonic::service::Routes;

use crate::owner::is_grpc;
use crate::protocol::Overview;

/// Nothing but the daemon's own files can run, or be fetched.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; frame-ancestors 'none'";

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("page.html")),
    ("/page.css", "text/css", include_str!("page.css")),
    ("/page.js", "text/javascript", include_str!("page.js")),
];

pub type OverviewSource = Arc<dyn Fn() -> BoxFuture<'static, Result<Overview>> + Send + Sync>;

/// The page, beside a daemon's own calls.
///
/// With `is_private`, it answers only to a loopback name. Otherwise any site could read it, by
/// pointing a name of its own at this machine.
pub fn routes(calls: Routes, look: OverviewSource, is_private: bool) -> Router {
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
        let look = Arc::clone(&look);
        let handler = move |headers: HeaderMap| {
            let look = Arc::clone(&look);
            async move {
                if is_private && !names_loopback(&headers) {
                    return (StatusCode::FORBIDDEN, "ask for localhost or 127.0.0.1")
                        .into_response();
                }
                match look().await {
                    Ok(overview) => answer(kind, render(&overview)),
                    Err(error) => {
                        (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response()
                    }
                }
            }
        };
        router = router.route(path, get(handler));
    }
    router
}

/// Tonic would take any POST for a call, and any site can make a browser send one.
async fn only_grpc(request: Request, next: Next) -> Response {
    if is_grpc(&request) { next.run(request).await } else { StatusCode::NOT_FOUND.into_response() }
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let url = host.and_then(|host| url::Url::parse(&format!("http://{host}")).ok());
    match url.as_ref().and_then(url::Url::host) {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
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

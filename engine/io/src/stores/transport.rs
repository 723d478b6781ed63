//! The HTTP beneath every store's client: it waits for slow links and throttling, and makes an error
//! of a copy that only seems to have succeeded.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use axum::http::{Method, StatusCode, header};
use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use http_body::{Body, Frame};
use memchr::memmem;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use parking_lot::Mutex;
use tokio::time::Sleep;

use super::cloud::{connector, network};

/// How long a store may send nothing. A whole request has no limit, unless the user sets one.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// Many uploads share a link, so each may be this slow.
const LEAST_BYTES_PER_SECOND: u64 = 8 << 10;
/// A store sends nothing until it has made a copy.
const LONGEST_COPY: Duration = Duration::from_secs(600);
/// How long one request is repeated for a store that asks for patience.
const LONGEST_THROTTLING: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// How far each store's clock was ahead of this machine's, in its latest answer.
static CLOCKS: LazyLock<Mutex<HashMap<String, TimeDelta>>> = LazyLock::new(Mutex::default);

/// The time by the clock that dates a store's files.
pub(crate) fn time_in(store: &str) -> DateTime<Utc> {
    Utc::now() + CLOCKS.lock().get(store).copied().unwrap_or_default()
}

/// For each store, how many requests to change something got no answer of the store's own.
static UNANSWERED: LazyLock<Mutex<HashMap<String, u64>>> = LazyLock::new(Mutex::default);

pub(crate) fn unanswered_by(store: &str) -> u64 {
    UNANSWERED.lock().get(store).copied().unwrap_or_default()
}

/// Makes the clients of one store.
#[derive(Debug)]
pub(super) struct Connector(pub String);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let timeout = |options: &ClientOptions| options.get_config_value(&ClientConfigKey::Timeout);
        let has_own_limit = timeout(options) != timeout(&ClientOptions::new());
        let options = options.clone();
        let options = if has_own_limit { options } else { options.with_timeout_disabled() };
        let client = connector().connect(&options)?;
        Ok(HttpClient::new(Transport { store: self.0.clone(), client, has_own_limit }))
    }
}

#[derive(Clone, Debug)]
struct Transport {
    store: String,
    client: HttpClient,
    has_own_limit: bool,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let outcome = self.wait_out_throttling(&request).await;
        let is_answered = outcome.as_ref().is_ok_and(|response| {
            !matches!(response.status(), StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)
        });
        if !is_answered && !request.method().is_safe() {
            *UNANSWERED.lock().entry(self.store.clone()).or_default() += 1;
        }
        outcome
    }
}

impl Transport {
    async fn wait_out_throttling(&self, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let mut response = self.attempt(request.clone()).await?;
            let is_busy = is_busy(request, &mut response).await?;
            let asked = text_of(&response, header::RETRY_AFTER.as_str()).parse();
            let wait = asked.map_or(pause, Duration::from_secs).max(pause);
            if !is_busy || start.elapsed().saturating_add(wait) > LONGEST_THROTTLING {
                return unmask(request, response).await;
            }
            timer(wait.mul_f64(rand::random_range(1.0..1.25))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let sending = request.body().content_length() as u64 / LEAST_BYTES_PER_SECOND;
        let allowed = match is_s3_copy(&request) {
            true => LONGEST_COPY,
            false => LONGEST_SILENCE + Duration::from_secs(sending),
        };
        let response = tokio::select! {
            response = self.client.execute(request) => response?,
            () = timer(allowed), if !self.has_own_limit => return Err(silence()),
        };
        if let Ok(date) = DateTime::parse_from_rfc2822(text_of(&response, header::DATE.as_str())) {
            CLOCKS.lock().insert(self.store.clone(), date.to_utc() - Utc::now());
        }
        Ok(match self.has_own_limit {
            true => response,
            false => response.map(|body| HttpResponseBody::new(Watched { body, deadline: None })),
        })
    }
}

/// A timer that also works where no runtime is current.
fn timer(duration: Duration) -> Sleep {
    let _on_network_threads = network().enter();
    tokio::time::sleep(duration)
}

fn silence() -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, io::Error::other("the store has stopped answering"))
}

fn text_of<'a>(response: &'a HttpResponse, header: &str) -> &'a str {
    response.headers().get(header).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn is_s3_copy(request: &HttpRequest) -> bool {
    request.headers().contains_key("x-amz-copy-source")
}

/// Azure copies in the background, and says with each look at the target how far that is.
fn azure_copy_status<'a>(request: &HttpRequest, response: &'a HttpResponse) -> &'a str {
    match *request.method() {
        Method::HEAD | Method::GET => text_of(response, "x-ms-copy-status"),
        _ => "",
    }
}

/// Whether a short answer has one of these words. The answer can still be read afterwards.
async fn mentions(response: &mut HttpResponse, words: &[&str]) -> Result<bool, HttpError> {
    let body = std::mem::replace(response.body_mut(), Bytes::new().into()).bytes().await?;
    let is_found = words.iter().any(|word| memmem::find(&body, word.as_bytes()).is_some());
    *response.body_mut() = body.into();
    Ok(is_found)
}

/// Whether the store is well, but asks to be asked again later.
async fn is_busy(request: &HttpRequest, response: &mut HttpResponse) -> Result<bool, HttpError> {
    Ok(match response.status() {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::SERVICE_UNAVAILABLE => {
            response.headers().contains_key(header::RETRY_AFTER)
                || mentions(response, &["SlowDown", "ServerBusy"]).await?
        }
        _ => azure_copy_status(request, response) == "pending",
    })
}

/// Gives an answer the status that it should have had.
async fn unmask(
    request: &HttpRequest,
    mut response: HttpResponse,
) -> Result<HttpResponse, HttpError> {
    if !response.status().is_success() {
        return Ok(response);
    }
    // S3 has sent its status by the time that a copy fails.
    let has_failed =
        is_s3_copy(request) && mentions(&mut response, &["<Error>", "<Error "]).await?;
    let status = match azure_copy_status(request, &response) {
        _ if has_failed => StatusCode::INTERNAL_SERVER_ERROR,
        "pending" => StatusCode::SERVICE_UNAVAILABLE,
        "failed" | "aborted" => StatusCode::NOT_FOUND,
        _ => return Ok(response),
    };
    *response.status_mut() = status;
    Ok(response)
}

/// A body that fails when no more of it comes.
struct Watched {
    body: HttpResponseBody,
    /// Runs only while the reader waits.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.deadline = None;
            return Poll::Ready(frame);
        }
        let deadline = self.deadline.get_or_insert_with(|| Box::pin(timer(LONGEST_SILENCE)));
        ready!(deadline.as_mut().poll(context));
        Poll::Ready(Some(Err(silence())))
    }
}

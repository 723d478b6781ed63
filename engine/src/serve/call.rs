//! What surrounds each call of Flight SQL: its session is found, and its answer gets its headers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tonic::Status;
use uuid::Uuid;

use super::gate;
use super::key::SessionKey;
use super::sessions::{ConnectionId, Sessions};
use super::statements::Statements;

const WARNING: &str = "pelton-warning";
/// A client of gRPC fails a call whose headers pass 8 KiB, and the update has had its effect by then.
const WARNING_BYTES: usize = 1024;
const MOST_WARNINGS: usize = 5;

/// Every request has one among its extensions.
#[derive(Clone)]
pub(super) struct Call {
    pub statements: Arc<Statements>,
    sessions: Arc<Sessions>,
    session: Uuid,
    warnings: Arc<Mutex<Vec<String>>>,
    /// A client that has closed its session may go on in a new one.
    has_closed: Arc<AtomicBool>,
}

impl Call {
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::internal("there is no session"))
    }

    /// For a call whose answer has no other place for warnings.
    pub fn warn(&self, warnings: Vec<String>) {
        *self.warnings.lock() = warnings;
    }

    pub fn close_session(&self) {
        self.has_closed.store(true, Ordering::Relaxed);
        self.sessions.close(self.session);
    }

    fn key(&self) -> SessionKey {
        let is_customized =
            !self.has_closed.load(Ordering::Relaxed) && self.statements.session.is_customized();
        SessionKey { id: self.session, is_customized }
    }
}

pub(super) fn within_sessions(calls: Router, sessions: Arc<Sessions>) -> Router {
    calls.layer(from_fn(move |request, next| {
        let sessions = Arc::clone(&sessions);
        async move { answer(sessions, request, next).await.unwrap_or_else(Status::into_http) }
    }))
}

async fn answer(
    sessions: Arc<Sessions>,
    mut request: Request,
    next: Next,
) -> Result<Response, Status> {
    let connection = request.extensions().get::<ConnectionId>().copied();
    let connection = connection.ok_or_else(|| Status::internal("the connection is not known"))?;
    let (shown, token) = (SessionKey::among(request.headers()), gate::token_in(request.headers()));
    let is_handshake = request.uri().path().ends_with("/Handshake");
    let (session, statements) = sessions.enter(shown, connection)?;
    let call = Call {
        statements,
        sessions,
        session,
        warnings: Arc::default(),
        has_closed: Arc::default(),
    };
    request.extensions_mut().insert(call.clone());
    let mut response = next.run(request).await;
    // A client may see the headers of a long call after those of a later one, so none is repeated.
    if is_handshake || shown != Some(call.key()) {
        call.key().give(&token.unwrap_or_default(), response.headers_mut());
    }
    add_warnings(&call.warnings.lock(), response.headers_mut());
    Ok(response)
}

fn add_warnings(warnings: &[String], headers: &mut HeaderMap) {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let rest = warnings.len().checked_sub(MOST_WARNINGS).filter(|&rest| rest > 0);
    let rest = rest.map(|rest| format!("there are {rest} more warnings in the server's log"));
    for warning in warnings.iter().take(MOST_WARNINGS).chain(&rest) {
        let mut text = String::new();
        for sign in warning.chars() {
            if text.len() < WARNING_BYTES {
                text.extend(utf8_percent_encode(sign.encode_utf8(&mut [0; 4]), ESCAPED));
            }
        }
        if let Ok(value) = HeaderValue::try_from(text.trim()) {
            headers.append(WARNING, value);
        }
    }
}

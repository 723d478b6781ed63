//! The key by which a client names its session, and the headers that carry it.
//!
//! Drivers differ in what they send back with their default options. ADBC's repeats the latest
//! `authorization` header of an answer, and JDBC's keeps cookies. So an answer gives the key in both.

use std::fmt;

use axum::http::{HeaderMap, HeaderValue, header};
use uuid::Uuid;

const COOKIE: &str = "arrow_flight_session_id=";
/// In a bearer's token, the key follows the server's token and this.
const SEPARATOR: &str = ".session.";
const CUSTOMIZED: &str = "-own";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct SessionKey {
    pub id: Uuid,
    /// Whether the session has settings or tables of its own. The key says so itself, since that
    /// decides what happens once the server no longer knows the session.
    pub is_customized: bool,
}

/// Parts a bearer's token into the server's token and the key after that, if there is one.
pub(super) fn split(bearer: &str) -> (&str, Option<SessionKey>) {
    match bearer.rsplit_once(SEPARATOR).map(|(token, key)| (token, SessionKey::parse(key))) {
        Some((token, key @ Some(_))) => (token, key),
        _ => (bearer, None),
    }
}

impl SessionKey {
    fn parse(text: &str) -> Option<Self> {
        let id = text.strip_suffix(CUSTOMIZED);
        Some(Self { id: id.unwrap_or(text).parse().ok()?, is_customized: id.is_some() })
    }

    /// The key of a request. A client that keeps cookies may still send its first token.
    pub fn among(headers: &HeaderMap) -> Option<Self> {
        let texts = |name| headers.get_all(name).into_iter().filter_map(|text| text.to_str().ok());
        let mut cookies = texts(header::COOKIE).flat_map(|line| line.split(';'));
        cookies
            .find_map(|cookie| Self::parse(cookie.trim().strip_prefix(COOKIE)?.trim_matches('"')))
            .or_else(|| texts(header::AUTHORIZATION).find_map(|bearer| split(bearer).1))
    }

    /// Puts it in an answer to the client that has shown `token`.
    pub fn give(self, token: &str, headers: &mut HeaderMap) {
        for (name, text) in [
            (header::AUTHORIZATION, format!("Bearer {token}{SEPARATOR}{self}")),
            (header::SET_COOKIE, format!("{COOKIE}{self}")),
        ] {
            headers.extend(HeaderValue::try_from(text).map(|value| (name, value)));
        }
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.id.simple(), if self.is_customized { CUSTOMIZED } else { "" })
    }
}

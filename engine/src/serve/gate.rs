//! Lets a request in only with the token: as a bearer's, or as the password of any user.

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use pelton_cluster::owner::is_grpc;
use sha2::{Digest, Sha256};
use tonic::Status;

use super::key;

/// The token that a request shows, without the key of its session.
pub(super) fn token_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, proof) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return scheme.eq_ignore_ascii_case("bearer").then(|| key::split(proof).0.into());
    }
    let pair =
        String::from_utf8(BASE64_STANDARD_NO_PAD.decode(proof.trim_end_matches('=')).ok()?).ok()?;
    Some(pair.split_once(':')?.1.into())
}

pub(super) fn require(token: Option<String>, routes: Router) -> Router {
    // How long two hashes take to compare says nothing of the token.
    let Some(wanted) = token.map(Sha256::digest) else { return routes };
    routes.layer(from_fn(move |request: Request, next: Next| async move {
        if token_in(request.headers()).map(Sha256::digest) == Some(wanted) {
            next.run(request).await
        } else if is_grpc(&request) {
            Status::unauthenticated("give the server's token, as a bearer's or as a password")
                .into_http()
        } else {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"Pelton\"")];
            (StatusCode::UNAUTHORIZED, challenge, "Give the server's token as the password.")
                .into_response()
        }
    }))
}

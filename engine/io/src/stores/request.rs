//! One request to a web service that is no store, through the client that the stores use.

use std::io;

use bytes::Bytes;
use object_store::ClientOptions;
use object_store::client::{HttpConnector, HttpRequest};

use super::cloud::{connector, explain};

/// Gives the reply's status and body. The request is not repeated.
pub async fn request(
    method: &str,
    url: &str,
    headers: &[(&'static str, String)],
    body: Vec<u8>,
) -> io::Result<(u16, Bytes)> {
    let failed = |cause| io::Error::other(explain(&cause));
    let mut request = HttpRequest::new(body.into());
    *request.method_mut() = method.parse().map_err(io::Error::other)?;
    *request.uri_mut() = url.parse().map_err(io::Error::other)?;
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().map_err(io::Error::other)?);
    }
    let client = connector().connect(&ClientOptions::new().with_allow_http(true))?;
    let reply = client.execute(request).await.map_err(failed)?;
    Ok((reply.status().as_u16(), reply.into_body().bytes().await.map_err(failed)?))
}

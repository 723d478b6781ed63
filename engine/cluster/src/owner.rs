//! Keeps a port on loopback to the user who opened it. The kernel says who owns each connection.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, Version, header};
use axum::response::IntoResponse;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use tokio::net::TcpStream;
use tonic::Status;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

/// The kernel's lists can skip an entry while they change, and a connection has no owner until it
/// has been accepted. The pause after each look is twice the one before, from a millisecond.
const LOOKS: u32 = 11;
const CHECKS_AT_ONCE: usize = 64;

/// Passes on the connections of this process's user. Any other gets `refusal` to each request, from
/// a server that can do nothing else. Call it within a runtime.
pub fn admit(
    incoming: TcpIncoming,
    refusal: &'static str,
) -> BoxStream<'static, io::Result<TcpStream>> {
    let refuse = async move |request: Request| match is_grpc(&request) {
        true => Status::permission_denied(refusal).into_http(),
        false => (StatusCode::FORBIDDEN, refusal).into_response(),
    };
    let (turn_away, strangers) = mpsc::unbounded::<io::Result<TcpStream>>();
    let refuser =
        Server::builder().accept_http1(true).add_routes(Router::new().fallback(refuse).into());
    tokio::spawn(refuser.serve_with_incoming(strangers));
    let checked = incoming.map_ok(async |connection| Ok((is_own(&connection).await, connection)));
    let sorted = checked.try_buffer_unordered(CHECKS_AT_ONCE).try_filter_map(move |checked| {
        future::ok(match checked {
            (true, connection) => Some(connection),
            (false, connection) => turn_away.unbounded_send(Ok(connection)).ok().and(None),
        })
    });
    sorted.boxed()
}

/// Whether the other end of a connection on loopback is known to be of this process's user.
pub async fn is_own(connection: &TcpStream) -> bool {
    for look in 0..LOOKS {
        let (Ok(theirs), Ok(ours)) = (connection.peer_addr(), connection.local_addr()) else {
            break;
        };
        if let Ok(Some(user)) = tokio::task::spawn_blocking(move || user_of(theirs, ours)).await {
            // SAFETY: it takes no arguments, and cannot fail.
            return user == unsafe { libc::geteuid() };
        }
        tokio::time::sleep(Duration::from_millis(1 << look)).await;
    }
    false
}

/// The owner of the socket with these ends. One of IPv6 can be connected to an address of IPv4.
fn user_of(local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let lists =
        ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|path| File::open(path).ok());
    let mut lines = lists.flat_map(|list| BufReader::new(list).lines().map_while(Result::ok));
    lines.find_map(|line| user_in(&line, [local, remote]))
}

fn user_in(line: &str, ends: [SocketAddr; 2]) -> Option<u32> {
    const ESTABLISHED: &str = "01";
    let fields: Vec<_> = line.split_whitespace().collect();
    // A socket that no process holds is listed as root's, with no inode.
    let [_, local, remote, ESTABLISHED, _, _, _, user, _, inode, ..] = fields[..] else {
        return None;
    };
    let ends = ends.map(|end| Some((end.ip().to_canonical(), end.port())));
    (inode != "0" && [local, remote].map(address) == ends).then(|| user.parse().ok())?
}

/// Reads an address as the kernel prints it: words of 32 bits in the machine's byte order, and a port.
fn address(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(bytes) {
        Ok(short) => IpAddr::from(short),
        Err(long) => IpAddr::from(<[u8; 16]>::try_from(long).ok()?),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

pub fn is_grpc(request: &Request) -> bool {
    let kind = request.headers().get(header::CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_an_owner_only_while_a_process_holds_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (accepted, theirs) = listener.accept().unwrap();
        let ours = accepted.local_addr().unwrap();
        let found = (0..LOOKS).find_map(|_| user_of(theirs, ours));
        assert_eq!(found, Some(unsafe { libc::geteuid() }));
        drop(client);
        assert_eq!(user_of(theirs, ours), None);
    }
}

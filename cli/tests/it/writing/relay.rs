//! Stands between a process and the test's S3 server, and decides the fate of each request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

pub enum Fate {
    Passes,
    /// It passes, and these headers go before those of the answer.
    Gains(&'static str),
    /// The store never sees it.
    Fails(u16),
    /// The store carries it out, but this is the answer.
    SeemsToFail(u16),
    /// The store never sees it, and there is no answer.
    Hangs,
    /// The store never sees it, and the answer has this status, these headers and this body.
    Answers(u16, &'static str, &'static str),
}

/// Gives its endpoint. `fate` gets the first line of each request.
pub fn start(upstream: &str, fate: impl Fn(&str) -> Fate + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let shared = Arc::new((upstream.trim_start_matches("http://").to_owned(), fate));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let shared = Arc::clone(&shared);
            // A client that has been killed is no fault of the relay's.
            thread::spawn(move || relay(client, &shared.0, &shared.1).ok());
        }
    });
    endpoint
}

fn relay(
    mut client: TcpStream,
    upstream: &str,
    fate: &impl Fn(&str) -> Fate,
) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client.try_clone()?), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    // SeaweedFS does not always close a connection that it has answered, so nothing waits for that.
    let forward = || {
        let mut server = TcpStream::connect(upstream)?;
        let head = format!("{}\r\nconnection: close\r\n\r\n", head.trim_end());
        server.write_all(&[head.as_bytes(), &body].concat()).map(|()| server)
    };
    let (status, headers, text) = match fate(head.lines().next().unwrap_or_default()) {
        Fate::Passes => return std::io::copy(&mut forward()?, &mut client).map(drop),
        Fate::Gains(headers) => {
            let (mut answer, mut status) = (BufReader::new(forward()?), String::new());
            answer.read_line(&mut status)?;
            write!(client, "{status}{headers}")?;
            return std::io::copy(&mut answer, &mut client).map(drop);
        }
        Fate::Fails(status) => (status, "", ""),
        Fate::Answers(status, headers, text) => (status, headers, text),
        Fate::SeemsToFail(status) => forward()?.read_exact(&mut [0]).map(|()| (status, "", ""))?,
        Fate::Hangs => return reader.read_to_end(&mut body).map(drop),
    };
    let length = text.len();
    write!(
        client,
        "HTTP/1.1 {status} No\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n{text}"
    )
}

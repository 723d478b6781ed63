//! A web server on loopback, whose every reply a test chooses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

/// A request without a body: its first line and its headers, as they came.
pub struct Request(pub String);

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.0.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The reply of another server. Its signature stays valid, since the headers are not changed.
    pub fn forward(&self, endpoint: &str) -> Vec<u8> {
        let mut server = TcpStream::connect(endpoint.trim_start_matches("http://")).unwrap();
        write!(server, "{}Connection: close\r\n\r\n", self.0).unwrap();
        // SeaweedFS does not always close the connection after it.
        let (mut server, mut reply) = (BufReader::new(server), Vec::new());
        let mut read_through = |end: &[u8], reply: &mut Vec<u8>| {
            while !reply.ends_with(end) && server.read_until(b'\n', reply).unwrap() > 0 {}
        };
        read_through(b"\r\n\r\n", &mut reply);
        match Self(String::from_utf8_lossy(&reply).into()).header("content-length") {
            _ if self.0.starts_with("HEAD") => {}
            Some(length) => _ = server.take(length.parse().unwrap()).read_to_end(&mut reply),
            None => read_through(b"\r\n0\r\n\r\n", &mut reply),
        }
        reply
    }
}

pub fn reply(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status}\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

/// Gives its URL. Each connection gets one reply, and is closed.
pub fn serve(answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            std::thread::spawn(move || {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: String =
                    lines.take_while(|line| !line.is_empty()).map(|line| line + "\r\n").collect();
                if !head.is_empty() {
                    client.write_all(&answer(Request(head))).ok();
                }
            });
        }
    });
    url
}

//! `http://` addresses, from servers that can do more or less.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::server::{reply, serve};
use super::{command, file_of, sql, sql_with};
use crate::support::{Folder, Running};

#[test]
fn only_the_needed_ranges_are_fetched_where_the_server_can_give_them() {
    let file =
        file_of("parquet", "SELECT value % 4 AS n, sha512(value::TEXT) AS pad FROM range(30000)");
    let (size, sent) = (file.len(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&sent);
    let url = serve(move |request| {
        let range =
            request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let [first, last] =
            <[_; 2]>::from(range.unwrap()).map(|byte| byte.parse::<usize>().unwrap());
        counted.fetch_add(last + 1 - first, Relaxed);
        let headers = format!("ETag: \"1\"\r\nContent-Range: bytes {first}-{last}/{size}\r\n");
        reply("206 Partial Content", &headers, &file[first..=last])
    });
    assert_eq!(sql(&format!("SELECT sum(n) AS s FROM '{url}/a b.parquet'")).quiet(), "s\n45000\n");
    assert!(sent.load(Relaxed) < size / 2);
}

#[test]
fn a_file_without_ranges_is_downloaded_again_when_it_changes() {
    let version = Arc::new(Mutex::new(1));
    let served = Arc::clone(&version);
    let url = serve(move |_| {
        let version = served.lock().unwrap();
        reply("200 OK", &format!("ETag: \"{version}\"\r\n"), format!("n\n{version}\n").as_bytes())
    });
    let folder = Folder::new();
    let mut session = Running::start(&mut command(&folder, "off"));
    for now in [1, 2] {
        *version.lock().unwrap() = now;
        session.send(format!("FROM '{url}/t.csv';"));
        assert_eq!([session.line(), session.line()], ["n".into(), now.to_string()]);
    }
}

#[test]
fn a_signed_address_is_fetched_as_it_is_and_never_shown() {
    let attempts = AtomicUsize::new(0);
    let url = serve(move |request| {
        let chunks = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nn\n1\n\r\n";
        match request.0.starts_with("GET /t.csv?sig=hush ") {
            true if attempts.fetch_add(1, Relaxed) == 0 => chunks.into(),
            true => format!("{chunks}2\r\n2\n\r\n0\r\n\r\n").into(),
            false => reply("404 Not Found", "", b""),
        }
    });
    let table = format!("'{url}/t.csv?sig=hush'");
    assert_eq!(sql(&format!("SELECT sum(n) AS s FROM {table}")).quiet(), "s\n3\n");
    let script = format!(
        "SELECT sum(n) FROM {table}; EXPLAIN VERBOSE FROM {table}; \
         FROM read_csv({table}, filename => true); \
         CREATE EXTERNAL TABLE t STORED AS CSV LOCATION {table}; SHOW CREATE TABLE t; \
         CREATE VIEW v AS FROM {table}; SHOW CREATE TABLE v; \
         FROM '{url}/no such.csv?sig=hush'"
    );
    let outcome = sql_with(&[("PELTON_LOG", "debug")], &script);
    assert!(outcome.messages.contains("404 Not Found"), "{outcome:?}");
    assert!(!format!("{outcome:?}").contains("hush"), "{outcome:?}");
    sql(&format!("FROM '{url}/gone.csv'")).fails(1, &["gone.csv", "does not exist"]);
}

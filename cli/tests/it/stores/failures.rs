//! A store that fails requests. A query gives its whole answer, or an error that names the file.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::server::{reply, serve};
use super::{Prefix, file_of, large_csv, s3_endpoint, sql_with};

#[test]
fn requests_that_fail_now_and_then_are_made_again() {
    let Some((prefix, endpoint)) = Prefix::new("s3://pelton").zip(s3_endpoint()) else { return };
    prefix.put("csv/t.csv", large_csv());
    prefix.put("parquet/t", file_of("parquet", "SELECT value AS n FROM range(9000)"));
    let faults = Arc::new(AtomicUsize::new(0));
    let (counted, attempts) = (Arc::clone(&faults), Mutex::new(HashMap::new()));
    let flaky = serve(move |request| {
        // The attempt that resumes a range has another start, but the same end.
        let end = request.header("range").and_then(|range| range.rsplit('-').next());
        let key = format!("{:?} {end:?}", request.0.lines().next());
        if *attempts.lock().unwrap().entry(key).and_modify(|count| *count += 1).or_insert(0) > 0 {
            return request.forward(&endpoint);
        }
        match counted.fetch_add(1, Relaxed) % 3 {
            0 if end.is_some() => {
                let whole = request.forward(&endpoint);
                whole[..whole.len() - 10].into()
            }
            1 => Vec::new(),
            _ => reply("503 Slow Down", "", b""),
        }
    });
    let total = |folder| format!("SELECT sum(n) AS s FROM '{}{folder}';", prefix.url);
    let outcome =
        sql_with(&[("AWS_ENDPOINT_URL", &flaky)], &["csv", "parquet"].map(total).concat());
    assert_eq!(outcome.quiet(), "s\n40495500\n".repeat(2));
    assert!(faults.load(Relaxed) >= 9);
}

#[test]
fn a_store_that_fails_for_good_at_any_request_fails_the_query() {
    let Some((prefix, endpoint)) = Prefix::new("s3://pelton").zip(s3_endpoint()) else { return };
    for format in ["csv", "parquet"] {
        let part = file_of(format, "SELECT value AS n FROM range(4)");
        prefix.put_all(["a", "b"].map(|name| (format!("{format}/{name}.{format}"), part.clone())));
        let query = format!("SELECT sum(n) AS s FROM '{}{format}/'", prefix.url);
        for served in 0.. {
            let (count, endpoint) = (AtomicUsize::new(0), endpoint.clone());
            let failing = serve(move |request| match count.fetch_add(1, Relaxed) < served {
                true => request.forward(&endpoint),
                false => reply("500 Internal Server Error", "", b""),
            });
            let outcome =
                sql_with(&[("AWS_ENDPOINT_URL", &failing), ("AWS_MAX_ATTEMPTS", "1")], &query);
            if outcome.status == Some(0) {
                assert_eq!(outcome.out, "s\n12\n");
                assert!(served > 4);
                break;
            }
            assert!(!outcome.messages.contains("damaged"), "{outcome:?}");
            assert!(!outcome.fails(1, &[&prefix.url, "500 Internal"]).contains(char::is_numeric));
        }
    }
}

#[test]
fn a_file_that_is_replaced_while_it_is_read_is_not_mixed_with_the_old_one() {
    let Some((prefix, endpoint)) = Prefix::new("s3://pelton").zip(s3_endpoint()) else { return };
    prefix.put("t.csv", "n\n1\n");
    let (query, reads) = (format!("FROM '{}t.csv'", prefix.url), AtomicUsize::new(0));
    let replacing = serve(move |request| {
        if request.header("range").is_some() && reads.fetch_add(1, Relaxed) == 1 {
            prefix.put("t.csv", "m\n2\n");
        }
        request.forward(&endpoint)
    });
    sql_with(&[("AWS_ENDPOINT_URL", &replacing)], &query).fails(1, &["t.csv", "changed while"]);
}

//! Stores that are slow, throttle, lack a right, or report a copy that they have not made.

use std::env::var;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::relay::{self, Fate};
use super::remote::{table, through};
use super::{NEW, OLD};
use crate::stores::s3_endpoint;
use crate::support::{Folder, Outcome, Running, wait_until};

/// Whether a request is about a data file in its final place.
fn is_of_data(request: &str, method: &str) -> bool {
    request.starts_with(method) && request.contains(".parquet ")
}

#[test]
fn an_error_within_a_success_leaves_the_source_of_the_copy() {
    let Some(server) = s3_endpoint() else { return };
    for name in ["t/", "t.parquet"] {
        let (table, copies) = (table("s3", name), AtomicUsize::new(0));
        let endpoint = relay::start(&server, move |request| {
            match is_of_data(request, "PUT") && copies.fetch_add(1, SeqCst) < 2 {
                true => Fate::Answers(200, "", "<Error><Code>NoSuchUpload</Code></Error>"),
                false => Fate::Passes,
            }
        });
        let outcome = Outcome::of(&mut through(&endpoint, &Folder::new(), &table.overwrite()));
        assert_eq!((outcome.status, table.read().as_str()), (Some(0), NEW), "{outcome:?}");
    }
}

#[test]
fn a_pending_copy_is_waited_for_and_a_failed_one_made_again() {
    if s3_endpoint().is_none() {
        return;
    }
    let server = var("PELTON_TEST_AZURE").unwrap();
    let (table, steps) = (table("az", "t.parquet"), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&steps);
    let endpoint = relay::start(server.trim_end_matches("/tester"), move |request| {
        let has_begun = counted.load(SeqCst) > 0;
        if !(is_of_data(request, "PUT") || (has_begun && is_of_data(request, "HEAD"))) {
            return Fate::Passes;
        }
        match counted.fetch_add(1, SeqCst) {
            0 => Fate::Answers(202, "x-ms-copy-status: pending\r\n", ""),
            1 | 2 => Fate::Answers(200, "x-ms-copy-status: pending\r\n", ""),
            3 => Fate::Answers(200, "x-ms-copy-status: failed\r\n", ""),
            _ => Fate::Passes,
        }
    });
    let folder = Folder::new();
    let mut command = through(&endpoint, &folder, &table.overwrite());
    let outcome = Outcome::of(command.env("AZURE_STORAGE_ENDPOINT", format!("{endpoint}/tester")));
    assert_eq!((outcome.status, table.read().as_str()), (Some(0), NEW), "{outcome:?}");
    assert_eq!(steps.load(SeqCst), 5);
}

#[test]
fn a_url_of_one_account_is_not_sent_to_another() {
    let Some(server) = s3_endpoint() else { return };
    let table = table("az", "t/");
    let of_dev =
        table.overwrite().replace("az://pelton", "abfss://pelton@dev.dfs.core.windows.net");
    Outcome::of(&mut through(&server, &Folder::new(), &of_dev)).fails(1, &["'dev'", "'tester'"]);
    assert_eq!(table.read(), OLD);
}

#[test]
fn throttling_and_a_slow_link_are_waited_out() {
    let Some(server) = s3_endpoint() else { return };
    let (table, requests, uploads) =
        (table("s3", "t.parquet"), AtomicUsize::new(0), AtomicUsize::new(0));
    let endpoint = relay::start(&server, move |request| match requests.fetch_add(1, SeqCst) {
        0 => Fate::Answers(503, "retry-after: 1\r\n", ""),
        1 | 2 => Fate::Answers(503, "", "<Error><Code>SlowDown</Code></Error>"),
        _ => {
            let is_upload = request.starts_with("PUT") && !request.contains(".lease");
            if is_upload && uploads.fetch_add(1, SeqCst) == 0 {
                // Longer than a request without a body may take.
                std::thread::sleep(Duration::from_secs(32));
            }
            Fate::Passes
        }
    });
    let copy =
        table.copy("SELECT md5(CAST(value AS VARCHAR)) AS age FROM range(50000)", "overwrite");
    let outcome =
        Outcome::of(through(&endpoint, &Folder::new(), &copy).env("AWS_MAX_ATTEMPTS", "1"));
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    assert_eq!(table.query(&format!("SELECT count(*) FROM '{}'", table.path)), "50000");
}

#[test]
fn without_the_right_to_delete_nothing_is_written() {
    let Some(server) = s3_endpoint() else { return };
    let (table, puts) = (table("s3", "t/"), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&puts);
    let endpoint = relay::start(&server, move |request| {
        counted.fetch_add(request.starts_with("PUT").into(), SeqCst);
        let deletes = request.starts_with("DELETE") || request.contains("?delete");
        if deletes { Fate::Fails(403) } else { Fate::Passes }
    });
    Outcome::of(&mut through(&endpoint, &Folder::new(), &table.overwrite()))
        .fails(1, &["delete", "403"]);
    assert_eq!((puts.load(SeqCst), table.check_whole()), (0, false));
}

#[test]
fn a_reader_whose_clock_is_ahead_still_waits_for_a_commit() {
    let Some(server) = s3_endpoint() else { return };
    let (table, folder, copies) = (table("s3", "t/"), Folder::new(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&copies);
    let holding = relay::start(&server, move |request| match is_of_data(request, "PUT") {
        true => (counted.fetch_add(1, SeqCst), Fate::Hangs).1,
        false => Fate::Passes,
    });
    let _writer = Running::start(&mut through(&holding, &folder, &table.overwrite()));
    wait_until("the writer moves its files", || copies.load(SeqCst) > 0);

    let looks = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&looks);
    let long_ago =
        "date: Mon, 01 Jan 2024 00:00:01 GMT\r\nlast-modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n";
    let behind = relay::start(&server, move |request| {
        counted.fetch_add(request.contains(".lease").into(), SeqCst);
        Fate::Gains(long_ago)
    });
    let mut reader =
        Running::start(&mut through(&behind, &folder, &format!("FROM '{}'", table.path)));
    wait_until("the reader looks again", || {
        assert!(reader.child.try_wait().unwrap().is_none(), "it took the writer for dead");
        looks.load(SeqCst) > 3
    });
}

#[test]
fn a_marked_folder_exists_and_a_doubled_slash_is_one() {
    let Some(server) = s3_endpoint() else { return };
    let table = table("s3", "t/");
    let doubled = table.path.replace("/t/", "//t//");
    assert_eq!(table.query(&format!("SELECT count(*) FROM '{doubled}'")), "3");

    let marked = table.path.replace("/t/", "/marked.parquet");
    let mut mark = std::process::Command::new("curl");
    mark.args(["-q", "--silent", "--fail", "--noproxy", "*", "--request", "PUT", "--data", ""]);
    mark.args([
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "--header",
        "x-amz-content-sha256:UNSIGNED-PAYLOAD",
    ]);
    mark.args(["--user", &format!("tester:{}", var("AWS_SECRET_ACCESS_KEY").unwrap())]);
    assert!(mark.arg(format!("{}/", marked.replace("s3:/", &server))).status().unwrap().success());
    table.query(&format!("COPY (SELECT 1 AS n) TO '{marked}'"));
    assert_eq!(table.query(&format!("SELECT n FROM '{marked}/*.parquet'")), "1");
}

#[test]
fn a_copy_that_got_no_answer_and_ends_after_an_overwrite_is_not_read() {
    let Some(server) = s3_endpoint() else { return };
    let (table, first) = (table("s3", "t/"), Arc::new(OnceLock::new()));
    let noted = Arc::clone(&first);
    let endpoint = relay::start(&server, move |request| {
        let path = request.split(' ').nth(1).unwrap_or_default().replace("%3D", "=");
        match is_of_data(request, "PUT") && noted.set(path).is_ok() {
            true => Fate::Fails(504),
            false => Fate::Passes,
        }
    });
    let outcome = Outcome::of(&mut through(&endpoint, &Folder::new(), &table.overwrite()));
    assert_eq!((outcome.status, table.read().as_str()), (Some(0), NEW), "{outcome:?}");

    let (file, kept) =
        (format!("s3:/{}", first.get().unwrap()), table.path.replace("/t/", "/kept"));
    table.query(&format!("COPY (FROM '{file}') TO '{kept}.parquet'"));
    table.query(&table.copy("SELECT 'rival' AS age, 1 AS k", "overwrite"));
    table.query(&format!("COPY (FROM '{kept}.parquet') TO '{file}'"));
    for path in [table.path.clone(), format!("{}*/*.parquet", table.path)] {
        assert_eq!(table.query(&format!("SELECT count(*) FROM '{path}'")), "1");
    }
}

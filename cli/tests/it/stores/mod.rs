//! Object stores and web servers, all on loopback. `scripts/with-stores` starts the stores.

mod credentials;
mod failures;
mod reading;
mod server;
mod web;

use std::io::Write;
use std::process::Command;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::support::{Folder, Outcome};

/// The address of the S3 server. If there is none, the test says that it did not run, or fails under
/// `PELTON_REQUIRE_STORES`.
pub fn s3_endpoint() -> Option<String> {
    let endpoint = std::env::var("PELTON_TEST_S3").ok();
    if endpoint.is_none() {
        assert!(std::env::var_os("PELTON_REQUIRE_STORES").is_none(), "there is no S3 server");
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        writeln!(std::io::stderr(), "{test} DID NOT RUN: use scripts/with-stores").ok();
    }
    endpoint
}

/// A folder of its own in a bucket.
struct Prefix {
    /// With a slash at its end.
    url: String,
    key: String,
    store: Box<dyn ObjectStore>,
    runtime: tokio::runtime::Runtime,
}

impl Prefix {
    /// `bucket` is a URL such as `s3://pelton`.
    fn new(bucket: &str) -> Option<Self> {
        s3_endpoint()?;
        let store: Box<dyn ObjectStore> = if bucket.starts_with("s3") {
            Box::new(
                AmazonS3Builder::from_env().with_url(bucket).with_allow_http(true).build().unwrap(),
            )
        } else {
            Box::new(
                MicrosoftAzureBuilder::from_env()
                    .with_url(bucket)
                    .with_allow_http(true)
                    .build()
                    .unwrap(),
            )
        };
        let key = uuid::Uuid::new_v4().to_string();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Some(Self { url: format!("{bucket}/{key}/"), key, store, runtime })
    }

    fn put(&self, name: &str, content: impl Into<Vec<u8>>) {
        self.put_all([(name.into(), content.into())]);
    }

    fn put_all(&self, files: impl IntoIterator<Item = (String, Vec<u8>)>) {
        let puts = stream::iter(files).map(async |(name, content)| {
            let path = Path::parse(format!("{}/{name}", self.key)).unwrap();
            self.store.put(&path, content.into()).await
        });
        self.runtime.block_on(puts.buffer_unordered(8).try_collect::<Vec<_>>()).unwrap();
    }
}

/// A command that prints CSV, and goes through no proxy of the user's.
fn command(folder: &Folder, gpu: &str) -> Command {
    let mut command = folder.command(&["sql", "--format", "csv", "--gpu", gpu]);
    command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    command
}

/// Runs statements with these variables changed. An empty value removes one.
fn sql_with(variables: &[(&str, &str)], text: &str) -> Outcome {
    let folder = Folder::new();
    let mut command = command(&folder, "off");
    for (name, value) in variables {
        match *value {
            "" => command.env_remove(name),
            value => command.env(name, value),
        };
    }
    Outcome::of(command.args(["-e", text]))
}

fn sql(text: &str) -> Outcome {
    sql_with(&[], text)
}

/// A query's rows in the format of an extension.
fn file_of(extension: &str, query: &str) -> Vec<u8> {
    let (folder, name) = (Folder::new(), format!("t.{extension}"));
    assert_eq!(folder.run(&["sql", "-e", &format!("COPY ({query}) TO '{name}'")]).status, Some(0));
    std::fs::read(folder.path(&name)).unwrap()
}

/// Larger than one request and than one piece, with the numbers from 0 to 8999 in the column `n`.
fn large_csv() -> String {
    let note = format!("\"{}\"", format!("{}\n", "x".repeat(199)).repeat(5));
    (0..9000).fold("n,note\n".to_owned(), |text, n| text + &format!("{n},{note}\n"))
}

//! Where keys come from, and where they must not go.

use std::env::var;

use super::server::{reply, serve};
use super::{Prefix, s3_endpoint, sql, sql_with};
use crate::support::{Folder, Outcome};

#[track_caller]
fn assert_hidden(outcome: &Outcome, secret: &str) {
    assert!(!(outcome.out.contains(secret) || outcome.messages.contains(secret)), "{outcome:?}");
}

#[test]
fn a_profile_gives_the_keys_and_the_endpoint() {
    let Some((prefix, endpoint)) = Prefix::new("s3://pelton").zip(s3_endpoint()) else { return };
    prefix.put("t.csv", "n\n1\n");
    let (folder, secret) = (Folder::new(), var("AWS_SECRET_ACCESS_KEY").unwrap());
    let config =
        format!("[profile work]\nendpoint_url = {endpoint}\n[profile office]\nsso_session = x\n");
    folder.write("config", config);
    let keys = format!("aws_access_key_id = tester\naws_secret_access_key = {secret}");
    folder.write("keys", format!("[default]\naws_access_key_id = wrong\n\n[work]\n{keys}\n"));
    let [config, keys] = ["config", "keys"].map(|name| folder.path(name).display().to_string());
    let with_profile = |name: &str, endpoint: &str| {
        let variables = [
            ("AWS_PROFILE", name),
            ("AWS_CONFIG_FILE", &config),
            ("AWS_SHARED_CREDENTIALS_FILE", &keys),
            ("AWS_ENDPOINT_URL", endpoint),
            ("AWS_ACCESS_KEY_ID", ""),
            ("AWS_SECRET_ACCESS_KEY", ""),
            // Were the profile's endpoint ignored, the request would still stay on this machine.
            ("HTTPS_PROXY", &var("PELTON_TEST_S3").unwrap()),
        ];
        sql_with(&variables, &format!("FROM '{}t.csv'", prefix.url))
    };
    assert_eq!(with_profile("work", "").quiet(), "n\n1\n");
    with_profile("office", &endpoint).fails(1, &["'sso_session'", "export-credentials"]);
    with_profile("nobody", &endpoint).fails(1, &["no AWS profile 'nobody'"]);
    let no_keys = [("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")];
    sql_with(&no_keys, "FROM 's3://pelton/t.csv'")
        .fails(1, &["no credentials", "AWS_SKIP_SIGNATURE"]);
}

#[test]
fn azure_takes_a_connection_string_and_hadoops_urls() {
    let Some(prefix) = Prefix::new("az://pelton") else { return };
    prefix.put("t.csv", "n\n1\n");
    let (endpoint, signature) =
        (var("PELTON_TEST_AZURE").unwrap(), var("PELTON_TEST_AZURE_SAS").unwrap());
    let query = format!("FROM 'abfss://pelton@tester.dfs.core.windows.net/{}/'", prefix.key);
    let signed = |signature: &str| {
        let connection = format!("BlobEndpoint={endpoint};SharedAccessSignature={signature}");
        sql_with(
            &[("AZURE_STORAGE_ACCOUNT_KEY", ""), ("AZURE_STORAGE_CONNECTION_STRING", &connection)],
            &query,
        )
    };
    assert_eq!(signed(&signature).quiet(), "n\n1\n");
    let refused = signed(&signature.replace("sig=", "sig=hush"));
    assert_hidden(&refused, "hush");
    refused.fails(1, &[&prefix.key, "403"]);
}

#[test]
fn no_plan_log_or_error_shows_a_secret() {
    let Some(prefix) = Prefix::new("s3://pelton") else { return };
    prefix.put("t.csv", "n\n1\n");
    let query = format!("EXPLAIN ANALYZE VERBOSE FROM '{}t.csv'; SHOW ALL", prefix.url);
    let logged = sql_with(&[("PELTON_LOG", "trace")], &query);
    assert_eq!(logged.status, Some(0));
    assert_hidden(&logged, &var("AWS_SECRET_ACCESS_KEY").unwrap());

    // As S3 does when a signature is wrong.
    let echoing = serve(|request| {
        let body = format!(
            "<Error><Code>SignatureDoesNotMatch</Code><Request>{}</Request></Error>",
            request.0
        );
        reply("403 Forbidden", "", body.as_bytes())
    });
    let refused =
        sql_with(&[("AWS_ENDPOINT_URL", &echoing), ("AWS_SESSION_TOKEN", "hush")], &query);
    assert_hidden(&refused, "hush");
    refused.fails(1, &["t.csv", "SignatureDoesNotMatch"]);

    for statement in ["FROM 's3a://id:hush/hush@pelton/t.csv'", "FROM t t 's3://id:hush@pelton'"] {
        let refused = sql(statement);
        assert_hidden(&refused, "hush");
        refused.fails(1, &["***@pelton"]);
    }
}

//! S3's settings, from the variables and the profiles that the AWS tools read.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;

use configparser::ini::Ini;
use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

/// A profile's ways of signing in that need the AWS tools.
const INDIRECT: &[&str] = &["credential_process", "role_arn", "sso_session", "sso_start_url"];

pub(super) fn builder(mut retry: RetryConfig) -> Result<AmazonS3Builder, String> {
    let mut builder = AmazonS3Builder::from_env();
    let (name, profile) = profile()?;
    let is_set = |builder: &AmazonS3Builder, key| builder.get_config_value(&key).is_some();
    let mut settings = vec![(Key::Region, "region"), (Key::Endpoint, "endpoint_url")];
    let is_unsigned = builder.get_config_value(&Key::SkipSignature).is_some_and(|v| v != "false");
    if !(is_unsigned || is_set(&builder, Key::AccessKeyId)) {
        if let Some(way) = INDIRECT.iter().find(|&&way| profile.contains_key(way)) {
            return Err(format!(
                "the AWS profile '{name}' signs in by '{way}', which is not supported. Set the \
                 variables that `aws configure export-credentials --format env` prints"
            ));
        }
        settings.extend([
            (Key::AccessKeyId, "aws_access_key_id"),
            (Key::SecretAccessKey, "aws_secret_access_key"),
            (Key::Token, "aws_session_token"),
        ]);
    }
    for (key, entry) in settings {
        if let Some(value) = profile.get(entry).filter(|_| !is_set(&builder, key)) {
            builder = builder.with_config(key, value);
        }
    }
    let sources = [
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
    ];
    if !(is_unsigned || sources.into_iter().any(|key| is_set(&builder, key)))
        && env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|v| v.eq_ignore_ascii_case("true"))
    {
        return Err(
            "there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or \
                    AWS_PROFILE, or for a public bucket AWS_SKIP_SIGNATURE=true"
                .into(),
        );
    }
    if let Some(text) = env::var("AWS_MAX_ATTEMPTS").ok().or(profile.get("max_attempts").cloned()) {
        let retries = text.parse::<usize>().ok().and_then(|attempts| attempts.checked_sub(1));
        retry.max_retries = retries.ok_or("AWS_MAX_ATTEMPTS takes a number from 1 up")?;
    }
    let endpoint = builder.get_config_value(&Key::S3Endpoint);
    match endpoint.or(builder.get_config_value(&Key::Endpoint)) {
        Some(url) if super::cloud::is_unencrypted(&url)? => builder = builder.with_allow_http(true),
        _ => {}
    }
    Ok(builder.with_retry(retry))
}

/// The chosen profile's name and its entries in both files.
fn profile() -> Result<(String, HashMap<String, String>), String> {
    let name = env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty());
    let name = name.unwrap_or("default".into());
    let in_config = if name == "default" { name.clone() } else { format!("profile {name}") };
    let (mut entries, mut is_found) = (HashMap::new(), name == "default");
    for (variable, file, section) in [
        ("AWS_CONFIG_FILE", "config", &in_config),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials", &name),
    ] {
        let usual = || Some(env::home_dir()?.join(".aws").join(file));
        let path = env::var_os(variable).map(PathBuf::from).or_else(usual);
        let Some(path) = path.filter(|path| path.exists()) else { continue };
        let mut parser = Ini::new_cs();
        parser.set_inline_comment_symbols(Some(&[]));
        let mut sections = parser.load(&path)?;
        is_found |= sections.contains_key(section);
        let section = sections.remove(section).into_iter().flatten();
        entries.extend(section.filter_map(|(key, value)| Some((key.to_lowercase(), value?))));
    }
    match is_found {
        true => Ok((name, entries)),
        false => Err(format!("there is no AWS profile '{name}'")),
    }
}

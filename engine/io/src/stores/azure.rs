//! Azure's settings, from the variables that its tools read.

use std::env;

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};
use url::Url;

pub(super) fn builder(root: &str) -> Result<MicrosoftAzureBuilder, String> {
    let connection = env::var("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let entry = |name: &str| {
        let mut entries = connection.split(';').filter_map(|entry| entry.split_once('='));
        entries.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, v)| v.to_owned())
    };
    let in_other_cloud =
        || Some(format!("https://{}.blob.{}", entry("AccountName")?, entry("EndpointSuffix")?));
    let mut builder = MicrosoftAzureBuilder::from_env();
    for (key, value) in [
        (Key::AccountName, entry("AccountName").or(env::var("AZURE_STORAGE_ACCOUNT").ok())),
        (Key::AccessKey, entry("AccountKey").or(env::var("AZURE_STORAGE_KEY").ok())),
        (Key::SasKey, entry("SharedAccessSignature")),
        (Key::Endpoint, entry("BlobEndpoint").or_else(in_other_cloud)),
        (Key::UseEmulator, entry("UseDevelopmentStorage")),
    ] {
        if let Some(value) = value {
            builder = builder.with_config(key, value);
        }
    }
    check_account(root, &builder)?;
    match builder.get_config_value(&Key::Endpoint) {
        Some(url) if super::cloud::is_unencrypted(&url)? => Ok(builder.with_allow_http(true)),
        _ => Ok(builder),
    }
}

/// An endpoint decides where requests go, whatever account the URL names.
fn check_account(root: &str, builder: &MicrosoftAzureBuilder) -> Result<(), String> {
    let named = root.split_once('@').and_then(|(_, host)| host.split('.').next());
    let (Some(named), Some(endpoint)) = (named, builder.get_config_value(&Key::Endpoint)) else {
        return Ok(());
    };
    match account_at(&endpoint).or(builder.get_config_value(&Key::AccountName)) {
        Some(account) if account.eq_ignore_ascii_case(named) => Ok(()),
        Some(account) => Err(format!(
            "it names the account '{named}', but the endpoint in the environment is of '{account}'"
        )),
        None => Err(format!(
            "the endpoint in the environment may not be of the account '{named}'. If it is, set \
             AZURE_STORAGE_ACCOUNT_NAME"
        )),
    }
}

/// Azure has the account in the host's name, and an emulator in the path.
fn account_at(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let (first, rest) = url.host_str()?.split_once('.').unwrap_or_default();
    let is_azures = rest.split('.').any(|label| matches!(label, "blob" | "dfs"));
    let account = if is_azures { first } else { url.path_segments()?.next()? };
    (!account.is_empty()).then(|| account.into())
}

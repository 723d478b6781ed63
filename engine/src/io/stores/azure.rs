//! Azure's settings, from the variables that its tools read.

use std::env;

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

pub(super) fn builder() -> Result<MicrosoftAzureBuilder, String> {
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
    match builder.get_config_value(&Key::Endpoint) {
        Some(url) if super::cloud::is_unencrypted(&url)? => Ok(builder.with_allow_http(true)),
        _ => Ok(builder),
    }
}

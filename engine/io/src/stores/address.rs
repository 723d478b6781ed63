//! What sort of place a user's path or URL names.

use std::path::PathBuf;

use datafusion::execution::object_store::ObjectStoreUrl;
use itertools::Itertools;
use pelton_base::{Error, Result};
use url::Url;

#[derive(Clone, Debug)]
pub(crate) enum Address {
    Local(PathBuf),
    /// The key is as it was written: `%20` is three characters, as it is to the stores' own tools.
    Bucket {
        url: ObjectStoreUrl,
        key: String,
    },
    Web(Url),
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = text.split_once("://").filter(|(head, _)| !head.contains('/'))
        else {
            return match text {
                "" => Err(Error::input("the path is empty")),
                path => Ok(Self::Local(path.into())),
            };
        };
        let invalid = |cause: &str| Error::input(format!("cannot use '{text}': {cause}"));
        let scheme = match scheme.to_lowercase().as_str() {
            "file" => {
                let url = Url::parse(text).ok();
                let url = url.filter(|url| url.query().is_none() && url.fragment().is_none());
                let path = url.and_then(|url| url.to_file_path().ok());
                return path
                    .map(Self::Local)
                    .ok_or_else(|| invalid("it is no URL of a local file"));
            }
            "http" | "https" => {
                let url = Url::parse(text).map_err(|cause| invalid(&cause.to_string()))?;
                return match (url.username(), url.password()) {
                    ("", None) => Ok(Self::Web(url)),
                    _ => Err(invalid("a user or a password in a URL is not supported")),
                };
            }
            "s3" | "s3a" | "s3n" => "s3",
            "gs" => "gs",
            "hdfs" => "hdfs",
            "az" | "azure" | "abfs" | "abfss" => "az",
            _ => {
                return Err(Error::sql(format!(
                    "cannot use '{text}': {scheme}:// locations are not supported, only local \
                     files, s3://, gs://, az://, abfss://, hdfs:// and http(s)://"
                )));
            }
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if (bucket.contains(':') && scheme != "hdfs") || (bucket.contains('@') && scheme != "az") {
            return Err(invalid("keys and endpoints go in environment variables, not in the URL"));
        }
        // As in Hadoop, so that a path can be joined to a folder that ends in a slash.
        let key: String = key.chars().dedup_by(|a, b| (*a, *b) == ('/', '/')).collect();
        let is_plain = |sign: char| sign.is_ascii_alphanumeric() || "-._@$:".contains(sign);
        let url = ObjectStoreUrl::parse(format!("{scheme}://{bucket}")).ok();
        // Without a host, it is the file system of Hadoop's settings.
        let is_named = !bucket.is_empty() || scheme == "hdfs";
        let url = url.filter(|_| is_named && bucket.chars().all(is_plain));
        Ok(Self::Bucket { url: url.ok_or_else(|| invalid("it names no bucket"))?, key })
    }
}

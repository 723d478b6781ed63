//! Iceberg's REST catalog.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::execution::SessionState;
use parking_lot::Mutex;
use pelton_base::{Error, Result};
use pelton_io::logged::{Folder, Version, from_hadoop};
use pelton_io::stores::request;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Catalog, CatalogSettings, Database, Entry, TableEntry, TableName};
use crate::iceberg;

const TOKEN: &str = "PELTON_CATALOG_TOKEN";
const CREDENTIAL: &str = "PELTON_CATALOG_CREDENTIAL";
/// How often a request that changes nothing is made.
const ATTEMPTS: u32 = 5;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

#[derive(Clone, Debug)]
pub(crate) struct Rest(Arc<Connection>);

struct Connection {
    settings: CatalogSettings,
    /// The URL that the paths of namespaces and tables follow.
    base: OnceCell<String>,
    token: Mutex<Option<String>>,
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.settings.uri)
    }
}

struct Reply {
    status: u16,
    body: Bytes,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LoadedTable {
    pub metadata_location: Option<String>,
    pub metadata: Box<RawValue>,
}

/// What is known of a commit once its request has ended.
pub(crate) enum Verdict {
    Committed,
    Outdated,
    Unknown(Error),
}

fn namespace_path(database: &str) -> String {
    // A dot parts the levels of a namespace.
    format!("namespaces/{}", escaped(&database.replace('.', "\x1f")))
}

fn table_path(name: &TableName) -> String {
    format!("{}/tables/{}", namespace_path(&name.database), escaped(&name.table))
}

fn identifier(name: &TableName) -> Value {
    json!({"namespace": Vec::from_iter(name.database.split('.')), "name": name.table})
}

impl Rest {
    pub(super) fn new(settings: CatalogSettings) -> Self {
        let token = Mutex::new(std::env::var(TOKEN).ok());
        Self(Arc::new(Connection { settings, base: OnceCell::new(), token }))
    }

    fn root(&self) -> String {
        format!("{}/v1", self.0.settings.uri.trim_end_matches('/'))
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(format!("the catalog '{}' failed: {cause}", self.0.settings.uri))
    }

    fn refusal(&self, Reply { status, body }: &Reply) -> Error {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = body["error"]["message"]
            .as_str()
            .or(body["error_description"].as_str())
            .unwrap_or("no cause is given");
        let hint =
            if *status == 401 { format!(". Set {TOKEN} or {CREDENTIAL}") } else { String::new() };
        self.error(format!("it answers {status} ({message}){hint}"))
    }

    fn parsed<T: for<'a> Deserialize<'a>>(&self, reply: &Reply) -> Result<T> {
        self.check(reply)?;
        serde_json::from_slice(&reply.body).map_err(|cause| {
            self.error(format!("its answer is not that of an Iceberg catalog: {cause}"))
        })
    }

    fn check(&self, reply: &Reply) -> Result<()> {
        if (200..300).contains(&reply.status) { Ok(()) } else { Err(self.refusal(reply)) }
    }

    /// Gets a token for the client's credential, if it has one.
    async fn log_in(&self) -> Result<bool> {
        let Ok(credential) = std::env::var(CREDENTIAL) else { return Ok(false) };
        let (id, secret) = credential.split_once(':').unwrap_or(("", &credential));
        let scope = std::env::var("PELTON_CATALOG_SCOPE").unwrap_or_else(|_| "catalog".into());
        let [id, secret, scope] = [id, secret, &scope].map(escaped);
        let form = format!(
            "grant_type=client_credentials&client_id={id}&client_secret={secret}&scope={scope}"
        );
        let url = self
            .0
            .settings
            .oauth_uri
            .clone()
            .unwrap_or_else(|| format!("{}/oauth/tokens", self.root()));
        let headers = [("content-type", "application/x-www-form-urlencoded".into())];
        let (status, body) = request("POST", &url, &headers, form.into())
            .await
            .map_err(|cause| self.error(cause))?;
        let granted: Value = self.parsed(&Reply { status, body })?;
        *self.0.token.lock() = granted["access_token"].as_str().map(Into::into);
        Ok(true)
    }

    async fn send(&self, method: &str, url: &str, body: Option<&Value>) -> Result<Reply> {
        let (mut attempt, mut has_logged_in) = (1, false);
        loop {
            let token = self
                .0
                .token
                .lock()
                .clone()
                .map(|token| ("authorization", format!("Bearer {token}")));
            let headers = Vec::from_iter(
                token.into_iter().chain([("content-type", "application/json".into())]),
            );
            let reply = request(
                method,
                url,
                &headers,
                body.map(Value::to_string).unwrap_or_default().into(),
            )
            .await;
            match reply {
                // A token has an end.
                Ok((401 | 403 | 419, _))
                    if !std::mem::replace(&mut has_logged_in, true) && self.log_in().await? =>
                {
                    continue;
                }
                Ok((429, _)) if attempt < ATTEMPTS => {}
                Ok((500.., _)) | Err(_) if method == "GET" && attempt < ATTEMPTS => {}
                reply => {
                    return reply
                        .map(|(status, body)| Reply { status, body })
                        .map_err(|cause| self.error(cause));
                }
            }
            tokio::time::sleep(Duration::from_millis(50 << attempt)).await;
            attempt += 1;
        }
    }

    async fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply> {
        let base = self.0.base.get_or_try_init(async || {
            let CatalogSettings { warehouse, prefix, .. } = &self.0.settings;
            let query = warehouse
                .as_ref()
                .map(|name| format!("?warehouse={}", escaped(name)))
                .unwrap_or_default();
            let config: Value = self.parsed(
                &self.send("GET", &format!("{}/config{query}", self.root()), None).await?,
            )?;
            let prefix = config["overrides"]["prefix"]
                .as_str()
                .or(prefix.as_deref())
                .or(config["defaults"]["prefix"].as_str());
            Ok::<_, Error>(
                format!("{}/{}", self.root(), prefix.unwrap_or_default())
                    .trim_end_matches('/')
                    .to_owned(),
            )
        });
        self.send(method, &format!("{}/{path}", base.await?), body).await
    }

    /// The items under a key, from all pages.
    async fn list(&self, path: &str, key: &str) -> Result<Vec<Value>> {
        let (mut all, mut query) = (Vec::new(), String::new());
        loop {
            let mut page: Value =
                self.parsed(&self.call("GET", &format!("{path}{query}"), None).await?)?;
            all.extend(
                page.get_mut(key)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flat_map(std::mem::take),
            );
            match page["next-page-token"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => query = format!("?pageToken={}", escaped(token)),
                None => return Ok(all),
            }
        }
    }

    /// Gives false if the catalog answers with this status.
    async fn change(
        &self,
        method: &str,
        path: &str,
        body: Option<Value>,
        refused: u16,
    ) -> Result<bool> {
        let reply = self.call(method, path, body.as_ref()).await?;
        if reply.status == refused { Ok(false) } else { self.check(&reply).map(|()| true) }
    }

    pub async fn load(&self, name: &TableName) -> Result<Option<LoadedTable>> {
        let reply = self.call("GET", &table_path(name), None).await?;
        (reply.status != 404).then(|| self.parsed(&reply)).transpose()
    }

    pub async fn commit(
        &self,
        name: &TableName,
        requirements: Vec<Value>,
        updates: Vec<Value>,
    ) -> Result<Verdict> {
        let body = json!({"identifier": identifier(name), "requirements": requirements, "updates": updates});
        Ok(match self.call("POST", &table_path(name), Some(&body)).await {
            Ok(Reply { status: 409, .. }) => Verdict::Outdated,
            Ok(reply @ Reply { status: 500.., .. }) => Verdict::Unknown(self.refusal(&reply)),
            Ok(reply) => self.check(&reply).map(|()| Verdict::Committed)?,
            Err(cause) => Verdict::Unknown(cause),
        })
    }
}

#[async_trait]
impl Catalog for Rest {
    fn default_format(&self) -> &'static str {
        "iceberg"
    }

    fn makes_tables(&self) -> bool {
        true
    }

    async fn databases(&self) -> Result<Vec<String>> {
        let levels = |own: Value| Vec::<String>::deserialize(own).unwrap_or_default().join(".");
        Ok(self.list("namespaces", "namespaces").await?.into_iter().map(levels).collect())
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        let reply = self.call("GET", &namespace_path(name), None).await?;
        let found: Option<Value> =
            (reply.status != 404).then(|| self.parsed(&reply)).transpose()?;
        Ok(found.map(|found| Database {
            properties: Deserialize::deserialize(&found["properties"]).unwrap_or_default(),
            ..Database::default()
        }))
    }

    async fn create_database(&self, name: &str, database: Database) -> Result<bool> {
        let Database { location, comment, mut properties } = database;
        properties.extend(
            [("location", location), ("comment", comment)]
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?))),
        );
        let body = json!({"namespace": Vec::from_iter(name.split('.')), "properties": properties});
        self.change("POST", "namespaces", Some(body), 409).await
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        self.change("DELETE", &namespace_path(name), None, 404).await.map(drop)
    }

    async fn tables(&self, database: &str) -> Result<Vec<(String, bool)>> {
        let all = self.list(&format!("{}/tables", namespace_path(database)), "identifiers").await?;
        Ok(all.iter().filter_map(|own| Some((own["name"].as_str()?.into(), false))).collect())
    }

    async fn entry(&self, name: &TableName) -> Result<Option<Entry>> {
        #[derive(Deserialize)]
        struct Place {
            location: String,
        }
        let Some(loaded) = self.load(name).await? else { return Ok(None) };
        let Place { location } =
            serde_json::from_str(loaded.metadata.get()).map_err(|cause| self.error(cause))?;
        Ok(Some(Entry::Table(TableEntry {
            format: "iceberg".into(),
            location: from_hadoop(&location),
            is_managed: true,
            ..TableEntry::default()
        })))
    }

    async fn create(&self, name: &TableName, entry: &Entry) -> Result<bool> {
        let table = match entry {
            Entry::Table(table) if table.format == "iceberg" => table,
            _ => return Err(Error::unsupported("anything but an Iceberg table in a REST catalog")),
        };
        let mut body = iceberg::definition(table)?;
        body["name"] = name.table.as_str().into();
        self.change("POST", &format!("{}/tables", namespace_path(&name.database)), Some(body), 409)
            .await
    }

    async fn alter(&self, _: &TableName, _: &Entry, _: &Entry) -> Result<bool> {
        Err(Error::unsupported("this change of a table in a REST catalog"))
    }

    async fn replace(&self, _: &TableName, _: (&Entry, &Entry), _: &SessionState) -> Result<bool> {
        Err(Error::unsupported("this replacement in a REST catalog"))
    }

    async fn rename(&self, name: &TableName, to: &TableName) -> Result<bool> {
        let body = json!({"source": identifier(name), "destination": identifier(to)});
        self.change("POST", "tables/rename", Some(body), 409).await
    }

    async fn remove(
        &self,
        name: &TableName,
        old: &Entry,
        purges: bool,
        state: &SessionState,
    ) -> Result<bool> {
        if let Entry::Table(table) = old {
            Folder::at(&table.location, state)?;
        }
        self.change("DELETE", &format!("{}?purgeRequested={purges}", table_path(name)), None, 404)
            .await
    }

    async fn open_log(
        &self,
        name: &TableName,
        table: &TableEntry,
        state: &SessionState,
    ) -> Result<Option<Arc<dyn Version>>> {
        iceberg::open_in(self.clone(), name.clone(), Folder::at(&table.location, state)?).await
    }
}

//! The options of one write, and the settings behind them.

use std::collections::BTreeMap;

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use pelton_base::options::Bytes;
use pelton_base::{Error, Result};

extensions_options! {
    /// The `write.*` settings.
    pub struct WriteSettings {
        /// The size at which a task starts its next file in a folder.
        pub file_size: Bytes, default = Bytes(256 << 20)
        /// Let INSERT OVERWRITE replace only the partitions that get new rows.
        pub overwrite_partitions: bool, default = false
        /// Let VACUUM refuse to keep files for less time than the table's own retention.
        pub check_retention: bool, default = true
    }
}

impl ConfigExtension for WriteSettings {
    const PREFIX: &'static str = "write";
}

impl WriteSettings {
    pub fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

/// Each is taken out by the code that heeds it, so those that are left can be refused.
#[derive(Clone, Debug, Default)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn set(&mut self, key: &str, value: &str) {
        // The part after `::` is a column's name.
        let (name, column) = key.split_at(key.find("::").unwrap_or(key.len()));
        let name = name.to_lowercase();
        self.0.insert(format!("{}{column}", name.trim_start_matches("format.")), value.into());
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Sets an option that has not been given.
    pub fn suggest(&mut self, name: &str, value: &str) {
        self.0.entry(name.into()).or_insert_with(|| value.into());
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// `parse` gives `None` for a value that is not `wanted`.
    pub fn parse<T>(
        &mut self,
        name: &str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let refusal = || Error::sql(format!("the option '{name}' takes {wanted}, not '{value}'"));
        parse(&value).map(Some).ok_or_else(refusal)
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.parse(name, "true or false", |value| value.to_lowercase().parse().ok())
    }

    pub fn refuse_rest(&self, what: &str) -> Result<()> {
        let unknown = self.0.keys().next();
        unknown.map_or(Ok(()), |name| {
            Err(Error::unsupported(format!("the option '{name}' of {what}")))
        })
    }
}

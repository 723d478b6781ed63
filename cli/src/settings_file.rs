//! The user's saved settings, which flags override.

use std::io::ErrorKind;
use std::path::PathBuf;

use configparser::ini::Ini;

use crate::failure::{Failure, Result};

/// The section of the keys that come before any.
const TOP: &str = "default";

#[derive(Default)]
pub struct SettingsFile {
    pub master: Option<String>,
    pub tls: Option<PathBuf>,
    pub settings: Vec<(String, String)>,
}

impl SettingsFile {
    pub fn read() -> Result<Self> {
        let named = std::env::var_os("PELTON_SETTINGS").map(PathBuf::from);
        let usual = || Some(dirs::config_dir()?.join("pelton/settings.ini"));
        let Some(path) = named.clone().or_else(usual) else { return Ok(Self::default()) };
        let parsed = match std::fs::read_to_string(&path) {
            Ok(text) => Self::parse(text.trim_start_matches('\u{feff}')),
            Err(cause) if cause.kind() == ErrorKind::NotFound && named.is_none() => {
                Ok(Self::default())
            }
            Err(cause) => Err(cause.to_string()),
        };
        parsed.map_err(|cause| {
            Failure::Usage(format!("the settings file {}: {cause}", path.display()))
        })
    }

    fn parse(text: &str) -> std::result::Result<Self, String> {
        let (mut file, mut reader) = (Self::default(), Ini::new());
        reader.set_inline_comment_symbols(Some(&[]));
        for (section, entries) in reader.read(text.into())? {
            for (name, value) in entries {
                let key = if section == TOP { name } else { format!("{section}.{name}") };
                let value = value.ok_or_else(|| format!("write '{key}' as KEY = VALUE"))?;
                let value = value.trim_matches(['"', '\'']).to_owned();
                match key.as_str() {
                    "master" => file.master = Some(value),
                    "tls" => file.tls = Some(value.into()),
                    _ => file.settings.push((key, value)),
                }
            }
        }
        file.settings.sort();
        if !file.settings.is_empty() {
            let builder = pelton::Session::builder();
            let builder =
                file.settings.iter().fold(builder, |all, (key, value)| all.set(key, value));
            builder.check().map_err(|error| error.to_string())?;
        }
        Ok(file)
    }
}

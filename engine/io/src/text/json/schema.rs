//! Makes one schema of surveyed files.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use pelton_base::{Error, Result};

use super::Members;
use crate::names::are_alike;
use crate::text::{Contents, Options, Survey};

pub(in crate::text) fn schema(
    surveys: &[Arc<Survey>],
    options: &Options,
    keys: &[String],
    guesses: &mut Vec<String>,
) -> Result<SchemaRef> {
    if let Some(declared) = &options.declared {
        return Ok(Arc::clone(declared));
    }
    let files = surveys.iter().filter_map(|survey| match &survey.contents {
        Contents::Json(members) => Some((&survey.name, members)),
        _ => None,
    });
    let mut all = Members::default();
    for (name, members) in files.clone() {
        all.merge(members).map_err(|cause| {
            let disagrees = |(_, other): &(_, &Members)| (*other).clone().merge(members).is_err();
            let first = files.clone().find(disagrees).map_or(&surveys[0].name, |(first, _)| first);
            Error::input(format!("'{first}' and '{name}' cannot be one table: {cause}"))
        })?;
    }
    let all = all.join_spellings(&|name| keys.iter().any(|key| are_alike(key, name)));
    let all = all.map_err(|cause| Error::unreadable(&surveys[0].name, cause))?;
    for key in all.mixed_keys() {
        let (name, others) = (&surveys[0].name, if surveys.len() > 1 { " and others" } else { "" });
        guesses.push(format!(
            "'{name}'{others}: numbers or booleans under '{key}' are read as text, since no other type holds all its values"
        ));
    }
    Ok(Arc::new(Schema::new(all.fields())))
}

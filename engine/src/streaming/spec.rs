//! All that a task needs to know of its job.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::StreamingJob;
use super::fields::Fields;
use super::keys::{Order, Partitioner};
use super::settings::{INPUT_FORMAT, Settings, hadoop_class, no_class};
use crate::steps::check_partitions;

const TIMEOUT_MS: u64 = 600_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Tool {
    Identity,
    Aggregate,
    /// As it was written, and as words.
    Command(String, Vec<String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub(crate) id: u64,
    pub(crate) mapper: Tool,
    pub(crate) combiner: Tool,
    pub(crate) reducer: Tool,
    pub(crate) reducers: usize,
    /// How an input line is cut in two, if it is.
    pub(crate) input_fields: Option<Fields>,
    pub(crate) map_input_separator: Vec<u8>,
    pub(crate) map_output: Fields,
    pub(crate) reduce_input_separator: Vec<u8>,
    pub(crate) reduce_output: Fields,
    pub(crate) output_separator: Vec<u8>,
    pub(crate) partitioner: Partitioner,
    pub(crate) order: Order,
    pub(crate) most_unique_values: usize,
    pub(crate) environment: Vec<(String, String)>,
    /// The hash of the files that the commands find in their folder.
    pub(crate) shipped: Option<String>,
    /// The client's working folder.
    pub(crate) home: PathBuf,
    pub(crate) timeout: Option<Duration>,
    pub(crate) ignores_status: bool,
    pub(crate) reporter_prefix: String,
}

/// The first block of a mapper's input.
#[derive(Serialize, Deserialize)]
pub(crate) struct MapInput {
    pub url: String,
    pub start: u64,
    pub length: u64,
}

impl Spec {
    /// With no environment and no files yet.
    pub(crate) fn new(job: &StreamingJob, settings: &Settings, id: u64) -> Result<Self> {
        let fields = |separator: &str, count: &str| {
            Fields::new(settings.separator(separator), settings.number(count)?.unwrap_or(1))
        };
        let has_pairs = settings.class(INPUT_FORMAT) == Some("KeyValueTextInputFormat");
        // A mapper gets a key exactly if its input has one.
        if settings.flag("stream.map.input.ignoreKey")? == Some(has_pairs) {
            return Err(Error::setting(format!(
                "stream.map.input.ignoreKey={has_pairs} is not supported with this input format"
            )));
        }
        let pairs =
            settings.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator");
        let reducers = match job.reducer.as_deref() {
            Some("NONE") => 0,
            _ => settings.number("mapreduce.job.reduces")?.unwrap_or(1),
        };
        check_partitions(reducers.max(1))?;
        let mapper = Tool::new(job.mapper.as_deref(), "-mapper", job)?;
        if mapper == Tool::Identity && !has_pairs {
            return Err(Error::setting(
                "Hadoop's identity mapper would give each line its place in the file as its key. \
                 Use -mapper cat, or -inputformat KeyValueTextInputFormat",
            ));
        }
        let timeout = settings.number("mapreduce.task.timeout")?.unwrap_or(TIMEOUT_MS);
        let reducer = Tool::new(job.reducer.as_deref(), "-reducer", job)?;
        let combiner = Tool::new(job.combiner.as_deref(), "-combiner", job)?;
        Ok(Self {
            id,
            mapper,
            combiner: if reducer == Tool::Aggregate { Tool::Identity } else { combiner },
            reducer,
            reducers,
            input_fields: has_pairs
                .then(|| Fields::new(pairs.into_iter().take(1).collect(), 1))
                .transpose()?,
            map_input_separator: settings.separator("stream.map.input.field.separator"),
            map_output: fields(
                "stream.map.output.field.separator",
                "stream.num.map.output.key.fields",
            )?,
            reduce_input_separator: settings.separator("stream.reduce.input.field.separator"),
            reduce_output: fields(
                "stream.reduce.output.field.separator",
                "stream.num.reduce.output.key.fields",
            )?,
            output_separator: settings.separator("mapreduce.output.textoutputformat.separator"),
            partitioner: Partitioner::new(settings)?,
            order: Order::new(settings)?,
            most_unique_values: settings
                .number("aggregate.max.num.unique.values")?
                .unwrap_or(usize::MAX),
            environment: Vec::new(),
            shipped: None,
            home: std::env::current_dir().unwrap_or_default(),
            timeout: (timeout > 0).then(|| Duration::from_millis(timeout)),
            ignores_status: settings.flag("stream.non.zero.exit.is.failure")? == Some(false),
            reporter_prefix: settings
                .get("stream.stderr.reporter.prefix")
                .unwrap_or("reporter:")
                .into(),
        })
    }
}

impl Tool {
    fn new(text: Option<&str>, flag: &str, job: &StreamingJob) -> Result<Self> {
        let Some(text) = text else { return Ok(Self::Identity) };
        let is_shipped = job.files.iter().any(|file| file.rsplit(['/', '#']).next() == Some(text));
        match (flag, hadoop_class(text)) {
            ("-mapper", Some("IdentityMapper")) | ("-reducer", Some("NONE")) => Ok(Self::Identity),
            ("-reducer" | "-combiner", Some("IdentityReducer")) => Ok(Self::Identity),
            ("-reducer", Some("ValueAggregatorReducer")) => Ok(Self::Aggregate),
            ("-reducer", _) if text.eq_ignore_ascii_case("aggregate") => Ok(Self::Aggregate),
            _ if is_class(text) && !is_shipped && !Path::new(text).exists() => {
                Err(no_class(text, flag))
            }
            _ => match words(text) {
                words if words.is_empty() => Err(Error::setting(format!("{flag} has no command"))),
                words => Ok(Self::Command(text.into(), words)),
            },
        }
    }
}

/// Such as `com.example.Mapper`, but not `map.R`.
fn is_class(text: &str) -> bool {
    let is_word = |part: &str| part.chars().all(|c| c.is_alphanumeric() || "_$".contains(c));
    let is_name = |name: &str| name.len() > 2 && name.starts_with(char::is_uppercase);
    text.split('.').all(is_word) && text.rsplit_once('.').is_some_and(|(_, name)| is_name(name))
}

/// As in Hadoop, a word ends at a space and at either end of a quotation, and there are no escapes.
fn words(command: &str) -> Vec<String> {
    let mut quote = None;
    let ends_word = |sign: char| match quote {
        Some(open) => sign == open && quote.take().is_some(),
        None if matches!(sign, '\'' | '"') => quote.replace(sign).is_none(),
        None => sign == ' ',
    };
    command.split(ends_word).filter(|word| !word.is_empty()).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_is_cut_as_hadoop_cuts_it() {
        let words = super::words(r#"awk  -F'a b' "it's" '' $HOME\ |"#);
        assert_eq!(words, ["awk", "-F", "a b", "it's", "$HOME\\", "|"]);
    }
}

//! A job's `-D` settings. Those that tune Hadoop's machinery only reach the commands' environment.

use std::collections::BTreeMap;
use std::str::FromStr;

use pelton_base::{Error, Result};

use super::StreamingJob;

/// The names of Hadoop 1, which scripts still use, with those of today.
const OLD_NAMES: &[(&str, &str)] = &[
    (
        "key.value.separator.in.input.line",
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator",
    ),
    ("map.input.file", "mapreduce.map.input.file"),
    ("map.input.length", "mapreduce.map.input.length"),
    ("map.input.start", "mapreduce.map.input.start"),
    ("map.output.key.field.separator", "mapreduce.map.output.key.field.separator"),
    ("mapred.input.dir", "mapreduce.input.fileinputformat.inputdir"),
    ("mapred.job.id", "mapreduce.job.id"),
    ("mapred.job.name", "mapreduce.job.name"),
    ("mapred.map.max.attempts", "mapreduce.map.maxattempts"),
    ("mapred.map.tasks", "mapreduce.job.maps"),
    ("mapred.max.split.size", "mapreduce.input.fileinputformat.split.maxsize"),
    ("mapred.min.split.size", "mapreduce.input.fileinputformat.split.minsize"),
    ("mapred.output.compress", "mapreduce.output.fileoutputformat.compress"),
    ("mapred.output.compression.codec", "mapreduce.output.fileoutputformat.compress.codec"),
    ("mapred.output.dir", "mapreduce.output.fileoutputformat.outputdir"),
    ("mapred.output.key.comparator.class", "mapreduce.job.output.key.comparator.class"),
    ("mapred.output.value.groupfn.class", "mapreduce.job.output.group.comparator.class"),
    ("mapred.reduce.max.attempts", "mapreduce.reduce.maxattempts"),
    ("mapred.reduce.tasks", "mapreduce.job.reduces"),
    ("mapred.task.id", "mapreduce.task.attempt.id"),
    ("mapred.task.is.map", "mapreduce.task.ismap"),
    ("mapred.task.partition", "mapreduce.task.partition"),
    ("mapred.task.timeout", "mapreduce.task.timeout"),
    ("mapred.text.key.comparator.options", "mapreduce.partition.keycomparator.options"),
    ("mapred.text.key.partitioner.options", "mapreduce.partition.keypartitioner.options"),
    ("mapred.textoutputformat.separator", "mapreduce.output.textoutputformat.separator"),
    ("mapred.tip.id", "mapreduce.task.id"),
];

pub(crate) const INPUT_FORMAT: &str = "mapred.input.format.class";
pub(crate) const PARTITIONER: &str = "mapred.partitioner.class";
pub(crate) const COMPARATOR: &str = "mapreduce.job.output.key.comparator.class";

/// The settings that name a class, with the classes that Pelton has an equivalent for.
const CLASSES: &[(&str, &[&str])] = &[
    (INPUT_FORMAT, &["TextInputFormat", "KeyValueTextInputFormat"]),
    (PARTITIONER, &["HashPartitioner", "KeyFieldBasedPartitioner"]),
    (COMPARATOR, &["Text$Comparator", "KeyFieldBasedComparator"]),
    ("mapred.output.format.class", &["TextOutputFormat"]),
];

/// These would change a job's result, unless they have this value.
const FIXED: &[(&str, &str)] = &[
    ("stream.map.input", "text"),
    ("stream.map.output", "text"),
    ("stream.reduce.input", "text"),
    ("stream.reduce.output", "text"),
    ("textinputformat.record.delimiter", "\n"),
];

pub(crate) struct Settings(BTreeMap<String, String>);

/// A class's name without its package, if it is one of Hadoop's.
pub(crate) fn hadoop_class(name: &str) -> Option<&str> {
    let is_own = name.starts_with("org.apache.hadoop.") || !name.contains('.');
    name.rsplit('.').next().filter(|_| is_own)
}

pub(crate) fn no_class(class: &str, role: &str) -> Error {
    Error::setting(format!(
        "Pelton has no equivalent for the Java class {class}, which {role} names"
    ))
}

/// A setting as variables, under its old name too.
pub(crate) fn variables(key: &str, value: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let old = OLD_NAMES.iter().find(|(_, new)| *new == key).map(|(old, _)| *old);
    let variable =
        |key: &str| (key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), value.into());
    [Some(variable(key)), old.map(variable)].into_iter().flatten()
}

impl Settings {
    pub fn new(given: &[(String, String)]) -> Result<Self> {
        let current = |key: &String| {
            OLD_NAMES
                .iter()
                .find(|(old, _)| old == key)
                .map_or(key.clone(), |(_, new)| new.to_string())
        };
        let settings =
            Self(given.iter().map(|(key, value)| (current(key), value.clone())).collect());
        for (key, value) in &settings.0 {
            let known =
                CLASSES.iter().find(|(name, _)| name == key).map_or(&[][..], |(_, known)| known);
            let is_of_job = ["mapred", "stream."].iter().any(|start| key.starts_with(start));
            if is_of_job
                && key.ends_with(".class")
                && !hadoop_class(value).is_some_and(|c| known.contains(&c))
            {
                return Err(no_class(value, key));
            } else if FIXED
                .iter()
                .any(|(name, only)| name == key && !only.eq_ignore_ascii_case(value))
            {
                return Err(Error::setting(format!("{key}={value} is not supported")));
            }
        }
        Ok(settings)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn class(&self, key: &str) -> Option<&str> {
        self.get(key).and_then(hadoop_class)
    }

    pub fn separator(&self, key: &str) -> Vec<u8> {
        self.get(key).unwrap_or("\t").into()
    }

    pub fn number<N: FromStr>(&self, key: &str) -> Result<Option<N>> {
        self.parse(key, "a whole number")
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parse(key, "true or false")
    }

    fn parse<T: FromStr>(&self, key: &str, wanted: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            let refusal = |_| Error::setting(format!("{key} takes {wanted}, not '{value}'"));
            value.trim().to_lowercase().parse().map_err(refusal)
        };
        self.get(key).map(parse).transpose()
    }

    /// The extension of the output's compression.
    pub fn output_codec(&self) -> Result<Option<&'static str>> {
        const CODEC: &str = "mapreduce.output.fileoutputformat.compress.codec";
        let class = self.get(CODEC).unwrap_or("org.apache.hadoop.io.compress.DefaultCodec");
        match hadoop_class(class) {
            _ if self.flag("mapreduce.output.fileoutputformat.compress")? != Some(true) => Ok(None),
            Some("GzipCodec") => Ok(Some("gz")),
            Some("BZip2Codec") => Ok(Some("bz2")),
            Some("ZStandardCodec") => Ok(Some("zst")),
            _ => Err(no_class(class, CODEC)),
        }
    }

    /// Adds what Hadoop tells every task of its job.
    pub fn describe(&mut self, job: &StreamingJob, maps: usize, reducers: usize) {
        self.0.entry("mapreduce.job.name".into()).or_insert_with(|| "streamjob".into());
        let facts = [
            ("mapreduce.job.maps", maps.to_string()),
            ("mapreduce.job.reduces", reducers.to_string()),
            ("mapreduce.input.fileinputformat.inputdir", job.inputs.join(",")),
            ("mapreduce.output.fileoutputformat.outputdir", job.output.clone()),
        ];
        self.0.extend(facts.map(|(key, value)| (key.into(), value)));
    }

    pub fn environment(&self) -> Vec<(String, String)> {
        self.0.iter().flat_map(|(key, value)| variables(key, value)).collect()
    }
}

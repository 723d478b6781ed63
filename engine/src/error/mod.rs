//! Pelton's error, and how the wrapped errors of the libraries below become one plain message.

use std::any::Any;
use std::error::Error as StdError;

use arrow::error::ArrowError;
use datafusion::common::{Column, DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;
use parquet::errors::ParquetError;

/// The result of anything in Pelton that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. Its `Display` is the whole message, fit to show to a person.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The statement is not valid, or asks for something that Pelton does not do.
    Sql,
    /// A setting is unknown, or its value is not valid.
    Setting,
    /// A file or batch is missing, damaged or of the wrong shape.
    Input,
    /// The query failed as it ran, such as on an overflow or for lack of memory.
    Execution,
    /// There is no usable GPU, or it failed.
    Device,
    /// The query was cancelled.
    Cancelled,
    /// The scheduler or the workers cannot be reached, or were lost.
    Cluster,
}

impl Error {
    /// The sort of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The line of the statement `sql` at which the error lies, and below it a `^` at its place.
    pub fn excerpt(&self, sql: &str) -> Option<String> {
        crate::sql::excerpt(&self.message, sql).filter(|_| self.kind == ErrorKind::Sql)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: crate::io::stores::redact(&message.into()).into() }
    }

    pub(crate) fn sql(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Sql, message)
    }

    pub(crate) fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::sql(format!("{what} is not supported"))
    }

    pub(crate) fn setting(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setting, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn unreadable(path: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::input(format!("cannot read '{path}': {cause}"))
    }

    pub(crate) fn cluster(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Cluster, message)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the query was cancelled")
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        if let Some(error) = payload.downcast_ref::<Self>() {
            return error.clone();
        }
        internal(panic_message(payload))
    }

    /// A panic in the user's code.
    pub(crate) fn of_closure(payload: &(dyn Any + Send)) -> Self {
        Self::failed(format!("a closure panicked: {}", panic_message(payload)))
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Execution, message)
    }

    pub(crate) fn unsendable(what: &str, cause: postcard::Error) -> Self {
        Self::failed(format!(
            "{what} does not survive being serialized: {cause}. A type must always write the same \
             fields, so it cannot use serde's `flatten`, `tag`, `untagged` or `skip_serializing_if`"
        ))
    }

    /// Not a `From`, which would put DataFusion's error in the public interface.
    pub(crate) fn from_engine(error: DataFusionError) -> Self {
        let mut plain = describe(&error);
        if let Some(span) = error.diagnostic().and_then(|diagnostic| diagnostic.span)
            && !plain.message.contains("Line: ")
        {
            let place = format!(" at Line: {}, Column: {}", span.start.line, span.start.column);
            let message = plain.message.trim_end_matches('.');
            let end = [". ", ".\n", "\n"].iter().filter_map(|stop| message.find(stop)).min();
            plain.message.insert_str(end.unwrap_or(message.len()), &place);
        }
        plain
    }

    /// Carries this error through DataFusion, unchanged.
    pub(crate) fn into_engine(self) -> DataFusionError {
        DataFusionError::External(Box::new(self))
    }
}

/// Turns DataFusion's results into Pelton's.
pub(crate) trait Plain<T> {
    fn plain(self) -> Result<T>;
}

impl<T> Plain<T> for Result<T, DataFusionError> {
    fn plain(self) -> Result<T> {
        self.map_err(Error::from_engine)
    }
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

fn internal(cause: &str) -> Error {
    Error::new(ErrorKind::Execution, format!("internal error: {cause}"))
}

/// Describes the innermost cause.
fn describe(error: &(dyn StdError + 'static)) -> Error {
    if let Some(error) = error.downcast_ref::<Error>() {
        error.clone()
    } else if let Some(error) = error.downcast_ref().and_then(carried) {
        error
    } else if let Some(error) = error.downcast_ref::<DataFusionError>() {
        describe_engine(error)
    } else if let Some(error) = error.downcast_ref::<std::sync::Arc<DataFusionError>>() {
        describe_engine(error)
    } else if let Some(error) = error.downcast_ref::<ArrowError>() {
        describe_arrow(error)
    } else if let Some(error) = error.downcast_ref::<pelton_gpu::Error>() {
        describe_device(error)
    } else if let Some(ParquetError::External(cause)) = error.downcast_ref() {
        Error::input(describe(cause.as_ref()).message)
    } else if let Some(object_store::Error::NotFound { path, .. }) = error.downcast_ref() {
        Error::unreadable(path, "it does not exist")
    } else if let Some(object_store::Error::Generic { source, .. }) = error.downcast_ref() {
        Error::input(tidy(&source.to_string()))
    } else if error.is::<ParquetError>() || error.is::<object_store::Error>() {
        Error::input(tidy(&error.to_string()))
    } else {
        Error::new(ErrorKind::Execution, tidy(&error.to_string()))
    }
}

/// Pelton's own error, if it had to pass through a `Write`.
fn carried(error: &std::io::Error) -> Option<Error> {
    error.get_ref()?.downcast_ref().cloned()
}

fn describe_engine(error: &DataFusionError) -> Error {
    use DataFusionError as Engine;
    match error {
        Engine::SQL(error, _) => Error::sql(match error.as_ref() {
            ParserError::RecursionLimitExceeded => return crate::sql::too_deeply_nested(),
            ParserError::ParserError(text) if text.starts_with("No infix parser") => {
                let place = text.find(" at Line: ").map_or("", |at| &text[at..]);
                format!("syntax error: this dialect has no such operator{place}")
            }
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                format!("syntax error: {text}")
            }
        }),
        Engine::SchemaError(error, _) => Error::sql(match error.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => no_column(field, valid_fields),
            other => other.to_string(),
        }),
        Engine::Plan(text) if text.starts_with("Invalid function '") => {
            Error::sql(no_function(text))
        }
        Engine::Plan(text) => Error::sql(tidy(text)),
        Engine::NotImplemented(text) if text.starts_with("Unsupported ast node in") => {
            // The rest is a dump of the parser's tree, which starts with the construct's name.
            let dump = text.split_once(": ").map_or("", |(_, dump)| dump);
            let name = dump.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
            Error::unsupported(format!("an expression of the form {name}"))
        }
        Engine::NotImplemented(text) if text.contains("<subquery>") => Error::sql(
            "a subquery of this form, or in this place, is not supported. Write it as a join",
        ),
        Engine::NotImplemented(text) => {
            let says_so = ["support", "implement"].iter().any(|word| text.contains(word));
            Error::sql(if says_so { tidy(text) } else { format!("not supported: {}", tidy(text)) })
        }
        Engine::Configuration(text) => Error::setting(tidy(text)),
        Engine::Execution(text) => Error::new(ErrorKind::Execution, tidy(text)),
        Engine::Internal(text) => internal(&tidy(text)),
        Engine::ResourcesExhausted(text) => Error::new(
            ErrorKind::Execution,
            format!(
                "out of memory: {}. Raise the 'memory' setting, or use fewer threads",
                text.lines().last().map_or_else(String::new, tidy)
            ),
        ),
        Engine::ExecutionJoin(error) if error.is_cancelled() => Error::cancelled(),
        Engine::ExecutionJoin(error) => {
            let text = error.to_string();
            internal(text.split_once("with message ").map_or("a task failed", |(_, cause)| cause))
        }
        Engine::IoError(error) => carried(error).unwrap_or_else(|| Error::input(error.to_string())),
        other => match other.source() {
            Some(cause) => describe(cause),
            None => Error::new(ErrorKind::Execution, tidy(&other.message())),
        },
    }
}

fn describe_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::ExternalError(cause) => describe(cause.as_ref()),
        ArrowError::IoError(_, cause) if carried(cause).is_some() => describe(cause),
        ArrowError::DivideByZero => Error::new(ErrorKind::Execution, "division by zero"),
        ArrowError::ArithmeticOverflow(text) => {
            let operation = text.trim_start_matches("Overflow happened on: ");
            Error::new(ErrorKind::Execution, format!("overflow: {operation}"))
        }
        ArrowError::CsvError(text)
        | ArrowError::JsonError(text)
        | ArrowError::IpcError(text)
        | ArrowError::ParquetError(text)
        | ArrowError::IoError(text, _) => Error::input(tidy(text)),
        ArrowError::ParseError(text) if text.contains(" at line ") => Error::input(tidy(text)),
        other => Error::new(ErrorKind::Execution, tidy(&other.to_string())),
    }
}

fn describe_device(error: &pelton_gpu::Error) -> Error {
    match error {
        pelton_gpu::Error::Input(cause) => describe(cause.as_ref()),
        pelton_gpu::Error::Cancelled => Error::cancelled(),
        pelton_gpu::Error::Source(text) => Error::sql(text),
        pelton_gpu::Error::Arithmetic(text) => Error::new(ErrorKind::Execution, *text),
        other => Error::new(ErrorKind::Device, other.to_string()),
    }
}

/// DataFusion names the nearest, however far it is.
fn no_function(text: &str) -> String {
    let mut quoted = text.split('\'').skip(1).step_by(2);
    let name = quoted.next().unwrap_or_default();
    match quoted.next().filter(|other| strsim::normalized_damerau_levenshtein(name, other) > 0.6) {
        Some(other) if other == name => {
            format!("the function '{name}' does not take these arguments")
        }
        Some(other) => format!("there is no function '{name}'. Did you mean '{other}'?"),
        None => format!("there is no function '{name}'"),
    }
}

fn no_column(wanted: &Column, columns: &[Column]) -> String {
    const LISTED: usize = 20;
    let mut message = format!("there is no column '{}'", wanted.flat_name());
    let mut names: Vec<&str> = Vec::new();
    for column in columns {
        if !names.contains(&column.name()) {
            names.push(column.name());
        }
    }
    let close = |name: &&str| {
        strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &wanted.name.to_lowercase())
            > 0.5
    };
    if let Some(same) = columns.iter().find(|column| column.name == wanted.name) {
        message += &format!(". Did you mean '{}'?", same.flat_name());
    } else if let Some(name) = nearest(wanted.name(), names.iter().copied()).filter(close) {
        message += &format!(". Did you mean '{name}'?");
    } else if !names.is_empty() {
        message += &format!(". The columns are {}", names[..names.len().min(LISTED)].join(", "));
        if names.len() > LISTED {
            message += &format!(" and {} more", names.len() - LISTED);
        }
    }
    message
}

/// The candidate that the fewest edits turn `name` into.
pub(crate) fn nearest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .min_by_key(|other| strsim::damerau_levenshtein(&name, &other.to_lowercase()))
}

/// Strips the labels of wrapper types that a library has already flattened into its text.
fn tidy(text: &str) -> String {
    const NOISE: &[&str] = &[
        "Arrow error: ",
        "Arrow: ",
        "Cast error: ",
        "Compute error: ",
        "Csv error: ",
        "EOF: ",
        "Error during planning: ",
        "Execution error: ",
        "External error: ",
        "External: ",
        "Internal error: ",
        "Invalid argument error: ",
        "Json error: ",
        "Parquet argument error: ",
        "Parquet error: ",
        "Parser error: ",
        "Schema error: ",
        "\nThis issue was likely caused by a bug in DataFusion's code. Please help us to resolve \
         this by filing a bug report in our issue tracker: \
         https://github.com/apache/datafusion/issues",
    ];
    let text = NOISE.iter().fold(text.to_owned(), |text, noise| text.replace(noise, ""));
    text.trim_start_matches("Error: ").trim().to_owned()
}

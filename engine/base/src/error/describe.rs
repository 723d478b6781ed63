//! Makes one plain message of the wrapped errors of the libraries below.

use std::error::Error as StdError;

use arrow::error::ArrowError;
use datafusion::common::{Column, DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;
use parquet::errors::ParquetError;

use super::{internal, nearest};
use crate::{Error, ErrorKind};

/// Describes the innermost cause.
pub fn describe(error: &(dyn StdError + 'static)) -> Error {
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
    } else if let Some(ParquetError::External(cause)) = error.downcast_ref() {
        Error::input(describe(cause.as_ref()).message)
    } else if let Some(object_store::Error::NotFound { path, .. }) = error.downcast_ref() {
        Error::unreadable(path, "it does not exist")
    } else if let Some(object_store::Error::Precondition { source, .. }) = error.downcast_ref() {
        Error::input(tidy(&source.to_string()))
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

pub(super) const OUT_OF_MEMORY: &str = "out of memory";

fn describe_engine(error: &DataFusionError) -> Error {
    use DataFusionError as Engine;
    match error {
        Engine::SQL(error, _) => Error::sql(match error.as_ref() {
            ParserError::RecursionLimitExceeded => return super::too_deeply_nested(),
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
        Engine::NotImplemented(text)
            if ["<subquery>", "OuterReferenceColumn"].iter().any(|sign| text.contains(sign)) =>
        {
            Error::unsupported("a subquery in this place")
        }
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
                "{OUT_OF_MEMORY}: {}. Raise the 'memory' setting, or use fewer threads",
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

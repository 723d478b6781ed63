//! Pelton's error.

mod describe;
mod excerpt;

use std::any::Any;
use std::panic::AssertUnwindSafe;

use datafusion::common::DataFusionError;
use futures::FutureExt;

use self::describe::OUT_OF_MEMORY;
pub use self::describe::describe;

/// The levels of brackets, subqueries and the like.
pub const MAX_NESTING: usize = 256;

const INTERNAL: &str = "internal error";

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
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
        excerpt::excerpt(&self.message, sql).filter(|_| self.kind == ErrorKind::Sql)
    }

    /// By its message, which is all that comes from a worker.
    #[doc(hidden)]
    pub fn is_out_of_memory(&self) -> bool {
        self.kind == ErrorKind::Execution && self.message.starts_with(OUT_OF_MEMORY)
    }

    /// Whether it is a panic or a broken assumption, of Pelton's or of a library's.
    #[doc(hidden)]
    pub fn is_internal(&self) -> bool {
        self.kind == ErrorKind::Execution && self.message.starts_with(INTERNAL)
    }

    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: crate::secrets::redact(&message.into()).into() }
    }

    #[doc(hidden)]
    pub fn sql(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Sql, message)
    }

    #[doc(hidden)]
    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::sql(format!("{what} is not supported"))
    }

    #[doc(hidden)]
    pub fn setting(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setting, message)
    }

    #[doc(hidden)]
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    #[doc(hidden)]
    pub fn unreadable(path: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::input(format!("cannot read '{path}': {cause}"))
    }

    #[doc(hidden)]
    pub fn cluster(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Cluster, message)
    }

    #[doc(hidden)]
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the query was cancelled")
    }

    #[doc(hidden)]
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        if let Some(error) = payload.downcast_ref::<Self>() {
            return error.clone();
        }
        internal(panic_message(payload))
    }

    /// A panic in the user's code.
    #[doc(hidden)]
    pub fn of_closure(payload: &(dyn Any + Send)) -> Self {
        Self::failed(format!("a closure panicked: {}", panic_message(payload)))
    }

    #[doc(hidden)]
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Execution, message)
    }

    #[doc(hidden)]
    pub fn unsendable(what: &str, cause: postcard::Error) -> Self {
        Self::failed(format!(
            "{what} does not survive being serialized: {cause}. A type must always write the same \
             fields, so it cannot use serde's `flatten`, `tag`, `untagged` or `skip_serializing_if`"
        ))
    }

    /// Not a `From`, which would put DataFusion's error in the public interface.
    #[doc(hidden)]
    pub fn from_engine(error: DataFusionError) -> Self {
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
    #[doc(hidden)]
    pub fn into_engine(self) -> DataFusionError {
        DataFusionError::External(Box::new(self))
    }
}

/// Turns DataFusion's results into Pelton's.
pub trait Plain<T> {
    fn plain(self) -> Result<T>;
}

impl<T> Plain<T> for Result<T, DataFusionError> {
    fn plain(self) -> Result<T> {
        self.map_err(Error::from_engine)
    }
}

/// Makes an error of a panic in `work`.
pub async fn catching<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref())))
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

pub fn too_deeply_nested() -> Error {
    Error::sql(format!("the statement is nested too deeply: the limit is {MAX_NESTING} levels"))
}

fn internal(cause: &str) -> Error {
    Error::new(ErrorKind::Execution, format!("{INTERNAL}: {cause}"))
}

/// The candidate that the fewest edits turn `name` into.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .min_by_key(|other| strsim::damerau_levenshtein(&name, &other.to_lowercase()))
}

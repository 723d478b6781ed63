//! Standard error: notes, the engine's warnings and progress. A failure to write there is ignored.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// Writes a line in one piece.
pub fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints the engine's events up to the level in `PELTON_LOG`, or else up to `default`.
pub fn show_events(default: Level) {
    let level = std::env::var("PELTON_LOG").ok().and_then(|level| level.parse().ok());
    let subscriber = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_writer(io::stderr)
        .with_max_level(level.unwrap_or(default))
        .event_format(Plain)
        .finish();
    // `init` would also print what the libraries say through `log`.
    tracing::subscriber::set_global_default(subscriber).ok();
}

/// An event as `warning: message`.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        match *event.metadata().level() {
            Level::WARN => write!(writer, "warning: ")?,
            level => write!(writer, "{}: ", level.as_str().to_lowercase())?,
        }
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}

/// A line that stays on a terminal until this value is dropped. Elsewhere nothing is shown.
pub struct Progress(());

impl Progress {
    pub fn show(line: impl Display) -> Self {
        Self::replace_line(line);
        Self(())
    }

    pub fn update(&self, line: impl Display) {
        Self::replace_line(line);
    }

    fn replace_line(line: impl Display) {
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K{line}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        Self::replace_line("");
    }
}

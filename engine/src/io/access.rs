//! The places that a server's clients may read and write.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::SessionState;

use super::stores::{Place, resolve, shown};
use crate::{Error, Result, Session};

/// A session without one may use any place.
pub(crate) struct Access(Vec<Place>);

/// With its links followed, as far as it exists.
fn real(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

impl Access {
    pub fn limit(session: &Session, paths: &[String]) -> Result<()> {
        let places = paths.iter().map(|path| resolve(path, session.state().runtime_env()));
        let access = Arc::new(Self(places.collect::<Result<_>>()?));
        session.edit(|state| {
            state.config_mut().set_extension(Arc::clone(&access));
            Ok(())
        })
    }

    pub(super) fn is_limited(state: &SessionState) -> bool {
        state.config().get_extension::<Self>().is_some()
    }

    /// `place` is absent for what has none, such as a pipe.
    pub(super) fn check(state: &SessionState, name: &str, place: Option<&Place>) -> Result<()> {
        let Some(access) = state.config().get_extension::<Self>() else { return Ok(()) };
        let holds =
            |allowed: &Place, place: &Place| match allowed.local_path().zip(place.local_path()) {
                Some((allowed, path)) => {
                    real(&allowed).zip(real(&path)).is_some_and(|(a, b)| b.starts_with(a))
                }
                None => allowed.url == place.url && place.path.prefix_matches(&allowed.path),
            };
        match place.is_some_and(|place| access.0.iter().any(|allowed| holds(allowed, place))) {
            true => Ok(()),
            false => Err(Error::input(format!(
                "'{}' is outside the paths that the server allows",
                shown(name)
            ))),
        }
    }
}

//! The places that a server's clients may read and write.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::SessionState;
use pelton_base::secrets::shown;
use pelton_base::{Error, Result};

use crate::stores::{Place, resolve};

/// A session without one may use any place.
pub struct Access(Vec<Place>);

/// With its links followed, as far as it exists.
fn real(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

impl Access {
    /// A session is limited to these paths once its configuration has this as an extension.
    pub fn new(paths: &[String], state: &SessionState) -> Result<Arc<Self>> {
        let places = paths.iter().map(|path| resolve(path, state.runtime_env()));
        Ok(Arc::new(Self(places.collect::<Result<_>>()?)))
    }

    pub fn is_limited(state: &SessionState) -> bool {
        state.config().get_extension::<Self>().is_some()
    }

    /// `place` is absent for what has none, such as a pipe.
    pub(super) fn check(state: &SessionState, name: &str, place: Option<&Place>) -> Result<()> {
        state.config().get_extension::<Self>().map_or(Ok(()), |access| access.admit(name, place))
    }

    pub(super) fn admit(&self, name: &str, place: Option<&Place>) -> Result<()> {
        let holds =
            |allowed: &Place, place: &Place| match allowed.local_path().zip(place.local_path()) {
                Some((allowed, path)) => {
                    real(&allowed).zip(real(&path)).is_some_and(|(a, b)| b.starts_with(a))
                }
                None => allowed.url == place.url && place.path.prefix_matches(&allowed.path),
            };
        match place.is_some_and(|place| self.0.iter().any(|allowed| holds(allowed, place))) {
            true => Ok(()),
            false => Err(Error::input(format!(
                "'{}' is outside the paths that the server allows",
                shown(name)
            ))),
        }
    }
}

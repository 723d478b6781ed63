//! Tables that last. `tests/slt` has their statements in every mode, and `bench/tests` other programs' tables.

mod catalog;
mod logs;
mod merges;

use pelton::{GpuMode, Session};

use crate::support::{Folder, session};

/// A new session, as another process would have, whose catalog is in the folder.
fn session_in(folder: &Folder) -> Session {
    let session = session(GpuMode::Off);
    session.set("catalog.uri", &folder.path("warehouse")).unwrap();
    session
}

//! Programs that embed Pelton.

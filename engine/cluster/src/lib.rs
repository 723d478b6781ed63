//! What joins the processes of a cluster: the network, its protocol, the scheduler and the shuffle.
//! It knows no SQL, and a task's plan is only bytes here.
//!
//! The [`scheduler`] knows how a job's stages depend on each other, and decides
//! which tasks are ready, and what runs again after a failure.
//!
//! Each party holds an open stream to the scheduler, and is gone when that ends. So a message is
//! never lost on its own, and a client that dies takes its job along.
//!
//! It is a part of `pelton`. Only what that re-exports is kept from one release to the next.

#[cfg(feature = "network")]
pub mod net;
#[cfg(feature = "web")]
pub mod owner;
pub mod protocol;
#[cfg(feature = "network")]
pub mod scheduler;
pub mod shuffle;
#[cfg(feature = "web")]
pub mod web;

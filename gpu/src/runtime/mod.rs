//! Devices, their memory and their programs. Every OpenCL call, and all `unsafe`, is in here.
//!
//! All commands of one physical device go through one in-order queue. So a buffer may be dropped,
//! and reused, while commands on it are still waiting. Nothing here panics after a device fault.

mod binaries;
mod context;
mod device;
mod discovery;
mod faults;
mod handle;
mod memory;
mod program;
mod staging;
#[cfg(test)]
mod tests;
mod turns;
mod watch;

pub use context::Limits;
pub use device::{Device, Launch, Read};
pub use discovery::{DeviceInfo, DeviceKind, choose, devices};
pub use faults::Faults;
pub use memory::{Buffer, Reclaimer};
pub use program::{Arg, Program};
pub use staging::STAGING_BYTES;
pub use turns::Turn;

/// The work items in a group, as `base.cl` has it.
pub(crate) const GROUP_SIZE: usize = 256;

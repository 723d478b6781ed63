//! Devices, their memory and their programs. Every OpenCL call, and all `unsafe`, is in here.
//!
//! All commands of one physical device go through one in-order queue. So a buffer may be dropped,
//! and reused, while commands on it are still waiting. Only an [`Upload`] has another, so that it
//! overlaps kernels. Nothing here panics after a device fault.

mod binaries;
mod compilers;
mod context;
mod device;
mod discovery;
mod faults;
mod handle;
mod memory;
mod program;
mod programs;
mod staging;
#[cfg(test)]
mod tests;
mod turns;
mod upload;
mod watch;

pub(crate) use binaries::has_mark;
pub use compilers::{compile_for_parent, start_compilers_with};
pub use context::Limits;
pub use device::{Device, Launch, Read};
pub use discovery::{DeviceInfo, DeviceKind, choose, devices, equals, may_have_gpu};
pub use faults::Faults;
pub use memory::{Buffer, Reclaimer};
pub use program::{Arg, Program};
pub use programs::ProgramSource;
pub use staging::STAGING_BYTES;
pub use turns::Turn;
pub use upload::Upload;

/// The work items in a group, as `base.cl` has it.
pub(crate) const GROUP_SIZE: usize = 256;

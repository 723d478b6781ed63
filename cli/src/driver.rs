//! Shortens a job's waits for a GPU's driver, in ways that only the owner of a process may choose.

use std::process::Command;

use pelton::daemon::{compile_for_parent, start_compilers_with};

use crate::allocator;
use crate::failure::{Failure, Result};

/// NVIDIA's driver opens eight channels to a GPU, which takes 150 ms with closing them. Pelton fills two.
const CHANNELS: &str = "CUDA_DEVICE_MAX_CONNECTIONS";

/// Other processes take host memory that no budget counts.
const LEAST_BUDGET: u64 = 8 << 30;

/// Call it before any thread starts. It is not for a command that starts users' programs, since they
/// would inherit the variable.
pub fn speed_up() {
    if std::env::var_os(CHANNELS).is_none() {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var(CHANNELS, "2") };
    }
    start_compilers_with(|| {
        let mut command = Command::new(crate::PROGRAM.get()?);
        command.arg("compile-kernels");
        (allocator::budget() >= LEAST_BUDGET).then_some(command)
    });
}

pub fn compile_kernels(device: usize) -> Result<()> {
    compile_for_parent(device).map_err(|cause| Failure::Job(cause.to_string()))
}

//! Compiles the parts of the decoder.

use std::sync::atomic::Ordering::Relaxed;

use super::Codec;
use crate::codegen::{DECODE, UNPACK, ZSTD};
use crate::error::Result;
use crate::exec::{Profile, side_by_side};
use crate::runtime::{Device, Program, has_mark};
use crate::source::Query;

fn parts(codec: Codec) -> &'static [&'static str] {
    if codec == Codec::Zstd { &[ZSTD, DECODE, UNPACK] } else { &[DECODE, UNPACK] }
}

/// Compiles what most pages of this codec need, unless that has been done.
pub fn prepare(query: &Query, codec: Codec) -> Result<()> {
    side_by_side(parts(codec), |kernels| program(query, kernels).map(drop))
        .collect::<Result<()>>()?;
    query.device.leave_mark(DECODE);
    Ok(())
}

/// Whether [`prepare`] has ended on this machine, for any device. It does not load OpenCL.
pub fn is_prepared() -> bool {
    has_mark(DECODE)
}

/// Whether it has ended in this process.
pub fn is_compiled(device: &Device, codec: Codec) -> bool {
    parts(codec).iter().all(|kernels| device.has_program(&Profile::of(device).source(*kernels)))
}

pub(super) fn program(query: &Query, kernels: &str) -> Result<Program> {
    let (program, time) = query.device.program(&Profile::of(&query.device).source(kernels))?;
    if !time.is_zero() {
        tracing::debug!("a part of the decoder compiled in {time:.1?}");
    }
    query.counters.compile_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    Ok(program)
}

//! `pelton devices`: lists the OpenCL devices.

use std::io::{self, Write};

use pelton::DeviceInfo;

use crate::failure::Result;

pub fn run() -> Result<()> {
    let devices = pelton::devices();
    let mut out = io::stdout().lock();
    if devices.is_empty() {
        writeln!(out, "No OpenCL device was found. Queries run on the CPU.")?;
    }
    for device in &devices {
        let DeviceInfo { index, name, kind, compute_units, platform, driver, .. } = device;
        let gibibytes = device.memory as f64 / f64::from(1 << 30);
        writeln!(out, "{index}: {name}")?;
        writeln!(out, "   {kind}, {compute_units} compute units, {gibibytes:.1} GiB")?;
        writeln!(out, "   {platform}, driver {driver}")?;
        match (&device.unusable, &device.passed_over) {
            (Some(reason), _) => writeln!(out, "   cannot be used: {reason}")?,
            (None, Some(reason)) => writeln!(out, "   not used by --gpu auto: {reason}")?,
            (None, None) => writeln!(out, "   used by --gpu auto")?,
        }
    }
    Ok(())
}

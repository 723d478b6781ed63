//! Which device a worker uses. Those on one host each lock a file to say which they took.

use std::fs::{File, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;

use pelton_base::{Error, ErrorKind, Result};
use pelton_cluster::protocol::DeviceShare;
use pelton_gpu::runtime::choose;
use pelton_operators::GpuMode;

use crate::cluster::device_share;
use crate::cluster::processes::usable_gpus;
use crate::session::Session;

/// With these, a batch system shows each process other devices under the same numbers.
const VISIBILITY: [&str; 3] =
    ["CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES"];

pub(super) struct DeviceLease {
    pub share: Option<DeviceShare>,
    _lock: Option<File>,
}

impl DeviceLease {
    /// Points the session at the device.
    pub fn take(session: &Session) -> Result<Self> {
        let mode: Option<GpuMode> = session.get("gpu.mode")?.and_then(|mode| mode.parse().ok());
        let budget = session.get("gpu.memory")?.and_then(|bytes| bytes.parse().ok());
        let selector = session.get("gpu.device")?;
        if mode == Some(GpuMode::Off) {
            return Ok(Self { share: None, _lock: None });
        }
        let gpus = match &selector {
            Some(_) => Vec::from_iter(choose(selector.as_deref(), false)),
            None => usable_gpus(),
        };
        let may_share = budget.is_some() || selector.is_some() || mode != Some(GpuMode::Auto);
        let indexes: Vec<_> = gpus.iter().map(|gpu| gpu.index).collect();
        let taken =
            lock_first_free(&std::env::temp_dir(), &indexes, may_share).map_err(|cause| {
                Error::new(
                    ErrorKind::Device,
                    format!("cannot note which GPU this worker takes: {cause}"),
                )
            })?;
        let (device, lock) = match taken {
            Some((index, lock)) => (gpus.into_iter().find(|gpu| gpu.index == index), Some(lock)),
            None if gpus.is_empty() => (choose(selector.as_deref(), true).ok(), None),
            None => {
                tracing::warn!(
                    "other workers have taken every GPU. To share one, give each --gpu-memory"
                );
                (None, None)
            }
        };
        if let Some(device) = &device {
            session.set("gpu.device", &device.index.to_string())?;
        }
        let share = device.map(|device| device_share(device, budget));
        Ok(Self { share, _lock: lock })
    }
}

/// Takes a lease on the device that has the fewest workers, or unless `may_share`, none.
fn lock_first_free(
    folder: &Path,
    devices: &[usize],
    may_share: bool,
) -> io::Result<Option<(usize, File)>> {
    let mut visible = DefaultHasher::new();
    // SAFETY: `getuid` has no preconditions.
    (VISIBILITY.map(std::env::var_os), unsafe { libc::getuid() }).hash(&mut visible);
    for lease in (0..).take_while(|lease| !devices.is_empty() && (may_share || *lease == 0)) {
        for &device in devices {
            let name = format!("pelton-gpu-{:x}-{device}-{lease}.lock", visible.finish());
            let file = OpenOptions::new().create(true).append(true).open(folder.join(name))?;
            match file.try_lock() {
                Ok(()) => return Ok(Some((device, file))),
                Err(std::fs::TryLockError::WouldBlock) => {}
                Err(std::fs::TryLockError::Error(cause)) => return Err(cause),
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_take_a_device_each_and_then_share_evenly() {
        let folder = tempfile::tempdir().unwrap();
        let take = |may_share| lock_first_free(folder.path(), &[0, 1], may_share).unwrap();
        let mut leases = vec![take(false), take(false), take(false), take(true), take(true)];
        let devices: Vec<_> =
            leases.iter().map(|lease| lease.as_ref().map(|lease| lease.0)).collect();
        assert_eq!(devices, [Some(0), Some(1), None, Some(0), Some(1)]);
        leases.remove(1);
        assert_eq!(take(false).unwrap().0, 1);
    }
}

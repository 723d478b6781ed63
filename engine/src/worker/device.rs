//! Which device a worker uses. Those on one host each lock a file to say which they took.

use std::fs::{File, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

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
    /// The files that the users of each other GPU lock, unless it must keep to its own.
    others: Option<Vec<PathBuf>>,
    _locks: Vec<File>,
}

impl DeviceLease {
    /// Points the session at the device.
    pub fn take(session: &Session) -> Result<Self> {
        let mode: Option<GpuMode> = session.get("gpu.mode")?.and_then(|mode| mode.parse().ok());
        let budget = session.get("gpu.memory")?.and_then(|bytes| bytes.parse().ok());
        let selector = session.get("gpu.device")?;
        if mode == Some(GpuMode::Off) {
            return Ok(Self { share: None, others: None, _locks: Vec::new() });
        }
        let gpus = match &selector {
            Some(_) => Vec::from_iter(choose(selector.as_deref(), false)),
            None => usable_gpus(),
        };
        let may_share = budget.is_some() || selector.is_some() || mode != Some(GpuMode::Auto);
        let indexes: Vec<_> = gpus.iter().map(|gpu| gpu.index).collect();
        let unnoted = |cause| {
            Error::new(
                ErrorKind::Device,
                format!("cannot note which GPU this worker takes: {cause}"),
            )
        };
        let folder = std::env::temp_dir();
        let taken = lock_first_free(&folder, &indexes, may_share).map_err(unnoted)?;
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
        let (mut locks, mut others) = (Vec::from_iter(lock), None);
        if let Some(device) = &device {
            session.set("gpu.device", &device.index.to_string())?;
            // Not the leases themselves, since a look at one would make it seem taken.
            let users = |index: usize| lock_file(&folder, index, "users");
            let own = open(&users(device.index)).and_then(|file| file.lock_shared().map(|()| file));
            locks.push(own.map_err(unnoted)?);
            let rest = indexes.iter().filter(|&&index| index != device.index);
            others = selector.is_none().then(|| rest.map(|&index| users(index)).collect());
        }
        let share = device.map(|device| device_share(device, budget));
        Ok(Self { share, others, _locks: locks })
    }

    /// Whether no worker has any of the machine's other GPUs just now.
    pub fn may_use_all(&self) -> bool {
        let is_unused = |users: &PathBuf| open(users).is_ok_and(|file| file.try_lock().is_ok());
        self.others.as_ref().is_some_and(|others| others.iter().all(is_unused))
    }
}

fn lock_file(folder: &Path, device: usize, purpose: &str) -> PathBuf {
    let mut visible = DefaultHasher::new();
    // SAFETY: `getuid` has no preconditions.
    (VISIBILITY.map(std::env::var_os), unsafe { libc::getuid() }).hash(&mut visible);
    folder.join(format!("pelton-gpu-{:x}-{device}-{purpose}.lock", visible.finish()))
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

/// Takes a lease on the device that has the fewest workers, or unless `may_share`, none.
fn lock_first_free(
    folder: &Path,
    devices: &[usize],
    may_share: bool,
) -> io::Result<Option<(usize, File)>> {
    for lease in (0..).take_while(|lease| !devices.is_empty() && (may_share || *lease == 0)) {
        for &device in devices {
            let file = open(&lock_file(folder, device, &lease.to_string()))?;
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

    #[test]
    fn a_worker_has_every_gpu_only_while_it_is_alone() {
        let folder = tempfile::tempdir().unwrap();
        let others = Vec::from_iter((1..3).map(|device| lock_file(folder.path(), device, "users")));
        let neighbour = open(&others[1]).unwrap();
        let lease = DeviceLease { share: None, others: Some(others), _locks: Vec::new() };
        neighbour.lock_shared().unwrap();
        assert!(!lease.may_use_all());
        neighbour.unlock().unwrap();
        assert!(lease.may_use_all());
    }
}

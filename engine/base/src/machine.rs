//! How many cores and how much memory this process may take, and where its scratch files take none.

use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};

/// For the program's code, its threads and its plans.
const PROGRAM_BYTES: usize = 128 << 20;
const LEAST_BUDGET: usize = 16 << 20;

/// The machine's memory, or the limit of this process's cgroup if that is less.
pub fn memory_limit() -> usize {
    static LIMIT: LazyLock<usize> = LazyLock::new(|| {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limit = cgroup_limit(&groups, Path::new("/sys/fs/cgroup"));
        limit.unwrap_or(usize::MAX).min(physical_memory())
    });
    *LIMIT
}

/// A process can peak at one and a half times its budget.
pub fn default_budget() -> usize {
    (memory_limit().saturating_sub(PROGRAM_BYTES) / 3 * 2).max(LEAST_BUDGET)
}

fn physical_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    usize::try_from(pages.saturating_mul(size)).unwrap_or(usize::MAX)
}

/// The least limit of a group and of those above it. A container may see only the last of them, as
/// the root of the mount.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<usize> {
    let mut files = Vec::new();
    for (controllers, group) in
        groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
    {
        let (root, names): (_, &[_]) = match controllers {
            "" => (mount.to_owned(), &["memory.max", "memory.high"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), &["memory.limit_in_bytes"])
            }
            _ => continue,
        };
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            files.extend(names.iter().map(|name| root.join(folder).join(name)));
        }
    }
    files.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// The folder for temporary files, unless that is a `/tmp` in memory and there is one on a disk.
pub fn default_scratch() -> PathBuf {
    let (usual, lasting) = (std::env::temp_dir(), Path::new("/var/tmp"));
    let is_better = std::env::var_os("TMPDIR").is_none()
        && is_in_memory(&usual)
        && !is_in_memory(lasting)
        && tempfile::tempfile_in(lasting).is_ok();
    if is_better { lasting.into() } else { usual }
}

#[cfg(target_os = "linux")]
fn is_in_memory(folder: &Path) -> bool {
    let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    // SAFETY: all zeros are a valid `statfs`, and both pointers outlive the call.
    unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        libc::statfs(path.as_ptr(), &mut found) == 0 && found.f_type == libc::TMPFS_MAGIC
    }
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The bytes of the `memory` setting.
pub fn budget_of(pool: &Arc<dyn MemoryPool>) -> usize {
    match pool.memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        _ => usize::MAX,
    }
}

/// The most bytes of one call's results. They are copied at least once.
pub fn largest_result() -> usize {
    default_budget() / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_above_a_process_counts_in_either_version_of_cgroups() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("memory.max", "9000"),
            ("jobs/memory.max", "7000"),
            ("jobs/one/memory.max", "max"),
            ("jobs/two/memory.high", "6000"),
            ("memory/memory.limit_in_bytes", "5000"),
            ("memory/slurm/memory.limit_in_bytes", "4000"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{limit}\n")).unwrap();
        }
        let limit = |groups| cgroup_limit(groups, mount.path());
        assert_eq!(limit("0::/\n"), Some(9000));
        assert_eq!(limit("0::/jobs/one\n"), Some(7000));
        assert_eq!(limit("0::/jobs/two\n"), Some(6000));
        assert_eq!(limit("5:cpu:/jobs\n4:memory:/docker/hidden\n"), Some(5000));
        assert_eq!(limit("4:blkio,memory:/slurm/step\n"), Some(4000));
        assert_eq!(limit("5:cpu:/jobs\n"), None);
    }
}

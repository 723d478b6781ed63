//! Which OpenCL devices there are, and which of them to use.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::{fmt, ptr};

use opencl3::device;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
use opencl3::platform::{Platform, get_platforms};
use opencl3::types::{cl_int, cl_platform_id, cl_uint};

use crate::error::{Error, Result};
use crate::runtime::GROUP_SIZE;

/// Containers often have NVIDIA's driver without the file that registers it with the loader.
const NVIDIA_DRIVERS: [&str; 2] =
    ["libnvidia-opencl.so.1", "/usr/local/nvidia/lib64/libnvidia-opencl.so.1"];

/// What the kernel's drivers for NVIDIA's and AMD's cards create.
const DRIVER_FILES: [&str; 2] = ["/dev/nvidiactl", "/dev/kfd"];

static DEVICES: OnceLock<Vec<DeviceInfo>> = OnceLock::new();

/// What sort of processor a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// The host's own cores, or a simulator on them.
    Cpu,
    /// Another accelerator.
    Other,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Gpu => "GPU",
            Self::Cpu => "CPU",
            Self::Other => "other",
        })
    }
}

/// An OpenCL device of this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its position in [`devices`].
    pub index: usize,
    /// The name that its driver gives it.
    pub name: String,
    /// The name of its OpenCL implementation.
    pub platform: String,
    /// The version of its driver.
    pub driver: String,
    /// What sort of processor it is.
    pub kind: DeviceKind,
    /// The bytes of memory that it has.
    pub memory: u64,
    /// The number of its multiprocessors or cores.
    pub compute_units: usize,
    /// Whether it has double precision. Without it, all work on floats stays on the CPU.
    pub has_doubles: bool,
    /// Why no mode can use it, if that is so.
    pub unusable: Option<String>,
    /// Why the `auto` mode does not pick it first. `None` for the one device that it picks.
    pub passed_over: Option<String>,
    pub(super) id: usize,
    pub(crate) shares_host_memory: bool,
    /// Whether it has NVIDIA's instruction that adds to a double atomically.
    pub(crate) adds_doubles_atomically: bool,
}

/// Every OpenCL device, GPUs first. The list is made once, and is empty without OpenCL.
pub fn devices() -> Vec<DeviceInfo> {
    DEVICES.get_or_init(discover).clone()
}

/// Whether `selector` is likely to choose a GPU with its own memory. It does not wait for OpenCL,
/// which takes 150 ms to load.
pub fn may_have_gpu(selector: Option<&str>) -> bool {
    match DEVICES.get() {
        Some(all) => choose_among(all, selector, false).is_ok_and(|own| !own.shares_host_memory),
        None => DRIVER_FILES.iter().any(|file| Path::new(file).exists()),
    }
}

/// The best usable device among those that `selector`, an index or part of a name, stands for.
/// Only a GPU counts, unless `allow_cpu` is set.
pub fn choose(selector: Option<&str>, allow_cpu: bool) -> Result<DeviceInfo> {
    choose_among(&devices(), selector, allow_cpu)
}

/// The indexes of the best usable device and of those that can share its work. A built-in GPU would
/// hold up a card, and another driver's device may be the same one.
pub fn equals(allow_cpu: bool) -> Vec<usize> {
    let class = |own: &DeviceInfo| {
        (own.kind, own.shares_host_memory, own.has_doubles, own.platform.clone())
    };
    let best = choose(None, allow_cpu).ok().as_ref().map(class);
    let is_equal = |own: &DeviceInfo| own.unusable.is_none() && Some(class(own)) == best;
    devices().into_iter().filter(is_equal).map(|own| own.index).collect()
}

pub(super) fn choose_among(
    devices: &[DeviceInfo],
    selector: Option<&str>,
    allow_cpu: bool,
) -> Result<DeviceInfo> {
    if devices.is_empty() {
        return Err(Error::NoDevice("no OpenCL device was found".into()));
    }
    let wanted = selector.unwrap_or_default().trim();
    // A number past the list may still be part of a name, as in "4090".
    let index = wanted.parse().ok().filter(|&index: &usize| index < devices.len() || index < 10);
    let part = wanted.to_lowercase();
    let is_wanted = |device: &&DeviceInfo| match index {
        Some(index) => device.index == index,
        None => [&device.name, &device.platform].iter().any(|n| n.to_lowercase().contains(&part)),
    };
    let mut objections = Vec::new();
    for device in devices.iter().filter(is_wanted) {
        match objection(device, allow_cpu) {
            None => return Ok(device.clone()),
            Some(reason) => objections.push(format!("{}: {reason}", device.name)),
        }
    }
    Err(Error::NoDevice(if objections.is_empty() {
        let known: Vec<_> = devices.iter().map(|d| format!("{} ({})", d.index, d.name)).collect();
        format!("no OpenCL device matches '{wanted}'; the devices are {}", known.join(", "))
    } else {
        format!("no OpenCL device can be used ({})", objections.join("; "))
    }))
}

fn objection(device: &DeviceInfo, allow_cpu: bool) -> Option<String> {
    let wrong_kind = device.kind != DeviceKind::Gpu && !allow_cpu;
    device.unusable.clone().or_else(|| wrong_kind.then(|| "it is not a GPU".into()))
}

fn discover() -> Vec<DeviceInfo> {
    let mut platforms = get_platforms().unwrap_or_default();
    if !platforms.iter().any(|platform| platform.name().is_ok_and(|n| n.contains("NVIDIA"))) {
        platforms.extend(NVIDIA_DRIVERS.into_iter().find_map(driver_platforms).unwrap_or_default());
    }
    let mut devices: Vec<DeviceInfo> = Vec::new();
    for platform in platforms {
        for id in device::get_device_ids(platform.id(), CL_DEVICE_TYPE_ALL).unwrap_or_default() {
            match describe(platform, device::Device::new(id)) {
                Ok(info) if devices.iter().all(|known| known.id != info.id) => devices.push(info),
                Ok(_) => {}
                Err(error) => tracing::debug!("an OpenCL device did not describe itself: {error}"),
            }
        }
    }
    devices.sort_by_key(|device| (device.kind as u8, device.shares_host_memory));
    let mut picked = None;
    for (index, device) in devices.iter_mut().enumerate() {
        device.index = index;
        device.passed_over = objection(device, false)
            .or_else(|| picked.map(|picked| format!("device {picked} comes first")));
        if device.passed_over.is_none() {
            picked = Some(index);
        }
    }
    devices
}

/// Asks a driver for its platforms as the loader would. The loader then serves them too, since it
/// dispatches each call through the object that the call is about.
fn driver_platforms(library: &str) -> Option<Vec<Platform>> {
    type Lookup = unsafe extern "system" fn(*const c_char) -> *mut c_void;
    type List = unsafe extern "system" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
    // SAFETY: the library is an OpenCL driver, whose two functions have the signatures that the
    // `cl_khr_icd` extension gives them. It is never unloaded.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(library).ok()?));
        let lookup = library.get::<Lookup>(b"clGetExtensionFunctionAddress\0").ok()?;
        let address = lookup(c"clIcdGetPlatformIDsKHR".as_ptr());
        let list = std::mem::transmute::<*mut c_void, Option<List>>(address)?;
        let mut count = 0;
        if list(0, ptr::null_mut(), &mut count) != 0 || count == 0 {
            return None;
        }
        let mut ids = vec![ptr::null_mut(); count as usize];
        (list(count, ids.as_mut_ptr(), ptr::null_mut()) == 0)
            .then(|| ids.into_iter().map(Platform::new).collect())
    }
}

fn describe(platform: Platform, device: device::Device) -> opencl3::Result<DeviceInfo> {
    let extensions = device.extensions()?;
    let has = |name| extensions.split_whitespace().any(|extension| extension == name);
    // The variable lets tests stand in for a device that has none.
    let has_doubles = has("cl_khr_fp64") && std::env::var_os("PELTON_NO_DOUBLES").is_none();
    let needs = [
        (device.available()?, "its driver reports it as unavailable"),
        (device.compiler_available()?, "its driver has no compiler"),
        (device.endian_little()?, "it is big-endian"),
        (device.max_work_group_size()? >= GROUP_SIZE, "its work groups are too small"),
        (
            has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics"),
            "it has no 64-bit atomics",
        ),
    ];
    Ok(DeviceInfo {
        index: 0,
        name: device.name()?.trim().into(),
        platform: platform.name()?,
        driver: device.driver_version()?,
        // A simulator claims every type.
        kind: match device.dev_type()? {
            types if types & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
            types if types & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
            _ => DeviceKind::Other,
        },
        memory: device.global_mem_size()?,
        compute_units: device.max_compute_units()? as usize,
        unusable: needs.into_iter().find(|(met, _)| !met).map(|(_, reason)| reason.into()),
        passed_over: None,
        id: device.id() as usize,
        shares_host_memory: device.host_unified_memory().unwrap_or(false),
        has_doubles,
        adds_doubles_atomically: has_doubles
            && platform.name()?.contains("NVIDIA")
            && device.compute_capability_major_nv().is_ok_and(|major| major >= 6),
    })
}

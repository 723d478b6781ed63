//! The runtime on whatever device this machine has.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::binaries::Binaries;
use super::context::Context;
use super::discovery::choose_among;
use super::programs::Programs;
use super::*;
use crate::Error;

const ADD: &str = "kernel void add(global long *to, long step) { to[get_global_id(0)] += step; }";

fn open(budget: Option<u64>) -> Option<Arc<Device>> {
    match choose(None, true) {
        Ok(info) => Some(Device::open(&info, budget).unwrap()),
        Err(error) => {
            assert!(std::env::var_os("PELTON_REQUIRE_DEVICE").is_none(), "{error}");
            writeln!(std::io::stderr(), "a device test did not run: {error}").unwrap();
            None
        }
    }
}

fn add_to_sevens(device: &Device, program: &Program, step: i64) -> Vec<i64> {
    let buffer = device.filled(64 * 8, 7).unwrap();
    let args = [Arg::Buffer(buffer.clone()), Arg::I64(step)];
    device.launch(program, "add", &args, 4, 16).unwrap().elapsed().unwrap();
    let mut sums = vec![0; 64];
    device.read(&buffer, 0, bytemuck::cast_slice_mut(&mut sums)).unwrap();
    sums
}

#[test]
fn bytes_survive_upload_copy_and_read() {
    let Some(device) = open(None) else { return };
    for size in [0, 1, 40_000, 2 * STAGING_BYTES + 5] {
        let bytes: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
        let (first, second) = (device.upload(&bytes).unwrap(), device.filled(size + 3, 0).unwrap());
        device.copy(&first, 0, &second, 3, size).unwrap();
        let (mut head, mut tail) = ([9; 3], vec![0; size]);
        let reads = [(0, &mut head[..]), (3, &mut tail)];
        device.read_all(reads.map(|(offset, into)| Read { from: &second, offset, into })).unwrap();
        assert!(head == [0; 3] && tail == bytes, "{size} bytes");
        assert!(device.read(&first, size + 100, &mut head).is_err());
    }
}

#[test]
fn threads_share_one_kernel() {
    let Some(device) = open(None) else { return };
    std::thread::scope(|scope| {
        for step in 0..8 {
            let device = &device;
            scope.spawn(move || {
                let (program, _) = device.program(ADD).unwrap();
                for _ in 0..20 {
                    assert_eq!(add_to_sevens(device, &program, step), [7 + step; 64]);
                }
            });
        }
    });
    assert_eq!(device.program(ADD).unwrap().1, Duration::ZERO);
    assert_eq!(device.available(), device.budget());
}

#[test]
fn a_build_error_carries_the_log() {
    let Some(device) = open(None) else { return };
    let error = device.program("kernel void broken() { unheard_of = 1; }").unwrap_err();
    assert!(error.to_string().contains("unheard_of"), "{error}");
}

#[test]
fn the_budget_takes_from_the_pool_and_then_the_reclaimer() {
    struct Hoard(Mutex<Vec<Buffer>>);
    impl Reclaimer for Hoard {
        fn reclaimable(&self) -> u64 {
            self.0.lock().iter().map(Buffer::footprint).sum()
        }
        fn reclaim(&self, _: u64) -> bool {
            self.0.lock().pop().is_some()
        }
    }
    let Some(device) = open(Some(100_000)) else { return };
    drop(device.alloc(90_000).unwrap());
    let hoard = Arc::new(Hoard(Mutex::new(vec![device.alloc(40_000).unwrap()])));
    let _held = device.alloc(40_000).unwrap();
    assert!(matches!(device.alloc(40_000), Err(Error::OutOfMemory(_))));
    device.set_reclaimer(Arc::<Hoard>::downgrade(&hoard));
    assert!(device.available() > 50_000);
    assert!(matches!(device.alloc(90_000), Err(Error::OutOfMemory(_))));
    assert_eq!(hoard.0.lock().len(), 1, "a hopeless request evicts nothing");
    device.alloc(50_000).unwrap();
    assert!(hoard.0.lock().is_empty());
    assert!(matches!(device.alloc(usize::MAX), Err(Error::OutOfMemory(_))));
}

#[test]
fn injected_faults_strike_at_their_rate() {
    let Some(device) = open(None) else { return };
    let (program, _) = device.program(ADD).unwrap();
    device.inject_faults(Faults {
        seed: 1,
        allocation_failure_rate: 0.25,
        launch_failure_rate: 1.0,
        late_failure_rate: 0.0,
    });
    let failures = (0..1000).filter(|_| device.alloc(8).is_err()).count();
    assert!((200..300).contains(&failures), "{failures}");
    assert!(matches!(device.launch(&program, "add", &[], 0, 1), Err(Error::Device(_))));
}

fn on_disk(folder: &Path) -> Binaries {
    Binaries { folder: folder.into(), max_bytes: 1 << 30 }
}

#[test]
fn a_damaged_binary_is_rebuilt() {
    let Some(device) = open(None) else { return };
    let folder = tempfile::tempdir().unwrap();
    let disk = on_disk(folder.path());
    let is_compiled = |folder: &Path| {
        let (program, time) =
            Programs::new(Some(on_disk(folder))).get(&device.context, ADD).unwrap();
        assert_eq!(add_to_sevens(&device, &program, 1), [8; 64]);
        !time.is_zero()
    };
    assert!(is_compiled(folder.path()) && !is_compiled(folder.path()));
    let entry = fs::read_dir(&folder).unwrap().next().unwrap().unwrap();
    let (name, whole) = (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap());
    for kept in [0, whole.len() / 2] {
        fs::write(entry.path(), &whole[..kept]).unwrap();
        assert!(is_compiled(folder.path()) && disk.load(&name).is_some());
    }
    assert!(is_compiled(&entry.path().join("under a file")));
}

#[test]
fn programs_that_were_built_as_one_are_found_apart_by_a_later_process() {
    let Some(device) = open(None) else { return };
    let (folder, context) = (tempfile::tempdir().unwrap(), &*device.context);
    let sources = ["+=", "*=", "-="].map(|operator| ADD.replace("+=", operator));
    let join = |parts: &[(&str, String)]| {
        parts
            .iter()
            .map(|(source, prefix)| source.replace("add", &format!("{prefix}add")))
            .collect()
    };
    let [first, later] = [(); 2].map(|()| Programs::new(Some(on_disk(folder.path()))));
    first.get(context, &sources[1]).unwrap();
    assert!(first.find(context, &sources[0]).is_none());
    assert_eq!(
        first.compile_together(context, &sources, join, super::compilers::Urgency::Now).unwrap(),
        2
    );
    for programs in [first, later] {
        assert_eq!(
            programs
                .compile_together(context, &sources, join, super::compilers::Urgency::Now)
                .unwrap(),
            0
        );
        let result = |source: &String| {
            add_to_sevens(&device, &programs.find(context, source).unwrap(), 2)[0]
        };
        assert_eq!(sources.each_ref().map(result), [9, 14, 5]);
    }
}

#[test]
fn an_upload_waits_for_the_kernels_that_had_its_memory() {
    let Some(device) = open(None) else { return };
    let ((program, _), words) = (device.program(ADD).unwrap(), 1 << 18);
    let earlier = [Arg::Buffer(device.filled(8 * words, 0).unwrap()), Arg::I64(1)];
    for _ in 0..50 {
        device.launch(&program, "add", &earlier, words / 64, 64).unwrap();
    }
    drop(earlier);
    let upload = Upload::new(&device, 8 * words).unwrap();
    upload.write_with(0, 8 * words, |slot| slot.fill(7)).unwrap();
    let mut found = vec![0; 8 * words];
    device.read(&upload.finish().unwrap(), 0, &mut found).unwrap();
    assert!(found.iter().all(|byte| *byte == 7));
}

#[test]
fn the_binaries_stay_within_their_bound() {
    let folder = tempfile::tempdir().unwrap();
    let disk = Binaries { folder: folder.path().into(), max_bytes: 3500 };
    for entry in 0..10 {
        disk.store(&format!("{entry:064x}"), &[0; 1000]).unwrap();
    }
    disk.trim().unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn a_selector_is_an_index_or_part_of_a_name() {
    let device = |index, name: &str, kind, unusable: Option<&str>| DeviceInfo {
        index,
        name: name.into(),
        platform: String::new(),
        driver: String::new(),
        kind,
        memory: 0,
        compute_units: 1,
        unusable: unusable.map(Into::into),
        passed_over: None,
        id: index,
        shares_host_memory: false,
        has_doubles: true,
        adds_doubles_atomically: false,
    };
    let all = [
        device(0, "Small 1", DeviceKind::Gpu, Some("it has no 64-bit atomics")),
        device(1, "Card 4090", DeviceKind::Gpu, None),
        device(2, "Cores", DeviceKind::Cpu, None),
    ];
    let pick = |selector, allow_cpu| {
        choose_among(&all, selector, allow_cpu).map(|d| d.index).map_err(|e| e.to_string())
    };
    for selector in [None, Some("1"), Some("card"), Some("4090")] {
        assert_eq!(pick(selector, true), Ok(1));
    }
    assert_eq!(pick(Some("2"), true), Ok(2));
    assert!(pick(Some("2"), false).unwrap_err().contains("not a GPU"));
    assert!(pick(Some("small"), true).unwrap_err().contains("64-bit atomics"));
    assert!(pick(Some("4"), true).unwrap_err().contains("matches '4'"));
}

#[test]
fn nothing_is_read_after_a_kernel_failed_in_the_queue() {
    let Some(device) = open(None) else { return };
    let (program, _) = device.program(ADD).unwrap();
    let buffer = device.filled(64 * 8, 7).unwrap();
    device.inject_faults(Faults { late_failure_rate: 1.0, ..Faults::default() });
    device.launch(&program, "add", &[Arg::Buffer(buffer.clone()), Arg::I64(1)], 4, 16).unwrap();
    device.inject_faults(Faults::default());
    // The second reader may be another query, whose buffers the kernel should have filled.
    for _ in 0..2 {
        let error = device.read(&buffer, 0, &mut [0; 8]).unwrap_err();
        assert!(matches!(error, Error::Device(_)), "{error}");
    }
}

#[test]
fn a_lost_context_is_replaced_and_a_refused_launch_loses_none() {
    let Some(device) = open(None) else { return };
    let (program, _) = device.program(ADD).unwrap();
    assert!(device.launch(&program, "absent", &[], 1, 1).is_err());
    assert!(!device.is_lost());
    let old = Arc::downgrade(&device.context);
    device.inject_faults(Faults { late_failure_rate: 1.0, ..Faults::default() });
    device.launch(&program, "add", &[], 1, 1).unwrap();
    assert!(device.is_lost());
    drop((program, device));
    let device = open(None).unwrap();
    assert!(!old.ptr_eq(&Arc::downgrade(&device.context)) && !device.is_lost());
    assert_eq!(add_to_sevens(&device, &device.program(ADD).unwrap().0, 1), [8; 64]);
}

#[test]
fn a_context_can_be_released_with_its_pinned_memory() {
    let Some(device) = open(None) else { return };
    let context = Context::new(device.info()).unwrap();
    for bytes in [1, STAGING_BYTES] {
        context.staging.take(&context, bytes).unwrap().bytes.fill(1);
    }
    drop(context);
    assert_eq!(add_to_sevens(&device, &device.program(ADD).unwrap().0, 1), [8; 64]);
}

//! `pelton devices` and `--gpu`, with OpenCL and without.

use std::fs::File;
use std::io::Write;

use crate::support::{Folder, Outcome, device_available, pelton};

const SUM: &str = "SELECT sum(n) AS s FROM 't.csv' WHERE n > 1";

fn folder_with_table() -> Folder {
    let folder = Folder::new();
    folder.write("t.csv", "n\n1\n2\n3\n");
    folder
}

/// Empty files come first on the library path, so no OpenCL library can be loaded.
fn without_opencl(arguments: &[&str]) -> Outcome {
    let folder = folder_with_table();
    folder.write("libOpenCL.so.1", "");
    folder.write("libnvidia-opencl.so.1", "");
    let mut command = folder.command(arguments);
    Outcome::of(command.env("LD_LIBRARY_PATH", folder.path("")).env_remove("OPENCL_DYLIB_PATH"))
}

#[test]
fn without_opencl_auto_is_silent() {
    assert!(without_opencl(&["devices"]).quiet().starts_with("No OpenCL device"));
    assert_eq!(without_opencl(&["sql", "--format=csv", "-e", SUM]).quiet(), "s\n5\n");
    let bench = without_opencl(&["bench", "tpch", "--scale=0.001", "--queries=6"]);
    assert_eq!(bench.status, Some(0), "{bench:?}");
    assert!(bench.out.contains("device: none"), "{bench:?}");
}

#[test]
fn without_opencl_force_and_strict_are_errors() {
    for mode in ["force", "strict"] {
        let out =
            without_opencl(&["sql", "--gpu", mode, "-e", SUM]).fails(1, &["no OpenCL device"]);
        assert_eq!(out, "");
    }
}

#[test]
fn each_device_is_listed_with_the_verdict_of_auto() {
    if !device_available() {
        return;
    }
    let listing = pelton(&["devices"]).quiet();
    let lines: Vec<_> = listing.lines().collect();
    let devices = pelton::devices();
    assert_eq!(lines.len(), 4 * devices.len());
    for (device, lines) in devices.iter().zip(lines.chunks(4)) {
        assert_eq!(lines[0], format!("{}: {}", device.index, device.name));
        if device.kind == pelton::DeviceKind::Cpu && device.unusable.is_none() {
            assert_eq!(lines[3].trim(), "not used by --gpu auto: it is not a GPU");
        }
    }
}

#[test]
fn a_device_is_chosen_by_index_or_name() {
    if !device_available() {
        return;
    }
    let device = pelton::devices().into_iter().find(|device| device.unusable.is_none()).unwrap();
    let folder = folder_with_table();
    let on = |name: &str| {
        folder.run(&["sql", "--gpu=strict", "--device", name, "--format=csv", "-e", SUM])
    };
    assert_eq!(on(&device.index.to_string()).quiet(), "s\n5\n");
    assert_eq!(on(&device.name[1..].to_uppercase()).quiet(), "s\n5\n");
    on("abacus").fails(1, &["abacus", &device.name]);
}

#[test]
fn only_force_and_strict_send_small_work_to_the_device() {
    if !device_available() {
        return;
    }
    let folder = folder_with_table();
    let explain = format!("EXPLAIN ANALYZE VERBOSE {SUM}");
    for (mode, on_device) in [("off", false), ("auto", false), ("force", true), ("strict", true)] {
        let plan = folder.run(&["sql", "--gpu", mode, "-e", &explain]).quiet();
        assert_eq!(plan.contains("kernel_time"), on_device, "{mode}: {plan}");
    }
}

#[test]
fn strict_gives_the_reason_where_force_uses_the_cpu() {
    if !device_available() {
        return;
    }
    let folder = folder_with_table();
    let sql = "SELECT count(*) AS c FROM 't.csv' WHERE md5(n::VARCHAR) LIKE 'c%'";
    let run = |mode| folder.run(&["sql", "--gpu", mode, "--format=csv", "-e", sql]);
    assert_eq!(run("force").quiet(), "c\n2\n");
    run("strict").fails(1, &["FilterExec would run on the CPU", "the GPU"]);
}

#[test]
fn a_device_without_doubles_runs_all_that_needs_none() {
    if !device_available() {
        return;
    }
    let folder = folder_with_table();
    let run = |mode, sql| {
        let mut command = folder.command(&["sql", "--gpu", mode, "--format=csv", "-e", sql]);
        Outcome::of(command.env("PELTON_NO_DOUBLES", "1"))
    };
    let exact = "SELECT max(upper('n' || n) || total) AS m, avg(n * 1.5)::DECIMAL(5, 2) AS a
        FROM (SELECT n, sum(n) OVER (ORDER BY n) AS total FROM 't.csv')";
    assert_eq!(run("strict", exact).quiet(), "m,a\nN36,3.00\n");
    let inexact = "SELECT max(sqrt(n + 1)) AS m FROM 't.csv'";
    assert_eq!(run("force", inexact).quiet(), "m\n2.0\n");
    run("strict", inexact).fails(1, &["no double precision"]);
}

#[test]
fn a_query_s_programs_are_compiled_together_and_a_later_process_finds_them() {
    if !device_available() {
        return;
    }
    let folder = folder_with_table();
    let sql = "SELECT sum(a.n * b.n) AS s FROM 't.csv' a JOIN 't.csv' b USING (n) WHERE a.n > 1";
    let run = || {
        let mut command = folder.command(&["sql", "--gpu=strict", "--format=csv", "-e", sql]);
        let outcome = Outcome::of(
            command.env("PELTON_CACHE_DIR", folder.path("cache")).env("PELTON_LOG", "debug"),
        );
        assert_eq!(outcome.out, "s\n13\n", "{outcome:?}");
        outcome.messages
    };
    let (first, later) = (run(), run());
    assert!(first.contains(" programs compiled ahead"), "{first}");
    assert!(later.contains("of program") && !later.contains("compiled"), "{later}");
}

#[test]
fn a_compiling_process_answers_each_source_and_outlives_a_bad_one() {
    if !device_available() {
        return;
    }
    let device = pelton::devices().into_iter().find(|device| device.unusable.is_none()).unwrap();
    let folder = Folder::new();
    let sources = ["kernel void broken(", "kernel void idle() {}"];
    let framed = sources.map(|own| [&(own.len() as u64).to_le_bytes(), own.as_bytes()].concat());
    folder.write("sources", framed.concat());
    let mut command = folder.command(&["compile-kernels", &device.index.to_string()]);
    let output = command.stdin(File::open(folder.path("sources")).unwrap()).output().unwrap();
    let mut rest = &output.stdout[..];
    let [identity, broken, idle] = [(); 3].map(|()| {
        let length = u64::from_le_bytes(rest.split_off(..8).unwrap().try_into().unwrap());
        rest.split_off(..length as usize).unwrap()
    });
    assert!(String::from_utf8_lossy(identity).contains(&device.name));
    assert!(broken.is_empty() && !idle.is_empty() && rest.is_empty() && output.status.success());
}

/// Runs a script over two tables of Parquet, on a machine with three of PoCL's devices.
fn with_three_devices(folder: &Folder, flags: &[&str], sql: &str) -> String {
    let mut command = folder.command(&["sql", "--format=csv", "-e", sql]);
    if !flags.iter().any(|flag| flag.starts_with("--master")) {
        command.arg("--master=local[4]");
    }
    command.args(["--conf=gpu.spread_bytes=1", "--conf=gpu.interpret=true"]).args(flags);
    let outcome = Outcome::of(command.env("POCL_DEVICES", "pthread pthread pthread"));
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    outcome.out
}

#[test]
fn every_device_takes_a_share_of_a_large_table() {
    if !device_available() {
        return;
    } else if !pelton::devices()[0].platform.contains("Portable Computing") {
        writeln!(
            std::io::stderr(),
            "a test of several devices DID NOT RUN: the first is not PoCL's"
        )
        .ok();
        return;
    }
    let folder = Folder::new();
    let run = |flags: &[&str], sql: &str| with_three_devices(&folder, flags, sql);
    let copy = |part| {
        format!(
            "COPY (SELECT value % 70 AS k, value AS v FROM range({part}, 4000, 4)) TO 'facts/{part}.parquet';"
        )
    };
    let labels = "COPY (SELECT value AS k, value % 3 AS g FROM range(20, 90)) TO 'labels.parquet'";
    run(&["--gpu=off"], &((0..4).map(copy).collect::<String>() + labels));
    let grouped = |join| {
        format!(
            "SELECT g, count(*), sum(v), avg(v), max(v) FROM 'facts/' {join} JOIN 'labels.parquet' USING (k) GROUP BY g ORDER BY g"
        )
    };
    let written = "COPY (FROM 'facts/' JOIN 'labels.parquet' USING (k)) TO 'out/' (FORMAT parquet, OVERWRITE)";
    for (sql, devices) in
        [(written.into(), 3), (grouped("INNER"), 3), (grouped("LEFT"), 3), (grouped("FULL"), 1)]
    {
        let checked = format!("{sql}; SELECT count(*), sum(v * g) FROM 'out/'");
        assert_eq!(run(&["--gpu=strict"], &checked), run(&["--gpu=off"], &checked), "{sql}");
        let plan = run(&["--gpu=strict"], &format!("EXPLAIN {sql}"));
        assert_eq!(plan.matches("GpuExec").count().min(3), devices, "{plan}");
    }
    let explained = format!("EXPLAIN {}", grouped("INNER"));
    assert!(!run(&["--gpu=strict", "--device=1"], &explained).contains("OnEachGpu"));
    // Small files are grouped by the client's threads, and a device takes whole groups.
    let on_worker = [
        "--gpu=force",
        "--master=local-cluster[1]",
        "--conf=cluster.task_threads=4",
        "--conf=datafusion.execution.target_partitions=4",
    ];
    let analyzed = format!("EXPLAIN ANALYZE VERBOSE {}", grouped("INNER"));
    assert!(run(&on_worker, &analyzed).contains("3 devices each take a share"));
    let failing = ["--gpu=force", "--conf=gpu.inject_device_errors=1"];
    assert_eq!(run(&failing, &grouped("INNER")), run(&["--gpu=off"], &grouped("INNER")));
}

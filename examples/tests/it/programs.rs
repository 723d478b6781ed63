//! Runs each example as `cargo test --workspace` has built it, and checks what it gives.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{built, device_available, output, with_pelton};

#[test]
fn programs_with_sql() {
    for (name, expected) in [
        ("batches", "total 50005000 gave up waiting"),
        ("dataframe", "product sold bolt 80 hinge 30"),
        ("existing_context", "sold 322"),
        ("sql", "region revenue north 61.0 south 125.0 west 33.0"),
        ("streaming", "700000 multiples of 3, and 300000 of 7"),
    ] {
        let printed = output(&mut Command::new(built(&format!("examples/{name}"))));
        assert!(printed.contains(expected), "{name}: {printed}");
    }
}

/// Gives `check` a master, and a folder with the file `input`.
fn everywhere(input: &str, check: impl Fn(&str, &Path)) {
    for master in ["local[2]", "local-cluster[2]"] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("input"), input).unwrap();
        check(master, folder.path());
    }
}

fn submit(name: &str, arguments: &[&str], master: &str, folder: &Path) -> String {
    let mut command = with_pelton("pelton");
    command.args(["submit", "--master", master]).arg(built(&format!("examples/{name}")));
    output(command.arg("--").args(arguments).current_dir(folder))
}

/// Those of the parts in `output/`, in their order.
fn written_lines(folder: &Path) -> Vec<String> {
    let mut parts =
        Vec::from_iter(fs::read_dir(folder.join("output")).unwrap().map(|e| e.unwrap().path()));
    parts.sort();
    assert!(parts.remove(0).ends_with("_SUCCESS"));
    let text = String::from_iter(parts.iter().map(|part| fs::read_to_string(part).unwrap()));
    text.lines().map(Into::into).collect()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn word_count_and_sort_lines() {
    everywhere("to be or\nnot  to be\n\nbe", |master, folder| {
        submit("word_count", &["input", "output"], master, folder);
        assert_eq!(sorted(written_lines(folder)), ["be\t3", "not\t1", "or\t1", "to\t2"]);
        fs::remove_dir_all(folder.join("output")).unwrap();
        submit("sort_lines", &["input", "output"], master, folder);
        assert_eq!(written_lines(folder), ["", "be", "not  to be", "to be or"]);
    });
}

#[test]
fn page_rank() {
    everywhere("1 2\n1 3\n2 3\n3 1\n", |master, folder| {
        // The solution of r1 = 0.15 + 0.85 r3, r2 = 0.15 + 0.425 r1 and r3 = r2 + 0.85 r2.
        let ranks = submit("page_rank", &["input", "40"], master, folder);
        assert_eq!(ranks, "3 1.1922 1 1.1634 2 0.6444");
    });
}

#[test]
fn sessionize() {
    everywhere("9000 ann /c\n0 ann /a\n?\n5 bo /a\n1800 ann /b\n", |master, folder| {
        let expected = "visitor visits pages longest ann 2 3 1800 bo 1 1 0 unreadable lines: 1";
        assert_eq!(submit("sessionize", &["input"], master, folder), expected);
    });
}

#[test]
fn secondary_sort() {
    let readings =
        "oslo,05-01,9\nlima,01-02,27.5\noslo,07-01,21\nbad\nnuuk,01-01,-12\nnuuk,02-01,-3\n";
    everywhere(readings, |master, folder| {
        let mut run = with_pelton(concat!(env!("CARGO_MANIFEST_DIR"), "/secondary_sort/run"));
        output(run.args(["input", "output", "--master", master]).current_dir(folder));
        let records = ["lima\t27.5 on 01-02", "nuuk\t-3.0 on 02-01", "oslo\t21.0 on 07-01"];
        assert_eq!(sorted(written_lines(folder)), records);
    });
}

#[test]
fn k_means() {
    if device_available() {
        everywhere("", |master, folder| {
            assert_eq!(submit("k_means", &[], master, folder), "0.0 0.0 10.0 20.0 20.0 40.0");
        });
    }
}

#[test]
fn option_pricing() {
    if device_available() {
        everywhere("", |master, folder| {
            // The first option has a spot of 42, a strike of 40, half a year and a sigma of 0.2.
            let printed = submit("option_pricing", &["options", "1"], master, folder);
            for function in ["price_in_opencl", "price_in_rust"] {
                assert!(printed.contains(&format!("{function} 3.694")), "{printed}");
            }
        });
    }
}

#[test]
fn the_nightly_job() {
    everywhere("", |master, folder| {
        std::os::unix::fs::symlink(env!("CARGO_MANIFEST_DIR"), folder.join("examples")).unwrap();
        let sql = |arguments: &[&str]| {
            let flags = ["sql", "--master", master, "--format", "csv"];
            output(with_pelton("pelton").args(flags).args(arguments).current_dir(folder))
        };
        let revenue = || sql(&["-e", "FROM shop.revenue ORDER BY day, region"]);
        for night in ["2025-03-01", "2025-03-02", "2025-03-02", "2025-03-01"] {
            sql(&["-f", "examples/nightly/tables.sql"]);
            sql(&["-f", "examples/nightly/night.sql", "--var", &format!("night={night}")]);
        }
        assert_eq!(
            revenue(),
            "region,amount,day north,23.25,2025-03-01 south,7.50,2025-03-01 west,42.00,2025-03-02"
        );
        let history = sql(&[
            "-e",
            "SELECT region, valid_to FROM shop.customers WHERE id = 1 ORDER BY valid_from",
        ]);
        assert_eq!(history, "region,valid_to north,2025-03-02 west,");

        sql(&["-e", "DELETE FROM shop.orders WHERE customer = 2"]);
        sql(&["-f", "examples/nightly/backfill.sql", "--var", "day=2025-03-01"]);
        assert_eq!(revenue(), "region,amount,day north,23.25,2025-03-01 west,42.00,2025-03-02");
    });
}

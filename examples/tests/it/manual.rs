//! Runs the manual's examples. One that cannot run here has a `<!-- Not run: why -->` above it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{built, device_available, output, with_pelton};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Makes the files that the examples name.
const FILES: &str = "
    CREATE VIEW dated AS SELECT *, 2025 AS year FROM 'sales.csv';
    COPY dated TO 'today.csv';
    COPY (FROM dated UNION ALL SELECT * REPLACE ('east' AS region) FROM dated)
        TO 'sales/' STORED AS PARQUET PARTITIONED BY (year, region);
    COPY (SELECT product, [region] AS tags FROM dated) TO 'logs/' STORED AS PARQUET;
    COPY (SELECT product, units FROM dated) TO 'wordcount/' STORED AS CSV OPTIONS ('has_header' 'false');
    COPY (SELECT '31/12/2025' AS day) TO 'export.txt' STORED AS CSV";

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths =
        fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths = files_in("docs", "md").into_iter().chain(files_in("", "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The blocks in a language. The benchmarks take minutes each.
fn examples(language: &str) -> Vec<String> {
    let (mut found, fence) = (Vec::new(), format!("```{language}\n"));
    for (_, page) in pages().into_iter().filter(|(path, _)| !path.ends_with("benchmarks.md")) {
        for (at, _) in page.match_indices(&fence) {
            if !page[..at].lines().last().unwrap().starts_with("<!-- Not run: ") {
                found.push(page[at + fence.len()..].split("```").next().unwrap().into());
            }
        }
    }
    assert!(!found.is_empty());
    found
}

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    symlink(Path::new(ROOT).join("examples"), path("examples")).unwrap();
    fs::create_dir_all(path("target/release")).unwrap();
    symlink(built("examples"), path("target/release/examples")).unwrap();
    fs::copy(path("examples/sales.csv"), path("sales.csv")).unwrap();
    fs::create_dir(path("books")).unwrap();
    fs::write(path("books/1.txt"), "to be or not to be\n").unwrap();
    fs::write(path("tables.sql"), "CREATE VIEW sales AS SELECT *, 2025 AS year FROM 'sales.csv'")
        .unwrap();
    fs::write(path("report.sql"), "SELECT count(*) FROM 'sales.csv'").unwrap();
    output(with_pelton("pelton").args(["sql", "-e", FILES]).current_dir(&folder));
    folder
}

fn run(example: &str, command: &mut Command) {
    println!("{example}");
    output(command.arg(example).current_dir(folder().path()));
}

#[test]
fn the_sql_runs() {
    for example in
        examples("sql").iter().filter(|sql| !sql.contains("OPENCL") || device_available())
    {
        run(example, with_pelton("pelton").args(["sql", "--init=tables.sql", "-e"]));
    }
}

#[test]
fn the_commands_run() {
    for example in examples("sh") {
        run(&example, with_pelton("bash").arg("-ec"));
    }
}

#[test]
fn the_settings_file_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, examples("ini").concat()).unwrap();
    let mut show = with_pelton("pelton");
    show.env("PELTON_SETTINGS", file.path()).args(["sql", "-e", "SHOW gpu.memory"]);
    assert_eq!(output(&mut show), "name value gpu.memory 4294967296");
}

#[test]
fn the_rust_is_that_of_programs_that_run() {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let programs =
        files_in("examples", "rs").into_iter().map(|path| fs::read_to_string(path).unwrap());
    let programs = words(&String::from_iter(programs));
    for example in examples("rust") {
        assert!(programs.contains(&words(&example)), "no program has this:\n{example}");
    }
    if device_available() {
        let printed = output(Command::new(built("examples/manual")).current_dir(folder().path()));
        for part in [
            "south 230",
            "6 rows written",
            r#"kept ["wheel"], dropped 1"#,
            "n 36.0",
            "lengths [10.0]",
        ] {
            assert!(printed.contains(part), "{printed}");
        }
    }
}

#[test]
fn the_links_lead_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .replace(|c: char| !c.is_alphanumeric() && c != ' ', "");
        kept.to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        for link in page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{link} in {path:?}");
            if !part.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                assert!(
                    text.lines().any(|line| line.starts_with('#') && anchor(line) == part),
                    "{link} in {path:?}"
                );
            }
        }
    }
}

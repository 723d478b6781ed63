//! Datasets from files and to files.

use std::fs;
use std::io::Write;

use pelton::WriteMode;

use super::{assert_fails, everywhere};

#[test]
fn each_line_is_read_once_wherever_its_file_is_cut() {
    let folder = tempfile::tempdir().unwrap();
    let mut lines =
        Vec::from_iter((0..3000).map(|n| format!("{n} é{}", "x".repeat(n % 7 * n % 1900))));
    lines.insert(1500, "y".repeat(1_500_000));
    fs::write(folder.path().join("a.txt"), format!("\u{feff}{}", lines.join("\r\n"))).unwrap();
    let mut packed = flate2::write::GzEncoder::new(
        fs::File::create(folder.path().join("b.gz")).unwrap(),
        Default::default(),
    );
    packed.write_all(b"packed\n\n").and_then(|()| packed.try_finish()).unwrap();
    fs::write(folder.path().join("_SUCCESS"), "no data").unwrap();
    lines.extend(["packed", ""].map(String::from));
    everywhere(|session| {
        let text = session.text(folder.path());
        assert!(text.partitions().unwrap() > 1 && text.collect().unwrap() == lines);
    });
}

#[test]
fn whole_files_are_bytes_and_text_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("image");
    fs::write(&path, b"ab\n\xff").unwrap();
    everywhere(|session| {
        let files = session.whole_files(folder.path()).collect().unwrap();
        assert_eq!(files, [(path.display().to_string(), b"ab\n\xff".to_vec())]);
        assert_fails(session.text(&path).count(), "image': byte 3 is not UTF-8");
        assert_fails(session.text(folder.path().join("absent")).map(drop).count(), "absent");
    });
}

#[test]
fn a_write_is_whole_or_absent() {
    everywhere(|session| {
        let folder = tempfile::tempdir().unwrap();
        let (output, numbers) = (folder.path().join("out"), session.range(0..4));
        let written = || session.text(&output).collect().unwrap();
        numbers.map(|n| (n, vec![None, Some(1.5)])).write_text(&output).unwrap();
        let first = ["0\t\t1.5", "1\t\t1.5", "2\t\t1.5", "3\t\t1.5"];
        assert_eq!(written(), first);
        assert_fails(numbers.write_text(&output), "already exists");
        let failing = numbers.try_map(|n| if n < 3 { Ok(n) } else { Err("three") });
        assert_fails(failing.write_text_as(&output, WriteMode::Overwrite), "three");
        assert_eq!(written(), first);
        let heads = session.text(&output).map(|line| line[..1].to_owned());
        heads.write_text_as(&output, WriteMode::Overwrite).unwrap();
        assert_eq!(written(), ["0", "1", "2", "3"]);
    });
}

//! CSV files with no header, and rows with no values.

use super::read;
use crate::support::assert_mentions;

#[test]
fn a_first_row_that_is_like_the_others_is_data() {
    for (text, rows) in [
        ("1,a\n2,b\n", &["1 a", "2 b"][..]),
        ("1,,a\n2,0.5,b\n", &["1 NULL a", "2 0.5 b"]),
        ("Ann;2024-01-31\n", &["Ann 2024-01-31"]),
    ] {
        let table = read(&[("t.csv", text.as_bytes())], "").unwrap();
        assert_eq!(table.rows, rows);
        assert_mentions(&table.warnings, &["read as data", "'has_header'"]);
    }
    let declared = read(&[("t", b"007,a\n8,b\n")], "(id INT, note TEXT) STORED AS CSV {}");
    assert_eq!(declared.unwrap().rows, ["7 a", "8 b"]);
    let stated = read(&[("t", b"1,a\n2,b\n")], "STORED AS CSV {} OPTIONS ('has_header' 'true')");
    assert_eq!(stated.unwrap().rows, ["2 b"]);
}

#[test]
fn a_first_row_that_could_be_either_is_reported() {
    for texts in [
        &["Ann,,Oslo\nBob,30,Rome\n"][..],
        &["country,2023,2024\nNorway,5,6\n"],
        &["Ann,Oslo\n"],
        &["Ann,Oslo\nBob,Rome\n", "Cy,Bern\nDi,Riga\n"],
    ] {
        let files = Vec::from_iter(
            ["a.csv", "b.csv"].into_iter().zip(texts.iter().map(|text| text.as_bytes())),
        );
        assert_mentions(&read(&files, "").unwrap().warnings, &["'has_header' to false"]);
    }
}

#[test]
fn a_row_of_nulls_is_kept_where_a_program_wrote_it() {
    let text = b"n,note\n1,a\n,\n";
    for (name, declaration) in
        [("part-00000.csv", ""), ("t.csv", "(n INT, note TEXT) STORED AS CSV {}")]
    {
        let table = read(&[(name, text)], declaration).unwrap();
        assert_eq!(table.rows, ["1 a", "NULL NULL"]);
        assert_eq!(table.warnings, "");
    }
    let stated = "STORED AS CSV {} OPTIONS ('keep_empty_rows' 'false')";
    assert_eq!(read(&[("part-0.csv", text)], stated).unwrap().rows, ["1 a"]);
}

//! CSV and JSON.

use std::fs;

use rand::Rng;

use super::{assert_answers_or_names, edit_text, fuzz, pick, small_session};
use crate::support::{Folder, rows};

fn damage(extension: &'static str, samples: &'static [&str], words: &'static [&str]) {
    fuzz(300, || {
        let (folder, session, mut count) = (Folder::new(), small_session(), 0);
        rows(&session, "SET datafusion.optimizer.repartition_file_min_size = 1");
        move |dice| {
            let mut text = pick(dice, samples).as_bytes().to_vec();
            edit_text(dice, &mut text, words);
            count += 1;
            let name = format!("damaged{count}.{extension}");
            let path = folder.write(&name, text);
            rows(
                &session,
                &format!(
                    "SET datafusion.execution.target_partitions = {}",
                    dice.random_range(1..4)
                ),
            );
            assert_answers_or_names(&session, &format!("FROM '{path}'"), &name);
            fs::remove_file(path).unwrap();
        }
    });
}

#[test]
fn csv() {
    const SAMPLES: &[&str] = &[
        "id,name,price,day\n1,pen,1.50,2024-01-31\n2,\"a, \"\"b\"\"\nc\",-3e2,2024-02-29\n3,,,\n",
        "Report\r\n\r\nid;at;sum\r\n1;31.01.2024 10:00;1.234,50\r\n2;01.02.2024 23:59;0,5\r\n",
        "\u{feff}a\tb\tc\ntrue\t2024-03-31T02:30:00+02:00\t99999999999999999999\nfalse\t\t1\n",
        "1|2|x\n3|4|y\n5|6|z\n",
    ];
    const WORDS: &[&str] = &[
        "\"", ",", ";", "\t", "\n", "\r", "\\", "9", "-", ".", "e", ":", "é", "\0", " ", "/",
        "NULL", "\u{feff}",
    ];
    damage("csv", SAMPLES, WORDS);
}

#[test]
fn json() {
    const SAMPLES: &[&str] = &[
        "{\"a\":1,\"b\":{\"c\":[1,2.5],\"d\":\"x\\u00e9\\n\"}}\n{\"a\":null,\"b\":{\"c\":[]},\"e\":true}\n",
        "[\n  {\"at\": \"2024-01-31T10:00:00Z\", \"n\": 1e5},\n  {\"at\": null, \"n\": -0, \"l\": [{\"k\": 1}]}\n]",
        "{\"k\": [[1], [2, 3]], \"K\": 12345678901234567890123}{\"k\": []}",
    ];
    const WORDS: &[&str] = &[
        "{", "}", "[", "]", "\"", ",", ":", "\\", "\\u", "\\ud800", "9", "-", ".", "e", "null",
        "\n", "{\"a\":", "é",
    ];
    damage("json", SAMPLES, WORDS);
}

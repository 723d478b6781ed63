//! Delta logs as other writers leave them.

use std::fs;

use pelton::Session;
use serde_json::{Value, json};

use super::session_in;
use crate::support::{Folder, assert_mentions, error, on_both_paths, rows};

fn commit(folder: &Folder, version: usize, actions: &[Value]) {
    folder.write(
        &format!("t/_delta_log/{version:020}.json"),
        String::from_iter(actions.iter().map(|own| format!("{own}\n"))),
    );
}

fn protocol(readers: &[&str], writers: &[&str]) -> Value {
    json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers, "writerFeatures": ([readers, writers].concat())}})
}

fn metadata(kind: &str, notes: Value) -> Value {
    let schema = json!({"type": "struct", "fields": [{"name": "n", "type": kind, "nullable": true, "metadata": notes}]});
    json!({"metaData": {"id": "1", "format": {"provider": "parquet"}, "schemaString": schema.to_string(), "partitionColumns": [], "configuration": {}}})
}

/// A file of the numbers below 3,000, in row groups of 1,000.
fn add(folder: &Folder, session: &Session, name: &str) -> Value {
    let path = folder.path(&format!("{name}.parquet"));
    rows(
        session,
        &format!(
            "COPY (SELECT CAST(value AS INT) AS n FROM range(3000) ORDER BY 1) TO '{path}' OPTIONS ('max_row_group_size' '1000')"
        ),
    );
    let bytes = fs::read(path).unwrap();
    folder.write(&format!("t/{name} 1.parquet"), &bytes);
    json!({"path": format!("{name}%201.parquet"), "size": bytes.len(), "partitionValues": {}, "stats": r#"{"numRecords": 3000}"#})
}

/// A file of one deletion vector, for positions below 65,536.
fn vector(positions: &[u16]) -> Vec<u8> {
    let words = [1681511377, 1, 0, 0, 12346, 1, (positions.len() as u32 - 1) << 16, 16]
        .map(u32::to_le_bytes);
    let content =
        [words.concat(), positions.iter().flat_map(|own| own.to_le_bytes()).collect()].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&content);
    [&[1][..], &(content.len() as u32).to_be_bytes(), &content, &checksum.sum().to_be_bytes()]
        .concat()
}

#[test]
fn deleted_rows_stay_deleted_in_every_part_of_a_file() {
    on_both_paths(|session| {
        let folder = Folder::new();
        session.set("datafusion.optimizer.repartition_file_min_size", "1").unwrap();
        let (mut first, table) = (add(&folder, session, "a"), folder.path("t"));
        let start =
            [protocol(&["deletionVectors", "typeWidening"], &[]), metadata("long", json!({}))];
        commit(
            &folder,
            0,
            &[&start[..], &[json!({"add": first}), json!({"add": add(&folder, session, "b")})]]
                .concat(),
        );
        let totals = format!("SELECT count(*), sum(n) FROM '{table}' WHERE n % 1000 < 2");
        assert_eq!(rows(session, &totals), ["12 12006"]);

        let (removal, bytes) =
            (json!({"remove": {"path": first["path"]}}), vector(&[1, 1000, 2001]));
        let path = folder.write("t/deletion_vector_1.bin", &bytes);
        first["deletionVector"] = json!({"storageType": "p", "pathOrInlineDv": format!("file:{path}"), "offset": 1, "sizeInBytes": bytes.len() - 9, "cardinality": 3});
        commit(&folder, 1, &[json!({"add": first}), removal]);
        assert_eq!(rows(session, &totals), ["9 9004"]);
        assert_eq!(rows(session, &format!("SELECT count(*) FROM '{table}'")), ["5997"]);

        assert_eq!(rows(session, &format!("UPDATE '{table}' SET n = 1 WHERE n = 0")), ["2"]);
        assert_eq!(rows(session, &totals), ["9 9006"]);
        fs::write(path, [&bytes[..bytes.len() - 1], &[0]].concat()).unwrap();
        let old = format!("SELECT sum(n) FROM '{table}' VERSION AS OF 1");
        assert_mentions(&error(&session_in(&folder), &old), &["deletion_vector_1.bin", "checksum"]);
    });
}

#[test]
fn a_feature_that_pelton_lacks_is_refused_by_name() {
    let plain = || metadata("long", json!({}));
    for (actions, is_readable, name) in [
        ([protocol(&["catalogManaged"], &[]), plain()], false, "catalogManaged"),
        ([protocol(&["variantType"], &[]), metadata("variant", json!({}))], false, "type variant"),
        ([protocol(&[], &["rowTracking"]), plain()], true, "rowTracking"),
        (
            [
                protocol(&[], &["generatedColumns"]),
                metadata("long", json!({"delta.generationExpression": "1"})),
            ],
            true,
            "generated column ('n')",
        ),
    ] {
        let folder = Folder::new();
        let (session, table) = (session_in(&folder), folder.path("t"));
        commit(&folder, 0, &actions);
        match is_readable {
            true => assert_eq!(rows(&session, &format!("SELECT count(*) FROM '{table}'")), ["0"]),
            false => assert_mentions(&error(&session, &format!("FROM '{table}'")), &[name]),
        }
        assert_mentions(
            &error(&session, &format!("INSERT INTO '{table}' VALUES (1)")),
            &[name, "not supported"],
        );
    }
}

#[test]
fn a_log_with_a_gap_or_a_cut_is_an_error() {
    let folder = Folder::new();
    let (session, read) = (session_in(&folder), format!("FROM '{}'", folder.path("t")));
    commit(&folder, 0, &[protocol(&[], &[]), metadata("long", json!({}))]);
    commit(&folder, 2, &[]);
    assert_mentions(&error(&session, &read), &["needs the commit 1"]);
    folder.write("t/_delta_log/00000000000000000001.json", r#"{"add": {"path": "#);
    assert_mentions(&error(&session, &read), &["00000000000000000001.json", "damaged"]);
}

#[test]
fn a_table_that_is_made_again_in_its_place_is_noticed() {
    on_both_paths(|session| {
        let folder = Folder::new();
        let table = folder.path("t");
        for n in ["1", "2"] {
            fs::remove_dir_all(&table).ok();
            rows(session, &format!("COPY (SELECT {n} AS n) TO '{table}' STORED AS DELTA"));
            assert_eq!(rows(session, &format!("SELECT sum(n) FROM '{table}'")), [n]);
        }
    });
}

#[test]
fn vacuum_leaves_what_is_not_the_tables_own() {
    let folder = Folder::new();
    let (session, table) = (session_in(&folder), folder.path("t"));
    for path in [table.clone(), format!("{table}/inner")] {
        rows(&session, &format!("COPY (SELECT 1 AS n) TO '{path}' STORED AS DELTA"));
    }
    let kept = ["t/notes.txt", "t/_other/a.parquet", "outside/a.parquet"]
        .map(|name| folder.write(name, "x"));
    std::os::unix::fs::symlink(folder.path("outside"), folder.path("t/link")).unwrap();
    let orphan = folder.write("t/k=1/orphan.parquet", "x");
    std::thread::sleep(std::time::Duration::from_millis(20));
    rows(&session, "SET write.check_retention = false");
    assert_eq!(rows(&session, &format!("VACUUM '{table}' RETAIN 1 HOURS")), [""; 0]);
    for ending in ["DRY RUN", ""] {
        assert_eq!(
            rows(&session, &format!("VACUUM '{table}' RETAIN 0 HOURS {ending}")),
            [orphan.as_str()]
        );
    }
    assert!(kept.iter().all(|path| fs::exists(path).unwrap()) && !fs::exists(orphan).unwrap());
    assert_eq!(
        rows(&session, &format!("FROM '{table}' UNION ALL FROM '{table}/inner'")),
        ["1", "1"]
    );
}

//! What commands are given, and what becomes of their output.

use std::process::Command;

use super::{MASTERS, job, parts, with_input};
use crate::support::Folder;

const SUM: &str = r#"awk '$1"" != k { if (NR > 1) print k "\t" n; k = $1""; n = 0 } { n += $2 } END { print k "\t" n }'"#;

#[test]
fn lines_are_bytes_and_keys_come_in_byte_order() {
    let folder = with_input(b"b\t1\t2\r\n\xff\tz\nB\ra b\t\n\na\tx");
    for master in MASTERS {
        let sorted = parts(&folder, &["-mapper", "cat", "-reducer", "cat", master]);
        assert_eq!(sorted, ["\t\nB\t\na\tx\na b\t\nb\t1\t2\n<ff>\tz\n"]);
        let mapped = parts(&folder, &["-mapper", "cat", "-reducer", "NONE", master]);
        assert_eq!(mapped, ["b\t1\t2\n<ff>\tz\nB\t\na b\t\n\t\na\tx\n"]);
    }
}

#[test]
fn keys_go_to_the_reducers_that_hadoop_would_choose() {
    // The hash of a key of one byte is 31 more than the byte.
    let folder = with_input("a\nb\ne\na\n");
    let flags = ["-mapper", "cat", "-reducer", "wc -l", "-numReduceTasks", "4"];
    assert_eq!(parts(&folder, &flags), ["3\t\n", "1\t\n", "", ""]);
    assert_eq!(parts(&folder, &[&flags[..], &["-lazyOutput"]].concat()).len(), 2);
}

#[test]
fn a_large_job_spills_combines_and_merges() {
    let key = |n: usize| format!("{}{}", "long".repeat(n % 3 * 40), n % 501);
    let folder = with_input(String::from_iter((0..30_060).map(|n| format!("{}\t1\n", key(n)))));
    let mut expected = Vec::from_iter((0..501).map(|n| format!("{}\t60\n", key(n))));
    expected.sort();
    let many = "-Dmapred.max.split.size=60000";
    for flags in [&["--memory=100K"][..], &["-combiner", SUM, MASTERS[1]], &[many]] {
        let flags = [&["-mapper", "cat", "-reducer", SUM], flags].concat();
        assert!(parts(&folder, &flags) == [expected.concat()], "{flags:?}");
    }
}

#[test]
fn separators_and_key_fields_are_heeded() {
    let folder = with_input("11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.10.2\n");
    let flags = [
        ["-D", "stream.map.output.field.separator=."],
        ["-D", "stream.num.map.output.key.fields=3"],
        ["-D", "map.output.key.field.separator=."],
        [
            "-D",
            "mapred.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
        ],
        ["-D", "mapreduce.partition.keycomparator.options=-k3,3nr"],
        ["-D", "mapreduce.partition.keypartitioner.options=-k1,2"],
        ["-D", "stream.reduce.input.field.separator=>"],
        ["-jobconf", "stream.reduce.output.field.separator=>"],
        ["-D", "mapreduce.output.textoutputformat.separator=="],
        ["-D", "mapreduce.job.reduces=2"],
        ["-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"],
        ["-mapper", "grep -v 1.1$"],
        ["-reducer", "cat"],
    ];
    let expected = ["11.11.4=1\n", "11.14.10=2\n11.14.2=3\n11.12.1=2\n"];
    assert_eq!(parts(&folder, flags.as_flattened()), expected);

    let pairs =
        ["-inputformat", "KeyValueTextInputFormat", "-Dkey.value.separator.in.input.line=,"];
    assert_eq!(parts(&with_input("b,1,2\na\tb\n"), &pairs), ["a\tb\t\nb\t1,2\n"]);
}

#[test]
fn the_aggregate_reducer() {
    let kinds = "LongValueSum LongValueMax LongValueMin DoubleValueSum StringValueMax StringValueMin \
                 UniqValueCount ValueHistogram";
    let lines = kinds
        .split(' ')
        .flat_map(|kind| [9, 10, 9].map(|value| format!("{kind}:{}\t{value}\n", kind.len())));
    let flags = ["-mapper", "cat", "-reducer", "aggregate"];
    let expected =
        "14\t28.0\n12\t10\n12\t9\n12\t28\n14\t9\n14\t10\n14\t2\n14\t2\t1\t2\t2\t1.5\t0.5\n";
    assert_eq!(parts(&with_input(String::from_iter(lines)), &flags), [expected]);
    job(&with_input("LongValueSum:a\tx"), &flags).fails(1, &["cannot add 'x' to 'LongValueSum:a'"]);
    job(&with_input("word\t1"), &flags).fails(1, &["not 'word'"]);
}

#[test]
fn commands_get_their_files_and_environment_and_no_shell() {
    let folder = with_input("");
    let prepare = r#"mkdir logs lib; echo 1 > logs/a.txt; echo 2 | gzip > logs/b.gz; echo 3 > c; echo 4 > logs/skipped
        echo packed > lib/word; tar czf lib.tgz -C lib word; python3 -m zipfile -c lib.zip lib; rm -r lib; echo named > other
        printf '#!/bin/sh\nread n\necho "$n ${mapreduce_map_input_file##*/} ${map_input_file%%%%:*} $my_key $A $1" $(cat unpacked/word lib.zip/lib/word alias)' > map.sh"#;
    assert!(
        Command::new("sh")
            .args(["-ec", prepare])
            .current_dir(folder.path(""))
            .status()
            .unwrap()
            .success()
    );
    for master in MASTERS {
        let flags = [
            ["-input", "logs/{a,b}.*,c"],
            ["-mapper", "map.sh $HOME;"],
            ["-file", "map.sh"],
            ["-files", "other#alias"],
            ["-archives", "lib.tgz#unpacked,lib.zip"],
            ["-cmdenv", "A=b=c"],
            ["-Dmy.key=v", master],
        ];
        let line = |start| format!("{start} file v b=c $HOME; packed packed named\t\n");
        let expected = ["1 a.txt", "2 b.gz", "3 c"].map(line).concat();
        assert!(
            parts(&folder, flags.as_flattened())[0].ends_with(&expected),
            "{:?}",
            parts(&folder, flags.as_flattened())
        );
    }
}

#[test]
fn output_can_be_compressed() {
    let folder = with_input("b\na\n");
    let codec = "-Dmapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec";
    let flags = ["-mapper", "cat", "-numReduceTasks", "3", "-Dmapred.output.compress=true", codec];
    assert_eq!(job(&folder, &flags).status, Some(0));
    let unpacked = Command::new("zcat")
        .args((0..3).map(|n| folder.path(&format!("out/part-0000{n}.gz"))))
        .output()
        .unwrap();
    assert_eq!((unpacked.status.code(), &unpacked.stdout[..]), (Some(0), &b"b\t\na\t\n"[..]));
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let folder = with_input("a\n");
    for (flags, part) in [
        (["-reducer", "com.example.Sum"], "Java class com.example.Sum"),
        (["-partitioner", "com.example.HashPartitioner"], "Java class com.example.HashPartitioner"),
        (["-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat"], "NLineInputFormat"),
        (["-io", "typedbytes"], "typedbytes"),
        (["-libjars", "x.jar"], "-libjars"),
        (["-D", "mapreduce.task.timeout=soon"], "not 'soon'"),
        (["-D", "mapred.output.compress=true"], "DefaultCodec"),
        (["-D", "stream.map.input.ignoreKey=false"], "ignoreKey=false"),
    ] {
        job(&folder, &[&["-mapper", "cat"][..], &flags].concat()).fails(2, &[part]);
    }
    job(&folder, &["-mapper", "cat", "-file", "absent.py"]).fails(1, &["absent.py"]);
    job(&Folder::new(), &["-mapper", "cat"]).fails(1, &["'in'"]);
    std::fs::create_dir(folder.path("out")).unwrap();
    let again =
        ["mapreduce", "jar", "streaming.jar", "-input", "in", "-output", "out", "-mapper", "cat"];
    folder.run(&again).fails(1, &["'out'", "already exists"]);
}

#[test]
fn patterns_choose_the_files_that_hadoop_would() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("logs")).unwrap();
    for name in ["01", "02", "13"] {
        folder.write(&format!("logs/{name}"), format!("{name}\n"));
    }
    let run = |input: &str| {
        std::fs::remove_dir_all(folder.path("out")).ok();
        folder.run(&["mapreduce", "-input", input, "-output", "out", "-mapper", "cat"])
    };
    for (input, lines) in [
        ("logs/[^0]*", "13\t\n"),
        ("logs/{01,0*}", "01\t\n02\t\n"),
        ("logs/{01,03,1{3,4}}", "01\t\n13\t\n"),
    ] {
        assert_eq!(run(input).status, Some(0), "{input}");
        assert_eq!(std::fs::read_to_string(folder.path("out/part-00000")).unwrap(), lines);
    }
    for input in ["logs/9*", "logs/{03,04}", "logs/01,logs/9*"] {
        run(input).fails(1, &["no file was found"]);
    }
}

//! Users' own functions, in OpenCL C and in Rust.

use pelton::{ErrorKind, GpuMode, Session};

use crate::support::{cells, device_available, for_closures, on_cluster, run, session};

const STEPS: &str =
    "CREATE OR REPLACE FUNCTION Steps(n BIGINT, limit_ INT) RETURNS SMALLINT LANGUAGE OPENCL AS $$
    short steps = 0;
    for (; n != 1 && steps < limit_; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
$$";

fn answer(session: &Session, sql: &str) -> String {
    cells(&run(session, sql).unwrap()).concat().join(" ")
}

#[track_caller]
fn assert_fails(session: &Session, sql: &str, part: &str) -> ErrorKind {
    let error = run(session, sql).unwrap_err();
    assert!(error.to_string().contains(part), "{error}");
    error.kind()
}

#[test]
fn a_kernel_gives_the_same_fused_and_by_itself() {
    if !device_available() {
        return;
    }
    let cluster = on_cluster(GpuMode::Force).build().unwrap();
    for session in [session(GpuMode::Strict), session(GpuMode::Auto), cluster] {
        run(&session, STEPS).unwrap();
        run(&session, "CREATE FUNCTION half_if(x DOUBLE, yes BOOLEAN) RETURNS FLOAT LANGUAGE OPENCL AS 'yes ? x / 2 : x'").unwrap();
        run(&session, "CREATE FUNCTION flip(x BIGINT UNSIGNED) RETURNS BIGINT UNSIGNED LANGUAGE OPENCL AS '~x'").unwrap();
        run(&session, "CREATE TABLE t AS VALUES (1, true), (6, false), (27, true), (NULL, true)")
            .unwrap();
        let each = "SELECT steps(column1, 999), half_if(column1, column2) FROM t ORDER BY column1";
        assert_eq!(answer(&session, each), "0 0.5 8 6.0 111 13.5 NULL NULL");
        let summed =
            "SELECT sum(steps(column1, 50)), max(flip(column1)) FROM t WHERE steps(column1, 9) > 0";
        assert_eq!(answer(&session, summed), format!("58 {}", !6_u64));
        assert_fails(&session, "SELECT steps(1.5, 1)", "steps takes (Int64, Int32), not");
    }
}

#[test]
fn a_kernel_is_a_part_of_the_generated_source() {
    if !device_available() {
        return;
    }
    let (session, folder) = (session(GpuMode::Strict), tempfile::tempdir().unwrap());
    session.set("gpu.dump_source", folder.path().to_str().unwrap()).unwrap();
    run(&session, STEPS).unwrap();
    assert_eq!(
        answer(&session, "SELECT max(steps(value, 999)) FROM range(1, 30) WHERE value <> 27"),
        "23"
    );
    let sources =
        folder.path().read_dir().unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()));
    assert!(
        sources
            .map(Result::unwrap)
            .any(|source| source.contains("3 * n + 1") && source.contains("atom"))
    );

    let pairs = session.range(0..3).map(|n| (n as i32, 0.5_f32));
    let scaled =
        pairs.map_kernel::<f64>("_1 * values[1] + _2", &[0.0, 10.0]).map(|x| x.to_string());
    let mut scaled = scaled.collect().unwrap();
    scaled.sort();
    assert_eq!(scaled, ["0.5", "10.5", "20.5"]);
}

#[test]
fn a_compile_error_points_at_the_line() {
    if !device_available() {
        return;
    }
    let broken =
        "CREATE FUNCTION f(x INT) RETURNS INT LANGUAGE OPENCL AS $$int y = x;\n  return y + z;\n$$";
    let expected =
        "'f' does not compile: line 2: use of undeclared identifier 'z'\n    return y + z;";
    assert_eq!(assert_fails(&session(GpuMode::Auto), broken, expected), ErrorKind::Sql);
    let cluster = on_cluster(GpuMode::Force).build().unwrap();
    run(&cluster, broken).unwrap();
    assert_fails(&cluster, "SELECT sum(f(value)) FROM range(9)", expected);
}

#[test]
fn a_kernel_needs_a_device() {
    for session in [session(GpuMode::Off), on_cluster(GpuMode::Off).build().unwrap()] {
        run(&session, STEPS).unwrap();
        let kind =
            assert_fails(&session, "SELECT sum(steps(value, 5)) FROM range(9)", "needs a device");
        assert_eq!(kind, ErrorKind::Device);
    }
}

#[test]
fn definitions_are_checked() {
    let session = session(GpuMode::Off);
    let create = |head: &str| format!("CREATE FUNCTION {head} RETURNS INT LANGUAGE OPENCL AS '1'");
    run(&session, &create("one()")).unwrap();
    for (sql, part) in [
        (create("one()"), "already exists"),
        (create("abs(x INT)"), "built-in"),
        (create("sum(x INT)"), "built-in"),
        (create("f(x TEXT)"), "only integers, floats and booleans"),
        (create("f(INT)"), "a name and no default"),
        (create(r#"f("a) {" INT)"#), "ASCII letters"),
        (create("f()").replace("OPENCL", "PYTHON"), "without LANGUAGE OPENCL"),
        (create("f()").replace("'1'", "'1;'"), "no `return`"),
        ("DROP FUNCTION abs".into(), "built-in"),
        ("DROP FUNCTION f".into(), "there is no function 'f'"),
    ] {
        assert_fails(&session, &sql, part);
    }
    run(&session, "RESET memory").and_then(|_| run(&session, "DROP FUNCTION One")).unwrap();
    assert_fails(&session, "SELECT one()", "one");
}

#[test]
fn rust_functions_run_here_and_on_workers() {
    for session in [session(GpuMode::Off), for_closures(on_cluster(GpuMode::Off))] {
        session
            .register_function("tag", |(n, text): (i64, Option<String>)| format!("{n}{text:?}"))
            .unwrap();
        session.register_function("parse", |text: String| text.parse::<i32>()).unwrap();
        session.register_function("halt", |n: i64| -> bool { panic!("at {n}") }).unwrap();
        let add = |(sum, weights), (x, weight): (f64, f64)| (sum + x * weight, weights + weight);
        let merge = |a: (f64, f64), b: (f64, f64)| (a.0 + b.0, a.1 + b.1);
        let finish = |(sum, weights): (f64, f64)| (weights > 0.0).then(|| sum / weights);
        session.register_aggregate("weighted", (0.0, 0.0), add, merge, finish).unwrap();
        run(&session, "CREATE TABLE t AS VALUES (1, '7'), (2, NULL), (NULL, 'x')").unwrap();

        let tags = answer(&session, "SELECT tag(column1, column2) FROM t ORDER BY column1");
        assert_eq!(tags, r#"1Some("7") 2None NULL"#);
        assert_fails(&session, "SELECT sum(parse(column2)) FROM t", "invalid digit");
        assert_fails(&session, "SELECT * FROM t WHERE halt(column1)", "panicked: at ");
        session.set("datafusion.execution.batch_size", "16").unwrap();
        let grouped =
            "SELECT weighted(value, value % 2) FROM range(4000) GROUP BY value % 2 ORDER BY 1";
        assert_eq!(answer(&session, grouped), "2000.0 NULL");
        assert_eq!(
            answer(&session, "SELECT weighted(column1, 2) FROM t WHERE column1 > 5"),
            "NULL"
        );
        let running = "SELECT weighted(value, 1) OVER (ORDER BY value) FROM range(3) ORDER BY 1";
        assert_eq!(answer(&session, running), "0.0 0.5 1.0");
    }
}

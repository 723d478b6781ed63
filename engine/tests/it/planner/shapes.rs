//! Join orders and build sides, on the tables of a bicycle hire scheme.

use super::Database;

fn database() -> Database {
    let database = Database::new();
    database.create("cities", "SELECT value AS id, 'city ' || value AS name FROM range(20)");
    database.create("docks", "SELECT value AS id, value % 20 AS city FROM range(1000)");
    database.create("riders", "SELECT value AS id, value % 80 AS age FROM range(8000)");
    database.create(
        "trips",
        "SELECT value % 8000 AS rider, nullif(value * 7 % 1000, -1) AS dock, value % 97 AS minutes, \
         nullif(value % 1000, 3) AS end_dock, CAST(CAST(value % 730 AS INT) AS DATE) AS day \
         FROM range(100000)",
    );
    database
}

/// The physical plan's joins and grouped aggregates as nested calls, the build side first.
fn shape(database: &Database, sql: &str) -> String {
    let plan = database.plan("EXPLAIN", sql);
    let mut shape = String::new();
    let mut open: Vec<usize> = Vec::new();
    for line in &plan {
        let depth = line.len() - line.trim_start().len();
        while open.pop_if(|parent| *parent >= depth).is_some() {
            shape.push(')');
        }
        let between = |start: &str, end: &str| {
            Some(line.split_once(start)?.1.split(end).next()?.rsplit('/').next()?.to_owned())
        };
        let operator = between("join_type=", ",")
            .or_else(|| line.contains("CrossJoinExec").then(|| "Cross".into()))
            .or_else(|| line.contains("AggregateExec: mode=FinalPart").then(|| "Group".into()));
        let is_operator = operator.is_some();
        let Some(name) = operator.or_else(|| between("file_groups=", ".parquet")) else { continue };
        if !shape.is_empty() && !shape.ends_with('(') {
            shape.push_str(", ");
        }
        shape.push_str(&name);
        if is_operator {
            shape.push('(');
            open.push(depth);
        }
    }
    shape + &")".repeat(open.len())
}

#[test]
fn filtered_dimensions_build_and_the_facts_stream_whatever_the_written_order() {
    let database = database();
    for tables in [
        "trips, riders, docks, cities",
        "cities, riders, trips, docks",
        "riders, cities, docks, trips",
    ] {
        let sql = format!(
            "SELECT sum(minutes) FROM {tables} WHERE rider = riders.id AND dock = docks.id \
             AND city = cities.id AND name = 'city 3' AND age < 20"
        );
        assert_eq!(shape(&database, &sql), "Inner(riders, Inner(Inner(cities, docks), trips))");
    }
}

#[test]
fn a_narrow_range_makes_the_larger_table_the_build_side() {
    let database = database();
    let until = |day: &str| {
        let join = "SELECT sum(age) FROM trips JOIN riders ON rider = id";
        shape(&database, &format!("{join} WHERE day >= '1970-03-01' AND day < '{day}'"))
    };
    assert_eq!(until("1970-03-03"), "Inner(trips, riders)");
    assert_eq!(until("1971-03-01"), "Inner(riders, trips)");
}

#[test]
fn other_parameters_give_the_same_plan() {
    let database = database();
    let estimates = |month: u32| {
        let sql = format!(
            "EXPLAIN SELECT sum(minutes) FROM trips, riders, docks WHERE rider = riders.id \
             AND dock = docks.id AND age = {month} AND city IN ({month}, 19) \
             AND day >= '1970-{month:02}-01' AND day < '1970-{:02}-01'",
            month + 3
        );
        let rows = database.rows(&sql);
        let lines =
            rows[0].lines().filter(|line| line.contains("Estimate:") || line.contains("Join"));
        lines.map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(estimates(1).len(), 4);
    (2..=9).for_each(|month| assert_eq!(estimates(month), estimates(1)));
}

#[test]
fn a_selective_semi_join_goes_before_the_large_join() {
    let sql = "SELECT sum(minutes) FROM trips JOIN docks ON dock = docks.id \
        WHERE city IN (SELECT id FROM cities WHERE name = 'city 3')";
    assert_eq!(shape(&database(), sql), "Inner(RightSemi(cities, docks), trips)");
}

#[test]
fn the_small_side_builds_for_semi_anti_and_outer_joins() {
    let database = database();
    for (kind, small_first, large_first) in [
        ("LEFT", "Left", "Right"),
        ("FULL", "Full", "Full"),
        ("LEFT SEMI", "LeftSemi", "RightSemi"),
        ("LEFT ANTI", "LeftAnti", "RightAnti"),
    ] {
        for (left, right, join) in
            [("docks", "trips", small_first), ("trips", "docks", large_first)]
        {
            let sql = format!("SELECT * FROM {left} {kind} JOIN {right} ON dock = id");
            assert_eq!(shape(&database, &sql), format!("{join}(docks, trips)"));
        }
    }
}

#[test]
fn a_large_aggregate_is_probed_so_that_the_keys_can_filter_it() {
    let sql = "SELECT count(*) FROM riders WHERE age = 30 \
        AND age < (SELECT avg(minutes) FROM trips WHERE rider = riders.id)";
    assert_eq!(shape(&database(), sql), "LeftSemi(riders, Group(trips))");
}

#[test]
fn not_in_swaps_its_sides_only_where_there_are_no_nulls() {
    let database = database();
    let missing = |column| {
        format!(
            "SELECT count(*) FROM trips WHERE {column} NOT IN (SELECT id FROM docks WHERE id > 4)"
        )
    };
    assert_eq!(shape(&database, &missing("dock")), "RightAnti(docks, trips)");
    assert_eq!(database.rows(&missing("dock")), ["500"]);
    assert_eq!(database.rows(&missing("end_dock")), ["400"]);
    let padded = "SELECT count(*) FROM riders LEFT JOIN docks ON riders.id = docks.id \
        WHERE docks.id NOT IN (SELECT id FROM cities)";
    assert_eq!(database.rows(padded), ["980"]);
}

#[test]
fn without_rewrites_a_query_runs_as_it_is_written() {
    let database = database();
    let sql = "SELECT count(*) FROM trips, docks WHERE dock = id AND id = 4";
    let has = |part| database.plan("EXPLAIN", sql).iter().any(|line| line.contains(part));
    let expected = database.rows(sql);
    assert!(has("pruning_predicate") && !has("CrossJoinExec"));
    database.set("optimizer.rewrites", "false");
    assert!(!has("pruning_predicate") && has("CrossJoinExec"));
    assert_eq!(database.rows(sql), expected);
}

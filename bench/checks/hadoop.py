"""Checks Pelton on a real HDFS, and beside Spark on a real Hive metastore.

Usage: scripts/with-hadoop python -m checks.hadoop PELTON FOLDER, with bench on the path. FOLDER
must be new. It needs Java and pyspark.
"""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HDFS, HIVE = os.environ["PELTON_TEST_HDFS"], os.environ["PELTON_TEST_HIVE"]
PELTON, FOLDER = sys.argv[1], Path(sys.argv[2])
failures: list[str] = []


def expect(what: str, found: object, wanted: object) -> None:
    print(f"ok: {what}" if found == wanted else f"WRONG: {what}: {found}, not {wanted}", flush=True)
    if found != wanted:
        failures.append(what)


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([PELTON, *arguments], cwd=FOLDER, capture_output=True, text=True)


def pelton(sql: str, *flags: str) -> list[str]:
    """The rows in order, or else the error."""
    settings = [
        "--conf",
        f"catalog.uri={HIVE}",
        "--conf",
        "dialect=spark",
        "--conf",
        "timezone=UTC",
    ]
    done = run("sql", "--gpu", "off", "--format", "tsv", *settings, *flags, "-e", sql)
    return sorted(done.stdout.splitlines()[1:]) if done.returncode == 0 else [done.stderr]


def check_files() -> None:
    rows = "SELECT value AS n, value % 3 AS k, md5(string(value)) AS h FROM range(1500000)"
    total = "SELECT count(*), sum(n), max(k) FROM '{}'"
    cluster = ("--master", "local-cluster[2]", "--conf", "cluster.single_task_bytes=1")
    for name, clauses, flags in [("a.csv", "", ()), ("b/", "PARTITIONED BY (k)", cluster)]:
        expect(
            f"COPY to {name}",
            pelton(f"COPY ({rows}) TO '{HDFS}/files/{name}' {clauses}", *flags),
            [],
        )
        found = pelton(total.format(f"hdfs:///files/{name}"), *flags)
        expect(f"reading {name}", found, ["1500000\t1124999250000\t2"])
    again = f"COPY (SELECT 1 AS n, 0 AS k) TO '{HDFS}/files/b/' PARTITIONED BY (k)"
    expect("a second write is refused", "already exists" in pelton(again)[0], True)
    pelton(f"{again} OPTIONS ('mode' 'overwrite')")
    with ThreadPoolExecutor(3) as writers:
        list(writers.map(pelton, [f"{again} OPTIONS ('mode' 'append')"] * 3))
    expect(
        "an overwrite, and appends at once",
        pelton(total.format(f"{HDFS}/files/b/k=*/*")),
        ["4\t4\t0"],
    )

    table = f"'{HDFS}/files/delta'"
    pelton(f"COPY (SELECT 0 AS n) TO {table} STORED AS DELTA")
    with ThreadPoolExecutor(4) as writers:
        outcomes = list(writers.map(pelton, [f"UPDATE {table} SET n = n + 1;" * 3] * 4))
    expect(
        "updates of a Delta table at once", (outcomes, pelton(f"FROM {table}")), ([[]] * 4, ["12"])
    )

    pelton(f"COPY (VALUES ('b'), ('a'), ('b')) TO '{HDFS}/words/' STORED AS TEXT")
    job = [
        "-input",
        f"{HDFS}/words",
        "-output",
        f"{HDFS}/counts",
        "-mapper",
        "cat",
        "-reducer",
        "uniq -c",
    ]
    expect("a Streaming job", run("mapreduce", *job).returncode, 0)
    counts = pelton(f"FROM read_text('{HDFS}/counts')")
    expect(
        "its output",
        sorted(line.replace('"', "").replace("\\t", "").split() for line in counts),
        [["1", "a"], ["2", "b"]],
    )


def check_tables(spark: Any) -> None:
    def agree(what: str, query: str, count: int) -> None:
        spark.catalog.clearCache()
        for table in spark.catalog.listTables("shop"):
            spark.catalog.refreshTable(f"shop.{table.name}")
        theirs = sorted("\t".join(map(str, row)) for row in spark.sql(query).collect())
        expect(what, (pelton(query), len(theirs)), (theirs, count))

    columns = "(Id INT, price DECIMAL(9, 2), note STRING, at TIMESTAMP)"
    forms = {
        "source": f"{columns[:-1]}, day STRING) USING parquet PARTITIONED BY (day)",
        "comma": f"{columns[:-1]}, day STRING) USING csv PARTITIONED BY (day)",
        "lines": f"{columns[:-1]}, day STRING) USING json PARTITIONED BY (day)",
        "hive": f"{columns} PARTITIONED BY (day STRING) STORED AS PARQUET",
        "text": f"{columns} PARTITIONED BY (day STRING) "
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'",
    }
    row = "({}, 1.5, 'a,\\'\"b', TIMESTAMP '2024-07-01 08:00:00.5')"
    expect("CREATE DATABASE", pelton("CREATE DATABASE shop"), [])
    for maker in ["spark", "pelton"]:
        for kind, form in forms.items():
            name = f"shop.{kind}_of_{maker}"
            create = f"CREATE TABLE {name} {form}"
            query = f"SELECT id, price, length(note), string(at), day FROM {name}"
            if maker == "spark":
                spark.sql(create)
            else:
                expect(create, pelton(create), [])
            spark.sql(f"INSERT INTO {name} PARTITION (day = 'a:1') VALUES {row.format(1)}")
            spark.sql(f"INSERT INTO {name} PARTITION (day = 'b') VALUES {row.format(2)}")
            for day in ["b", "c/d"]:
                insert = f"INSERT OVERWRITE {name} PARTITION (day = '{day}') VALUES {row.format(3)}"
                expect(insert, pelton(insert), [])
            agree(f"rows of both in {name}", query, 3)
            agree(f"partitions of {name}", f"SHOW PARTITIONS {name}", 3)

    for statement in [
        "ALTER TABLE shop.source_of_spark ADD COLUMNS (Extra ARRAY<INT>)",
        "ALTER TABLE shop.source_of_spark DROP PARTITION (day = 'b')",
        "ALTER TABLE shop.source_of_spark RENAME TO renamed",
        "CREATE TABLE shop.copied USING parquet PARTITIONED BY (day) "
        "AS SELECT id, day FROM shop.renamed",
        "CREATE VIEW shop.ours (total) AS SELECT sum(id) FROM shop.copied",
        "CREATE TABLE shop.logged USING delta AS SELECT 1 AS id",
        "DELETE FROM shop.logged; DROP TABLE shop.logged",
    ]:
        expect(statement, pelton(statement), [])
    agree("an altered table", "SELECT id, day, coalesce(extra[0], 0) FROM shop.renamed", 2)
    spark.sql("CREATE VIEW shop.theirs (half) AS SELECT total / 2 AS h FROM shop.ours")
    agree("views of both", "SELECT total, half FROM shop.ours, shop.theirs", 1)

    replace = "CREATE OR REPLACE TABLE {} USING parquet AS SELECT {} AS n"
    for table in ["shop.swapped", "default.kept"]:
        pelton(f"{replace.format(table, 1)}; {replace.format(table, 2)}")
    # The metastore cannot store so long a key.
    refusal = pelton(replace.format(f"default.kept TBLPROPERTIES ('{'k' * 5000}' = 'v')", 3))
    expect("the metastore refuses a replacement", "metastore" in str(refusal), True)
    expect("replaced tables", pelton("FROM shop.swapped, default.kept b"), ["2\t2"])

    spark.sql(
        f"CREATE EXTERNAL TABLE shop.outside (n BIGINT) PARTITIONED BY (k INT) "
        f"STORED AS PARQUET LOCATION '{HDFS}/files/b'"
    )
    agree("a folder that is no partition yet", "SELECT n, k FROM shop.outside", 0)
    pelton("MSCK REPAIR TABLE shop.outside")
    pelton(
        f"COPY (SELECT 7::BIGINT AS n) TO '{HDFS}/files/far/'; "
        f"ALTER TABLE shop.outside ADD PARTITION (k = 9) LOCATION '{HDFS}/files/far'"
    )
    agree("partitions that are added", "SELECT n, k FROM shop.outside", 5)
    spark.sql("CREATE TABLE shop.buckets (n INT) USING parquet CLUSTERED BY (n) INTO 2 BUCKETS")
    expect(
        "buckets are refused",
        "with buckets" in pelton("INSERT INTO shop.buckets VALUES (1)")[0],
        True,
    )

    expect("DROP DATABASE", pelton("DROP DATABASE shop CASCADE"), [])
    expect(
        "its managed files are gone",
        "no data" in pelton(f"FROM '{HDFS}/warehouse/shop.db'")[0],
        True,
    )
    expect("other files are not", pelton(f"SELECT count(*) FROM '{HDFS}/files/b'"), ["4"])


def main() -> None:
    FOLDER.mkdir()
    os.chdir(FOLDER)
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", TZ="UTC")
    check_files()
    builder = importlib.import_module("pyspark.sql").SparkSession.builder.master("local[1]")
    for key, value in [
        ("spark.hadoop.hive.metastore.uris", HIVE),
        ("spark.sql.warehouse.dir", f"{HDFS}/warehouse"),
        ("spark.ui.enabled", "false"),
        ("spark.log.level", "OFF"),
    ]:
        builder = builder.config(key, value)
    check_tables(builder.enableHiveSupport().getOrCreate())
    sys.exit(f"error: {len(failures)} checks failed" if failures else None)


if __name__ == "__main__":
    main()

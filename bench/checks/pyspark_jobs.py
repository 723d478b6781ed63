"""Ten PySpark jobs. The tests run this text on Pelton, with its imports changed.

Run on Spark, it prints what `tests/pyspark_rows.json` holds.
"""

import csv
import datetime
import json
import os
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

ORDERS = "id INT, customer INT, placed TIMESTAMP, amount DECIMAL(9, 2), status STRING"


def make_files(folder: Path) -> None:
    dice, start = random.Random(7), datetime.datetime(2025, 3, 28)
    (folder / "orders").mkdir()
    for part in range(3):
        with (folder / f"orders/{part}.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["id", "customer", "placed", "amount", "status"])
            for number in range(part * 200, part * 200 + 200):
                placed = start + datetime.timedelta(minutes=dice.randrange(5 * 24 * 60))
                amount = f"{dice.randrange(1, 50_000) / 100:.2f}" if number % 17 else ""
                status = dice.choice(["paid", "paid", "open", "void"])
                rows.writerow([number, dice.randrange(1, 13), placed, amount, status])
    names = ["  ann LEE", "Bo  Øst", "cy o'neil", "N/A", "Di\\Ng", "ed ${x}"]
    with (folder / "customers.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["customer", "name", "zip", "region", "manager"])
        for number in range(3, 16):
            region = ["east", "west", ""][number % 3]
            rows.writerow([number, names[number % 6], f"{number * 37:05}", region, number // 3 + 2])
    with (folder / "carts.json").open("w") as file:
        for number in range(60):
            items = [
                {"sku": dice.choice("abcd"), "count": dice.randrange(1, 5), "price": at + 0.25}
                for at in range(number % 4)
            ]
            extra = json.dumps({"coupon": f"C{number % 3}", "cut": number % 5})
            user = {"id": number % 7, "tags": dice.sample(["new", "app", "vip"], number % 3)}
            print(
                json.dumps({"id": number, "user": user, "items": items, "extra": extra}), file=file
            )


def orders(spark: SparkSession, folder: Path) -> DataFrame:
    return spark.read.option("header", True).schema(ORDERS).csv(str(folder / "orders"))


def customers(spark: SparkSession, folder: Path) -> DataFrame:
    table = spark.read.csv(str(folder / "customers.csv"), header=True)
    return table.withColumn("customer", table.customer.cast(T.IntegerType()))


def revenue_by_region(spark: SparkSession, folder: Path) -> DataFrame:
    paid = orders(spark, folder).where(F.col("status").isin("paid", "open"))
    return (
        paid.join(F.broadcast(customers(spark, folder)), "customer", "left")
        .fillna({"region": "unknown", "amount": 0})
        .rollup("region", "status")
        .agg(
            F.sum("amount"),
            F.round(F.avg("amount"), 2).alias("mean"),
            F.countDistinct("customer").alias("customers"),
            F.sum(F.when(F.col("amount") > 400, 1).otherwise(0)).alias("large"),
        )
    )


def latest_orders(spark: SparkSession, folder: Path) -> DataFrame:
    history = Window.partitionBy("customer").orderBy("placed", "id")
    newest = Window.partitionBy("customer").orderBy(F.desc("placed"), F.col("id").desc())
    return (
        orders(spark, folder)
        .withColumn("so_far", F.sum("amount").over(history))
        .withColumn("of_three", F.max("amount").over(history.rowsBetween(-2, Window.currentRow)))
        .withColumn("before", F.lag("status").over(history))
        .withColumn("rank", F.row_number().over(newest))
        .filter("rank = 1")
        .drop("rank", "status")
    )


def sessions(spark: SparkSession, folder: Path) -> DataFrame:
    visits = Window.partitionBy("customer").orderBy("placed", "id")
    gap = F.unix_timestamp("placed") - F.unix_timestamp(F.lag("placed").over(visits))
    numbered = (
        orders(spark, folder)
        .withColumn("is_new", F.coalesce(gap > 4 * 3600, F.lit(True)).cast("int"))
        .withColumn("session", F.sum("is_new").over(visits))
    )
    lengths = numbered.groupBy("customer", "session").agg(
        F.count("*").alias("orders"), F.min("placed").alias("start")
    )
    return lengths.groupBy(F.date_format("start", "yyyy-MM-dd EEE").alias("day")).agg(
        {"orders": "max"}
    )


def managers_and_strangers(spark: SparkSession, folder: Path) -> DataFrame:
    people, bought = customers(spark, folder), orders(spark, folder)
    staff, bosses = people.alias("staff"), people.alias("boss")
    pairs = staff.join(bosses, F.col("staff.manager") == F.col("boss.customer")).select(
        "staff.customer", F.col("boss.zip").alias("boss_zip")
    )
    idle = people.join(bought, people.customer == bought.customer, "left_anti").select("customer")
    unknown = bought.join(people, bought.customer == people.customer, "full").filter(
        people.customer.isNull()
    )
    counted = unknown.groupBy(bought.customer).count()
    return pairs.join(idle, "customer", "semi").unionByName(counted, allowMissingColumns=True)


def cart_lines(spark: SparkSession, folder: Path) -> DataFrame:
    carts = spark.read.json(str(folder / "carts.json"))
    lines = carts.select("id", "user.tags", F.posexplode_outer("items").alias("at", "item"))
    return (
        lines.select("id", "at", "item.*", F.array_contains("tags", "vip").alias("is_vip"))
        .groupBy("sku", "is_vip")
        .agg(
            F.sum(F.col("count") * F.col("price")).alias("total"),
            F.sort_array(F.collect_set("at")).alias("places"),
            F.max(F.struct("count", "id")).alias("largest"),
        )
    )


def cart_summaries(spark: SparkSession, folder: Path) -> DataFrame:
    carts = spark.read.json(str(folder / "carts.json")).filter(F.col("id") % 7 == 3)
    extra = F.from_json("extra", "coupon STRING, cut INT")
    prices = F.transform("items", lambda item: item["count"] * item.price)
    return carts.select(
        carts.id,
        carts.user.withField("coupon", extra.coupon).dropFields("tags").alias("user"),
        F.aggregate(prices, F.lit(0.0), lambda total, price: total + price).alias("total"),
        F.size(F.filter("items", lambda item: item.sku != "a")).alias("others"),
        F.create_map(extra["coupon"], extra["cut"]).alias("cuts"),
        F.to_json(F.struct("id", carts["user.tags"])).alias("json"),
    )


def clean_names(spark: SparkSession, folder: Path) -> DataFrame:
    people = customers(spark, folder).replace("N/A", None, subset=["name"]).dropna(subset=["name"])
    tidy = F.initcap(F.regexp_replace(F.trim("name"), r"\s+", " "))
    return (
        people.filter(people.name != "Di\\Ng")
        .select(
            tidy.alias("name"),
            F.split(tidy, " ").getItem(0).alias("first"),
            F.col("name").contains("${x}").alias("has_braces"),
            F.col("name").endswith("o'neil").alias("has_quote"),
            F.concat_ws("-", "region", F.substring("zip", 1, 2)).alias("area"),
        )
        .dropDuplicates()
    )


def status_by_day(spark: SparkSession, folder: Path) -> DataFrame:
    path = str(folder / "by_day")
    daily = orders(spark, folder).withColumn("day", F.to_date("placed"))
    daily.write.mode("overwrite").partitionBy("day").parquet(path)
    late = daily.filter(F.col("day") == datetime.date(2025, 3, 30)).withColumn(
        "status", F.lit("late")
    )
    late.write.option("partitionOverwriteMode", "dynamic").parquet(path, "overwrite", ["day"])
    spark.read.parquet(path).createOrReplaceTempView("daily")
    large = spark.sql("SELECT * FROM daily WHERE amount > :least", {"least": 100})
    report = large.groupBy("day").pivot("status").count().na.fill(0)
    report.coalesce(1).write.csv(str(folder / "report"), header=True, sep=";", mode="overwrite")
    back = spark.read.csv(str(folder / "report"), header=True, sep=";")
    return back.withColumn("files", F.lit(len(list((folder / "report").glob("*.csv")))))


def scored_by_functions(spark: SparkSession, folder: Path) -> DataFrame:
    bands = {0: "low", 1: "middle"}
    band = F.udf(lambda amount: None if amount is None else bands.get(int(amount) // 200, "high"))

    def doubled(numbers: pd.Series) -> pd.Series:
        return numbers * 2

    def spread(values: pd.Series) -> float:
        return float(values.max() - values.min())

    def parts(placed: datetime.datetime) -> tuple[int, list[str]]:
        return placed.day, [placed.strftime("%a")]

    spark.udf.register("parts", parts, "day INT, names ARRAY<STRING>")
    scored = orders(spark, folder).select(
        band("amount").alias("band"),
        F.pandas_udf(doubled, "long")("id").alias("twice"),
        F.expr("parts(placed)").alias("parts"),
    )
    return scored.groupBy("band", "parts").agg(F.pandas_udf(spread, "double")("twice"))


def models_by_group(spark: SparkSession, folder: Path) -> DataFrame:
    def paid(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield batch.filter(pc.equal(batch["status"], "paid")).drop_columns(["status"])

    def busiest(key: tuple[Any, ...], rows: pd.DataFrame) -> pd.DataFrame:
        top = rows.sort_values(["placed", "id"]).tail(1)
        return pd.DataFrame({"customer": key[0], "last": top.placed, "count": len(rows)})

    rows = orders(spark, folder).drop("amount")
    return (
        rows.mapInArrow(paid, "id INT, customer INT, placed TIMESTAMP")
        .groupBy("customer")
        .applyInPandas(busiest, "customer INT, last TIMESTAMP, count LONG")
    )


JOBS = [
    revenue_by_region,
    latest_orders,
    sessions,
    managers_and_strangers,
    cart_lines,
    cart_summaries,
    clean_names,
    status_by_day,
    scored_by_functions,
    models_by_group,
]


def described(frame: DataFrame) -> list[str]:
    """Its columns with their types, and its rows in order."""
    return [frame.schema.simpleString(), *sorted(repr(tuple(row)) for row in frame.collect())]


def main() -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
    with tempfile.TemporaryDirectory() as name:
        make_files(Path(name))
        rows = {job.__name__: described(job(spark, Path(name))) for job in JOBS}
    print(json.dumps(rows, indent=1, ensure_ascii=False))


if __name__ == "__main__":
    main()

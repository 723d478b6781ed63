//! Seeded rows come out in the order that DataFusion's sort gives them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::DataType;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::memory::{Guard, with_budget};

const KEYS: [(&str, DataType); 7] = [
    ("tiny", DataType::Int8),
    ("day", DataType::Date32),
    ("long", DataType::Int64),
    ("wide", DataType::Decimal128(38, 18)),
    ("single", DataType::Float32),
    ("double", DataType::Float64),
    ("text", DataType::Utf8View),
];

fn table(rows: usize, random: &mut StdRng) -> RecordBatch {
    let columns = KEYS.map(|(name, data_type)| {
        let spread = *[0, 2, 100, 1 << 30, i64::MAX].choose(random).unwrap();
        let nulls = *[0.0, 0.0, 0.1, 1.0].choose(random).unwrap();
        let number =
            |_| (!random.random_bool(nulls)).then(|| random.random_range(!spread..=spread));
        let numbers = Int64Array::from_iter((0..rows).map(number));
        let odd = [f64::NAN, -0.0, 0.0, f64::NEG_INFINITY];
        let floats: Float64Array =
            numbers.unary(|own| odd.get(own as usize).copied().unwrap_or(own as f64));
        (
            name,
            if data_type.is_floating() {
                cast(&floats, &data_type)
            } else {
                cast(&numbers, &data_type)
            }
            .unwrap(),
        )
    });
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    RecordBatch::try_from_iter(columns.into_iter().chain([("id", ids)])).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn random_rows_come_in_the_stock_sort_s_order() {
    for seed in 0..60 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (rows, partitions) = match seed {
            0 => (140_000, 1),
            _ => (*[1, 50, 2000].choose(random).unwrap(), random.random_range(1..5)),
        };
        let (all, mut parts) = (table(rows, random), vec![Vec::new(); partitions]);
        for start in (0..rows).step_by(rows.div_ceil(9)) {
            parts[random.random_range(0..partitions)]
                .push(all.slice(start, rows.div_ceil(9).min(rows - start)));
        }
        let config =
            SessionConfig::new().with_target_partitions(partitions).with_batch_size(rows / 20 + 7);
        let runtime = with_budget(&Default::default(), 8 << 30).unwrap();
        let session = SessionContext::new_with_config_rt(config, runtime);
        session
            .register_table("t", Arc::new(MemTable::try_new(all.schema(), parts).unwrap()))
            .unwrap();

        let (count, choices) =
            if seed == 0 { (1, &KEYS[2..3]) } else { (random.random_range(1..4), &KEYS[..]) };
        let keys = Vec::from_iter(choices.choose_multiple(random, count).map(|(name, _)| *name));
        let order = Vec::from_iter(keys.iter().map(|key| {
            let way = ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"].choose(random).unwrap();
            format!("{key} {way}")
        }));
        // Without `id`, rows that tie must look the same.
        let sql = match seed % 2 {
            0 => format!("SELECT * FROM t ORDER BY {}, id DESC", order.join(", ")),
            _ => format!("SELECT {} FROM t ORDER BY {}", keys.join(", "), order.join(", ")),
        };
        let run = async |is_guarded: bool| {
            let plan = session.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
            let guard = Guard::new(&session.task_ctx(), Default::default(), Default::default());
            let plan = if is_guarded { guard.protect(plan).unwrap() } else { plan };
            concat_batches(&plan.schema(), &collect(plan, session.task_ctx()).await.unwrap())
                .unwrap()
        };
        assert!(run(true).await == run(false).await, "seed {seed}: {sql}");
    }
}

//! Tables of integers on the host, as the source and the result of a plan. The benchmark uses them too.

use std::sync::{Arc, OnceLock};

use pelton_gpu::ir::{Plan, Type};
use pelton_gpu::{
    Batch, Column, Counters, Device, Encoding, Interpret, Job, Output, Query, Range, Result,
    Source, execute,
};

pub type Row = Vec<Option<i128>>;

/// It is uploaded by its first scan.
#[derive(Debug)]
pub struct Table {
    rows: usize,
    /// The range, the stored values and the null flags of each.
    columns: Vec<(Range, Vec<u8>, Option<Vec<u8>>)>,
    uploaded: OnceLock<Batch>,
}

impl Table {
    /// Each function gives a column's value for a row's number.
    pub fn new(rows: usize, columns: &[&dyn Fn(i64) -> Option<i64>]) -> Arc<Self> {
        let encode = |column: &&dyn Fn(i64) -> Option<i64>| {
            let values = Vec::from_iter((0..rows as i64).map(column));
            let known = || values.iter().flatten().map(|&value| i128::from(value));
            let range = Range::new(known().min().unwrap_or(0), known().max().unwrap_or(0));
            let stored = values.iter().flat_map(|value| {
                let distance = value.map_or(0, |value| i128::from(value) - range.base());
                distance.to_le_bytes().into_iter().take(range.width())
            });
            let nulls = Vec::from_iter(values.iter().map(|value| u8::from(value.is_none())));
            (range, stored.collect(), nulls.contains(&1).then_some(nulls))
        };
        Arc::new(Self {
            rows,
            columns: columns.iter().map(encode).collect(),
            uploaded: OnceLock::new(),
        })
    }

    pub fn plan(&self, source: usize) -> Arc<Plan> {
        Plan::scan(source, vec![Type::Int; self.columns.len()])
    }

    pub fn unallocated(&self) -> Batch {
        let columns = self.columns.iter().map(|(range, _, nulls)| {
            Column::unallocated(Encoding::Int(*range), nulls.is_some(), self.rows)
        });
        Batch { rows: self.rows, columns: columns.collect() }
    }

    fn upload(&self, device: &Device) -> Result<Batch> {
        let columns = self.columns.iter().map(|(range, values, nulls)| {
            let nulls = nulls.as_ref().map(|nulls| device.upload(nulls)).transpose()?;
            Ok(Column { encoding: Encoding::Int(*range), values: device.upload(values)?, nulls })
        });
        Ok(Batch { rows: self.rows, columns: columns.collect::<Result<_>>()? })
    }
}

impl Source for Table {
    fn scan(
        &self,
        query: &Query,
        _: u64,
        consume: &mut dyn FnMut(Batch) -> Result<bool>,
    ) -> Result<()> {
        if self.uploaded.get().is_none() {
            self.uploaded.set(self.upload(&query.device)?).ok();
        }
        self.uploaded.get().cloned().map_or(Ok(true), consume).map(drop)
    }

    fn shape(&self, _: &Query) -> Option<Batch> {
        Some(self.unallocated())
    }
}

struct Rows<'a>(&'a Device, Vec<Row>);

impl Rows<'_> {
    fn download(&self, column: &Column, rows: usize) -> Result<Vec<Option<i128>>> {
        let Encoding::Int(range) = column.encoding else { panic!("a result is not of integers") };
        let (mut values, mut nulls) = (vec![0; rows * range.width()], vec![0; rows]);
        self.0.read(&column.values, 0, &mut values)?;
        column.nulls.iter().try_for_each(|flags| self.0.read(flags, 0, &mut nulls))?;
        let decode = |(stored, null): (&[u8], u8)| {
            let is_negative = stored.len() == 8 && stored[7] >= 0x80;
            let mut bytes = [if is_negative { 0xff } else { 0 }; 16];
            bytes[..stored.len()].copy_from_slice(stored);
            (null == 0).then(|| range.base() + i128::from_le_bytes(bytes))
        };
        Ok(values.chunks(range.width()).zip(nulls).map(decode).collect())
    }
}

impl Output for Rows<'_> {
    fn push(&mut self, batch: Batch) -> Result<bool> {
        let columns = batch.columns.iter().map(|column| self.download(column, batch.rows));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        self.1
            .extend((0..batch.rows).map(|row| columns.iter().map(|column| column[row]).collect()));
        Ok(true)
    }

    fn restart(&mut self) -> bool {
        self.1.clear();
        true
    }
}

pub fn run(
    device: &Arc<Device>,
    plan: &Arc<Plan>,
    tables: &[&Arc<Table>],
) -> Result<(Vec<Row>, Counters)> {
    run_with(Interpret::Never, device, plan, tables)
}

pub fn run_with(
    interpret: Interpret,
    device: &Arc<Device>,
    plan: &Arc<Plan>,
    tables: &[&Arc<Table>],
) -> Result<(Vec<Row>, Counters)> {
    let sources = Vec::from_iter(tables.iter().map(|&table| Arc::clone(table) as Arc<dyn Source>));
    let job = Job {
        plan,
        sources: &sources,
        parameters: &[],
        dump_source: None,
        looks_ahead: true,
        interpret,
    };
    let query = Query {
        device: Arc::clone(device),
        cancelled: Arc::default(),
        counters: Counters::default(),
    };
    let mut rows = Rows(device, Vec::new());
    execute(&job, &query, &mut rows)?;
    Ok((rows.1, query.counters))
}

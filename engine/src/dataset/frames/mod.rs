//! From items to Arrow's columns and back, and so between datasets and SQL.

mod shape;

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use bytes::Bytes;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ScalarUDF, ident, lit};
use pelton_base::error::Plain;
use pelton_base::{Error, Result, Wait};
use pelton_cluster::shuffle::encode_batch;

use self::shape::Shape;
use super::Dataset;
use super::items::or_fail;
use crate::flow::{Flow, FlowTable};
use crate::functions;
use crate::session::{DataFrame, FrameWriter, scan};
use crate::steps::{Block, Data, Items, OrStop};

const BATCH_ROWS: usize = 8192;

fn batches<T: Data>(items: Items<T>) -> impl Iterator<Item = RecordBatch> {
    let (shape, mut items) = (Shape::<T>::of().or_stop(), items.fuse());
    std::iter::from_fn(move || {
        let some = Vec::from_iter(items.by_ref().take(BATCH_ROWS));
        (!some.is_empty()).then(|| shape.batch(&some).or_stop())
    })
}

fn decode(block: Bytes) -> Option<RecordBatch> {
    or_fail(StreamDecoder::new().decode(&mut Buffer::from(block)))
}

impl DataFrame {
    /// Its rows as items. A struct takes columns by name, a tuple by position, and any other type
    /// the only column. The query runs once, and its whole result is kept as a cached dataset is.
    pub fn to_dataset<T: Data>(&self) -> Dataset<T> {
        let empty = RecordBatch::new_empty(self.schema());
        let fits = Shape::<T>::of().and_then(|shape| shape.items(&empty));
        self.batches(fits.map(drop)).then("from SQL", (), |_, (), blocks| {
            let shape = Shape::of().or_stop();
            Box::new(blocks.filter_map(decode).flat_map(move |batch| shape.items(&batch).or_stop()))
        })
    }

    fn batches(&self, precondition: Result<()>) -> Dataset<Bytes> {
        let partitions = precondition.and_then(|()| self.session().parallelism());
        Dataset::new(self.session(), partitions.map(|n| Flow::query(Arc::clone(self.plans()), n)))
    }
}

impl<T: Data> Dataset<T> {
    /// Its items as rows, in no order. A struct's fields are the columns, a tuple's are `_1`, `_2`
    /// and so on, and any other type is the one column `value`.
    pub fn to_frame(&self) -> Result<DataFrame> {
        self.frame(None)
    }

    /// Starts to describe how to write its items as Parquet, CSV or another format with columns.
    pub fn write(&self) -> Result<FrameWriter> {
        Ok(self.to_frame()?.write())
    }

    /// Turns Arrow batches of the items into those of others, with columns as in
    /// [`to_frame`](Self::to_frame). An error fails the job with its message.
    pub fn map_batches<U: Data, E: Display>(
        &self,
        f: impl Fn(RecordBatch) -> Result<RecordBatch, E> + Copy + Send + 'static,
    ) -> Dataset<U> {
        self.then("map_batches", (), move |_, (), items| {
            let shape = Shape::of().or_stop();
            Box::new(
                batches(items).flat_map(move |batch| shape.items(&or_fail(f(batch))).or_stop()),
            )
        })
        .order_dependent()
        .bounded()
    }

    /// Turns each item into a number or a `bool` on the GPU, in no order.
    ///
    /// `body` is that of a function in OpenCL C. Its parameters are the item's
    /// [columns](Self::to_frame), and the array `values`, which can change without compiling again.
    pub fn map_kernel<U: Data>(&self, body: &str, values: &[f64]) -> Dataset<U> {
        match self.kernel::<U>(body, values).and_then(|call| self.frame(Some(vec![call]))) {
            Ok(frame) => frame.to_dataset(),
            Err(error) => self.with(Err(error)),
        }
    }

    /// [`map_kernel`](Self::map_kernel), where each result is paired with its item.
    pub fn key_by_kernel<K: Data>(&self, body: &str, values: &[f64]) -> Dataset<(K, T)> {
        let frame = self.kernel::<K>(body, values).and_then(|call| {
            let own = Shape::<T>::of()?.schema();
            let own = own.fields().iter().map(|field| ident(field.name()));
            self.frame(Some(std::iter::once(call).chain(own).collect()))
        });
        let blocks =
            frame.map_or_else(|error| self.with(Err(error)), |frame| frame.batches(Ok(())));
        blocks.then("from SQL", (), |_, (), blocks| {
            let (keys, items) = (Shape::of().or_stop(), Shape::of().or_stop());
            Box::new(blocks.filter_map(decode).flat_map(move |mut batch| {
                let keys = keys.items(&or_fail(batch.project(&[0]))).or_stop();
                batch.remove_column(0);
                keys.into_iter().zip(items.items(&batch).or_stop())
            }))
        })
    }

    fn kernel<U: Data>(&self, body: &str, values: &[f64]) -> Result<Expr> {
        let (given, wanted) = (Shape::<T>::of()?.schema(), Shape::<U>::of()?.schema());
        let [result] = &wanted.fields()[..] else {
            return Err(Error::sql("a kernel gives one number or bool"));
        };
        let columns = given.fields().iter();
        let parameters =
            columns.clone().map(|field| (field.name().clone(), field.data_type().clone()));
        let definition = functions::Definition {
            name: "kernel".into(),
            parameters: parameters.collect(),
            values: values.len(),
            result: result.data_type().clone(),
            body: body.into(),
        };
        let arguments =
            columns.map(|field| ident(field.name())).chain(values.iter().copied().map(lit));
        let function = ScalarUDF::from(self.session.kernel(definition)?);
        Ok(function.call(arguments.collect()).alias("kernel result"))
    }

    fn frame(&self, columns: Option<Vec<Expr>>) -> Result<DataFrame> {
        let blocks = self.then("to SQL", (), |_, (), items| -> Items<Block> {
            Box::new(batches(items).map(|batch| (0, encode_batch(&batch).plain().or_stop())))
        });
        let table = FlowTable { flow: blocks.flow?, schema: Shape::<T>::of()?.schema() };
        let mut plan = scan("dataset", Arc::new(table))?;
        if let Some(columns) = columns {
            plan = LogicalPlanBuilder::new(plan)
                .project(columns)
                .and_then(|plan| plan.build())
                .plain()?;
        }
        self.session.run(|job| async move { job.query(plan) }).wait()
    }
}

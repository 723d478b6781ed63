//! What datasets and MapReduce jobs are made of: a graph of steps over partitions.
//!
//! A [`Flow`] knows nothing of its items' types. Where items change partition, or are cached, there
//! is a boundary, whose rows are kept where they were made. The `driver` turns the boundaries that
//! lack rows into the stages of a job, so work is never done twice unless a worker is lost.

mod driver;
mod lineage;
mod table;

pub(crate) use driver::{collect, parallelism, write_parts};
pub(crate) use lineage::{Flow, Read, Sameness, Wiring};
pub(crate) use table::FlowTable;

//! Turns a physical plan into the stages of a job, and their plans into bytes.

mod codec;
mod cut;
mod facts;
mod leaves;
mod losses;
mod sources;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub(super) use codec::{decode, encode, why_not_sendable};
pub(super) use cut::{Shape, Stage, Stages, hash_keys, merged};
pub(super) use facts::{files_of, near_of, source_of};

pub(super) type Node = Arc<dyn ExecutionPlan>;

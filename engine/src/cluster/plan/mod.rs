//! Turns a physical plan into the stages of a job, and their plans into bytes.

mod codec;
mod cut;
mod facts;
mod leaves;
mod sources;
mod unsendable;

pub(crate) use codec::{decode, encode, why_not_sendable};
pub(crate) use cut::{Shape, Stage, Stages, hash_keys, merged};
pub(crate) use facts::{files_of, near_of, source_of};
pub(crate) use unsendable::PlainWindows;

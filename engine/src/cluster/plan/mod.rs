//! Turns a physical plan into the stages of a job, and their plans into bytes.

mod codec;
mod cut;
mod exchanges;
mod facts;
mod freedom;
mod key_filters;
mod leaves;
mod piece;
mod sharing;
mod sources;
mod unsendable;

pub(crate) use codec::{Values, decode, encode, why_not_sendable};
pub(crate) use cut::{Shape, Stage, Stages, hash_keys, merged};
pub(crate) use facts::{files_of, near_of};
pub(crate) use freedom::freedom_of;
pub(crate) use key_filters::key_filters;
pub(crate) use sharing::Subquery;
pub(crate) use unsendable::PlainWindows;

//! Functions of the rows around each row.

use std::sync::Arc;

use super::{Expr, Measure, Plan, Reducer, SortKey, Type};

/// The input's columns, and then one for each call. The rows come in no order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The rows.
    pub input: Arc<Plan>,
    /// The columns that the rows of a partition share. Nulls are equal.
    pub partition: Vec<usize>,
    /// The order within a partition. Rows that tie in it are peers.
    pub order: Vec<SortKey>,
    /// What to compute for each row, and over which rows.
    pub calls: Vec<(WindowFunction, Frame)>,
    /// If present, the rows past so many groups of peers may be left out. It uses no column.
    pub top: Option<Expr>,
}

/// What is computed of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    /// The number of its rows.
    Rows,
    /// The place of the row's group of peers in its partition, from one. It ignores the frame.
    DenseRank,
    /// A reduction of its values.
    Reduce(Measure),
    /// The sum of the products of two `f64` columns' distances from their means. They must be null
    /// in the same rows.
    CoMoment(usize, usize),
    /// One of its values, or null if there are too few.
    Nth {
        /// The column of the input.
        column: usize,
        /// From 1 for the first, or from -1 for the last.
        position: i64,
        /// Whether nulls are passed over.
        skips_nulls: bool,
    },
}

/// The rows from one edge to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(pub Edge, pub Edge);

/// Where a frame starts or ends. Negative distances go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// Where the partition does.
    Partition,
    /// So many rows away.
    Rows(i64),
    /// So many groups of peers away.
    Groups(i64),
    /// Where the first key of the order has this column's value. At the row's peers if that is null.
    Key(usize),
}

impl Frame {
    /// The whole partition.
    pub const WHOLE: Self = Self(Edge::Partition, Edge::Partition);
    /// The rows up to this one.
    pub const RUNNING: Self = Self(Edge::Partition, Edge::Rows(0));
}

impl Window {
    /// Whether a result can depend on the order among peers.
    pub(crate) fn tells_peers_apart(&self) -> bool {
        self.calls.iter().any(|call| {
            use {Edge::Rows, WindowFunction::Nth};
            matches!(call, (Nth { .. }, _) | (_, Frame(Rows(_), _) | Frame(_, Rows(_))))
        })
    }
}

impl WindowFunction {
    pub(super) fn result_type(self, input: &[Type]) -> Type {
        match self {
            Self::Rows | Self::DenseRank => Type::Int,
            Self::Reduce(Measure { reducer: Reducer::Count, .. }) => Type::Int,
            Self::Reduce(Measure { column, .. }) | Self::Nth { column, .. } => input[column],
            Self::CoMoment(..) => Type::Float64,
        }
    }
}

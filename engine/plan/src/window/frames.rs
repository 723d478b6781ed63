//! Where the groups of some sorted rows begin, and which rows lie in each row's frame.

use std::cell::OnceCell;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::partition;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::window::WindowExpr;

/// Sorted rows that make whole groups.
pub(crate) struct Layout<'a> {
    pub(super) rows: &'a RecordBatch,
    pub(super) groups: Vec<Range<usize>>,
    keys: Vec<ArrayRef>,
    order: Vec<PhysicalExprRef>,
    peers: OnceCell<Vec<Range<usize>>>,
}

/// One end of a frame.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edge {
    Group,
    Peers,
    /// So many rows after the current one.
    Rows(isize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Frame(pub Edge, pub Edge);

impl Frame {
    /// `None` if it is measured in the values of a key, or in groups of peers.
    pub fn of(frame: &WindowFrame, is_ordered: bool) -> Option<Self> {
        let by_rows = frame.units == WindowFrameUnits::Rows;
        let edge = |bound: &WindowFrameBound| match bound {
            _ if bound.is_unbounded() => Some(Edge::Group),
            WindowFrameBound::CurrentRow if by_rows => Some(Edge::Rows(0)),
            WindowFrameBound::CurrentRow => {
                Some(if is_ordered { Edge::Peers } else { Edge::Group })
            }
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(rows))) if by_rows => {
                isize::try_from(*rows).ok().map(|rows| Edge::Rows(-rows))
            }
            WindowFrameBound::Following(ScalarValue::UInt64(Some(rows))) if by_rows => {
                isize::try_from(*rows).ok().map(Edge::Rows)
            }
            _ => None,
        };
        Some(Self(edge(&frame.start_bound)?, edge(&frame.end_bound)?))
    }
}

fn values(exprs: &[PhysicalExprRef], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs.iter().map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows())).collect()
}

fn runs(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    Ok(if keys.is_empty() { Vec::from_iter(Some(0..rows)) } else { partition(keys)?.ranges() })
}

impl<'a> Layout<'a> {
    /// Peers are those in the order of `call`. There must be a row.
    pub fn of(rows: &'a RecordBatch, call: &dyn WindowExpr) -> Result<Self> {
        let (keys, order) = (
            values(call.partition_by(), rows)?,
            call.order_by().iter().map(|key| key.expr.clone()).collect(),
        );
        Ok(Self {
            rows,
            groups: runs(&keys, rows.num_rows())?,
            keys,
            order,
            peers: OnceCell::new(),
        })
    }

    pub(super) fn peers(&self) -> Result<&[Range<usize>]> {
        if let Some(peers) = self.peers.get() {
            return Ok(peers);
        }
        let peers = runs(
            &[self.keys.clone(), values(&self.order, self.rows)?].concat(),
            self.rows.num_rows(),
        )?;
        Ok(self.peers.get_or_init(|| peers))
    }

    /// Each row's frame, which may be empty.
    pub(super) fn frames(&self, Frame(first, last): Frame) -> Result<Vec<Range<u32>>> {
        let has_peers = first == Edge::Peers || last == Edge::Peers;
        let (mut frames, mut group) = (Vec::with_capacity(self.rows.num_rows()), 0);
        for peers in if has_peers { self.peers()? } else { &self.groups } {
            group += usize::from(peers.start == self.groups[group].end);
            let group = &self.groups[group];
            let moved =
                |row: usize, rows| row.saturating_add_signed(rows).clamp(group.start, group.end);
            frames.extend(peers.clone().map(|row| {
                let [start, end] =
                    [(first, group.start, peers.start, row), (last, group.end, peers.end, row + 1)]
                        .map(|(edge, of_group, of_peers, own)| match edge {
                            Edge::Group => of_group,
                            Edge::Peers => of_peers,
                            Edge::Rows(rows) => moved(own, rows),
                        });
                start as u32..end.max(start) as u32
            }));
        }
        Ok(frames)
    }
}

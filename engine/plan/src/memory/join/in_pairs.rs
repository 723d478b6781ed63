//! Joins each piece of the build side with the probe side's piece for the same keys.
//!
//! A piece that does not fit is cut again. If that does not help, because of a hot key or for want
//! of any key, it is taken in chunks, and the other side is read once for each.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::joins::utils::build_join_schema;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use pelton_base::batch_of;

use super::keeping;
use super::load::Loaded;
use super::pieces::{Cutter, Piece, Pieces};
use super::spec::Spec;
use crate::memory::budget::Budget;
use crate::memory::feed::{Batches, batches, replay};

#[derive(Clone)]
pub(super) struct Pair {
    build: Piece,
    probe: Piece,
    /// Another cut would spread the build side.
    can_be_cut: bool,
}

impl Pair {
    /// The pairs whose joins add up to that of both sides. There is at least one.
    pub fn all(spec: &Spec, build: &Pieces, probes: &[Pieces]) -> Vec<Self> {
        let nothing = Self {
            build: build.null_keys.emptied(),
            probe: probes[0].null_keys.emptied(),
            can_be_cut: false,
        };
        let gather = |pick: &dyn Fn(&Pieces) -> &Piece| {
            probes.iter().map(pick).fold(nothing.probe.clone(), Piece::with)
        };
        let null_probe = gather(&|pieces| &pieces.null_keys);
        if spec.is_null_aware && null_probe.rows > 0 {
            return vec![nothing];
        }
        let build_rows: usize = build.by_key.iter().map(|piece| piece.rows).sum();
        let pair = |(at, piece): (usize, &Piece)| Self {
            build: piece.clone(),
            probe: gather(&|pieces| &pieces.by_key[at]),
            can_be_cut: piece.rows < build_rows / 4 * 3,
        };
        let mut pairs: Vec<_> = build.by_key.iter().enumerate().map(pair).collect();
        // A null is `NOT IN` an empty table, and no other.
        if !spec.is_null_aware || pairs.iter().all(|pair| pair.probe.rows == 0) {
            pairs.push(Self { build: build.null_keys.clone(), ..nothing.clone() });
        }
        pairs.push(Self { probe: null_probe, ..nothing });
        pairs
    }

    fn may_give_rows(&self, kind: JoinType) -> bool {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
        let (builds, probes) = (self.build.rows > 0, self.probe.rows > 0);
        match kind {
            Inner | LeftSemi | RightSemi => builds && probes,
            Left | LeftAnti | LeftMark => builds,
            Full => builds || probes,
            JoinType::Right | JoinType::RightAnti | JoinType::RightMark => probes,
        }
    }

    fn schema(&self, kind: JoinType) -> SchemaRef {
        Arc::new(build_join_schema(&self.build.schema(), &self.probe.schema(), &kind).0)
    }
}

#[derive(Clone)]
pub(super) struct Joiner {
    pub spec: Arc<Spec>,
    pub budget: Budget,
    /// The one that made the pairs.
    pub cutter: Cutter,
    pub context: Arc<TaskContext>,
}

impl Joiner {
    /// One pair after another, each of which frees its files. Gives every column.
    pub fn join(self, mut pairs: Vec<Pair>) -> Batches {
        let schema = pairs.first().map_or(Schema::empty().into(), |p| p.schema(self.spec.kind));
        pairs.retain(|pair| pair.may_give_rows(self.spec.kind));
        let joins = stream::iter(pairs).then(move |pair| self.clone().join_pair(pair));
        batches(schema, joins.try_flatten())
    }

    fn join_pair(self, pair: Pair) -> BoxFuture<'static, Result<Batches>> {
        async move {
            let loaded = Loaded::from(&mut pair.build.clone().read(), self.budget.claim()).await?;
            let rows_that_fit = loaded.rows();
            if rows_that_fit == pair.build.rows {
                return self.in_memory(&self.spec, pair.build.schema(), loaded, pair.probe);
            }
            drop(loaded);
            if !pair.can_be_cut || pair.probe.rows == 0 {
                return Ok(self.in_chunks(pair));
            }
            let cutter = self.cutter.finer(2 * pair.build.rows / rows_that_fit + 1);
            let build = cutter.cut(pair.build.read(), JoinSide::Left).await?;
            let probe = cutter.cut(pair.probe.read(), JoinSide::Right).await?;
            let pairs = Pair::all(&self.spec, &build, &[probe]);
            Ok(Self { cutter, ..self }.join(pairs))
        }
        .boxed()
    }

    fn in_memory(
        &self,
        spec: &Spec,
        schema: SchemaRef,
        build: Loaded,
        probe: Piece,
    ) -> Result<Batches> {
        let rows = spec.run(replay(schema, build.batches), probe.read(), self.context.clone())?;
        Ok(keeping(rows, build.claim))
    }

    /// No chunk can tell that a row of the other side has no match. So whatever the output says of
    /// the probe side comes from chunks of that side.
    fn in_chunks(self, pair: Pair) -> Batches {
        let (spec, schema) = (Arc::clone(&self.spec), pair.schema(self.spec.kind));
        let Pair { build, probe, .. } = pair;
        let matched = match spec.kind {
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                return self.chunk_by_chunk(spec.swapped(), probe, build);
            }
            JoinType::Right => JoinType::Inner,
            JoinType::Full => JoinType::Left,
            kind => return self.chunk_by_chunk(spec.with_kind(kind), build, probe),
        };
        let matched =
            self.clone().chunk_by_chunk(spec.with_kind(matched), build.clone(), probe.clone());
        let unmatched =
            self.chunk_by_chunk(spec.with_kind(JoinType::RightAnti).swapped(), probe, build);
        let output = Arc::clone(&schema);
        let rows = matched.chain(unmatched).map(move |batch| pad_with_nulls(&batch?, &output));
        batches(schema, rows)
    }

    fn chunk_by_chunk(self, spec: Spec, chunked: Piece, other: Piece) -> Batches {
        let schema = Arc::new(build_join_schema(&chunked.schema(), &other.schema(), &spec.kind).0);
        let (chunk_schema, budget) = (chunked.schema(), self.budget.clone());
        let chunks = stream::try_unfold(Some(chunked.read()), move |rest: Option<Batches>| {
            let claim = budget.claim();
            async move {
                let Some(mut rest) = rest else { return Ok(None) };
                let chunk = Loaded::from(&mut rest, claim).await?;
                let rest = (!chunk.is_whole).then_some(rest);
                Ok((!chunk.batches.is_empty()).then_some((chunk, rest)))
            }
        });
        let joins = chunks.map(move |chunk: Result<Loaded>| {
            self.in_memory(&spec, Arc::clone(&chunk_schema), chunk?, other.clone())
        });
        batches(schema, joins.try_flatten())
    }
}

/// Fills the first columns of `schema`, if `batch` has only the last.
fn pad_with_nulls(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let missing = &schema.fields()[..schema.fields().len() - batch.num_columns()];
    let nulls = missing.iter().map(|field| new_null_array(field.data_type(), batch.num_rows()));
    let columns = nulls.chain(batch.columns().iter().cloned()).collect();
    Ok(batch_of(schema, columns, batch.num_rows())?)
}

//! Relational operators. Keys are always columns, so that filters on them can be pushed down.

use std::sync::Arc;

use super::{Expr, Type, Window};

/// An operator with its inputs.
#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// What it does.
    pub operator: Operator,
    /// The types of its columns.
    pub types: Vec<Type>,
}

/// The operators. Scans, filters, projections and limits keep the order of their rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operator {
    /// One of the sources given to [`execute`](crate::execute).
    Scan(usize),
    /// The rows for which the expression is true.
    Filter(Arc<Plan>, Expr),
    /// One column for each expression.
    Project(Arc<Plan>, Vec<Expr>),
    /// See [`Join`].
    Join(Join),
    /// See [`Aggregate`].
    Aggregate(Aggregate),
    /// See [`Sort`].
    Sort(Sort),
    /// See [`Window`].
    Window(Window),
    /// The rows in a range of positions.
    Limit(Arc<Plan>, std::ops::Range<usize>),
    /// The rows of all inputs.
    Union(Vec<Arc<Plan>>),
}

/// Matches the rows of two inputs. Without keys, every pair is a candidate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Join {
    /// The side that is held in a table.
    pub build: Arc<Plan>,
    /// The side that streams past it.
    pub probe: Arc<Plan>,
    /// Columns of the build side that must equal columns of the probe side.
    pub keys: Vec<(usize, usize)>,
    /// Whether a null key matches a null key.
    pub nulls_match: bool,
    /// A further condition, over the build side's columns and then the probe side's.
    pub residual: Option<Expr>,
    /// Which rows come out.
    pub kind: JoinKind,
}

/// The rows that a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Matching pairs, the build side's columns first.
    Pairs {
        /// Also the build rows with no match, padded with nulls.
        keep_build: bool,
        /// Also the probe rows with no match, padded with nulls.
        keep_probe: bool,
    },
    /// Build rows, by whether they have a match.
    Build(Existence),
    /// Probe rows, by whether they have a match.
    Probe(Existence),
}

/// What having a match means for a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    /// It is kept.
    Semi,
    /// It is dropped.
    Anti,
    /// It shows in an added boolean column.
    Mark,
}

/// One row for each group: its keys, then its measures. Without keys, always one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    /// The rows to group.
    pub input: Arc<Plan>,
    /// How many of the input's first columns are keys. Nulls are equal.
    pub keys: usize,
    /// What to compute for each group.
    pub measures: Vec<Measure>,
}

/// A reduction of one column's values that are not null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Measure {
    /// How they are reduced.
    pub reducer: Reducer,
    /// The column of the input.
    pub column: usize,
}

/// Of no values, the count is zero and the rest are null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reducer {
    /// How many there are.
    Count,
    /// The sum of integers, which is exact, or of `f64`s.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

/// The rows in order. Ties stay in the order of the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sort {
    /// The rows to sort.
    pub input: Arc<Plan>,
    /// At least one, the most significant first.
    pub keys: Vec<SortKey>,
    /// How many of the first rows are wanted.
    pub limit: Option<usize>,
}

/// A column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// The column of the input.
    pub column: usize,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether nulls come before all values.
    pub nulls_first: bool,
}

impl Plan {
    /// A scan of a source with columns of these types.
    pub fn scan(source: usize, types: Vec<Type>) -> Arc<Self> {
        Arc::new(Self { operator: Operator::Scan(source), types })
    }

    /// Keeps the rows for which `predicate` is true.
    pub fn filter(self: Arc<Self>, predicate: Expr) -> Arc<Self> {
        Arc::new(Self { types: self.types.clone(), operator: Operator::Filter(self, predicate) })
    }

    /// Replaces the columns.
    pub fn project(self: Arc<Self>, exprs: Vec<Expr>) -> Arc<Self> {
        if exprs.iter().cloned().eq((0..self.types.len()).map(Expr::Column)) {
            return self;
        }
        let types = exprs.iter().map(|expr| expr.result_type(&self.types)).collect();
        Arc::new(Self { operator: Operator::Project(self, exprs), types })
    }

    /// Keeps these columns.
    pub fn select(self: Arc<Self>, columns: impl IntoIterator<Item = usize>) -> Arc<Self> {
        self.project(columns.into_iter().map(Expr::Column).collect())
    }

    /// Appends those of `exprs` that are not columns yet, and says which column each one is.
    pub fn with_columns(self: Arc<Self>, exprs: Vec<Expr>) -> (Arc<Self>, Vec<usize>) {
        let mut columns: Vec<Expr> = (0..self.types.len()).map(Expr::Column).collect();
        let positions = exprs
            .into_iter()
            .map(|expr| match expr {
                Expr::Column(column) => column,
                computed => {
                    columns.push(computed);
                    columns.len() - 1
                }
            })
            .collect();
        (self.project(columns), positions)
    }

    /// See [`Join`].
    pub fn join(join: Join) -> Arc<Self> {
        let (build, probe) = (&join.build.types[..], &join.probe.types[..]);
        let mark = |existence| if existence == Existence::Mark { &[Type::Int][..] } else { &[] };
        let types = match join.kind {
            JoinKind::Pairs { .. } => [build, probe].concat(),
            JoinKind::Build(existence) => [build, mark(existence)].concat(),
            JoinKind::Probe(existence) => [probe, mark(existence)].concat(),
        };
        Arc::new(Self { operator: Operator::Join(join), types })
    }

    /// Groups by `keys`, and reduces an expression for each measure.
    pub fn aggregate(
        self: Arc<Self>,
        keys: Vec<Expr>,
        measures: Vec<(Reducer, Expr)>,
    ) -> Arc<Self> {
        let key_count = keys.len();
        let mut columns = keys;
        let measures: Vec<Measure> = measures
            .into_iter()
            .map(|(reducer, argument)| {
                let column = columns.iter().position(|known| *known == argument);
                let column = column.unwrap_or_else(|| {
                    columns.push(argument);
                    columns.len() - 1
                });
                Measure { reducer, column }
            })
            .collect();
        let input = self.project(columns);
        let mut types = input.types[..key_count].to_vec();
        types.extend(measures.iter().map(|measure| match measure.reducer {
            Reducer::Count => Type::Int,
            _ => input.types[measure.column],
        }));
        let aggregate = Aggregate { input, keys: key_count, measures };
        Arc::new(Self { operator: Operator::Aggregate(aggregate), types })
    }

    /// See [`Sort`].
    pub fn sort(self: Arc<Self>, keys: Vec<SortKey>, limit: Option<usize>) -> Arc<Self> {
        let types = self.types.clone();
        Arc::new(Self { operator: Operator::Sort(Sort { input: self, keys, limit }), types })
    }

    /// See [`Window`].
    pub fn window(window: Window) -> Arc<Self> {
        let input = &window.input.types;
        let results = window.calls.iter().map(|(function, _)| function.result_type(input));
        let types = input.iter().copied().chain(results).collect();
        Arc::new(Self { operator: Operator::Window(window), types })
    }

    /// Keeps the rows in a range of positions.
    pub fn limit(self: Arc<Self>, rows: std::ops::Range<usize>) -> Arc<Self> {
        Arc::new(Self { types: self.types.clone(), operator: Operator::Limit(self, rows) })
    }

    /// The rows of all `inputs`, of which there is at least one.
    pub fn union(inputs: Vec<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { types: inputs[0].types.clone(), operator: Operator::Union(inputs) })
    }

    /// The plans that this one reads, without the subqueries in its expressions.
    pub fn inputs(&self) -> Vec<&Arc<Self>> {
        match &self.operator {
            Operator::Scan(_) => Vec::new(),
            Operator::Filter(input, _)
            | Operator::Project(input, _)
            | Operator::Limit(input, _)
            | Operator::Aggregate(Aggregate { input, .. })
            | Operator::Window(Window { input, .. })
            | Operator::Sort(Sort { input, .. }) => vec![input],
            Operator::Join(join) => vec![&join.build, &join.probe],
            Operator::Union(inputs) => inputs.iter().collect(),
        }
    }

    /// The expressions that this operator evaluates.
    pub fn exprs(&self) -> &[Expr] {
        match &self.operator {
            Operator::Filter(_, predicate) => std::slice::from_ref(predicate),
            Operator::Project(_, exprs) => exprs,
            Operator::Join(join) => join.residual.as_slice(),
            _ => &[],
        }
    }
}

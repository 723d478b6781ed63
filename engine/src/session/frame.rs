//! A query that has been checked but not run, and the steps that build on it.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::{
    GroupByExpr, JoinConstraint, JoinOperator, OrderBy, OrderByKind, Query, Select, SelectItem,
    SetExpr, Statement,
};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use futures::TryStreamExt;
use pelton_base::{Error, Result, Wait};
use pelton_sql::statements::{Bindings, parse_fragment};

use crate::session::{BatchStream, FrameWriter, Job, Plans, Session};

/// A lazy query. Each [`collect`](Self::collect) or [`stream`](Self::stream) runs it, on its files
/// as they are then.
///
/// Its steps take pieces of SQL or [`Expr`](crate::Expr)s, and report a mistake in them at once. Clones share the plan.
///
/// ```
/// # use pelton::{Session, Wait};
/// # let session = Session::new()?;
/// let top = session
///     .sql("SELECT value AS n FROM range(1000)")
///     .wait()?
///     .filter("n > 10")?
///     .aggregate(&["n % 7 AS remainder"], &["sum(n) AS total"])?
///     .sort(&["total DESC"])?
///     .limit(3)?;
/// assert_eq!(top.schema().field(1).name(), "total");
/// # Ok::<(), pelton::Error>(())
/// ```
#[derive(Clone)]
pub struct DataFrame {
    session: Session,
    plans: Arc<Plans>,
    is_query: bool,
}

impl DataFrame {
    pub(crate) fn new(session: Session, plans: Plans, is_query: bool) -> Self {
        Self { session, plans: Arc::new(plans), is_query }
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    pub(crate) fn plans(&self) -> &Arc<Plans> {
        &self.plans
    }

    /// The names and types of its columns.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(self.plans.analyzed.schema().inner())
    }

    /// False for a statement that has had its effect already, such as `CREATE` or `SET`. That of a
    /// `COPY`, `INSERT`, `UPDATE` or `DELETE` holds the `count` of its rows.
    pub fn is_query(&self) -> bool {
        self.is_query
    }

    /// What was skipped or guessed in the files that it reads, as of its latest run or else its
    /// planning. Each is fit to show to a person. Clones share them.
    pub fn warnings(&self) -> Vec<String> {
        self.plans.warnings.list()
    }

    /// Starts the query, and gives its batches as they are computed.
    pub async fn stream(self) -> Result<BatchStream> {
        BatchStream::start(self).await
    }

    /// The same over the files as they were at any time since `start`, which spares a second listing.
    #[doc(hidden)]
    pub async fn stream_as_of(self, start: std::time::Instant) -> Result<BatchStream> {
        *self.plans.fresh_since.lock() = Some(start);
        self.stream().await
    }

    /// Runs the query, and gives all its batches.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.try_collect().await
    }

    /// Starts to describe how to write its rows as files.
    pub fn write(&self) -> FrameWriter {
        FrameWriter::new(self.clone())
    }

    /// Keeps the rows for which a condition, such as `price > 10`, is true.
    pub fn filter(&self, condition: &str) -> Result<Self> {
        let condition = condition.to_owned();
        self.step(move |select, state| {
            select.selection =
                Some(parse_fragment(&condition, state, |parser| parser.parse_expr())?);
            Ok(())
        })
    }

    /// Gives these columns, such as `*`, `name` or `price * 2 AS doubled`.
    pub fn select(&self, columns: &[&str]) -> Result<Self> {
        let columns = Fragments::of(columns);
        self.step(move |select, state| {
            select.projection = columns.parse(state, |parser| parser.parse_select_item())?;
            Ok(())
        })
    }

    /// Gives a row for each value of the keys, or one row if there are none: the keys, then
    /// aggregates such as `sum(price) AS total`.
    pub fn aggregate(&self, keys: &[&str], aggregates: &[&str]) -> Result<Self> {
        let (key_count, columns) = (keys.len(), Fragments::of(&[keys, aggregates].concat()));
        self.step(move |select, state| {
            select.projection = columns.parse(state, |parser| parser.parse_select_item())?;
            let keys = select.projection[..key_count].iter().map(|key| match key {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    Ok(expr.clone())
                }
                other => Err(Error::sql(format!("cannot group by {other}"))),
            });
            select.group_by = GroupByExpr::Expressions(keys.collect::<Result<_>>()?, Vec::new());
            Ok(())
        })
    }

    /// Orders the rows by keys such as `name` or `price DESC NULLS LAST`.
    pub fn sort(&self, keys: &[&str]) -> Result<Self> {
        let keys = Fragments::of(keys);
        self.derive("SELECT * FROM frame".into(), None, move |query, state| {
            let kind =
                OrderByKind::Expressions(keys.parse(state, |parser| parser.parse_order_by_expr())?);
            query.order_by = Some(OrderBy { kind, interpolate: None });
            Ok(())
        })
    }

    /// Keeps the first rows.
    pub fn limit(&self, rows: u64) -> Result<Self> {
        let rows = rows.min(i64::MAX as u64);
        self.derive(format!("SELECT * FROM frame LIMIT {rows}"), None, |_, _| Ok(()))
    }

    /// The inner join on columns that both frames have. For any other join, give the frames names
    /// with [`Session::register_frame`] and use SQL.
    pub fn join(&self, other: &Self, columns: &[&str]) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::sql("a join needs at least one column"));
        }
        let columns = Fragments::of(columns);
        self.derive(
            "SELECT * FROM frame NATURAL JOIN other".into(),
            Some(other),
            move |query, state| {
                let columns = columns.parse(state, |parser| parser.parse_object_name(false))?;
                select_of(query).from[0].joins[0].join_operator =
                    JoinOperator::Inner(JoinConstraint::Using(columns));
                Ok(())
            },
        )
    }

    /// The frame as a table for other queries. They analyze it again as part of themselves.
    pub(crate) fn view(&self) -> Arc<dyn TableProvider> {
        Arc::new(ViewTable::new(self.plans.analyzed.clone(), None))
    }

    fn step(
        &self,
        edit: impl FnOnce(&mut Select, &SessionState) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        self.derive("SELECT * FROM frame".into(), None, |query, state| {
            edit(select_of(query), state)
        })
    }

    /// Plans an edited `template`, so that the caller's text never becomes more than its own clause.
    fn derive(
        &self,
        template: String,
        other: Option<&Self>,
        edit: impl FnOnce(&mut Query, &SessionState) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let frames = [("frame", Some(self.clone())), ("other", other.cloned())];
        let planning = self.session.run(|job: Job| async move {
            let mut query = parse_fragment(&template, &job.state, |parser| parser.parse_query())?;
            edit(&mut query, &job.state)?;
            let bindings: Bindings = frames
                .into_iter()
                .filter_map(|(name, frame)| Some((name, frame?.view())))
                .collect();
            let plan =
                job.plan(Parsed::Statement(Box::new(Statement::Query(query))), bindings).await?;
            job.query(plan)
        });
        planning.wait()
    }
}

fn select_of(template: &mut Query) -> &mut Select {
    match template.body.as_mut() {
        SetExpr::Select(select) => select,
        _ => unreachable!("every template is a SELECT"),
    }
}

/// Pieces of SQL of one kind, to be parsed on a thread with the stack for it.
struct Fragments(Vec<String>);

impl Fragments {
    fn of(texts: &[&str]) -> Self {
        Self(texts.iter().map(|&text| text.into()).collect())
    }

    fn parse<T>(
        &self,
        state: &SessionState,
        parse: impl Fn(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<Vec<T>> {
        if self.0.is_empty() {
            return Err(Error::sql("give at least one column"));
        }
        self.0.iter().map(|text| parse_fragment(text, state, &parse)).collect()
    }
}

impl fmt::Debug for DataFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataFrame").field("schema", &self.schema()).finish_non_exhaustive()
    }
}

//! Functions that are defined in SQL. A call is replaced with the body before any table is opened.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    ObjectName, Query, SelectItem, SetExpr, TableAlias, TableFactor, Value, VisitorMut,
};
use itertools::Itertools;
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};

use super::Declared;
use crate::marks::flow;
use crate::statements::calls::{call_of, plain_arguments};
use crate::statements::{Sql, idents};
use crate::walk::walk;

/// Its arguments are the function's name, the body, and each parameter's name and value.
const EXPANDED: &str = "#routine";
/// The alias of a table function's body, which follows a table of its parameters.
pub(in crate::statements) const BODY: &str = "#rows";
/// A function that calls itself would have no end.
const MOST_CALLS: usize = 1000;

#[derive(Debug)]
pub(in crate::statements) struct Parameter {
    pub name: Ident,
    pub data_type: DataType,
    pub default: Option<Expr>,
}

#[derive(Debug)]
pub(in crate::statements) enum Body {
    Value(Box<Expr>, Option<DataType>),
    /// Without columns, it has those of its query.
    Table(Box<Query>, Vec<Parameter>),
}

#[derive(Debug)]
pub struct Routine {
    pub name: String,
    pub(in crate::statements) parameters: Vec<Parameter>,
    pub(in crate::statements) body: Body,
    pub(in crate::statements) is_spark: bool,
}

fn cast(expr: Expr, data_type: &DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: expr.into(),
        data_type: data_type.clone(),
        array: false,
        format: None,
    }
}

fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

impl Routine {
    /// A query that calls it, to find what is wrong with its body.
    pub fn trial(&self) -> Sql {
        let nulls = Sql::list(self.parameters.iter().map(|_| Sql::fill("NULL", &[])));
        let template =
            if matches!(self.body, Body::Value(..)) { "SELECT ?(?)" } else { "SELECT * FROM ?(?)" };
        Sql::fill(template, &[&Sql::name(&self.name), &nulls])
    }

    /// The first of these tables that its body names, other than for a `WITH` table of its own.
    fn first_read(&self, tables: &[Vec<String>]) -> Option<String> {
        tables.iter().flatten().next()?;
        let mut reading = Reading { tables, shadows: Vec::new() };
        match &self.body {
            Body::Value(body, _) => walk(&mut body.as_ref().clone(), &mut reading).break_value(),
            Body::Table(body, _) => walk(&mut body.as_ref().clone(), &mut reading).break_value(),
        }
    }

    /// A value for each parameter, in its type.
    fn values(&self, arguments: &[FunctionArg]) -> Result<Vec<Expr>> {
        let (name, count) = (&self.name, self.parameters.len());
        let mut values = vec![None; count];
        for (at, argument) in arguments.iter().enumerate() {
            let (place, value) = match argument {
                FunctionArg::Unnamed(value) => ((at < count).then_some(at), value),
                FunctionArg::Named { name, arg, .. } => (
                    self.parameters
                        .iter()
                        .position(|own| own.name.value.eq_ignore_ascii_case(&name.value)),
                    arg,
                ),
                FunctionArg::ExprNamed { arg, .. } => (None, arg),
            };
            match (place, value) {
                (Some(at), FunctionArgExpr::Expr(value)) if values[at].is_none() => {
                    values[at] = Some(value.clone())
                }
                _ => {
                    return Err(Error::sql(format!(
                        "the function {name} has no parameter for {argument}"
                    )));
                }
            }
        }
        let value = |(own, value): (&Parameter, Option<Expr>)| match value
            .or_else(|| own.default.clone())
        {
            Some(value) => Ok(cast(value, &own.data_type)),
            None => Err(Error::sql(format!("the function {name} needs a value for {}", own.name))),
        };
        self.parameters.iter().zip(values).map(value).collect()
    }

    fn as_value(&self, arguments: &[FunctionArg]) -> Result<Expr> {
        let Body::Value(body, result) = &self.body else {
            return Err(Error::sql(format!(
                "the function {} gives a table, so it stands in FROM",
                self.name
            )));
        };
        let body = result.iter().fold(body.as_ref().clone(), cast);
        let names = self.parameters.iter().map(|own| text(&own.name.value));
        Ok(call_of(
            EXPANDED,
            [text(&self.name), body].into_iter().chain(names.interleave(self.values(arguments)?)),
        ))
    }

    fn as_table(&self, arguments: &[FunctionArg], state: &SessionState) -> Result<Box<Query>> {
        let Body::Table(body, columns) = &self.body else {
            return Err(Error::sql(format!(
                "the function {} gives a value, and no table",
                self.name
            )));
        };
        let names = Sql::list(columns.iter().map(|own| Sql::name(&own.name.value)));
        let names = if columns.is_empty() { names } else { Sql::fill("(?)", &[&names]) };
        let template = r##"SELECT ?.* FROM (SELECT 1 AS "#one") AS ?, LATERAL (SELECT 1) AS ? ?"##;
        let alias = Sql::name(BODY);
        let mut query = Sql::fill(template, &[&alias, &Sql::name(&self.name), &alias, &names])
            .parse_part(state, |sql| sql.parse_query())?;
        let item =
            |expr, own: &Parameter| SelectItem::ExprWithAlias { expr, alias: own.name.clone() };
        if let SetExpr::Select(select) = query.body.as_mut()
            && let [first, second] = &mut select.from[..]
            && let (
                TableFactor::Derived { subquery: given, .. },
                TableFactor::Derived { subquery: rows, .. },
            ) = (&mut first.relation, &mut second.relation)
            && let SetExpr::Select(given) = given.body.as_mut()
        {
            given.projection.extend(
                self.values(arguments)?
                    .into_iter()
                    .zip(&self.parameters)
                    .map(|(value, own)| item(value, own)),
            );
            rows.clone_from(body);
            let column = |own: &Parameter| {
                let path = [BODY, &own.name.value].map(|part| Ident::with_quote('"', part));
                item(cast(Expr::CompoundIdentifier(path.into()), &own.data_type), own)
            };
            if !columns.is_empty() {
                select.projection = columns.iter().map(column).collect();
            }
        }
        Ok(query)
    }
}

fn common_tables(query: &Query) -> Vec<String> {
    let tables = query.with.iter().flat_map(|with| &with.cte_tables);
    tables.map(|own| own.alias.name.value.to_lowercase()).collect()
}

/// Stops at the first reading of one of some tables.
struct Reading<'a> {
    tables: &'a [Vec<String>],
    /// The names of the `WITH` tables of each query that the walk is inside.
    shadows: Vec<Vec<String>>,
}

impl VisitorMut for Reading<'_> {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        self.shadows.push(common_tables(query));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<String> {
        self.shadows.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<String> {
        let [only] = &idents(name)[..] else { return ControlFlow::Continue(()) };
        let name = only.value.to_lowercase();
        let is_among = |all: &[Vec<String>]| all.iter().flatten().contains(&name);
        match is_among(self.tables) && !is_among(&self.shadows) {
            true => ControlFlow::Break(name),
            false => ControlFlow::Continue(()),
        }
    }
}

pub(in crate::statements) struct Expansion<'a> {
    state: &'a SessionState,
    declared: Arc<Declared>,
    calls: usize,
    /// The names of the `WITH` tables of each query that the walk is inside.
    in_sight: Vec<Vec<String>>,
}

impl<'a> Expansion<'a> {
    pub fn new(state: &'a SessionState) -> Self {
        Self { state, declared: Declared::of(state), calls: 0, in_sight: Vec::new() }
    }

    fn routine(&mut self, name: &ObjectName) -> Result<Option<Arc<Routine>>> {
        let found = idents(name)
            .pop()
            .and_then(|last| self.declared.routines.get(&last.value.to_lowercase()));
        let Some(routine) = found else { return Ok(None) };
        self.calls += 1;
        if routine.is_spark != is_spark_dialect(self.state.config_options()) {
            Err(Error::sql(format!("the function {name} was defined in the other dialect")))
        } else if self.calls > MOST_CALLS {
            Err(Error::sql(format!(
                "the statement has more than {MOST_CALLS} calls of functions in SQL. Does {name} call itself?"
            )))
        } else if let Some(table) = routine.first_read(&self.in_sight) {
            // DataFusion finds the tables to open, and would pass over this one.
            Err(Error::sql(format!(
                "the function {name} reads the table {table}, which a WITH table hides here. Rename that"
            )))
        } else {
            Ok(Some(Arc::clone(routine)))
        }
    }

    fn value(&mut self, expr: &mut Expr) -> Result<()> {
        if let Expr::Function(call @ Function { args: FunctionArguments::List(list), .. }) = &*expr
            && let Some(routine) = self.routine(&call.name)?
        {
            if call.over.is_some()
                || call.filter.is_some()
                || list.duplicate_treatment.is_some()
                || !list.clauses.is_empty()
            {
                return Err(Error::sql(format!("the function {} is no aggregate", call.name)));
            }
            *expr = routine.as_value(&list.args)?;
        }
        Ok(())
    }

    fn table(&mut self, table: &mut TableFactor) -> Result<()> {
        let (name, arguments, alias) = match &*table {
            TableFactor::Table { name, args: Some(call), alias, sample: None, .. } => {
                (name, &call.args, alias)
            }
            TableFactor::Function { name, args, alias, .. } => (name, args, alias),
            _ => return Ok(()),
        };
        if let Some(routine) = self.routine(name)? {
            let own = TableAlias {
                explicit: true,
                name: Ident::new(&routine.name),
                columns: Vec::new(),
                at: None,
            };
            let (subquery, alias) =
                (routine.as_table(arguments, self.state)?, alias.clone().or(Some(own)));
            *table = TableFactor::Derived { lateral: true, subquery, alias, sample: None };
        }
        Ok(())
    }
}

impl VisitorMut for Expansion<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.in_sight.push(common_tables(query));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.in_sight.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.value(expr))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(self.table(table))
    }
}

pub(in crate::statements) struct Expanded {
    pub name: String,
    pub body: Expr,
    pub arguments: Vec<(Ident, Expr)>,
}

/// Takes apart what has replaced a call.
pub(in crate::statements) fn expanded(call: &Function) -> Option<Expanded> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let mut parts =
        plain_arguments((idents(&call.name).pop()?.value == EXPANDED).then(|| list.args.clone())?)
            .ok()?
            .into_iter();
    let text = |part: Expr| if let Expr::Value(own) = part { own.into_string() } else { None };
    let (name, body) = (text(parts.next()?)?, parts.next()?);
    let arguments = parts.tuples().map(|(name, value)| Some((Ident::new(text(name)?), value)));
    Some(Expanded { name, body, arguments: arguments.collect::<Option<_>>()? })
}

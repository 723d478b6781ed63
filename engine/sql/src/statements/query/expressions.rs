//! Plans an expression: finds its names, applies the rewrites of syntax, and has DataFusion do the rest.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::logical_expr::{Expr, Operator, cast, lit, not};
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, Subscript, Value, VisitMut, VisitorMut, WildcardAdditionalOptions,
};
use pelton_base::{Error, FILE_URL};

use super::Binder;
use super::build::has;
use super::generators::is_generator;
use super::grouping::all_keys_id;
use super::handover::Handover;
use super::scope::{Named, Scope, Sight};
use super::seeds::{ROW_KEY, draw};
use crate::corrections::{Marking, comparison, opposite};
use crate::marks::{outcome, take};
use crate::spark;
use crate::statements::declared::{Declared, routines};
use crate::statements::syntax::{JSON_TEXT, JSON_VALUE};
use crate::statements::{calls, generated, idents, literals, normalized, refusals, typing};
use crate::walk::walk;

/// Each use of an alias is a copy of its expression, so a chain of them could grow without end.
const MOST_COPIED_PARTS: usize = 100_000;

impl Binder<'_> {
    pub(super) fn expression(&mut self, mut expr: ast::Expr, scope: &Scope) -> Result<Expr> {
        self.bind_names(&mut expr, scope)?;
        self.prepare(&mut expr)?;
        let planned = self.planner.sql_to_expr(expr, &scope.schema, &mut self.context)?;
        self.raise_aggregates(planned.unalias_nested().data)
    }

    /// An expression of a clause that takes one row at a time.
    pub(super) fn row_expression(
        &mut self,
        expr: ast::Expr,
        scope: &Scope,
        clause: &str,
    ) -> Result<Expr> {
        let planned = self.expression(expr, scope)?;
        if has(&planned, |part| matches!(part, Expr::AggregateFunction(_))) {
            plan_err!("Aggregate functions are not allowed in the {clause} clause")
        } else if has(&planned, |part| matches!(part, Expr::WindowFunction(_))) {
            plan_err!("window functions are not allowed in the {clause} clause. Use QUALIFY")
        } else {
            Ok(planned)
        }
    }

    pub(super) fn bind_names(&mut self, tree: &mut impl VisitMut, scope: &Scope) -> Result<()> {
        let (aggregates, parameters) = (Vec::new(), Vec::new());
        let mut names = Names { binder: self, scope, aggregates, parameters, copied_parts: 0 };
        walk(tree, &mut names).break_value().map_or(Ok(()), Err)
    }

    /// Rewrites syntax whose names and subqueries have been bound.
    pub(super) fn prepare(&self, tree: &mut impl VisitMut) -> Result<()> {
        let (catalog, state) = (self.catalog, self.catalog.state);
        let passes: [&mut dyn VisitorMut<Break = Error>; 9] = [
            &mut spark::Rewrites::new(state),
            &mut refusals::Calls(state),
            &mut literals::Literals,
            &mut calls::Calls,
            &mut generated::StopDoubling::new(catalog),
            &mut generated::StopSearches::new(catalog),
            &mut Marking(catalog),
            &mut typing::MarkRetyped(catalog, catalog.resolver),
            &mut spark::Coercions,
        ];
        let count = passes.len() - usize::from(!self.is_spark);
        let mut passes = passes.into_iter().take(count);
        passes.try_for_each(|pass| outcome(walk(tree, pass))).map_err(Error::into_engine)
    }

    /// What a path means: in this query, in one around it, or as a variable.
    pub(super) fn lookup(
        &mut self,
        path: &[Ident],
        scope: &Scope,
        is_in_aggregate: bool,
    ) -> Result<Option<Named>> {
        let spelling = self.spelling;
        let among = |all: &[Named], scope: &Scope| spelling.find(all, path, &scope.schema);
        let layers: &[&[Named]] = match scope.sight {
            Sight::InFront if !is_in_aggregate && path.len() == 1 => {
                &[&scope.outputs, &scope.columns]
            }
            Sight::Last => &[&scope.columns],
            _ => &[&scope.columns, &scope.outputs],
        };
        for layer in layers {
            if let Some(found) = among(layer, scope)? {
                return Ok(Some(found));
            }
        }
        for frame in self.frames[self.callers_frames..].iter_mut().rev() {
            let found = match among(&frame.scope.columns, &frame.scope)? {
                None if frame.scope.sight != Sight::Last => {
                    among(&frame.scope.outputs, &frame.scope)?
                }
                found => found,
            };
            if let Some(found) = found {
                return Ok(Some(Named::new(found.name, frame.parameter(found.value)?)));
            }
        }
        if let Some(found) = among(&scope.outputs, scope)? {
            return Ok(Some(found));
        }
        let declared = Declared::of(self.catalog.state);
        let Some((name, variable, fields)) = declared.variable_at(path) else { return Ok(None) };
        let value = Named::new(&name.value, spark::with_its_type(variable.value.clone()));
        spelling.descend(value, fields, &scope.schema).map(Some)
    }
}

struct Names<'a, 'b> {
    binder: &'a mut Binder<'b>,
    scope: &'a Scope,
    /// For each expression that the walk is inside, whether it is an aggregate.
    aggregates: Vec<bool>,
    /// The parameters of the lambdas that the walk is inside.
    parameters: Vec<String>,
    copied_parts: usize,
}

fn unnamed(value: ast::Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
}

fn with_name(value: ast::Expr, name: &str) -> ast::Expr {
    ast::Expr::Named { expr: value.into(), name: Ident::new(name) }
}

/// The parts of a row in brackets, or else the one value.
fn parts_of(row: ast::Expr) -> Vec<ast::Expr> {
    match row {
        ast::Expr::Tuple(parts) => parts,
        ast::Expr::Nested(inner) => parts_of(*inner),
        other => vec![other],
    }
}

impl Names<'_, '_> {
    fn ready(&self, value: Expr) -> ast::Expr {
        self.binder.catalog.handover.value(value)
    }

    fn lookup(&mut self, path: &[Ident]) -> Result<Option<ast::Expr>> {
        let is_in_aggregate = self.aggregates.contains(&true);
        let Some(found) = self.binder.lookup(path, self.scope, is_in_aggregate)? else {
            return Ok(None);
        };
        if found.value.try_as_col().is_none() {
            found.value.apply(|_| {
                self.copied_parts += 1;
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        if self.copied_parts > MOST_COPIED_PARTS {
            return plan_err!("aliases use one another too often. Name some values in a subquery");
        }
        Ok(Some(self.ready(found.value)))
    }

    fn member(&self, parent: ast::Expr, name: &Ident) -> ast::Expr {
        Handover::member(parent, &name.value, self.binder.spelling.is_exact(name))
    }

    fn path(&mut self, path: &[Ident]) -> Result<ast::Expr> {
        if self.parameters.contains(&normalized(&path[0])) {
            let parameter = ast::Expr::Identifier(path[0].clone());
            return Ok(path[1..].iter().fold(parameter, |parent, name| self.member(parent, name)));
        }
        match (self.lookup(path)?, path) {
            (Some(found), _) => Ok(found),
            (None, [name]) if name.value.eq_ignore_ascii_case("grouping__id") => {
                Ok(self.ready(cast(all_keys_id(), DataType::Int64)))
            }
            (None, _) => Err(self.scope.no_column(path, self.binder.spelling)),
        }
    }

    /// Makes each step of `a.b[1].c` a node of its own.
    fn steps(&self, root: ast::Expr, chain: Vec<AccessExpr>) -> ast::Expr {
        use ast::Expr::{CompoundFieldAccess, CompoundIdentifier, Identifier};
        chain.into_iter().fold(root, |parent, step| match (parent, step) {
            (Identifier(first), AccessExpr::Dot(Identifier(name))) => {
                CompoundIdentifier(vec![first, name])
            }
            (CompoundIdentifier(path), AccessExpr::Dot(Identifier(name))) => {
                CompoundIdentifier([path, vec![name]].concat())
            }
            (parent, AccessExpr::Dot(Identifier(name))) => self.member(parent, &name),
            (
                parent,
                AccessExpr::Subscript(Subscript::Index { index: ast::Expr::Function(ref call) }),
            ) if let name @ (JSON_TEXT | JSON_VALUE) = idents(&call.name)[0].value.as_str()
                && let FunctionArguments::List(list) = &call.args
                && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(key))] = &list.args[..] =>
            {
                spark::json_step(parent, key.clone(), name == JSON_TEXT)
            }
            (parent, step) => CompoundFieldAccess { root: parent.into(), access_chain: vec![step] },
        })
    }

    /// Puts the columns in place of each `*` among a call's arguments.
    fn expand_stars(&mut self, arguments: &mut Vec<FunctionArg>, keeps_names: bool) -> Result<()> {
        for argument in std::mem::take(arguments) {
            let (table, options) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Default::default(),
                FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(own)) => {
                    (Vec::new(), own)
                }
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => {
                    (idents(&table), WildcardAdditionalOptions::default())
                }
                other => {
                    arguments.push(other);
                    continue;
                }
            };
            for column in self.binder.wildcard(&table, options, self.scope)? {
                let value = self.ready(column.value);
                arguments.push(unnamed(if keeps_names {
                    with_name(value, &column.name)
                } else {
                    value
                }));
            }
        }
        Ok(())
    }

    /// Gives what replaces the call, if anything does.
    fn call(&mut self, call: &mut Function) -> Result<Option<ast::Expr>> {
        let path = idents(&call.name);
        let name = path.last().map(|own| own.value.to_lowercase()).unwrap_or_default();
        let is_spark = self.binder.is_spark;
        let FunctionArguments::List(list) = &mut call.args else {
            let is_builtin = self.binder.catalog.state.scalar_functions().contains_key(&name);
            let column = if is_spark || !is_builtin { self.lookup(&path)? } else { None };
            call.args = FunctionArguments::List(ast::FunctionArgumentList {
                duplicate_treatment: None,
                args: Vec::new(),
                clauses: Vec::new(),
            });
            return Ok(column);
        };
        if name != "count" || (is_spark && list.duplicate_treatment.is_some()) {
            self.expand_stars(&mut list.args, name == "struct")?;
        }
        if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(first)), _, _] = &mut list.args[..]
            && let ast::Expr::Identifier(unit) = first
            && spark::takes_unit(&name)
        {
            *first = ast::Expr::value(Value::SingleQuotedString(unit.value.clone()));
        }
        Ok(match name.as_str() {
            "grouping_id" if list.args.is_empty() => {
                Some(self.ready(cast(all_keys_id(), DataType::Int64)))
            }
            "struct" => {
                let values = calls::plain_arguments(std::mem::take(&mut list.args))?;
                Some(self.structure(values))
            }
            "rand" | "random" if list.args.len() == 1 => {
                let Some(key) = self.scope.columns.iter().rfind(|own| own.name == ROW_KEY) else {
                    return plan_err!("{name} with a seed is not supported in this clause");
                };
                let seed = calls::plain_arguments(std::mem::take(&mut list.args))?.remove(0);
                let seed = self.binder.expression(seed, self.scope)?;
                Some(self.ready(draw(seed, key.value.clone())))
            }
            "input_file_name" if list.args.is_empty() => {
                match self
                    .scope
                    .columns
                    .iter()
                    .filter(|own| own.name == FILE_URL)
                    .collect::<Vec<_>>()[..]
                {
                    [only] => Some(self.ready(only.value.clone())),
                    _ => {
                        return plan_err!(
                            "{name} needs one table of plain files in the FROM of its own SELECT"
                        );
                    }
                }
            }
            _ if is_generator(&name) => {
                return plan_err!("{name} must be a whole column of a SELECT, or stand in FROM");
            }
            _ => match routines::expanded(call) {
                Some(routine) => Some(self.routine(routine)?),
                None => None,
            },
        })
    }

    /// In Spark, a field has the name of its column.
    fn structure(&self, mut values: Vec<ast::Expr>) -> ast::Expr {
        for value in values.iter_mut().filter(|_| self.binder.is_spark) {
            if let Some(name) = super::items::path_of(value).and_then(|mut path| path.pop()) {
                *value = with_name(take(value), &name.value);
            }
        }
        ast::Expr::Struct { values, fields: Vec::new() }
    }

    fn routine(&mut self, call: routines::Expanded) -> Result<ast::Expr> {
        let mut parameters = Vec::new();
        for (name, mut argument) in call.arguments {
            walk(&mut argument, self).break_value().map_or(Ok(()), Err)?;
            if !self.parameters.is_empty() {
                return plan_err!("the function {} cannot be called in a lambda", call.name);
            }
            let value = self.binder.expression(argument, self.scope)?;
            let table = [call.name.clone()].into();
            parameters.push(Named { table, ..Named::new(name.value, value) });
        }
        let scope = Scope::of(self.scope.schema.clone(), parameters);
        let callers = self.binder.frames.len();
        let value =
            self.binder.in_routine(callers, |binder| binder.expression(call.body, &scope))?;
        Ok(self.ready(value))
    }

    fn any(&mut self, row: &mut ast::Expr, op: Operator, rows: &ast::Query) -> Result<Expr> {
        let mut operands = Vec::new();
        for mut part in parts_of(take(row)) {
            walk(&mut part, self).break_value().map_or(Ok(()), Err)?;
            operands.push(self.binder.expression(part, self.scope)?);
        }
        self.binder.any(operands, op, rows, self.scope)
    }

    /// `(a, b) = (SELECT x, y ...)`
    fn row_comparison(
        &mut self,
        row: Vec<ast::Expr>,
        op: &BinaryOperator,
        rows: &ast::Query,
    ) -> Result<ast::Expr> {
        let binary = |left: ast::Expr, op: &BinaryOperator, right: ast::Expr| ast::Expr::BinaryOp {
            left: left.into(),
            op: op.clone(),
            right: right.into(),
        };
        let values = self.binder.scalars(rows, row.len(), self.scope)?;
        let mut pairs =
            row.into_iter().zip(values).map(|(own, other)| (own, self.ready(other))).rev();
        let (own, other) =
            pairs.next().unwrap_or((ast::Expr::value(Value::Null), ast::Expr::value(Value::Null)));
        let (and, or, eq) = (&BinaryOperator::And, &BinaryOperator::Or, &BinaryOperator::Eq);
        Ok(pairs.fold(binary(own, op, other), |later, (own, other)| {
            let test = |op| binary(own.clone(), op, other.clone());
            match op {
                BinaryOperator::Eq => binary(test(eq), and, later),
                BinaryOperator::NotEq => binary(test(op), or, later),
                BinaryOperator::Lt | BinaryOperator::LtEq => {
                    binary(test(&BinaryOperator::Lt), or, binary(test(eq), and, later))
                }
                _ => binary(test(&BinaryOperator::Gt), or, binary(test(eq), and, later)),
            }
        }))
    }

    fn bind(&mut self, expr: &mut ast::Expr) -> Result<()> {
        use ast::Expr as Syntax;
        if let Syntax::CompoundFieldAccess { root, access_chain } = expr {
            *expr = self.steps(take(root), std::mem::take(access_chain));
        }
        let negate = |test: Expr, is_negated: bool| if is_negated { not(test) } else { test };
        let value = match expr {
            Syntax::Identifier(name) => {
                return self.path(std::slice::from_ref(name)).map(|bound| *expr = bound);
            }
            Syntax::CompoundIdentifier(path) => {
                return self.path(&path.clone()).map(|bound| *expr = bound);
            }
            Syntax::Function(call) => {
                return self.call(call).map(|new| new.into_iter().for_each(|new| *expr = new));
            }
            Syntax::Struct { values, fields } if fields.is_empty() => {
                *expr = self.structure(std::mem::take(values));
                return Ok(());
            }
            Syntax::Tuple(values) if !values.is_empty() => {
                *expr = self.structure(std::mem::take(values));
                return Ok(());
            }
            Syntax::Lambda(lambda) => {
                self.parameters.extend(lambda.params.iter().map(|own| normalized(&own.name)));
                return Ok(());
            }
            Syntax::BinaryOp { left, op, right }
                if let (Syntax::Tuple(row), Syntax::Subquery(rows)) = (&**left, &**right)
                    && comparison(&op.to_string()).is_ok() =>
            {
                return self.row_comparison(row.clone(), op, rows).map(|new| *expr = new);
            }
            Syntax::Subquery(rows) => {
                self.binder.scalars(rows, 1, self.scope)?.pop().unwrap_or(lit(0))
            }
            Syntax::Exists { subquery, negated } => {
                negate(self.binder.exists(subquery, self.scope)?, *negated)
            }
            Syntax::InSubquery { expr: row, subquery, negated } => {
                negate(self.any(row, Operator::Eq, subquery)?, *negated)
            }
            Syntax::AnyOp { left, compare_op, right, .. }
                if let Syntax::Subquery(rows) = &**right =>
            {
                self.any(left, comparison(&compare_op.to_string())?, rows)?
            }
            Syntax::AllOp { left, compare_op, right } if let Syntax::Subquery(rows) = &**right => {
                not(self.any(left, opposite(comparison(&compare_op.to_string())?), rows)?)
            }
            _ => return Ok(()),
        };
        *expr = self.ready(value);
        Ok(())
    }
}

impl VisitorMut for Names<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<DataFusionError> {
        if let Err(error) = self.bind(expr) {
            return ControlFlow::Break(error);
        }
        let state = self.binder.catalog.state;
        self.aggregates
            .push(matches!(expr, ast::Expr::Function(call) if spark::is_aggregate(call, state)));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<DataFusionError> {
        self.aggregates.pop();
        if let ast::Expr::Lambda(lambda) = expr {
            self.parameters.truncate(self.parameters.len() - lambda.params.len());
        }
        ControlFlow::Continue(())
    }
}

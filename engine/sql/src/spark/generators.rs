//! `explode` and its kin, and `LATERAL VIEW`, as `unnest`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExceptSelectItem, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, LateralView,
    Query, Select, SelectItem, SetExpr, TableAlias, TableFactor, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::parser::Parser;
use pelton_base::{Error, Result};

use super::parse;
use crate::marks::flow;
use crate::walk::{change_expressions, walk};

/// What a template's `items` stands for.
const ITEMS: &str = "items";

pub struct Generators;

struct Generator {
    items: Expr,
    has_positions: bool,
    is_outer: bool,
}

impl Generator {
    fn of(expr: &Expr) -> Option<Self> {
        let Expr::Function(call) = expr else { return None };
        let name = call.name.0.first()?.as_ident()?.value.to_lowercase();
        let plain = name.strip_suffix("_outer").unwrap_or(&name);
        let FunctionArguments::List(list) = &call.args else { return None };
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(items))] = &list.args[..] else {
            return None;
        };
        matches!(plain, "explode" | "posexplode").then(|| Self {
            items: items.clone(),
            has_positions: plain == "posexplode",
            is_outer: plain != name,
        })
    }

    /// Without names it takes a list. With one more than a list needs, it takes a map.
    fn columns(self, names: &[Ident]) -> Result<Vec<SelectItem>> {
        let defaults = ["pos", "col"].map(Ident::new);
        let names =
            if names.is_empty() { &defaults[usize::from(!self.has_positions)..] } else { names };
        let mut lists = match names.len() - usize::from(self.has_positions) {
            1 => vec![ITEMS.to_owned()],
            2 => vec![format!("map_keys({ITEMS})"), format!("map_values({ITEMS})")],
            _ => return Err(Error::sql("explode gives one column for a list, and two for a map")),
        };
        if self.has_positions {
            lists.insert(0, format!("range(0, CAST(array_length({}) AS BIGINT))", lists[0]));
        }
        let unnest = if self.is_outer { "unnest_outer" } else { "unnest" };
        let column = |(list, name): (String, &Ident)| {
            let mut expr = parse(&format!("{unnest}({list})"), Parser::parse_expr)?;
            let _ = change_expressions(&mut expr, |part| {
                if matches!(part, Expr::Identifier(word) if word.value == ITEMS) {
                    *part = self.items.clone();
                }
                ControlFlow::<()>::Continue(())
            });
            Ok(SelectItem::ExprWithAlias { expr, alias: name.clone() })
        };
        lists.into_iter().zip(names).map(column).collect()
    }
}

fn in_select_list(select: &mut Select) -> Result<()> {
    let (mut columns, mut count) = (Vec::new(), 0);
    for item in std::mem::take(&mut select.projection) {
        let found = match &item {
            SelectItem::UnnamedExpr(expr) => Generator::of(expr).zip(Some(&[][..])),
            SelectItem::ExprWithAlias { expr, alias } => {
                Generator::of(expr).zip(Some(std::slice::from_ref(alias)))
            }
            SelectItem::ExprWithAliases { expr, aliases } => {
                Generator::of(expr).zip(Some(&aliases[..]))
            }
            _ => None,
        };
        count += usize::from(found.is_some());
        match found {
            Some((generator, names)) => columns.extend(generator.columns(names)?),
            None => columns.push(item),
        }
    }
    select.projection = columns;
    // `unnest` would pair their items by position, where Spark gives every pair.
    if count > 1 { Err(Error::sql("use LATERAL VIEW for more than one explode")) } else { Ok(()) }
}

/// Each view becomes a subquery around the table, under the table's name. Gives the views' names.
fn lateral_views(select: &mut Select) -> Result<Vec<Ident>> {
    let (mut views, mut added) = (Vec::new(), Vec::new());
    for LateralView { lateral_view, lateral_view_name, lateral_col_alias, outer } in
        std::mem::take(&mut select.lateral_views)
    {
        let generator = Generator::of(&lateral_view);
        let mut generator = generator
            .ok_or_else(|| Error::unsupported("LATERAL VIEW without explode or posexplode"))?;
        generator.is_outer |= outer;
        unqualify(&mut generator.items, &views);
        let table = match &mut select.from[..] {
            [only] if only.joins.is_empty() => &mut only.relation,
            _ => return Err(Error::sql("LATERAL VIEW takes one table. Put a join in a subquery")),
        };
        let name = match &*table {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. } => Some(alias.name.clone()),
            TableFactor::Table { name, .. } => {
                name.0.last().and_then(|part| part.as_ident()).cloned()
            }
            _ => None,
        };
        let columns = generator.columns(&lateral_col_alias)?;
        added.extend(columns.iter().filter_map(|column| match column {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.clone()),
            _ => None,
        }));
        let mut subquery = parse("SELECT * FROM t", Parser::parse_query)?;
        if let SetExpr::Select(inner) = subquery.body.as_mut() {
            inner.projection.extend(columns);
            inner.from[0].relation = table.clone();
        }
        let alias =
            name.map(|name| TableAlias { explicit: true, name, columns: Vec::new(), at: None });
        *table = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        views.extend(lateral_view_name.0.last().and_then(|part| part.as_ident()).cloned());
    }
    for item in select.projection.iter_mut().filter(|_| !added.is_empty()) {
        if let SelectItem::QualifiedWildcard(_, options) = item {
            let except = options.opt_except.get_or_insert_with(|| ExceptSelectItem {
                first_element: added[0].clone(),
                additional_elements: Vec::new(),
            });
            let others = added.iter().filter(|name| **name != except.first_element).cloned();
            except.additional_elements.extend(Vec::from_iter(others));
        }
    }
    Ok(views)
}

/// Takes a view's name off the columns that have it.
fn unqualify(tree: &mut impl VisitMut, views: &[Ident]) {
    let _ = walk(tree, &mut Unqualify { views, depth: 0 });
}

/// It leaves subqueries alone, where a bare name could be that of another column.
struct Unqualify<'a> {
    views: &'a [Ident],
    depth: usize,
}

impl VisitorMut for Unqualify<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (0, Expr::CompoundIdentifier(parts)) = (self.depth, &*expr)
            && self.views.iter().any(|view| view.value.eq_ignore_ascii_case(&parts[0].value))
        {
            *expr = match &parts[1..] {
                [only] => Expr::Identifier(only.clone()),
                rest => Expr::CompoundIdentifier(rest.to_vec()),
            };
        }
        ControlFlow::Continue(())
    }
}

fn rewrite(select: &mut Select) -> Result<Vec<Ident>> {
    let views = lateral_views(select)?;
    if !views.is_empty() {
        unqualify(select, &views);
    }
    in_select_list(select).map(|()| views)
}

impl VisitorMut for Generators {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let SetExpr::Select(select) = query.body.as_mut() else { return ControlFlow::Continue(()) };
        match rewrite(select) {
            Ok(views) => unqualify(&mut query.order_by, &views),
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match Generator::of(expr) {
            Some(_) => ControlFlow::Break(Error::sql(
                "explode must be a whole column of a SELECT, or a LATERAL VIEW",
            )),
            None => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(rewrite(select).map(drop))
    }
}

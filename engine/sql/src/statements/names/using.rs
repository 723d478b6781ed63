//! Writes `USING` and `NATURAL` joins out with `ON`.
//!
//! The two sides' keys become one column, which comes first and has the value of whichever side has
//! a row. DataFusion would always give the same side's, and so lose the keys of an outer join.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, JoinConstraint, JoinOperator, ObjectName,
    SelectItem, SelectItemQualifiedWildcardKind, TableFactor, TableWithJoins, Value,
    WildcardAdditionalOptions,
};
use pelton_base::{Error, Result};

use super::scope::{Column, Relation, pick_among, quoted};
use super::{left_out, plain_name};

pub(super) fn constraint(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator as Kind;
    match join {
        Kind::Join(constraint)
        | Kind::Inner(constraint)
        | Kind::Left(constraint)
        | Kind::LeftOuter(constraint)
        | Kind::Right(constraint)
        | Kind::RightOuter(constraint)
        | Kind::FullOuter(constraint)
        | Kind::LeftSemi(constraint)
        | Kind::RightSemi(constraint)
        | Kind::LeftAnti(constraint)
        | Kind::RightAnti(constraint) => Some(constraint),
        _ => None,
    }
}

pub(super) fn joins_by_name(tables: &mut TableWithJoins) -> bool {
    let nested = |factor: &mut TableFactor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => joins_by_name(table_with_joins),
        _ => false,
    };
    nested(&mut tables.relation)
        || tables.joins.iter_mut().any(|join| {
            let constraint = constraint(&mut join.join_operator);
            matches!(constraint, Some(JoinConstraint::Using(_) | JoinConstraint::Natural))
                || nested(&mut join.relation)
        })
}

/// Rewrites the join's constraint, and gives the keys that its sides share from now on.
pub(super) fn merge_keys(
    join: &mut JoinOperator,
    left: &mut [Relation],
    right: &mut [Relation],
) -> Result<Vec<Column>> {
    use JoinOperator as Kind;
    let mut names = Vec::new();
    match constraint(join) {
        Some(JoinConstraint::Using(listed)) if listed.iter().all(|name| name.0.len() == 1) => {
            names.extend(listed.iter_mut().filter_map(|name| plain_name(name).cloned()));
        }
        Some(JoinConstraint::Natural) => {
            for column in left.iter().flat_map(Relation::visible) {
                let name = Ident::new(&column.name);
                names.extend(pick_among(right, &name)?.map(|_| name));
            }
        }
        _ => {}
    }
    let keeps_one_side = matches!(
        join,
        Kind::LeftSemi(_) | Kind::LeftAnti(_) | Kind::RightSemi(_) | Kind::RightAnti(_)
    );
    let (mut keys, mut equalities) = (Vec::new(), Vec::new());
    for name in &names {
        let mut key = take_key(left, name, "left", !keeps_one_side)?;
        let other = take_key(right, name, "right", !keeps_one_side)?;
        let (left, right) = (Box::new(value_of(&key)), Box::new(value_of(&other)));
        equalities.push(Expr::BinaryOp { left, op: BinaryOperator::Eq, right });
        match join {
            Kind::Right(_) | Kind::RightOuter(_) => key = other,
            Kind::FullOuter(_) => key.sources.extend(other.sources),
            _ => {}
        }
        keys.extend((!keeps_one_side).then_some(key));
    }
    let all = equalities.into_iter().reduce(|left, right| Expr::BinaryOp {
        left: left.into(),
        op: BinaryOperator::And,
        right: right.into(),
    });
    // With no keys, DataFusion would make a cross join of an outer one.
    let is_outer = !matches!(join, Kind::Join(_) | Kind::Inner(_));
    let is_natural = matches!(constraint(join), Some(JoinConstraint::Natural));
    let all = all.or((is_outer && is_natural).then(|| Expr::value(Value::Boolean(true))));
    if let (Some(all), Some(constraint)) = (all, constraint(join)) {
        *constraint = JoinConstraint::On(all);
    }
    Ok(keys)
}

/// One side's key, with its sources.
fn take_key(side: &mut [Relation], name: &Ident, which: &str, hide: bool) -> Result<Column> {
    let fault = |count: &str| {
        Error::sql(format!(
            "cannot join on {name}{}: the {which} side has {count} such column",
            name.span.start
        ))
    };
    let spelling = pick_among(side, name)?.ok_or_else(|| fault("no"))?.name.clone();
    let mut found = None;
    for relation in side {
        let (table, columns) = (relation.full_name(), &mut relation.columns);
        for column in columns.iter_mut().filter(|other| !other.hidden && other.name == spelling) {
            let mut key = column.clone();
            if let Some(table) = &table {
                let path = table.iter().cloned().chain([quoted(&spelling)]);
                key.sources = vec![Expr::CompoundIdentifier(path.collect())];
            }
            column.hidden = hide;
            if found.replace(key).is_some() {
                return Err(fault("more than one"));
            }
        }
    }
    found.ok_or_else(|| fault("no"))
}

/// The expression that a shared key stands for.
pub(super) fn value_of(key: &Column) -> Expr {
    if let [only] = key.sources.as_slice() {
        return only.clone();
    }
    let argument = |source: &Expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(source.clone()));
    Expr::Function(Function {
        name: vec![Ident::new("coalesce")].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: key.sources.iter().map(argument).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// A shared key in a `SELECT` list.
pub(super) fn item_of(key: &Column) -> SelectItem {
    match value_of(key) {
        column @ Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(column),
        expr => SelectItem::ExprWithAlias { expr, alias: quoted(&key.name) },
    }
}

/// `*` as the shared keys and the other columns of each relation. Its names have been matched.
pub(super) fn expand(
    scope: &[Relation],
    mut options: WildcardAdditionalOptions,
) -> Vec<SelectItem> {
    let excluded: Vec<_> = left_out(&mut options).into_iter().map(|name| name.clone()).collect();
    let has = |relation: &Relation, name: &Ident| {
        relation.visible().any(|column| column.name == name.value)
    };
    let mut items = Vec::new();
    for relation in scope {
        // A name that means no column goes to every relation, for DataFusion to report.
        let applies =
            |name: &Ident| has(relation, name) || !scope.iter().any(|other| has(other, name));
        let mut own = WildcardAdditionalOptions { opt_except: None, ..options.clone() };
        own.opt_replace = own.opt_replace.take().and_then(|mut replace| {
            replace.items.retain(|item| applies(&item.column_name));
            (!replace.items.is_empty()).then_some(replace)
        });
        let Some(table) = relation.full_name() else {
            let is_kept = |key: &&Column| excluded.iter().all(|name| name.value != key.name);
            items.extend(relation.visible().filter(is_kept).map(|key| {
                let mut replaced = own.opt_replace.iter().flat_map(|replace| &replace.items);
                match replaced.find(|item| item.column_name.value == key.name) {
                    Some(item) => SelectItem::ExprWithAlias {
                        expr: item.expr.clone(),
                        alias: quoted(&key.name),
                    },
                    None => item_of(key),
                }
            }));
            continue;
        };
        let hidden = relation.columns.iter().filter(|column| column.hidden);
        let names = hidden
            .map(|column| quoted(&column.name))
            .chain(excluded.iter().filter(|name| applies(name)).cloned());
        let names: Vec<ObjectName> = names.map(|name| vec![name].into()).collect();
        own.opt_exclude = (!names.is_empty()).then_some(ExcludeSelectItem::Multiple(names));
        let table = SelectItemQualifiedWildcardKind::ObjectName(table.into());
        items.push(SelectItem::QualifiedWildcard(table, own));
    }
    items
}

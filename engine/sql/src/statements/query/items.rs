//! The items of a `SELECT` list, and the columns that a `*` stands for.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::logical_expr::{Expr, ExprSchemable, lit, when};
use datafusion::sql::sqlparser::ast::{
    self, ExcludeSelectItem, Ident, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};

use super::Binder;
use super::pipes::ALL_COLUMNS;
use super::scope::{Named, Scope, Sight, Visibility};
use crate::spark;
use crate::statements::idents;
use crate::statements::syntax::PATH_SEPARATOR;

/// The names of an expression that is no more than a column or its field.
pub(super) fn path_of(expr: &ast::Expr) -> Option<Vec<Ident>> {
    match expr {
        ast::Expr::Identifier(name) => Some(vec![name.clone()]),
        ast::Expr::CompoundIdentifier(path) => Some(path.clone()),
        ast::Expr::Nested(inner) => path_of(inner),
        _ => None,
    }
}

pub(super) fn fields_of(value: &Expr, schema: &DFSchema) -> Result<Vec<Named>> {
    match value.get_type(schema)? {
        DataType::Struct(fields) => Ok(Vec::from_iter(
            fields.iter().map(|own| Named::new(own.name(), get_field(value.clone(), own.name()))),
        )),
        other => plan_err!("only a table or a struct has columns, and this is {other}"),
    }
}

impl Binder<'_> {
    /// Each alias is in sight of the items after it.
    pub(super) fn items(
        &mut self,
        items: Vec<SelectItem>,
        scope: &mut Scope,
    ) -> Result<Vec<Named>> {
        scope.sight = if self.is_spark { Sight::Behind } else { Sight::Last };
        let (mut all, mut generators) = (Vec::new(), 0);
        for item in items {
            let (expr, aliases) = match item {
                SelectItem::UnnamedExpr(ast::Expr::Identifier(mark))
                    if mark.value == ALL_COLUMNS =>
                {
                    all.extend(scope.columns.iter().cloned());
                    continue;
                }
                SelectItem::UnnamedExpr(expr) => (expr, Vec::new()),
                SelectItem::ExprWithAlias { expr, alias } => (expr, vec![alias]),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases),
                SelectItem::Wildcard(options) => {
                    if scope.schema.fields().is_empty() && !self.is_spark {
                        return plan_err!("SELECT * with no tables specified is not valid");
                    }
                    all.extend(self.wildcard(&[], options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(kind, options) => {
                    all.extend(match kind {
                        SelectItemQualifiedWildcardKind::ObjectName(table) => {
                            self.wildcard(&idents(&table), options, scope)?
                        }
                        SelectItemQualifiedWildcardKind::Expr(value) => {
                            let fields = fields_of(&self.expression(value, scope)?, &scope.schema)?;
                            self.with_options(fields, options, scope)?
                        }
                    });
                    continue;
                }
            };
            let mut new = match self.generator(&expr, false, scope)? {
                Some(columns) => {
                    generators += 1;
                    columns
                }
                None => self.item(expr, scope)?,
            };
            // Their items would be paired by position, where Spark gives every pair.
            if generators > 1 {
                return plan_err!("use LATERAL VIEW for more than one explode");
            }
            if !aliases.is_empty() {
                self.rename(&mut new, &aliases)?;
                scope.outputs.extend(new.iter().cloned());
            }
            all.extend(new);
        }
        Ok(all)
    }

    pub(super) fn rename(&self, columns: &mut [Named], names: &[Ident]) -> Result<()> {
        if columns.len() != names.len() {
            let (count, given, place) = (columns.len(), names.len(), names[0].span.start);
            return plan_err!("there are {count} columns, but {given} names{place}");
        }
        columns.iter_mut().zip(names).for_each(|(own, name)| own.name = self.spelling.stored(name));
        Ok(())
    }

    pub(super) fn item(&mut self, expr: ast::Expr, scope: &Scope) -> Result<Vec<Named>> {
        if let Some(path) = path_of(&expr)
            && let Some(found) = self.lookup(&path, scope, false)?
            && found.value.try_as_col().is_some()
            && !self.is_spark
        {
            return Ok(vec![found]);
        }
        let name = match path_of(&expr) {
            Some(mut path) if self.is_spark => path.pop().map(|last| last.value),
            Some(path) => self.lookup(&path, scope, false)?.map(|found| found.name),
            None => None,
        };
        let mut value = self.expression(expr, scope)?;
        if self.is_spark {
            spark::narrow(&mut value);
        }
        match &value {
            Expr::Unnest(own) if let Ok(mut fields) = fields_of(&own.expr, &scope.schema) => {
                let parent = own.expr.schema_name();
                fields.iter_mut().for_each(|field| field.name = format!("{parent}.{}", field.name));
                Ok(fields)
            }
            Expr::Unnest(_) => Ok(vec![Named::new(value.schema_name().to_string(), value.clone())]),
            _ => Ok(vec![Named::new(name.unwrap_or_default(), value)]),
        }
    }

    /// `*`, `table.*` or `struct.*`
    pub(super) fn wildcard(
        &mut self,
        table: &[Ident],
        options: WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Named>> {
        let spelling = self.spelling;
        let of_table = |scope: &Scope| {
            let is_meant = |column: &&Named| match column.visibility {
                Visibility::Synonym => false,
                Visibility::Qualified if table.is_empty() => false,
                _ => spelling.is_of(column, table),
            };
            let shown = |column: &Named| Named { visibility: Visibility::Shown, ..column.clone() };
            Vec::from_iter(scope.columns.iter().filter(is_meant).map(shown))
        };
        let mut columns = of_table(scope);
        if columns.is_empty() && !table.is_empty() {
            if let Some(parent) = self.lookup(table, scope, true)? {
                columns = fields_of(&parent.value, &scope.schema)?;
            } else if let Some(frame) =
                self.frames.iter_mut().rev().find(|frame| !of_table(&frame.scope).is_empty())
            {
                for column in of_table(&frame.scope) {
                    columns.push(Named::new(column.name, frame.parameter(column.value)?));
                }
            } else {
                let name = ast::ObjectName::from(table.to_vec());
                return plan_err!("there is no table or struct {name}{}", table[0].span.start);
            }
        }
        self.with_options(columns, options, scope)
    }

    fn with_options(
        &mut self,
        mut columns: Vec<Named>,
        options: WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Named>> {
        let mut left_out = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![idents(name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(idents).collect(),
            None => Vec::new(),
        };
        for own in options
            .opt_except
            .iter()
            .flat_map(|own| [&own.first_element].into_iter().chain(&own.additional_elements))
        {
            let part = |part: &str| Ident { value: part.into(), ..own.clone() };
            let mut path = Vec::from_iter(own.value.split(PATH_SEPARATOR).map(part));
            if path.len() > 1 {
                path.iter_mut().for_each(|part| part.quote_style = None);
            }
            left_out.push(path);
        }
        for path in left_out {
            self.leave_out(&mut columns, &path, &scope.schema)?;
        }
        for item in options.opt_replace.into_iter().flat_map(|replace| replace.items) {
            let name = &item.column_name;
            let Some(at) = self.spelling.position(&columns, &[], name)? else {
                return plan_err!("there is no column {name}{} to replace", name.span.start);
            };
            columns[at].value = self.expression(item.expr, scope)?;
        }
        Ok(columns.iter().map(Named::without_table).collect())
    }

    /// Takes away a column, or a field within one.
    fn leave_out(&self, columns: &mut Vec<Named>, path: &[Ident], schema: &DFSchema) -> Result<()> {
        match self.spelling.locate(columns, path)? {
            Some((at, [])) => drop(columns.remove(at)),
            Some((at, inner)) => {
                let parent = &mut columns[at].value;
                let mut fields = fields_of(parent, schema)?;
                self.leave_out(&mut fields, inner, schema)?;
                let parts = fields.into_iter().flat_map(|field| [lit(field.name), field.value]);
                *parent =
                    when(parent.clone().is_not_null(), named_struct(parts.collect())).end()?;
            }
            None => {
                let scope = Scope::of(schema.clone().into(), columns.clone());
                return Err(scope.no_column(path, self.spelling));
            }
        }
        Ok(())
    }
}

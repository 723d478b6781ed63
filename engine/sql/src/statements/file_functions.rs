//! `read_csv('path', option => value)` and its kin: files with options, in a `FROM` clause.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias, TableFactor,
    Value, VisitorMut,
};
use pelton_base::secrets::shown;
use pelton_base::{Error, FileRequest, Result};

use super::catalog::as_path;
use crate::marks::flow;

const FORMATS: [&str; 10] =
    ["arrow", "avro", "csv", "delta", "excel", "iceberg", "json", "orc", "parquet", "text"];

/// DuckDB's names of options.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("dateformat", "date_format"),
    ("delim", "delimiter"),
    ("header", "has_header"),
    ("nullstr", "null_value"),
    ("sep", "delimiter"),
    ("skip", "skip_rows"),
];

/// Swaps each call for the name of a table, and lists these names with what they stand for. It does
/// the same for a URL that holds a secret, since a plan shows its tables' names.
#[derive(Default)]
pub(super) struct FileFunctions(pub Vec<(String, FileRequest)>);

impl VisitorMut for FileFunctions {
    type Break = Error;

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Error> {
        if let Some(path) = as_path(name).filter(|&path| shown(path) != path) {
            let table_name = format!("{}({})", shown(path), self.0.len() + 1);
            self.0.push((table_name.clone(), FileRequest::of(path)));
            *name = vec![Ident::with_quote('"', table_name)].into();
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args, alias, .. } = table else {
            return ControlFlow::Continue(());
        };
        let function = name.to_string().to_lowercase();
        let format = function.strip_prefix("read_");
        let format = format.filter(|format| FORMATS.contains(format));
        let Some((format, call)) = format.and_then(|format| Some((format, args.take()?))) else {
            return ControlFlow::Continue(());
        };
        let table_name = format!("{function}({})", self.0.len() + 1);
        *name = vec![Ident::with_quote('"', &table_name)].into();
        let (name, columns) = (Ident::new(&function), Vec::new());
        alias.get_or_insert(TableAlias { explicit: true, name, columns, at: None });
        flow(request(format, &call.args).map(|request| self.0.push((table_name, request))))
    }
}

fn request(format: &str, arguments: &[FunctionArg]) -> Result<FileRequest> {
    let usage = || {
        Error::sql(format!(
            "read_{format} takes a path and then options, all of them literals: \
             read_{format}('path', filename => true)"
        ))
    };
    let Some((FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)), named)) = arguments.split_first()
    else {
        return Err(usage());
    };
    let paths =
        if let Expr::Array(list) = paths { &list.elem[..] } else { std::slice::from_ref(paths) };
    let mut paths = paths.iter().map(|own| literal(own).ok_or_else(usage));
    let mut options = BTreeMap::new();
    for argument in named {
        let (name, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            })) if let Expr::Identifier(name) = left.as_ref() => (name, right.as_ref()),
            _ => return Err(usage()),
        };
        let key = name.value.to_lowercase();
        let key = OTHER_NAMES
            .iter()
            .find(|(other, _)| *other == key)
            .map_or(key, |(_, own)| (*own).into());
        if options.insert(key, literal(value).ok_or_else(usage)?).is_some() {
            return Err(Error::sql(format!("the option '{name}' is given twice")));
        }
    }
    let (path, further_paths) = (paths.next().ok_or_else(usage)??, paths.collect::<Result<_>>()?);
    Ok(FileRequest { path, further_paths, format: Some(format.into()), options })
}

fn literal(argument: &Expr) -> Option<String> {
    match argument {
        Expr::Value(own) if matches!(own.value, Value::Boolean(_) | Value::Number(..)) => {
            Some(own.to_string())
        }
        Expr::Value(own) => own.value.clone().into_string(),
        Expr::Nested(inner) => literal(inner),
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
            Some(literal(left)? + &literal(right)?)
        }
        _ => None,
    }
}

//! `read_csv('path', option => value)` and its kin: files with options, in a `FROM` clause.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias, TableFactor, Value,
    VisitorMut,
};
use pelton_base::secrets::shown;
use pelton_base::{Error, FileRequest, Result};

use super::catalog::as_path;
use crate::marks::flow;

const FORMATS: [&str; 10] =
    ["arrow", "avro", "csv", "delta", "excel", "iceberg", "json", "orc", "parquet", "text"];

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
    let Some((FunctionArg::Unnamed(path), named)) = arguments.split_first() else {
        return Err(usage());
    };
    let mut options = BTreeMap::new();
    for argument in named {
        let FunctionArg::Named { name, arg, .. } = argument else { return Err(usage()) };
        if options.insert(name.value.to_lowercase(), literal(arg).ok_or_else(usage)?).is_some() {
            return Err(Error::sql(format!("the option '{name}' is given twice")));
        }
    }
    Ok(FileRequest { path: literal(path).ok_or_else(usage)?, format: Some(format.into()), options })
}

fn literal(argument: &FunctionArgExpr) -> Option<String> {
    let FunctionArgExpr::Expr(Expr::Value(literal)) = argument else { return None };
    match &literal.value {
        Value::Boolean(_) | Value::Number(..) => Some(literal.to_string()),
        text => text.clone().into_string(),
    }
}

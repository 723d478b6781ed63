//! `value.name`: a field of a struct, of each struct in a list, or a map's value.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::expr::LambdaVariable;
use datafusion::logical_expr::{Expr, ExprSchemable};
use itertools::Itertools;

use crate::spark;

pub fn same_letters(a: &str, b: &str) -> bool {
    match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => a.to_lowercase() == b.to_lowercase(),
    }
}

/// Gives the value, and the name as the field spells it.
pub fn member(
    parent: Expr,
    name: &str,
    is_exact: bool,
    schema: &DFSchema,
) -> Result<(Expr, String)> {
    match parent.get_type(schema)? {
        DataType::Struct(fields) => {
            let names = || fields.iter().map(|own| own.name());
            let alike = Vec::from_iter(names().filter(|own| !is_exact && same_letters(own, name)));
            match (names().find(|own| *own == name), &alike[..]) {
                (Some(own), _) | (None, &[own]) => Ok((get_field(parent, own), own.clone())),
                (None, []) => {
                    plan_err!("there is no field '{name}'. The fields are {}", names().join(", "))
                }
                (None, [a, b, ..]) => plan_err!(
                    "the name {name} is ambiguous: it matches \"{a}\" and \"{b}\". Put the one you mean in double quotes"
                ),
            }
        }
        DataType::Map(..) | DataType::Null | DataType::Dictionary(..) => {
            Ok((get_field(parent, name), name.into()))
        }
        DataType::List(item) | DataType::LargeList(item) => {
            let field = Field::new("__item", item.data_type().clone(), true);
            let item =
                Expr::LambdaVariable(LambdaVariable::new("__item".into(), Some(field.into())));
            let (value, name) = member(item, name, is_exact, schema)?;
            Ok((spark::each_item(parent, "__item", value), name))
        }
        other => plan_err!("only a struct has a field such as '{name}', and this is {other}"),
    }
}

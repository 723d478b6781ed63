//! Matches the columns of `UNION BY NAME` in any letter case.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, SelectItem, SetExpr, WildcardAdditionalOptions,
};
use itertools::Itertools;
use pelton_base::Result;

use super::scope::{Column, quoted, same_letters};
use crate::statements::select_all;

/// Gives the right side's columns the spellings of the left side's. Where one side has names that
/// differ only in case, those must match exactly.
pub(super) fn match_names(
    left: &[Column],
    mut right: Vec<Column>,
    body: &mut SetExpr,
    state: &SessionState,
) -> Result<Vec<Column>> {
    let spelling = |side: &[Column], name: &str| {
        let names = side.iter().map(|column| &column.name);
        names.filter(|other| same_letters(other, name)).unique().exactly_one().ok().cloned()
    };
    let (mut old_names, mut items) = (Vec::new(), Vec::new());
    for at in 0..right.len() {
        if let Some(old) = spelling(&right, &right[at].name)
            && let Some(new) = spelling(left, &old).filter(|new| *new != old)
        {
            old_names.push(vec![quoted(&old)].into());
            let expr = Expr::Identifier(quoted(&old));
            items.push(SelectItem::ExprWithAlias { expr, alias: quoted(&new) });
            right
                .iter_mut()
                .filter(|other| other.name == old)
                .for_each(|other| other.name.clone_from(&new));
        }
    }
    if !items.is_empty() {
        let opt_exclude = Some(ExcludeSelectItem::Multiple(old_names));
        items.push(SelectItem::Wildcard(WildcardAdditionalOptions {
            opt_exclude,
            ..Default::default()
        }));
        let mut select = select_all(body.clone(), state)?;
        select.projection = items;
        *body = SetExpr::Select(select);
    }
    Ok(right)
}

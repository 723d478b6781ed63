//! Reading and writing columns and other buffers.

use std::rc::Rc;

use super::{CType, Cost, Node, Op, Value, WORD};
use crate::column::{Column, Encoding};
use crate::range::Range;
use crate::runtime::Buffer;

/// The C type of a stored value, and what is added to it when it is loaded.
fn storage(encoding: &Encoding) -> (&'static str, Option<i128>) {
    let base = match encoding {
        Encoding::Float32 => return ("float", None),
        Encoding::Float64 => return ("double", None),
        Encoding::Int(range) => Some(range.min),
        Encoding::Coded(_) | Encoding::Text(_) => None,
    };
    match encoding.width() {
        1 => ("uchar", base),
        2 => ("ushort", base),
        4 => ("uint", base),
        8 => ("long", None),
        _ => ("wide", None),
    }
}

impl Value {
    fn pointer(buffer: &Buffer, declaration: String) -> Self {
        let op = Op::Pointer(buffer.clone(), declaration.into());
        Self::new(op, CType::Void, WORD, false, Cost::Cheap)
    }

    /// A buffer that nothing writes while the kernel runs.
    pub(in crate::codegen) fn input(buffer: &Buffer, element: &str) -> Self {
        Self::pointer(buffer, format!("global const {element}* restrict"))
    }

    /// A buffer that the kernel writes.
    pub(in crate::codegen) fn output(buffer: &Buffer, element: &str) -> Self {
        Self::pointer(buffer, format!("global {element}*"))
    }

    /// A buffer of integers that work items change with atomics.
    pub(in crate::codegen) fn atomics(buffer: &Buffer) -> Self {
        Self::pointer(buffer, "volatile global int*".to_owned())
    }

    /// The column's value at the current row.
    pub(crate) fn scan(column: &Column) -> Self {
        let value = Self::read(column, &Self::row(), Cost::Cheap);
        Self(Rc::new(Node {
            ctype: value.ctype,
            encoding: value.encoding.clone(),
            nullable: value.nullable,
            cost: Cost::Cheap,
            stored: Some(column.clone()),
            op: Op::Apply("$0".into(), vec![value]),
        }))
    }

    /// The column's value at `row`, or null if that is null.
    pub(crate) fn gather(column: &Column, row: &Self) -> Self {
        Self::read(column, row, Cost::Gather)
    }

    fn read(column: &Column, row: &Self, cost: Cost) -> Self {
        let (element, base) = storage(&column.encoding);
        let encoding = column.encoding.clone();
        let ctype = CType::of(&encoding);
        let values = Self::input(&column.values, element);
        let value = match base {
            Some(base) => {
                let template = format!("({0})($0[$1] + (u{0})$2)", ctype.name());
                Self::apply(cost, template, &[&values, row, &Self::argument(base)], ctype, encoding)
            }
            None => Self::apply(cost, "$0[$1]", &[&values, row], ctype, encoding),
        };
        match &column.nulls {
            Some(nulls) => {
                value.null_if(&Self::test(cost, "$0[$1]", &[&Self::input(nulls, "uchar"), row]))
            }
            None => value,
        }
    }

    /// The statements that store this value at `row` of a column with the same encoding.
    pub(crate) fn store(&self, column: &Column, row: &Self) -> Vec<Self> {
        let (element, base) = storage(&column.encoding);
        let values = Self::output(&column.values, element);
        let value = self.known().to(CType::of(&column.encoding));
        let mut stores = vec![match base {
            Some(base) => Self::effect(
                format!("$0[$1] = ({element})((uint)$2 - (uint)$3)"),
                &[&values, row, &value, &Self::argument(base)],
            ),
            None => Self::effect("$0[$1] = $2", &[&values, row, &value]),
        }];
        if let Some(nulls) = &column.nulls {
            let operands = [&Self::output(nulls, "uchar"), row, &self.is_null()];
            stores.push(Self::effect("$0[$1] = (uchar)$2", &operands));
        }
        stores
    }

    /// The row at this position of a buffer that holds rows plus one, and null for a zero.
    pub(crate) fn linked_row(&self, links: &Buffer) -> Self {
        let link = Self::index(Cost::Gather, "$0[$1]", &[&Self::input(links, "int"), self]);
        link.row_of_link()
    }

    /// One less, and null for a zero.
    pub(crate) fn row_of_link(&self) -> Self {
        let row = Self::index(Cost::Cheap, "$0 - 1", &[self]);
        row.null_if(&Self::test(Cost::Cheap, "!$0", &[self]))
    }

    /// The distance from the start of a range of under 2³¹ integers, and null outside it.
    pub(crate) fn position_in(&self, range: Range) -> Self {
        let operands = [&self.to(CType::Int), &Self::argument(range.min as i32 as i128)];
        let position = Self::index(Cost::Cheap, "(int)((uint)$0 - (uint)$1)", &operands);
        position.null_if(&self.is_outside(range))
    }
}

//! Comparing and hashing values.

use super::{CType, Cost, Value};
use crate::column::Encoding;
use crate::ir::Comparison;

impl Value {
    /// Compares two numbers, two codes of one dictionary, or two texts in heaps.
    pub(crate) fn compare(&self, comparison: Comparison, other: &Self) -> Self {
        use Comparison::*;
        let symbol = match comparison {
            Equal => "==",
            NotEqual => "!=",
            Less => "<",
            LessOrEqual => "<=",
            Greater => ">",
            GreaterOrEqual => ">=",
        };
        if self.is_float() {
            return self.float_rank().compare(comparison, &other.float_rank());
        }
        if let Encoding::Text(_) = self.encoding {
            let template = match comparison {
                Equal => "text_equal($0, $1, $2, $3)".to_owned(),
                NotEqual => "!text_equal($0, $1, $2, $3)".to_owned(),
                _ => format!("text_compare($0, $1, $2, $3) {symbol} 0"),
            };
            return Self::test(Cost::Loop, template, &[&self.heap(), self, &other.heap(), other]);
        }
        let ctype = CType::holding(self.range().union(other.range()));
        let template = match (ctype, comparison) {
            (CType::Wide, Equal) => "wide_equal($0, $1)".to_owned(),
            (CType::Wide, NotEqual) => "!wide_equal($0, $1)".to_owned(),
            (CType::Wide, Less) => "wide_less($0, $1)".to_owned(),
            (CType::Wide, LessOrEqual) => "!wide_less($1, $0)".to_owned(),
            (CType::Wide, Greater) => "wide_less($1, $0)".to_owned(),
            (CType::Wide, GreaterOrEqual) => "!wide_less($0, $1)".to_owned(),
            _ => format!("$0 {symbol} $1"),
        };
        Self::test(Cost::Cheap, template, &[&self.to(ctype), &other.to(ctype)])
    }

    /// Whether the two are equal or both null.
    pub(crate) fn same(&self, other: &Self) -> Self {
        let equal = self.compare(Comparison::Equal, other).or_zero();
        if !self.nullable || !other.nullable {
            return equal;
        }
        Self::test(Cost::Cheap, "$0 | ($1 & $2)", &[&equal, &self.is_null(), &other.is_null()])
    }

    /// 64 bits that equal values share, however narrowly they are stored.
    fn fingerprint(&self) -> Self {
        match self.encoding {
            Encoding::Float32 | Encoding::Float64 => self.float_rank(),
            Encoding::Text(_) => Self::word(Cost::Loop, "text_hash($0, $1)", &[&self.heap(), self]),
            _ if self.ctype == CType::Wide => Self::word(Cost::Cheap, "wide_fold($0)", &[self]),
            _ => self.to(CType::Long),
        }
    }
}

/// The hash of a row's keys. A code is hashed as a number, not as its string.
pub(crate) fn hash(keys: &[Value]) -> Value {
    keys.iter().fold(Value::constant(1), |hash, key| {
        Value::word(Cost::Cheap, "hash_add($0, $1)", &[&hash, &key.fingerprint().or_zero()])
    })
}

/// Whether two rows have the same keys.
pub(crate) fn all_same(left: &[Value], right: &[Value]) -> Value {
    let mut pairs: Vec<Value> = left.iter().zip(right).map(|(a, b)| a.same(b)).collect();
    pairs.sort_by_key(|same| same.cost);
    pairs.into_iter().reduce(|all, same| all.and(&same)).unwrap_or_else(|| Value::constant(1))
}

//! The operations that the interpreter has: the C text of everyday values, for each type.
//!
//! They are taken from samples, so that they are the very statements that kernels are written with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::assembler::Builtin;
use crate::codegen::LaneKind;
use crate::codegen::value::{CType, Op, TextWriter, TreeKind, Value, fill_template, hash};
use crate::column::{Column, Encoding};
use crate::dictionary::Dictionary;
use crate::ir::{Comparison, DatePart, Function, Maker, Maths, Reducer, SortKey};
use crate::range::Range;
use crate::runtime::Buffer;

/// Each statement with its number.
static OPERATIONS: LazyLock<BTreeMap<String, usize>> = LazyLock::new(|| {
    let (mut pending, mut statements) = (samples(), BTreeSet::new());
    let mut seen = BTreeMap::new();
    while let Some(value) = pending.pop() {
        if seen.insert(value.id(), value.clone()).is_some() {
            continue;
        }
        statements.extend(statement(&value));
        pending.extend(match &value.op {
            Op::Apply(_, operands) => operands.clone(),
            Op::IsNull(inner) | Op::OrZero(inner) => vec![inner.clone()],
            Op::NullIf(inner, condition) => vec![inner.clone(), condition.clone()],
            Op::If(condition, yes, no) => vec![condition.clone(), yes.clone(), no.clone()],
            _ => Vec::new(),
        });
    }
    statements.into_iter().zip(Builtin::NAMES.len()..).collect()
});

/// The lines of the interpreter's `switch`.
pub(super) fn cases() -> Vec<String> {
    let case = |(statement, number): (&String, _)| {
        let case = format!("case {number}: {statement};");
        let has_floats = statement.contains("double") || statement.contains("float");
        if has_floats { format!("#ifndef NO_DOUBLES\n{case}\n#endif") } else { case }
    };
    OPERATIONS.iter().map(case).collect()
}

pub(super) fn number(value: &Value) -> Option<usize> {
    let statement = statement(value)?;
    let number = OPERATIONS.get(&statement).copied();
    if number.is_none() {
        tracing::trace!("the interpreter lacks {statement}");
    }
    number
}

/// Whether the register of the only operand holds the result. An `int` fills its word.
pub(super) fn is_copy(template: &str, operands: &[Value]) -> bool {
    template == "$0" || (template == "(long)$0" && operands[0].ctype == CType::Int)
}

fn statement(value: &Value) -> Option<String> {
    let Op::Apply(template, operands) = &value.op else { return None };
    let operand = |at: usize| {
        let word = if at < 3 { format!("x{at}") } else { format!("WORD({at})") };
        match (&operands[at].op, operands[at].ctype) {
            (Op::Pointer(_, declaration), _) => {
                format!("(({})(size_t){word})", declaration.trim_end_matches(" restrict"))
            }
            (_, CType::Wide) => format!("((wide)({word}, HIGH({at})))"),
            (_, CType::Float) => format!("as_float((uint){word})"),
            (_, CType::Double) => format!("as_double({word})"),
            (_, integer) => format!("(({}){word})", integer.name()),
        }
    };
    (!is_copy(template, operands))
        .then(|| format!("GIVE_{}({})", value.ctype.name(), fill_template(template, operand)))
}

fn samples() -> Vec<Value> {
    let buffer = &Buffer::unallocated(0);
    // Each way of storing an integer, and bounds that call for each kind of arithmetic.
    let narrow = [0, 1 << 40]
        .into_iter()
        .flat_map(|least| [7, 15, 20, 31].map(|bits| Range::new(least, least + (1 << bits) + 1)));
    let wide = [40, 100].map(|bits| Range::new(-(1 << bits), 1 << bits));
    let integers = narrow.chain(wide).chain([Range::I128]).map(Encoding::Int);
    let coded = [1, 1 << 9].map(|entries| {
        Encoding::Coded(Dictionary::new((0..entries).map(|entry: u32| entry.to_string())).into())
    });
    let others = [Encoding::Float32, Encoding::Float64, Encoding::Text(buffer.clone())];
    let mut samples = Vec::new();
    for encoding in integers.chain(coded).chain(others) {
        let column = Column { encoding, values: buffer.clone(), nulls: Some(buffer.clone()) };
        let value = Value::scan(&column);
        samples.extend(value.store(&column, &Value::row()));
        samples.extend(of_any(&value));
        samples.extend(match column.encoding {
            Encoding::Int(_) => of_integer(&value),
            Encoding::Text(_) => of_text(&value, buffer),
            Encoding::Coded(_) => Vec::new(),
            _ => of_float(&value),
        });
    }
    samples.extend(of_tables(buffer));
    samples
}

fn of_any(value: &Value) -> Vec<Value> {
    use Comparison::*;
    let comparisons = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual];
    let key = SortKey { column: 0, descending: false, nulls_first: false };
    let fields = value.key_fields(&key).into_iter().map(|(field, _)| field);
    let others =
        [value.same(value), value.after(&value.is_null()), hash(&[value.clone(), value.clone()])];
    comparisons
        .map(|own| value.compare(own, value))
        .into_iter()
        .chain(fields)
        .chain(others)
        .collect()
}

fn calls(functions: &[Function], value: &Value) -> Vec<Value> {
    let operands = [value.clone(), value.clone(), value.clone()];
    functions.iter().filter_map(|function| Value::call(function, &operands)).collect()
}

fn of_integer(value: &Value) -> Vec<Value> {
    use Function::*;
    let functions = [Add, Subtract, Multiply, Divide, Remainder, MultiplyDivide, Ratio, ToFloat64];
    let mut samples = calls(&functions, value);
    samples.extend([value.within(Range::BOOLEAN), value.to(CType::Long), value.to(CType::Wide)]);
    samples.extend([16, 32].into_iter().flat_map(|bits| <[_; 2]>::from(value.split_bits(bits))));
    samples.push(value.is_among_numbers(&Buffer::unallocated(0), 1));
    samples.push(Value::argument(value.range().max));
    if value.ctype != CType::Wide {
        samples.extend(calls(&[BitAnd, BitOr, LeadingZeros], value));
    }
    samples
}

fn of_float(value: &Value) -> Vec<Value> {
    use Function::*;
    let mut samples = calls(&[Add, Subtract, Multiply, Divide, Negate, Abs, Canonical], value);
    let rounding = ["sqrt", "floor", "ceil", "round", "trunc"].map(|name| Maths(self::Maths(name)));
    let operand = std::slice::from_ref(value);
    samples.extend(rounding.iter().filter_map(|function| Value::call(function, operand)));
    samples.extend([value.truncate(), value.bits_of_double().double_of_bits()]);
    samples
}

fn of_text(text: &Value, buffer: &Buffer) -> Vec<Value> {
    let (row, own) = (Value::row(), || Some(text.clone()));
    let (writer, parts) = (TextWriter::new(buffer, buffer, true), std::slice::from_ref(text));
    vec![
        text.byte_length(),
        text.character_length(),
        text.slice(&row, &row),
        text.like_pieces(own(), parts, own()),
        text.is_among_texts(buffer, buffer, 1),
        text.shifted(0),
        writer.finish(&writer.put(&writer.start, &Maker::COPY, parts, &[])),
    ]
}

fn of_tables(buffer: &Buffer) -> Vec<Value> {
    let (row, word) = (&Value::row(), &Value::word_argument(0));
    let test = Value::variable(true).is_zero();
    let ends = [row.clone(), row.clone()];
    let mut samples = vec![
        test.and(&test),
        test.raises("BAD_ARGUMENT"),
        row.successor().halfway_to(row),
        row.linked_row(buffer).position_in(Range::BOOLEAN),
        word.first_slot(row).next_slot(row),
        row.claim_slot(buffer).peek_slot(buffer).swap_slot(buffer, row),
        row.chain_row(buffer, buffer, buffer, 1),
        row.append_digit(row, row).look_up(buffer),
        row.is_bit_of_word(0).is_bit_of(buffer).is_in_bitmap(buffer).set_in_bitmap(buffer),
        row.has_flag(buffer).set_flag(buffer),
        row.listed_in(buffer).set_in_list(buffer, row),
        row.set_word(buffer),
        row.month_start(),
        Value::lane(buffer, 0, 1).is_zero(),
        word.is_not_zero(),
        word.best_last(Reducer::Min).best_last(Reducer::Max).word_minus(word).set_word(buffer),
        word.append_field(word, 1, 1).append_field(row, 1, 1).offer_to(buffer, row, 1),
        word.may_be_least(buffer, row, 1),
        Value::spread_node(buffer, 0, 1),
    ];
    samples.extend(<[_; 2]>::from(row.split_digit(row)));
    samples.extend([DatePart::Year, DatePart::Month, DatePart::Day].map(|own| row.date_part(own)));
    for kind in [LaneKind::Add, LaneKind::AddFloat, LaneKind::Max].map(TreeKind::Lane) {
        samples.extend([
            Value::build_node(buffer, kind, 0, 1),
            Value::tree_range(buffer, kind, 1, &ends),
        ]);
    }
    samples
}

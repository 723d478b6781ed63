//! The calls that make or parse text. Each is computed for all rows as it is bound, so the rows must be
//! stored first, unless it depends only on one coded column: then it is computed for each entry.

use super::Binder;
use crate::codegen::value::{Cost, Value};
use crate::column::{Column, Encoding};
use crate::error::{Error, Result};
use crate::exec::making::Part;
use crate::ir::{Expr, Function, Maker};

/// What a call depends on.
enum Inputs {
    Nothing,
    Entries(usize),
    Rows,
}

fn inputs(call: &Expr, columns: &[Value]) -> Inputs {
    let mut used = call.parts().filter_map(|part| match part {
        Expr::Column(column) => Some(*column),
        _ => None,
    });
    match used.next() {
        None => Inputs::Nothing,
        Some(only) if matches!(columns[only].encoding, Encoding::Coded(_)) => {
            if used.all(|other| other == only) { Inputs::Entries(only) } else { Inputs::Rows }
        }
        Some(_) => Inputs::Rows,
    }
}

/// How many of an expression's calls need stored rows.
pub(in crate::exec) fn calls_on_stored_rows(expr: &Expr, columns: &[Value]) -> usize {
    let calls = expr.parts().filter(|part| part.is_computed_ahead());
    calls.filter(|call| matches!(inputs(call, columns), Inputs::Rows)).count()
}

impl<'a> Binder<'a> {
    pub(super) fn compute_ahead(&mut self, call: &'a Expr) -> Result<Value> {
        let runner = self.runner;
        let (columns, rows, place) = match (inputs(call, self.columns), self.stored_rows) {
            (Inputs::Rows, Some(rows)) => return Ok(Value::scan(&self.column_of(call, rows)?)),
            (Inputs::Rows, None) => {
                let reason = "the condition of an outer join or a subquery makes or parses text";
                return Err(Error::Unsupported(reason.into()));
            }
            (Inputs::Nothing, _) => (Vec::new(), 1, Value::constant(0)),
            (Inputs::Entries(column), _) => {
                let code = &self.columns[column];
                let Encoding::Coded(dictionary) = &code.encoding else {
                    unreachable!("it is coded")
                };
                // One more row stands for null, of which some calls make something.
                let count = dictionary.entries().len();
                let last = Value::position_argument(count);
                let entry = Value::row().null_if(&Value::row().same(&last));
                let mut columns = self.columns.to_vec();
                columns[column] = Value::gather(&runner.dictionary_column(dictionary)?, &entry);
                (columns, count + 1, code.is_null().choose(&last, &code.known().as_position()))
            }
        };
        let computed = Binder::new(runner, &columns, Some(rows)).column_of(call, rows)?;
        Ok(Value::gather(&computed, &place))
    }

    fn column_of(&mut self, call: &'a Expr, rows: usize) -> Result<Column> {
        let mut can_fail = false;
        let Expr::Call(function, arguments) = call else { unreachable!("it is a call") };
        let parts = match function {
            Function::Make(Maker::Concat { .. }) => &arguments[..],
            Function::Make(_) => std::slice::from_ref(call),
            Function::Parse(parser) => {
                let text = self.bind(&arguments[0])?;
                let text = match self.guard_if(text.cost == Cost::Effect) {
                    Some(guard) => guard.choose(&text, &Value::null_of(text.encoding.clone())),
                    None => text,
                };
                return self.runner.parse(parser, &text, rows);
            }
            other => unreachable!("{other:?} is not computed ahead"),
        };
        let parts = parts.iter().map(|part| self.part(part, &mut can_fail));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let skips_nulls = *function == Function::Make(Maker::Concat { skips_nulls: true });
        self.runner.make_text(&parts, skips_nulls, self.guard_if(can_fail).as_ref(), rows)
    }

    /// A part that makes text writes straight into the whole.
    fn part(&mut self, part: &'a Expr, can_fail: &mut bool) -> Result<Part> {
        let (maker, arguments) = match part {
            Expr::Call(Function::Make(maker), arguments)
                if !matches!(maker, Maker::Concat { .. }) =>
            {
                (maker, &arguments[..])
            }
            text => (&Maker::COPY, std::slice::from_ref(text)),
        };
        let values = arguments.iter().map(|own| self.bind(own)).collect::<Result<Vec<_>>>()?;
        *can_fail |= *maker == Maker::Cycle || values.iter().any(|own| own.cost == Cost::Effect);
        self.runner.part(maker, &values)
    }

    /// Where the call at hand is needed. Elsewhere it must raise no error.
    fn guard_if(&mut self, can_fail: bool) -> Option<Value> {
        let guard = self.guards.iter().cloned().reduce(|all, guard| all.and(&guard));
        guard.filter(|_| can_fail).inspect(|_| self.guarded_calls += 1)
    }
}

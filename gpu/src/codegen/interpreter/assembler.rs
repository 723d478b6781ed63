//! Lists the instructions that compute values, in the order and scopes in which `Writer` writes
//! statements. Each method gives `None` for what the interpreter cannot do.

use std::collections::HashMap;

use super::operations;
use super::registers::{Lifetimes, POSITION, REGISTERS, ROW};
use crate::codegen::value::{Bisection, CType, Cost, Op, Search, Value};
use crate::codegen::{LaneKind, Step};
use crate::ir::Comparison;
use crate::runtime::{Arg, Buffer};

/// They and the other arguments fit the 1 KiB that every device takes.
pub(super) const MAX_BUFFERS: usize = 120;
/// The buffers' addresses, and then the scalars.
pub(super) const MAX_CONSTANTS: usize = 384;
const MAX_INSTRUCTIONS: usize = 1 << 13;
/// Each filter is taken to drop half of the rows, until one in so many is left.
const ROWS_PER_SURVIVOR: u64 = 8;

/// The operations that `interpreter.cl` spells out.
#[derive(Clone, Copy)]
pub(super) enum Builtin {
    JumpIf = 1,
    JumpUnless,
    IsNull,
    NullIf,
    WideNullIf,
    Tally,
    FindGroup,
    LaneAdd,
    LaneAddFloat,
    LaneMax,
}

impl Builtin {
    pub const NAMES: [&str; 11] = [
        "NOTHING",
        "JUMP_IF",
        "JUMP_UNLESS",
        "IS_NULL",
        "NULL_IF",
        "WIDE_NULL_IF",
        "TALLY",
        "FIND_GROUP",
        "LANE_ADD",
        "LANE_ADD_FLOAT",
        "LANE_MAX",
    ];
}

#[derive(Clone, Copy)]
enum Term {
    /// With whether its null flag counts.
    Computed(usize, bool),
    Constant(usize),
}

impl Term {
    fn known(self) -> Self {
        if let Self::Computed(value, _) = self { Self::Computed(value, false) } else { self }
    }
}

enum Target {
    Nothing,
    Value(usize),
    Instruction(usize),
}

struct Instruction {
    operation: usize,
    target: Target,
    operands: Vec<Term>,
}

pub(super) struct Code {
    pub instructions: Vec<[i64; 4]>,
    pub buffers: Vec<Buffer>,
    pub scalars: Vec<i64>,
    pub per_row: u64,
}

pub(super) struct Assembler {
    instructions: Vec<Instruction>,
    lifetimes: Lifetimes,
    terms: HashMap<usize, Term>,
    /// The values in `terms`, oldest first. Holding them keeps their ids apart.
    in_scope: Vec<Value>,
    buffers: Vec<Buffer>,
    scalars: Vec<i64>,
    /// How many of [`ROWS_PER_SURVIVOR`] rows come this far, and the instructions that all of them run.
    survivors: u64,
    executed: u64,
}

impl Assembler {
    pub fn new() -> Self {
        let (instructions, terms, in_scope, buffers, scalars) = Default::default();
        let (lifetimes, survivors) = (Lifetimes::new(), ROWS_PER_SURVIVOR);
        Self { instructions, lifetimes, terms, in_scope, buffers, scalars, survivors, executed: 0 }
    }

    pub fn expect_few_rows(&mut self) {
        self.survivors = 1;
    }

    pub fn bind_position(&mut self, position: &Value) {
        self.remember(position, Term::Computed(POSITION, false));
    }

    pub fn evaluate(&mut self, value: &Value) -> Option<()> {
        self.term(value).map(drop)
    }

    /// Counts a row that has passed.
    pub fn tally(&mut self) -> Option<()> {
        self.emit(Builtin::Tally as usize, Target::Nothing, &[])
    }

    pub fn give_to_lanes(&mut self, group: &Value, words: &[(LaneKind, Value)]) -> Option<()> {
        let group = self.term(group)?.known();
        self.emit(Builtin::FindGroup as usize, Target::Nothing, &[group])?;
        words.iter().zip(0..).try_for_each(|((kind, word), lane)| {
            let operation = match kind {
                LaneKind::Add => Builtin::LaneAdd,
                LaneKind::AddFloat => Builtin::LaneAddFloat,
                LaneKind::Max => Builtin::LaneMax,
            };
            let operands = [self.term(word)?.known(), self.scalar(&[lane])?];
            self.emit(operation as usize, Target::Nothing, &operands)
        })
    }

    /// Lists the steps, with `sink` where a row has passed them all.
    pub fn steps(&mut self, steps: &[Step], sink: &dyn Fn(&mut Self) -> Option<()>) -> Option<()> {
        let Some((first, rest)) = steps.split_first() else { return sink(self) };
        match first {
            Step::Filter(test) => {
                let test = self.term(&test.to(CType::Int))?;
                self.survivors = self.survivors.div_ceil(2);
                self.skip(Builtin::JumpUnless, test, |own| own.steps(rest, sink))
            }
            Step::Effect(effect) => self.evaluate(effect).and_then(|()| self.steps(rest, sink)),
            Step::Expand { variable, start, next } => {
                let cursor = self.copy_of(start)?;
                self.repeat(|own| {
                    own.remember(variable, Term::Computed(cursor, variable.nullable));
                    own.steps(rest, sink)?;
                    own.assign(cursor, next)?;
                    own.is_null(Term::Computed(cursor, true))
                })
            }
        }
    }

    /// The number of a buffer among the kernel's.
    pub fn buffer(&mut self, buffer: &Buffer) -> Option<usize> {
        self.buffers.iter().position(|known| known.same_as(buffer)).or_else(|| {
            self.buffers.push(buffer.clone());
            (self.buffers.len() <= MAX_BUFFERS).then(|| self.buffers.len() - 1)
        })
    }

    pub fn finish(self) -> Option<Code> {
        let registers = self.lifetimes.allocate()?;
        let encode = |Instruction { operation, target, operands }: &Instruction| {
            let (mut fields, mut nullable) = ([REGISTERS; 12], 0);
            fields[0] = *operation;
            fields[1] = match *target {
                Target::Nothing => 0,
                Target::Value(value) => registers[value],
                Target::Instruction(at) => at,
            };
            for (field, operand) in fields[2..].iter_mut().zip(operands) {
                *field = match *operand {
                    Term::Constant(at) => REGISTERS + at,
                    Term::Computed(value, may_be_null) => {
                        nullable |= i64::from(may_be_null) << registers[value];
                        registers[value]
                    }
                };
            }
            let word = |at: usize| {
                fields[4 * at..][..4].iter().rfold(0, |word, &field| word << 16 | field as i64)
            };
            [nullable, word(0), word(1), word(2)]
        };
        Some(Code {
            instructions: self.instructions.iter().map(encode).collect(),
            buffers: self.buffers,
            scalars: self.scalars,
            per_row: self.executed.div_ceil(ROWS_PER_SURVIVOR),
        })
    }

    fn term(&mut self, value: &Value) -> Option<Term> {
        if let Some(term) = self.terms.get(&value.id()) {
            return Some(*term);
        }
        let term = match &value.op {
            Op::Argument(argument) => self.scalar(&[match *argument {
                Arg::I32(number) => number.into(),
                Arg::I64(number) => number,
                Arg::F32(number) => number.to_bits().into(),
                Arg::F64(number) => number.to_bits() as i64,
                Arg::Buffer(_) => unreachable!("a buffer is no scalar"),
            }])?,
            &Op::Constant(number) if value.ctype == CType::Wide => {
                self.scalar(&[number as i64, (number >> 64) as i64])?
            }
            &Op::Constant(number) => self.scalar(&[number as i64])?,
            Op::Pointer(buffer, _) => Term::Constant(self.buffer(buffer)?),
            Op::Row => Term::Computed(ROW, false),
            Op::Variable => unreachable!("a variable is used outside its loop"),
            Op::Apply(template, operands) => self.apply(value, template, operands)?,
            Op::Call(..) => return None,
            Op::IsNull(inner) => self.term(inner).and_then(|inner| self.is_null(inner))?,
            Op::OrZero(inner) => self.term(inner)?.known(),
            Op::NullIf(inner, condition) => {
                let operands = [self.term(inner)?, self.term(condition)?.known()];
                self.compute(null_if(value.ctype), &operands, true)?
            }
            Op::If(condition, yes, no) => self.choice(value, condition, yes, no)?,
            Op::Search(search) => self.search(value, search)?,
            Op::Bisect(bisection) => self.bisect(bisection)?,
        };
        self.remember(value, term);
        Some(term)
    }

    fn apply(&mut self, value: &Value, template: &str, operands: &[Value]) -> Option<Term> {
        let terms = operands.iter().map(|own| self.term(own)).collect::<Option<Vec<_>>>()?;
        match operations::is_copy(template, operands) {
            true => Some(terms[0]),
            false => self.compute(operations::number(value)?, &terms, value.nullable),
        }
    }

    fn choice(
        &mut self,
        value: &Value,
        condition: &Value,
        yes: &Value,
        no: &Value,
    ) -> Option<Term> {
        let test = self.term(condition)?;
        // What is computed outside the branches is not forgotten.
        for side in [yes, no].into_iter().filter(|side| side.cost == Cost::Cheap) {
            self.term(side)?;
        }
        let result = if self.terms.contains_key(&no.id()) {
            self.copy_of(no)?
        } else {
            let result = self.lifetimes.begin(self.instructions.len());
            self.skip(Builtin::JumpIf, test, |own| own.assign(result, no))?;
            result
        };
        self.skip(Builtin::JumpUnless, test, |own| own.assign(result, yes))?;
        Some(Term::Computed(result, value.nullable))
    }

    fn search(&mut self, value: &Value, search: &Search) -> Option<Term> {
        let cursor = self.copy_of(&search.start)?;
        let result = self.copy_of(&Value::zero(value.ctype).null_if(&Value::constant(1)))?;
        let (at, is_over) = (Term::Computed(cursor, true), Value::constant(1));
        let is_empty = self.is_null(at)?;
        self.skip(Builtin::JumpIf, is_empty, |own| {
            own.repeat(|own| {
                own.remember(&search.variable, Term::Computed(cursor, search.variable.nullable));
                let found = own.term(&search.found)?;
                // The cursor may be what was found, and is about to change.
                let found = own.copy(found.known(), CType::Int)?;
                let has_found = Term::Computed(found, false);
                own.skip(Builtin::JumpUnless, has_found, |own| own.assign(result, &search.result))?;
                own.skip(Builtin::JumpIf, has_found, |own| {
                    own.assign(cursor, &search.next)?;
                    let is_null = own.is_null(at)?;
                    own.skip(Builtin::JumpUnless, is_null, |own| own.assign(found, &is_over))
                })?;
                Some(has_found)
            })
        })?;
        Some(Term::Computed(result, value.nullable))
    }

    fn bisect(&mut self, Bisection { variable, low, high, is_before }: &Bisection) -> Option<Term> {
        let ends = [self.copy_of(low)?, self.copy_of(high)?];
        let [low, high] = ends.map(|end| {
            let variable = Value::variable(false);
            self.remember(&variable, Term::Computed(end, false));
            variable
        });
        let has_met = || low.compare(Comparison::GreaterOrEqual, &high);
        let is_empty = self.term(&has_met())?;
        self.skip(Builtin::JumpIf, is_empty, |own| {
            own.repeat(|own| {
                let middle = own.term(&low.halfway_to(&high))?;
                own.remember(variable, middle);
                let test = own.term(is_before)?;
                own.skip(Builtin::JumpUnless, test, |own| {
                    own.assign(ends[0], &variable.successor())
                })?;
                own.skip(Builtin::JumpIf, test, |own| own.assign(ends[1], variable))?;
                own.term(&has_met())
            })
        })?;
        Some(Term::Computed(ends[0], false))
    }

    /// Lists instructions that a jump on `test` leaves out.
    fn skip(
        &mut self,
        jump: Builtin,
        test: Term,
        inside: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let at = self.instructions.len();
        self.emit(jump as usize, Target::Nothing, &[test.known()])?;
        self.in_own_scope(inside)?;
        self.instructions[at].target = Target::Instruction(self.instructions.len());
        Some(())
    }

    /// Lists instructions that are repeated until they give true.
    fn repeat(&mut self, body: impl FnOnce(&mut Self) -> Option<Term>) -> Option<()> {
        let start = self.instructions.len();
        let is_over = self.in_own_scope(body)?.known();
        self.emit(Builtin::JumpUnless as usize, Target::Instruction(start), &[is_over])?;
        self.lifetimes.close_loop(start..self.instructions.len());
        Some(())
    }

    fn in_own_scope<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.in_scope.len();
        let outcome = inside(self);
        for value in self.in_scope.split_off(known) {
            self.terms.remove(&value.id());
        }
        outcome
    }

    fn remember(&mut self, value: &Value, term: Term) {
        self.terms.insert(value.id(), term);
        self.in_scope.push(value.clone());
    }

    fn scalar(&mut self, words: &[i64]) -> Option<Term> {
        let known = self.scalars.windows(words.len()).position(|known| known == words);
        let at = known.unwrap_or_else(|| {
            self.scalars.extend(words);
            self.scalars.len() - words.len()
        });
        (MAX_BUFFERS + self.scalars.len() <= MAX_CONSTANTS)
            .then_some(Term::Constant(MAX_BUFFERS + at))
    }

    fn is_null(&mut self, term: Term) -> Option<Term> {
        match term {
            Term::Computed(_, true) => {
                self.compute(Builtin::IsNull as usize, &[term.known()], false)
            }
            _ => self.scalar(&[0]),
        }
    }

    /// A value that may be assigned to.
    fn copy_of(&mut self, value: &Value) -> Option<usize> {
        self.term(value).and_then(|term| self.copy(term, value.ctype))
    }

    fn copy(&mut self, term: Term, ctype: CType) -> Option<usize> {
        let copy = self.lifetimes.begin(self.instructions.len());
        self.move_to(copy, term, ctype).map(|()| copy)
    }

    fn assign(&mut self, target: usize, value: &Value) -> Option<()> {
        self.term(value).and_then(|term| self.move_to(target, term, value.ctype))
    }

    fn move_to(&mut self, target: usize, term: Term, ctype: CType) -> Option<()> {
        let never = self.scalar(&[0])?;
        self.emit(null_if(ctype), Target::Value(target), &[term, never])
    }

    fn compute(&mut self, operation: usize, operands: &[Term], nullable: bool) -> Option<Term> {
        let result = self.lifetimes.begin(self.instructions.len());
        self.emit(operation, Target::Value(result), operands)?;
        Some(Term::Computed(result, nullable))
    }

    fn emit(&mut self, operation: usize, target: Target, operands: &[Term]) -> Option<()> {
        let at = self.instructions.len();
        for operand in operands {
            if let Term::Computed(value, _) = operand {
                self.lifetimes.touch(*value, at);
            }
        }
        if let Target::Value(value) = target {
            self.lifetimes.touch(value, at);
        }
        self.instructions.push(Instruction { operation, target, operands: operands.to_vec() });
        self.executed += self.survivors;
        (at < MAX_INSTRUCTIONS).then_some(())
    }
}

fn null_if(ctype: CType) -> usize {
    (if ctype == CType::Wide { Builtin::WideNullIf } else { Builtin::NullIf }) as usize
}

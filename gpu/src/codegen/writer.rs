//! Writes the statements that compute values, each once in a scope and only where it is needed.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::rc::Rc;

use super::interpreter::{Recipe, Sink};
use super::{Kernel, Step};
use crate::codegen::value::{Bisection, CType, Cost, Op, Search, Value, fill_template};
use crate::error::{Error, Result};
use crate::ir::UserFunction;
use crate::runtime::Arg;

const MAX_SOURCE_BYTES: usize = 1 << 20;
/// Compilers stop at 256 levels of brackets.
const MAX_DEPTH: usize = 200;
/// A device need only take 1 KiB of arguments, and most of that is left for buffers.
const MAX_SCALAR_ARGUMENTS: usize = 48;

/// The names that hold a value and, if it may be null, its null flag.
#[derive(Clone, Default)]
pub(super) struct Term {
    pub value: String,
    null: Option<String>,
}

impl Term {
    fn plain(value: impl Into<String>) -> Self {
        Self { value: value.into(), null: None }
    }

    fn null(&self) -> &str {
        self.null.as_deref().unwrap_or("0")
    }
}

#[derive(Default)]
pub(super) struct Writer {
    /// Those of the users' functions that it calls.
    definitions: BTreeSet<String>,
    body: String,
    depth: usize,
    too_large: bool,
    names: usize,
    terms: HashMap<usize, Term>,
    /// The values in `terms`, oldest first. Holding them keeps their ids apart.
    in_scope: Vec<Value>,
    /// Arguments outlive every scope.
    passed: HashMap<usize, (Value, Term)>,
    pointers: HashMap<(usize, String), Term>,
    parameters: String,
    arguments: Vec<Arg>,
    spilled: Vec<i64>,
}

impl Writer {
    pub fn line(&mut self, text: impl std::fmt::Display) {
        let _ = writeln!(self.body, "{:1$}{text}", "", 4 * (self.depth + 1));
        self.too_large |= self.body.len() > MAX_SOURCE_BYTES || self.depth > MAX_DEPTH;
    }

    /// Writes `head { ... }`. What is computed inside is forgotten after it.
    pub fn block(&mut self, head: impl std::fmt::Display, inside: impl FnOnce(&mut Self)) {
        self.line(format_args!("{head} {{"));
        let known = self.in_scope.len();
        self.depth += 1;
        inside(self);
        self.depth -= 1;
        for value in self.in_scope.split_off(known) {
            self.terms.remove(&value.id());
        }
        self.line("}");
    }

    /// Writes the steps, with `sink` where a row has passed them all.
    pub fn steps(&mut self, steps: &[Step], sink: &dyn Fn(&mut Self)) {
        let is_cheap_filter =
            |step: &&Step| matches!(step, Step::Filter(f) if f.cost == Cost::Cheap);
        let Some(first) = steps.first() else { return sink(self) };
        match first {
            Step::Filter(_) => {
                // Under one branch, the loads of cheap conditions overlap.
                let together = steps.iter().take_while(is_cheap_filter).count().max(1);
                let conditions: Vec<String> = (steps[..together].iter())
                    .filter_map(
                        |step| if let Step::Filter(test) = step { Some(test) } else { None },
                    )
                    .map(|test| self.term(&test.to(CType::Int)).value)
                    .collect();
                let head = format!("if ({})", conditions.join(" & "));
                self.block(head, |writer| writer.steps(&steps[together..], sink));
            }
            Step::Effect(effect) => {
                self.term(effect);
                self.steps(&steps[1..], sink);
            }
            Step::Expand { variable, start, next } => {
                let start = self.term(start);
                let cursor = self.declare(CType::Int, &start.value, Some(start.null()));
                self.block("do", |writer| {
                    writer.bind_variable(variable, &cursor);
                    writer.steps(&steps[1..], sink);
                    writer.assign(&cursor, next);
                });
                self.line(format_args!("while (!{});", cursor.null()));
            }
        }
    }

    /// Makes a variable stand for a name of the sink's.
    pub fn bind(&mut self, variable: &Value, name: &str) {
        self.remember(variable, Term::plain(name));
    }

    /// Computes a value here, unless an enclosing scope has.
    pub fn term(&mut self, value: &Value) -> Term {
        if let Some(term) = self.terms.get(&value.id()) {
            return term.clone();
        }
        if self.too_large {
            return Term::default();
        }
        let term = match &value.op {
            Op::Argument(argument) => self.scalar(value, argument),
            &Op::Constant(number) => Term::plain(match value.ctype {
                CType::Int if number >= 0 => number.to_string(),
                CType::Long => format!("((long){:#x}UL)", number as u64),
                CType::Wide => {
                    format!("((wide)({:#x}UL, {:#x}UL))", number as u64, (number >> 64) as u64)
                }
                other => format!("(({}){number})", other.name()),
            }),
            Op::Pointer(buffer, declaration) => {
                let key = (buffer.id(), declaration.to_string());
                let known = self.pointers.get(&key).cloned();
                let term =
                    known.unwrap_or_else(|| self.pass(declaration, Arg::Buffer(buffer.clone())));
                self.pointers.insert(key, term.clone());
                term
            }
            Op::Row => Term::plain("row"),
            Op::Variable => unreachable!("a variable is used outside its loop"),
            Op::Apply(template, operands) => self.apply(value.ctype, template, operands),
            Op::Call(function, operands) => self.call(value.ctype, function, operands),
            Op::IsNull(inner) => Term::plain(self.term(inner).null()),
            Op::OrZero(inner) => Term::plain(self.term(inner).value),
            Op::NullIf(inner, condition) => {
                let (inner, condition) = (self.term(inner), self.term(condition));
                let nulls = inner.null.iter().cloned().chain([condition.value]).collect();
                self.unless_null(value.ctype, &inner.value, nulls)
            }
            Op::If(condition, yes, no) => self.choice(value, condition, yes, no),
            Op::Search(search) => self.search(value, search),
            Op::Bisect(bisection) => self.bisect(bisection),
        };
        self.remember(value, term.clone());
        term
    }

    /// `leading` are the parameters between the common ones and the values' own.
    pub fn finish(self, name: &str, leading: &str, steps: &[Step], sink: Sink) -> Result<Kernel> {
        if self.too_large {
            return Err(Error::Unsupported("an expression is too large for one kernel".into()));
        }
        let spilled =
            if self.spilled.is_empty() { "" } else { ",\n        global const long* spilled" };
        let text = format!(
            "{}KERNEL {name}(int begin, int end, volatile global int* status{leading}{}{spilled}) {{\n    \
             int raised = 0;\n{}    report(status, raised);\n}}\n",
            String::from_iter(self.definitions),
            self.parameters,
            self.body
        );
        let recipe = Some(Rc::new(Recipe { steps: steps.to_vec(), sink }));
        let Self { arguments, spilled, .. } = self;
        Ok(Kernel { name: name.into(), text, arguments, spilled, recipe })
    }

    fn remember(&mut self, value: &Value, term: Term) {
        self.terms.insert(value.id(), term);
        self.in_scope.push(value.clone());
    }

    fn bind_variable(&mut self, variable: &Value, cursor: &Term) {
        let null = cursor.null.clone().filter(|_| variable.nullable);
        self.remember(variable, Term { value: cursor.value.clone(), null });
    }

    fn pass(&mut self, declaration: &str, argument: Arg) -> Term {
        let name = format!("a{}", self.arguments.len());
        let _ = write!(self.parameters, ",\n        {declaration} {name}");
        self.arguments.push(argument);
        Term::plain(name)
    }

    fn scalar(&mut self, value: &Value, argument: &Arg) -> Term {
        if let Some((_, term)) = self.passed.get(&value.id()) {
            return term.clone();
        }
        let term = if self.passed.len() < MAX_SCALAR_ARGUMENTS {
            self.pass(value.ctype.name(), argument.clone())
        } else {
            let (bits, conversion) = match *argument {
                Arg::I32(number) => (number.into(), "(int)"),
                Arg::I64(number) => (number, ""),
                Arg::F32(number) => (f64::from(number).to_bits() as i64, "(float)as_double"),
                Arg::F64(number) => (number.to_bits() as i64, "as_double"),
                Arg::Buffer(_) => unreachable!("a buffer is no scalar"),
            };
            self.spilled.push(bits);
            Term::plain(format!("({conversion}(spilled[{}]))", self.spilled.len() - 1))
        };
        self.passed.insert(value.id(), (value.clone(), term.clone()));
        term
    }

    fn declare(&mut self, ctype: CType, initial: &str, null: Option<&str>) -> Term {
        self.names += 1;
        let (value, flag) = (format!("v{}", self.names), format!("n{}", self.names));
        if let Some(null) = null {
            self.line(format_args!("int {flag} = {null};"));
        }
        self.line(format_args!("{} {value} = {initial};", ctype.name()));
        Term { value, null: null.map(|_| flag) }
    }

    fn assign(&mut self, target: &Term, value: &Value) {
        let term = self.term(value);
        self.line(format_args!("{} = {};", target.value, term.value));
        if let Some(flag) = &target.null {
            self.line(format_args!("{flag} = {};", term.null()));
        }
    }

    /// Evaluates `text` only if none of the flags is set.
    fn unless_null(&mut self, ctype: CType, text: &str, mut nulls: Vec<String>) -> Term {
        nulls.dedup();
        let null = nulls.join(" | ");
        match (ctype, nulls.is_empty()) {
            (CType::Void, true) => self.line(format_args!("{text};")),
            (CType::Void, false) => self.line(format_args!("if (!({null})) {text};")),
            (_, true) => return self.declare(ctype, text, None),
            (_, false) => {
                let guarded = format!("{null} ? ({})(0) : {text}", ctype.name());
                return self.declare(ctype, &guarded, Some(&null));
            }
        }
        Term::default()
    }

    fn apply(&mut self, ctype: CType, template: &str, operands: &[Value]) -> Term {
        let mut terms: Vec<Term> = operands.iter().map(|operand| self.term(operand)).collect();
        if template == "$0" {
            return terms.swap_remove(0);
        }
        let text = fill_template(template, |at| &terms[at].value);
        self.unless_null(ctype, &text, terms.into_iter().filter_map(|term| term.null).collect())
    }

    fn call(&mut self, ctype: CType, function: &UserFunction, operands: &[Value]) -> Term {
        self.definitions.insert(function.definition());
        let terms: Vec<Term> = operands.iter().map(|operand| self.term(operand)).collect();
        let arguments = Vec::from_iter(terms.iter().map(|term| term.value.as_str())).join(", ");
        let call = format!("{}({arguments})", function.symbol());
        let text = if ctype == CType::Wide { format!("(wide)({call}, 0UL)") } else { call };
        self.unless_null(ctype, &text, terms.into_iter().filter_map(|term| term.null).collect())
    }

    fn choice(&mut self, value: &Value, condition: &Value, yes: &Value, no: &Value) -> Term {
        let test = self.term(condition).value;
        let is_free =
            |side: &Value| side.cost == Cost::Cheap || self.terms.contains_key(&side.id());
        if is_free(yes) && is_free(no) {
            let (yes, no) = (self.term(yes), self.term(no));
            let null = value.nullable.then(|| format!("{test} ? {} : {}", yes.null(), no.null()));
            let select = format!("{test} ? {} : {}", yes.value, no.value);
            return self.declare(value.ctype, &select, null.as_deref());
        }
        let result = self.declare(value.ctype, "0", value.nullable.then_some("0"));
        self.block(format_args!("if ({test})"), |writer| writer.assign(&result, yes));
        self.block("else", |writer| writer.assign(&result, no));
        result
    }

    fn bisect(&mut self, Bisection { variable, low, high, is_before }: &Bisection) -> Term {
        let [low, high] = [low, high].map(|end| {
            let initial = self.term(end).value;
            self.declare(CType::Int, &initial, None).value
        });
        self.block(format_args!("while ({low} < {high})"), |writer| {
            let middle = writer.declare(CType::Int, &format!("{low} + ({high} - {low}) / 2"), None);
            writer.bind_variable(variable, &middle);
            let (test, middle) = (writer.term(is_before).value, middle.value);
            writer.line(format_args!("if ({test}) {low} = {middle} + 1; else {high} = {middle};"));
        });
        Term::plain(low)
    }

    fn search(&mut self, value: &Value, search: &Search) -> Term {
        let start = self.term(&search.start);
        let cursor = self.declare(CType::Int, &start.value, Some(start.null()));
        let result = self.declare(value.ctype, "0", value.nullable.then_some("1"));
        self.block(format_args!("while (!{})", cursor.null()), |writer| {
            writer.bind_variable(&search.variable, &cursor);
            let found = writer.term(&search.found).value;
            writer.block(format_args!("if ({found})"), |writer| {
                writer.assign(&result, &search.result);
                writer.line("break;");
            });
            writer.assign(&cursor, &search.next);
        });
        result
    }
}

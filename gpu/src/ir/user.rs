//! A function that a user has written in OpenCL C on purpose.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::Type;
use crate::codegen;
use crate::error::{Error, Result};
use crate::range::Range;
use crate::runtime::Device;

/// The type of a parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    /// `bool`.
    Bool,
    /// An integer of 8, 16, 32 or 64 bits.
    Signed(u32),
    /// Likewise.
    Unsigned(u32),
    /// `float`.
    Float32,
    /// `double`.
    Float64,
}

impl Scalar {
    fn name(self) -> String {
        let integer = |bits: u32| ["char", "short", "int", "long"][bits.ilog2() as usize - 3];
        match self {
            Self::Bool => "bool".into(),
            Self::Signed(bits) => integer(bits).into(),
            Self::Unsigned(bits) => format!("u{}", integer(bits)),
            Self::Float32 => "float".into(),
            Self::Float64 => "double".into(),
        }
    }

    /// Its type in a plan.
    pub fn ir_type(self) -> Type {
        match self {
            Self::Float32 => Type::Float32,
            Self::Float64 => Type::Float64,
            _ => Type::Int,
        }
    }

    /// Its values, unless it is a float.
    pub(crate) fn range(self) -> Option<Range> {
        match self {
            Self::Bool => Some(Range::BOOLEAN),
            Self::Signed(bits) => Some(Range::new(-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            Self::Unsigned(bits) => Some(Range::new(0, (1 << bits) - 1)),
            Self::Float32 | Self::Float64 => None,
        }
    }
}

/// It gives null for a null argument, without being called.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UserFunction {
    /// What errors call it. This and its parameters' names are identifiers of C.
    pub name: String,
    /// Their names and types.
    pub parameters: Vec<(String, Scalar)>,
    /// How many more arguments make up the array of doubles that is called `values`.
    pub values: usize,
    /// The type that it returns.
    pub result: Scalar,
    /// Statements, or one expression.
    pub body: String,
}

impl UserFunction {
    /// Its name in a program.
    pub(crate) fn symbol(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        format!("user_{:016x}", hasher.finish())
    }

    /// A program may hold it several times.
    pub(crate) fn definition(&self) -> String {
        let body = &self.body;
        let (symbol, result) = (self.symbol(), self.result.name());
        let values = Vec::from_iter((0..self.values).map(|at| format!("pelton_value_{at}")));
        let own = self.parameters.iter().map(|(name, scalar)| format!("{} {name}", scalar.name()));
        let parameters =
            Vec::from_iter(own.chain(values.iter().map(|name| format!("double {name}"))));
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        let array = match values.join(", ") {
            none if none.is_empty() => none,
            all => format!("const double values[] = {{{all}}};"),
        };
        let (before, after) = if body.contains(';') { ("", "") } else { ("return (", ");") };
        format!(
            "#ifndef HAS_{symbol}\n#define HAS_{symbol}\n\
             FUNCTION {result} {symbol}({parameters}) {{ {array} {before}\n\
             {body}\n{after}}}\n#endif\n"
        )
    }

    /// Compiles it alone, so that an error can only be its own.
    pub fn check(&self, device: &Device) -> Result<()> {
        let count = self.parameters.len() + self.values;
        let arguments = Vec::from_iter((0..count).map(|at| format!("cells[{at}]"))).join(", ");
        let (definition, symbol) = (self.definition(), self.symbol());
        let kernel =
            format!("KERNEL check(global double* cells) {{ *cells = {symbol}({arguments}); }}");
        let source = codegen::program(&[], &(definition + &kernel));
        match device.program(&source) {
            Err(Error::Device(log)) => Err(Error::Source(self.explain(&source, &log))),
            outcome => outcome.map(drop),
        }
    }

    /// The first error of a compiler's log, with the user's line. NVIDIA's logs take no notice of
    /// `#line`, so lines are counted in the whole source.
    fn explain(&self, source: &str, log: &str) -> String {
        let (name, opening) = (&self.name, format!("{}(", self.symbol()));
        let signature = source.lines().take_while(|line| !line.contains(&opening)).count() + 1;
        let first = log.lines().filter(|line| line.contains("error")).find_map(|line| {
            let (number, cause) = line_and_cause(line)?;
            // What is missing at its end is noticed in the line after.
            let last = self.body.trim_end().lines().count();
            let number = number.checked_sub(signature)?.min(last);
            Some((number, self.body.lines().nth(number.checked_sub(1)?)?.trim(), cause))
        });
        match first {
            Some((number, line, cause)) => format!(
                "the OpenCL function '{name}' does not compile: line {number}: {cause}\n    {line}"
            ),
            None => format!("the OpenCL function '{name}' does not compile: {log}"),
        }
    }
}

/// Reads `FILE:LINE:COLUMN: CAUSE`, where the word "error" comes before the file or the cause.
fn line_and_cause(message: &str) -> Option<(usize, &str)> {
    message.match_indices(':').find_map(|(at, _)| {
        let (line, rest) = message[at + 1..].split_once(':')?;
        let cause = rest.split_once(": ")?.1.trim_start_matches("error: ");
        Some((line.parse().ok()?, cause))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_driver_s_log_leads_to_the_user_s_line() {
        let function = UserFunction {
            name: "f".into(),
            parameters: vec![("x".into(), Scalar::Signed(32))],
            values: 0,
            result: Scalar::Signed(32),
            body: "int y = x;\n  return y + z;\n".into(),
        };
        let source = codegen::program(&[], &function.definition());
        let line = source.lines().position(|line| line.contains("y + z")).unwrap() + 1;
        for log in [
            format!("a kernel did not compile (-11): <kernel>:{line}:14: error: no 'z'"),
            format!("a kernel did not compile (-11): error: /a/b.cl:{line}:14: no 'z'"),
        ] {
            assert_eq!(
                function.explain(&source, &log),
                "the OpenCL function 'f' does not compile: line 2: no 'z'\n    return y + z;"
            );
        }
    }
}

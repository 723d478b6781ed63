//! The text of a user's function, and the way from a compiler's log back to that.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::program;
use crate::ir::{Scalar, UserFunction};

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
}

impl UserFunction {
    /// Its name in a program.
    pub(super) fn symbol(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        format!("user_{:016x}", hasher.finish())
    }

    /// A program may hold it several times.
    pub(super) fn definition(&self) -> String {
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

    /// A program with nothing else in it, so that an error can only be its own.
    pub(crate) fn alone(&self) -> String {
        let count = self.parameters.len() + self.values;
        let arguments = Vec::from_iter((0..count).map(|at| format!("cells[{at}]"))).join(", ");
        let (definition, symbol) = (self.definition(), self.symbol());
        let kernel =
            format!("KERNEL check(global double* cells) {{ *cells = {symbol}({arguments}); }}");
        program(&[], &(definition + &kernel))
    }

    /// The first error of a compiler's log, with the user's line. NVIDIA's logs take no notice of
    /// `#line`, so lines are counted in the whole source.
    pub(crate) fn explain(&self, source: &str, log: &str) -> String {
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
        let source = function.alone();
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

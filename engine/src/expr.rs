//! Expressions that are built from Rust values, and so need no care with quotes.

use std::fmt;
use std::ops::{Add, BitAnd, BitOr, Deref, Div, Mul, Neg, Not, Rem, Sub};

use itertools::Itertools;

/// An expression for the steps of a [`DataFrame`](crate::DataFrame). A reference to one can stand
/// wherever those take a piece of SQL, and it means the same in both dialects as that SQL would.
///
/// ```
/// use pelton::{Session, Wait, call, col, lit};
///
/// let numbers = Session::new()?.sql("SELECT value AS n FROM range(10)").wait()?;
/// let totals = numbers
///     .filter(&(col("n").gt(2) & lit("it's").ne("")))?
///     .aggregate(&[&(col("n") % 2).alias("is odd")], &[&call("sum", [col("n")]).alias("total")])?
///     .sort(&[&col("total").desc()])?;
/// assert_eq!(totals.schema().field(0).name(), "is odd");
/// # Ok::<(), pelton::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Expr(String);

/// A column, whatever signs its name has. Only `${name}` in it stands for a variable, as in SQL.
pub fn col(name: &str) -> Expr {
    Expr(format!("`{}`", name.replace('`', "``")))
}

/// A number, a boolean or a text. `None` is null.
pub fn lit(value: impl Into<Expr>) -> Expr {
    value.into()
}

/// A call of any of SQL's scalar, aggregate or window functions.
pub fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let is_word = function.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_');
    let name = if is_word { function.into() } else { col(function).0 };
    Expr(format!("{name}({})", arguments.into_iter().join(", ")))
}

/// The value of the first pair whose condition is true, or else `otherwise`.
pub fn when(cases: impl IntoIterator<Item = (Expr, Expr)>, otherwise: impl Into<Expr>) -> Expr {
    let mut cases = cases.into_iter().map(|(test, value)| format!("WHEN {test} THEN {value}"));
    match cases.join(" ") {
        none if none.is_empty() => otherwise.into(),
        cases => Expr(format!("CASE {cases} ELSE {} END", otherwise.into())),
    }
}

macro_rules! comparisons {
    ($($name:ident $sign:literal),*) => {$(
        #[doc = concat!("SQL's `", $sign, "`.")]
        pub fn $name(self, other: impl Into<Self>) -> Self {
            Self(format!("({self} {} {})", $sign, other.into()))
        }
    )*};
}

impl Expr {
    comparisons!(eq "=", ne "<>", lt "<", le "<=", gt ">", ge ">=", like "LIKE");

    /// Whether it is null.
    pub fn is_null(self) -> Self {
        Self(format!("({self} IS NULL)"))
    }

    /// Whether it equals one of the values.
    pub fn is_in<T: Into<Self>>(self, values: impl IntoIterator<Item = T>) -> Self {
        match values.into_iter().map(Into::<Self>::into).join(", ") {
            none if none.is_empty() => false.into(),
            values => Self(format!("({self} IN ({values}))")),
        }
    }

    /// A cast to a type as SQL writes it, such as `DECIMAL(10, 2)`.
    pub fn cast(self, sql_type: &str) -> Self {
        Self(format!("CAST({self} AS {sql_type})"))
    }

    /// Makes a call a window function, over the rows with the same keys and in an order.
    pub fn over(
        self,
        keys: impl IntoIterator<Item = Self>,
        order: impl IntoIterator<Item = Self>,
    ) -> Self {
        let clause = |word, items: String| {
            if items.is_empty() { items } else { format!("{word} BY {items}") }
        };
        let (keys, order) = (keys.into_iter().join(", "), order.into_iter().join(", "));
        Self(format!("{self} OVER ({} {})", clause("PARTITION", keys), clause("ORDER", order)))
    }

    /// Names it as a column of a result. It cannot become part of another expression then.
    pub fn alias(self, name: &str) -> Self {
        Self(format!("{self} AS {}", col(name)))
    }

    /// Makes it a key by which rows are sorted with the largest first.
    pub fn desc(self) -> Self {
        Self(format!("{self} DESC"))
    }
}

macro_rules! operators {
    ($($operator:ident $name:ident $sign:literal),*) => {$(
        impl<T: Into<Self>> $operator<T> for Expr {
            type Output = Self;

            fn $name(self, other: T) -> Self {
                Self(format!("({self} {} {})", $sign, other.into()))
            }
        }
    )*};
}

operators!(Add add "+", Sub sub "-", Mul mul "*", Div div "/", Rem rem "%", BitAnd bitand "AND", BitOr bitor "OR");

impl Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        Self(format!("(- {self})"))
    }
}

impl Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Self(format!("(NOT {self})"))
    }
}

impl From<bool> for Expr {
    fn from(value: bool) -> Self {
        Self(value.to_string())
    }
}

impl From<i32> for Expr {
    fn from(value: i32) -> Self {
        Self(format!("({value})"))
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Self(format!("({value})")).cast("BIGINT")
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self(format!("'{value:?}'")).cast("DOUBLE")
    }
}

/// Between marks such as `$a$`, no sign has a meaning in either dialect.
impl From<&str> for Expr {
    fn from(text: &str) -> Self {
        let mut mark = String::from("$a");
        while text.contains(&mark) {
            mark.push('a');
        }
        Self(format!("{mark}${text}{mark}$"))
    }
}

impl<T: Into<Self>> From<Option<T>> for Expr {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self("NULL".into()), Into::into)
    }
}

impl Deref for Expr {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

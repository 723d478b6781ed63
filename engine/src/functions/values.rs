//! The Rust types that a SQL function can take and give.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array,
    StringViewArray,
};
use arrow::datatypes::DataType;
use pelton_base::{Error, Result};

trait Sealed {}

impl<T> Sealed for Option<T> {}

impl<T, E> Sealed for Result<T, E> {}

/// `bool`, `i32`, `i64`, `f32`, `f64`, `String`, or an `Option` of one, which takes nulls too.
#[expect(private_bounds, reason = "only Pelton implements it")]
pub trait SqlValue: Sealed + Sized + 'static {
    #[doc(hidden)]
    const TYPE: DataType;

    /// `None` for a null that it cannot hold.
    #[doc(hidden)]
    fn read(column: &ArrayRef) -> impl Iterator<Item = Option<Self>>;

    #[doc(hidden)]
    fn write(values: impl Iterator<Item = Option<Self>>) -> ArrayRef;
}

macro_rules! values {
    ($($type:ty: $name:ident $array:ty, $view:ident;)*) => {$(
        impl Sealed for $type {}

        impl SqlValue for $type {
            const TYPE: DataType = DataType::$name;

            fn read(column: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
                let column: &$array = column.$view();
                column.iter().map(|value| value.map(Self::from))
            }

            fn write(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
                Arc::new(values.collect::<$array>())
            }
        }
    )*};
}
values! {
    bool: Boolean BooleanArray, as_boolean;
    i32: Int32 Int32Array, as_primitive;
    i64: Int64 Int64Array, as_primitive;
    f32: Float32 Float32Array, as_primitive;
    f64: Float64 Float64Array, as_primitive;
    String: Utf8View StringViewArray, as_string_view;
}

impl<T: SqlValue> SqlValue for Option<T> {
    const TYPE: DataType = T::TYPE;

    fn read(column: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
        T::read(column).map(Some)
    }

    fn write(values: impl Iterator<Item = Option<Self>>) -> ArrayRef {
        T::write(values.map(Option::flatten))
    }
}

/// What a function takes: one [`SqlValue`], or a tuple of up to eight.
#[expect(private_bounds, reason = "only Pelton implements it")]
pub trait Arguments: Sealed + Sized + 'static {
    #[doc(hidden)]
    fn types() -> Vec<DataType>;

    #[doc(hidden)]
    fn rows(columns: &[ArrayRef]) -> impl Iterator<Item = Option<Self>>;
}

impl<T: SqlValue> Arguments for T {
    fn types() -> Vec<DataType> {
        vec![T::TYPE]
    }

    fn rows(columns: &[ArrayRef]) -> impl Iterator<Item = Option<Self>> {
        T::read(&columns[0])
    }
}

macro_rules! tuple {
    ($($part:ident $at:tt)*) => {
        impl<$($part),*> Sealed for ($($part,)*) {}

        impl<$($part: SqlValue),*> Arguments for ($($part,)*) {
            fn types() -> Vec<DataType> {
                vec![$($part::TYPE),*]
            }

            fn rows(columns: &[ArrayRef]) -> impl Iterator<Item = Option<Self>> {
                let mut columns = ($($part::read(&columns[$at]),)*);
                std::iter::from_fn(move || {
                    let row = ($(columns.$at.next()?,)*);
                    let whole = || Some(($(row.$at?,)*));
                    Some(whole())
                })
            }
        }
    };
}
tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
tuple!(A 0 B 1 C 2 D 3 E 4);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);

/// What a function gives: a [`SqlValue`], or a `Result` of one, whose error fails the query.
#[expect(private_bounds, reason = "only Pelton implements it")]
pub trait Outcome: Sealed {
    #[doc(hidden)]
    type Value: SqlValue;

    #[doc(hidden)]
    fn value(self) -> Result<Self::Value>;
}

impl<T: SqlValue> Outcome for T {
    type Value = T;

    fn value(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: SqlValue, E: Display> Outcome for Result<T, E> {
    type Value = T;

    fn value(self) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("{cause:#}")))
    }
}

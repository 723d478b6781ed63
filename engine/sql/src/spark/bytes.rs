//! Between text and bytes, and the functions of text that also take bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int32Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type, TimeUnit};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::plain::{by_rows, unless_lenient};
use super::text::{as_lists, item_type};
use crate::intrinsic::Intrinsic;

/// Results past this are refused, as those of the other functions of text are.
const LONGEST: i64 = 1 << 30;

pub(super) static ENCODE: Intrinsic = Intrinsic::new("spark_encode", |all, _| {
    by_rows::<BinaryArray, _>(all, |row| Some(encode(row.text(0)?, &row.text(1)?.to_uppercase())))
});

pub(super) static DECODE: Intrinsic = Intrinsic::new("spark_decode", |all, _| {
    by_rows::<StringArray, _>(all, |row| Some(decode(row.bytes(0)?, &row.text(1)?.to_uppercase())))
});

/// Takes text, a format, and whether a failure is a null.
pub(super) static TO_BINARY: Intrinsic = Intrinsic::new("spark_to_binary", |all, _| {
    by_rows::<BinaryArray, _>(all, |row| {
        unless_lenient(to_binary(row.text(0)?, row.text(1)?), row.flag(2)?)
    })
})
.making_nulls();

/// Takes bytes, a length, a filling, and whether that goes first.
pub(super) static PAD: Intrinsic = Intrinsic::new("spark_pad_bytes", |all, _| {
    by_rows::<BinaryArray, _>(all, |row| {
        let (value, length, filling) = (row.bytes(0)?, row.long(1)?, row.bytes(2)?);
        if length > LONGEST {
            return Some(exec_err!("a value cannot be padded to {length} bytes"));
        }
        let kept = &value[..value.len().min(length.max(0) as usize)];
        let filling = Vec::from_iter(
            filling.iter().cycle().take(length.max(0) as usize - kept.len()).copied(),
        );
        Some(Ok(if row.flag(3)? { [&filling, kept].concat() } else { [kept, &filling].concat() }))
    })
});

/// Takes bytes, a part, and where that must be.
pub(super) static FIND: Intrinsic = Intrinsic::new("spark_find_bytes", |all, _| {
    by_rows::<BooleanArray, _>(all, |row| {
        let (value, part) = (row.bytes(0)?, row.bytes(1)?);
        Some(Ok(match row.text(2)? {
            "startswith" => value.starts_with(part),
            "endswith" => value.ends_with(part),
            _ => part.is_empty() || value.windows(part.len()).any(|own| own == part),
        }))
    })
});

/// Spark's `hash`, which is MurmurHash3 but for the bytes after the last whole word.
pub(super) static HASH: Intrinsic = Intrinsic::new("spark_hash", |all, _| {
    const SEED: u32 = 42;
    let mut hashes = vec![SEED; all[0].len()];
    for column in all {
        let hash = hasher(column)?;
        hashes.iter_mut().enumerate().for_each(|(row, own)| *own = hash(row, *own));
    }
    Ok(Arc::new(Int32Array::from_iter_values(hashes.into_iter().map(u32::cast_signed))))
})
.taking_nulls();

fn unknown_charset<T>(name: &str) -> Result<T> {
    exec_err!(
        "'{name}' is no charset. Use US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE, UTF-16LE or UTF-32"
    )
}

fn encode(text: &str, charset: &str) -> Result<Vec<u8>> {
    let units = || text.encode_utf16();
    let bytes = match charset {
        "UTF-8" => Some(text.into()),
        "US-ASCII" => text.is_ascii().then(|| text.into()),
        "ISO-8859-1" => text.chars().map(|own| u8::try_from(own).ok()).collect(),
        "UTF-16" => Some(
            (!text.is_empty())
                .then_some(0xFEFF)
                .into_iter()
                .chain(units())
                .flat_map(u16::to_be_bytes)
                .collect(),
        ),
        "UTF-16BE" => Some(units().flat_map(u16::to_be_bytes).collect()),
        "UTF-16LE" => Some(units().flat_map(u16::to_le_bytes).collect()),
        "UTF-32" => Some(text.chars().flat_map(|own| u32::from(own).to_be_bytes()).collect()),
        other => return unknown_charset(other),
    };
    bytes.ok_or_else(|| exec_datafusion_err!("{charset} cannot hold '{text}'"))
}

fn decode(bytes: &[u8], charset: &str) -> Result<String> {
    let with = |own: &'static encoding_rs::Encoding, bytes| {
        own.decode_without_bom_handling_and_without_replacement(bytes).map(String::from)
    };
    let text = match (charset, bytes) {
        ("UTF-8", _) => with(UTF_8, bytes),
        ("US-ASCII", _) => with(UTF_8, bytes).filter(|own| own.is_ascii()),
        ("ISO-8859-1", _) => Some(encoding_rs::mem::decode_latin1(bytes).into()),
        ("UTF-16", [0xFF, 0xFE, rest @ ..]) | ("UTF-16LE", rest) => with(UTF_16LE, rest),
        ("UTF-16", [0xFE, 0xFF, rest @ ..]) | ("UTF-16" | "UTF-16BE", rest) => with(UTF_16BE, rest),
        ("UTF-32", _) => bytes
            .chunks(4)
            .map(|own| char::from_u32(u32::from_be_bytes(own.try_into().ok()?)))
            .collect(),
        (other, _) => return unknown_charset(other),
    };
    text.ok_or_else(|| exec_datafusion_err!("the bytes are no text in {charset}"))
}

fn to_binary(text: &str, format: &str) -> Result<Vec<u8>> {
    let bytes = match format.to_lowercase().as_str() {
        "utf-8" | "utf8" => Some(text.into()),
        "hex" => hex::decode(format!("{}{text}", "0".repeat(text.len() % 2))).ok(),
        "base64" => {
            let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
            let engine = GeneralPurpose::new(
                &base64::alphabet::STANDARD,
                config.with_decode_padding_mode(DecodePaddingMode::Indifferent),
            );
            engine.decode(text.replace(char::is_whitespace, "")).ok()
        }
        _ => return exec_err!("to_binary takes hex, utf-8 or base64, and not '{format}'"),
    };
    bytes.ok_or_else(|| exec_datafusion_err!("'{text}' is not {format}"))
}

fn murmur(bytes: &[u8], seed: u32) -> u32 {
    let (words, rest) = bytes.as_chunks::<4>();
    let words = words
        .iter()
        .map(|own| u32::from_le_bytes(*own))
        .chain(rest.iter().map(|own| *own as i8 as u32));
    let mix = |hash: u32, word: u32| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    };
    let hash = words.fold(seed, mix) ^ bytes.len() as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}

/// Gives the hash of a row's value from the hash so far.
type Hasher = Box<dyn Fn(usize, u32) -> u32>;

fn hasher(column: &ArrayRef) -> Result<Hasher> {
    use DataType::{
        Boolean, Date32, Decimal128, Float32, Float64, Int8, Int16, Int32, Int64, Timestamp,
    };
    let hash: Hasher = match column.data_type() {
        DataType::Null => return Ok(Box::new(|_, seed| seed)),
        DataType::Dictionary(_, values) => return hasher(&cast(column, values)?),
        Timestamp(unit, zone) if *unit != TimeUnit::Microsecond => {
            return hasher(&cast(column, &Timestamp(TimeUnit::Microsecond, zone.clone()))?);
        }
        kind @ (Boolean | Int8 | Int16 | Int32 | Date32 | Int64 | Timestamp(..)) => {
            let width = if matches!(kind, Int64 | Timestamp(..)) { 8 } else { 4 };
            let values = cast(column, &Int64)?.as_primitive::<Int64Type>().clone();
            Box::new(move |row, seed| murmur(&values.value(row).to_le_bytes()[..width], seed))
        }
        Float32 => {
            let values = column
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|own| if own.is_nan() { f32::NAN } else { own + 0.0 });
            Box::new(move |row, seed| murmur(&values.value(row).to_le_bytes(), seed))
        }
        Float64 => {
            let values = column
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|own| if own.is_nan() { f64::NAN } else { own + 0.0 });
            Box::new(move |row, seed| murmur(&values.value(row).to_le_bytes(), seed))
        }
        &Decimal128(digits, _) => {
            let values = column.as_primitive::<Decimal128Type>().clone();
            Box::new(move |row, seed| match values.value(row) {
                own if digits <= 18 => murmur(&(own as i64).to_le_bytes(), seed),
                own => murmur(
                    &own.to_be_bytes()[((own ^ (own >> 127)).leading_zeros() as usize - 1) / 8..],
                    seed,
                ),
            })
        }
        kind if kind.is_string() || kind.is_binary() => {
            let values = cast(column, &DataType::BinaryView)?.as_binary_view().clone();
            Box::new(move |row, seed| murmur(values.value(row), seed))
        }
        DataType::Struct(_) => {
            let fields =
                column.as_struct().columns().iter().map(hasher).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, seed| fields.iter().fold(seed, |hash, field| field(row, hash)))
        }
        kind if item_type(kind).is_some() => {
            let (_, offsets, items, _) = as_lists(column)?.into_parts();
            let item = hasher(&items)?;
            Box::new(move |row, seed| {
                (offsets[row]..offsets[row + 1]).fold(seed, |hash, at| item(at as usize, hash))
            })
        }
        other => return exec_err!("hash does not take {other}"),
    };
    let column = Arc::clone(column);
    Ok(Box::new(move |row, seed| if column.is_valid(row) { hash(row, seed) } else { seed }))
}

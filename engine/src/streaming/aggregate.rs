//! `-reducer aggregate`. A key such as `LongValueSum:word` says what to do with its values.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytes::Bytes;
use pelton_base::{Error, Result};

use super::fields::write_pair;
use super::records::Record;
use crate::steps::{Items, OrStop};

enum Total {
    LongSum(i64),
    LongMax(i64),
    LongMin(i64),
    DoubleSum(f64),
    StringMax(Option<Vec<u8>>),
    StringMin(Option<Vec<u8>>),
    UniqueCount(BTreeMap<Vec<u8>, i64>),
    Histogram(BTreeMap<Vec<u8>, i64>),
}

struct Group {
    key: Vec<u8>,
    /// Where its name starts in the key.
    name: usize,
    total: Total,
}

fn number<N: FromStr>(text: &[u8]) -> Option<N> {
    std::str::from_utf8(text).ok()?.trim().parse().ok()
}

impl Group {
    fn new(key: &[u8]) -> Result<Self> {
        let kind = key.split(|&byte| byte == b':').next().filter(|kind| kind.len() < key.len());
        let total = match kind.unwrap_or_default() {
            b"LongValueSum" => Total::LongSum(0),
            b"LongValueMax" => Total::LongMax(i64::MIN),
            b"LongValueMin" => Total::LongMin(i64::MAX),
            b"DoubleValueSum" => Total::DoubleSum(0.0),
            b"StringValueMax" => Total::StringMax(None),
            b"StringValueMin" => Total::StringMin(None),
            b"UniqValueCount" => Total::UniqueCount(BTreeMap::new()),
            b"ValueHistogram" => Total::Histogram(BTreeMap::new()),
            _ => {
                return Err(Error::input(format!(
                    "-reducer aggregate takes keys such as 'LongValueSum:name', not '{}'",
                    String::from_utf8_lossy(key)
                )));
            }
        };
        Ok(Self { key: key.into(), name: kind.map_or(0, |kind| kind.len() + 1), total })
    }

    /// `None` if the value is no number, or the sum overflows.
    fn add(&mut self, value: &[u8], most_unique: usize) -> Option<()> {
        match &mut self.total {
            Total::LongSum(sum) => *sum = sum.checked_add(number(value)?)?,
            Total::LongMax(max) => *max = number::<i64>(value)?.max(*max),
            Total::LongMin(min) => *min = number::<i64>(value)?.min(*min),
            Total::DoubleSum(sum) => *sum += number::<f64>(value)?,
            Total::StringMax(max) if max.as_deref().is_none_or(|max| value > max) => {
                *max = Some(value.into())
            }
            Total::StringMin(min) if min.as_deref().is_none_or(|min| value < min) => {
                *min = Some(value.into())
            }
            // Hadoop stops one past its limit.
            Total::UniqueCount(seen) if seen.len() <= most_unique => {
                _ = seen.insert(value.into(), 1)
            }
            Total::Histogram(counts) => {
                let (value, more) = match memchr::memrchr(b'\t', value) {
                    Some(tab) => (&value[..tab], number(&value[tab + 1..])?),
                    None => (value, 1),
                };
                let count = counts.entry(value.into()).or_default();
                *count = count.checked_add(more)?;
            }
            _ => {}
        }
        Some(())
    }

    fn write(self, text: &mut Vec<u8>, separator: &[u8]) {
        let report = match self.total {
            Total::LongSum(n) | Total::LongMax(n) | Total::LongMin(n) => n.to_string().into(),
            Total::DoubleSum(sum) => as_java(sum).into(),
            Total::StringMax(value) | Total::StringMin(value) => value.unwrap_or_default(),
            Total::UniqueCount(seen) => seen.len().to_string().into(),
            Total::Histogram(counts) => histogram(counts.into_values().collect()).into(),
        };
        write_pair(text, &self.key[self.name..], separator, &report);
    }
}

/// How many values there are, and the least, median, greatest and mean count, and their deviation.
fn histogram(mut counts: Vec<i64>) -> String {
    counts.sort_unstable();
    let (size, floats) = (counts.len(), counts.iter().map(|&count| count as f64));
    let mean = floats.clone().sum::<f64>() / size as f64;
    let variance = floats.map(|count| (count - mean).powi(2)).sum::<f64>() / size as f64;
    let [least, median, most] = [0, size / 2, size - 1].map(|at| counts[at]);
    format!("{size}\t{least}\t{median}\t{most}\t{}\t{}", as_java(mean), as_java(variance.sqrt()))
}

fn as_java(value: f64) -> String {
    if value.is_infinite() {
        return value.to_string().replace("inf", "Infinity");
    } else if value == 0.0 || value.is_nan() || (1e-3..1e7).contains(&value.abs()) {
        return format!("{value:?}");
    }
    let text = format!("{value:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

/// From sorted records to the job's output.
pub(super) fn aggregate(
    blocks: Items<Bytes>,
    separator: Vec<u8>,
    most_unique: usize,
) -> Items<Bytes> {
    let mut current: Option<Group> = None;
    Box::new(blocks.map(Some).chain([None]).map(move |block| {
        let mut text = Vec::new();
        for Record { key, value, .. } in Record::all(block.as_deref().unwrap_or_default()) {
            if let Some(ended) = current.take_if(|group| group.key != key) {
                ended.write(&mut text, &separator);
            }
            let group = current.get_or_insert_with(|| Group::new(key).or_stop());
            let [key, shown] = [key, value].map(|bytes| move || String::from_utf8_lossy(bytes));
            let refusal = || {
                Error::input(format!("-reducer aggregate cannot add '{}' to '{}'", shown(), key()))
            };
            group.add(value, most_unique).ok_or_else(refusal).or_stop();
        }
        if let Some(last) = current.take_if(|_| block.is_none()) {
            last.write(&mut text, &separator);
        }
        text.into()
    }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubles_are_spelled_as_in_java() {
        let spelled = [3.0, 0.001, 0.0001, 1e7, -1.25e10, f64::NEG_INFINITY].map(super::as_java);
        assert_eq!(spelled, ["3.0", "0.001", "1.0E-4", "1.0E7", "-1.25E10", "-Infinity"]);
    }
}

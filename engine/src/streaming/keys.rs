//! Which reducer gets a key, and in which order. Both are as in Hadoop, down to its hashes.

use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::fields::find;
use super::settings::{COMPARATOR, PARTITIONER, Settings};

/// One `-k`. Fields and bytes count from 1, and an end of 0 is the last.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Span {
    start: (usize, usize),
    end: (usize, usize),
    is_numeric: bool,
    is_reversed: bool,
}

const WHOLE: Span = Span { start: (1, 1), end: (0, 0), is_numeric: false, is_reversed: false };

/// Options such as `-k1,1 -k2,2nr`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spans {
    separator: Vec<u8>,
    spans: Vec<Span>,
}

impl Span {
    fn parse(text: &str) -> Option<Self> {
        let position = |text: &str, byte: usize| {
            let text = text.trim_end_matches(['n', 'r']);
            let (field, byte) = match text.split_once('.') {
                Some((field, byte)) => (field, byte.parse().ok()?),
                None => (text, byte),
            };
            Some((field.parse().ok()?, byte))
        };
        let (start, end) = text.split_once(',').unwrap_or((text, "0"));
        let (start, end) =
            (position(start, 1).filter(|&(f, b)| f > 0 && b > 0)?, position(end, 0)?);
        Some(Self { start, end, is_numeric: text.contains('n'), is_reversed: text.contains('r') })
    }

    /// `None` if the key ends before it starts.
    fn of<'a>(&self, key: &'a [u8], separator: &[u8]) -> Option<&'a [u8]> {
        let field_start = |field: usize| {
            (1..field)
                .try_fold(0, |at, _| Some(at + find(&key[at..], separator)? + separator.len()))
        };
        let start = field_start(self.start.0)?.saturating_add(self.start.1 - 1);
        let end = match (field_start(self.end.0).filter(|_| self.end.0 > 0), self.end.1) {
            (None, _) => key.len(),
            (Some(at), 0) => find(&key[at..], separator).map_or(key.len(), |length| at + length),
            (Some(at), byte) => key.len().min(at.saturating_add(byte)),
        };
        (start < key.len()).then(|| &key[start..end.max(start)])
    }
}

impl Spans {
    fn new(options: &str, settings: &Settings) -> Result<Self> {
        let refusal =
            || Error::setting(format!("write the key options '{options}' as in -k1,1 -k2,2nr"));
        let (mut spans, mut whole, mut words) = (Vec::new(), WHOLE, options.split_whitespace());
        while let Some(word) = words.next() {
            match word.strip_prefix("-k") {
                Some("") => spans.push(words.next().and_then(Span::parse).ok_or_else(refusal)?),
                Some(span) => spans.push(Span::parse(span).ok_or_else(refusal)?),
                None if matches!(word, "-n" | "-r" | "-nr" | "-rn") => {
                    whole.is_numeric |= word.contains('n');
                    whole.is_reversed |= word.contains('r');
                }
                None => return Err(refusal()),
            }
        }
        for span in spans.iter_mut().filter(|span| !span.is_numeric && !span.is_reversed) {
            (span.is_numeric, span.is_reversed) = (whole.is_numeric, whole.is_reversed);
        }
        spans.extend((spans.is_empty() && !options.is_empty()).then_some(whole));
        match settings.separator("mapreduce.map.output.key.field.separator") {
            separator if separator.is_empty() => {
                Err(Error::setting("the keys' separator is empty"))
            }
            separator => Ok(Self { separator, spans }),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Partitioner {
    Hash,
    KeyFields(Spans),
}

fn java_hash(start: i32, units: impl Iterator<Item = i32>) -> i32 {
    units.fold(start, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit))
}

impl Partitioner {
    pub fn new(settings: &Settings) -> Result<Self> {
        if settings.class(PARTITIONER) != Some("KeyFieldBasedPartitioner") {
            return Ok(Self::Hash);
        }
        let options = match settings.number::<usize>("num.key.fields.for.partition")? {
            Some(0) => String::new(),
            Some(count) => format!("-k1,{count}"),
            None => settings.get("mapreduce.partition.keypartitioner.options").unwrap_or("").into(),
        };
        Spans::new(&options, settings).map(Self::KeyFields)
    }

    #[inline]
    pub fn of(&self, key: &[u8], reducers: usize) -> usize {
        let of_bytes =
            |start, bytes: &[u8]| java_hash(start, bytes.iter().map(|&byte| (byte as i8).into()));
        let hash = match self {
            _ if reducers == 1 => return 0,
            Self::Hash => of_bytes(1, key),
            Self::KeyFields(Spans { spans, .. }) if spans.is_empty() => {
                java_hash(0, String::from_utf8_lossy(key).encode_utf16().map(Into::into))
            }
            Self::KeyFields(Spans { separator, spans }) => {
                spans.iter().filter_map(|span| span.of(key, separator)).fold(0, of_bytes)
            }
        };
        (hash & i32::MAX) as usize % reducers
    }
}

/// With no spans, it is that of the keys' bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order(Spans);

impl Order {
    pub fn new(settings: &Settings) -> Result<Self> {
        let options = settings.get("mapreduce.partition.keycomparator.options");
        let options =
            options.filter(|_| settings.class(COMPARATOR) == Some("KeyFieldBasedComparator"));
        Spans::new(options.unwrap_or(""), settings).map(Self)
    }

    /// Appends bytes that compare as the key does, or none if its own do.
    #[inline]
    pub fn write_rank(&self, key: &[u8], rank: &mut Vec<u8>) {
        for span in &self.0.spans {
            let start = rank.len();
            match span.of(key, &self.0.separator) {
                None => rank.push(0),
                Some(text) if span.is_numeric => write_number(text, rank),
                Some(text) => {
                    rank.push(1);
                    for &byte in text {
                        rank.push(byte);
                        rank.extend((byte == 0).then_some(u8::MAX));
                    }
                    rank.extend([0, 0]);
                }
            }
            if span.is_reversed {
                invert(&mut rank[start..]);
            }
        }
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// The number at the start of a text, of any length. A text that has none is zero.
fn write_number(text: &[u8], rank: &mut Vec<u8>) {
    fn digits(text: &[u8]) -> (&[u8], &[u8]) {
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
    }
    let unsigned = text.strip_prefix(b"-");
    let (whole, rest) = digits(unsigned.unwrap_or(text));
    let (fraction, _) = digits(rest.strip_prefix(b".").unwrap_or_default());
    let whole = &whole[whole.iter().take_while(|&&digit| digit == b'0').count()..];
    let fraction =
        &fraction[..fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |at| at + 1)];
    let is_negative = unsigned.is_some() && !(whole.is_empty() && fraction.is_empty());
    rank.push(if is_negative { 1 } else { 2 });
    let start = rank.len();
    rank.extend((whole.len() as u32).to_be_bytes().iter().chain(whole).chain(fraction).chain(&[0]));
    if is_negative {
        invert(&mut rank[start..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(options: &str) -> Spans {
        Spans::new(options, &Settings::new(&[]).unwrap()).unwrap()
    }

    fn sorted<'a>(options: &str, keys: &[&'a str]) -> Vec<&'a str> {
        let (order, mut keys) = (Order(spans(options)), Vec::from_iter(keys.iter().rev().copied()));
        keys.sort_by_cached_key(|key| {
            let mut rank = Vec::new();
            order.write_rank(key.as_bytes(), &mut rank);
            rank
        });
        keys
    }

    #[test]
    fn keys_sort_by_their_fields() {
        let cases: [(&str, &[&str]); 4] = [
            (
                "-n",
                &["-100", "-9.5", "-9.25", "-9", "-.1", "x", ".05", "0.5", "007", "10", "10.01"],
            ),
            ("-k1,1 -k2,2nr", &["a\t10", "a\t9", "a\t-1", "a", "a\0\t99", "ab\t100"]),
            ("-r -k 2", &["x\tb", "z\ta\tb", "y\ta", "w"]),
            ("-k1.2,1.3n", &["z019", "a029", "b10"]),
        ];
        for (options, keys) in cases {
            assert_eq!(sorted(options, keys), keys, "{options}");
        }
    }

    #[test]
    fn hashes_are_those_of_java() {
        let all = i32::MAX as usize + 1;
        assert_eq!(Partitioner::KeyFields(spans("")).of(b"hello", all), 99_162_322);
        assert_eq!(Partitioner::KeyFields(spans("-k2,2")).of(b"x\thello\ty", all), 99_162_322);
        assert_eq!(Partitioner::Hash.of(b"hello", all), 99_162_322 + 31_usize.pow(5));
        assert_eq!(Partitioner::Hash.of(&[b'a', 0xff], all), (31 + 97) * 31 - 1);
    }
}

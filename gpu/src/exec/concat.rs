//! Joins batches end to end, whatever their encodings.

use super::Runner;
use super::strings::{merged, translation};
use crate::column::{Batch, Column, Encoding};
use crate::dictionary::MAX_DICTIONARY_ENTRIES;
use crate::error::Result;
use crate::runtime::{Arg, Buffer};

/// How the stored values of one part become those of the whole.
#[derive(Default)]
struct Recoding {
    /// Looked up first, if present.
    map: Option<Buffer>,
    /// Added after that.
    shift: i64,
}

/// What a stored value is counted from.
fn base(encoding: &Encoding) -> i64 {
    match encoding {
        Encoding::Int(range) => range.base() as i64,
        _ => 0,
    }
}

impl Runner<'_> {
    /// There is at least one batch. Their columns are freed one by one.
    pub fn concat(&self, mut batches: Vec<Batch>) -> Result<Batch> {
        if batches.len() == 1 {
            return Ok(batches.remove(0));
        }
        let mut columns = Vec::new();
        for _ in 0..batches[0].columns.len() {
            let parts: Vec<_> = batches.iter_mut().map(|b| (b.columns.remove(0), b.rows)).collect();
            columns.push(self.concat_column(&parts)?);
        }
        Ok(Batch { rows: batches.iter().map(|batch| batch.rows).sum(), columns })
    }

    fn concat_column(&self, parts: &[(Column, usize)]) -> Result<Column> {
        let encodings: Vec<&Encoding> = parts.iter().map(|(part, _)| &part.encoding).collect();
        let (encoding, recodings) = self.common_encoding(&encodings)?;
        let (width, rows) = (encoding.width(), parts.iter().map(|(_, rows)| rows).sum());
        let values = self.alloc(rows * width)?;
        let nullable = parts.iter().any(|(part, _)| part.nulls.is_some());
        let nulls = nullable.then(|| self.zeros(rows)).transpose()?;
        let mut start = 0;
        for ((part, rows), Recoding { map, shift }) in parts.iter().zip(recodings) {
            if map.is_none() && shift == 0 && part.encoding.width() == width {
                self.target.copy(&part.values, &values, start * width, rows * width)?;
            } else {
                let or_unused = |buffer: &Option<Buffer>| {
                    Arg::Buffer(buffer.as_ref().unwrap_or(&part.values).clone())
                };
                let arguments = [
                    Arg::Buffer(part.values.clone()),
                    Arg::I32(part.encoding.width() as i32),
                    or_unused(&part.nulls),
                    Arg::I32(part.nulls.is_some().into()),
                    or_unused(&map),
                    Arg::I32(map.is_some().into()),
                    Arg::I64(shift),
                    Arg::Buffer(values.clone()),
                    Arg::I32(width as i32),
                    Arg::I32(start as i32),
                ];
                self.launch_library("recode", *rows, &arguments, self.groups_for(*rows))?;
            }
            if let (Some(from), Some(to)) = (&part.nulls, &nulls) {
                self.target.copy(from, to, start, *rows)?;
            }
            start += rows;
        }
        Ok(Column { encoding, values, nulls })
    }

    fn common_encoding(&self, encodings: &[&Encoding]) -> Result<(Encoding, Vec<Recoding>)> {
        let (mut ranges, mut dictionaries) = (Vec::new(), Vec::new());
        for encoding in encodings {
            match encoding {
                Encoding::Int(range) => ranges.push(*range),
                Encoding::Coded(dictionary) => dictionaries.push(dictionary),
                Encoding::Text(_) => {}
                float => {
                    return Ok((
                        (*float).clone(),
                        encodings.iter().map(|_| Recoding::default()).collect(),
                    ));
                }
            }
        }
        if let Some(range) = ranges.into_iter().reduce(|all, range| all.union(range)) {
            let whole = Encoding::Int(range);
            let shifts = encodings.iter().map(|part| base(part).wrapping_sub(base(&whole)));
            let recodings = shifts.map(|shift| Recoding { map: None, shift }).collect();
            return Ok((whole, recodings));
        }
        let all = (dictionaries.len() == encodings.len()).then(|| merged(&dictionaries));
        if let Some(all) = all.filter(|all| all.entries().len() <= MAX_DICTIONARY_ENTRIES) {
            let recodings = dictionaries.iter().map(|&part| {
                let map = (*part != all).then(|| self.upload(&translation(part, &all)));
                Ok(Recoding { map: map.transpose()?, shift: 0 })
            });
            let recodings = recodings.collect::<Result<_>>()?;
            return Ok((Encoding::Coded(all), recodings));
        }
        let (mut heaps, mut maps) = (Vec::new(), Vec::new());
        for &encoding in encodings {
            let (heap, map) = match encoding {
                Encoding::Coded(dictionary) => {
                    let column = self.dictionary_column(dictionary)?;
                    (column.encoding, Some(column.values))
                }
                text => (text.clone(), None),
            };
            heaps.push(heap);
            maps.push(map);
        }
        let (heap, shifts) = self.join_heaps(heaps.iter())?;
        let recodings = maps.into_iter().zip(shifts).map(|(map, shift)| Recoding { map, shift });
        Ok((Encoding::Text(heap), recodings.collect()))
    }
}

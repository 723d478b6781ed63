//! Moving strings between dictionaries and heaps.

use std::sync::Arc;

use super::Runner;
use crate::codegen::value::{Cost, Value};
use crate::column::{Batch, Column, Encoding, TEXT_LENGTH_BITS, text_reference};
use crate::dictionary::Dictionary;
use crate::error::{Error, Result};
use crate::runtime::{Arg, Buffer, GROUP_SIZE};

pub(super) fn long_string() -> Error {
    Error::Unsupported("a string is 16 MiB or longer".into())
}

/// A string as the only entry of a dictionary.
pub(super) fn text_literal(text: &str) -> Value {
    Value::constant(0).assume(Encoding::Coded(Arc::new(Dictionary::new([text]))))
}

/// The one string that a value can be, if there is only one and the value need not be evaluated.
pub(super) fn only_text(value: &Value) -> Option<&str> {
    match &value.encoding {
        Encoding::Coded(dictionary)
            if dictionary.entries().len() == 1 && value.cost != Cost::Effect =>
        {
            Some(&dictionary.entries()[0])
        }
        _ => None,
    }
}

/// A dictionary of the strings of all of these.
pub(super) fn merged(dictionaries: &[&Arc<Dictionary>]) -> Arc<Dictionary> {
    let largest = dictionaries.iter().max_by_key(|own| own.entries().len());
    let covers = |all: &&&Arc<Dictionary>| {
        let has = |entry: &str| all.find(entry).is_ok();
        dictionaries.iter().all(|own| own == *all || own.entries().iter().all(|entry| has(entry)))
    };
    if let Some(all) = largest.filter(covers) {
        return Arc::clone(all);
    }
    Arc::new(Dictionary::new(dictionaries.iter().flat_map(|d| d.entries()).cloned()))
}

/// The code in `to` of each entry of `from`.
pub(super) fn translation(from: &Dictionary, to: &Dictionary) -> Vec<i64> {
    from.entries().iter().map(|entry| to.find(entry).unwrap_or_default() as i64).collect()
}

impl Runner<'_> {
    /// Uploads strings as a heap, and gives their references.
    pub fn upload_texts(&self, texts: &[Box<str>]) -> Result<(Buffer, Vec<u64>)> {
        let mut heap = Vec::new();
        let mut references = Vec::with_capacity(texts.len());
        for text in texts {
            if text.len() >> TEXT_LENGTH_BITS != 0 {
                return Err(long_string());
            }
            references.push(text_reference(heap.len() as u64, text.len()));
            heap.extend_from_slice(text.as_bytes());
            heap.resize(heap.len().next_multiple_of(8), 0);
        }
        Ok((self.upload(&heap)?, references))
    }

    /// The entries of a dictionary, as a text column.
    pub fn dictionary_column(&self, dictionary: &Arc<Dictionary>) -> Result<Column> {
        /// A long scan may bring a new dictionary with every batch.
        const KEPT: usize = 16;
        let mut uploaded = self.dictionaries.borrow_mut();
        if let Some((_, column)) = uploaded.iter().find(|(known, _)| known == dictionary) {
            return Ok(column.clone());
        }
        let (heap, references) = self.upload_texts(dictionary.entries())?;
        let values = self.upload(&references)?;
        let column = Column { encoding: Encoding::Text(heap), values, nulls: None };
        uploaded.truncate(KEPT - 1);
        uploaded.insert(0, (dictionary.clone(), column.clone()));
        Ok(column)
    }

    /// A coded string as text in a heap. Any other value stays as it is.
    pub fn decoded(&self, value: &Value) -> Result<Value> {
        let Encoding::Coded(dictionary) = &value.encoding else { return Ok(value.clone()) };
        if only_text(value).is_none() {
            return Ok(Value::gather(&self.dictionary_column(dictionary)?, value));
        }
        let (heap, references) = self.upload_texts(dictionary.entries())?;
        let text = Value::word_argument(references[0] as i64).assume(Encoding::Text(heap));
        Ok(text.null_if(&value.is_null()))
    }

    /// The same strings, all in one dictionary or all in one heap.
    pub fn with_one_encoding(&self, values: &[Value]) -> Result<Vec<Value>> {
        let dictionaries: Option<Vec<_>> = (values.iter())
            .map(|value| if let Encoding::Coded(d) = &value.encoding { Some(d) } else { None })
            .collect();
        let Some(dictionaries) = dictionaries else { return self.in_one_heap(values) };
        let all = merged(&dictionaries);
        let recode = |(value, dictionary): (&Value, &Arc<Dictionary>)| {
            if *dictionary == all {
                return Ok(value.clone());
            }
            let code = match &translation(dictionary, &all)[..] {
                [] => value.clone(),
                &[only] if only_text(value).is_some() => {
                    Value::argument(only.into()).null_if(&value.is_null())
                }
                codes => value.look_up(&self.upload(codes)?),
            };
            Ok(code.assume(Encoding::Coded(all.clone())))
        };
        values.iter().zip(dictionaries).map(recode).collect()
    }

    fn in_one_heap(&self, values: &[Value]) -> Result<Vec<Value>> {
        let values = values.iter().map(|value| self.decoded(value)).collect::<Result<Vec<_>>>()?;
        let (heap, shifts) = self.join_heaps(values.iter().map(|value| &value.encoding))?;
        let moved = values
            .iter()
            .zip(shifts)
            .map(|(value, shift)| value.shifted(shift).assume(Encoding::Text(heap.clone())));
        Ok(moved.collect())
    }

    /// One heap with the contents of all, and what to add to the references into each.
    pub fn join_heaps<'e>(
        &self,
        encodings: impl Iterator<Item = &'e Encoding>,
    ) -> Result<(Buffer, Vec<i64>)> {
        let (mut placed, mut shifts, mut bytes) = (Vec::<(&Buffer, usize)>::new(), Vec::new(), 0);
        for encoding in encodings {
            let Encoding::Text(heap) = encoding else { unreachable!("{encoding:?} has no heap") };
            let known = placed.iter().find(|(known, _)| known.same_as(heap));
            let offset = known.map(|(_, offset)| *offset).unwrap_or_else(|| {
                placed.push((heap, bytes));
                let offset = bytes;
                bytes += heap.len().next_multiple_of(8);
                offset
            });
            shifts.push(text_reference(offset as u64, 0) as i64);
        }
        if let [(only, _)] = placed[..] {
            return Ok((only.clone(), shifts));
        }
        let joined = self.alloc(bytes)?;
        for (heap, offset) in placed {
            self.target.copy(heap, &joined, offset, heap.len())?;
        }
        Ok((joined, shifts))
    }

    /// The same rows, with heaps that hold little else than their strings.
    pub fn compact(&self, batch: Batch) -> Result<Batch> {
        let columns = batch.columns.iter().map(|column| self.compact_column(column, batch.rows));
        Ok(Batch { rows: batch.rows, columns: columns.collect::<Result<_>>()? })
    }

    pub fn compact_column(&self, column: &Column, rows: usize) -> Result<Column> {
        /// Reading this much costs less than two launches do.
        const SMALL_HEAP: usize = 4096;
        let heap = match &column.encoding {
            Encoding::Text(heap) if heap.len() > SMALL_HEAP => heap,
            _ => return Ok(column.clone()),
        };
        if rows >= self.profile().many_rows {
            return Ok(self
                .packed_in_order(column, rows, heap.len() / 2)?
                .unwrap_or(column.clone()));
        }
        let groups = self.groups_for(rows);
        let pack = |words: &Buffer, to: Option<(&Buffer, &Buffer)>| {
            let (to_heap, to_values) = to.unwrap_or((words, words));
            let arguments = [
                Arg::Buffer(heap.clone()),
                Arg::Buffer(column.values.clone()),
                Arg::Buffer(column.nulls.clone().unwrap_or_else(|| column.values.clone())),
                Arg::I32(column.nulls.is_some().into()),
                Arg::Buffer(words.clone()),
                Arg::I32(to.is_some().into()),
                Arg::Buffer(to_heap.clone()),
                Arg::Buffer(to_values.clone()),
            ];
            self.launch_library("pack_text", rows, &arguments, groups)
        };
        let counts = self.alloc(groups * GROUP_SIZE * 8)?;
        pack(&counts, None)?;
        let mut starts: Vec<u64> = self.read(&counts, groups * GROUP_SIZE)?;
        let mut words = 0;
        for start in &mut starts {
            words += std::mem::replace(start, words);
        }
        let bytes = words as usize * 8;
        if bytes >= heap.len() / 2 {
            return Ok(column.clone());
        }
        let (to_heap, values) = (self.alloc(bytes)?, self.alloc(rows * 8)?);
        pack(&self.upload(&starts)?, Some((&to_heap, &values)))?;
        Ok(Column { encoding: Encoding::Text(to_heap), values, nulls: column.nulls.clone() })
    }
}

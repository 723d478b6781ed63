//! Joins the dictionaries of a text column's chunks, so that the device keeps only codes.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use pelton_base::cursor::Cursor;
use pelton_gpu::pages::Entries;
use pelton_gpu::{Dictionary, MAX_DICTIONARY_ENTRIES};
use rayon::prelude::*;

use super::chunk::ReadChunk;

/// Gives every chunk the codes of its entries, unless one has plain pages or they are too many.
pub(super) fn share_dictionary(chunks: &mut [ReadChunk]) -> Option<Arc<Dictionary>> {
    let texts = chunks.par_iter().map(|chunk| {
        let (page, count) = chunk.texts.as_ref()?;
        texts_in(page, *count)
    });
    let texts: Vec<Vec<&str>> = texts.collect::<Option<_>>()?;
    let all = (texts.par_iter().try_fold(HashSet::new, |all, own| with(all, own.iter().copied())))
        .try_reduce(HashSet::new, with)?;
    // Kernels look up the code of a null row too.
    let some = all.is_empty().then_some("");
    let dictionary = Dictionary::new(all.into_iter().chain(some));
    let code_of: HashMap<&str, i64> =
        dictionary.entries().iter().map(AsRef::as_ref).zip(0..).collect();
    let codes: Vec<_> =
        texts.par_iter().map(|own| own.iter().map(|text| code_of[text]).collect()).collect();
    drop(code_of);
    for (read, codes) in chunks.iter_mut().zip(codes) {
        read.chunk.entries = Some(Entries::Codes(codes));
    }
    Some(Arc::new(dictionary))
}

fn with<'a>(
    mut all: HashSet<&'a str>,
    more: impl IntoIterator<Item = &'a str>,
) -> Option<HashSet<&'a str>> {
    all.extend(more);
    (all.len() <= MAX_DICTIONARY_ENTRIES).then_some(all)
}

fn texts_in(page: &[u8], count: usize) -> Option<Vec<&str>> {
    let mut cursor = Cursor(page);
    let mut next = || {
        let length = u32::from_le_bytes(cursor.bytes(4)?.try_into().ok()?);
        str::from_utf8(cursor.bytes(length.into())?).ok()
    };
    let texts = (0..count).map(|_| next()).collect::<Option<_>>()?;
    cursor.0.is_empty().then_some(texts)
}

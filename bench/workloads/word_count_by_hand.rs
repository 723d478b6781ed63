//! The peer of the `word_count` example: the same job with rayon, and words borrowed from the text.

use std::collections::HashMap;
use std::io::Write;

use rayon::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Counts<'a> = HashMap<&'a str, u64, foldhash::fast::RandomState>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: word_count_by_hand INPUT OUTPUT".into());
    };
    let text = std::fs::read_to_string(input)?;
    let each = text.par_lines().fold(Counts::default, |mut counts, line| {
        line.split_ascii_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
        counts
    });
    let counts = each.reduce(Counts::default, |mut all, more| {
        more.into_iter().for_each(|(word, count)| *all.entry(word).or_default() += count);
        all
    });
    let mut file = std::io::BufWriter::new(std::fs::File::create(output)?);
    counts.iter().try_for_each(|(word, count)| writeln!(file, "{word}\t{count}"))?;
    Ok(file.flush()?)
}

//! Parquet's mix of runs and packed bits, in which it stores nulls and the codes of a dictionary.

/// Values are packed eight at a time.
const GROUP: usize = 8;
/// Some readers take no more groups under one header.
const MOST_GROUPS: usize = 63;

fn put_header(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn put_run(value: u32, count: usize, bits: usize, out: &mut Vec<u8>) {
    put_header(count << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..bits.div_ceil(8)]);
}

/// Only the last values of a page may leave a group unfilled.
fn put_packed(values: &[u32], bits: usize, out: &mut Vec<u8>) {
    for values in values.chunks(GROUP * MOST_GROUPS) {
        put_header(values.len().div_ceil(GROUP) << 1 | 1, out);
        let end = out.len() + values.len().div_ceil(GROUP) * bits;
        let (mut word, mut filled) = (0_u64, 0);
        for &value in values {
            word |= u64::from(value) << filled;
            filled += bits;
            if filled >= 32 {
                out.extend_from_slice(&(word as u32).to_le_bytes());
                (word, filled) = (word >> 32, filled - 32);
            }
        }
        out.extend_from_slice(&word.to_le_bytes());
        out.resize(end, 0);
    }
}

/// Each value has so many bits, from 1 to 32.
pub(super) fn encode(values: &[u32], bits: usize, out: &mut Vec<u8>) {
    // A shorter run takes less room packed.
    let shortest = GROUP.max(32 / bits);
    let (mut done, mut at) = (0, 0);
    while let Some(start) = values.get(at..at + shortest) {
        let value = start[0];
        if start[shortest - 1] != value || start.iter().any(|&own| own != value) {
            at += GROUP;
            continue;
        }
        let count = values[at..].iter().take_while(|&&own| own == value).count();
        put_packed(&values[done..at], bits, out);
        put_run(value, count, bits, out);
        at += count;
        done = at;
    }
    put_packed(&values[done..], bits, out);
}

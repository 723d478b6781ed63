//! Decodes Parquet's mix of runs and packed bits, in which it stores nulls and a dictionary's codes.

use pelton_base::cursor::Cursor;
use pelton_base::vectors::with_wide_vectors;

/// Values are packed eight at a time.
const GROUP: usize = 8;

/// With a constant width, the compiler unrolls a group into plain loads and shifts.
#[inline(always)]
fn unpack<const BITS: usize>(bytes: &[u8], out: &mut [[u32; GROUP]]) {
    let group_of = |bytes: &[u8]| {
        std::array::from_fn(|at| {
            let word =
                bytes[at * BITS / 8..].first_chunk().map_or(0, |own| u64::from_le_bytes(*own));
            (word >> (at * BITS % 8) & ((1 << BITS) - 1)) as u32
        })
    };
    for (at, group) in out.iter_mut().enumerate() {
        let rest = bytes.get(at * BITS..).unwrap_or_default();
        *group = match rest.get(..BITS + 8) {
            Some(enough) => group_of(enough),
            None => {
                let mut padded = [0; 40];
                padded[..rest.len()].copy_from_slice(rest);
                group_of(&padded[..BITS + 8])
            }
        };
    }
}

type Unpack = fn(&[u8], &mut [[u32; GROUP]]);

macro_rules! by_width {
    ($($bits:literal)*) => { [$(|bytes, out| with_wide_vectors(#[inline(always)] || unpack::<$bits>(bytes, out))),*] };
}

const UNPACKERS: [Unpack; 33] = by_width!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
);

/// Replaces `out` by `count` values of so many bits. Gives `None` if the bytes hold too few.
pub(super) fn decode(bytes: &[u8], bits: usize, count: usize, out: &mut Vec<u32>) -> Option<()> {
    let (unpack, mut cursor, mut done) = (UNPACKERS.get(bits)?, Cursor(bytes), 0);
    // The last group may reach past the end.
    out.resize(count + GROUP, 0);
    while done < count {
        let header = usize::try_from(cursor.varint()?).ok()?;
        let taken = if header & 1 == 0 {
            let value = cursor.bytes(bits.div_ceil(8) as u64)?;
            let value = value.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
            let taken = (header >> 1).min(count - done);
            out[done..done + taken].fill(value);
            taken
        } else {
            let groups = (header >> 1).min((count - done).div_ceil(GROUP));
            let (all, taken) = (cursor.0, (groups * GROUP).min(count - done));
            cursor.bytes((taken * bits).div_ceil(8) as u64)?;
            unpack(all, out[done..done + groups * GROUP].as_chunks_mut().0);
            taken
        };
        done += Some(taken).filter(|taken| *taken > 0)?;
    }
    out.truncate(count);
    Some(())
}

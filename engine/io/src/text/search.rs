//! Compares sixteen bytes at once. Bit `i` of a result stands for byte `i`.

pub(super) const LANES: usize = 16;

/// The bytes that equal one of `wanted`, or are less than `below`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn find<const N: usize>(bytes: &[u8; LANES], wanted: [u8; N], below: u8) -> u16 {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8, _mm_setzero_si128,
    };
    // SAFETY: every x86-64 processor has SSE2, and the load is of the array's own sixteen bytes.
    unsafe {
        let bytes = _mm_loadu_si128(bytes.as_ptr().cast());
        let mut found = match below {
            0 => _mm_setzero_si128(),
            _ => _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8((below - 1) as i8))),
        };
        for byte in wanted {
            found = _mm_or_si128(found, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8)));
        }
        _mm_movemask_epi8(found) as u16
    }
}

/// The bytes that are the same in both.
#[inline(always)]
pub(super) fn equal(a: &[u8; LANES], b: &[u8; LANES]) -> u16 {
    find(&std::array::from_fn(|lane| a[lane] ^ b[lane]), [0], 0)
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) use find_portably as find;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
pub(super) fn find_portably<const N: usize>(
    bytes: &[u8; LANES],
    wanted: [u8; N],
    below: u8,
) -> u16 {
    let is_found = |byte: u8| wanted.iter().fold(byte < below, |any, &one| any | (one == byte));
    (0..LANES).fold(0, |bits, lane| bits | u16::from(is_found(bytes[lane])) << lane)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_agree_on_every_byte() {
        for first in 0..=u8::MAX {
            let bytes = std::array::from_fn(|lane| first.wrapping_add(lane as u8));
            for below in [0, 1, 32] {
                assert_eq!(
                    find(&bytes, [b'"', 200], below),
                    find_portably(&bytes, [b'"', 200], below)
                );
            }
        }
        assert_eq!(find(b"a,b\n............", [b','], b' '), 0b1010);
    }
}

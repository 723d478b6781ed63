//! Decodes ORC's streams of lengths, in both versions of its run-length encoding. The ORC reader keeps
//! its own decoders to itself.

use pelton_base::cursor::Cursor;

/// Appends the values of the next run, unless that is damaged.
pub(super) fn read_run(
    cursor: &mut Cursor,
    is_version_2: bool,
    values: &mut Vec<u64>,
) -> Option<()> {
    let header = cursor.byte()?;
    if is_version_2 {
        return read_second_version(cursor, header, values);
    } else if header < 0x80 {
        let (step, first) = (cursor.byte()? as i8, cursor.varint()?);
        values.extend(
            (0..i64::from(header) + 3).map(|at| first.wrapping_add_signed(at * i64::from(step))),
        );
    } else {
        for _ in 0..header.wrapping_neg() {
            values.push(cursor.varint()?);
        }
    }
    Some(())
}

fn read_second_version(cursor: &mut Cursor, header: u8, values: &mut Vec<u64>) -> Option<()> {
    const SHORT_REPEAT: u8 = 0;
    const DIRECT: u8 = 1;
    const PATCHED_BASE: u8 = 2;
    let (kind, width_code) = (header >> 6, header >> 1 & 0x1f);
    if kind == SHORT_REPEAT {
        let value = big_endian(cursor.bytes(u64::from(header >> 3 & 7) + 1)?);
        values.extend(std::iter::repeat_n(value, usize::from(header & 7) + 3));
        return Some(());
    }
    let count = usize::from(u16::from_be_bytes([header & 1, cursor.byte()?])) + 1;
    match kind {
        DIRECT => values.extend(unpack(cursor, count, width_of(width_code))?),
        PATCHED_BASE => values.extend(patched(cursor, count, width_of(width_code))?),
        _ => {
            let (mut value, step) = (cursor.varint()?, cursor.zigzag()?);
            let steps = match width_code {
                0 => vec![step.unsigned_abs(); count.saturating_sub(2)],
                _ => unpack(cursor, count.saturating_sub(2), width_of(width_code))?,
            };
            for size in [0, step.unsigned_abs()].into_iter().chain(steps).take(count) {
                value = if step < 0 { value.wrapping_sub(size) } else { value.wrapping_add(size) };
                values.push(value);
            }
        }
    }
    Some(())
}

fn patched(cursor: &mut Cursor, count: usize, width: u32) -> Option<Vec<u64>> {
    let (third, fourth) = (cursor.byte()?, cursor.byte()?);
    let (patch_width, gap_width) = (width_of(third & 0x1f), u32::from(fourth >> 5) + 1);
    let base = big_endian(cursor.bytes(u64::from(third >> 5) + 1)?);
    let mut values = unpack(cursor, count, width)?;
    let entry_width = (0..32).map(width_of).find(|&own| own >= patch_width + gap_width)?;
    let mut at = 0;
    for entry in unpack(cursor, usize::from(fourth & 0x1f), entry_width)? {
        at += (entry >> patch_width) as usize;
        *values.get_mut(at)? |= (entry & ((1 << patch_width) - 1)).checked_shl(width)?;
    }
    values.iter_mut().for_each(|value| *value = value.wrapping_add(base));
    Some(values)
}

fn width_of(code: u8) -> u32 {
    const WIDE: [u32; 8] = [26, 28, 30, 32, 40, 48, 56, 64];
    code.checked_sub(24).map_or(u32::from(code) + 1, |wide| WIDE[usize::from(wide)])
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn unpack(cursor: &mut Cursor, count: usize, width: u32) -> Option<Vec<u64>> {
    let (mut values, mut bits, mut known) = (Vec::with_capacity(count), 0_u128, 0);
    while values.len() < count {
        while known < width {
            (bits, known) = (bits << 8 | u128::from(cursor.byte()?), known + 8);
        }
        known -= width;
        values.push((bits >> known) as u64);
        bits &= (1 << known) - 1;
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(is_version_2: bool, bytes: &[u8]) -> Vec<u64> {
        let (mut cursor, mut values) = (Cursor(bytes), Vec::new());
        read_run(&mut cursor, is_version_2, &mut values).unwrap();
        assert!(cursor.0.is_empty());
        assert!(
            read_run(&mut Cursor(&bytes[..bytes.len() - 1]), is_version_2, &mut vec![]).is_none()
        );
        values
    }

    #[test]
    fn each_kind_of_run_is_decoded() {
        assert_eq!(decode(false, &[1, 0xfe, 9]), [9, 7, 5, 3]);
        assert_eq!(decode(false, &[0xfe, 0x81, 1, 4]), [129, 4]);
        assert_eq!(decode(true, &[0b00_001_001, 1, 2]), [258; 4]);
        assert_eq!(decode(true, &[0b0100_0100, 2, 0b1010_0111, 0b1000_0000]), [5, 1, 7]);
        assert_eq!(decode(true, &[0b1100_0000, 3, 20, 5]), [20, 17, 14, 11]);
        assert_eq!(decode(true, &[0b1100_0110, 3, 1, 4, 0x39]), [1, 3, 6, 15]);
        // Four bits each above a base of 100, and 5 << 4 more for the last.
        let patched = [0b1000_0110, 2, 0b0000_0101, 0b0010_0001, 100, 0x12, 0x30, 0b1000_0101];
        assert_eq!(decode(true, &patched), [101, 102, 183]);
    }
}

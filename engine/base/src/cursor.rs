//! Reads the varints and runs of bytes that Avro, ORC and Thrift are made of.

/// The bytes that are left. Each method gives `None` if they end too soon.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    pub fn zigzag(&mut self) -> Option<i64> {
        self.varint().map(|bits| (bits >> 1) as i64 ^ -((bits & 1) as i64))
    }
}

/// Whether a block of Snappy could hold the bytes that it says. Its decoders allocate them first.
pub fn is_possible_snappy(block: &[u8]) -> bool {
    // Three bytes can stand for 64.
    const RATIO: u64 = 22;
    Cursor(block).varint().is_some_and(|length| length / RATIO <= block.len() as u64)
}

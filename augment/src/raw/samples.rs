use std::borrow::Cow;

use crate::error::require;
use crate::{Depth, Pixels, Result};

/// How a camera's buffer holds its samples. Each number is the bits of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Samples {
    /// One byte for 8 bits. For 9 to 16, the low bits of two bytes, little-endian: GenICam's `Mono12`, V4L2's `Y12`.
    Unpacked(u8),
    /// 10, 12 or 14 bits with no gaps, low bits first: GenICam's `Mono12p`.
    Packed(u8),
    /// 10 or 12 bits, two samples in three bytes, whose middle one has the low bits: GigE Vision's `Mono12Packed`.
    GigE(u8),
    /// 10, 12 or 14 bits. The high bytes of a few samples come first, and then their low bits: MIPI's `RAW12`.
    Mipi(u8),
    /// Four bytes, little-endian.
    Float,
}

impl Samples {
    /// The fewest samples that fill whole bytes, and those bytes.
    pub(super) fn group(self) -> Result<(usize, usize)> {
        let group = match self {
            Self::Unpacked(8) => Some((1, 1)),
            Self::Unpacked(9..=16) => Some((1, 2)),
            Self::Float => Some((1, 4)),
            Self::Packed(12) | Self::Mipi(12) | Self::GigE(10 | 12) => Some((2, 3)),
            Self::Packed(bits @ (10 | 14)) | Self::Mipi(bits @ (10 | 14)) => Some((4, usize::from(bits) / 2)),
            _ => None,
        };
        group.ok_or_else(|| crate::Error::Setting { name: "raw frame", reason: format!("there is no {self:?}") })
    }

    /// Reads whole groups.
    pub(super) fn unpack(self, bytes: Cow<[u8]>) -> Result<(Pixels, Depth)> {
        let (count, size) = self.group()?;
        let each = |sample: &dyn Fn(&[u8], usize) -> u16| -> Vec<u16> {
            bytes.chunks(size).flat_map(|group| (0..count).map(move |index| sample(group, index))).collect()
        };
        let (counts, bits) = match self {
            Self::Float => {
                let values = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
                return Ok((Pixels::F32(values), Depth::Float));
            }
            Self::Unpacked(8) => return Ok((Pixels::U8(bytes.into_owned()), Depth::Bits(8))),
            Self::Unpacked(bits) => (bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect(), bits),
            Self::Packed(bits) => (each(&|group, index| field(group, index * usize::from(bits), bits)), bits),
            Self::GigE(bits) => {
                let high = |byte: u8| u16::from(byte) << (bits - 8);
                (each(&|group, index| high(group[2 * index]) | field(&group[1..2], 4 * index, bits - 8)), bits)
            }
            Self::Mipi(bits) => {
                let low = |bytes: &[u8], index| field(bytes, index * usize::from(bits - 8), bits - 8);
                (each(&|group, index| u16::from(group[index]) << (bits - 8) | low(&group[count..], index)), bits)
            }
        };
        let most = counts.iter().copied().max().unwrap_or(0);
        require(u32::from(most) >> bits == 0, "raw frame", || format!("a count of {most} is not of {bits} bits"))?;
        Ok((Pixels::U16(counts), Depth::Bits(bits)))
    }
}

/// Some bits of a little-endian number of up to eight bytes.
fn field(bytes: &[u8], start: usize, bits: u8) -> u16 {
    let number = bytes.iter().rev().fold(0, |number: u64, &byte| number << 8 | u64::from(byte));
    (number >> start & ((1 << bits) - 1)) as u16
}

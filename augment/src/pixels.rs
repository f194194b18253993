use std::fmt;

use serde::{Deserialize, Serialize};

/// An image's samples in the camera's own units, row by row with channels interleaved.
#[derive(Clone, Debug, PartialEq)]
pub enum Pixels {
    /// 8-bit samples; 255 is white.
    U8(Vec<u8>),
    /// 16-bit samples; 65,535 is white.
    U16(Vec<u16>),
    /// Float samples; 1 is white, but any value may occur.
    F32(Vec<f32>),
}

/// Evaluates the same expression on the samples of whichever type `pixels` holds.
macro_rules! with_samples {
    ($pixels:expr, $samples:ident => $body:expr) => {
        match $pixels {
            $crate::Pixels::U8($samples) => $body,
            $crate::Pixels::U16($samples) => $body,
            $crate::Pixels::F32($samples) => $body,
        }
    };
}
pub(crate) use with_samples;

impl Pixels {
    pub(crate) fn len(&self) -> usize {
        with_samples!(self, samples => samples.len())
    }

    pub(crate) fn depth(&self) -> Depth {
        match self {
            Self::U8(_) => Depth::Bits(8),
            Self::U16(_) => Depth::Bits(16),
            Self::F32(_) => Depth::Float,
        }
    }

    /// The samples as floats, in their own units.
    pub(crate) fn values(&self) -> Vec<f32> {
        fn convert<S: Sample>(samples: &[S]) -> Vec<f32> {
            samples.iter().map(|&sample| sample.into()).collect()
        }
        with_samples!(self, samples => convert(samples))
    }

    pub(crate) fn sample_size(&self) -> usize {
        with_samples!(self, samples => samples.first().map_or(0, size_of_val))
    }
}

/// The kind of number that a camera delivers. Values of different depths cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    /// Unsigned integers of 8 to 16 bits.
    Bits(u8),
    /// Floats. Signed and 32-bit integers are read as floats too.
    Float,
}

impl fmt::Display for Depth {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bits(bits) => write!(formatter, "{bits}-bit"),
            Self::Float => formatter.write_str("float or signed"),
        }
    }
}

/// One of the types in [`Pixels`].
pub(crate) trait Sample: bytemuck::Pod + Into<f32> {
    const WHITE: f32;

    /// The nearest sample: integers saturate, floats do not.
    fn nearest(value: f32) -> Self;

    fn pixels(samples: Vec<Self>) -> Pixels;

    fn unit(self) -> f32 {
        self.into() / Self::WHITE
    }

    fn from_unit(unit: f32) -> Self {
        Self::nearest(unit * Self::WHITE)
    }
}

macro_rules! sample {
    ($type:ty, $variant:ident, $white:expr, $nearest:expr) => {
        impl Sample for $type {
            const WHITE: f32 = $white;

            fn nearest(value: f32) -> Self {
                $nearest(value)
            }

            fn pixels(samples: Vec<Self>) -> Pixels {
                Pixels::$variant(samples)
            }
        }
    };
}
sample!(u8, U8, 255.0, |value| (value + 0.5) as u8);
sample!(u16, U16, 65535.0, |value| (value + 0.5) as u16);
sample!(f32, F32, 1.0, std::convert::identity);

use crate::{Error, Result};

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

/// A grey or RGB picture that is never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    width: usize,
    height: usize,
    channels: usize,
    pixels: Pixels,
}

impl Image {
    /// Wraps samples of 1 (grey) or 3 (RGB) channels.
    pub fn new(width: usize, height: usize, channels: usize, pixels: Pixels) -> Result<Self> {
        let samples = match &pixels {
            Pixels::U8(samples) => samples.len(),
            Pixels::U16(samples) => samples.len(),
            Pixels::F32(samples) => samples.len(),
        };
        let expected = width.checked_mul(height).and_then(|area| area.checked_mul(channels));
        if samples == 0 || expected != Some(samples) || !matches!(channels, 1 | 3) {
            return Err(Error::Shape { width, height, channels, samples });
        }
        Ok(Self { width, height, channels, pixels })
    }

    /// The width in pixels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The height in pixels.
    pub fn height(&self) -> usize {
        self.height
    }

    /// 1 for grey, 3 for RGB.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The samples in their own units.
    pub fn pixels(&self) -> &Pixels {
        &self.pixels
    }

    /// The samples scaled so that black is 0 and white is 1.
    pub fn unit_samples(&self) -> Vec<f32> {
        match &self.pixels {
            Pixels::U8(samples) => samples.iter().map(|&v| f32::from(v) / 255.0).collect(),
            Pixels::U16(samples) => samples.iter().map(|&v| f32::from(v) / 65535.0).collect(),
            Pixels::F32(samples) => samples.clone(),
        }
    }
}

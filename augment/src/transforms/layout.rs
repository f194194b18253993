//! Transforms that move whole pixels.

use image::metadata::Orientation;
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::{Spread, generator};
use crate::image::check_size;
use crate::pixels::{Sample, with_samples};
use crate::{Image, Result};

/// Turns or mirrors an image in one of the eight ways that EXIF names.
pub(crate) fn orient(image: &Image, orientation: Orientation) -> Image {
    fn moved<S: Sample, const CHANNELS: usize>(image: &Image, samples: &[S], moves: [bool; 3]) -> Image {
        let [transpose, mirror, upturn] = moves;
        let (width, height) = (image.width(), image.height());
        let source = samples.as_chunks::<CHANNELS>().0;
        let (mut pixels, width, height) = if transpose {
            let mut pixels = Vec::with_capacity(source.len());
            (0..width).for_each(|x| pixels.extend(source[x..].iter().step_by(width)));
            (pixels, height, width)
        } else {
            (source.to_vec(), width, height)
        };
        if upturn {
            pixels.reverse();
        }
        if mirror != upturn {
            pixels.chunks_mut(width).for_each(<[_]>::reverse);
        }
        image.sibling(width, height, pixels.into_flattened())
    }

    let moves = match orientation {
        Orientation::NoTransforms => return image.clone(),
        Orientation::FlipHorizontal => [false, true, false],
        Orientation::FlipVertical => [false, false, true],
        Orientation::Rotate180 => [false, true, true],
        Orientation::Rotate90FlipH => [true, false, false],
        Orientation::Rotate90 => [true, true, false],
        Orientation::Rotate270 => [true, false, true],
        Orientation::Rotate270FlipH => [true, true, true],
    };
    with_samples!(image.pixels(), samples => match image.channels() {
        1 => moved::<_, 1>(image, samples, moves),
        _ => moved::<_, 3>(image, samples, moves),
    })
}

macro_rules! flip {
    ($(#[$doc:meta])* $name:ident, $orientation:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name {
            probability: f32,
        }

        impl $name {
            /// Flips with this probability: 1 always does.
            pub fn new(probability: f32) -> Self {
                Self { probability }
            }

            pub(super) fn check(&self) -> Result<()> {
                Spread::from(self.probability).check("flip probability", 0.0..=1.0)
            }

            pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
                let flips = generator(seed).random_bool(self.probability.into());
                Ok(if flips { orient(image, Orientation::$orientation) } else { image.clone() })
            }
        }
    };
}
flip!(
    /// Swaps left and right.
    HorizontalFlip,
    FlipHorizontal
);
flip!(
    /// Swaps top and bottom.
    VerticalFlip,
    FlipVertical
);

/// Turns clockwise by this many right angles.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuarterTurns(pub usize);

impl QuarterTurns {
    pub(super) fn check(&self) -> Result<()> {
        Ok(())
    }

    pub(super) fn run(&self, image: &Image, _seed: u64) -> Result<Image> {
        use Orientation::{NoTransforms, Rotate90, Rotate180, Rotate270};
        Ok(orient(image, [NoTransforms, Rotate90, Rotate180, Rotate270][self.0 % 4]))
    }
}

/// Adds a plain border.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pad {
    left: usize,
    top: usize,
    right: usize,
    bottom: usize,
    fill: f32,
}

impl Pad {
    /// A black border of these widths in pixels.
    pub fn new(left: usize, top: usize, right: usize, bottom: usize) -> Self {
        Self { left, top, right, bottom, fill: 0.0 }
    }

    /// Sets the border's level, from 0 (black) to 1 (white).
    pub fn fill(self, fill: f32) -> Self {
        Self { fill, ..self }
    }

    fn padded(&self, width: usize, height: usize) -> (usize, usize) {
        let side = |before: usize, side, after| before.saturating_add(side).saturating_add(after);
        (side(self.left, width, self.right), side(self.top, height, self.bottom))
    }

    pub(super) fn check(&self) -> Result<()> {
        let (width, height) = self.padded(1, 1);
        check_size(width, height, 1)?;
        Spread::from(self.fill).check("fill", 0.0..=1.0)
    }

    pub(super) fn run(&self, image: &Image, _seed: u64) -> Result<Image> {
        let (width, height) = self.padded(image.width(), image.height());
        image.check_output(width, height)?;
        let channels = image.channels();
        Ok(with_samples!(image.pixels(), samples => {
            let mut padded = vec![Sample::from_unit(self.fill); width * height * channels];
            let rows = padded.chunks_mut(width * channels).skip(self.top);
            for (row, source) in rows.zip(samples.chunks(image.width() * channels)) {
                row[self.left * channels..][..source.len()].copy_from_slice(source);
            }
            image.sibling(width, height, padded)
        }))
    }
}

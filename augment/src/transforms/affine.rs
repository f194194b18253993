use serde::{Deserialize, Serialize};

use super::{Spread, generator};
use crate::pixels::{Sample, with_samples};
use crate::{Image, Result};

/// Scales, shears and rotates about the centre and then shifts, with bilinear sampling. The size stays the same.
///
/// Where the picture no longer covers the frame it is mirrored, unless a [`fill`](Self::fill) is set. There is no
/// antialiasing: to shrink by more than half, use [`Resize`](crate::Resize) and [`Pad`](crate::Pad).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affine {
    scale: Spread,
    stretch: Spread,
    shear: Spread,
    rotation: Spread,
    shift: [Spread; 2],
    fill: Option<f32>,
}

impl Default for Affine {
    fn default() -> Self {
        let (zero, one) = (Spread::from(0.0), Spread::from(1.0));
        Self { scale: one, stretch: one, shear: zero, rotation: zero, shift: [zero; 2], fill: None }
    }
}

impl Affine {
    /// Magnifies by a factor from 0.01 to 100.
    pub fn scale(self, factor: impl Into<Spread>) -> Self {
        Self { scale: factor.into(), ..self }
    }

    /// Magnifies the width alone by a further factor from 0.01 to 100.
    pub fn stretch(self, factor: impl Into<Spread>) -> Self {
        Self { stretch: factor.into(), ..self }
    }

    /// Leans upright lines to the right, by up to 80 degrees either way.
    pub fn shear(self, degrees: impl Into<Spread>) -> Self {
        Self { shear: degrees.into(), ..self }
    }

    /// Rotates clockwise, by up to 360 degrees either way.
    pub fn rotation(self, degrees: impl Into<Spread>) -> Self {
        Self { rotation: degrees.into(), ..self }
    }

    /// Moves right and down by shares of the width and height, from -1 to 1.
    pub fn shift(self, right: impl Into<Spread>, down: impl Into<Spread>) -> Self {
        Self { shift: [right.into(), down.into()], ..self }
    }

    /// Fills what the picture does not cover with a level from 0 (black) to 1 (white).
    pub fn fill(self, level: f32) -> Self {
        Self { fill: Some(level), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.scale.check("scale", 0.01..=100.0)?;
        self.stretch.check("stretch", 0.01..=100.0)?;
        self.shear.check("shear", -80.0..=80.0)?;
        self.rotation.check("rotation", -360.0..=360.0)?;
        self.shift.iter().try_for_each(|shift| shift.check("shift", -1.0..=1.0))?;
        self.fill.map_or(Ok(()), |fill| Spread::from(fill).check("fill", 0.0..=1.0))
    }

    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let mut generator = generator(seed);
        let [scale, stretch, shear, rotation, right, down] =
            [self.scale, self.stretch, self.shear, self.rotation, self.shift[0], self.shift[1]]
                .map(|spread| spread.draw(&mut generator));
        let ((sin, cos), lean) = (rotation.to_radians().sin_cos(), shear.to_radians().tan());
        let (width, height) = (image.width() as f32, image.height() as f32);
        let (centre_x, centre_y) = ((width - 1.0) / 2.0, (height - 1.0) / 2.0);
        let source_of = |x: f32, y: f32| {
            let (x, y) = (x - centre_x - right * width, y - centre_y - down * height);
            let (x, y) = (cos * x + sin * y, cos * y - sin * x);
            ((x + lean * y) / (scale * stretch) + centre_x, y / scale + centre_y)
        };
        Ok(with_samples!(image.pixels(), samples => match image.channels() {
            1 => warp::<_, 1>(image, samples, source_of, self.fill),
            _ => warp::<_, 3>(image, samples, source_of, self.fill),
        }))
    }
}

fn warp<S: Sample, const CHANNELS: usize>(
    image: &Image,
    samples: &[S],
    source_of: impl Fn(f32, f32) -> (f32, f32),
    fill: Option<f32>,
) -> Image {
    let (width, height) = (image.width(), image.height());
    let pixels = samples.as_chunks::<CHANNELS>().0;
    let pixel = |x: isize, y: isize| match fill {
        Some(fill) if x as usize >= width || y as usize >= height => [fill * S::WHITE; CHANNELS],
        _ => pixels[mirrored(y, height) * width + mirrored(x, width)].map(S::into),
    };
    let blend = |a: [f32; CHANNELS], b: [f32; CHANNELS], share: f32| -> [f32; CHANNELS] {
        std::array::from_fn(|channel| a[channel] + (b[channel] - a[channel]) * share)
    };
    let mut warped = Vec::with_capacity(pixels.len());
    for row in 0..height {
        warped.extend((0..width).map(|column| {
            let (x, y) = source_of(column as f32, row as f32);
            let ((left, across), (top, down)) = (whole_and_fraction(x), whole_and_fraction(y));
            let [upper, lower] = [top, top + 1].map(|y| blend(pixel(left, y), pixel(left + 1, y), across));
            blend(upper, lower, down).map(S::nearest)
        }));
    }
    image.sibling(width, height, warped.into_flattened())
}

/// `floor` is a library call on plain x86-64, which would cost more than the rest of the pixel.
fn whole_and_fraction(position: f32) -> (isize, f32) {
    let truncated = position as isize;
    let whole = truncated - isize::from(position < truncated as f32);
    (whole, position - whole as f32)
}

/// The index that a position falls on when a side is continued by its mirror images.
pub(super) fn mirrored(position: isize, side: usize) -> usize {
    if (position as usize) < side {
        return position as usize;
    }
    let folded = position.rem_euclid(2 * side as isize) as usize;
    folded.min(2 * side - 1 - folded)
}

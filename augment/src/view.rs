//! Crops and a resize, gathered and then carried out in one pass.

use std::fmt;
use std::str::FromStr;

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer, pixels};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::pixels::{Sample, with_samples};
use crate::{Error, Image, Pixels, Resize, Result, vectorised};

/// A rectangle of pixels. As a [`Transform`](crate::Transform) it crops; as text it is `LEFT,TOP,WIDTH,HEIGHT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    left: usize,
    top: usize,
    width: usize,
    height: usize,
}

impl Region {
    /// The rectangle whose top left pixel is at `left`, `top`.
    pub fn new(left: usize, top: usize, width: usize, height: usize) -> Self {
        Self { left, top, width, height }
    }

    /// Its left, top, width and height.
    pub fn bounds(&self) -> [usize; 4] {
        [self.left, self.top, self.width, self.height]
    }

    pub(crate) fn check(&self) -> Result<()> {
        require(self.width > 0 && self.height > 0, "region", || format!("{self} is empty"))
    }

    /// The same part of a frame of another size, with at least one pixel.
    pub(crate) fn scaled(&self, from: [usize; 2], to: [usize; 2]) -> Self {
        let span = |start: usize, length: usize, axis: usize| {
            let scale = |at: usize| (at as f64 * to[axis] as f64 / from[axis] as f64).round() as usize;
            let first = scale(start).min(to[axis] - 1);
            (first, scale(start.saturating_add(length)).saturating_sub(first).max(1))
        };
        let ((left, width), (top, height)) = (span(self.left, self.width, 0), span(self.top, self.height, 1));
        Self { left, top, width, height }
    }

    pub(crate) fn plan(&self, _width: usize, _height: usize, _seed: u64) -> Reframe {
        Reframe::Crop(*self)
    }
}

impl fmt::Display for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{},{},{},{}", self.left, self.top, self.width, self.height)
    }
}

impl FromStr for Region {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Result<Vec<usize>, _> = text.split(',').map(|number| number.trim().parse()).collect();
        match numbers.as_deref() {
            Ok(&[left, top, width, height]) if width > 0 && height > 0 => Ok(Self { left, top, width, height }),
            _ => Err(Error::Setting { name: "region", reason: format!("`{text}` is not LEFT,TOP,WIDTH,HEIGHT") }),
        }
    }
}

/// A step that only crops or resizes: the answer of [`Transform::reframe`](crate::Transform::reframe).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reframe {
    /// Keeps a rectangle.
    Crop(Region),
    /// Resamples the whole image.
    Resize(Resize),
}

/// How often a size can be halved, rounding up, before its shorter side has under `least_side` pixels.
pub(crate) fn halvings(width: usize, height: usize, least_side: usize) -> u32 {
    (width.min(height).saturating_sub(1) / (least_side.max(2) - 1)).checked_ilog2().unwrap_or(0)
}

/// Averages blocks of pixels, as a JPEG decoder does when it reduces, for as many [`halvings`] as there are.
pub(crate) fn reduce(image: Image, least_side: usize) -> Result<Image> {
    let factor = 1 << halvings(image.width(), image.height(), least_side);
    if let (2, Pixels::U8(samples)) = (factor, image.pixels())
        && [image.width(), image.height()].iter().all(|side| side % 2 == 0)
    {
        let halve = if image.channels() == 1 { halve::<1> } else { halve::<3> };
        return Ok(image.sibling(image.width() / 2, image.height() / 2, halve(samples, image.width())));
    }
    let smaller = Resize::new(image.width().div_ceil(factor), image.height().div_ceil(factor));
    View { averages: true, ..View::of(image).then(Reframe::Resize(smaller))? }.render()
}

/// What the resizer gives for even sides, in a third of the time. Every frame of most videos passes here.
fn halve<const CHANNELS: usize>(samples: &[u8], width: usize) -> Vec<u8> {
    let mean = |a: u8, b: u8| (u16::from(a) + u16::from(b)).div_ceil(2) as u8;
    let (pixels, mut halved) = (samples.as_chunks::<CHANNELS>().0, vec![[0; CHANNELS]; samples.len() / 4 / CHANNELS]);
    vectorised(
        #[inline(always)]
        || {
            for (halved, rows) in halved.chunks_mut(width / 2).zip(pixels.chunks(2 * width)) {
                let (upper, lower) = rows.split_at(width);
                for ((pixel, [a, c]), [b, d]) in halved.iter_mut().zip(upper.as_chunks().0).zip(lower.as_chunks().0) {
                    for n in 0..CHANNELS {
                        pixel[n] = mean(mean(a[n], b[n]), mean(c[n], d[n]));
                    }
                }
            }
        },
    );
    halved.into_flattened()
}

/// An image with work pending: crop to `source`, perhaps resize, then crop to `kept`.
pub(crate) struct View {
    image: Image,
    source: Region,
    resize: Option<Resize>,
    /// Whether the resize takes plain means, whatever its own filter.
    averages: bool,
    /// In the resized image, or else in `image`.
    kept: Region,
}

impl View {
    pub(crate) fn of(image: Image) -> Self {
        let whole = Region::new(0, 0, image.width(), image.height());
        Self { image, source: whole, resize: None, averages: false, kept: whole }
    }

    pub(crate) fn size(&self) -> (usize, usize) {
        (self.kept.width, self.kept.height)
    }

    pub(crate) fn then(self, step: Reframe) -> Result<Self> {
        let (width, height) = self.size();
        match step {
            Reframe::Crop(region) => {
                region.check()?;
                if region.left.saturating_add(region.width) > width || region.top.saturating_add(region.height) > height
                {
                    return Err(Error::Outside { region, width, height });
                }
                let kept = Region { left: self.kept.left + region.left, top: self.kept.top + region.top, ..region };
                Ok(Self { kept, ..self })
            }
            Reframe::Resize(resize) if (resize.width, resize.height) == (width, height) => Ok(self),
            // Two resizes do not equal one: the first may throw detail away.
            Reframe::Resize(_) if self.resize.is_some() => Self::of(self.render()?).then(step),
            Reframe::Resize(resize) => {
                resize.check()?;
                self.image.check_output(resize.width, resize.height)?;
                // The first of the two passes has one side of each image.
                self.image.check_output(width, resize.height)?;
                self.image.check_output(resize.width, height)?;
                let kept = Region::new(0, 0, resize.width, resize.height);
                Ok(Self { source: self.kept, resize: Some(resize), kept, ..self })
            }
        }
    }

    pub(crate) fn render(self) -> Result<Image> {
        let Some(resize) = self.resize else { return Ok(self.crop()) };
        match (self.image.pixels(), self.image.channels()) {
            (Pixels::U8(samples), 1) => self.resample::<_, pixels::U8>(samples, resize),
            (Pixels::U8(samples), _) => self.resample::<_, pixels::U8x3>(samples, resize),
            (Pixels::U16(samples), 1) => self.resample::<_, pixels::U16>(samples, resize),
            (Pixels::U16(samples), _) => self.resample::<_, pixels::U16x3>(samples, resize),
            (Pixels::F32(samples), 1) => self.resample::<_, pixels::F32>(samples, resize),
            (Pixels::F32(samples), _) => self.resample::<_, pixels::F32x3>(samples, resize),
        }
        .map_err(Error::Other)
    }

    fn crop(self) -> Image {
        let Self { image, kept: Region { left, top, width, height }, .. } = self;
        if (width, height) == (image.width(), image.height()) {
            return image;
        }
        let channels = image.channels();
        with_samples!(image.pixels(), samples => {
            let rows = samples.chunks(image.width() * channels).skip(top).take(height);
            let rows: Vec<_> = rows.map(|row| &row[left * channels..][..width * channels]).collect();
            image.sibling(width, height, rows.concat())
        })
    }

    fn resample<S: Sample, P: PixelTrait + bytemuck::Pod>(
        &self,
        samples: &[S],
        resize: Resize,
    ) -> Result<Image, Box<dyn std::error::Error + Send + Sync>> {
        let Self { image, source, kept, .. } = self;
        let whole =
            TypedImageRef::<P>::new(image.width() as u32, image.height() as u32, bytemuck::cast_slice(samples))?;
        let [left, top, width, height] = [source.left, source.top, source.width, source.height].map(|n| n as u32);
        let input = TypedCroppedImage::from_ref(&whole, left, top, width, height)?;

        let (left, width) = span_in_source(kept.left, kept.width, resize.width, source.width);
        let (top, height) = span_in_source(kept.top, kept.height, resize.height, source.height);
        let filter = if resize.bicubic { FilterType::CatmullRom } else { FilterType::Bilinear };
        let filter = if self.averages { FilterType::Box } else { filter };
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).crop(left, top, width, height);

        let mut resized = vec![S::zeroed(); kept.width * kept.height * image.channels()];
        let output = bytemuck::cast_slice_mut(&mut resized);
        let mut output = TypedImage::<P>::from_pixels_slice(kept.width as u32, kept.height as u32, output)?;
        Resizer::new().resize_typed(&input, &mut output, &options)?;
        Ok(image.sibling(kept.width, kept.height, resized))
    }
}

/// The start and length in the source of a span of the resized side.
fn span_in_source(start: usize, length: usize, resized: usize, source: usize) -> (f64, f64) {
    // On a binary grid start + length is exact, so that round-off cannot carry it past the edge.
    const GRID: f64 = (1 << 24) as f64;
    let position = |at: usize| (at as f64 * source as f64 / resized as f64 * GRID).round() / GRID;
    (position(start), position(start + length) - position(start))
}

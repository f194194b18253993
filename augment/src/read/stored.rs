use image::metadata::Orientation;
use serde::Serialize;

use crate::pixels::{Sample, with_samples};
use crate::transforms::orient;
use crate::{Depth, Image, Pixels, Result};

/// What a file's samples mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Colour {
    Grey,
    WhiteIsZero,
    Rgb,
    /// The 16-bit entries of a TIFF palette, which make an ordinary picture and not measurements.
    Palette,
    /// Amounts of ink: 0 is none.
    Cmyk,
}

impl Colour {
    pub(super) fn channels(self) -> usize {
        match self {
            Self::Grey | Self::WhiteIsZero => 1,
            Self::Rgb | Self::Palette => 3,
            Self::Cmyk => 4,
        }
    }
}

/// A picture in its file's own terms.
pub(super) struct Stored {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) colour: Colour,
    /// The colour samples alone.
    pub(super) samples: Pixels,
    /// The opacity of each pixel of an 8-bit picture.
    pub(super) alpha: Option<Vec<u8>>,
    /// The stored value at the top of the scale, such as 15 for 4 bits.
    pub(super) full_scale: f32,
    pub(super) orientation: Orientation,
    /// The value that the file declares to stand for a missing reading.
    pub(super) no_data: Option<f32>,
}

/// The size of an image file's picture, and statistics of its colour samples as they are stored.
///
/// A 4-bit file runs to 15, a white-is-zero file is not inverted and a CMYK file has four channels of ink, unlike the
/// [`Image`] that each gives. Samples that are not finite, or that the file declares as no data, are left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The width as displayed.
    pub width: usize,
    /// The height as displayed.
    pub height: usize,
    /// The colour channels, with a palette expanded and alpha not counted.
    pub channels: usize,
    /// The smallest sample.
    pub min: f64,
    /// The largest sample.
    pub max: f64,
    /// The mean sample.
    pub mean: f64,
}

impl Summary {
    /// That of an image that has no file of its own, such as a frame of a video.
    pub fn of(image: &Image) -> Self {
        let colour = if image.channels() == 1 { Colour::Grey } else { Colour::Rgb };
        let (width, height, samples) = (image.width(), image.height(), image.pixels().clone());
        let orientation = Orientation::NoTransforms;
        Stored { width, height, colour, samples, alpha: None, full_scale: 1.0, orientation, no_data: None }.summary()
    }
}

impl Stored {
    /// Takes at least `colour.channels()` samples a pixel, of which the next is opacity if `has_alpha`.
    pub(super) fn new(width: usize, height: usize, colour: Colour, samples: Pixels, has_alpha: bool) -> Self {
        fn colours<S: Sample>(samples: &[S], stride: usize, channels: usize) -> Pixels {
            let mut kept = Vec::with_capacity(samples.len() / stride * channels);
            samples.chunks_exact(stride).for_each(|pixel| kept.extend(pixel[..channels].iter().copied()));
            S::pixels(kept)
        }
        let channels = colour.channels();
        let stride = samples.len() / (width * height).max(1);
        let alpha = match &samples {
            Pixels::U8(samples) if has_alpha && stride > channels => {
                Some(samples.chunks_exact(stride).map(|pixel| pixel[channels]).collect())
            }
            _ => None,
        };
        let full_scale = match samples {
            Pixels::U8(_) => u8::WHITE,
            Pixels::U16(_) => u16::WHITE,
            Pixels::F32(_) => f32::WHITE,
        };
        let samples =
            if stride > channels { with_samples!(&samples, all => colours(all, stride, channels)) } else { samples };
        Self {
            width,
            height,
            colour,
            samples,
            alpha,
            full_scale,
            orientation: Orientation::NoTransforms,
            no_data: None,
        }
    }

    pub(super) fn summary(&self) -> Summary {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let turned = matches!(self.orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        let (width, height) = if turned { (self.height, self.width) } else { (self.width, self.height) };
        let (mut min, mut max, mut sum, mut count) = (f64::NAN, f64::NAN, 0.0, 0.0);
        with_samples!(&self.samples, samples => {
            let readings = samples.chunks(self.colour.channels()).filter(|pixel| !is_missing(pixel, self.no_data));
            for value in readings.flatten().map(|&sample| f64::from(sample)).filter(|value| value.is_finite()) {
                (min, max, sum, count) = (min.min(value), max.max(value), sum + value, count + 1.0);
            }
        });
        Summary { width, height, channels: self.colour.channels(), min, max, mean: sum / count }
    }

    pub(super) fn into_image(self) -> Result<Image> {
        let Self { width, height, colour, mut samples, alpha, full_scale, orientation, no_data } = self;
        if no_data.is_some() {
            with_samples!(&mut samples, samples => fill_missing(samples, colour.channels(), no_data));
        }
        let mut samples = with_samples!(samples, samples => as_light(samples, colour, full_scale));
        let channels = colour.channels().min(3);
        let mut depth = samples.depth();
        match &mut samples {
            Pixels::U8(samples) => {
                if full_scale < u8::WHITE {
                    let table: [u8; 256] = std::array::from_fn(|level| u8::from_unit(level as f32 / full_scale));
                    samples.iter_mut().for_each(|sample| *sample = table[usize::from(*sample)]);
                }
                alpha.inspect(|alpha| lay_on_white(samples, channels, alpha));
            }
            Pixels::U16(entries) if colour == Colour::Palette => {
                samples = Pixels::U8(entries.iter().map(|entry| (entry >> 8) as u8).collect());
                depth = samples.depth();
            }
            Pixels::U16(_) => depth = Depth::Bits((full_scale as u16).ilog2() as u8 + 1),
            Pixels::F32(_) => {}
        }
        Ok(orient(&Image::new(width, height, channels, samples)?.with_depth(depth), orientation))
    }
}

fn is_missing<S: Sample>(pixel: &[S], no_data: Option<f32>) -> bool {
    pixel.iter().all(|&sample| Some(sample.into()) == no_data)
}

/// Gives the missing pixels the median of the others, so that they look neither hot nor cold.
fn fill_missing<S: Sample>(samples: &mut [S], channels: usize, no_data: Option<f32>) {
    let median = |channel: usize| {
        let readings = samples.chunks(channels).filter(|pixel| !is_missing(pixel, no_data));
        let mut values: Vec<f32> =
            readings.map(|pixel| pixel[channel].into()).filter(|v: &f32| v.is_finite()).collect();
        let middle = values.len() / 2;
        // With no reading at all, floats become NaN and integers 0.
        S::nearest(if values.is_empty() { f32::NAN } else { *values.select_nth_unstable_by(middle, f32::total_cmp).1 })
    };
    let fill: Vec<S> = (0..channels).map(median).collect();
    let missing = samples.chunks_mut(channels).filter(|pixel| is_missing(pixel, no_data));
    missing.for_each(|pixel| pixel.copy_from_slice(&fill));
}

/// Samples in which more is brighter.
fn as_light<S: Sample>(mut samples: Vec<S>, colour: Colour, full_scale: f32) -> Pixels {
    let opposite = |sample: S| full_scale - sample.into();
    match colour {
        Colour::WhiteIsZero => samples.iter_mut().for_each(|sample| *sample = S::nearest(opposite(*sample))),
        Colour::Cmyk => {
            let light = |&[cyan, magenta, yellow, black]: &[S; 4]| {
                [cyan, magenta, yellow].map(|ink| S::nearest(opposite(ink) * opposite(black) / full_scale))
            };
            samples = samples.as_chunks().0.iter().map(light).collect::<Vec<_>>().into_flattened();
        }
        Colour::Grey | Colour::Rgb | Colour::Palette => {}
    }
    S::pixels(samples)
}

fn lay_on_white(samples: &mut [u8], channels: usize, alpha: &[u8]) {
    // Frame grabbers leave an unused fourth byte at zero.
    if alpha.iter().all(|&opacity| opacity == 0) {
        return;
    }
    for (pixel, opacity) in samples.chunks_mut(channels).zip(alpha).filter(|&(_, &opacity)| opacity < u8::MAX) {
        pixel.iter_mut().for_each(|sample| *sample = u8::from_unit(1.0 - (1.0 - sample.unit()) * opacity.unit()));
    }
}

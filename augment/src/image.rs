use std::hash::{Hash, Hasher};
use std::sync::Arc;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

use crate::lookback::Past;
use crate::pixels::{Sample, with_samples};
use crate::{Depth, Error, Pixels, Result};

/// A grey or RGB picture that is never empty. Clones share their samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    width: usize,
    height: usize,
    channels: usize,
    depth: Depth,
    pixels: Arc<Pixels>,
    /// What a [`Lookback`](crate::Lookback) has made of the frames before it. Transforms drop it.
    pub(crate) past: Option<Arc<Past>>,
}

impl Image {
    /// The most pixels that a file or a transform may give.
    pub const MAX_PIXELS: usize = 120_000_000;
    /// The most bytes of samples that a file or a transform may give.
    pub const MAX_BYTES: usize = 384 << 20;

    /// Wraps samples of 1 (grey) or 3 (RGB) channels. Fails if the samples do not fill the size, or there are none.
    pub fn new(width: usize, height: usize, channels: usize, pixels: Pixels) -> Result<Self> {
        let samples = pixels.len();
        let expected = width.checked_mul(height).and_then(|area| area.checked_mul(channels));
        if samples == 0 || expected != Some(samples) || !matches!(channels, 1 | 3) {
            return Err(Error::Shape { width, height, channels, samples });
        }
        Ok(Self { width, height, channels, depth: pixels.depth(), pixels: Arc::new(pixels), past: None })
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

    /// The kind of sample. Counts from a file of 9 to 15 bits are held unscaled in [`Pixels::U16`].
    pub fn depth(&self) -> Depth {
        self.depth
    }

    /// The samples in their own units.
    pub fn pixels(&self) -> &Pixels {
        &self.pixels
    }

    /// The samples scaled so that black is 0 and white is 1.
    pub fn unit_samples(&self) -> Vec<f32> {
        with_samples!(self.pixels(), samples => samples.iter().map(|sample| sample.unit()).collect())
    }

    /// A number that depends on the size and every sample, and is the same in every release and on every machine.
    pub fn fingerprint(&self) -> u64 {
        let bytes: &[u8] = with_samples!(self.pixels(), samples => bytemuck::cast_slice(samples));
        xxhash_rust::xxh3::xxh3_64_with_seed(bytes, (self.width as u64) << 32 | self.height as u64)
    }

    /// The image as a PNG file. Integers are kept exactly; floats from 0 to 1 become 8-bit. Fails if the encoder does.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        use ExtendedColorType::{L8, L16, Rgb8, Rgb16};
        let rounded: Vec<u8>;
        let (bytes, grey, colour) = match self.pixels() {
            Pixels::U8(samples) => (&samples[..], L8, Rgb8),
            Pixels::U16(samples) => (bytemuck::cast_slice(samples), L16, Rgb16),
            Pixels::F32(samples) => {
                rounded = samples.iter().copied().map(u8::from_unit).collect();
                (&rounded[..], L8, Rgb8)
            }
        };
        let mut png = Vec::new();
        PngEncoder::new(&mut png)
            .write_image(bytes, self.width as u32, self.height as u32, if self.channels == 1 { grey } else { colour })
            .map_err(|error| Error::Other(error.into()))?;
        Ok(png)
    }

    /// The length of the time window that a [`Lookback`](crate::Lookback) has filled for this frame. There is none for
    /// a lone still, or for a frame in the first half of a window.
    pub fn past_seconds(&self) -> Option<f64> {
        self.past.as_ref().filter(|past| past.is_enough).map(|past| past.seconds)
    }

    /// Whether [`Lookback::follow_paced`](crate::Lookback::follow_paced) gave both frames the same past.
    pub fn shares_past_with(&self, other: &Self) -> bool {
        self.past.as_ref().zip(other.past.as_ref()).is_some_and(|(own, other)| Arc::ptr_eq(own, other))
    }

    /// The bytes that its samples take, with those of its past.
    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        let past = self.past.iter().flat_map(|past| [&past.mean].into_iter().chain(&past.deviation));
        past.chain([self]).map(|image| image.pixels.len() * image.pixels.sample_size()).sum()
    }

    /// An 8-bit image halved for as long as its shorter side keeps `least_side` pixels, with its past. Deeper ones stay
    /// whole, since an intake clips them before it averages. Fails if the image is over the limits.
    #[doc(hidden)]
    pub fn reduced(self, least_side: usize) -> Result<Self> {
        let least_side = if self.depth == Depth::Bits(8) { least_side } else { usize::MAX };
        Ok(Self { past: self.past.clone(), ..crate::view::reduce(self, least_side)? })
    }

    pub(crate) fn with_depth(self, depth: Depth) -> Self {
        Self { depth, ..self }
    }

    /// An image of the same channels and depth, from samples of the same type.
    pub(crate) fn sibling<S: Sample>(&self, width: usize, height: usize, samples: Vec<S>) -> Self {
        assert_eq!(samples.len(), width * height * self.channels);
        Self { width, height, pixels: Arc::new(S::pixels(samples)), past: None, ..*self }
    }

    /// An image of the same size and type, from samples in its own units.
    pub(crate) fn with_values(&self, values: &[f32]) -> Self {
        fn convert<S: Sample>(_like: &[S], values: &[f32]) -> Vec<S> {
            values.iter().map(|&value| S::nearest(value)).collect()
        }
        with_samples!(self.pixels(), like => self.sibling(self.width, self.height, convert(like, values)))
    }

    pub(crate) fn with_past(self, past: Arc<Past>) -> Self {
        Self { past: Some(past), ..self }
    }

    /// An image of the same size and type, from samples on the scale of [`unit_samples`](Self::unit_samples).
    pub(crate) fn with_units(&self, units: impl IntoIterator<Item = f32>) -> Self {
        fn convert<S: Sample>(_like: &[S], units: impl Iterator<Item = f32>) -> Vec<S> {
            units.map(S::from_unit).collect()
        }
        with_samples!(self.pixels(), like => self.sibling(self.width, self.height, convert(like, units.into_iter())))
    }

    /// Passes every sample through a curve on the scale of [`unit_samples`](Self::unit_samples).
    pub(crate) fn map_units(&self, curve: impl Fn(f32) -> f32) -> Self {
        if let Pixels::U8(samples) = self.pixels() {
            let table: [u8; 256] = std::array::from_fn(|level| u8::from_unit(curve((level as u8).unit())));
            return self.sibling(self.width, self.height, samples.iter().map(|&v| table[usize::from(v)]).collect());
        }
        self.with_units(self.unit_samples().into_iter().map(curve))
    }

    /// Refuses a size for a transformed image before its memory is taken.
    pub(crate) fn check_output(&self, width: usize, height: usize) -> Result<()> {
        check_size(width, height, self.channels * self.pixels.sample_size())
    }
}

impl Hash for Image {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.fingerprint().hash(hasher);
    }
}

/// Refuses an image over the limits before its memory is taken.
pub(crate) fn check_size(width: usize, height: usize, bytes_per_pixel: usize) -> Result<()> {
    let pixels = width.saturating_mul(height);
    if pixels > Image::MAX_PIXELS || pixels.saturating_mul(bytes_per_pixel) > Image::MAX_BYTES {
        return Err(Error::TooLarge { width, height });
    }
    Ok(())
}

use rustfft::num_complex::Complex32;
use rustfft::{FftDirection, FftPlanner};
use serde::{Deserialize, Serialize};

use super::Spread;
use super::affine::mirrored;
use crate::error::require;
use crate::image::check_size;
use crate::{Image, Result};

/// Half-octave bands of frequency, in cycles a picture. Band 0 is the mean level.
const BANDS: usize = 28;
const MOST_GAIN: f32 = 4.0;

/// Fourier amplitude transfer: a filter that gives a set of frames another's typical amplitude at each frequency.
///
/// It sharpens a soft camera and quiets a noisy one. Phases and each frame's mean level stay as they are. The filter
/// is the same for every frame, since a frame's own amplitudes are its texture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AmplitudeMatch {
    gains: [f32; BANDS],
}

impl AmplitudeMatch {
    /// Matches `frames` to `reference`, with gains of at most 4. Detail finer than `reference` can hold is removed.
    /// Fails if either set is empty.
    pub fn fit(frames: &[Image], reference: &[Image]) -> Result<Self> {
        let (found, wanted) = (typical_amplitudes(frames)?, typical_amplitudes(reference)?);
        let gain = |band: usize| if band == 0 { 1.0 } else { ((wanted[band] / found[band]) as f32).min(MOST_GAIN) };
        Ok(Self { gains: std::array::from_fn(gain) })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.gains.iter().try_for_each(|&gain| Spread::from(gain).check("amplitude gain", 0.0..=MOST_GAIN))
    }

    pub(super) fn run(&self, image: &Image, _seed: u64) -> Result<Image> {
        let (mut levels, fourier) = (image.unit_samples(), Fourier::new(image)?);
        for channel in 0..image.channels() {
            let mut spectrum = fourier.spectrum(&levels, channel);
            spectrum.iter_mut().zip(&fourier.bands).for_each(|(value, &band)| *value *= self.gains[usize::from(band)]);
            let filtered = transform(spectrum, 2 * image.height(), FftDirection::Inverse);
            let pixels = filtered.chunks(2 * image.width()).flat_map(|row| &row[..image.width()]);
            let samples = levels[channel..].iter_mut().step_by(image.channels());
            samples.zip(pixels).for_each(|(sample, value)| *sample = value.re.clamp(0.0, 1.0));
        }
        Ok(image.with_units(levels))
    }
}

/// The geometric mean over frames of each band's amplitude, which a few busy frames do not rule.
fn typical_amplitudes(frames: &[Image]) -> Result<[f64; BANDS]> {
    require(!frames.is_empty(), "frames", || "there are none to match".into())?;
    let mut logs = [0.0; BANDS];
    for frame in frames {
        let (levels, fourier) = (frame.unit_samples(), Fourier::new(frame)?);
        let mut powers = [1e-10; BANDS];
        for channel in 0..frame.channels() {
            for (value, &band) in fourier.spectrum(&levels, channel).iter().zip(&fourier.bands) {
                powers[usize::from(band)] += f64::from(value.norm_sqr()) / frame.channels() as f64;
            }
        }
        logs.iter_mut().zip(powers).for_each(|(log, power)| *log += power.ln());
    }
    Ok(logs.map(|log| (log / frames.len() as f64 / 2.0).exp()))
}

/// The transform of an image beside its mirror images, so that its edges add no false frequencies.
struct Fourier<'a> {
    image: &'a Image,
    /// The band of each value of a spectrum.
    bands: Vec<u8>,
}

impl<'a> Fourier<'a> {
    fn new(image: &'a Image) -> Result<Self> {
        let (width, height) = (image.width(), image.height());
        check_size(width, height, 4 * size_of::<Complex32>())?;
        let squares = |side: usize| (0..2 * side).map(move |index| (index.min(2 * side - index) as u64).pow(2));
        let band = |square: u64| square.checked_ilog2().map_or(0, |log| (log as u8 + 1).min(BANDS as u8 - 1));
        let bands = squares(width).flat_map(|across| squares(height).map(move |down| band(across + down))).collect();
        Ok(Self { image, bands })
    }

    /// One channel's spectrum, column by column.
    fn spectrum(&self, levels: &[f32], channel: usize) -> Vec<Complex32> {
        let (width, height, channels) = (self.image.width(), self.image.height(), self.image.channels());
        let scale = (self.bands.len() as f32).recip();
        let mut tiled = Vec::with_capacity(self.bands.len());
        for y in 0..2 * height as isize {
            let row = levels[mirrored(y, height) * width * channels..][..width * channels].chunks(channels);
            tiled.extend(row.clone().chain(row.rev()).map(|pixel| Complex32::from(pixel[channel] * scale)));
        }
        transform(tiled, 2 * width, FftDirection::Forward)
    }
}

/// The two-dimensional transform of rows of this length, transposed.
fn transform(mut rows: Vec<Complex32>, length: usize, direction: FftDirection) -> Vec<Complex32> {
    let mut planner = FftPlanner::new();
    planner.plan_fft(length, direction).process(&mut rows);
    let mut columns = Vec::with_capacity(rows.len());
    (0..length).for_each(|x| columns.extend(rows[x..].iter().step_by(length)));
    planner.plan_fft(rows.len() / length, direction).process(&mut columns);
    columns
}

//! Corrections that give one camera's frames the levels or colours of another's.
//!
//! Each is fitted once on two sets of frames and then treats every frame alike. Matching each frame by itself would
//! erase the differences in level and colour that tell classes apart.

use serde::{Deserialize, Serialize};

use super::Spread;
use crate::error::require;
use crate::{Image, Result};

/// The pixels taken from each frame, and the points of a fitted curve.
const PIXELS: usize = 2048;
const POINTS: usize = 65;

/// Pixels from all over each frame as RGB from 0 to 1, so that frames count alike whatever their size.
fn sampled(frames: &[Image]) -> Result<Vec<[f32; 3]>> {
    let mut pixels = Vec::new();
    for frame in frames {
        let (levels, channels) = (frame.unit_samples(), frame.channels());
        // A prime stride does not fall in step with the rows.
        let starts =
            (0..PIXELS as u64).map(|n| (n * 2_654_435_761 % (levels.len() / channels) as u64) as usize * channels);
        pixels.extend(starts.map(|start| [0, 1, 2].map(|channel| levels[start + channel % channels].clamp(0.0, 1.0))));
    }
    pixels.retain(|pixel| !pixel.iter().any(|level| level.is_nan()));
    require(!pixels.is_empty(), "frames", || "there are none to match".into())?;
    Ok(pixels)
}

/// One rising curve that gives a set of frames the histogram of another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistogramMatch {
    /// Pairs of an input and an output level, from input 0 to input 1.
    points: Vec<(f32, f32)>,
}

impl HistogramMatch {
    /// Maps each quantile of `frames` to that of `reference`. Levels that `frames` never reach go on to black and
    /// white. Fails if either set is empty.
    pub fn fit(frames: &[Image], reference: &[Image]) -> Result<Self> {
        let quantiles = |frames| -> Result<Vec<f32>> {
            let mut levels = sampled(frames)?.into_flattened();
            levels.sort_unstable_by(f32::total_cmp);
            Ok((0..POINTS).map(|point| levels[levels.len() * (2 * point + 1) / (2 * POINTS)]).collect())
        };
        let pairs: Vec<_> = quantiles(frames)?.into_iter().zip(quantiles(reference)?).collect();
        // A level that many pixels share, such as a black background, takes the middle of the levels that it meets.
        let mut points: Vec<_> = pairs.chunk_by(|a, b| a.0 == b.0).map(|tied| tied[tied.len() / 2]).collect();
        // Beyond the frames' range the curve keeps its mean slope, so that rare bright and dark spots stay distinct.
        let (first, last) = (points[0], points[points.len() - 1]);
        let slope = if last.0 > first.0 { ((last.1 - first.1) / (last.0 - first.0)).min(100.0) } else { 1.0 };
        if first.0 > 0.0 {
            points.insert(0, (0.0, first.1 - slope * first.0));
        }
        if last.0 < 1.0 {
            points.push((1.0, last.1 + slope * (1.0 - last.0)));
        }
        Ok(Self { points })
    }

    pub(super) fn check(&self) -> Result<()> {
        let bounded = self.points.iter().all(|(input, output)| (0.0..=1.0).contains(input) && output.abs() <= 101.0);
        let rising = self.points.is_sorted_by(|a, b| a.0 < b.0);
        require(self.points.len() > 1 && bounded && rising, "curve", || "it needs two or more points in order".into())
    }

    pub(super) fn run(&self, image: &Image, _seed: u64) -> Result<Image> {
        Ok(image.map_units(|level| {
            let next = self.points.partition_point(|point| point.0 < level).clamp(1, self.points.len() - 1);
            let (below, above) = (self.points[next - 1], self.points[next]);
            (below.1 + (above.1 - below.1) * (level - below.0) / (above.0 - below.0)).clamp(0.0, 1.0)
        }))
    }
}

/// A gain and an offset for each channel that give a set of frames the means and deviations of another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColourMatch {
    /// The gain and offset of red, green and blue. Grey frames take green's.
    channels: [(f32, f32); 3],
}

impl ColourMatch {
    /// Matches `frames` to `reference`, with gains of at most 20. Fails if either set is empty.
    pub fn fit(frames: &[Image], reference: &[Image]) -> Result<Self> {
        let moments = |pixels: &[[f32; 3]], channel: usize| {
            let levels = || pixels.iter().map(|pixel| f64::from(pixel[channel]));
            let mean = levels().sum::<f64>() / pixels.len() as f64;
            (mean, (levels().map(|level| (level - mean).powi(2)).sum::<f64>() / pixels.len() as f64).sqrt())
        };
        let (frames, reference) = (sampled(frames)?, sampled(reference)?);
        let channels = [0, 1, 2].map(|channel| {
            let ((mean, deviation), wanted) = (moments(&frames, channel), moments(&reference, channel));
            let gain = if deviation > 1e-6 { (wanted.1 / deviation).min(20.0) } else { 1.0 };
            (gain as f32, (wanted.0 - gain * mean) as f32)
        });
        Ok(Self { channels })
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut numbers = self.channels.iter().flat_map(|&(gain, offset)| [gain, offset]);
        numbers.try_for_each(|number| Spread::from(number).check("gain or offset", -20.0..=20.0))
    }

    pub(super) fn run(&self, image: &Image, _seed: u64) -> Result<Image> {
        let channels = if image.channels() == 1 { &self.channels[1..2] } else { &self.channels[..] };
        let levels = image.unit_samples().into_iter().zip(channels.iter().cycle());
        Ok(image.with_units(levels.map(|(level, (gain, offset))| (gain * level + offset).clamp(0.0, 1.0))))
    }
}

//! What lenses and sensors do to a picture.

use rand::Rng;
use rand_distr::StandardNormal;

use super::affine::mirrored;
use super::tone::one_setting;
use super::{Spread, generator};
use crate::{Image, Result};

one_setting!(
    /// A Gaussian blur whose sigma is in pixels. The edges are mirrored.
    Blur(sigma: 0.0..=100.0),
    "blur"
);

impl Blur {
    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let sigma = self.sigma.draw(&mut generator(seed));
        let radius = (3.0 * sigma).round() as isize;
        if radius == 0 {
            return Ok(image.clone());
        }
        let bell: Vec<f32> = (-radius..=radius).map(|at| (-0.5 * (at as f32 / sigma).powi(2)).exp()).collect();
        let total: f32 = bell.iter().sum();
        let weights: Vec<f32> = bell.iter().map(|weight| weight / total).collect();
        let add = |sums: &mut [f32], levels: &[f32], weight: f32| {
            sums.iter_mut().zip(levels).for_each(|(sum, level)| *sum += weight * level);
        };

        let (width, channels) = (image.width(), image.channels());
        let (levels, stride) = (image.unit_samples(), width * channels);
        let mut blurred = vec![0.0; levels.len()];
        // One row blurred downwards, with mirrored pixels at both ends for the blur across.
        let mut line = vec![0.0; (width + 2 * radius as usize) * channels];
        let start_of = |x: isize| (x + radius) as usize * channels;
        for (y, row) in (0..).zip(blurred.chunks_mut(stride)) {
            line.fill(0.0);
            for (source, &weight) in (y - radius..).zip(&weights) {
                add(&mut line[start_of(0)..], &levels[mirrored(source, image.height()) * stride..][..stride], weight);
            }
            for x in (-radius..0).chain((width as isize..).take(radius as usize)) {
                let source = start_of(mirrored(x, width) as isize);
                line.copy_within(source..source + channels, start_of(x));
            }
            for (tap, &weight) in weights.iter().enumerate() {
                add(row, &line[tap * channels..], weight);
            }
        }
        Ok(image.with_units(blurred))
    }
}

one_setting!(
    /// Adds Gaussian noise to every sample, with a sigma on the scale where white is 1.
    Noise(sigma: 0.0..=1.0),
    "noise"
);

impl Noise {
    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let mut generator = generator(seed);
        let sigma = self.sigma.draw(&mut generator);
        let noise = generator.sample_iter::<f32, _>(StandardNormal);
        Ok(image.with_units(image.unit_samples().into_iter().zip(noise).map(|(level, noise)| level + sigma * noise)))
    }
}

one_setting!(
    /// Darkens by the square of the distance from the centre, until the corners have lost a share of their light.
    /// A negative share undoes the vignette of that size.
    Vignette(share: -0.95..=0.95),
    "vignette"
);

impl Vignette {
    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let share = self.share.draw(&mut generator(seed));
        let (centre_x, centre_y) = ((image.width() - 1) as f32 / 2.0, (image.height() - 1) as f32 / 2.0);
        let falloff = share.abs() / (centre_x.powi(2) + centre_y.powi(2)).max(f32::EPSILON);
        let mut levels = image.unit_samples();
        for (y, row) in levels.chunks_mut(image.width() * image.channels()).enumerate() {
            for (x, pixel) in row.chunks_mut(image.channels()).enumerate() {
                let light = 1.0 - falloff * ((x as f32 - centre_x).powi(2) + (y as f32 - centre_y).powi(2));
                let gain = if share < 0.0 { light.recip() } else { light };
                pixel.iter_mut().for_each(|level| *level *= gain);
            }
        }
        Ok(image.with_units(levels))
    }
}

//! Transforms of each sample's level, on the scale where black is 0 and white is 1.

use serde::{Deserialize, Serialize};

use super::{Spread, generator};
use crate::{Image, Result};

/// Defines a transform with one setting that may be drawn at random. Its `run` is written by hand.
macro_rules! one_setting {
    ($(#[$doc:meta])* $name:ident($setting:ident: $low:literal ..= $high:literal), $label:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $setting: Spread,
        }

        impl $name {
            #[doc = concat!("Takes a fixed or random ", stringify!($setting), " from ", $low, " to ", $high, ".")]
            pub fn new($setting: impl Into<Spread>) -> Self {
                Self { $setting: $setting.into() }
            }

            pub(super) fn check(&self) -> Result<()> {
                self.$setting.check($label, $low..=$high)
            }
        }
    };
}
pub(super) use one_setting;

one_setting!(
    /// Multiplies every sample by a factor: the camera's gain.
    Brightness(factor: 0.0..=100.0),
    "brightness"
);

impl Brightness {
    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let factor = self.factor.draw(&mut generator(seed));
        Ok(image.map_units(|level| level * factor))
    }
}

one_setting!(
    /// Multiplies every sample's distance from the image's mean by a factor.
    Contrast(factor: 0.0..=100.0),
    "contrast"
);

impl Contrast {
    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let factor = self.factor.draw(&mut generator(seed));
        let finite = image.unit_samples().into_iter().filter(|level| level.is_finite());
        let (sum, count) = finite.fold((0.0, 0.0), |(sum, count), level| (sum + f64::from(level), count + 1.0));
        let mean = (sum / count) as f32;
        Ok(image.map_units(|level| mean + (level - mean) * factor))
    }
}

one_setting!(
    /// Raises every sample to a power: above 1 darkens. Negative floats keep their sign.
    Gamma(exponent: 0.01..=100.0),
    "gamma"
);

impl Gamma {
    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let exponent = self.exponent.draw(&mut generator(seed));
        Ok(image.map_units(|level| level.abs().powf(exponent).copysign(level)))
    }
}

/// Swaps black and white.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invert;

impl Invert {
    pub(super) fn check(&self) -> Result<()> {
        Ok(())
    }

    pub(super) fn run(&self, image: &Image, _seed: u64) -> Result<Image> {
        Ok(image.map_units(|level| 1.0 - level))
    }
}

/// Maps every sample to `gain · level + offset`, held between black and white even for floats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Levels {
    gain: Spread,
    offset: Spread,
}

impl Levels {
    /// Takes a fixed or random gain and offset, each from -100 to 100.
    pub fn new(gain: impl Into<Spread>, offset: impl Into<Spread>) -> Self {
        Self { gain: gain.into(), offset: offset.into() }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.gain.check("gain", -100.0..=100.0)?;
        self.offset.check("offset", -100.0..=100.0)
    }

    pub(super) fn run(&self, image: &Image, seed: u64) -> Result<Image> {
        let mut generator = generator(seed);
        let (gain, offset) = (self.gain.draw(&mut generator), self.offset.draw(&mut generator));
        Ok(image.map_units(|level| (gain * level + offset).clamp(0.0, 1.0)))
    }
}

//! Transforms that only crop or resize.

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::{Spread, generator};
use crate::error::require;
use crate::image::check_size;
use crate::{Reframe, Region, Result};

/// The resampler keeps weights for every row and column, so a side has a limit of its own.
const MAX_SIDE: usize = 1 << 16;

fn check_sides(width: usize, height: usize) -> Result<()> {
    require([width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)), "image size", || {
        format!("{width}×{height} has a side outside 1 to {MAX_SIDE}")
    })?;
    check_size(width, height, 1)
}

/// Keeps the largest square in the middle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CenterSquare;

impl CenterSquare {
    pub(super) fn check(&self) -> Result<()> {
        Ok(())
    }

    pub(super) fn plan(&self, width: usize, height: usize, seed: u64) -> Reframe {
        let side = width.min(height);
        CenterCrop::new(side, side).plan(width, height, seed)
    }
}

/// Keeps a rectangle in the middle. A smaller image is an error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CenterCrop {
    width: usize,
    height: usize,
}

impl CenterCrop {
    /// A crop of this size.
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_sides(self.width, self.height)
    }

    pub(super) fn plan(&self, width: usize, height: usize, _seed: u64) -> Reframe {
        let (left, top) = (width.saturating_sub(self.width) / 2, height.saturating_sub(self.height) / 2);
        Reframe::Crop(Region::new(left, top, self.width, self.height))
    }
}

/// Keeps a rectangle at a random place. A smaller image is an error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RandomCrop {
    width: usize,
    height: usize,
}

impl RandomCrop {
    /// A crop of this size.
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_sides(self.width, self.height)
    }

    pub(super) fn plan(&self, width: usize, height: usize, seed: u64) -> Reframe {
        let mut generator = generator(seed);
        let left = generator.random_range(0..=width.saturating_sub(self.width));
        let top = generator.random_range(0..=height.saturating_sub(self.height));
        Reframe::Crop(Region::new(left, top, self.width, self.height))
    }
}

/// Resamples the whole image with antialiasing, as Pillow does. Floats are not clamped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resize {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) bicubic: bool,
}

impl Resize {
    /// A bilinear resize to this size, whatever the image's proportions.
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, bicubic: false }
    }

    /// Uses Pillow's bicubic filter (Catmull-Rom), which is sharper and may overshoot.
    pub fn bicubic(self) -> Self {
        Self { bicubic: true, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_sides(self.width, self.height)
    }

    pub(super) fn plan(&self, _width: usize, _height: usize, _seed: u64) -> Reframe {
        Reframe::Resize(*self)
    }
}

/// Resizes, keeping the proportions, so that the shorter side is a random multiple of a size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RandomScale {
    size: usize,
    factor: Spread,
}

impl RandomScale {
    /// The shorter side becomes `size` times `factor`, which lies from 0.01 to 100.
    pub fn new(size: usize, factor: impl Into<Spread>) -> Self {
        Self { size, factor: factor.into() }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_sides(self.size, self.size)?;
        self.factor.check("scale", 0.01..=100.0)
    }

    pub(super) fn plan(&self, width: usize, height: usize, seed: u64) -> Reframe {
        let shorter = (self.size as f64 * f64::from(self.factor.draw(&mut generator(seed)))).round().max(1.0);
        let scaled = |side: usize| (side as f64 * shorter / width.min(height) as f64).round() as usize;
        Reframe::Resize(Resize::new(scaled(width), scaled(height)))
    }
}

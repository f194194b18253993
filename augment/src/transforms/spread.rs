use std::ops::RangeInclusive;

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;

/// A setting that is fixed, as in `1.2`, or drawn uniformly for each use, as in `0.8..=1.2`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread(f32, f32);

impl From<f32> for Spread {
    fn from(value: f32) -> Self {
        Self(value, value)
    }
}

impl From<RangeInclusive<f32>> for Spread {
    fn from(range: RangeInclusive<f32>) -> Self {
        Self(*range.start(), *range.end())
    }
}

impl Spread {
    pub(crate) fn check(self, name: &'static str, allowed: RangeInclusive<f32>) -> Result<()> {
        let Self(low, high) = self;
        require(allowed.contains(&low) && allowed.contains(&high) && low <= high, name, || {
            let value =
                if low.total_cmp(&high).is_eq() { low.to_string() } else { format!("the range {low} to {high}") };
            format!("{value} does not lie from {} to {}", allowed.start(), allowed.end())
        })
    }

    pub(crate) fn draw(self, generator: &mut impl Rng) -> f32 {
        self.0 + (self.1 - self.0) * generator.random::<f32>()
    }
}

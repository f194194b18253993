//! Ridge regression onto a number.

use ndarray::{Array1, Array2, ArrayView2, ArrayView3};
use serde::{Deserialize, Serialize};

use super::{Head, Ridge};
use crate::stats::evenly;
use crate::{Part, Result, augment};

/// A fitted [`Ridge`] whose one score is a quantity.
#[derive(Clone, Debug)]
pub(crate) struct Regression {
    pub(crate) ridge: Ridge,
    units: Units,
}

/// What turns a score into the quantity. The ridge works in 32 bits, too few for a small change in a large value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Units {
    mean: f64,
    deviation: f64,
}

impl Regression {
    /// Takes features as views × images × dimensions, and a value for each of at least one image.
    pub(crate) fn fit(settings: &Ridge, features: ArrayView3<f32>, values: &[f64]) -> Result<Self> {
        let ((views, images, dimensions), values) = (features.dim(), ndarray::aview1(values));
        let units = Units { mean: values.sum() / images as f64, deviation: values.std(0.0).max(f64::MIN_POSITIVE) };
        let rows = features.to_shape((views * images, dimensions)).expect("as many numbers");
        let target = |(_, row): (usize, usize)| (values[row % images] - units.mean) / units.deviation;
        let targets = Array2::from_shape_fn((1, rows.nrows()), target);
        let shares = Array1::from_elem(rows.nrows(), 1.0 / views as f64);
        let ridge = settings.fit(rows.view(), &targets, &shares, |most| evenly(0..rows.nrows(), most))?;
        Ok(Self { ridge, units })
    }

    pub(crate) fn predict(&self, features: ArrayView2<f32>) -> Result<Vec<f64>> {
        let scores = super::scores_checked(&self.ridge, features, 1)?;
        Ok(scores.iter().map(|&score| self.units.mean + self.units.deviation * f64::from(score)).collect())
    }

    pub(crate) fn to_part(&self) -> Result<Part> {
        Ok(Part::new("regression", &self.units)?.with_child(self.ridge.to_part()?))
    }

    pub(crate) fn from_part(part: &Part) -> augment::Result<Self> {
        Ok(Self { ridge: Ridge::from_part(part.child(0)?)?, units: part.config()? })
    }
}

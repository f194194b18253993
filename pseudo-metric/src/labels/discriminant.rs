use ndarray::{Array2, ArrayView2, Axis};

use crate::Result;
use crate::linalg::{leading_eigenpairs, product, solve};

/// How far the shared covariance is drawn towards a sphere, since there are few images for each dimension.
const SHRINKAGE: f64 = 0.1;

/// Points modelled as one Gaussian a class, all with the same covariance.
pub(super) struct SharedGaussians {
    points: Array2<f64>,
    scatter: Array2<f64>,
}

impl SharedGaussians {
    pub(super) fn new(points: Array2<f64>) -> Self {
        Self { scatter: product(points.t(), points.view()), points }
    }

    /// Each point's log-likelihood in each class, up to a constant, after fitting to these memberships.
    pub(super) fn log_likelihoods(&self, memberships: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (means, covariance) = self.fit(memberships);
        let weights = solve(covariance.view(), means.view())?;
        Ok(product(self.points.view(), weights.view()) - (means * weights).sum_axis(Axis(0)) / 2.0)
    }

    /// The projection onto the span of the class means in which each class has unit variance in every direction.
    pub(super) fn discriminant_axes(&self, memberships: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (means, covariance) = self.fit(memberships);
        let means = &means - &(means.sum_axis(Axis(1)) / means.ncols() as f64).insert_axis(Axis(1));
        let weights = solve(covariance.view(), means.view())?;
        let (squares, directions) = leading_eigenpairs(product(means.t(), weights.view()).view())?;
        Ok(product(weights.view(), (directions / squares.sqrt()).view()))
    }

    /// A column for each class's mean, and the covariance.
    fn fit(&self, memberships: ArrayView2<f64>) -> (Array2<f64>, Array2<f64>) {
        let sums = product(self.points.t(), memberships);
        let means = &sums / &(memberships.sum_axis(Axis(0)) + 1e-9);
        let within = (&self.scatter - product(sums.view(), means.t())) / self.points.nrows() as f64;
        // Points have a mean variance of 1, so the floor matters only where each class is a single place.
        let sphere = (within.diag().sum() / within.nrows() as f64).max(1e-6);
        let mut covariance = within * (1.0 - SHRINKAGE);
        covariance.diag_mut().mapv_inplace(|variance| variance + SHRINKAGE * sphere);
        (means, covariance)
    }
}

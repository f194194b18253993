use ndarray::{Array2, ArrayView2, Axis};

use super::space::leading;
use crate::Result;
use crate::linalg::{leading_eigenpairs, product, solve};

/// How far the shared covariance is drawn towards a sphere, since there are few images for each dimension.
const SHRINKAGE: f64 = 0.1;
/// Full covariances cost the square of this for each class.
const MOST_AXES: usize = 32;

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

    /// Any points in the span of the class means, whitened. It is one linear map for all of them.
    ///
    /// `memberships` has no empty class. There are no columns if the means coincide.
    pub(super) fn discriminant_space(
        &self,
        memberships: ArrayView2<f64>,
        points: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        let (means, covariance) = self.fit(memberships);
        let spokes = &means - &(means.sum_axis(Axis(1)) / means.ncols() as f64).insert_axis(Axis(1));
        let weights = solve(covariance.view(), spokes.view())?;
        let (squares, directions) = leading_eigenpairs(product(spokes.t(), weights.view()).view())?;
        let axes = product(weights.view(), leading((directions / squares.sqrt()).view(), MOST_AXES));
        Ok(product(points, axes.view()))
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

//! Maximum mean discrepancies, of which KID is one.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rayon::prelude::*;

use super::label_free_metric;
use crate::linalg::{Real, lower_gram, mean_row, product, select_rows};
use crate::stats::{sample, shuffled};
use crate::{Result, check};

const SUBSET_SIZE: usize = 1000;
const SUBSET_PAIRS: usize = 100;
/// Up to this many subsets, taking every pair of rows within a set costs less than the pairs between the sets may.
const MOST_SUBSETS_IN_FULL: usize = 5;

/// The kernel inception distance: the unbiased squared MMD with the kernel (x·y / d + 1)³. It may be negative.
///
/// It is the mean over 100 pairs of subsets of up to 1,000 rows. The subsets of a set are disjoint and each is paired
/// with several others, so its own kernel matrix is computed once. With up to 5,000 rows a side every pair of rows is
/// taken, which gives the exact value that random subsets only estimate.
#[derive(Clone, Debug)]
pub struct Kid(Discrepancy);

impl Kid {
    /// Measures from these source features. Fails if there are under two rows, or a value is not finite.
    pub fn new(source: ArrayView2<f32>) -> Result<Self> {
        check::features("source features", source)?;
        Ok(Self(Discrepancy::new(Kernel::Cubic, source)))
    }

    /// The distance to these features. Fails if the features are not finite, have under two rows or differ in width
    /// from the source's.
    pub fn distance(&self, features: ArrayView2<f32>) -> Result<f64> {
        comparable(features, self.0.source.width())?;
        Ok(self.0.to(features))
    }
}

label_free_metric!(
    Kid,
    LowerIsBetter,
    |self, evidence| "kid",
    self.distance(evidence.features(self.0.source.width())?)
);

/// The squared maximum mean discrepancy from source features.
#[derive(Clone, Debug)]
pub struct Mmd {
    mean: Array1<f64>,
    gaussian: Option<Discrepancy>,
}

impl Mmd {
    /// With the kernel x·y and the biased estimator: the squared distance between the means. Fails if there are under
    /// two rows, or a value is not finite.
    pub fn linear(source: ArrayView2<f32>) -> Result<Self> {
        check::features("source features", source)?;
        Ok(Self { mean: mean_row(source), gaussian: None })
    }

    /// With the kernel exp(−|x − y|² / m) and the unbiased estimator, over subsets as for [`Kid`].
    ///
    /// m is the median squared distance between distinct source rows (of up to 1,000), so it is one for all candidates.
    /// Fails if there are under two rows, or a value is not finite.
    pub fn gaussian(source: ArrayView2<f32>) -> Result<Self> {
        let linear = Self::linear(source)?;
        check::varied("source features", source)?;
        let source = linear.centred(source);
        let rows = select_rows(source.view(), &sample(source.nrows(), SUBSET_SIZE, 0)).mapv(f64::from);
        let products = lower_gram(rows.view());
        let pairs = (0..rows.nrows()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let distinct = pairs.filter(|&(a, b)| rows.row(a) != rows.row(b));
        let mut squares: Vec<_> =
            distinct.map(|(a, b)| products[[a, a]] + products[[b, b]] - 2.0 * products[[a, b]]).collect();
        check::at_least("source features", "pairs of distinct rows", squares.len(), 1)?;
        squares.sort_unstable_by(f64::total_cmp);
        let median = (squares[(squares.len() - 1) / 2] + squares[squares.len() / 2]) / 2.0;
        Ok(Self { gaussian: Some(Discrepancy::new(Kernel::Gaussian { median }, source.view())), ..linear })
    }

    /// The distance to these features. Fails if the features are not finite, have under two rows or differ in width
    /// from the source's.
    pub fn distance(&self, features: ArrayView2<f32>) -> Result<f64> {
        comparable(features, self.mean.len())?;
        Ok(self.gaussian.as_ref().map_or_else(
            || (mean_row(features) - &self.mean).pow2().sum(),
            |mmd| mmd.to(self.centred(features).view()),
        ))
    }

    /// Distances are found from products, in which an offset would drown them.
    fn centred(&self, features: ArrayView2<f32>) -> Array2<f32> {
        &features - &self.mean.mapv(|mean| mean as f32)
    }
}

label_free_metric!(
    Mmd,
    LowerIsBetter,
    |self, evidence| if self.gaussian.is_some() { "mmd-gaussian" } else { "mmd-linear" },
    self.distance(evidence.features(self.mean.len())?)
);

fn comparable(features: ArrayView2<f32>, width: usize) -> Result<()> {
    check::count("features", "columns", features.ncols(), width)?;
    check::features("features", features)
}

/// The unbiased squared discrepancy from a source, whose own term is computed once.
#[derive(Clone, Debug)]
struct Discrepancy {
    kernel: Kernel,
    source: Subsets,
    within_source: f64,
}

impl Discrepancy {
    fn new(kernel: Kernel, source: ArrayView2<f32>) -> Self {
        let source = Subsets::new(source, 0);
        Self { within_source: source.mean_within(kernel), kernel, source }
    }

    fn to(&self, features: ArrayView2<f32>) -> f64 {
        let other = Subsets::new(features, 1);
        let (within, between) =
            rayon::join(|| other.mean_within(self.kernel), || self.source.mean_with(&other, self.kernel));
        self.within_source + within - 2.0 * between
    }
}

/// A set's rows, shuffled and dealt into subsets of nearly equal size.
#[derive(Clone, Debug)]
struct Subsets(Vec<Array2<f32>>);

impl Subsets {
    fn new(features: ArrayView2<f32>, seed: u64) -> Self {
        let (order, count) = (shuffled(features.nrows(), seed), features.nrows().div_ceil(SUBSET_SIZE));
        let subset = |number: usize| &order[number * order.len() / count..(number + 1) * order.len() / count];
        Self((0..count.min(SUBSET_PAIRS)).into_par_iter().map(|number| select_rows(features, subset(number))).collect())
    }

    fn width(&self) -> usize {
        self.0[0].ncols()
    }

    fn mean_within(&self, kernel: Kernel) -> f64 {
        let in_full = self.0.len() <= MOST_SUBSETS_IN_FULL;
        let partners = |a| (0..if in_full { a } else { 0 }).map(|b| Some(&self.0[b])).chain([None]);
        kernel.mean(self.0.iter().enumerate().flat_map(|(a, rows)| partners(a).map(move |b| (rows, b))).collect())
    }

    fn mean_with(&self, other: &Self, kernel: Kernel) -> f64 {
        let (many, few) = if self.0.len() >= other.0.len() { (&self.0, &other.0) } else { (&other.0, &self.0) };
        // Whole rounds only, so that every subset of the larger set weighs the same.
        let rounds = (SUBSET_PAIRS / many.len()).min(few.len());
        let round = |shift| many.iter().enumerate().map(move |(a, rows)| (rows, Some(&few[(a + shift) % few.len()])));
        kernel.mean((0..rounds).flat_map(round).collect())
    }
}

#[derive(Clone, Copy, Debug)]
enum Kernel {
    Cubic,
    Gaussian { median: f64 },
}

impl Kernel {
    /// The mean over the pairs of rows between two subsets, or within one that has no partner.
    fn mean(self, pairs: Vec<(&Array2<f32>, Option<&Array2<f32>>)>) -> f64 {
        let widened = |rows: &Array2<f32>| rows.mapv(f64::from);
        let sums: Vec<(f64, usize)> = match pairs[..] {
            // Over a million pairs and more, the round-off of single precision averages out.
            [(a, b)] => vec![self.sum(&widened(a), b.map(widened).as_ref())],
            _ => pairs.par_iter().with_max_len(1).map(|&(a, b)| self.sum(a, b)).collect(),
        };
        sums.iter().map(|sum| sum.0).sum::<f64>() / sums.iter().map(|sum| sum.1).sum::<usize>() as f64
    }

    /// The sum, and the number of pairs in it.
    fn sum<T: Real>(self, a: &Array2<T>, b: Option<&Array2<T>>) -> (f64, usize) {
        let products = b.map_or_else(|| lower_gram(a.view()), |b| product(a.view(), b.t()));
        let partners = |row| b.map_or(row, Array2::nrows);
        let row_products = |row| products.row(row).slice_move(ndarray::s![..partners(row)]);
        let sum = match self {
            Self::Cubic => {
                let scale = 1.0 / a.ncols() as f64;
                let add_cube = |sum: f64, &product: &T| sum + (product.into() * scale + 1.0).powi(3);
                (0..a.nrows()).map(|row| row_products(row).fold(0.0, add_cube)).sum()
            }
            Self::Gaussian { median } => {
                let squares = |rows: &Array2<T>| rows.map_axis(Axis(1), |row| -> f64 { row.dot(&row).into() });
                let (a_squares, b_squares) = (squares(a), squares(b.unwrap_or(a)));
                let row_sum = |row: usize| -> f64 {
                    let kernel = |(&product, square): (&T, &f64)| {
                        ((2.0 * product.into() - a_squares[row] - square) / median).exp()
                    };
                    row_products(row).iter().zip(&b_squares).map(kernel).sum()
                };
                (0..a.nrows()).map(row_sum).sum()
            }
        };
        (sum, (0..a.nrows()).map(partners).sum())
    }
}

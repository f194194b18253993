use std::path::Path;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
#[cfg(feature = "tables")]
use ndarray_npy::WriteNpyExt;

use super::label_free_metric;
use crate::linalg::{by_rows, fewest_rows, mean_row, nuclear_norm_of_product};
use crate::{Error, Result, check};

/// How many rows for each column statistics may hold before they are compacted.
const ROWS_PER_COLUMN: usize = 8;

/// The Fréchet distance between Gaussians fitted to two sets of features, with covariances over n − 1.
///
/// Values compare only between features of the same network and resize.
#[derive(Clone, Debug)]
pub struct Fid(FidStatistics);

impl Fid {
    /// Measures from these source features. Fails if there are under two rows, or a value is not finite.
    pub fn new(source: ArrayView2<f32>) -> Result<Self> {
        check::features("source features", source)?;
        Self::from_statistics(FidStatistics::of(source)?)
    }

    /// Measures from a source that was accumulated or saved. Fails if they hold under two rows.
    pub fn from_statistics(mut source: FidStatistics) -> Result<Self> {
        check::at_least("FID statistics", "rows", source.count, 2)?;
        source.compact(1)?;
        Ok(Self(source))
    }

    /// The distance to these features. Fails if the features are not finite, have under two rows or differ in width
    /// from the source's.
    pub fn distance(&self, features: ArrayView2<f32>) -> Result<f64> {
        self.distance_to(&FidStatistics::of(features)?)
    }

    /// The distance to features that were accumulated or saved. Fails if they hold under two rows, or differ in width
    /// from the source's.
    pub fn distance_to(&self, other: &FidStatistics) -> Result<f64> {
        let (a, b) = (&self.0, other);
        check::at_least("features", "rows", b.count, 2)?;
        check::count("features", "columns", b.mean.len(), a.mean.len())?;
        let (a_degrees, b_degrees) = ((a.count - 1) as f64, (b.count - 1) as f64);
        let squares = |rows: &Array2<f64>| rows.fold(0.0, |sum, value| sum + value * value);
        // The trace of the root of the covariances' product is this nuclear norm, which is real even if they are singular.
        let shared = nuclear_norm_of_product(a.factor.view(), b.factor.view())? / (a_degrees * b_degrees).sqrt();
        let spreads = squares(&a.factor) / a_degrees + squares(&b.factor) / b_degrees;
        Ok(((&a.mean - &b.mean).pow2().sum() + spreads - 2.0 * shared).max(0.0))
    }
}

label_free_metric!(Fid, LowerIsBetter, |self, evidence| "fid", self.distance(evidence.features(self.0.mean.len())?));

/// The mean and covariance of features, in double precision and in memory that does not grow with their number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FidStatistics {
    count: usize,
    mean: Array1<f64>,
    /// Rows whose outer products sum to the scatter. Until there are many, they are just the centred features.
    factor: Array2<f64>,
}

impl FidStatistics {
    /// The statistics of these features. Fails if a value is not finite.
    pub fn of(features: ArrayView2<f32>) -> Result<Self> {
        let mut statistics = Self::default();
        statistics.add(features)?;
        Ok(statistics)
    }

    /// The number of rows that went in.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds a batch of features. Fails if a value is not finite, or the width differs from earlier batches.
    pub fn add(&mut self, features: ArrayView2<f32>) -> Result<()> {
        check::at_least("features", "columns", features.ncols(), 1)?;
        check::finite("features", features)?;
        features.axis_chunks_iter(Axis(0), ROWS_PER_COLUMN * features.ncols()).try_for_each(|batch| {
            let mean = mean_row(batch);
            // Column by column, which is how the product of its columns reads it.
            let factor = by_rows(batch.t(), |column, value| f64::from(value) - mean[column]).reversed_axes();
            self.merge(Self { count: batch.nrows(), mean, factor })
        })
    }

    /// Adds everything that went into other statistics. Fails if their widths differ.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            check::count("features", "columns", other.mean.len(), self.mean.len())?;
            let (gap, share) = (&other.mean - &self.mean, other.count as f64 / (self.count + other.count) as f64);
            // The gap between the means adds one more outer product to the scatter (Chan, Golub and LeVeque).
            let between = (&gap * (self.count as f64 * share).sqrt()).insert_axis(Axis(0));
            for rows in [other.factor, between] {
                self.factor.append(Axis(0), rows.view()).expect("the widths are equal");
            }
            self.mean.scaled_add(share, &gap);
            self.count += other.count;
        }
        self.compact(ROWS_PER_COLUMN)
    }

    /// Saves them atomically as a `.npy` array: a row that repeats the count, the mean, and then rows `F` for which
    /// `FᵀF / (count − 1)` is the covariance. Fails if the file cannot be written.
    #[cfg(feature = "tables")]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut compact = self.clone();
        compact.compact(1)?;
        let mut table = Array2::from_elem((compact.factor.nrows() + 2, self.mean.len()), self.count as f64);
        table.row_mut(1).assign(&self.mean);
        table.slice_mut(s![2.., ..]).assign(&compact.factor);
        Ok(fewshot_core::internal::write_atomically(path, |file| table.write_npy(file).map_err(std::io::Error::other))?)
    }

    /// Loads what [`save`](Self::save) wrote. Fails if the file cannot be read, or holds something else.
    #[cfg(feature = "tables")]
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let table: Array2<f64> = crate::input::read_npy(path)?;
        let count = table.first().copied().unwrap_or_default();
        let counted = table.nrows() >= 2 && table.row(0).iter().all(|&cell| cell == count);
        if !(counted && f64::from(count as u32) == count && table.iter().all(|cell| cell.is_finite())) {
            return Err(Error::Table { path: path.into(), reason: "it does not hold saved FID statistics".into() });
        }
        Ok(Self { count: count as usize, mean: table.row(1).to_owned(), factor: table.slice(s![2.., ..]).to_owned() })
    }

    fn compact(&mut self, most_rows_per_column: usize) -> Result<()> {
        if self.factor.nrows() > most_rows_per_column * self.factor.ncols() {
            self.factor = fewest_rows(self.factor.view())?;
        }
        Ok(())
    }
}

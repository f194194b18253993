//! Holds out whole levels of a quantity, and learns from the errors how far a reading can be trusted.

use std::collections::{BTreeMap, HashMap};

use ndarray::ArrayView3;

use super::folds::Groups;
use super::{Gallery, Split};
use crate::head::{Regression, select};
use crate::{Error, Result, Ridge};

/// Each of a few units is held out alone. Past so many images, a fifth fewer hardly weakens the fit.
const MOST_FOLDS: usize = 20;
const FOLDS_WHEN_MANY: (usize, usize) = (400, 5);
/// The share of further readings that an interval should hold the truth for.
pub(crate) const COVERAGE: f64 = 0.9;

/// Training images in folds that part no *unit*: images of one group, or of one value.
///
/// So an error that is measured here is that of a new clip at a level that was never seen.
#[derive(Clone, Debug)]
pub struct Levels {
    values: Vec<f64>,
    unit: Vec<usize>,
    splits: Vec<Split>,
}

impl Levels {
    /// Takes a value for each of the gallery's images. Fails if they do not differ.
    pub fn new(gallery: &Gallery, values: &[f64]) -> Result<Self> {
        if values.iter().all(|&value| value == values[0]) {
            return Err(Error::OneValue { images: values.len() });
        }
        let given = |image: usize| gallery.examples()[image].group;
        let group = |image: usize| (given(image), given(image).is_none().then(|| gallery.folds().group[image]));
        let join = |by_group: bool, by_value: bool| {
            let (mut units, mut of_group, mut of_value) = (Groups::new(values.len()), HashMap::new(), HashMap::new());
            for (image, value) in values.iter().enumerate() {
                // Stills that look alike but differ in value are what there is to tell apart, and no copies.
                let key = (group(image), given(image).is_none().then_some(value.to_bits()));
                let firsts = [*of_group.entry(key).or_insert(image), *of_value.entry(value.to_bits()).or_insert(image)];
                let wanted = firsts.into_iter().zip([by_group, by_value]).filter(|(_, is_wanted)| *is_wanted);
                wanted.for_each(|(first, _)| units.join(image, first, usize::MAX));
            }
            Vec::from_iter((0..values.len()).map(|image| units.root(image)))
        };
        // With two levels, or one clip for them all, holding one out would leave nothing to draw a line through.
        let ways = [(true, true), (false, true), (true, false)].into_iter().map(|(group, value)| join(group, value));
        let unit = ways.into_iter().find(|unit| members(unit).len() >= 3).unwrap_or_else(|| join(false, false));
        Ok(Self::of_units(values.to_vec(), unit))
    }

    fn of_units(values: Vec<f64>, unit: Vec<usize>) -> Self {
        let mut units = members(&unit);
        // Units are dealt out in the order of their values, so that every fold spans the range.
        units.sort_by(|a, b| values[a[0]].total_cmp(&values[b[0]]));
        let folds = units.len().min(if values.len() > FOLDS_WHEN_MANY.0 { FOLDS_WHEN_MANY.1 } else { MOST_FOLDS });
        let mut fold_of = vec![0; values.len()];
        for (rank, images) in units.iter().enumerate() {
            images.iter().for_each(|&image| fold_of[image] = rank % folds);
        }
        let split = |fold| (0..values.len()).partition::<Vec<usize>, _>(|&image| fold_of[image] != fold);
        let splits = (0..folds).map(split).filter(|(kept, _)| !kept.is_empty()).collect();
        Self { values, unit, splits }
    }

    /// The same for some of the images, which are numbered afresh.
    pub fn select(&self, images: &[usize]) -> Self {
        let (values, unit) = images.iter().map(|&image| (self.values[image], self.unit[image])).unzip();
        Self::of_units(values, unit)
    }

    pub(crate) fn splits(&self) -> &[Split] {
        &self.splits
    }

    pub(crate) fn unit(&self, image: usize) -> usize {
        self.unit[image]
    }

    pub(crate) fn units(&self) -> usize {
        members(&self.unit).len()
    }

    /// The error of each image, in each of its first `views`, from a ridge that did not learn it. Features are views ×
    /// images × dimensions. Fails if the ridge does.
    pub fn errors(&self, ridge: &Ridge, features: ArrayView3<f32>, views: usize) -> Result<Vec<(usize, f64)>> {
        let mut errors = Vec::new();
        for (kept, held_out) in &self.splits {
            let values = Vec::from_iter(kept.iter().map(|&image| self.values[image]));
            let head = Regression::fit(ridge, select(features, kept).view(), &values)?;
            for view in select(features, held_out).outer_iter().take(views) {
                let read = held_out.iter().zip(head.predict(view)?);
                errors.extend(read.map(|(&image, value)| (image, value - self.values[image])));
            }
        }
        Ok(errors)
    }

    /// The root mean square of some [`errors`](Self::errors), with every unit weighing the same, as a share of the values'
    /// standard deviation.
    pub fn relative_error(&self, errors: &[(usize, f64)]) -> f64 {
        self.typical_error(errors) / ndarray::aview1(&self.values).std(0.0).max(f64::MIN_POSITIVE)
    }

    fn typical_error(&self, errors: &[(usize, f64)]) -> f64 {
        let mut units = BTreeMap::<usize, (f64, f64)>::new();
        for &(image, error) in errors {
            let (squares, count) = units.entry(self.unit[image]).or_default();
            (*squares, *count) = (*squares + error * error, *count + 1.0);
        }
        (units.values().map(|(squares, count)| squares / count).sum::<f64>() / units.len().max(1) as f64).sqrt()
    }

    /// Half the width of an interval that covers on a new unit.
    ///
    /// A unit's frames share most of their error, so each unit counts as one observation in Student's t. Where the errors
    /// are far from normal, their own quantile may be wider, and is then taken.
    pub(crate) fn half_width(&self, errors: &[(usize, f64)]) -> f64 {
        let mut sizes = Vec::from_iter(errors.iter().map(|(_, error)| error.abs()));
        sizes.sort_by(f64::total_cmp);
        let quantile = sizes.get((COVERAGE * sizes.len() as f64) as usize).copied().unwrap_or(0.0);
        quantile.max(student_95(self.units().max(2) - 1) * self.typical_error(errors))
    }
}

fn members(unit: &[usize]) -> Vec<Vec<usize>> {
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    unit.iter().enumerate().for_each(|(image, &unit)| members.entry(unit).or_default().push(image));
    members.into_values().collect()
}

/// The 95% quantile of Student's t, by Fisher's series in 1 ÷ the degrees of freedom.
fn student_95(freedom: usize) -> f64 {
    [0.434, 0.983, 1.420, 1.524, 1.645].iter().fold(0.0, |sum, term| sum / freedom as f64 + term)
}

#[cfg(test)]
mod tests {
    #[test]
    fn student_quantiles_match_the_tables() {
        for (freedom, quantile) in [(2, 2.920), (3, 2.353), (10, 1.812), (100, 1.660)] {
            assert!((super::student_95(freedom) - quantile).abs() < 0.01, "{freedom}");
        }
    }
}

//! The patches of normal frames, from which any other patch's distance says how unusual it is.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rayon::prelude::*;

use crate::distance::{sketch, smallest};
use crate::linalg::{product, select_rows};
use crate::stats::argmax;
use crate::{Part, augment};

/// The patches that a bank keeps. Searching so many takes about a sixth of the time that embedding a frame does.
const MOST_KEPT: usize = 4096;
/// The patches that may wait to be thinned, which bounds the memory.
const MOST_WAITING: usize = 12_288;
/// Thinning compares patches by a sketch of at most this width.
const SKETCH: usize = 192;
/// The rows of one task in a search.
const BLOCK: usize = 256;
/// Thinning chooses among so many of the furthest patches between two passes over them all.
const CANDIDATES: usize = 512;

/// A bounded set of patches that covers all those that it was given.
#[derive(Clone, Debug, Default)]
pub struct Bank {
    rows: Array2<f32>,
    /// The number that came with each row, such as that of its image.
    owners: Vec<usize>,
    /// Half of each row's squared length.
    halves: Vec<f32>,
}

impl Bank {
    /// A frame is judged by so many of its most unusual patches: few enough for a small fault, and more than one, which
    /// any speck would sway.
    pub const WORST: usize = 4;

    /// The number of patches.
    pub fn size(&self) -> usize {
        self.owners.len()
    }

    /// The width of a patch's features, once there are any.
    pub fn width(&self) -> Option<usize> {
        (self.size() > 0).then_some(self.rows.ncols())
    }

    /// Adds patches, which must have the bank's [width](Self::width). Call [`thin`](Self::thin) after the last.
    pub fn add(&mut self, patches: ArrayView2<f32>, owner: usize) {
        if self.size() == 0 {
            self.rows = Array2::zeros((0, patches.ncols()));
        }
        self.rows.append(Axis(0), patches).expect("patches of one width");
        self.halves.extend(halves(patches));
        self.owners.resize(self.rows.nrows(), owner);
        if self.size() > MOST_WAITING {
            self.thin();
        }
    }

    /// Keeps patches in turn, each about the furthest from those already kept. So a rare patch stays, while the thousands
    /// that show plain background make room.
    pub fn thin(&mut self) {
        if self.size() <= MOST_KEPT {
            return;
        }
        let rows = sketch(self.rows.view(), SKETCH.min(self.rows.ncols()));
        *self = self.select(&Self { halves: halves(rows.view()), owners: self.owners.clone(), rows }.covering());
    }

    /// One [thinned](Self::thin) bank of the patches of several, which have one width.
    pub(crate) fn joined<'a>(banks: impl Iterator<Item = &'a Self>) -> Self {
        let banks = Vec::from_iter(banks.filter(|bank| bank.size() > 0));
        let rows = ndarray::concatenate(Axis(0), &Vec::from_iter(banks.iter().map(|bank| bank.rows.view())));
        let (owners, halves) =
            banks.iter().flat_map(|bank| bank.owners.iter().zip(&bank.halves)).unzip::<_, _, Vec<usize>, Vec<f32>>();
        let mut joined = Self { rows: rows.unwrap_or_default(), owners, halves };
        joined.thin();
        joined
    }

    /// The rows that thinning keeps.
    fn covering(&self) -> Vec<usize> {
        let (mut kept, mut latest, mut apart) = (Vec::new(), vec![0], vec![f32::MAX; self.size()]);
        while !latest.is_empty() {
            let chosen = select_rows(self.rows.view(), &latest);
            let chosen_halves = halves(chosen.view());
            apart.par_chunks_mut(BLOCK).enumerate().for_each(|(block, apart)| {
                for (apart, row) in apart.iter_mut().zip(self.block(block, chosen.view(), &chosen_halves).rows()) {
                    *apart = row.fold(*apart, |least, &distance| least.min(distance));
                }
            });
            latest.iter().for_each(|&row| apart[row] = 0.0);
            kept.append(&mut latest);
            latest = self.furthest(&apart, MOST_KEPT - kept.len());
        }
        kept
    }

    /// Up to `most` rows that lie far from the kept ones, by `apart`, and from each other.
    fn furthest(&self, apart: &[f32], most: usize) -> Vec<usize> {
        let candidates = smallest(apart.iter().map(|apart| -apart), CANDIDATES);
        let rows = select_rows(self.rows.view(), &candidates);
        let products = product(rows.view(), rows.t());
        let mut apart = Vec::from_iter(candidates.iter().map(|&row| apart[row]));
        // Well below the nearest candidate, rows that are no candidates would be better.
        let (floor, mut chosen) = ((0.9 * apart[apart.len() - 1]).max(0.0), Vec::new());
        while let next = argmax(&apart)
            && apart[next] > floor
            && chosen.len() < most
        {
            for (other, apart) in apart.iter_mut().enumerate() {
                *apart = apart.min((products[[next, next]] + products[[other, other]]) / 2.0 - products[[next, other]]);
            }
            chosen.push(candidates[next]);
        }
        chosen
    }

    /// Half the squared distance from each patch to the nearest row whose owner `counts`. For features of unit length,
    /// that is the cosine distance.
    pub fn distances(&self, patches: ArrayView2<f32>, counts: impl Fn(usize) -> bool + Sync) -> Array1<f32> {
        let (own, far) = (halves(patches), || Array1::from_elem(patches.nrows(), f32::MAX));
        let nearer = |mut least: Array1<f32>, other: ndarray::ArrayView1<f32>| {
            least.zip_mut_with(&other, |least, &other| *least = least.min(other.max(0.0)));
            least
        };
        let search = |(block, owners): (usize, &[usize])| {
            let distances = self.block(block, patches, &own);
            distances
                .outer_iter()
                .zip(owners)
                .filter(|(_, owner)| counts(**owner))
                .map(|(row, _)| row)
                .fold(far(), nearer)
        };
        self.owners.par_chunks(BLOCK).enumerate().map(search).reduce(far, |a, b| nearer(a, b.view()))
    }

    /// The positions of the `count` most unusual patches, worst first. If there are fewer, they are repeated.
    pub fn worst(distances: &Array1<f32>, count: usize) -> Vec<usize> {
        smallest(distances.iter().map(|distance| -distance), count).into_iter().cycle().take(count).collect()
    }

    /// The mean distance of the [`WORST`](Self::WORST) patches.
    pub fn score(distances: &Array1<f32>) -> f32 {
        Self::worst(distances, Self::WORST).into_iter().map(|patch| distances[patch] / Self::WORST as f32).sum()
    }

    /// Half the squared distances, as the rows of one block × patches.
    fn block(&self, block: usize, patches: ArrayView2<f32>, patch_halves: &[f32]) -> Array2<f32> {
        let rows = block * BLOCK..self.size().min((block + 1) * BLOCK);
        let mut distances = product(self.rows.slice(ndarray::s![rows.clone(), ..]), patches.t());
        for (mut row, own) in distances.outer_iter_mut().zip(&self.halves[rows]) {
            row.zip_mut_with(&ndarray::aview1(patch_halves), |product, other| *product = own + other - *product);
        }
        distances
    }

    fn select(&self, rows: &[usize]) -> Self {
        let (owners, halves) = rows.iter().map(|&row| (self.owners[row], self.halves[row])).unzip();
        Self { rows: select_rows(self.rows.view(), rows), owners, halves }
    }

    /// The bank with its owners renumbered, and without the patches of those that get no number.
    pub(crate) fn renumbered(&self, number: impl Fn(usize) -> Option<usize>) -> Self {
        let renumber = |row: usize| Some((row, number(self.owners[row])?));
        let (rows, owners): (Vec<_>, Vec<_>) = (0..self.size()).filter_map(renumber).unzip();
        Self { owners, ..self.select(&rows) }
    }

    /// The saved form. Fails only if JSON cannot be written.
    pub fn to_part(&self) -> augment::Result<Part> {
        Ok(Part::new("bank", &self.owners)?.with_tensor("rows", self.rows.shape(), self.rows.iter().copied().collect()))
    }

    /// Fails if the part is damaged.
    pub fn from_part(part: &Part) -> augment::Result<Self> {
        let (owners, values): (Vec<usize>, _) = (part.config()?, &part.tensor("rows")?.data);
        let rows = Array2::from_shape_vec((owners.len(), values.len() / owners.len().max(1)), values.clone()).ok();
        let rows =
            rows.filter(|rows| !rows.is_empty()).ok_or_else(|| part.damaged("its rows do not fit their owners"))?;
        Ok(Self { halves: halves(rows.view()), rows, owners })
    }
}

fn halves(rows: ArrayView2<f32>) -> Vec<f32> {
    rows.outer_iter().map(|row| row.dot(&row) / 2.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mix_seed;

    fn random(rows: usize, seed: u64) -> Array2<f32> {
        Array2::from_shape_fn((rows, 3), |(row, column)| {
            (mix_seed(seed, (3 * row + column) as u64) % 1000) as f32 / 1e3
        })
    }

    #[test]
    fn distances_are_those_of_a_plain_search() {
        let (mut bank, [kept, masked, queries]) = (Bank::default(), [0, 1, 2].map(|seed| random(300, seed)));
        bank.add(masked.view(), 0);
        bank.add(kept.view(), 1);
        let expected = crate::distance::nearest(queries.view(), kept.view(), &Vec::from_iter(0..300));
        for (found, expected) in bank.distances(queries.view(), |owner| owner == 1).into_iter().zip(expected) {
            assert!((found - expected * expected / 2.0).abs() < 1e-5);
        }
    }

    #[test]
    fn thinning_covers_every_patch_and_keeps_a_rare_one() {
        let (mut bank, rare) = (Bank::default(), ndarray::array![[1.5, 1.5, 1.5]]);
        (0..4).for_each(|seed| bank.add(random(10_000, seed).view(), 0));
        bank.add(rare.view(), 1);
        bank.thin();
        assert_eq!((bank.size(), bank.distances(rare.view(), |_| true)[0]), (MOST_KEPT, 0.0));
        // A grid of so many points in the unit cube would leave gaps of 0.054.
        let widest = bank.distances(random(10_000, 0).view(), |_| true).fold(0.0_f32, |a, &b| a.max(b));
        assert!((2.0 * widest).sqrt() < 0.09, "{widest}");
    }
}

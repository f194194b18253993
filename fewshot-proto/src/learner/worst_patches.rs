//! The embedder of the recipe for small faults.

use std::sync::Arc;

use fewshot_core::internal::Bank;
use fewshot_core::ndarray::{Array1, Array2, Axis, stack};
use fewshot_core::{Embedder, Image, Part, Registry, Result, augment};
use rayon::prelude::*;

use super::mixer::Mixer;
use super::pooling::Pooling;

/// Describes a frame by its most unusual patches, beside the mean and the deviation of all.
pub(crate) struct WorstPatches {
    pub(super) patches: Arc<dyn Embedder>,
    pub(super) bank: Bank,
    pub(super) mixer: Mixer,
}

/// One row a frame: of the worst patches, of the mean of all, and of their deviation.
pub(super) type Blocks = [Array2<f32>; 3];

/// `counts` says whether a frame, by its position, may be compared with an owner's patches.
pub(super) fn pool(
    patches: &dyn Embedder,
    bank: &Bank,
    frames: &[Image],
    counts: impl Fn(usize, usize) -> bool + Sync,
) -> Result<Blocks> {
    let of_frame = |(n, frame)| {
        let grid = patches.patches(frame)?;
        let rows = grid.to_shape((grid.dim().0 * grid.dim().1, grid.dim().2)).expect("as many numbers");
        if bank.width() != Some(rows.ncols()) {
            let (found, expected) = (vec![rows.ncols()], Vec::from_iter(bank.width()));
            return Err(fewshot_core::ModelError::Shape { what: "the patches", found, expected }.into());
        }
        let worst = Bank::worst(&bank.distances(rows.view(), |owner| counts(n, owner)), Bank::WORST);
        let worst = rows.select(Axis(0), &worst).sum_axis(Axis(0)) / Bank::WORST as f32;
        Ok([worst, Pooling::Mean.apply(grid.view()), Pooling::Spread.apply(grid.view())])
    };
    let rows: Vec<[Array1<f32>; 3]> = frames.par_iter().enumerate().map(of_frame).collect::<Result<_>>()?;
    let block = |block: usize| stack(Axis(0), &Vec::from_iter(rows.iter().map(|row| row[block].view())));
    Ok([0, 1, 2].map(|n| block(n).unwrap_or_default()))
}

impl WorstPatches {
    pub(crate) const KIND: &str = "worst_patches";

    pub(crate) fn load(part: &Part, registry: &Registry) -> augment::Result<Self> {
        let (patches, bank) = (registry.load(part.child(0)?)?, Bank::from_part(part.child(1)?)?);
        Ok(Self { patches, bank, mixer: Mixer::load(part, part.config()?)? })
    }
}

impl Embedder for WorstPatches {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        if images.is_empty() {
            return Ok(Array2::zeros((0, self.mixer.centre.len())));
        }
        self.mixer.apply(&pool(&*self.patches, &self.bank, images, |_, _| true)?.each_ref().map(Array2::view))
    }

    fn to_part(&self) -> Result<Part> {
        let part = self.mixer.save_into(Part::new(Self::KIND, &self.mixer.shares)?);
        Ok(part.with_child(self.patches.to_part()?).with_child(self.bank.to_part()?))
    }
}

//! Which frames to label, when there is no model yet.

use fewshot_core::internal::for_each_batch;
use fewshot_core::stats::evenly;
use fewshot_core::{Dataset, Subset, Suggestion, Transform, fit_intake};
use fewshot_nn::{Architecture, Result};

use super::Learner;
use super::embedder::PooledEmbedder;
use super::pooled::Pooled;
use super::recipe::Recipe;

/// The frames that the intensity window and the features' scales are fitted on.
const SAMPLED_FRAMES: usize = 48;

impl Learner {
    /// Up to `count` frames of an unlabelled set that show all of its states, in groups: see [`suggest`](crate::suggest).
    ///
    /// The features are ResNet-18's for texture, unless another encoder is set. Fails if the weights cannot be had, or as
    /// `suggest` does.
    pub fn suggest(&self, frames: &dyn Dataset, count: usize) -> Result<Vec<Suggestion>> {
        self.check()?;
        let mut recipe = Recipe::on(self.encoder.unwrap_or(Architecture::ResNet18), 1.0).remove(0).without_deepest();
        recipe = recipe.resized(|pass| self.size.unwrap_or(pass.size));
        let sample = Subset::new(frames, evenly(0..frames.len(), SAMPLED_FRAMES))?;
        let intake = fit_intake(&self.intake.clone().reduce_to(recipe.passes()[0].size), &sample)?;
        let networks =
            self.networks(std::slice::from_ref(&recipe), intake.depth(), &|encoder| self.pretrained(encoder))?;
        let (blocks, mut pooled) = (recipe.blocks(), Pooled::default());
        for_each_batch(&sample, intake.least_side(), "sampling", &self.progress, |_, images| {
            let taken = images.iter().map(|image| intake.apply(image, 0)).collect::<Result<Vec<_>, _>>()?;
            pooled.append(&networks, &blocks, &None, &taken)
        })?;
        let embedder = PooledEmbedder { networks, blocks, mixer: pooled.mixer(&recipe, &[None]) };
        Ok(fewshot_core::suggest(&embedder, &intake, frames, count, &self.progress)?)
    }
}

//! The learner's steps: choose features and a head, then disturbances, then flips, then embed what is left.

use std::sync::Arc;

use fewshot_core::augment::{HorizontalFlip, Intake, QuarterTurns, VerticalFlip};
use fewshot_core::internal::for_each_batch;
use fewshot_core::ndarray::{Array2, Array3, ArrayView2, Axis, concatenate};
use fewshot_core::validate::Gallery;
use fewshot_core::{Dataset, Embedder, Image, Progress, Subset, Transform, mix_seed};
use fewshot_nn::Result;
use rayon::prelude::*;

use super::disturbance::Disturbances;
use super::embedder::{Networks, PooledEmbedder};
use super::pooled::{Pooled, Variant};
use super::recipe::{Kind, REFERENCE_SPEED, Recipe};
use super::search::{Outcome, Search};
use crate::Ridge;

/// The most time that embedding flipped copies may take, by the cost model.
pub(super) const FLIPS_MS: f64 = 18_000.0;
/// With a held-out accuracy above this, flips and finer patches are not worth their time.
pub(super) const GOOD_ENOUGH: f64 = 0.95;
/// Flips that are wrong raise the loss a lot, so a near tie means that all are right, and more copies are then better.
const ALL_FLIPS_FAVOUR: f64 = 0.98;
/// About how many disturbed copies show their whole range, and the most of them for one image.
const DISTURBED: (usize, usize) = (120, 4);

/// In a fixed scene, another choice must cut the loss to this share, to displace the one that best survives a drift.
pub(super) const FAVOUR: f64 = 0.7;

/// What a model is made of.
pub(super) struct Chosen {
    pub(super) embedder: Arc<dyn Embedder>,
    pub(super) head: Ridge,
    pub(super) views: Vec<Arc<dyn Transform>>,
    pub(super) description: String,
    /// Views × images × dimensions.
    pub(super) features: Array3<f32>,
}

/// A transform that makes a copy of each image, and the number that sets this copy's random amounts apart.
pub(super) type View = (Arc<dyn Transform>, u64);
/// A view with its name.
type Flip = (&'static str, View);

pub(super) struct Fit<'a> {
    data: &'a dyn Dataset,
    intake: &'a Intake,
    search: &'a Search,
    progress: &'a Progress,
    /// The shorter side of a frame after the intake.
    side: usize,
}

impl<'a> Fit<'a> {
    pub(super) fn new(
        data: &'a dyn Dataset,
        intake: &'a Intake,
        search: &'a Search,
        progress: &'a Progress,
    ) -> Result<Self> {
        let frame = intake.apply(&data.reduced_image(0, intake.least_side())?, 0)?;
        Ok(Self { data, intake, search, progress, side: frame.width().min(frame.height()) })
    }

    /// How a recipe does on the images as they are, and the features that it took to find out.
    pub(super) fn try_out(&self, recipe: &Recipe, networks: &Networks) -> Result<(Outcome, Pooled)> {
        let (mut pooled, trial) = (Pooled::default(), recipe.trial());
        let features = self.features(networks, &trial, &[None], &mut pooled)?;
        Ok((self.search.assess(&trial.heads()[0], features, 1)?, pooled))
    }

    /// The best of the recipes, with its head and their outcome. `pooled` has any features that are known already.
    pub(super) fn choose(
        &self,
        recipes: Vec<Recipe>,
        networks: &Networks,
        gallery: &Gallery,
        pooled: &mut Pooled,
    ) -> Result<(Recipe, Ridge, Outcome)> {
        let recipe = self.choose_recipe(recipes, networks, gallery.is_fixed_scene(), pooled)?;
        let plain = self.features(networks, &recipe, &[None], pooled)?;
        let (_, head, outcome) = self.search.best(std::slice::from_ref(&recipe), 1.0, |_| Ok(plain.clone()))?;
        Ok((recipe, head, outcome))
    }

    /// The parts of the model that was [chosen](Self::choose), with the copies that do it no harm.
    pub(super) fn complete(
        &self,
        (recipe, head, outcome): (Recipe, Ridge, Outcome),
        networks: Networks,
        mut pooled: Pooled,
    ) -> Result<Chosen> {
        let disturbances = Disturbances::harmless(|tried| {
            let features = self.features(&networks, &recipe, &[None, Some((tried.clone(), 0))], &mut pooled)?;
            Ok::<_, fewshot_nn::Error>(self.search.survives(&head, features, outcome)?)
        })?;
        let copies = if disturbances.is_empty() { 0 } else { (DISTURBED.0 / self.data.len()).clamp(1, DISTURBED.1) };
        let mut kept = vec![None];
        kept.extend((0..copies as u64).map(|copy| Some((disturbances.clone(), copy))));
        let disturbed = self.features(&networks, &recipe, &kept, &mut pooled)?;

        let cost_ms = recipe.cost_ms(&networks, REFERENCE_SPEED)?;
        let blocks = recipe.blocks();
        let embedder =
            PooledEmbedder { networks: trim(networks, &recipe)?, blocks, mixer: pooled.mixer(&recipe, &kept) };
        let affordable = (FLIPS_MS / (cost_ms * self.data.len() as f64)) as usize;
        // Objects are seldom upside down.
        let affordable = affordable.min(if recipe.kind == Kind::Object { 1 } else { 3 });
        let (flips, searched) = self.choose_flips(&embedder, &head, disturbed, outcome, affordable)?;
        let (names, flips): (Vec<&str>, Vec<View>) = flips.into_iter().unzip();
        let views = Vec::from_iter(kept.iter().flatten().map(|(tried, copy)| self.view(tried, *copy)).chain(flips));
        let features = self.embed_the_rest(&embedder, &views, searched)?;

        let flips = if names.is_empty() { "none".into() } else { names.join(", ") };
        let window = on_window(self.intake);
        let description =
            format!("{}{window}; {head}; flips: {flips}; tolerates {}", recipe.describe(), disturbances.describe());
        let views = views.into_iter().map(|view| view.0).collect();
        Ok(Chosen { embedder: Arc::new(embedder), head, views, description, features })
    }

    /// In a fixed scene, a recipe can win by noting exactly where things lie, and fail when the camera is touched. So
    /// there the recipes meet disturbed copies too, and the first, which is the most tolerant, is hard to displace.
    fn choose_recipe(
        &self,
        mut recipes: Vec<Recipe>,
        networks: &Networks,
        is_fixed_scene: bool,
        pooled: &mut Pooled,
    ) -> Result<Recipe> {
        if !self.search.is_possible() || recipes.len() == 1 {
            return Ok(recipes.swap_remove(0));
        }
        let (copies, favour) = match is_fixed_scene {
            true => (vec![None, Some((Disturbances::all(), 0))], FAVOUR),
            false => (vec![None], 1.0),
        };
        let trials: Vec<Recipe> = recipes.iter().map(Recipe::trial).collect();
        if is_fixed_scene {
            let features = self.features(networks, &trials[0], &copies, pooled)?;
            let loss = self.search.assess(&trials[0].heads()[0], features, copies.len())?.loss;
            if self.search.is_unbeatable(favour * loss, copies.len()) {
                return Ok(recipes.swap_remove(0));
            }
        }
        self.pool("choosing features", networks, &trials, &copies, pooled)?;
        Ok(recipes.swap_remove(self.search.best(&trials, favour, |trial| pooled.features(trial, &copies))?.0))
    }

    pub(super) fn view(&self, disturbances: &Disturbances, copy: u64) -> View {
        (Arc::new(disturbances.transform(self.side)), copy)
    }

    /// Hands `work` the images in batches, after the intake and the view.
    pub(super) fn each_batch(
        &self,
        stage: &str,
        images: &[usize],
        view: Option<&View>,
        mut work: impl FnMut(&[usize], &[Image]) -> Result<()>,
    ) -> Result<()> {
        let data = Subset::new(self.data, images.iter().copied())?;
        Ok(for_each_batch(&data, self.intake.least_side(), stage, self.progress, |rows, read| {
            let batch = &images[rows[0]..][..rows.len()];
            let prepare = |(image, &index): (&Image, &usize)| {
                let taken = self.intake.apply(image, 0)?;
                view.iter().try_fold(taken, |image, (view, copy)| view.apply(&image, mix_seed(*copy, index as u64)))
            };
            Ok(work(batch, &read.par_iter().zip(batch).map(prepare).collect::<Result<Vec<_>, _>>()?)?)
        })?)
    }

    /// Computes the blocks of these recipes that `pooled` still lacks, for these copies of the searched images.
    fn pool(
        &self,
        stage: &str,
        networks: &Networks,
        recipes: &[Recipe],
        copies: &[Variant],
        pooled: &mut Pooled,
    ) -> Result<()> {
        for copy in copies {
            let missing = pooled.missing(recipes, copy);
            if !missing.is_empty() {
                let view = copy.as_ref().map(|(disturbances, copy)| self.view(disturbances, *copy));
                self.each_batch(stage, &self.search.images, view.as_ref(), |_, images| {
                    Ok(pooled.append(networks, &missing, copy, images)?)
                })?;
            }
        }
        Ok(())
    }

    /// A recipe's features for these copies of the searched images, as copies × images × dimensions.
    fn features(
        &self,
        networks: &Networks,
        recipe: &Recipe,
        copies: &[Variant],
        pooled: &mut Pooled,
    ) -> Result<Array3<f32>> {
        self.pool("embedding", networks, std::slice::from_ref(recipe), copies, pooled)?;
        Ok(pooled.features(recipe, copies)?)
    }

    /// The flips that lower the held-out loss, with their names, and the searched images' features with them added.
    fn choose_flips(
        &self,
        embedder: &PooledEmbedder,
        head: &Ridge,
        features: Array3<f32>,
        outcome: Outcome,
        affordable: usize,
    ) -> Result<(Vec<Flip>, Array3<f32>)> {
        if !self.search.is_possible()
            || !self.search.is_of_classes()
            || outcome.accuracy >= GOOD_ENOUGH
            || affordable == 0
        {
            return Ok((Vec::new(), features));
        }
        let flips = flips();
        let mut flipped = Vec::new();
        for (_, flip) in &flips[..affordable] {
            let mut rows = Array2::zeros((0, features.dim().2));
            self.each_batch("trying flips", &self.search.images, Some(flip), |_, images| {
                rows.append(Axis(0), embedder.embed(images)?.view()).expect("one width");
                Ok(())
            })?;
            flipped.push(rows.insert_axis(Axis(0)));
        }
        let with = |set: &[usize]| {
            let views: Vec<_> =
                [features.view()].into_iter().chain(set.iter().map(|&flip| flipped[flip].view())).collect();
            concatenate(Axis(0), &views).expect("views of one shape")
        };
        let (mut best, mut least): (&[usize], _) = (&[], f64::INFINITY);
        for set in [&[][..], &[0], &[1], &[0, 1, 2]].into_iter().filter(|set| set.iter().all(|&flip| flip < affordable))
        {
            let loss =
                self.search.assess(head, with(set), 1)?.loss * if set.len() == 3 { ALL_FLIPS_FAVOUR } else { 1.0 };
            if loss < least {
                (best, least) = (set, loss);
            }
        }
        Ok((best.iter().map(|&flip| flips[flip].clone()).collect(), with(best)))
    }

    fn embed_the_rest(&self, embedder: &PooledEmbedder, views: &[View], searched: Array3<f32>) -> Result<Array3<f32>> {
        let rest =
            Vec::from_iter((0..self.data.len()).filter(|image| self.search.images.binary_search(image).is_err()));
        let mut features = Array3::zeros((views.len() + 1, self.data.len(), searched.dim().2));
        let views = [None].into_iter().chain(views.iter().map(Some));
        for ((view, mut features), searched) in views.zip(features.outer_iter_mut()).zip(searched.outer_iter()) {
            let mut place = |images: &[usize], rows: ArrayView2<f32>| {
                images.iter().zip(rows.outer_iter()).for_each(|(&image, row)| features.row_mut(image).assign(&row));
                Ok(())
            };
            place(&self.search.images, searched)?;
            self.each_batch("embedding", &rest, view, |batch, images| place(batch, embedder.embed(images)?.view()))?;
        }
        Ok(features)
    }
}

/// What a description says of a time window, such as `, on the mean of the last 0.5 s`.
pub(super) fn on_window(intake: &Intake) -> String {
    intake.time_window().map(|window| format!(", on {window}")).unwrap_or_default()
}

pub(super) fn flips() -> [Flip; 3] {
    [
        ("left to right", (Arc::new(HorizontalFlip::new(1.0)), 0)),
        ("top to bottom", (Arc::new(VerticalFlip::new(1.0)), 0)),
        ("both", (Arc::new(QuarterTurns(2)), 0)),
    ]
}

/// Drops the networks and layers that the recipe does not read, so that they are not saved.
fn trim(networks: Networks, recipe: &Recipe) -> Result<Networks> {
    let mut kept = Networks::new();
    for (encoder, network) in networks {
        if let Some(layer) = recipe.deepest(&network, |pass| pass.encoder == encoder) {
            kept.insert(encoder, Arc::new(Arc::into_inner(network).expect("not shared yet").up_to(&layer)?));
        }
    }
    Ok(kept)
}

//! The learner's steps: choose features and a head, then flips, then embed what is left.

use std::sync::Arc;

use fewshot_core::augment::{HorizontalFlip, Intake, QuarterTurns, VerticalFlip};
use fewshot_core::ndarray::{Array2, Array3, ArrayView2, Axis, stack};
use fewshot_core::{Dataset, Embedder, Gallery, Image, Model, ModelParams, Progress, Transform, read_reduced};
use fewshot_nn::Result;
use rayon::prelude::*;

use super::embedder::{Block, Networks, PooledEmbedder, distinct, pool};
use super::mixer::Mixer;
use super::recipe::{Kind, Recipe};
use super::search::{Outcome, Search};
use crate::Ridge;

const BATCH: usize = 32;
/// The most time that embedding flipped copies may take, by the cost model.
const FLIPS_MS: f64 = 18_000.0;
/// With a held-out accuracy above this, flips are not worth their time.
const GOOD_ENOUGH: f64 = 0.95;
/// Flips that are wrong raise the loss a lot, so a near tie means that all are right, and more copies are then better.
const ALL_FLIPS_FAVOUR: f64 = 0.98;

type View = (&'static str, Arc<dyn Transform>);

pub(super) struct Fit<'a> {
    pub(super) data: &'a dyn Dataset,
    pub(super) intake: &'a Intake,
    pub(super) search: Search,
    pub(super) progress: &'a Progress,
}

impl Fit<'_> {
    /// The settings of the best model, and the features of its support set.
    pub(super) fn run(
        &self,
        mut recipes: Vec<Recipe>,
        networks: Networks,
        gallery: &Gallery,
    ) -> Result<(ModelParams, Array3<f32>)> {
        let mut pooled = Pooled::default();
        if self.search.is_possible() && recipes.len() > 1 {
            let trials: Vec<Recipe> = recipes.iter().map(Recipe::trial).collect();
            self.pool("choosing features", &networks, &trials, &mut pooled)?;
            recipes.swap(0, self.search.best(&trials, |trial| Ok(pooled.mix(trial)?.1))?.0);
        }
        let recipe = &recipes[0];
        self.pool("embedding", &networks, &recipes[..1], &mut pooled)?;
        let (mixer, plain) = pooled.mix(recipe)?;
        let (_, head, outcome) = self.search.best(&recipes[..1], |_| Ok(plain.clone()))?;

        let cost_ms = recipe.cost_ms(&networks)?;
        let blocks = recipe.blocks.iter().map(|(block, _)| block.clone()).collect();
        let embedder = PooledEmbedder { networks: trim(networks, recipe)?, blocks, mixer };
        let affordable = (FLIPS_MS / (cost_ms * gallery.examples().len() as f64)) as usize;
        // Objects are seldom upside down.
        let affordable = affordable.min(if recipe.kind == Kind::Object { 1 } else { 3 });
        let (views, searched) = self.choose_flips(&embedder, &head, plain, outcome, affordable)?;
        let features = self.embed_the_rest(&embedder, &views, searched)?;

        let flips: Vec<&str> = views.iter().map(|view| view.0).collect();
        let flips = if flips.is_empty() { "none".into() } else { flips.join(", ") };
        let description = format!("{}; {}; flips: {flips}", recipe.describe(), head.describe());
        let views = views.into_iter().map(|view| view.1).collect();
        Ok((Model::params(Arc::new(embedder), head).views(views).description(description), features))
    }

    /// Hands `work` the images in batches, after the intake and the view.
    fn each_batch(
        &self,
        stage: &str,
        images: &[usize],
        view: Option<&View>,
        mut work: impl FnMut(&[usize], &[Image]) -> Result<()>,
    ) -> Result<()> {
        for (start, batch) in (0..).step_by(BATCH).zip(images.chunks(BATCH)) {
            self.progress.report(stage, start, images.len())?;
            let prepare = |image: Image| {
                let taken = self.intake.apply(&image, 0)?;
                Ok(view.iter().try_fold(taken, |image, view| view.1.apply(&image, 0))?)
            };
            let read = read_reduced(self.data, batch, self.intake.least_side())?;
            work(batch, &read.into_par_iter().map(prepare).collect::<Result<Vec<_>>>()?)?;
            self.progress.report(stage, start + batch.len(), images.len())?;
        }
        Ok(())
    }

    /// Adds the blocks of these recipes that are not there yet.
    fn pool(&self, stage: &str, networks: &Networks, recipes: &[Recipe], pooled: &mut Pooled) -> Result<()> {
        let blocks = recipes.iter().flat_map(|recipe| &recipe.blocks).map(|(block, _)| block);
        let missing = distinct(blocks.filter(|block| pooled.get(block).is_none()).cloned());
        if missing.is_empty() {
            return Ok(());
        }
        let mut all: Vec<Array2<f32>> = Vec::new();
        self.each_batch(stage, &self.search.images, None, |_, images| {
            for (block, rows) in pool(networks, &missing, images)?.into_iter().enumerate() {
                match all.get_mut(block) {
                    Some(earlier) => earlier.append(Axis(0), rows.view()).expect("a block has one width"),
                    None => all.push(rows),
                }
            }
            Ok(())
        })?;
        pooled.0.extend(missing.into_iter().zip(all));
        Ok(())
    }

    /// The flips that lower the held-out loss, and the searched images' features with them.
    fn choose_flips(
        &self,
        embedder: &PooledEmbedder,
        head: &Ridge,
        plain: Array2<f32>,
        outcome: Outcome,
        affordable: usize,
    ) -> Result<(Vec<View>, Array3<f32>)> {
        let flips: [View; 3] = [
            ("left to right", Arc::new(HorizontalFlip::new(1.0))),
            ("top to bottom", Arc::new(VerticalFlip::new(1.0))),
            ("both", Arc::new(QuarterTurns(2))),
        ];
        let tried = if self.search.is_possible() && outcome.accuracy < GOOD_ENOUGH { affordable } else { 0 };
        let mut flipped = Vec::new();
        for flip in &flips[..tried] {
            let mut features = Array2::zeros((0, plain.ncols()));
            self.each_batch("trying flips", &self.search.images, Some(flip), |_, images| {
                features.append(Axis(0), embedder.embed(images)?.view()).expect("one width");
                Ok(())
            })?;
            flipped.push(features);
        }
        let with = |set: &[usize]| {
            let views: Vec<_> =
                [plain.view()].into_iter().chain(set.iter().map(|&flip| flipped[flip].view())).collect();
            stack(Axis(0), &views).expect("views of one shape")
        };
        let (mut best, mut least): (&[usize], _) = (&[], outcome.loss);
        for set in [&[0][..], &[1], &[0, 1, 2]].into_iter().filter(|set| set.iter().all(|&flip| flip < tried)) {
            let loss = self.search.assess(head, with(set))?.loss * if set.len() == 3 { ALL_FLIPS_FAVOUR } else { 1.0 };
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

/// The blocks that have been computed for the searched images.
#[derive(Default)]
struct Pooled(Vec<(Block, Array2<f32>)>);

impl Pooled {
    fn get(&self, block: &Block) -> Option<&Array2<f32>> {
        self.0.iter().find(|(known, _)| known == block).map(|(_, rows)| rows)
    }

    fn mix(&self, recipe: &Recipe) -> fewshot_core::Result<(Mixer, Array2<f32>)> {
        let blocks: Vec<_> =
            recipe.blocks.iter().map(|(block, _)| self.get(block).expect("pooled first").view()).collect();
        let mixer = Mixer::fit(&blocks, recipe.blocks.iter().map(|&(_, share)| share));
        mixer.apply(&blocks).map(|features| (mixer, features))
    }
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

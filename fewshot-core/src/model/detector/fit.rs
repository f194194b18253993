//! Fills the bank, samples images against it, and scores the samples.

use std::sync::Arc;

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::{Detector, PLACE_WEIGHT, SAME_FAULT, Sample, Scores, without_place};
use crate::data::for_each_batch;
use crate::model::ModelParams;
use crate::novelty::{Bank, Limits};
use crate::stats::{argmax, evenly};
use crate::validate::Gallery;
use crate::{Dataset, Embedder, Error, Image, Progress, Result, Subset, mix_seed};

/// The patches of a sample. Twice those that a score takes, since others become the worst as the bank grows.
pub(super) const SAMPLED: usize = 2 * Bank::WORST;
/// The most normal images that keep samples.
const MOST_SAMPLED_IMAGES: usize = 100;
/// Fewer images than this get more disturbed copies each.
const FEW_IMAGES: usize = 4;
/// The images whose patches are held at a time; those of a large frame in tiles take many megabytes.
const AT_ONCE: usize = 6;

/// An image of a data set, and its position among the examples.
pub(super) type Placed = (usize, usize);

impl Detector {
    /// Starts a detector from any embedder. It finds small faults if the embedder gives [patches](Embedder::patches),
    /// whose features should have about unit length.
    pub fn params(embedder: Arc<dyn Embedder>) -> ModelParams<()> {
        ModelParams::new(embedder, ())
    }

    /// Adds normal images and their disturbed copies to the bank.
    pub(super) fn learn(&mut self, data: &dyn Dataset, images: &[Placed], progress: &Progress) -> Result<()> {
        let copies = self.recipe.views.len() * (FEW_IMAGES / images.len()).max(1);
        let mut bank = Bank::clone(&self.bank);
        self.each_copy(data, images, (0..=copies).collect(), "embedding", progress, |batch| {
            let embedded = batch.par_iter().map(|(_, _, image)| self.patches_of(image)).collect::<Result<Vec<_>>>()?;
            batch.iter().zip(embedded).try_for_each(|(&(owner, ..), (patches, _))| {
                let width = bank.width().unwrap_or(patches.ncols());
                crate::model::check("the embedder's patches", patches.view(), &[patches.nrows(), width])?;
                bank.add(patches.view(), owner);
                Ok(())
            })
        })?;
        bank.thin();
        self.bank = Arc::new(bank);
        Ok(())
    }

    /// Keeps the most unusual patches of these images, and of copies that the bank has not seen.
    pub(super) fn sample(&mut self, data: &dyn Dataset, images: &[Placed], progress: &Progress) -> Result<()> {
        let fresh = if self.recipe.views.is_empty() { 0 } else { (2 * FEW_IMAGES / images.len()).max(1) };
        let copies = [0].into_iter().chain((0..fresh).map(|copy| usize::MAX - copy)).collect();
        let (folds, mut samples) = (self.folds(), Vec::clone(&self.samples));
        let sample = |&(image, copy, ref prepared): &(usize, usize, Image)| {
            let (patches, _) = self.patches_of(prepared)?;
            let distances = self.bank.distances(patches.view(), |owner| is_apart(&folds, owner, image));
            Ok(Sample { image, is_copy: copy > 0, patches: patches.select(Axis(0), &Bank::worst(&distances, SAMPLED)) })
        };
        self.each_copy(data, images, copies, "calibrating", progress, |batch| {
            samples.extend(batch.par_iter().map(sample).collect::<Result<Vec<_>>>()?);
            Ok(())
        })?;
        self.samples = Arc::new(samples);
        Ok(())
    }

    /// As [`sample`](Self::sample), for normal images, of which only so many keep samples.
    pub(super) fn sample_normal(&mut self, data: &dyn Dataset, images: &[Placed], progress: &Progress) -> Result<()> {
        let mut all = Vec::from_iter(self.samples.iter().map(|sample| sample.image));
        all.retain(|&image| self.examples()[image].label == 0);
        all.dedup();
        let kept = evenly(all.into_iter().chain(images.iter().map(|image| image.1)), MOST_SAMPLED_IMAGES);
        let keeps = |sample: &&Sample| self.examples()[sample.image].label > 0 || kept.contains(&sample.image);
        self.samples = Arc::new(self.samples.iter().filter(keeps).cloned().collect());
        let images = Vec::from_iter(images.iter().copied().filter(|image| kept.contains(&image.1)));
        if images.is_empty() { Ok(()) } else { self.sample(data, &images, progress) }
    }

    /// Hands `work` each image's position, the number of a copy, and that copy. Copy 0 is the prepared image itself.
    fn each_copy(
        &self,
        data: &dyn Dataset,
        images: &[Placed],
        copies: Vec<usize>,
        stage: &str,
        progress: &Progress,
        mut work: impl FnMut(&[(usize, usize, Image)]) -> Result<()>,
    ) -> Result<()> {
        let (data, views) = (Subset::new(data, images.iter().map(|image| image.0))?, &self.recipe.views);
        for_each_batch(&data, self.intake().least_side(), stage, progress, |rows, frames| {
            let prepared: Vec<_> = frames.par_iter().map(|frame| self.recipe.prepare(frame)).collect::<Result<_>>()?;
            let make = |&(n, copy): &(usize, usize)| {
                let position = images[rows[n]].1;
                let seed = mix_seed(copy as u64, position as u64);
                let image = if copy == 0 {
                    prepared[n].clone()
                } else {
                    views[copy % views.len()].apply(&prepared[n], seed)?
                };
                Ok((position, copy, image))
            };
            let all = Vec::from_iter((0..rows.len()).flat_map(|n| copies.iter().map(move |&copy| (n, copy))));
            all.chunks(AT_ONCE).try_for_each(|some| {
                work(&some.par_iter().map(make).collect::<Result<Vec<_>>>()?)?;
                progress.report(stage, rows[some[0].0], images.len())
            })
        })
    }

    /// The fold of each example that can be held out, which a fault never needs to be.
    fn folds(&self) -> Vec<Option<usize>> {
        let mut folds = vec![None; self.examples().len()];
        for (fold, (_, held_out)) in self.gallery.folds().calibration_splits().into_iter().enumerate() {
            held_out.into_iter().filter(|&image| self.examples()[image].label == 0).for_each(|n| folds[n] = Some(fold));
        }
        folds
    }

    /// The detector with its threshold, faults and limits made to suit its bank, samples and examples.
    pub(super) fn calibrated(self) -> Self {
        let (folds, mut faults, mut normal) = (self.folds(), Bank::default(), Vec::new());
        for sample in self.samples.iter() {
            match self.examples()[sample.image].label {
                0 => normal.push(sample),
                label => faults.add(without_place(self.showing_the_fault(sample).view()), label),
            }
        }
        // Where nothing can be held out, fresh copies are all that there is to go by.
        let holds_out = normal.iter().any(|sample| folds[sample.image].is_some());
        normal.retain(|sample| if holds_out { folds[sample.image].is_some() } else { sample.is_copy });
        let score = |sample: &&Sample| {
            let distances = self.bank.distances(sample.patches.view(), |owner| is_apart(&folds, owner, sample.image));
            (Bank::score(&distances), sample.is_copy)
        };
        // A fold that owns the whole bank has nothing to be scored against.
        let scores: Vec<_> = normal.par_iter().map(score).filter(|score| score.0 < f32::MAX / 2.0).collect();
        let limits = Limits::new(self.examples().iter().map(|example| &example.appearance));
        Self { scores: Scores::new(&scores), faults: Arc::new(faults), limits, ..self }
    }

    /// A fault may cover fewer patches than a sample has, and the others would lend its name to anything.
    fn showing_the_fault(&self, sample: &Sample) -> Array2<f32> {
        let distances = self.bank.distances(sample.patches.view(), |_| true);
        let least = SAME_FAULT * distances[argmax(&distances)];
        sample.patches.select(Axis(0), &Vec::from_iter((0..distances.len()).filter(|&patch| distances[patch] >= least)))
    }

    pub(super) fn empty(recipe: crate::model::Recipe, gallery: Gallery, place_weight: f32) -> Self {
        let limits = Limits::new(gallery.examples().iter().map(|example| &example.appearance));
        let (bank, samples, faults, scores) = Default::default();
        Self { recipe, gallery: Arc::new(gallery), place_weight, bank, samples, faults, scores, limits }
    }
}

/// Whether an owner's patches may be used to judge an image.
fn is_apart(folds: &[Option<usize>], owner: usize, image: usize) -> bool {
    folds[image].is_none() || folds[owner] != folds[image]
}

impl ModelParams<()> {
    /// Fits a detector on normal images. Their one class names the normal state; without labels it is `normal`. Fails if
    /// there are no images or several classes, an image cannot be used, or the embedder fails.
    pub fn fit(mut self, normal: &dyn Dataset) -> Result<Detector> {
        let class = match normal.classes() {
            [] => "normal".into(),
            [class] => class.clone(),
            classes => return Err(Error::SeveralClasses { found: classes.to_vec() }),
        };
        if normal.is_empty() {
            return Err(Error::Empty { what: "the training set" });
        }
        self.fit_intake(normal)?;
        self.recipe.intake = self.recipe.intake.reading_whole();
        let examples = Gallery::read_without_classes(normal, &self.recipe.intake, &self.progress)?.examples().to_vec();
        let gallery = Gallery::new(vec![class], examples);
        let place_weight = if gallery.is_fixed_scene() { PLACE_WEIGHT } else { 0.0 };
        let mut detector = Detector::empty(self.recipe, gallery, place_weight);
        let images = Vec::from_iter((0..normal.len()).map(|index| (index, index)));
        detector.learn(normal, &images, &self.progress)?;
        detector.sample_normal(normal, &images, &self.progress)?;
        Ok(detector.calibrated())
    }
}

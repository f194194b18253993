//! Fills the bank, samples images against it, and scores the samples.

use std::collections::BTreeSet;
use std::sync::Arc;

use ndarray::Axis;
use rayon::prelude::*;

use super::{Detector, PLACE_WEIGHT, SAME_FAULT, Sample, Scores, without_place};
use crate::data::for_each_batch;
use crate::model::ModelParams;
use crate::novelty::Bank;
use crate::stats::{argmax, evenly};
use crate::validate::{Gallery, Split};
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

    /// Adds normal images and their disturbed copies to the bank. If it `calibrates`, some are sampled for the threshold.
    pub(super) fn learn(
        &mut self,
        data: &dyn Dataset,
        images: &[Placed],
        calibrates: bool,
        progress: &Progress,
    ) -> Result<()> {
        // A frame just after a cut is no blend, and would teach the bank what a lone frame looks like.
        let blended =
            Vec::from_iter(images.iter().copied().filter(|image| !self.examples()[image.1].appearance.lacks_past));
        let images = if blended.is_empty() { images } else { &blended };
        let gallery = Gallery::without_classes(images.iter().map(|image| self.examples()[image.1].clone()).collect());
        let held_out = |(_, held_out): Split| Vec::from_iter(held_out.into_iter().map(|n| images[n]));
        let mut folds = Vec::from_iter(gallery.splits().into_iter().map(held_out));
        if folds.is_empty() {
            folds.push(images.to_vec());
        }
        let copies = self.recipe.views.len() * (FEW_IMAGES / images.len()).max(1);
        let parts = folds.iter().map(|fold| self.bank_of(data, fold, copies, progress)).collect::<Result<Vec<_>>>()?;
        let old = self.bank.clone();
        self.bank = Arc::new(Bank::joined(parts.iter().chain([&*old])));

        // Copies against their own image are all that there was to go by, and say nothing once there are other images.
        let is_stopgap = |sample: &Sample| !self.scores.are_held_out() && self.examples()[sample.image].label == 0;
        let mut samples = Vec::from_iter(self.samples.iter().filter(|sample| !is_stopgap(sample)).cloned());
        samples.par_iter_mut().for_each(|sample| {
            let to_new = self.bank.distances(sample.patches.view(), |owner| owner >= images[0].1);
            sample.distances.iter_mut().zip(to_new).for_each(|(distance, to_new)| *distance = distance.min(to_new));
        });
        if calibrates {
            let is_normal = |image: &usize| self.examples()[*image].label == 0;
            let known = samples.iter().map(|sample| sample.image).filter(is_normal);
            let kept =
                evenly(BTreeSet::from_iter(known.chain(images.iter().map(|image| image.1))), MOST_SAMPLED_IMAGES);
            samples.retain(|sample| !is_normal(&sample.image) || kept.contains(&sample.image));
            for (fold, mut images) in folds.into_iter().enumerate() {
                images.retain(|image| kept.contains(&image.1));
                // Hiding a fold in the whole bank would not do: thinning has dropped the other folds' patches near its own.
                let others = parts.iter().enumerate().filter(|(other, _)| *other != fold).map(|(_, part)| part);
                let others = Bank::joined(others.chain([&*old]));
                let is_alone = others.size() == 0;
                let found = self.sample(data, &images, if is_alone { &self.bank } else { &others }, progress)?;
                samples.extend(found.into_iter().filter(|sample| sample.is_copy || !is_alone));
            }
        }
        self.samples = Arc::new(samples);
        Ok(())
    }

    fn bank_of(&self, data: &dyn Dataset, images: &[Placed], copies: usize, progress: &Progress) -> Result<Bank> {
        let mut bank = Bank::default();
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
        Ok(bank)
    }

    /// The patches furthest from a bank, in these images and in copies that no bank has seen.
    pub(super) fn sample(
        &self,
        data: &dyn Dataset,
        images: &[Placed],
        bank: &Bank,
        progress: &Progress,
    ) -> Result<Vec<Sample>> {
        let fresh = if self.recipe.views.is_empty() { 0 } else { (2 * FEW_IMAGES / self.examples().len()).max(1) };
        let (copies, mut samples) =
            ([0].into_iter().chain((0..fresh).map(|copy| usize::MAX - copy)).collect(), Vec::new());
        let sample = |&(image, copy, ref prepared): &(usize, usize, Image)| {
            let (patches, _) = self.patches_of(prepared)?;
            let distances = bank.distances(patches.view(), |_| true);
            let worst = Bank::worst(&distances, SAMPLED);
            let (distances, patches) = (distances.select(Axis(0), &worst).to_vec(), patches.select(Axis(0), &worst));
            Ok(Sample { image, is_copy: copy > 0, distances, patches })
        };
        self.each_copy(data, images, copies, "calibrating", progress, |batch| {
            samples.extend(batch.par_iter().map(sample).collect::<Result<Vec<_>>>()?);
            Ok(())
        })?;
        Ok(samples)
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

    /// The detector with its threshold, faults and limits made to suit its samples and examples.
    pub(super) fn calibrated(self) -> Self {
        let (mut faults, mut scores) = (Bank::default(), Vec::new());
        for sample @ Sample { image, is_copy, distances, patches } in self.samples.iter() {
            // A fault may cover fewer patches than a sample has, and the others would lend its name to anything.
            let least = SAME_FAULT * distances[argmax(distances)];
            let faulty = Vec::from_iter((0..distances.len()).filter(|&patch| distances[patch] >= least));
            match self.examples()[*image].label {
                0 => scores.push((sample.score(), *is_copy)),
                label => faults.add(without_place(patches.select(Axis(0), &faulty).view()), label),
            }
        }
        let limits = self.gallery.limits();
        Self { scores: Scores::new(&scores), faults: Arc::new(faults), limits, ..self }
    }

    pub(super) fn empty(recipe: crate::model::Recipe, gallery: Gallery, place_weight: f32) -> Self {
        let limits = gallery.limits();
        let (bank, samples, faults, scores) = Default::default();
        Self { recipe, gallery: Arc::new(gallery), place_weight, bank, samples, faults, scores, limits }
    }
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
        detector.learn(normal, &images, true, &self.progress)?;
        Ok(detector.calibrated())
    }
}

//! A recipe for classes that differ in a small part of the frame, which pooling over all of it would drown.
//!
//! A frame is described by the patches that are least like those of the plainest class, such as sound parts.

use std::sync::Arc;

use fewshot_core::augment::Intake;
use fewshot_core::internal::Bank;
use fewshot_core::ndarray::{Array1, Array2, Array3, ArrayView2, Axis, concatenate};
use fewshot_core::stats::{argmax, evenly, spread_over_classes};
use fewshot_core::validate::Gallery;
use fewshot_core::{Dataset, Embedder, Result, fit_intake};
use rayon::prelude::*;

use super::disturbance::Disturbances;
use super::fit::{Chosen, FLIPS_MS, Fit, GOOD_ENOUGH, View, flips, on_window};
use super::mixer::Mixer;
use super::patches::{MOST_PATCHES, PatchEmbedder};
use super::recipe::REFERENCE_SPEED;
use super::search::{MARGIN, Outcome, Search};
use super::worst_patches::{Blocks, WorstPatches, pool};
use super::{Learner, Loader};
use crate::Ridge;

/// The shares of the worst patches, and of the mean and the deviation of all.
const SHARES: [f32; 3] = [0.8, 0.1, 0.1];
/// With more classes than this, none is likely to be the background of the others.
const MOST_CLASSES: usize = 8;
/// The images of each class that show which is plainest, and the most patches of each that are used for it.
const SAMPLE: (usize, usize) = (3, 1600);
/// The most images of the plainest class in the bank.
const MOST_IN_BANK: usize = 24;
/// On so few images the recipe is always tried: that is quick, and the others' accuracy may be luck.
const FEW_IMAGES: usize = 60;
/// The share of the best loss so far that a trial must get under.
const CLEAR_WIN: f64 = 0.85;
/// In a fixed scene the recipe must also reach this accuracy, where the others do not. A few clips let it win narrowly by
/// luck there, and it holds far less well than they do when the scene drifts.
const FIXED_SCENE_ACCURACY: f64 = 0.98;
/// The most time that trying finer patches may take, by the cost model.
const FINER_MS: f64 = 60_000.0;

/// The recipe at one fineness, with what it took to assess it.
struct Trial {
    patches: PatchEmbedder,
    intake: Intake,
    bank: Bank,
    /// Of the searched images.
    blocks: Blocks,
    outcome: Outcome,
}

/// What every trial is made on.
pub(super) struct Contest<'a> {
    pub(super) learner: &'a Learner,
    pub(super) data: &'a dyn Dataset,
    pub(super) gallery: &'a Gallery,
    pub(super) search: &'a Search,
    pub(super) intake: &'a Intake,
}

impl Contest<'_> {
    /// This recipe's parts and its intake, if it does better than the best of the others.
    pub(super) fn challenge(&self, others: Outcome, network: &Loader) -> fewshot_nn::Result<Option<(Chosen, Intake)>> {
        let Learner { smallest_fault, budget_ms, size, encoder, .. } = *self.learner;
        let is_free = budget_ms.is_none() && size.is_none() && encoder.is_none();
        let may_err = others.accuracy < GOOD_ENOUGH || self.search.images.len() <= FEW_IMAGES;
        let is_fixed = self.gallery.is_fixed_scene() && smallest_fault.is_none();
        let needed = if is_fixed { FIXED_SCENE_ACCURACY } else { 0.0 };
        let may_gain =
            may_err && (!is_fixed || others.accuracy < needed) && self.gallery.classes().len() <= MOST_CLASSES;
        let is_due = is_free && may_gain && self.search.is_possible() && self.intake.time_window().is_none();
        if !self.search.is_of_classes() || !(is_due || smallest_fault.is_some()) {
            return Ok(None);
        }
        let mut patches = self.learner.patch_embedder(self.data, network)?;
        let (mut best, mut least) = (None, if smallest_fault.is_some() { f64::INFINITY } else { others.loss });
        let mut accuracy = others.accuracy;
        loop {
            let trial = self.try_out(&patches)?;
            accuracy = accuracy.max(trial.outcome.accuracy);
            if trial.outcome.loss + MARGIN < CLEAR_WIN * least && trial.outcome.accuracy >= needed {
                (least, best) = (trial.outcome.loss, Some(trial));
            }
            let finer = 4 * patches.count();
            patches = patches.with_patches(finer);
            if smallest_fault.is_some()
                || accuracy >= GOOD_ENOUGH
                || finer > patches.patches_in(patches.pixels() / 4.0).min(MOST_PATCHES)
                || patches.cost_ms(REFERENCE_SPEED)? * (self.search.images.len() + MOST_IN_BANK) as f64 > FINER_MS
            {
                return best.map(|trial| self.complete(trial)).transpose();
            }
        }
    }

    fn try_out(&self, patches: &PatchEmbedder) -> fewshot_nn::Result<Trial> {
        let intake = self.learner.intake_for(patches).over(self.intake.time_window());
        let intake = fit_intake(&intake, self.data)?;
        let fit = Fit::new(self.data, &intake, self.search, &self.learner.progress)?;
        let (labels, plainest) = (self.gallery.labels(), self.plainest_class(&fit, patches)?);
        let members = evenly((0..labels.len()).filter(|&image| labels[image] == plainest), MOST_IN_BANK);
        // Only copies go into the bank, so that a training image does not find its own patches there, and look unlike any
        // other image of its class.
        let (mut bank, copies) = (Bank::default(), fit.view(&Disturbances::all(), u64::MAX));
        each_grid(&fit, patches, &members, Some(&copies), |image, rows| bank.add(rows, image))?;
        bank.thin();
        let blocks = self.pooled(&fit, patches, &bank, &self.search.images, None)?;
        let outcome = match self.search.is_possible() {
            true => self.search.assess(&head(), mixed(std::slice::from_ref(&blocks))?.1, 1)?,
            false => Outcome { loss: 0.0, accuracy: 0.0 },
        };
        Ok(Trial { patches: patches.clone(), intake, bank, blocks, outcome })
    }

    /// The class whose frames have least that the other classes lack: a faulty part is sound in most places.
    fn plainest_class(&self, fit: &Fit, patches: &PatchEmbedder) -> fewshot_nn::Result<usize> {
        let (labels, classes) = (self.gallery.labels(), self.gallery.classes().len());
        let mut sample = spread_over_classes(labels.iter().copied(), classes, SAMPLE.0);
        sample.sort_unstable();
        let (mut bank, mut frames) = (Bank::default(), Vec::new());
        each_grid(fit, patches, &sample, None, |image, rows| {
            bank.add(rows.select(Axis(0), &evenly(0..rows.nrows(), SAMPLE.1)).view(), labels[image]);
            frames.push((labels[image], rows.to_owned()));
        })?;
        let plainness = |class: usize| {
            let own = frames.iter().filter(|frame| frame.0 == class);
            let scores = own.map(|(_, rows)| Bank::score(&bank.distances(rows.view(), |owner| owner != class)));
            -Array1::from_iter(scores).mean().unwrap_or(f32::MAX)
        };
        Ok(argmax((0..classes).map(plainness)))
    }

    /// The blocks of these images, each against the bank without its own group.
    fn pooled(
        &self,
        fit: &Fit,
        patches: &PatchEmbedder,
        bank: &Bank,
        images: &[usize],
        view: Option<&View>,
    ) -> fewshot_nn::Result<Blocks> {
        let (groups, mut batches) = (self.gallery.groups(), Vec::new());
        fit.each_batch("seeking small faults", images, view, |batch, frames| {
            batches.push(pool(patches, bank, frames, |n, owner| groups[owner] != groups[batch[n]])?);
            Ok(())
        })?;
        Ok(joined(&batches))
    }

    fn complete(&self, trial: Trial) -> fewshot_nn::Result<(Chosen, Intake)> {
        let Trial { patches, intake, bank, blocks, .. } = trial;
        let fit = Fit::new(self.data, &intake, self.search, &self.learner.progress)?;
        let (all, disturbances) = (Vec::from_iter(0..self.data.len()), Disturbances::all());
        let mut views = vec![fit.view(&disturbances, 0)];
        let is_searched = self.search.images == all;
        let plain = if is_searched { blocks } else { self.pooled(&fit, &patches, &bank, &all, None)? };
        let mut copies = vec![plain, self.pooled(&fit, &patches, &bank, &all, Some(&views[0]))?];
        let mut flipped = "none";
        if is_searched
            && self.search.is_possible()
            && patches.cost_ms(REFERENCE_SPEED)? * 3.0 * all.len() as f64 <= FLIPS_MS
        {
            let (flips, before) = (flips().map(|flip| flip.1), copies.len());
            flips.iter().try_for_each(|flip| {
                self.pooled(&fit, &patches, &bank, &all, Some(flip)).map(|blocks| copies.push(blocks))
            })?;
            let loss = |copies| Ok::<_, fewshot_core::Error>(self.search.assess(&head(), mixed(copies)?.1, 1)?.loss);
            // Pictures of faults are few, so more of them are kept unless the direction is what tells the classes apart.
            if loss(&copies)? < loss(&copies[..before])? + MARGIN {
                flipped = "all";
                views.extend(flips);
            }
            copies.truncate(1 + views.len());
        }
        let (mixer, features) = mixed(&copies)?;
        let window = on_window(&intake);
        let (source, head, tolerated) = (patches.describe()?, head(), disturbances.describe());
        let description =
            format!("small faults from {source}{window}; {head}; flips: {flipped}; tolerates {tolerated}");
        let embedder = Arc::new(WorstPatches { patches: Arc::new(patches), bank, mixer });
        Ok((
            Chosen { embedder, head, views: views.into_iter().map(|view| view.0).collect(), description, features },
            intake,
        ))
    }
}

/// Strongly damped, since the worst patches of a sound part are mere noise, which a closer fit would learn.
fn head() -> Ridge {
    Ridge::linear(1.0)
}

fn joined(parts: &[Blocks]) -> Blocks {
    [0, 1, 2]
        .map(|n| concatenate(Axis(0), &Vec::from_iter(parts.iter().map(|part| part[n].view()))).expect("one width"))
}

/// A mixer that is fitted on all the copies, and their features as copies × images × dimensions.
fn mixed(copies: &[Blocks]) -> Result<(Mixer, Array3<f32>)> {
    let all = joined(copies);
    let all = all.each_ref().map(Array2::view);
    let mixer = Mixer::fit(&all, SHARES.into_iter(), false);
    let shape = (copies.len(), copies[0][0].nrows(), mixer.centre.len());
    let features = mixer.apply(&all)?.into_shape_with_order(shape).expect("copies of one shape");
    Ok((mixer, features))
}

/// Hands `work` each image's position and a row for each of its patches.
fn each_grid(
    fit: &Fit,
    patches: &PatchEmbedder,
    images: &[usize],
    view: Option<&View>,
    mut work: impl FnMut(usize, ArrayView2<f32>),
) -> fewshot_nn::Result<()> {
    fit.each_batch("seeking small faults", images, view, |batch, frames| {
        for (batch, frames) in batch.chunks(2).zip(frames.chunks(2)) {
            let grids = frames.par_iter().map(|frame| patches.patches(frame)).collect::<Result<Vec<_>>>()?;
            for (&image, grid) in batch.iter().zip(grids) {
                let (rows, columns, width) = grid.dim();
                work(image, grid.to_shape((rows * columns, width)).expect("as many numbers").view());
            }
        }
        Ok(())
    })
}

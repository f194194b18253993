//! The way from a frame to its features, which every kind of model shares.

use std::sync::Arc;

use ndarray::{Array2, Array3, s};
use rayon::prelude::*;

use super::{History, Model, ModelError, check};
use crate::augment::Intake;
use crate::data::for_each_batch;
use crate::novelty::{Appearance, Limits};
use crate::validate::read_examples;
use crate::{Dataset, Embedder, Example, Image, Progress, Result, Subset, Transform, mix_seed};

/// What stays the same when a model's support set changes.
#[derive(Clone, Debug)]
pub(super) struct Recipe {
    pub(super) intake: Intake,
    pub(super) corrections: Vec<Arc<dyn Transform>>,
    pub(super) views: Vec<Arc<dyn Transform>>,
    pub(super) embedder: Arc<dyn Embedder>,
    pub(super) false_alarm_rate: f32,
    pub(super) description: String,
    pub(super) history: History,
    /// Whether the embedder was trained on the support images, so that holding them out from the head proves nothing.
    pub(super) embedder_knows_images: bool,
}

impl Recipe {
    pub(super) fn new(embedder: Arc<dyn Embedder>) -> Self {
        let (intake, corrections, views, description, history, embedder_knows_images) = Default::default();
        let false_alarm_rate = Model::FALSE_ALARM_RATE;
        Self { intake, corrections, views, embedder, false_alarm_rate, description, history, embedder_knows_images }
    }

    pub(super) fn prepare(&self, image: &Image) -> Result<Image> {
        let taken = self.intake.apply(image, 0)?;
        Ok(self.corrections.iter().try_fold(taken, |image, correction| correction.apply(&image, 0))?)
    }

    /// The features of prepared images, checked to be finite and of any given width.
    pub(super) fn embed(&self, prepared: &[Image], width: Option<usize>) -> Result<Array2<f32>> {
        let features = self.embedder.embed(prepared)?;
        check("the embedder's features", features.view(), &[prepared.len(), width.unwrap_or(features.ncols().max(1))])?;
        Ok(features)
    }

    /// The prepared images, and the appearance of each.
    pub(super) fn observe(&self, images: &[Image]) -> Result<(Vec<Image>, Vec<Appearance>)> {
        let observe = |image| {
            let prepared = self.prepare(image)?;
            let appearance = Appearance::new(image, &self.intake, &prepared);
            Ok((prepared, appearance))
        };
        images.par_iter().map(observe).collect()
    }

    /// The examples for pairs of an index and a label that are to be added to a model with these limits.
    pub(super) fn read_more(
        &self,
        images: &dyn Dataset,
        labelled: &[(usize, usize)],
        limits: Limits,
        progress: &Progress,
    ) -> Result<Vec<Example>> {
        let read = read_examples(images, labelled, &self.intake, |image| self.prepare(image), progress)?;
        if let Some(clipped) = read.iter().find(|example| limits.clips(&example.appearance)) {
            return Err(ModelError::OutsideWindow { id: clipped.id.clone(), share: clipped.appearance.outside }.into());
        }
        // A few frames of any recording come just after a cut.
        let lone = Vec::from_iter(read.iter().filter(|example| example.appearance.lacks_past));
        let still = labelled
            .iter()
            .zip(&read)
            .find(|((index, _), new)| new.appearance.lacks_past && images.moment(*index).is_none());
        match still
            .map(|(_, still)| still)
            .or_else(|| (2 * lone.len() > read.len()).then(|| lone[0]))
            .zip(self.intake.time_window())
        {
            Some((lone, window)) => Err(ModelError::LacksPast { id: lone.id.clone(), window }.into()),
            None => Ok(read),
        }
    }

    /// The features of these images, as views × images × dimensions.
    pub(super) fn embed_views(
        &self,
        data: &dyn Dataset,
        indices: &[usize],
        mut dimensions: Option<usize>,
        progress: &Progress,
    ) -> Result<Array3<f32>> {
        let mut features = Array3::zeros((0, 0, 0));
        let data = Subset::new(data, indices.iter().copied())?;
        for_each_batch(&data, self.intake.least_side(), "embedding", progress, |rows, images| {
            let prepared: Vec<Image> = images.par_iter().map(|image| self.prepare(image)).collect::<Result<_>>()?;
            let plain = self.embed(&prepared, dimensions)?;
            if features.is_empty() {
                dimensions = Some(plain.ncols());
                features = Array3::zeros((self.views.len() + 1, indices.len(), plain.ncols()));
            }
            let range = rows[0]..rows[0] + rows.len();
            features.slice_mut(s![0, range.clone(), ..]).assign(&plain);
            for (view, transform) in (1..).zip(&self.views) {
                let copy = |(image, &row): (&Image, &usize)| {
                    Ok(transform.apply(image, mix_seed(view as u64, indices[row] as u64))?)
                };
                let copies: Vec<Image> = prepared.par_iter().zip(rows).map(copy).collect::<Result<_>>()?;
                features.slice_mut(s![view, range.clone(), ..]).assign(&self.embed(&copies, dimensions)?);
            }
            Ok(())
        })?;
        Ok(features)
    }
}

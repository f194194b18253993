//! Scores the weights on images that training does not see.

use candle_core::{Device, Tensor};
use fewshot_core::internal::labels_among;
use fewshot_core::ndarray::Axis;
use fewshot_core::stats::{argmax, softmax, spread_over_classes};
use fewshot_core::{Dataset, Progress, Subset, Support, embed_all, labels, mix_seed};

use super::Objective;
use crate::{EncoderEmbedder, Result};

/// The same batches are drawn after every epoch, so that epochs differ only by their weights.
const DRAWS: u64 = 20;
/// Bounds the cost of validating beside a large training set.
const SUPPORT_PER_CLASS: usize = 20;

/// How the validation set is scored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Validation {
    /// As the model will be used: its images are classified against the training images. The accuracy is balanced.
    Classify,
    /// By episodes or pairs drawn from it, as in training. Its classes need not be the training set's.
    Draw,
}

pub(super) enum Validator<'a, O: Objective> {
    Classify { data: &'a dyn Dataset, truth: Vec<usize>, support: Subset<'a> },
    Draw { data: &'a dyn Dataset, sampler: O::Sampler },
}

impl<'a, O: Objective> Validator<'a, O> {
    pub fn new(kind: Validation, objective: &O, train: &'a dyn Dataset, data: &'a dyn Dataset) -> Result<Self> {
        if data.is_empty() {
            return Err(fewshot_core::Error::Empty { what: "the validation set" }.into());
        }
        if kind == Validation::Draw {
            return Ok(Self::Draw { data, sampler: objective.sampler(data)? });
        }
        let truth = labels_among(data, train.classes())?;
        let support = spread_over_classes(labels(train)?, train.classes().len(), SUPPORT_PER_CLASS);
        Ok(Self::Classify { data, truth, support: Subset::new(train, support)? })
    }

    /// The loss and the accuracy.
    pub fn score(&self, objective: &O, embedder: &EncoderEmbedder, device: &Device) -> Result<[f32; 2]> {
        let embed = |data: &dyn Dataset| embed_all(embedder, data, &Progress::default());
        match self {
            Self::Draw { data, sampler } => {
                let features = embed(*data)?;
                let rows = |indices: &[usize]| {
                    let rows = features.select(Axis(0), indices);
                    Ok(Tensor::from_iter(rows.iter().copied(), device)?.reshape(rows.dim())?)
                };
                (0..DRAWS).try_fold([0.0; 2], |[loss, accuracy], draw| {
                    let score = objective.score(sampler, mix_seed(0, draw), &rows)?;
                    Ok([loss + score.loss.to_scalar::<f32>()? / DRAWS as f32, accuracy + score.accuracy / DRAWS as f32])
                })
            }
            Self::Classify { data, truth, support } => {
                let classes = support.classes().to_vec();
                let head =
                    objective.head()?.refit(&Support::new(classes.clone(), embed(support)?, labels(support)?)?)?;
                // For each class: its images, their summed cross-entropy, and how many were right.
                let mut sums = vec![[0.0; 3]; classes.len()];
                for (scores, &label) in head.scores(embed(*data)?.view())?.rows().into_iter().zip(truth) {
                    let loss = -softmax(scores, 1.0)[label].max(f64::MIN_POSITIVE).ln() as f32;
                    let right = argmax(scores) == label;
                    let [images, losses, hits] = sums[label];
                    sums[label] = [images + 1.0, losses + loss, hits + f32::from(right)];
                }
                sums.retain(|sum| sum[0] > 0.0);
                Ok([1, 2].map(|term| sums.iter().map(|sum| sum[term] / sum[0]).sum::<f32>() / sums.len() as f32))
            }
        }
    }
}

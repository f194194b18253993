use ndarray::{ArrayView2, Axis};
use rayon::prelude::*;
use serde::Serialize;

use super::confusion::{mean, ratio};
use crate::data::one_each;
use crate::sample::{Episode, Episodes, at_least};
use crate::stats::argmax;
use crate::{Head, Result, Support, mix_seed};

/// The mean accuracy over few-shot episodes, as papers report it: `mean ± margin`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct EpisodicAccuracy {
    /// The mean of the episodes' accuracies.
    pub mean: f64,
    /// Half the 95% interval: 1.96 standard errors. It covers the draw of episodes, not of the data set.
    pub margin: f64,
}

/// Fits `head` anew on each of `count` episodes and scores it on their queries.
///
/// `features` has a row for each image of the episodes' data set, as [`embed_all`](crate::embed_all) gives. Fails if
/// the features do not have a row for each of the episodes' images, `count` is too small, or the head fails.
pub fn episodic_accuracy(
    head: &dyn Head,
    features: ArrayView2<f32>,
    episodes: &Episodes,
    count: usize,
    seed: u64,
) -> Result<EpisodicAccuracy> {
    at_least("number of episodes", count, 2)?;
    one_each("rows of features", features.nrows(), episodes.images())?;
    let score = |n| accuracy(head, features, &episodes.draw(mix_seed(seed, n)));
    let accuracies: Vec<f64> = (0..count as u64).into_par_iter().map(score).collect::<Result<_>>()?;
    let mean_accuracy = mean(accuracies.iter().copied());
    let variance = mean(accuracies.iter().map(|accuracy| (accuracy - mean_accuracy).powi(2)));
    Ok(EpisodicAccuracy { mean: mean_accuracy, margin: 1.96 * (variance / (count - 1) as f64).sqrt() })
}

fn accuracy(head: &dyn Head, features: ArrayView2<f32>, episode: &Episode) -> Result<f64> {
    let gather = |by_class: &[Vec<usize>]| {
        let labels = by_class.iter().enumerate().flat_map(|(label, images)| vec![label; images.len()]);
        (features.select(Axis(0), &by_class.concat()), labels.collect::<Vec<_>>())
    };
    let ((support, labels), (queries, truth)) = (gather(&episode.support), gather(&episode.queries));
    let names = episode.classes.iter().map(usize::to_string).collect();
    let scores = head.refit(&Support::new(names, support, labels)?)?.scores(queries.view())?;
    Ok(ratio(scores.outer_iter().zip(&truth).filter(|&(scores, &truth)| argmax(scores) == truth).count(), truth.len()))
}

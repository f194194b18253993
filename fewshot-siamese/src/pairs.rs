//! Batches of pairs, and their loss.

use std::sync::Arc;

use fewshot_core::sample::{Episodes, Pairs};
use fewshot_core::{Dataset, Head, Knn};
use fewshot_nn::candle_core::{DType, Tensor};
use fewshot_nn::{Objective, Result, Score, Weight};

use crate::similarity::Similarity;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pairing {
    /// Every pair in a batch: twenty times as many as anchors give for the same forward pass.
    All,
    /// The paper's: each anchor with one image of its class and one of another.
    Anchored,
}

pub(crate) enum Sampler {
    All(Episodes),
    Anchored(Pairs),
}

/// The images of a batch, and pairs of places among them with whether they show the same class.
type Batch = (Vec<usize>, Vec<([usize; 2], bool)>);

impl Sampler {
    fn draw(&self, seed: u64) -> Batch {
        match self {
            Self::All(episodes) => {
                let episode = episodes.draw(seed);
                let (mut images, mut classes) = (Vec::new(), Vec::new());
                for (class, (support, queries)) in episode.support.iter().zip(&episode.queries).enumerate() {
                    // A lone image is paired with another augmentation of itself.
                    images.extend(support.iter().chain(if queries.is_empty() { support } else { queries }));
                    classes.resize(images.len(), class);
                }
                let pairs = (0..images.len()).flat_map(|right| (0..right).map(move |left| [left, right]));
                (images, pairs.map(|pair| (pair, classes[pair[0]] == classes[pair[1]])).collect())
            }
            Self::Anchored(pairs) => {
                let images: Vec<_> =
                    pairs.draw(seed).iter().flat_map(|three| [three.anchor, three.positive, three.negative]).collect();
                let pairs = (0..images.len())
                    .step_by(3)
                    .flat_map(|anchor| [([anchor, anchor + 1], true), ([anchor, anchor + 2], false)]);
                (images, pairs.collect())
            }
        }
    }
}

pub(crate) struct PairsObjective {
    pub pairing: Pairing,
    pub similarity: Similarity,
    pub neighbours: usize,
}

impl std::fmt::Debug for PairsObjective {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?} pairs, {} neighbours", self.pairing, self.neighbours)
    }
}

impl Objective for PairsObjective {
    type Sampler = Sampler;

    fn sampler(&self, data: &dyn Dataset) -> Result<Sampler> {
        Ok(match self.pairing {
            Pairing::All => Sampler::All(Episodes::at_most(data, 12, 3, 3)?),
            Pairing::Anchored => Sampler::Anchored(Pairs::new(data, 15)?),
        })
    }

    fn score(&self, sampler: &Sampler, seed: u64, embed: &dyn Fn(&[usize]) -> Result<Tensor>) -> Result<Score> {
        let (images, pairs) = sampler.draw(seed);
        let features = embed(&images)?.contiguous()?;
        let device = features.device();
        let side = |side: usize| {
            features.index_select(&Tensor::from_iter(pairs.iter().map(|pair| pair.0[side] as u32), device)?, 0)
        };
        let logits = self.similarity.logits(&side(0)?, &side(1)?)?;

        // Matching and differing pairs each carry half of the loss, however many there are.
        let matching = pairs.iter().filter(|pair| pair.1).count();
        let share = |same| 0.5 / (if same { matching } else { pairs.len() - matching }) as f32;
        let shares = Tensor::from_iter(pairs.iter().map(|pair| share(pair.1)), device)?;
        let wrongness =
            (logits * Tensor::from_iter(pairs.iter().map(|pair| if pair.1 { -1f32 } else { 1.0 }), device)?)?;
        // Binary cross-entropy as a softplus that cannot overflow; candle's own gives NaN for large logits.
        let losses = (wrongness.relu()? + (wrongness.abs()?.neg()?.exp()? + 1.0)?.log()?)?;
        let accuracy = (wrongness.lt(0.0)?.to_dtype(DType::F32)? * &shares)?.sum_all()?.to_scalar::<f32>()?.min(1.0);
        Ok(Score { loss: (losses * shares)?.sum_all()?, accuracy })
    }

    fn head(&self) -> Result<Arc<dyn Head>> {
        let (weights, bias) = self.similarity.folded()?;
        Ok(Arc::new(
            Knn::new(self.neighbours).weighted_l1(weights.flatten_all()?.to_vec1()?, bias.sum_all()?.to_scalar()?),
        ))
    }

    fn unit_length(&self) -> bool {
        self.pairing == Pairing::All
    }

    fn weights(&self) -> Vec<Weight> {
        self.similarity.weights().to_vec()
    }
}

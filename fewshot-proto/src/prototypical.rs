//! The prototypical network.

use std::sync::Arc;

use fewshot_core::sample::Episodes;
use fewshot_core::{Dataset, Head, Model, Prototypes};
use fewshot_nn::candle_core::{D, DType, Tensor};
use fewshot_nn::ops::linear;
use fewshot_nn::{Encoder, Objective, Result, Score, Training};

/// Trains an [`Encoder`] so that images lie near the mean of their class, and classifies by the nearest mean.
///
/// ```
/// use fewshot_core::augment::{Image, Pixels};
/// use fewshot_core::{Classifier, Memory};
/// use fewshot_nn::{Architecture, Device, Network, Training};
/// use fewshot_proto::Prototypical;
///
/// let frame = |level| Image::new(16, 16, 1, Pixels::U8(vec![level; 256])).unwrap();
/// let frames = Memory::new([(frame(20), "off"), (frame(30), "off"), (frame(200), "lit"), (frame(220), "lit")]);
///
/// let encoder = Network::random(Architecture::Conv4, 3, 0, &Device::Cpu)?;
/// let model = Prototypical::new(encoder).training(Training::default().size(16).epochs(2)).fit(&frames, None)?;
/// assert_eq!(model.classify(&[frame(210)])?[0].class, "lit");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Prototypical {
    encoder: Arc<dyn Encoder>,
    training: Training,
    objective: Episodic,
}

/// What a [`Prototypical`] network measures and minimises.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PrototypeLoss {
    /// Cross-entropy over squared distances between features of length 1, which keeps the logits in a range that
    /// trains well whatever the encoder.
    UnitLength,
    /// Cross-entropy over squared distances, as in Snell et al.
    Squared,
    /// The flame paper's: binary cross-entropy of each class's probability, over unsquared distances.
    Paper,
}

impl Prototypical {
    /// Our defaults: [`PrototypeLoss::UnitLength`], and episodes of up to 12 classes with 3 support and 3 query images
    /// each, or fewer from a small class.
    pub fn new(encoder: impl Encoder + 'static) -> Self {
        let objective = Episodic { ways: 12, shots: 3, queries: 3, shrink: true, loss: PrototypeLoss::UnitLength };
        Self { training: encoder.training(), encoder: Arc::new(encoder), objective }
    }

    /// The flame paper's preset: its loss, [`Training::paper`], and episodes of every class with 5 support and 5 query
    /// images each. The encoder's last map is flattened, which gives the paper's 2,048 features for its VGG16-BN.
    pub fn paper(encoder: impl Encoder + 'static) -> Self {
        Self::new(encoder.without_final_mean())
            .training(Training::paper())
            .episodes(usize::MAX, 5, 5)
            .loss(PrototypeLoss::Paper)
    }

    /// The settings of the training loop, in place of [the encoder's own](Encoder::training).
    pub fn training(self, training: Training) -> Self {
        Self { training, ..self }
    }

    /// Episodes of `ways` classes, or of all if there are fewer. A class with under `shots + queries` images is an error.
    pub fn episodes(self, ways: usize, shots: usize, queries: usize) -> Self {
        Self { objective: Episodic { ways, shots, queries, shrink: false, ..self.objective }, ..self }
    }

    /// The distance and the loss.
    pub fn loss(self, loss: PrototypeLoss) -> Self {
        Self { objective: Episodic { loss, ..self.objective }, ..self }
    }

    /// As [`fit`](Self::fit) with a validation set, in the form that the default learner takes one. Fails if `fit`
    /// would.
    pub fn fit_with_validation(self, train: &dyn Dataset, validation: &dyn Dataset) -> Result<Model> {
        self.fit(train, Some(validation))
    }

    /// Trains, keeps the weights that do best on `validation`, and takes the prototypes from all of `train`. Fails if a
    /// setting is out of range, an image cannot be used, a class is too small for a batch, or training diverges.
    pub fn fit(self, train: &dyn Dataset, validation: Option<&dyn Dataset>) -> Result<Model> {
        self.training.fit(self.encoder, |_, _| Ok(self.objective), train, validation)
    }
}

#[derive(Clone, Copy, Debug)]
struct Episodic {
    ways: usize,
    shots: usize,
    queries: usize,
    shrink: bool,
    loss: PrototypeLoss,
}

/// Turns squared distances between unit vectors, which lie from 0 to 4, into logits.
const SHARPNESS: f64 = 10.0;

impl Objective for Episodic {
    type Sampler = Episodes;

    fn sampler(&self, data: &dyn Dataset) -> Result<Episodes> {
        let episodes = if self.shrink { Episodes::at_most } else { Episodes::new };
        Ok(episodes(data, self.ways.min(data.classes().len()), self.shots, self.queries)?)
    }

    fn score(&self, episodes: &Episodes, seed: u64, embed: &dyn Fn(&[usize]) -> Result<Tensor>) -> Result<Score> {
        let mut episode = episodes.draw(seed);
        // A lone image is its own query, under another augmentation.
        for (support, queries) in episode.support.iter().zip(&mut episode.queries).filter(|class| class.1.is_empty()) {
            queries.clone_from(support);
        }
        let (support, queries) = (episode.support.concat(), episode.queries.concat());
        let features = embed(&[&support[..], &queries].concat())?;
        let one_hot = |classes: &[Vec<usize>]| {
            let labels =
                classes.iter().enumerate().flat_map(|(label, images)| images.iter().map(move |_| label as u32));
            let all = Tensor::arange(0, classes.len() as u32, features.device())?;
            Tensor::from_iter(labels, features.device())?.unsqueeze(1)?.broadcast_eq(&all)?.to_dtype(DType::F32)
        };
        let (members, truth) = (one_hot(&episode.support)?.t()?, one_hot(&episode.queries)?);

        let shares = members.broadcast_div(&members.sum_keepdim(1)?)?;
        let prototypes = linear(&shares, &features.narrow(0, 0, support.len())?)?;
        let queries = features.narrow(0, support.len(), queries.len())?;
        let squared = squared_distances(&queries, &prototypes)?;
        let logits = match self.loss {
            PrototypeLoss::UnitLength => (squared * -SHARPNESS)?,
            PrototypeLoss::Squared => squared.neg()?,
            // The root has no finite gradient at 0, where a copy of a lone support image lies.
            PrototypeLoss::Paper => (squared + 1e-12)?.sqrt()?.neg()?,
        };

        let log_probabilities = logits.broadcast_sub(&logits.log_sum_exp(1)?.unsqueeze(1)?)?;
        let hits = (&log_probabilities * &truth)?;
        let loss = match self.loss {
            PrototypeLoss::Paper => (hits + (log_complements(&log_probabilities)? * (1.0 - &truth)?)?)?.mean_all()?,
            _ => hits.sum(1)?.mean_all()?,
        };
        let accuracy = truth.gather(&logits.argmax_keepdim(1)?, 1)?.mean_all()?.to_scalar()?;
        Ok(Score { loss: loss.neg()?, accuracy })
    }

    fn head(&self) -> Result<Arc<dyn Head>> {
        Ok(Arc::new(if self.loss == PrototypeLoss::Paper { Prototypes::euclidean() } else { Prototypes::squared() }))
    }

    fn unit_length(&self) -> bool {
        self.loss == PrototypeLoss::UnitLength
    }
}

/// From each row of `a` to each row of `b`, by one matrix product. Centring keeps its terms from cancelling.
fn squared_distances(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let centre = b.detach().mean_keepdim(0)?;
    let (a, b) = (a.broadcast_sub(&centre)?, b.broadcast_sub(&centre)?.t()?);
    let lengths = a.sqr()?.sum_keepdim(1)?.broadcast_add(&b.sqr()?.sum_keepdim(0)?)?;
    // Rounding may go below zero. A ReLU would also hide a NaN.
    Ok((lengths - (linear(&a, &b)? * 2.0)?)?.abs()?)
}

/// `log(1 − p)` as the log of the other classes' sum, which stays finite when `p` rounds to 1.
fn log_complements(log_probabilities: &Tensor) -> Result<Tensor> {
    let own = (Tensor::eye(log_probabilities.dim(1)?, DType::F32, log_probabilities.device())? * -1e30)?;
    Ok(log_probabilities.unsqueeze(1)?.broadcast_add(&own)?.log_sum_exp(D::Minus1)?)
}

//! The classifier under adaptation, with the features that frames are clustered by.

use fewshot_core::augment::{Intake, Pixels};
use fewshot_core::internal::for_each_batch;
use fewshot_core::{Classifier, Dataset, Embedder, Image, Model, Prediction, Progress, Transform};
use fewshot_core::{classify_all, embed_all};
use ndarray::{Array2, Axis};

use crate::Result;
use crate::stats::mean;
use fewshot_core::Transformed;

/// A few times the usual false-alarm rate.
const MOST_UNKNOWN: f64 = 0.15;

/// What a classifier and an embedder make of a set of frames.
pub(super) struct Seen {
    pub predictions: Vec<Prediction>,
    pub features: Array2<f32>,
}

impl Seen {
    /// What a model makes of the frames. One pass of its network gives both answers and features.
    pub fn by(model: &Model, frames: &dyn Dataset, progress: &Progress) -> Result<Self> {
        let mut seen = Self { predictions: Vec::new(), features: Array2::zeros((0, model.support().dimensions())) };
        for_each_batch(frames, usize::MAX, "classifying", progress, |_, images| {
            let (predictions, features) = model.classify_with_features(images)?;
            seen.predictions.extend(predictions);
            seen.features.append(Axis(0), features.view()).expect("a model's features have one width");
            Ok(())
        })?;
        Ok(seen)
    }
}

pub(super) trait Subject {
    fn classifier(&self) -> &dyn Classifier;

    fn see(&self, frames: &dyn Dataset, progress: &Progress) -> Result<Seen>;

    /// Whether these answers give no cause to adapt.
    fn is_familiar(&self, answers: &[Prediction]) -> bool {
        answers[0].novelty.is_some() && are_few_unknown(answers)
    }
}

/// Whether no more frames are unknown than false alarms would account for.
fn are_few_unknown(answers: &[Prediction]) -> bool {
    mean(answers.iter().map(|answer| f64::from(answer.unknown))) < MOST_UNKNOWN
}

impl Subject for (&dyn Classifier, &dyn Embedder) {
    fn classifier(&self) -> &dyn Classifier {
        self.0
    }

    fn see(&self, frames: &dyn Dataset, progress: &Progress) -> Result<Seen> {
        Ok(Seen {
            predictions: classify_all(self.0, frames, progress)?,
            features: embed_all(self.1, frames, progress)?,
        })
    }
}

/// A model for frames that have been through its intake already, which is where a correction goes.
pub(super) struct AfterIntake(Model);

impl AfterIntake {
    pub fn new(model: &Model) -> Self {
        Self(model.with_intake(Intake::default().window(0.0..=1.0)))
    }
}

struct Floats;

impl Transform for Floats {
    fn apply(&self, frame: &Image, _seed: u64) -> fewshot_core::augment::Result<Image> {
        Image::new(frame.width(), frame.height(), frame.channels(), Pixels::F32(frame.unit_samples()))
    }
}

impl Classifier for AfterIntake {
    fn classes(&self) -> &[String] {
        self.0.classes()
    }

    fn classify(&self, frames: &[Image]) -> fewshot_core::Result<Vec<Prediction>> {
        self.0.classify(&frames.iter().map(|frame| Floats.apply(frame, 0)).collect::<Result<Vec<_>, _>>()?)
    }
}

impl Subject for AfterIntake {
    fn classifier(&self) -> &dyn Classifier {
        self
    }

    fn is_familiar(&self, answers: &[Prediction]) -> bool {
        are_few_unknown(answers) && self.0.is_familiar(answers)
    }

    fn see(&self, frames: &dyn Dataset, progress: &Progress) -> Result<Seen> {
        Seen::by(&self.0, &Transformed(frames, &Floats), progress)
    }
}

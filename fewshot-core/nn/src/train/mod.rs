//! The training loop.

mod adam;
mod checkpoint;
mod images;
mod objective;
mod settings;
mod validation;

use std::sync::Arc;
use std::time::{Duration, Instant};

use candle_core::Tensor;
use fewshot_core::internal::labels_among;
use fewshot_core::{Dataset, Embedder, Epoch, History, Model, Transform, fit_intake, mix_seed};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::kernels::recycling::Recycling;
use crate::{Encoder, EncoderEmbedder, Error, Result, Weight};
pub use adam::Adam;
pub use checkpoint::Checkpoint;
use images::Admitted;
pub use objective::{Objective, Score};
pub use settings::{Schedule, Training};
pub use validation::Validation;
use validation::Validator;

/// Training Conv4 keeps about 500 bytes for each pixel of a batch, and VGG16-BN four times as many.
const MOST_PIXELS: usize = 12_000_000;
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);

impl Training {
    /// Trains an encoder towards an objective, and fits the objective's head on all the training images.
    ///
    /// Learners call this. `objective` gets the number of features and a seed for any weights of its own. Fails if a
    /// setting is out of range, an image cannot be used, a class is too small for a batch, or training diverges.
    #[doc(hidden)]
    pub fn fit<O: Objective>(
        &self,
        encoder: Arc<dyn Encoder>,
        objective: impl FnOnce(usize, u64) -> Result<O>,
        train: &dyn Dataset,
        validation: Option<&dyn Dataset>,
    ) -> Result<Model> {
        let [augmentation, inference] = self.check()?;
        if train.is_empty() || train.classes().len() < 2 {
            return Err(fewshot_core::Error::TooFewClasses { found: train.classes().to_vec() }.into());
        }
        // Only training by drawn batches has a use for other classes.
        let stranger = validation.and_then(|data| labels_among(data, train.classes()).err());
        let has_stranger = stranger.is_some();
        if let Some(error) = stranger.filter(|_| self.plan.epochs == 0 || self.plan.validation != Validation::Draw) {
            return Err(error.into());
        }
        let intake = fit_intake(&self.reducing_intake(), train)?;
        let images = Admitted::new(train, &intake, &self.progress)?;
        let held_out = validation.map(|data| Admitted::new(data, &intake, &self.progress)).transpose()?;

        let embedder = EncoderEmbedder::new(encoder.clone(), inference);
        let first_features = embedder.embed(&[images.image(0)?])?;
        let objective = objective(first_features.ncols(), mix_seed(self.plan.seed, u64::MAX))?;
        let embedder = embedder.unit_length(objective.unit_length());
        let weights = [encoder.weights(), objective.weights()].concat();

        let mut history = History::default();
        if self.plan.epochs > 0 && weights.iter().any(|weight| weight.trainable) {
            let validator =
                held_out.as_ref().map(|data| Validator::new(self.plan.validation, &objective, &images, data));
            // The first features stand for the encoder and its starting weights.
            let identity = format!(
                "{:?} {objective:?} {:?} {}",
                self.plan,
                (images.fingerprint_with(&*augmentation)?, held_out.as_ref().map(|data| data.fingerprint)),
                first_features.sum(),
            );
            let run = Run {
                settings: self,
                sampler: objective.sampler(train)?,
                validator: validator.transpose()?,
                adam: Adam::new(&weights, [0.9, 0.999])?,
                best: weights
                    .iter()
                    .filter(|_| validation.is_some())
                    .map(|weight| Weight::new(format!("best.{}", weight.name), &weight.value))
                    .collect::<Result<_>>()?,
                encoder: &*encoder,
                embedder: &embedder,
                objective: &objective,
                augmentation: &*augmentation,
                images: &images,
                weights,
            };
            history = run.to_end(identity)?;
        }
        let params = Model::params(Arc::new(embedder), objective.head()?).intake(intake.clone());
        let params =
            params.embedder_knows_images(!history.epochs.is_empty()).history(history).progress(self.progress.clone());
        let model = params.fit(train)?;
        // The encoder has seen the training images, so only others can say how sure and how strange an answer is.
        match validation.filter(|_| !has_stranger) {
            Some(data) => Ok(model.validate(data, &self.progress)?),
            None => Ok(model),
        }
    }
}

struct Run<'a, O: Objective> {
    settings: &'a Training,
    encoder: &'a dyn Encoder,
    embedder: &'a EncoderEmbedder,
    objective: &'a O,
    augmentation: &'a dyn Transform,
    images: &'a Admitted<'a>,
    sampler: O::Sampler,
    validator: Option<Validator<'a, O>>,
    adam: Adam,
    weights: Vec<Weight>,
    /// A copy of `weights` from the best epoch, if there is a validation set to judge by.
    best: Vec<Weight>,
}

/// Where a run stands. Each step's randomness follows from its number, so this and the tensors are all there is.
#[derive(Default, Serialize, Deserialize)]
struct State {
    steps_taken: usize,
    /// The loss and accuracy, summed over the epoch so far.
    sums: [f32; 2],
    history: History,
}

impl<O: Objective> Run<'_, O> {
    fn to_end(&self, identity: String) -> Result<History> {
        let recycling = Recycling;
        let Training { plan, checkpoint, progress, .. } = self.settings;
        let tensors = [&self.weights[..], &self.best, &self.adam.state()].concat();
        let checkpoint = checkpoint.as_ref().map(|path| Checkpoint::new(path, identity, tensors));
        let save = |state: &State| checkpoint.as_ref().map_or(Ok(()), |checkpoint| checkpoint.save(state));
        let mut state: State = checkpoint.as_ref().map(Checkpoint::resume).transpose()?.flatten().unwrap_or_default();
        let out_of_patience = |History { epochs, best_epoch }: &History| {
            best_epoch.is_some_and(|best| epochs.len() - 1 - best >= plan.patience)
        };

        // Saving at once shows a path that cannot be written.
        save(&state)?;
        let mut saved = Instant::now();
        while state.steps_taken < plan.total_steps() && !out_of_patience(&state.history) {
            // What the encoder derived from its weights for inference is about to be stale, and takes much memory.
            self.encoder.weights_changed();
            // On a thread of the pool, each kernel starts at once instead of waking one up.
            rayon::scope(|_| self.step(&mut state, &recycling))?;
            if state.steps_taken.is_multiple_of(plan.steps) {
                self.end_epoch(&mut state)?;
            }
            let going_on = progress.report("training", state.steps_taken, plan.total_steps());
            if going_on.is_err() || saved.elapsed() > CHECKPOINT_INTERVAL {
                save(&state)?;
                saved = Instant::now();
            }
            going_on?;
        }
        save(&state)?;
        if state.history.best_epoch.is_some() {
            copy(&self.best, &self.weights)?;
        }
        self.encoder.weights_changed();
        Ok(state.history)
    }

    fn step(&self, state: &mut State, recycling: &Recycling) -> Result<()> {
        let (plan, images, augmentation) = (&self.settings.plan, self.images, self.augmentation);
        let seed = mix_seed(plan.seed, state.steps_taken as u64);
        let embed = |indices: &[usize]| -> Result<Tensor> {
            let augment = |(place, &index): (usize, &usize)| {
                images.transformed(index, augmentation, mix_seed(seed, place as u64))
            };
            let batch = indices.par_iter().enumerate().map(augment).collect::<Result<Vec<_>>>()?;
            if let Some((width, height)) = batch.first().map(|image| (image.width(), image.height()))
                && batch.len() * width * height > MOST_PIXELS
            {
                let reason =
                    format!("a batch of {} images of {width}×{height} is over {MOST_PIXELS} pixels", batch.len());
                return Err(Error::setting("size", reason));
            }
            self.embedder.forward(&batch, true)
        };
        let score = self.objective.score(&self.sampler, seed, &embed)?;
        let loss = self.finite(score.loss.to_scalar()?, state.steps_taken)?;
        recycling.before_backward();
        self.adam.step(&score.loss.backward()?, plan.rate_at(state.steps_taken), state.steps_taken)?;
        state.steps_taken += 1;
        state.sums = [state.sums[0] + loss, state.sums[1] + score.accuracy];
        Ok(())
    }

    fn end_epoch(&self, state: &mut State) -> Result<()> {
        let [train_loss, train_accuracy] =
            std::mem::take(&mut state.sums).map(|sum| sum / self.settings.plan.steps as f32);
        let mut epoch = Epoch { train_loss, train_accuracy, validation_loss: None, validation_accuracy: None };
        let History { epochs, best_epoch } = &mut state.history;
        if let Some(validator) = &self.validator {
            self.encoder.weights_changed();
            let [loss, accuracy] = validator.score(self.objective, self.embedder, &self.encoder.device())?;
            (epoch.validation_loss, epoch.validation_accuracy) =
                (Some(self.finite(loss, state.steps_taken - 1)?), Some(accuracy));
            let merit = |epoch: &Epoch| (epoch.validation_accuracy, epoch.validation_loss.map(|loss| -loss));
            if best_epoch.is_none_or(|best| merit(&epoch) > merit(&epochs[best])) {
                *best_epoch = Some(epochs.len());
                copy(&self.weights, &self.best)?;
            }
        }
        epochs.push(epoch);
        Ok(())
    }

    fn finite(&self, loss: f32, step: usize) -> Result<f32> {
        let plan = &self.settings.plan;
        if loss.is_finite() {
            return Ok(loss);
        }
        Err(Error::Diverged {
            loss,
            epoch: step / plan.steps + 1,
            step: step % plan.steps + 1,
            learning_rate: plan.rate_at(step),
        })
    }
}

fn copy(from: &[Weight], to: &[Weight]) -> Result<()> {
    Ok(from.iter().zip(to).try_for_each(|(from, to)| to.value.set(&from.value))?)
}

//! The default learner.

mod disturbance;
mod embedder;
mod fit;
mod mixer;
mod normal;
mod patches;
mod pooled;
mod pooling;
mod recipe;
mod search;
mod small_faults;
mod suggest;
#[cfg(test)]
mod tests;
mod time;
mod worst_patches;

use std::sync::Arc;

pub(crate) use embedder::PooledEmbedder;
use embedder::{LARGEST_SIZE, Networks, fit_gain};
use fewshot_core::augment::{Depth, Intake};
use fewshot_core::internal::labels_among;
use fewshot_core::validate::Gallery;
use fewshot_core::{Dataset, Example, Gauge, Model, ModelParams, Progress, fit_intake, values};
use fewshot_nn::{Architecture, Device, Error, Network, Result, Weights};
use fit::{Chosen, Fit};
pub(crate) use patches::PatchEmbedder;
use pooled::Pooled;
use recipe::{Kind, Recipe};
use search::Search;
use small_faults::Contest;
pub(crate) use worst_patches::WorstPatches;

const DEFAULT_BUDGET_MS: f64 = 45.0;
const FAST_BUDGET_MS: f64 = 10.0;
/// With a budget up to this, ResNet-18 at a good size beats the larger encoders at a poor one.
const RESNET_BUDGET_MS: f64 = 15.0;

/// Gives the network of an architecture.
type Loader<'a> = dyn Fn(Architecture) -> Result<Network> + 'a;

/// Learns from a few images a class with frozen pretrained encoders, choosing its own settings.
///
/// On frames of recordings, it first decides whether to look at the last fraction of a second. It compares features for
/// texture, faint patterns, shapes and objects, then linear and Gaussian [`Ridge`](crate::Ridge) heads, then which of a
/// camera's disturbances to tolerate, then flips, by cross-validation over whole groups of the training images. The whole
/// frame is used. The same images and settings give the same model on one machine.
///
/// ```no_run
/// use fewshot_proto::{Folder, Learner, Weights};
///
/// let learner = Learner::default().budget_ms(20.0).weights(Weights::Path("weights".into()));
/// let model = learner.fit(&Folder::open("frames/train")?)?;
/// println!("{}: {:?}", model.description(), model.cross_validation().balanced_accuracy);
/// # Ok::<(), fewshot_proto::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Learner {
    budget_ms: Option<f64>,
    /// Whether the budget is the user's, which is for this processor. A preset's is for any.
    is_own_budget: bool,
    encoder: Option<Architecture>,
    size: Option<usize>,
    smallest_fault: Option<f64>,
    weights: Weights,
    device: Device,
    int8: Option<bool>,
    seed: u64,
    intake: Intake,
    false_alarm_rate: f32,
    progress: Progress,
}

impl Default for Learner {
    /// VGG16, ResNet-18 and DINOv2-small, within 45 ms a frame with AVX-512.
    fn default() -> Self {
        Self {
            budget_ms: None,
            is_own_budget: false,
            encoder: None,
            size: None,
            smallest_fault: None,
            weights: Weights::default(),
            device: Device::Cpu,
            int8: None,
            seed: 0,
            intake: Intake::default(),
            false_alarm_rate: Model::FALSE_ALARM_RATE,
            progress: Progress::default(),
        }
    }
}

impl Learner {
    /// ResNet-18 alone, within 10 ms a frame with AVX-512.
    pub fn fast() -> Self {
        Self { budget_ms: Some(FAST_BUDGET_MS), ..Self::default().encoder(Architecture::ResNet18) }
    }

    /// The most time that a decoded frame may take on two cores of this processor, estimated from its multiply-adds.
    /// Without it, every processor makes the same choices.
    pub fn budget_ms(self, milliseconds: f64) -> Self {
        Self { budget_ms: Some(milliseconds), is_own_budget: true, ..self }
    }

    /// Uses this pretrained encoder alone.
    pub fn encoder(self, encoder: Architecture) -> Self {
        Self { encoder: Some(encoder), ..self }
    }

    /// Gives the encoders frames of this side, from 28 to 1,024 pixels, or the nearest that each takes.
    /// The budget then applies only if one was set.
    pub fn size(self, pixels: usize) -> Self {
        Self { size: Some(pixels), ..self }
    }

    /// The least width of a fault that matters, in a frame's pixels. Frames are then covered in as many tiles as it takes
    /// to show one, and classes are told apart by their most unusual patches. The description says what that costs.
    pub fn smallest_fault(self, pixels: f64) -> Self {
        Self { smallest_fault: Some(pixels), ..self }
    }

    /// Where the pretrained weights come from; Hugging Face by default.
    pub fn weights(self, weights: Weights) -> Self {
        Self { weights, ..self }
    }

    /// Where the encoders run; the CPU by default.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Whether the encoders multiply in 8-bit integers, now and in the model: see [`Network::int8`]. By default they
    /// do for 8-bit frames. Deeper ones may differ in less than a byte resolves.
    pub fn int8(self, int8: bool) -> Self {
        Self { int8: Some(int8), ..self }
    }

    /// Picks the images that settings are compared on, when there are over 320. Nothing else depends on it.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// A region, mask or window for every frame. It is fitted on the training images.
    pub fn intake(self, intake: Intake) -> Self {
        Self { intake, ..self }
    }

    /// The share of known frames that may be called unknown; [`Model::FALSE_ALARM_RATE`] by default.
    pub fn false_alarm_rate(self, rate: f32) -> Self {
        Self { false_alarm_rate: rate, ..self }
    }

    /// Follows the work, and can cancel it.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Chooses the settings and fits a model, from a labelled set alone. Fails if a setting is out of range, the
    /// weights cannot be had, an image cannot be used, or there are under two classes.
    pub fn fit(&self, train: &dyn Dataset) -> Result<Model> {
        self.fit_on(train, &|encoder| self.pretrained(encoder))
    }

    /// Chooses the settings and fits a gauge, from a set whose images have [values](Dataset::value). Fails if an image
    /// has none, they are all the same, or as [`fit`](Self::fit) does.
    pub fn fit_quantity(&self, train: &dyn Dataset) -> Result<Gauge> {
        self.fit_quantity_on(train, &|encoder| self.pretrained(encoder))
    }

    fn pretrained(&self, encoder: Architecture) -> Result<Network> {
        Network::pretrained(encoder, &self.weights, &self.device, &self.progress)
    }

    fn fit_on(&self, train: &dyn Dataset, network: &Loader) -> Result<Model> {
        self.check()?;
        if train.classes().len() < 2 {
            return Err(fewshot_core::Error::TooFewClasses { found: train.classes().to_vec() }.into());
        }
        let search = |gallery: &Gallery| Ok(Search::of_classes(gallery, self.seed));
        let (chosen, intake, gallery) = self.choose(train, network, Gallery::read, search)?;
        let params = self.configure(Model::params(chosen.embedder.clone(), chosen.head.clone()), &chosen, intake);
        Ok(params.fit_features(gallery, chosen.features)?)
    }

    fn fit_quantity_on(&self, train: &dyn Dataset, network: &Loader) -> Result<Gauge> {
        self.check()?;
        let values = values(train)?;
        let search = |gallery: &Gallery| Search::of_quantity(gallery, &values);
        let (chosen, intake, gallery) = self.choose(train, network, Gallery::read_without_classes, search)?;
        let params = self.configure(Gauge::params(chosen.embedder.clone(), chosen.head.clone()), &chosen, intake);
        Ok(params.fit_features(train, gallery, chosen.features)?)
    }

    fn choose(
        &self,
        train: &dyn Dataset,
        network: &Loader,
        read: fn(&dyn Dataset, &Intake, &Progress) -> fewshot_core::Result<Gallery>,
        search: impl Fn(&Gallery) -> fewshot_core::Result<Search>,
    ) -> Result<(Chosen, Intake, Gallery)> {
        // No recipe runs an encoder above its published size, unless a size is given.
        let largest = self.size.unwrap_or(self.encoder.unwrap_or(Architecture::Vgg16).input_size());
        let mut intake = fit_intake(&self.intake.clone().reduce_to(largest), train)?;
        let mut gallery = read(train, &intake, &self.progress)?;
        let (search, mut pooled) = (search(&gallery)?, Pooled::default());
        let networks = self.networks(&self.candidates(&gallery), intake.depth(), network)?;
        if let Some(seconds) = time::offered(train, &intake, &self.progress)?.filter(|_| search.is_possible()) {
            let recipe = self.affordable(&gallery, intake.depth(), &networks)?.remove(0);
            let try_out = |window| {
                Fit::new(train, &intake.clone().over(window), &search, &self.progress)?.try_out(&recipe, &networks)
            };
            let window;
            (window, pooled) = time::choose(seconds, try_out)?;
            intake = intake.over(window);
            gallery = read(train, &intake, &self.progress)?;
        }
        let mut recipes = self.affordable(&gallery, intake.depth(), &networks)?;
        if intake.time_window().is_some() && search.is_of_classes() {
            recipes.iter_mut().for_each(|recipe| recipe.penalty = recipe::BLEND_PENALTY);
        }
        let fit = Fit::new(train, &intake, &search, &self.progress)?;
        let best = fit.choose(recipes, &networks, &gallery, &mut pooled)?;
        let contest = Contest { learner: self, data: train, gallery: &gallery, search: &search, intake: &intake };
        if let Some((chosen, intake)) = contest.challenge(best.2, network)? {
            let gallery = read(train, &intake, &self.progress)?;
            return Ok((chosen, intake, gallery));
        }
        Ok((fit.complete(best, networks, pooled)?, intake, gallery))
    }

    fn configure<H>(&self, params: ModelParams<H>, chosen: &Chosen, intake: Intake) -> ModelParams<H> {
        let params = params.views(chosen.views.clone()).description(&chosen.description).intake(intake);
        params.false_alarm_rate(self.false_alarm_rate).progress(self.progress.clone())
    }

    /// As [`fit`](Self::fit), then [`Model::validate`]. The validation set has no say in the settings, so the accuracy
    /// that it gives is unbiased. Fails if the validation set has a class that `train` lacks, or as `fit` does.
    pub fn fit_with_validation(&self, train: &dyn Dataset, validation: &dyn Dataset) -> Result<Model> {
        // A class that the model will lack is refused before the long work.
        labels_among(validation, train.classes())?;
        Ok(self.fit(train)?.validate(validation, &self.progress)?)
    }

    fn check(&self) -> Result<()> {
        if let Some(pixels) = self.smallest_fault.filter(|pixels| pixels.is_nan() || *pixels < 1.0) {
            return Err(Error::setting("smallest fault", format!("{pixels} is not 1 pixel or more")));
        }
        match (self.budget_ms, self.size, self.false_alarm_rate) {
            (Some(budget), ..) if budget.is_nan() || budget <= 0.0 => {
                Err(Error::setting("budget", format!("{budget} ms is not above 0")))
            }
            (_, Some(size), _) if !(28..=LARGEST_SIZE).contains(&size) => {
                Err(Error::setting("size", format!("{size} is not from 28 to {LARGEST_SIZE} pixels")))
            }
            (.., rate) if rate > 0.0 && rate < 1.0 => Ok(()),
            (.., rate) => Err(Error::setting("false-alarm rate", format!("{rate} is not above 0 and below 1"))),
        }
    }

    fn budget(&self) -> f64 {
        self.budget_ms.unwrap_or(if self.size.is_some() { f64::INFINITY } else { DEFAULT_BUDGET_MS })
    }

    /// The recipes at their full sizes, with the likeliest first.
    fn candidates(&self, gallery: &Gallery) -> Vec<Recipe> {
        let gain = fit_gain(gallery.examples().iter().map(|example| &example.thumbnail));
        let encoder = self.encoder.or((self.budget() <= RESNET_BUDGET_MS).then_some(Architecture::ResNet18));
        let mut recipes = encoder.map_or_else(|| Recipe::best(gain), |encoder| Recipe::on(encoder, gain));
        if gallery.is_fixed_scene() {
            recipes[0] = recipes[0].clone().without_deepest();
        } else if is_colourful(gallery.examples()) {
            recipes.sort_by_key(|recipe| recipe.kind != Kind::Object);
        }
        recipes
    }

    fn rounds(&self, depth: Option<Depth>) -> bool {
        self.device.is_cpu() && self.int8.unwrap_or(depth == Some(Depth::Bits(8)))
    }

    /// That of the processor which the budget is for.
    fn speed(&self, depth: Option<Depth>) -> f64 {
        if self.is_own_budget { recipe::own_speed(self.rounds(depth)) } else { recipe::REFERENCE_SPEED }
    }

    fn networks(&self, recipes: &[Recipe], depth: Option<Depth>, network: &Loader) -> Result<Networks> {
        let encoders = embedder::distinct(recipes.iter().flat_map(Recipe::passes).map(|pass| pass.encoder));
        encoders
            .into_iter()
            .map(|encoder| Ok((encoder, Arc::new(network(encoder)?.int8(self.rounds(depth))))))
            .collect()
    }

    /// The candidates at sizes that keep to the budget.
    fn affordable(&self, gallery: &Gallery, depth: Option<Depth>, networks: &Networks) -> Result<Vec<Recipe>> {
        let (budget, speed) = (self.budget(), self.speed(depth));
        let (mut affordable, mut cheapest) = (Vec::new(), f64::INFINITY);
        for recipe in self.candidates(gallery) {
            let recipe = match self.size {
                Some(size) => recipe.resized(|_| size),
                None => recipe.within(budget, speed, networks)?,
            };
            let cost = recipe.cost_ms(networks, speed)?;
            cheapest = cheapest.min(cost);
            affordable.extend((cost <= budget).then_some(recipe));
        }
        if affordable.is_empty() {
            return Err(Error::setting(
                "budget",
                format!("{budget} ms is under the {cheapest:.1} ms of the cheapest features"),
            ));
        }
        Ok(affordable)
    }
}

/// Colour in varied scenes suggests photographs, on which the other recipes are far behind.
fn is_colourful(examples: &[Example]) -> bool {
    let has_colour = |example: &&Example| {
        let samples = example.thumbnail.unit_samples();
        let pixels = samples.chunks(example.thumbnail.channels());
        let count = pixels.len();
        4 * pixels.filter(|pixel| pixel.iter().any(|sample| (sample - pixel[0]).abs() > 0.03)).count() > count
    };
    2 * examples.iter().filter(has_colour).count() > examples.len()
}

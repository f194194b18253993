use std::fmt;
use std::sync::Arc;

use rand::RngCore;

use crate::transforms::generator;
use crate::view::View;
use crate::{CenterCrop, CenterSquare, HorizontalFlip, RandomCrop, RandomScale, Resize};
use crate::{Image, Part, Registry, Result, Transform};

/// Transforms applied in turn, each with a seed of its own drawn from the pipeline's.
///
/// Neighbouring crops and a resize run as one pass over only the pixels that are kept.
#[derive(Clone, Default)]
pub struct Pipeline {
    steps: Vec<Arc<dyn Transform>>,
}

impl Pipeline {
    pub(crate) const KIND: &str = "pipeline";

    /// A pipeline that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step after the others.
    pub fn then(mut self, step: impl Transform + 'static) -> Self {
        self.steps.push(Arc::new(step));
        self
    }

    /// The flame paper's four steps: the centre square, scaled at random to 1.1–1.5 times `size`, a random crop of
    /// `size`, and a horizontal flip half of the time.
    pub fn paper_training(size: usize) -> Self {
        Self::new()
            .then(CenterSquare)
            .then(RandomScale::new(size, 1.1..=1.5))
            .then(RandomCrop::new(size, size))
            .then(HorizontalFlip::new(0.5))
    }

    /// The flame paper's test images: the centre square, scaled to 1.3 times `size`, and its centre crop of `size`.
    pub fn paper_test(size: usize) -> Self {
        let scaled = size.saturating_mul(13) / 10;
        Self::new().then(CenterSquare).then(Resize::new(scaled, scaled)).then(CenterCrop::new(size, size))
    }

    pub(crate) fn restore(part: &Part, registry: &Registry) -> Result<Arc<dyn Transform>> {
        let steps = part.children.iter().map(|step| registry.load(step)).collect::<Result<_>>()?;
        Ok(Arc::new(Self { steps }))
    }
}

impl Transform for Pipeline {
    fn apply(&self, image: &Image, seed: u64) -> Result<Image> {
        let mut seeds = generator(seed);
        let mut view = View::of(image.clone());
        for step in &self.steps {
            let seed = seeds.next_u64();
            let (width, height) = view.size();
            view = match step.reframe(width, height, seed)? {
                Some(reframe) => view.then(reframe)?,
                None => View::of(step.apply(&view.render()?, seed)?),
            };
        }
        view.render()
    }

    fn to_part(&self) -> Result<Part> {
        self.steps.iter().try_fold(Part::new(Self::KIND, &())?, |part, step| Ok(part.with_child(step.to_part()?)))
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Pipeline of {} steps", self.steps.len())
    }
}

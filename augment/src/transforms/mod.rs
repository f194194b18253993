//! The built-in transforms. Each is its own saved config, and has a `check` of its settings that runs whenever it
//! is applied, saved or restored.

mod affine;
mod crop;
mod filter;
mod layout;
mod matching;
mod spectrum;
mod spread;
mod tone;

use std::sync::Arc;

pub use affine::Affine;
pub use crop::{CenterCrop, CenterSquare, RandomCrop, RandomScale, Resize};
pub use filter::{Blur, Noise, Vignette};
pub(crate) use layout::orient;
pub use layout::{HorizontalFlip, Pad, QuarterTurns, VerticalFlip};
pub use matching::{ColourMatch, HistogramMatch};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
pub use spectrum::AmplitudeMatch;
pub use spread::Spread;
pub use tone::{Brightness, Contrast, Gamma, Invert, Levels};

use crate::view::View;
use crate::{Image, Intake, Part, Pipeline, Reframe, Region, Registry, Result, Transform};

pub(crate) fn generator(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// The body of `impl Transform` for a type that has a `plan` for reframing, or else a `run` over the pixels.
macro_rules! apply_by {
    (plan) => {
        fn apply(&self, image: &Image, seed: u64) -> Result<Image> {
            self.check()?;
            View::of(image.clone()).then(self.plan(image.width(), image.height(), seed))?.render()
        }

        fn reframe(&self, width: usize, height: usize, seed: u64) -> Result<Option<Reframe>> {
            self.check().map(|()| Some(self.plan(width, height, seed)))
        }
    };
    (run) => {
        fn apply(&self, image: &Image, seed: u64) -> Result<Image> {
            self.check()?;
            self.run(image, seed)
        }
    };
}

macro_rules! built_in {
    ($($kind:literal => $type:ident by $method:ident,)*) => {
        $(impl Transform for $type {
            apply_by!($method);

            fn to_part(&self) -> Result<Part> {
                self.check()?;
                Part::new($kind, self)
            }
        })*

        /// Adds a loader of `dyn Transform` for every transform of this crate, and one of [`Intake`].
        pub fn register(registry: &mut Registry) {
            $(registry.register::<dyn Transform>($kind, |part, _| {
                let transform: $type = part.config()?;
                transform.check().map_err(|error| part.damaged(error))?;
                Ok(Arc::new(transform))
            });)*
            registry
                .register(Pipeline::KIND, Pipeline::restore)
                .register(Intake::KIND, |part, _| Ok(Arc::new(Intake::restore(part)?)))
                .register::<dyn Transform>(Intake::KIND, |part, _| Ok(Arc::new(Intake::restore(part)?)));
        }
    };
}

built_in! {
    "crop" => Region by plan,
    "center-square" => CenterSquare by plan,
    "center-crop" => CenterCrop by plan,
    "random-crop" => RandomCrop by plan,
    "resize" => Resize by plan,
    "random-scale" => RandomScale by plan,
    "pad" => Pad by run,
    "horizontal-flip" => HorizontalFlip by run,
    "vertical-flip" => VerticalFlip by run,
    "quarter-turns" => QuarterTurns by run,
    "affine" => Affine by run,
    "brightness" => Brightness by run,
    "contrast" => Contrast by run,
    "gamma" => Gamma by run,
    "invert" => Invert by run,
    "levels" => Levels by run,
    "blur" => Blur by run,
    "noise" => Noise by run,
    "vignette" => Vignette by run,
    "histogram-match" => HistogramMatch by run,
    "colour-match" => ColourMatch by run,
    "amplitude-match" => AmplitudeMatch by run,
}

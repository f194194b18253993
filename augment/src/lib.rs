//! Images as cameras save them, and seeded, composable transforms.
//!
//! [`Image::open`] reads PNG, JPEG, TIFF, BMP, PNM, WebP and GIF by their content, and keeps 16-bit and float samples
//! as they are. [`Frames`] reads stacks and FLIR recordings, and [`Image::from_raw`] a camera's buffer. An [`Intake`] maps
//! raw values to 0–1 through one window for all frames.
//!
//! A [`Transform`] makes one image from another and a seed, and a [`Pipeline`] chains them. Most settings are a
//! [`Spread`]: a number, or a range that is drawn from for each use. Integer samples saturate; floats are not clamped.
//! A setting out of range is an error when the transform is applied, saved or restored.
//!
//! ```
//! use fewshot_augment::{Affine, Brightness, Image, Pipeline, Pixels, Registry, Transform};
//!
//! let frame = Image::new(160, 120, 1, Pixels::U8((0..160 * 120).map(|n| n as u8).collect()))?;
//! let pipeline = Pipeline::paper_training(84)
//!     .then(Affine::default().rotation(-10.0..=10.0))
//!     .then(Brightness::new(0.8..=1.2));
//! let view = pipeline.apply(&frame, 7)?;
//! assert_eq!((view.width(), view.height()), (84, 84));
//!
//! // A saved pipeline gives the same image for the same seed.
//! let mut registry = Registry::default();
//! fewshot_augment::register(&mut registry);
//! let restored = registry.load::<dyn Transform>(&pipeline.to_part()?)?;
//! assert_eq!(restored.apply(&frame, 7)?, view);
//! # Ok::<(), fewshot_augment::Error>(())
//! ```

mod depth;
mod error;
mod image;
mod intake;
mod lookback;
mod part;
mod pipeline;
mod pixels;
mod raw;
mod read;
mod transform;
mod transforms;
mod view;
mod window;
mod write;

pub use error::{Error, Result};
pub use image::Image;
pub use intake::Intake;
pub use lookback::{Blend, Lookback, TimeWindow};
pub use part::{Part, PartError, Registry, Values};
pub use pipeline::Pipeline;
pub use pixels::{Depth, Pixels};
// For the reader of videos in `fewshot-core`.
#[doc(hidden)]
pub use raw::Yuv;
pub use raw::{Mosaic, RawFormat, RawFrame, Samples};
pub use read::{Frames, Summary, is_image_file};
pub use transform::Transform;
pub use transforms::*;
pub use view::{Reframe, Region};

/// Makes the `Debug` form of these types their name. It is for trait objects, so that the types which hold them can
/// derive theirs, and for types that hold closures, threads or large buffers.
#[doc(hidden)]
#[macro_export]
macro_rules! debug_as_name {
    ($($type:ty),+) => {$(
        impl std::fmt::Debug for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str(std::any::type_name::<Self>())
            }
        }
    )+};
}

debug_as_name!(dyn Transform + '_, Registry);

/// Compiles `work` for AVX2 too, and runs that where the processor has it. Only what is inlined into `work` gains, so mark
/// the closure `#[inline(always)]`.
#[doc(hidden)]
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    // Given to pulp directly, a closure that could run twice is called through a shim, which is not inlined.
    pulp::Arch::new().dispatch(work)
}

//! A Fixed-Point GAN (Siddiquee et al., 2019) that makes a new camera's images look like an old one's, with no labels
//! and no paired images.
//!
//! Training hands over a [`Translator`] at regular steps. Each is a [`Transform`](fewshot_core::Transform), to be
//! ranked with `pseudo-metric` and put in front of a classifier.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use fewshot_core::augment::Pixels;
//! use fewshot_core::{Image, Memory, Transform};
//! use fewshot_translate::FixedPointGan;
//!
//! let frame = |level| Image::new(32, 32, 1, Pixels::U8(vec![level; 1024])).unwrap();
//! let (source, target) = (Memory::unlabelled([frame(200)]), Memory::unlabelled([frame(60)]));
//!
//! let mut translators = Vec::new();
//! FixedPointGan::small().steps(4).interval(2).train(&source, &target, |translator| {
//!     translators.push(translator);
//!     Ok(ControlFlow::Continue(())) // Break here once the pseudo metric stops improving.
//! })?;
//! assert_eq!(translators[1].step(), 4);
//! assert_eq!(translators[1].apply(&frame(60), 0)?.width(), 32);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Patent notice
//!
//! The method's authors publish their code for non-commercial use and mark the method as US patent pending. Whether a
//! patent has issued is not known to us. This crate was written from a description of the method and holds none of their
//! code, and no other library of this project depends on it.

mod critic;
mod framing;
mod generator;
mod losses;
mod run;
mod settings;
mod translator;

pub use fewshot_nn::{Device, Error, Result};
pub use settings::FixedPointGan;
pub use translator::{Translator, register};

//! The traits that the few-shot crates share, and everything about them that needs no neural network.
//!
//! # Features
//!
//! - `report` (on by default) writes HTML pages: the module `report`.
//! - `video` (on by default) reads videos and cameras through ffmpeg, learns from recordings and label tables, and watches
//!   sources unattended. It turns on `tables`, the reader of text tables.

// Some helpers of streams and evaluation serve only the optional parts.
#![cfg_attr(not(all(feature = "report", feature = "video")), allow(dead_code, unused_imports))]

mod atomic;
mod data;
mod distance;
mod error;
mod evaluate;
mod explain;
mod head;
mod model;
mod novelty;
mod progress;
#[cfg(feature = "video")]
mod recordings;
#[cfg(feature = "report")]
pub mod report;
pub mod sample;
pub mod source;
pub mod stream;
mod suggest;
mod traits;

pub use data::{
    Folder, Memory, Subset, Transformed, answer_each, classify_all, classify_each, embed_all, fit_intake, labels,
    values,
};
pub use error::{Error, Result};
pub use evaluate::*;
pub use explain::{Neighbour, TrainingCopy};
pub use fewshot_augment as augment;
pub use fewshot_augment::{Image, Part, Registry, Transform};
pub use head::{Head, Knn, Prototypes, Ridge, Support};
pub use model::{
    AnyModel, Detector, Epoch, FaultMap, Finding, Gauge, GaugeAccuracy, History, Measurement, Model, ModelError,
    ModelParams, register,
};
pub use ndarray;
pub use novelty::SceneChange;
pub use progress::{Progress, Step};
#[cfg(feature = "video")]
pub use recordings::{Playback, Recordings, RecordingsParams, count_frames, is_video_file};
pub use sample::mix_seed;
pub use suggest::{Suggestion, suggest};
pub use traits::{Classifier, Dataset, Detail, Embedder, Moment, Prediction};
pub use validate::{CrossValidation, Example, Suspect};

augment::debug_as_name!(dyn Classifier + '_, dyn Dataset + '_, dyn Embedder + '_, dyn Head + '_, Progress);

// What the workspace's other crates build on. It is not for applications, and may change in any release.
#[doc(hidden)]
pub mod linalg;
#[doc(hidden)]
pub mod stats;
#[cfg(feature = "tables")]
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod validate;
#[doc(hidden)]
pub mod internal {
    pub use crate::atomic::write_atomically;
    pub use crate::data::{find_class, for_each_batch, labels_among, list_folder, read_images};
    pub use crate::novelty::Bank;
}

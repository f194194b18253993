//! Ranks image translators for a new camera without labels.
//!
//! A classifier trained on one camera (the source) fails on another (the target). A translator makes target images
//! look like source images, and its training leaves many checkpoints: the candidates. This crate clusters features of
//! the untranslated target images into pseudo labels and scores each candidate's predictions against them, after
//! Al-Hindawi et al.'s pseudo-supervised metrics.
//!
//! ```
//! use pseudo_metric::ndarray::Array2;
//! use pseudo_metric::{Candidate, Ranker, Verdict};
//!
//! // 200 target images, of two classes in turn. Real features would come from a pretrained network.
//! let features = Array2::from_shape_fn((200, 3), |(image, axis)| (image % 2 * 9) as f32 + ((image * (axis + 2)) as f32).sin());
//! // The source classifier's probability of class 1, wrong for the first few images.
//! let output = |wrong| Array2::from_shape_fn((200, 1), |(image, _)| if (image % 2 == 1) != (image < wrong) { 0.9 } else { 0.1 });
//!
//! let mut ranker = Ranker::params().fit(features.view())?;
//! ranker.add(Candidate::new(Candidate::UNTRANSLATED, output(70))?)?;
//! ranker.add(Candidate::new("step-1000", output(10))?)?;
//! ranker.add(Candidate::new("step-2000", output(40))?)?;
//!
//! let ranking = ranker.rank()?;
//! assert_eq!((&*ranking.pick, &ranking.verdict), ("step-1000", &Verdict::Clear));
//! assert!((ranking.ranking[0].score - 0.95).abs() < 1e-9);
//! # Ok::<(), pseudo_metric::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Read candidates from `.npy` and CSV files, or from folders of translated images | [`Tables`], [`Folders`] |
//! | Use the paper's method, a few labels or sensor readings | [`RankerParams`] |
//! | Choose a few images to label, and learn the pick's accuracy | [`Ranker::ask`], [`Accuracy`] |
//! | Know how far to trust the order | [`Ranking`], [`Verdict`], [`Doubt`] |
//! | Compute FID, KID and the other rivals | [`metric`] |
//! | Judge the metrics by true labels, and write a report | [`Study`], [`Ranking::add_to`] |
//! | Cluster or score in your own way | [`Clusterer`], [`Metric`] |
//! | Search for a translation, and get an adapted model | [`adapt`] |
//!
//! The features `tables` (reading files and folders), `report` and `adapt` are on by default. Ranking arrays needs none.

// Some helpers serve only the optional parts.
#![cfg_attr(not(all(feature = "adapt", feature = "report", feature = "tables")), allow(dead_code, unused_imports))]

mod accuracy;
#[cfg(feature = "adapt")]
pub mod adapt;
mod blobs;
mod candidate;
mod check;
mod correlation;
mod error;
#[cfg(feature = "tables")]
mod input;
mod interval;
mod labels;
mod linalg;
pub mod metric;
mod params;
mod ranker;
mod ranking;
#[cfg(feature = "report")]
mod report;
mod stats;
mod study;

pub use accuracy::Accuracy;
pub use blobs::Blobs;
pub use candidate::Candidate;
pub use correlation::Correlation;
pub use error::{Error, Result};
#[cfg(feature = "tables")]
pub use input::{Folders, Origin, Table, Tables, Target};
pub use labels::{Clusterer, Doubt, GaussianMixture, PseudoLabels, match_clusters};
pub use metric::{Direction, Evidence, Metric};
pub use ndarray;
pub use params::{Clusters, Preset, RankerParams};
pub use ranker::Ranker;
pub use ranking::{Ranked, Ranking, Verdict};
pub use study::{Comparison, Outcome, Study};

fewshot_core::augment::debug_as_name!(dyn Clusterer + '_, dyn Metric + '_);

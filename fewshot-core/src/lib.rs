//! The traits that the few-shot crates share, and everything about them that needs no neural network.

mod atomic;
mod data;
mod error;
mod evaluate;
mod model;
mod novelty;
mod progress;
pub mod report;
pub mod sample;
pub mod source;
pub mod stream;
mod traits;

pub use atomic::write_atomically;
pub use data::{
    Folder, Memory, Subset, classify_all, classify_each, embed_all, find_class, labels, labels_among, list_folder,
    read_images, read_reduced,
};
pub use error::{Error, Result};
pub use evaluate::*;
pub use fewshot_augment as augment;
pub use fewshot_augment::{Image, Part, Registry, Transform};
pub use model::*;
pub use ndarray;
pub use novelty::SceneChange;
pub use progress::{Progress, Step};
pub use sample::mix_seed;
pub use traits::{Classifier, Dataset, Embedder, Prediction};

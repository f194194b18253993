//! The traits that the few-shot crates share, and everything about them that needs no neural network.

mod error;
mod model;
mod progress;
mod traits;

pub use error::{Error, Result};
pub use fewshot_augment as augment;
pub use fewshot_augment::{Image, Part, Registry, Transform};
pub use model::*;
pub use ndarray;
pub use progress::{Progress, Step};
pub use traits::{Classifier, Dataset, Embedder, Prediction};

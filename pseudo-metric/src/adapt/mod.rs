//! Carries a classifier to a new camera with no new labels.
//!
//! [`Adapter::adapt`] searches cheap corrections (scale, blur, tones and so on) for the one whose answers agree best
//! with pseudo labels, and checks it on frames that the search never met. It then fits the model's head again on the
//! frames whose class is surest, and the novelty threshold on others. A step that the checks do not bear out is left
//! out, and the [`Adaptation`] says why. [`Adapter::correct`] finds the correction alone, for any classifier.
//!
//! ```no_run
//! use fewshot_core::{Folder, Model};
//! use pseudo_metric::adapt::Adapter;
//!
//! fn carry(model: &Model) -> pseudo_metric::Result<()> {
//!     let (adapted, adaptation) = Adapter::default().adapt(model, &Folder::unlabelled(["new-camera"])?)?;
//!     println!("{adaptation}");
//!     adaptation.report()?.save("adaptation.html")?;
//!     Ok(adapted.save("new-camera.safetensors")?)
//! }
//! ```

mod adaptation;
mod adapter;
mod check;
mod choose;
mod correction;
mod frames;
mod refit;
mod search;
mod subject;
#[cfg(test)]
mod tests;

pub use adaptation::{Adaptation, Decision};
pub use adapter::{Adapter, Offer};
pub use check::{Change, Check, Kept};

//! Carries a classifier to a new camera with no new labels.
//!
//! [`Adapter::adapt`] searches cheap corrections (scale, blur, tones and so on) for the one whose answers agree best
//! with pseudo labels, and checks it on frames that the search never met. If the frames then show every
//! class, the model learns from those whose class is surest. Otherwise adapting fails with
//! [`Error::NotAdapted`](crate::Error::NotAdapted), since a guess would silence the model's alarm. A few labels make it
//! work all the same: see [`Adapter::all_are`] and [`Adapter::known`]. [`Adapter::correct`] finds the correction alone,
//! for any classifier.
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
mod presence;
#[cfg(test)]
mod reasons;
mod refit;
mod search;
mod subject;
#[cfg(test)]
mod tests;
mod window;

pub use adaptation::{Adaptation, Decision, Verdict};
pub use adapter::{Adapter, ScoreCheckpoint};
pub use check::{Change, Check, Objection};

//! What the example programs share: results go to stdout, and messages and progress to stderr.

pub mod flames;
mod terminal;

use std::path::Path;

use anyhow::Result;
use fewshot_core::{AnyModel, Model, Recordings, RecordingsParams, Registry};
use fewshot_nn::Device;
pub use terminal::{note, print_line, print_table, progress_bar, run};

/// The first GPU if the `cuda` or `metal` feature is on, and otherwise the CPU.
pub fn device() -> Result<Device> {
    Ok(if cfg!(feature = "metal") { Device::new_metal(0)? } else { Device::cuda_if_available(0)? })
}

/// The loaders of every part that the workspace's crates can save.
pub fn registry() -> Result<Registry> {
    let (mut registry, device) = (Registry::default(), device()?);
    fewshot_proto::register(&mut registry, &device);
    fewshot_siamese::register(&mut registry, &device);
    fewshot_translate::register(&mut registry, &device);
    Ok(registry)
}

/// Opens a model that any of the programs has saved.
pub fn load_model(path: &Path) -> Result<Model> {
    Ok(Model::load(path, &registry()?)?)
}

/// As [`load_model`], for a model of whichever kind.
pub fn load_any(path: &Path) -> Result<AnyModel> {
    Ok(AnyModel::load(path, &registry()?)?)
}

/// Refuses to write a report or a picture over a file that the same command reads or writes for another purpose.
pub fn keep_apart(output: Option<&Path>, others: &[&Path]) -> Result<()> {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    match output.filter(|output| others.iter().any(|other| place(other) == place(output))) {
        Some(output) => anyhow::bail!("writing {} would destroy it: choose another name", output.display()),
        None => Ok(()),
    }
}

/// Opens a folder of classes or a label table, and says what in it was left out.
pub fn open_labelled(path: &Path, params: RecordingsParams) -> Result<Recordings> {
    let set = params.open(path)?;
    if let [first, others @ ..] = set.skipped() {
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        note(format!("Left out, as not an image of any class: {first}{others}"));
    }
    Ok(set)
}

/// Every Rust snippet in the manual is compiled as it is shown.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/adapting.md")]
    mod adapting {}
    #[doc = include_str!("../../docs/composing.md")]
    mod composing {}
    #[doc = include_str!("../../docs/detecting.md")]
    mod detecting {}
    #[doc = include_str!("../../docs/evaluating.md")]
    mod evaluating {}
    #[doc = include_str!("../../docs/images.md")]
    mod images {}
    #[doc = include_str!("../../docs/learner.md")]
    mod learner {}
    #[doc = include_str!("../../docs/monitoring.md")]
    mod monitoring {}
    #[doc = include_str!("../../docs/ranking.md")]
    mod ranking {}
    #[doc = include_str!("../../docs/recordings.md")]
    mod recordings {}
    #[doc = include_str!("../../docs/training.md")]
    mod training {}
}

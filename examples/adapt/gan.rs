//! `--translator gan`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use fewshot_core::Progress;
use fewshot_translate::FixedPointGan;
use pseudo_metric::adapt::Adapter;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "With --translator gan")]
pub struct Settings {
    /// The size of the networks and of their training.
    #[arg(long, value_enum, default_value_t)]
    preset: Preset,
    /// The most steps of training.
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// The steps from one checkpoint to the next.
    #[arg(long, value_name = "N")]
    interval: Option<usize>,
    /// The side that frames are resized to.
    #[arg(long, value_name = "PX")]
    gan_size: Option<usize>,
    /// Keep checkpoints and sample sheets in this folder, and resume the run that it holds.
    #[arg(long, value_name = "DIR")]
    checkpoints: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Preset {
    /// For a CPU.
    #[default]
    Small,
    /// The paper's, which needs a GPU.
    Paper,
}

impl Settings {
    /// The adapter with this GAN's checkpoints as its candidates.
    pub fn train_for<'a>(&self, adapter: Adapter<'a>, seed: u64, progress: &Progress) -> Result<Adapter<'a>> {
        let gan = if self.preset == Preset::Paper { FixedPointGan::paper() } else { FixedPointGan::small() };
        let gan = gan.seed(seed).device(fewshot_examples::device()?).progress(progress.clone());
        let gan = self.steps.into_iter().fold(gan, FixedPointGan::steps);
        let gan = self.interval.into_iter().fold(gan, FixedPointGan::interval);
        let gan = self.gan_size.into_iter().fold(gan, FixedPointGan::size);
        let gan = self.checkpoints.iter().fold(gan, FixedPointGan::folder);
        Ok(adapter.trainer(move |source, target, offer| {
            Ok(gan.train(source, target, |checkpoint| {
                offer(format!("step-{}", checkpoint.step()), Arc::new(checkpoint))
            })?)
        }))
    }
}

//! Trains either learner on Omniglot, and scores it on characters that it has not seen, as the papers do.

mod data;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use fewshot_core::augment::{Affine, Pipeline};
use fewshot_core::sample::Episodes;
use fewshot_core::{Model, classify_all, embed_all, episodic_accuracy, labels};
use fewshot_examples::{device, outln, progress_bar};
use fewshot_nn::{Architecture, Network, Training};
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;

const TEST_EPISODES: usize = 1000;

/// Trains either learner on Omniglot, and scores it on characters that it has not seen
#[derive(Parser)]
struct Args {
    /// The folder with images_background, images_evaluation, one_shot_runs and splits/vinyals
    dir: PathBuf,
    /// The learner
    #[arg(long, value_enum, default_value_t = Method::Proto)]
    method: Method,
    /// The epochs of 100 batches
    #[arg(long, value_name = "N", default_value_t = 50)]
    epochs: usize,
    /// The split that the prototypical network is scored on: choose settings on `val`. For `test`, it learns `val` too
    #[arg(long, default_value = "test", value_parser = ["val", "test"])]
    split: String,
    /// Keep the training in this file, and resume from it
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The same seed gives the same figures
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// A prototypical network, on episodes from the split of Vinyals et al.
    Proto,
    /// A Siamese network, on the 20 one-shot runs of Lake et al.
    Siamese,
}

fn main() -> ExitCode {
    let args = Args::parse();
    fewshot_examples::run(|| match args.method {
        Method::Proto => args.prototypical(),
        Method::Siamese => args.siamese(),
    })
}

impl Args {
    fn encoder(&self) -> Result<Network> {
        Ok(Network::random(Architecture::Conv4, 1, self.seed, &device()?)?.up_to("pool4")?)
    }

    fn training(&self) -> Training {
        let shift = -0.05..=0.05;
        let hand = Affine::default().scale(0.9..=1.1).rotation(-10.0..=10.0).shift(shift.clone(), shift).fill(0.0);
        let training = Training::default().transforms(hand, Pipeline::new()).epochs(self.epochs).steps(100);
        let training = training.learning_rate(5e-3).seed(self.seed).progress(progress_bar());
        self.checkpoint.iter().fold(training, Training::checkpoint)
    }

    fn prototypical(&self) -> Result<()> {
        let seen = if self.split == "val" { "train" } else { "trainval" };
        let (train, unseen) = (data::split(&self.dir, seen)?, data::split(&self.dir, &self.split)?);
        let model =
            Prototypical::new(self.encoder()?).episodes(100, 1, 2).training(self.training()).fit(&train, None)?;
        let features = embed_all(&model, &unseen, &progress_bar())?;
        for (ways, shots) in [(5, 1), (5, 5), (20, 1), (20, 5)] {
            let episodes = Episodes::new(&unseen, ways, shots, 5)?;
            let found = episodic_accuracy(&**model.head(), features.view(), &episodes, TEST_EPISODES, self.seed)?;
            outln!("{ways:2}-way {shots}-shot  {:.2}% ± {:.2}", 100.0 * found.mean, 100.0 * found.margin)?;
        }
        Ok(())
    }

    fn siamese(&self) -> Result<()> {
        let (train, runs) = (data::background(&self.dir)?, data::runs(&self.dir)?);
        let model = Siamese::new(self.encoder()?).neighbours(1).training(self.training()).fit(&train, None)?;
        let (mut right, mut asked) = (0, 0);
        for [examples, queries] in &runs {
            let of_run = Model::params(model.embedder().clone(), model.head().clone()).fit(examples)?;
            let answers = classify_all(&of_run, queries, &progress_bar())?;
            right += answers.iter().zip(labels(queries)?).filter(|(answer, label)| answer.label == *label).count();
            asked += answers.len();
        }
        Ok(outln!("{} one-shot runs  {:.2}% ({right} of {asked})", runs.len(), 100.0 * right as f64 / asked as f64)?)
    }
}

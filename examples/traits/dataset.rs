//! Your own [`Dataset`]: frames fetched on demand, in clips that a split keeps whole.

use fewshot_core::sample::split;
use fewshot_core::{Dataset, Image, Result};
use fewshot_examples::flames::{Camera, STATES};

const CLIPS_A_STATE: usize = 4;
const FRAMES_A_CLIP: usize = 5;

/// Stands for a database of recordings.
pub(crate) struct Archive(Vec<String>);

impl Default for Archive {
    fn default() -> Self {
        Self(STATES.map(String::from).into())
    }
}

impl Dataset for Archive {
    fn len(&self) -> usize {
        self.0.len() * CLIPS_A_STATE * FRAMES_A_CLIP
    }

    fn image(&self, index: usize) -> Result<Image> {
        Ok(Camera::Infrared.frame(index / FRAMES_A_CLIP / CLIPS_A_STATE, index as u64))
    }

    fn classes(&self) -> &[String] {
        &self.0
    }

    fn label(&self, index: usize) -> Option<usize> {
        Some(index / FRAMES_A_CLIP / CLIPS_A_STATE)
    }

    fn group(&self, index: usize) -> Option<usize> {
        Some(index / FRAMES_A_CLIP)
    }
}

pub(crate) fn main() -> Result<()> {
    let archive = Archive::default();
    let (train, test) = split(&archive, 0.25, 0)?;
    println!("{} frames to train on; held out, a whole clip of each state: {:?}", train.len(), test.indices());
    Ok(())
}

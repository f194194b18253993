use std::time::{Duration, Instant};

use crate::data::answer_one;
use crate::{Classifier, Dataset, Progress, Result};

/// How fast a classifier follows a camera: one frame at a time, reading included, as in the flame paper's Table 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Speed {
    /// The number of frames that were timed.
    pub frames: usize,
    /// The time that they took together.
    pub total: Duration,
}

impl Speed {
    /// Times up to `frames` images, spread evenly over a data set. Fails if an image cannot be read or classified.
    pub fn measure(
        classifier: &dyn Classifier,
        dataset: &dyn Dataset,
        frames: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let frames = frames.min(dataset.len());
        let mut total = Duration::ZERO;
        for (done, index) in crate::stats::evenly(0..dataset.len(), frames).into_iter().enumerate() {
            let start = Instant::now();
            answer_one(|frame| classifier.classify(frame), &dataset.reduced_image(index, classifier.least_side())?)?;
            total += start.elapsed();
            progress.report("timing", done + 1, frames)?;
        }
        Ok(Self { frames, total })
    }

    /// The mean time of one frame.
    pub fn milliseconds_per_frame(&self) -> f64 {
        1e3 * self.total.as_secs_f64() / self.frames as f64
    }

    /// The frames that can be classified in a second.
    pub fn frames_per_second(&self) -> f64 {
        1e3 / self.milliseconds_per_frame()
    }
}

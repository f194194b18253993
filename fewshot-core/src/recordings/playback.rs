//! Every frame of a video file, as a model needs it.

use std::path::Path;

use crate::augment::{Intake, Lookback};
use crate::data::{BATCH, answer_batch};
use crate::source::{Arrival, Video};
use crate::{Image, Moment, Result};

/// Every frame of a video file in order, with its past and at the bit depth that an intake needs.
///
/// A damaged stretch gives an error, and the frames after it go on.
///
/// ```no_run
/// use fewshot_core::{Classifier, Model, Playback, Result};
///
/// fn print_states(model: &Model) -> Result<()> {
///     for answer in Playback::open("run.mkv", model.intake())?.answers(|frames| model.classify(frames)) {
///         let (moment, answer) = answer?;
///         println!("{:.2} s: {}", moment.seconds, answer.class);
///     }
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Playback {
    video: Video,
    intake: Intake,
    lookback: Option<Lookback>,
    recording: String,
    frames: u64,
}

impl Playback {
    /// Starts reading. Fails if ffmpeg cannot be started.
    pub fn open(path: impl AsRef<Path>, intake: &Intake) -> Result<Self> {
        let (path, lookback) = (path.as_ref(), Lookback::for_intake(intake));
        let recording = path.display().to_string();
        Ok(Self { video: Video::open(path)?, intake: intake.clone(), lookback, recording, frames: 0 })
    }

    /// What `answer` makes of each frame. It gets the frames in batches, as the iterator is read.
    pub fn answers<A>(
        mut self,
        answer: impl Fn(&[Image]) -> Result<Vec<A>>,
    ) -> impl Iterator<Item = Result<(Moment, A)>> {
        let batch = move || {
            let mut moments = Vec::new();
            let mut note = |(moment, image)| {
                moments.push(moment);
                image
            };
            let read = Vec::from_iter(self.by_ref().take(BATCH).map(|frame| frame.map(&mut note)));
            let mut moments = moments.into_iter();
            let placed = answer_batch(read, &answer).into_iter().map(|answer| {
                let (answer, moment) = (answer?, moments.next().expect("one for each frame read"));
                let named = |error: crate::Error| error.about(format!("{}, frame {}", moment.recording, moment.frame));
                let answer = answer.map_err(named)?;
                Ok((moment, answer))
            });
            Some(Vec::from_iter(placed)).filter(|batch| !batch.is_empty())
        };
        std::iter::from_fn(batch).flatten()
    }

    fn prepare(&mut self, image: Image, seconds: f64) -> Result<Image> {
        let image = self.intake.match_depth(image);
        let image = match &mut self.lookback {
            Some(lookback) => lookback.follow(image, seconds)?,
            None => image,
        };
        Ok(image.reduced(self.intake.least_side())?)
    }
}

impl Iterator for Playback {
    type Item = Result<(Moment, Image)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (image, seconds) = loop {
            match self.video.next()? {
                Ok(Arrival::Frame { image, seconds, .. }) => break (image, seconds),
                Ok(Arrival::Warning(error)) | Err(error) => return Some(Err(error)),
                Ok(_) => {}
            }
        };
        let moment = Moment { recording: self.recording.clone(), frame: self.frames, seconds };
        self.frames += 1;
        Some(image.and_then(|image| self.prepare(image, seconds)).map(|image| (moment, image)))
    }
}

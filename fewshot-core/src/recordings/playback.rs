//! Every frame of a video file, as a model needs it.

use std::path::Path;

use crate::augment::{Intake, Lookback};
use crate::data::{BATCH, BATCH_BYTES, answer_batch};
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
    is_paced: bool,
    recording: String,
    frames: u64,
}

impl Playback {
    /// Starts reading. Fails if ffmpeg cannot be started.
    pub fn open(path: impl AsRef<Path>, intake: &Intake) -> Result<Self> {
        let (path, lookback) = (path.as_ref(), Lookback::for_intake(intake));
        let recording = path.display().to_string();
        Ok(Self { video: Video::open(path)?, intake: intake.clone(), lookback, is_paced: false, recording, frames: 0 })
    }

    /// What `answer` makes of each frame. It gets the frames in batches, as the iterator is read. With a time window, one
    /// answer serves [several frames](Lookback::follow_paced), as it does in a stream.
    pub fn answers<A: Clone>(
        mut self,
        answer: impl Fn(&[Image]) -> Result<Vec<A>>,
    ) -> impl Iterator<Item = Result<(Moment, A)>> {
        self.is_paced = true;
        let mut frames = self.peekable();
        let batch = move || {
            let (mut read, mut served, mut bytes) = (Vec::new(), Vec::new(), 0);
            while read.len() < BATCH
                && bytes < BATCH_BYTES
                && let Some(frame) = frames.next()
            {
                let mut moments = Vec::new();
                if let Ok((moment, image)) = &frame {
                    let shares =
                        |next: &Result<(_, Image)>| next.as_ref().is_ok_and(|next| next.1.shares_past_with(image));
                    moments.push(moment.clone());
                    moments.extend(std::iter::from_fn(|| frames.next_if(shares)).flatten().map(|next| next.0));
                    bytes += image.bytes();
                }
                read.push(frame.map(|frame| frame.1));
                served.push(moments);
            }
            let placed =
                answer_batch(read, &answer).into_iter().zip(served).flat_map(|(answer, moments)| match answer {
                    Ok(Ok(answer)) => moments.into_iter().map(|moment| Ok((moment, answer.clone()))).collect(),
                    Ok(Err(error)) => {
                        vec![Err(error.about(format!("{}, frame {}", moments[0].recording, moments[0].frame)))]
                    }
                    Err(error) => vec![Err(error)],
                });
            Some(Vec::from_iter(placed)).filter(|batch| !batch.is_empty())
        };
        std::iter::from_fn(batch).flatten()
    }

    fn prepare(&mut self, image: Image, seconds: f64) -> Result<Image> {
        let image = self.intake.match_depth(image);
        let image = match &mut self.lookback {
            Some(lookback) if self.is_paced => lookback.follow_paced(image, seconds)?,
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

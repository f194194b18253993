use std::collections::VecDeque;
use std::sync::Arc;

use super::{Counts, Pace, Span, Steady, Stillness, Stream};
use crate::augment::Region;
use crate::sample::at_least;
use crate::{Classifier, Error, Result};

const HOLD_FRAMES: usize = 3;
const VIDEO_HOLD_SECONDS: f64 = 0.4;
/// The default hold on video for a class that follows a steady state and that no frame has contradicted.
const CLEAN_HOLD_SECONDS: f64 = 0.25;
const LOST_SECONDS: f64 = 5.0;
/// A camera takes a while to connect, and only its second frame tells its pace.
const VIDEO_START_SECONDS: f64 = 15.0;

/// The settings of a [`Stream`].
#[derive(Clone, Debug)]
pub struct StreamParams {
    pub(super) classifier: Arc<dyn Classifier>,
    pub(super) video: bool,
    pub(super) source: Option<String>,
    pub(super) region: Option<Region>,
    hold: Option<Span>,
    unknown_after: Option<Span>,
    frozen_after: usize,
    lost_after: Option<f64>,
}

impl StreamParams {
    pub(super) fn new(classifier: Arc<dyn Classifier>) -> Self {
        let (hold, unknown_after, lost_after) = (None, None, None);
        Self { classifier, video: false, source: None, region: None, hold, unknown_after, frozen_after: 30, lost_after }
    }

    /// Whether the frames come from a video or a camera. The default hold is then a time, and 16-bit frames are
    /// [brought to the model's depth](Classifier::match_depth), as those of 9 to 15 bits always are.
    pub fn video(self, video: bool) -> Self {
        Self { video, ..self }
    }

    /// What events call the source.
    pub fn source(self, name: impl Into<String>) -> Self {
        Self { source: Some(name.into()), ..self }
    }

    /// The part of the frame that the classifier looks at, for events and evidence. It does not crop the frames.
    pub(super) fn region(self, region: Option<Region>) -> Self {
        Self { region, ..self }
    }

    /// The frames, or the time, by which a class must outlast the present state to replace it.
    /// By default it is 3 frames, and on video also 0.4 s, or 0.25 s for a clean change out of a steady state.
    pub fn hold(self, hold: impl Into<Span>) -> Self {
        Self { hold: Some(hold.into()), ..self }
    }

    /// The same for unknown frames. By default it is twice the hold, because every kind of spoiled frame is unknown.
    pub fn unknown_after(self, span: impl Into<Span>) -> Self {
        Self { unknown_after: Some(span.into()), ..self }
    }

    /// The still frames in a row that make a frozen picture; 30 by default.
    pub fn frozen_after(self, frames: usize) -> Self {
        Self { frozen_after: frames, ..self }
    }

    /// The seconds without a usable frame that make a lost source. By default it is 5, or three times the usual time
    /// between two frames if that is more.
    pub fn lost_after(self, seconds: f64) -> Self {
        Self { lost_after: Some(seconds), ..self }
    }

    /// Checks the settings and starts a stream. Fails if a hold, a count or a time is too small.
    pub fn start(self) -> Result<Stream> {
        let seconds = if self.video { VIDEO_HOLD_SECONDS } else { 0.0 };
        let hold = self.hold.unwrap_or(Span { frames: HOLD_FRAMES, seconds });
        let clean_hold = self.hold.unwrap_or(Span { seconds: seconds.min(CLEAN_HOLD_SECONDS), ..hold });
        let unknown_after = self.unknown_after.unwrap_or(hold.times(2));
        at_least("hold", hold.frames, 1)?;
        at_least("unknown_after", unknown_after.frames, 1)?;
        at_least("frozen_after", self.frozen_after, 2)?;
        if let Some(seconds) = self.lost_after.filter(|&seconds| seconds.is_nan() || seconds <= 0.0) {
            return Err(Error::Setting { name: "lost_after", reason: format!("{seconds} is not above 0") });
        }
        Ok(Stream {
            steady: Steady::new(hold, clean_hold, unknown_after),
            stillness: Stillness::new(self.frozen_after, if hold.seconds > 0.0 { HOLD_FRAMES } else { hold.frames }),
            view: Default::default(),
            pace: Pace::default(),
            lookback: self.classifier.lookback(),
            lone_frames: 0,
            params: self,
            observed: VecDeque::new(),
            swapped: false,
            is_behind: false,
            is_overdue: false,
            lost: false,
            now: 0.0,
            counts: Counts::default(),
        })
    }

    pub(super) fn longest_silence(&self, usual_gap: Option<f64>) -> f64 {
        let at_first = if self.video { VIDEO_START_SECONDS } else { LOST_SECONDS };
        self.lost_after.unwrap_or(usual_gap.map_or(at_first, |gap| LOST_SECONDS.max(3.0 * gap)))
    }
}

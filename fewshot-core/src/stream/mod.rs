//! Turns frames into steady states and events, in constant memory.
//!
//! Push a camera's buffers into a [`Stream`], or let it [`take`](Stream::take) what a [`Video`], an [`Inbox`] or your
//! own [`Live`] source yields.
//!
//! ```
//! # use std::sync::Arc;
//! # use fewshot_core::{Classifier, Image, Prediction, Result};
//! use fewshot_core::augment::{RawFormat, RawFrame};
//! use fewshot_core::stream::Stream;
//! # struct Lit(Vec<String>);
//! # impl Classifier for Lit {
//! #     fn classes(&self) -> &[String] { &self.0 }
//! #     fn classify(&self, images: &[Image]) -> Result<Vec<Prediction>> {
//! #         images.iter().map(|i| i.unit_samples()[0]).map(|p| Prediction::new(&self.0, vec![1.0 - p, p])).collect()
//! #     }
//! # }
//! # let model = Lit(vec!["off".into(), "on".into()]);
//!
//! let mut stream = Stream::new(Arc::new(model));
//! let mut changes = Vec::new();
//! for (n, level) in [9, 8, 9, 250, 7, 8, 240, 245, 250].into_iter().enumerate() {
//!     let events = stream.push_raw(RawFrame::new(&[level; 64], 8, 8, RawFormat::Grey8), n as f64 / 25.0)?;
//!     changes.extend(events.into_iter().map(|event| (event.frame, event.class.unwrap())));
//! }
//! // The flash in frame 3 raises nothing.
//! assert_eq!(changes, [(2, "off".into()), (8, "on".into())]);
//! # Ok::<(), fewshot_core::Error>(())
//! ```

mod event;
mod inbox;
mod live;
mod steady;
mod video;

use std::sync::Arc;

pub use event::{Arrival, Counts, Event, EventKind};
pub use inbox::Inbox;
pub use live::Live;
pub use steady::State;
use steady::{Steady, Stillness};
pub use video::{Video, VideoParams};

use crate::augment::{Pixels, RawFrame};
use crate::data::classify_one;
use crate::sample::at_least;
use crate::{Classifier, Error, Image, Prediction, Result};

/// The settings of a [`Stream`].
#[derive(Clone)]
pub struct StreamParams {
    classifier: Arc<dyn Classifier>,
    hold: usize,
    unknown_after: Option<usize>,
    frozen_after: usize,
    lost_after: f64,
}

impl StreamParams {
    /// The frames by which a class must outnumber the present state to replace it; 3 by default.
    pub fn hold(self, frames: usize) -> Self {
        Self { hold: frames, ..self }
    }

    /// The same for unknown frames. By default it is twice the hold, because every kind of spoiled frame is unknown.
    pub fn unknown_after(self, frames: usize) -> Self {
        Self { unknown_after: Some(frames), ..self }
    }

    /// The identical frames in a row that make a frozen picture; 30 by default.
    pub fn frozen_after(self, frames: usize) -> Self {
        Self { frozen_after: frames, ..self }
    }

    /// The seconds without a usable frame that make a lost source; 5 by default.
    pub fn lost_after(self, seconds: f64) -> Self {
        Self { lost_after: seconds, ..self }
    }

    /// Checks the settings and starts a stream.
    pub fn start(self) -> Result<Stream> {
        at_least("hold", self.hold, 1)?;
        at_least("unknown_after", self.unknown_after.unwrap_or(1), 1)?;
        at_least("frozen_after", self.frozen_after, 2)?;
        if self.lost_after.is_nan() || self.lost_after <= 0.0 {
            return Err(Error::Setting { name: "lost_after", reason: format!("{} is not above 0", self.lost_after) });
        }
        let unknown_after = self.unknown_after.unwrap_or(self.hold.saturating_mul(2));
        Ok(Stream {
            steady: Steady::new(self.hold, unknown_after),
            stillness: Stillness::new(self.frozen_after, self.hold),
            params: self,
            latest: None,
            heard_at: None,
            lost: false,
            counts: Counts::default(),
        })
    }
}

/// Follows the state of a process from frame to frame.
///
/// It has no clock of its own: each call says how many seconds have passed since any fixed start.
pub struct Stream {
    params: StreamParams,
    steady: Steady,
    stillness: Stillness,
    latest: Option<(Image, Prediction)>,
    /// When the latest usable frame came; before there is one, when the wait began.
    heard_at: Option<f64>,
    lost: bool,
    counts: Counts,
}

impl Stream {
    /// A stream with the default settings.
    pub fn new(classifier: Arc<dyn Classifier>) -> Self {
        Self::params(classifier).start().expect("the defaults are valid")
    }

    /// The default settings, to change and then [`start`](StreamParams::start).
    pub fn params(classifier: Arc<dyn Classifier>) -> StreamParams {
        StreamParams { classifier, hold: 3, unknown_after: None, frozen_after: 30, lost_after: 5.0 }
    }

    /// Classifies a frame and gives the events that it raises. After an error, the stream can go on.
    pub fn push(&mut self, image: Image, seconds: f64) -> Result<Vec<Event>> {
        self.observe(Ok(image), seconds)
    }

    /// As [`push`](Self::push), for a camera's buffer.
    pub fn push_raw(&mut self, frame: RawFrame, seconds: f64) -> Result<Vec<Event>> {
        self.observe(Image::from_raw(frame).map_err(Error::from), seconds)
    }

    /// Says that no usable frame has come by this time, which may mean that the source is lost.
    pub fn wait(&mut self, seconds: f64) -> Option<Event> {
        let silence = seconds - *self.heard_at.get_or_insert(seconds);
        if silence >= self.params.lost_after { self.lose(seconds) } else { None }
    }

    /// Takes whatever a source yields. Gives the events, and what was wrong with the frame if it was of no use.
    pub fn take(&mut self, arrival: Arrival) -> (Vec<Event>, Option<Error>) {
        match arrival {
            Arrival::Frame { image, seconds, id } => {
                let (was_read, number) = (image.is_ok(), self.counts.total());
                let error = match self.observe(image, seconds) {
                    Ok(events) => return (events, None),
                    Err(error) if was_read => error.about(id.unwrap_or_else(|| format!("frame {number}"))),
                    Err(error) => error,
                };
                (Vec::from_iter(self.wait(seconds)), Some(error))
            }
            Arrival::Dropped(frames) => {
                self.counts.dropped += frames;
                (Vec::new(), None)
            }
            Arrival::Warning(error) => (Vec::new(), Some(error)),
            Arrival::Silence { seconds } => (Vec::from_iter(self.wait(seconds)), None),
            Arrival::Gone { seconds } => (Vec::from_iter(self.lose(seconds)), None),
        }
    }

    /// The steady state; none until enough frames agree.
    pub fn state(&self) -> Option<&State> {
        self.steady.state()
    }

    /// The classifier's answer for the latest usable frame.
    pub fn latest(&self) -> Option<&Prediction> {
        self.latest.as_ref().map(|(_, prediction)| prediction)
    }

    /// What became of the frames so far.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    fn observe(&mut self, image: Result<Image>, seconds: f64) -> Result<Vec<Event>> {
        let frame = self.counts.total();
        let answer = image.and_then(|image| match &self.latest {
            Some((last, prediction)) if identical(last, &image) => Ok((prediction.clone(), image, true)),
            _ => Ok((classify_one(&*self.params.classifier, &image)?, image, false)),
        });
        let (prediction, image, repeated) = answer.inspect_err(|_| self.counts.failed += 1)?;
        self.counts.classified += 1;
        self.heard_at = Some(seconds);

        let mut events = Vec::new();
        if std::mem::take(&mut self.lost) {
            events.push(self.event(EventKind::Resumed, frame, frame, seconds));
        }
        let previous = self.class();
        if let Some(since) = self.steady.vote(&prediction, frame) {
            let kind = if prediction.unknown { EventKind::Unknown } else { EventKind::Change };
            let confidence = (!prediction.unknown).then_some(prediction.confidence);
            events.push(Event { previous, confidence, ..self.event(kind, frame, since, seconds) });
        }
        if let Some((kind, since)) = self.stillness.note(repeated, frame) {
            events.push(self.event(kind, frame, since, seconds));
        }
        self.latest = Some((image, prediction));
        Ok(events)
    }

    fn lose(&mut self, seconds: f64) -> Option<Event> {
        let next = self.counts.total();
        (!std::mem::replace(&mut self.lost, true)).then(|| self.event(EventKind::Lost, next, next, seconds))
    }

    fn class(&self) -> Option<String> {
        match self.state()? {
            State::Class(class) => Some(class.clone()),
            State::Unknown => None,
        }
    }

    fn event(&self, kind: EventKind, frame: u64, since: u64, seconds: f64) -> Event {
        let (class, dropped) = (self.class(), self.counts.dropped);
        Event { kind, frame, seconds, class, previous: None, confidence: None, since, dropped }
    }
}

/// Floats are compared by their bits, or one dead pixel's NaN would hide a frozen picture.
fn identical(a: &Image, b: &Image) -> bool {
    (a.width(), a.height()) == (b.width(), b.height())
        && match (a.pixels(), b.pixels()) {
            (Pixels::F32(a), Pixels::F32(b)) => a.iter().map(|v| v.to_bits()).eq(b.iter().map(|v| v.to_bits())),
            (a, b) => a == b,
        }
}

//! Turns frames into steady states and events, in constant memory.
//!
//! Push a camera's buffers into a [`Stream`], or let it [`take`](Stream::take) what a [source](crate::source) yields.
//! A [`Watch`] runs streams over several sources unattended.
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
mod evidence;
mod hook;
mod model_file;
mod pace;
mod params;
mod recent;
mod span;
mod steady;
mod stillness;
mod view;
#[cfg(feature = "video")]
mod watch;
#[cfg(feature = "video")]
mod watcher;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

pub use event::{Answer, Counts, Event, EventKind, Origin};
pub use evidence::Evidence;
pub use hook::Hook;
pub use model_file::ModelFile;
use pace::Pace;
pub use params::StreamParams;
pub use span::Span;
pub use steady::State;
use steady::{Steady, Turn};
use stillness::{Difference, Stillness};
use view::View;
#[cfg(feature = "video")]
pub use watch::{Notice, Watch};

use crate::augment::{Depth, Lookback, RawFrame};
pub use crate::source::{Arrival, Inbox, Live};
#[cfg(feature = "video")]
pub use crate::source::{Video, VideoParams};
use crate::{Classifier, Detail, Error, Image, Prediction, Result};

/// After so many frames in a row without the past that the classifier needs, the source is said to be too slow.
const MOST_LONE_FRAMES: u64 = 5;
/// The latest frames that are kept as the evidence for an event.
const KEPT_FRAMES: usize = 5;

/// Follows the state of a process from frame to frame.
///
/// Its rules have no clock of their own: each call says how many seconds have passed since any fixed start.
pub struct Stream {
    params: StreamParams,
    steady: Steady,
    stillness: Stillness,
    view: View,
    pace: Pace,
    /// The recent frames, if the classifier looks across them.
    lookback: Option<Lookback>,
    /// The latest frames in a row that each had a time window to themselves, or nearly.
    lone_frames: u64,
    /// The latest usable frames, the newest last.
    observed: VecDeque<Observed>,
    /// Whether those were answered by an earlier classifier.
    swapped: bool,
    is_behind: bool,
    /// Whether the latest answer is that of an earlier time window, and stands in for one that was left out.
    is_overdue: bool,
    lost: bool,
    /// The latest time that the stream has been told.
    now: f64,
    counts: Counts,
}

crate::augment::debug_as_name!(Stream);

struct Observed {
    image: Image,
    prediction: Prediction,
    detail: Detail,
    frame: u64,
    file: Option<String>,
}

impl Stream {
    /// A stream with the default settings.
    pub fn new(classifier: Arc<dyn Classifier>) -> Self {
        Self::params(classifier).start().expect("the defaults are valid")
    }

    /// The default settings, to change and then [`start`](StreamParams::start).
    pub fn params(classifier: Arc<dyn Classifier>) -> StreamParams {
        StreamParams::new(classifier)
    }

    /// Classifies the next frames with another classifier. The state and the counts stay.
    pub fn swap(&mut self, classifier: Arc<dyn Classifier>) {
        let (old, new) = (self.lookback.take(), classifier.lookback());
        self.lookback = new.map(|new| old.filter(|old| old.is_like(&new)).unwrap_or(new));
        (self.params.classifier, self.swapped) = (classifier, true);
    }

    /// Says whether frames are waiting their turn. While they are, a classifier with a time window leaves out every other
    /// answer, so that the stream catches up and need drop no frame. Frames that repeat the last answer instead have no
    /// say in the state.
    pub fn set_behind(&mut self, is_behind: bool) {
        self.is_behind = is_behind;
    }

    /// Classifies a frame and gives the events that it raises. After an error, the stream can go on.
    pub fn push(&mut self, image: Image, seconds: f64) -> Result<Vec<Event>> {
        self.observe(image, seconds, None)
    }

    /// As [`push`](Self::push), for a camera's buffer. Fails if the buffer does not fit its size and format, or as
    /// `push` does.
    pub fn push_raw(&mut self, frame: RawFrame, seconds: f64) -> Result<Vec<Event>> {
        let image = Image::from_raw(frame).inspect_err(|_| self.counts.failed += 1)?;
        self.push(image, seconds)
    }

    /// Says that no usable frame has come by this time, which may mean that the source is lost.
    pub fn wait(&mut self, seconds: f64) -> Option<Event> {
        self.now = seconds;
        let too_long = self.pace.silence(seconds) >= self.params.longest_silence(self.pace.usual_gap());
        if too_long { self.lose(seconds) } else { None }
    }

    /// Takes whatever a source yields. Gives the events, and what was wrong with the frame if it was of no use.
    pub fn take(&mut self, arrival: Arrival) -> (Vec<Event>, Option<Error>) {
        let (events, error) = self.take_shared(&arrival);
        (events, error.or(arrival.into_error()))
    }

    /// The steady state; none until enough frames agree.
    pub fn state(&self) -> Option<&State> {
        self.steady.state()
    }

    /// The classifier's answer for the latest usable frame.
    pub fn latest(&self) -> Option<&Prediction> {
        self.observed.back().map(|latest| &latest.prediction)
    }

    /// What became of the frames so far.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// An event that tells how things stand.
    pub fn heartbeat(&self) -> Event {
        let latest = self.counts.total().saturating_sub(1);
        self.event(EventKind::Heartbeat, latest, latest)
    }

    /// As [`take`](Self::take), for an arrival that several streams get. An error that it brings along is left in it.
    fn take_shared(&mut self, arrival: &Arrival) -> (Vec<Event>, Option<Error>) {
        let (event, error) = match *arrival {
            Arrival::Frame { image: Ok(ref image), seconds, ref id } => {
                match self.observe(image.clone(), seconds, id.clone()) {
                    Ok(events) => return (events, self.too_slow()),
                    Err(error) => {
                        (self.wait(seconds), Some(error.about(id.clone().unwrap_or_else(|| self.frame_name()))))
                    }
                }
            }
            Arrival::Frame { image: Err(_), seconds, .. } => {
                self.counts.failed += 1;
                (self.wait(seconds), None)
            }
            Arrival::Dropped(frames) => {
                self.counts.dropped += frames;
                (None, None)
            }
            Arrival::Warning(_) => (None, None),
            Arrival::Silence { seconds } => (self.wait(seconds), None),
            Arrival::Gone { seconds } => (self.lose(seconds), None),
        };
        (Vec::from_iter(event), error)
    }

    fn observe(&mut self, image: Image, seconds: f64, file: Option<String>) -> Result<Vec<Event>> {
        let frame = self.counts.total();
        // A file of another depth is a mistake, and so is a 16-bit buffer, whose depth its owner could have named.
        let may_convert = file.is_none() && (self.params.video || image.depth() != Depth::Bits(16));
        let image = if may_convert { self.params.classifier.match_depth(image) } else { image };
        let difference =
            self.observed.back().map_or(Difference::Motion, |last| Difference::between(&last.image, &image));
        let (image, (prediction, detail)) =
            self.examine(image, seconds, difference).inspect_err(|_| self.counts.failed += 1)?;
        if self.observed.len() == KEPT_FRAMES {
            self.observed.pop_front();
        }
        let seen = State::of(&prediction);
        self.observed.push_back(Observed { image, prediction, detail, frame, file });
        self.counts.classified += 1;
        (self.now, self.swapped) = (seconds, false);

        let mut events = Vec::new();
        let mut step = self.pace.note(seconds);
        if std::mem::take(&mut self.lost) {
            // Nothing is known of the time without frames.
            step = 0.0;
            events.push(self.event(EventKind::Resumed, frame, frame));
        }
        if !self.is_overdue {
            events.extend(self.vote(seen, frame, step));
        }
        if let Some((kind, since)) = self.stillness.note(difference, frame) {
            events.push(self.event(kind, frame, since));
        }
        events.extend(self.check_view(frame, step)?);
        Ok(events)
    }

    /// The frame with any past that the classifier needs, and the answer for it.
    fn examine(&mut self, image: Image, seconds: f64, difference: Difference) -> Result<(Image, (Prediction, Detail))> {
        let image = match &mut self.lookback {
            Some(lookback) => {
                let image = lookback.follow_paced(image, seconds)?;
                self.lone_frames = if lookback.frames().count() < 3 { self.lone_frames + 1 } else { 0 };
                image
            }
            None => image,
        };
        if let Some(last) = self.observed.back().filter(|_| !self.swapped) {
            let looks_the_same = match self.lookback {
                Some(_) => image.shares_past_with(&last.image),
                None => difference == Difference::None,
            };
            // A window that has just restarted or filled needs an answer of its own.
            let goes_on = self.lookback.is_some() && image.past_seconds() == last.image.past_seconds();
            if looks_the_same || self.is_behind && goes_on && !self.is_overdue {
                self.is_overdue |= !looks_the_same;
                return Ok((image, (last.prediction.clone(), last.detail.clone())));
            }
        }
        let answer = self.params.classifier.examine(&image)?;
        self.is_overdue = false;
        Ok((image, answer))
    }

    /// Says once why every frame is unknown, when a source is too slow for the classifier's time window.
    fn too_slow(&self) -> Option<Error> {
        let reason = "the model looks across frames, and these come too seldom, so each is unknown: train it without a time window";
        (self.lone_frames == MOST_LONE_FRAMES).then(|| Error::Setting { name: "source", reason: reason.into() })
    }

    fn check_view(&mut self, frame: u64, step: f64) -> Result<Option<Event>> {
        // Another part of the frame than the model's own has another background.
        let Some(latest) = self.observed.back().filter(|_| self.params.region.is_none()) else { return Ok(None) };
        let appearance = || self.params.classifier.scene_change(&latest.image);
        let since = self.view.note(appearance, frame, step, self.params.video)?;
        let kind = if self.view.change().is_some() { EventKind::Scene } else { EventKind::SceneRestored };
        Ok(since.map(|since| self.event(kind, frame, since)))
    }

    fn vote(&mut self, seen: State, frame: u64, step: f64) -> Option<Event> {
        let (previous, was_settled) = (self.class(), self.state().is_some());
        let event = match self.steady.vote(seen, frame, step)? {
            Turn::Settled { since } if self.class().is_none() => self.event(EventKind::Unknown, frame, since),
            Turn::Settled { since } => {
                let confidence = self.latest().map(|latest| latest.confidence);
                Event { confidence, ..self.event(EventKind::Change, frame, since) }
            }
            Turn::Flickers { since, shares } => {
                let named = shares.iter().map(|(state, share)| (state.class().unwrap_or("unknown").into(), *share));
                Event { shares: named.collect(), ..self.event(EventKind::Flicker, frame, since) }
            }
        };
        if was_settled {
            self.stillness.forget_past();
        }
        Some(Event { previous, ..event })
    }

    fn lose(&mut self, seconds: f64) -> Option<Event> {
        let next = self.counts.total();
        self.now = seconds;
        (!std::mem::replace(&mut self.lost, true)).then(|| self.event(EventKind::Lost, next, next))
    }

    fn class(&self) -> Option<String> {
        self.state()?.class().map(String::from)
    }

    /// What a message calls the frame that has just failed.
    fn frame_name(&self) -> String {
        let source = self.params.source.as_ref().map(|source| format!("{source}, ")).unwrap_or_default();
        format!("{source}frame {}", self.counts.total() - 1)
    }

    fn origin(&self) -> Origin {
        Origin {
            time: SystemTime::now(),
            source: self.params.source.clone(),
            region: self.params.region.map(|region| region.to_string()),
            file: self.observed.back().and_then(|latest| latest.file.clone()),
        }
    }

    fn event(&self, kind: EventKind, frame: u64, since: u64) -> Event {
        let troubles = [
            (self.lost, EventKind::Lost),
            (self.stillness.is_frozen(), EventKind::Frozen),
            (self.view.change().is_some(), EventKind::Scene),
            (self.steady.flickers(), EventKind::Flicker),
        ];
        let Counts { classified, dropped, failed } = self.counts;
        Event {
            kind,
            frame,
            seconds: self.now,
            class: self.class(),
            previous: None,
            confidence: None,
            novelty: self.latest().and_then(|latest| latest.novelty),
            detail: self.observed.back().map(|latest| latest.detail.clone()).unwrap_or_default(),
            shares: BTreeMap::new(),
            trouble: troubles.into_iter().find_map(|(holds, kind)| holds.then_some(kind)),
            cause: self.view.change(),
            since,
            classified,
            dropped,
            failed,
            origin: self.origin(),
            evidence: None,
        }
    }
}

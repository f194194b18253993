//! One source of a [`Watch`](super::Watch), with a stream for each of its regions.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::evidence::Files;
use super::{Answer, Event, EventKind, Evidence, Notice, Observed, State, Stream};
use crate::augment::Region;
use crate::source::{Arrival, Source, clip};
use crate::{AnyModel, Classifier, Error, FaultMap, Image, Result, Transform};

/// The least time between two samples of unknown frames.
const SAMPLE_SECONDS: f64 = 10.0;

/// The model as it applies to a region. It shares its weights with the others.
pub(super) fn looking_at(model: &AnyModel, region: Option<Region>) -> Arc<dyn Classifier> {
    region.map_or_else(|| model.clone(), |region| model.with_intake(model.intake().clone().region(region))).classifier()
}

pub(super) struct Watcher<'a> {
    source: Source,
    /// Each with the time of its latest sample.
    streams: Vec<(Stream, Option<f64>)>,
    evidence: Option<&'a Mutex<Evidence>>,
    heartbeat: Option<(Duration, Instant)>,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(
        source: Source,
        streams: Vec<Stream>,
        evidence: Option<&'a Mutex<Evidence>>,
        heartbeat: Option<Duration>,
    ) -> Self {
        let streams = streams.into_iter().map(|stream| (stream, None)).collect();
        Self { source, streams, evidence, heartbeat: heartbeat.map(|every| (every, Instant::now())) }
    }

    /// Follows the source until it ends or `stopped`, with the latest of the `models`.
    pub(super) fn run(
        mut self,
        models: impl Fn() -> Option<AnyModel>,
        stopped: impl Fn() -> bool,
        tell: impl Fn(Notice),
    ) -> Result<()> {
        let mut outcome = Ok(());
        while !stopped() {
            if let Some(model) = models() {
                self.streams.iter_mut().for_each(|(stream, _)| stream.swap(looking_at(&model, stream.params.region)));
            }
            self.source.reduce_to(self.streams[0].0.params.classifier.least_side());
            self.source.read_in_bursts(self.streams[0].0.lookback.is_some());
            match self.source.next() {
                Some(Ok(frame @ Arrival::Frame { seconds, .. })) => {
                    let is_behind = self.source.is_behind(seconds);
                    self.streams.iter_mut().for_each(|(stream, _)| stream.set_behind(is_behind));
                    self.take(frame, &tell);
                }
                // Ctrl-C ends ffmpeg too, which is no loss of the source.
                _ if stopped() => break,
                Some(Ok(arrival)) => self.take(arrival, &tell),
                Some(Err(error)) => outcome = Err(error),
                None => break,
            }
            if let Some((_, last)) = self.heartbeat.as_mut().filter(|(every, last)| last.elapsed() >= *every) {
                *last = Instant::now();
                self.streams.iter().for_each(|(stream, _)| tell(Notice::Event(stream.heartbeat())));
            }
        }
        for (stream, _) in &self.streams {
            tell(Notice::Ended(stream.origin(), stream.counts()));
            if outcome.is_ok() && stream.counts().classified == 0 && !stopped() {
                outcome = Err(Error::Video {
                    input: self.source.name().into(),
                    reason: "no frame could be classified".into(),
                });
            }
        }
        outcome
    }

    fn take(&mut self, arrival: Arrival, tell: impl Fn(Notice)) {
        let warn = |error| tell(Notice::Warning(error));
        for (stream, sampled_at) in &mut self.streams {
            let classified = stream.counts().classified;
            let (mut events, error) = stream.take_shared(&arrival);
            error.map(warn);
            let latest = stream.observed.back().filter(|_| stream.counts().classified > classified);
            latest.inspect(|latest| tell(Notice::Frame(answer(stream, latest))));
            if let Some(evidence) = self.evidence {
                let lock = || evidence.lock().unwrap_or_else(PoisonError::into_inner);
                for event in &mut events {
                    let saved = frames_behind(stream, event).and_then(|frames| lock().save_event(event, frames));
                    event.evidence = saved.map_err(warn).ok();
                }
                let is_due = sampled_at.is_none_or(|then| (stream.now - then).abs() >= SAMPLE_SECONDS);
                if let Some(unknown) =
                    latest.filter(|latest| latest.prediction.unknown && is_due && !is_starting(stream, latest))
                {
                    *sampled_at = Some(stream.now);
                    let saved = files(stream, [unknown]).and_then(|files| lock().save_sample(&stream.origin(), files));
                    saved.unwrap_or_else(warn);
                }
            }
            events.into_iter().for_each(|event| tell(Notice::Event(event)));
        }
        arrival.into_error().map(warn);
    }
}

fn answer(stream: &Stream, Observed { prediction, detail, frame, .. }: &Observed) -> Answer {
    let crate::Prediction { class, confidence, novelty, unknown, .. } = prediction.clone();
    let (frame, detail) = (*frame, detail.clone());
    Answer { frame, seconds: stream.now, class, confidence, novelty, unknown, detail, origin: stream.origin() }
}

/// For a new state, only the frames that show it, since they may be added to a model as examples of it.
fn frames_behind(stream: &Stream, event: &Event) -> Result<Files> {
    let shows_it = |observed: &&Observed| match event.kind {
        EventKind::Change | EventKind::Unknown => {
            observed.frame >= event.since && State::of(&observed.prediction).class() == event.class.as_deref()
        }
        _ => true,
    };
    files(stream, stream.observed.iter().filter(shows_it))
}

/// Whether a frame is unknown only because its time window has yet to fill.
fn is_starting(stream: &Stream, latest: &Observed) -> bool {
    stream.lookback.is_some() && latest.image.past_seconds().is_none()
}

/// The frames as files that can be added to the model. One that looks across frames gets a clip of the latest instead.
/// A detector's map lies beside each.
fn files<'a>(stream: &Stream, frames: impl IntoIterator<Item = &'a Observed>) -> Result<Files> {
    let crop = |image: &Image| stream.params.region.map_or_else(|| Ok(image.clone()), |region| region.apply(image, 0));
    let named = |number: u64, (bytes, extension)| (format!("{number:06}.{extension}"), bytes);
    let (mut files, shown) = match stream.lookback.as_ref().zip(stream.observed.back()) {
        Some((lookback, latest)) => {
            let frames = lookback.frames().map(|(frame, seconds)| Ok((crop(frame)?, seconds)));
            (vec![named(latest.frame, clip(&frames.collect::<Result<Vec<_>>>()?)?)], vec![latest])
        }
        None => {
            let frames = Vec::from_iter(frames);
            let file = |each: &&Observed| Ok(named(each.frame, crop(&each.image)?.to_file()?));
            (frames.iter().map(file).collect::<Result<Files>>()?, frames)
        }
    };
    for (each, map) in shown.into_iter().filter_map(|each| Some((each, each.detail.map.as_ref()?))) {
        files.push((format!("{:06}{}", each.frame, FaultMap::SUFFIX), crop(&map.draw(&each.image)?)?.to_png()?));
    }
    Ok(files)
}

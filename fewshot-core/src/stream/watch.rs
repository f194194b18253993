use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::watcher::{Watcher, looking_at};
use super::{Answer, Counts, Event, Evidence, Hook, ModelFile, Origin, Stream, StreamParams};
use crate::augment::Region;
use crate::source::Source;
use crate::{AnyModel, Error, Result};

const RELOAD_EVERY: Duration = Duration::from_secs(1);
/// The events that may wait for a slow hook, and the notices for a slow reader.
const MOST_WAITING: usize = 256;
/// How long a watch that has been stopped still runs its hook.
const GRACE: Duration = Duration::from_secs(5);

/// What a [`Watch`] has to say.
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice {
    /// An event, whose evidence has been saved.
    Event(Event),
    /// The answer for a frame. It comes before that frame's events.
    Frame(Answer),
    /// Something went wrong, but the watch goes on.
    Warning(Error),
    /// The model's file has changed, and the new model is in use.
    Reloaded,
    /// A stream has ended or has been stopped.
    Ended(Origin, Counts),
}

/// Follows sources unattended, each on a thread of its own and all with one copy of a model's weights.
pub struct Watch {
    model: ModelFile,
    sources: Vec<Source>,
    regions: Vec<Region>,
    rules: Box<dyn Fn(StreamParams) -> StreamParams>,
    evidence: Option<Evidence>,
    hook: Option<Hook>,
    heartbeat: Option<Duration>,
}

crate::augment::debug_as_name!(Watch);

/// What the threads tell the one that reports.
#[expect(clippy::large_enum_variant, reason = "nearly every message is a notice")]
enum Message {
    Notice(Notice),
    Finished(String, Result<()>),
}

impl Watch {
    /// A watch with the default rules, which picks up changes to the model's file.
    pub fn new(model: ModelFile, sources: impl IntoIterator<Item = Source>) -> Self {
        let (sources, rules) = (sources.into_iter().collect(), Box::new(|params| params));
        Self { model, sources, regions: Vec::new(), rules, evidence: None, hook: None, heartbeat: None }
    }

    /// Follows each of these parts of every source by itself, in place of the model's own region or the whole frame.
    pub fn regions(self, regions: impl IntoIterator<Item = Region>) -> Self {
        Self { regions: regions.into_iter().collect(), ..self }
    }

    /// Changes the settings of every stream.
    pub fn rules(self, change: impl Fn(StreamParams) -> StreamParams + 'static) -> Self {
        Self { rules: Box::new(change), ..self }
    }

    /// Saves the frames behind each event, and an unknown frame at most every 10 s.
    pub fn evidence(self, evidence: impl Into<Option<Evidence>>) -> Self {
        Self { evidence: evidence.into(), ..self }
    }

    /// Runs a command for each event, one at a time and in order. If it falls 256 events behind, it misses some.
    pub fn hook(self, hook: impl Into<Option<Hook>>) -> Self {
        Self { hook: hook.into(), ..self }
    }

    /// Raises a heartbeat in each stream so often.
    pub fn heartbeat(self, every: impl Into<Option<Duration>>) -> Self {
        Self { heartbeat: every.into(), ..self }
    }

    /// Runs until every source has ended, `stop` is set, or `report` fails.
    ///
    /// A source that fails does not end the others, but makes this an error in the end.
    pub fn run<E: From<Error>>(self, stop: &AtomicBool, report: impl FnMut(Notice) -> Result<(), E>) -> Result<(), E> {
        let streams = self.sources.iter().map(|source| self.streams_of(source)).collect::<Result<Vec<_>>>()?;
        let Self { model, sources, evidence, hook, heartbeat, .. } = self;
        let (evidence, unheard) = (evidence.map(Mutex::new), AtomicBool::new(false));
        let stopped = || stop.load(Ordering::Relaxed) || unheard.load(Ordering::Relaxed);
        let new_models: Vec<Mutex<Option<AnyModel>>> = sources.iter().map(|_| Mutex::default()).collect();
        thread::scope(|scope| {
            let (sender, messages) = sync_channel(MOST_WAITING);
            let tell = |sender: SyncSender<Message>| move |notice| drop(sender.send(Message::Notice(notice)));
            // The hook and the reloading end when the last source's thread drops its senders.
            let ((to_hook, events), (alive, lifeline)) = (sync_channel(MOST_WAITING), channel::<()>());
            for ((source, streams), new_model) in sources.into_iter().zip(streams).zip(&new_models) {
                let name = source.name().to_owned();
                let watcher = Watcher::new(source, streams, evidence.as_ref(), heartbeat);
                let (sender, to_hook, alive, hook) =
                    (sender.clone(), to_hook.clone(), Sender::clone(&alive), hook.as_ref());
                scope.spawn(move || {
                    let (tell, _alive) = (tell(sender.clone()), alive);
                    let pass_on = |notice| {
                        if let (Some(hook), Notice::Event(event)) = (hook, &notice)
                            && to_hook.try_send(event.clone()).is_err()
                        {
                            tell(Notice::Warning(hook.error("is too far behind, and misses an event")));
                        }
                        tell(notice);
                    };
                    let take_model = || new_model.lock().unwrap_or_else(PoisonError::into_inner).take();
                    let _ = sender.send(Message::Finished(name, watcher.run(take_model, stopped, pass_on)));
                });
            }
            if let Some(hook) = &hook {
                let tell = tell(sender.clone());
                scope.spawn(move || run_hook(hook, events, stopped, tell));
            }
            let (tell, new_models) = (tell(sender), &new_models);
            scope.spawn(move || reload(model, new_models, &lifeline, tell));
            drop((to_hook, alive));
            let outcome = gather(messages, new_models.len(), report);
            unheard.store(true, Ordering::Relaxed);
            outcome
        })
    }

    fn streams_of(&self, source: &Source) -> Result<Vec<Stream>> {
        if self.evidence.as_ref().is_some_and(|evidence| evidence.lies_within(Path::new(source.name()))) {
            let reason = format!("it lies in {}, where its frames would be taken for new ones", source.name());
            return Err(Error::Setting { name: "evidence folder", reason });
        }
        let regions = self.regions.iter().copied().map(Some).chain(self.regions.is_empty().then_some(None));
        let params = |region| Stream::params(looking_at(self.model.model(), region)).region(region);
        regions
            .map(|region| (self.rules)(params(region).source(source.name()).video(source.is_video())).start())
            .collect()
    }
}

/// Reports the messages of so many sources until the last thread has ended.
fn gather<E: From<Error>>(
    messages: Receiver<Message>,
    mut sources: usize,
    mut report: impl FnMut(Notice) -> Result<(), E>,
) -> Result<(), E> {
    let mut failure = None;
    for message in messages {
        sources -= usize::from(matches!(message, Message::Finished(..)));
        match message {
            Message::Notice(notice) => report(notice)?,
            Message::Finished(_, Ok(())) => {}
            Message::Finished(_, Err(error)) if sources == 0 => failure = Some(error),
            // The others may go on for months, so this cannot wait for the end.
            Message::Finished(input, Err(error)) => {
                report(Notice::Warning(error))?;
                failure = Some(Error::Video { input, reason: "it failed while other sources went on".into() });
            }
        }
    }
    failure.map_or(Ok(()), |error| Err(error.into()))
}

/// Hands every source each new model, for as long as the lifeline has a sender.
fn reload(mut file: ModelFile, new_models: &[Mutex<Option<AnyModel>>], lifeline: &Receiver<()>, tell: impl Fn(Notice)) {
    while lifeline.recv_timeout(RELOAD_EVERY) == Err(RecvTimeoutError::Timeout) {
        match file.reload() {
            Ok(false) => {}
            Ok(true) => {
                let hand_over =
                    |slot: &Mutex<_>| *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(file.model().clone());
                new_models.iter().for_each(hand_over);
                tell(Notice::Reloaded);
            }
            Err(error) => tell(Notice::Warning(error)),
        }
    }
}

fn run_hook(hook: &Hook, events: Receiver<Event>, stopped: impl Fn() -> bool, tell: impl Fn(Notice)) {
    let stopped_at = std::cell::OnceCell::new();
    let is_too_late = || stopped() && stopped_at.get_or_init(Instant::now).elapsed() > GRACE;
    for event in &events {
        if is_too_late() {
            let missed = 1 + events.iter().count();
            return tell(Notice::Warning(hook.error(format!("was not run for the last {missed} events"))));
        }
        hook.run(&event, is_too_late).unwrap_or_else(|error| tell(Notice::Warning(error)));
    }
}

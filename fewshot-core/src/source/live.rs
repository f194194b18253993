use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, TrySendError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Arrival;
use crate::Result;

/// Enough to ride out a burst, and few enough that no answer is stale.
pub(super) const MOST_WAITING: usize = 4;
/// For a reader that takes most frames at once and is slow over a few, and so soon catches up.
pub(super) const MOST_WAITING_IN_BURSTS: usize = 16;
/// Frames, warnings and the like together.
const MOST_ITEMS: usize = 64;
pub(super) const PATIENCE: Duration = Duration::from_millis(100);

/// Reads a source on a thread of its own and keeps only the newest few frames, so that a slow model never falls behind.
///
/// It says how many frames it drops, yields [`Arrival::Silence`] while the source blocks, and times each frame by
/// when it came.
pub struct Live {
    queue: Arc<Mutex<Queue>>,
    bell: Receiver<()>,
    start: Instant,
    /// Taken together with the count of the frames dropped before it, so that frame numbers stay right.
    upcoming: Option<Result<Arrival>>,
}

crate::augment::debug_as_name!(Live);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Result<Arrival>>,
    dropped: u64,
}

impl Live {
    /// Starts reading. Once this is dropped, the thread ends with the source's next item.
    pub fn new(source: impl Iterator<Item = Result<Arrival>> + Send + 'static) -> Self {
        Self::since(Instant::now(), Arc::new(MOST_WAITING.into()), source)
    }

    /// `room` is how many frames may wait.
    pub(super) fn since(
        start: Instant,
        room: Arc<AtomicUsize>,
        source: impl Iterator<Item = Result<Arrival>> + Send + 'static,
    ) -> Self {
        let (ring, bell) = sync_channel(1);
        let live = Self { queue: Arc::default(), bell, start, upcoming: None };
        let queue = live.queue.clone();
        std::thread::spawn(move || {
            for mut item in source {
                if let Ok(Arrival::Frame { seconds, .. } | Arrival::Gone { seconds }) = &mut item {
                    *seconds = start.elapsed().as_secs_f64();
                }
                lock(&queue).push(item, room.load(Ordering::Relaxed));
                if ring.try_send(()) == Err(TrySendError::Disconnected(())) {
                    break;
                }
            }
        });
        live
    }

    fn seconds(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    fn pop(&mut self) -> Option<Result<Arrival>> {
        if self.upcoming.is_none() {
            let mut queue = lock(&self.queue);
            self.upcoming = queue.waiting.pop_front();
            if queue.dropped > 0 {
                return Some(Ok(Arrival::Dropped(std::mem::take(&mut queue.dropped))));
            }
        }
        self.upcoming.take()
    }
}

impl Iterator for Live {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(item) = self.pop() {
                return Some(item);
            }
            match self.bell.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) => return Some(Ok(Arrival::Silence { seconds: self.seconds() })),
                Err(RecvTimeoutError::Disconnected) => return self.pop(),
            }
        }
    }
}

impl Queue {
    fn push(&mut self, item: Result<Arrival>, room: usize) {
        if matches!(item, Ok(Arrival::Silence { .. })) {
            return;
        }
        self.waiting.push_back(item);
        // Frames make way first, so that a hang-up or its cause is not lost among them.
        let is_frame = |item: &Result<Arrival>| matches!(item, Ok(Arrival::Frame { .. }));
        let oldest = match self.waiting.iter().filter(|item| is_frame(item)).count() > room {
            true => self.waiting.iter().position(is_frame),
            false => (self.waiting.len() > MOST_ITEMS).then_some(0),
        };
        if let Some(oldest) = oldest {
            self.dropped += match self.waiting.remove(oldest) {
                Some(Ok(Arrival::Frame { .. })) => 1,
                Some(Ok(Arrival::Dropped(frames))) => frames,
                _ => 0,
            };
        }
    }
}

fn lock(queue: &Mutex<Queue>) -> MutexGuard<'_, Queue> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}

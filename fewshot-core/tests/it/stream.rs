use std::sync::Arc;

use fewshot_core::Image;
use fewshot_core::augment::{Pixels, RawFormat, RawFrame};
use fewshot_core::stream::EventKind::{Change, Frozen, Lost, Resumed, Unknown};
use fewshot_core::stream::{Arrival, Event, EventKind, State, Stream};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::scenes::{NAMES, SIDE, bytes, deep, model, scene};

fn watch(frames: impl IntoIterator<Item = Image>) -> Vec<Event> {
    let mut stream = Stream::new(Arc::new(model()));
    frames.into_iter().zip(0..).flat_map(|(frame, n)| stream.push(frame, f64::from(n) / 25.0).unwrap()).collect()
}

fn brief(events: &[Event]) -> Vec<(EventKind, u64, u64, Option<&str>)> {
    events.iter().map(|event| (event.kind, event.since, event.frame, event.class.as_deref())).collect()
}

fn level(level: u8) -> Image {
    Image::new(SIDE, SIDE, 1, Pixels::U8(vec![level; SIDE * SIDE])).unwrap()
}

/// Gives how many changes of state got their event within 5 frames, and how many events there were.
///
/// Every third state lasts only 8 frames. A spoiled frame is black, white, noise or of a wrong state.
fn watch_spoiled(changes: usize, is_spoiled: fn(usize, &mut ChaCha8Rng) -> bool) -> (usize, usize) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let (mut starts, mut frames, mut state) = (Vec::new(), Vec::new(), 0);
    for change in 0..changes {
        state = (state + rng.random_range(1..3)) % 3;
        starts.push((frames.len() as u64, state));
        for _ in 0..if change % 3 == 1 { 8 } else { rng.random_range(20..80) } {
            frames.push(match is_spoiled(frames.len(), &mut rng).then(|| rng.random_range(0..4)) {
                None => scene(state, rng.random()),
                Some(0) => level(0),
                Some(1) => level(255),
                Some(2) => scene(usize::MAX, rng.random()),
                Some(_) => scene((state + rng.random_range(1..3)) % 3, rng.random()),
            });
        }
    }
    let (count, events) = (frames.len(), watch(frames));
    let on_time = starts.iter().filter(|&&(start, state)| {
        let mut soon = events.iter().filter(|event| (start..=start + 5).contains(&event.frame));
        soon.any(|event| event.class.as_deref() == Some(NAMES[state]))
    });
    let on_time = on_time.count();
    println!("{count} frames, {changes} changes, {on_time} on time, {} events", events.len());
    (on_time, events.len())
}

#[test]
fn with_every_twentieth_frame_spoiled_each_change_gives_one_event_within_five_frames() {
    assert_eq!(watch_spoiled(300, |frame, _| frame % 20 == 19), (300, 300));
}

/// Now and then several spoiled frames fall together, and nothing can be told from them.
#[test]
fn with_a_twentieth_spoiled_at_random_hardly_a_change_is_late() {
    let (on_time, events) = watch_spoiled(3000, |_, rng| rng.random_bool(0.05));
    assert!(on_time >= 2970 && events.abs_diff(3000) <= 6, "{on_time} on time of {events}");
}

#[test]
fn a_lasting_unknown_is_reported_once_and_a_short_one_never() {
    let states = [[0; 8], [0, 0, 3, 3, 3, 3, 0, 0], [0; 8], [3; 8], [3, 3, 1, 3, 3, 3, 3, 3], [0; 8]].concat();
    let events = watch(states.into_iter().zip(0..).map(|(state, seed)| scene(state, seed)));
    assert_eq!(brief(&events), [(Change, 0, 2, Some("a")), (Unknown, 24, 29, None), (Change, 40, 42, Some("a"))]);
    assert_eq!(events[1].previous.as_deref(), Some("a"));
}

#[test]
fn a_frozen_picture_is_reported_once_though_a_key_frame_redraws_it() {
    let seeds = (0..5).chain([20; 40]).chain([21; 40]).chain(30..35);
    let events = watch(seeds.map(|seed| scene(1, seed)));
    let class = Some("b");
    assert_eq!(brief(&events), [(Change, 0, 2, class), (Frozen, 5, 34, class), (Resumed, 85, 87, class)]);
}

#[test]
fn silence_and_useless_frames_lose_the_source_once() {
    let mut stream = Stream::params(Arc::new(model())).hold(1).lost_after(2.0).start().unwrap();
    stream.push(scene(0, 0), 100.0).unwrap();
    assert_eq!(stream.wait(101.9), None);
    let (events, error) = stream.take(Arrival::Frame { image: Ok(deep(&scene(0, 1))), seconds: 102.0, id: None });
    assert_eq!(brief(&events), [(Lost, 2, 2, Some("a"))]);
    assert!(error.unwrap().to_string().starts_with("frame 1: "));
    assert_eq!(stream.wait(200.0), None);
    stream.take(Arrival::Dropped(3));
    assert_eq!(brief(&stream.push(scene(0, 2), 201.0).unwrap()), [(Resumed, 5, 5, Some("a"))]);
    let counts = stream.counts();
    assert_eq!((counts.classified, counts.failed, counts.dropped), (2, 1, 3));
}

#[test]
fn a_padded_buffer_gives_the_same_answer_as_its_image() {
    let frame = scene(2, 0);
    let buffer: Vec<u8> = bytes(&frame).chunks(SIDE).flat_map(|row| [row, &[255; 4]].concat()).collect();
    let start = || Stream::params(Arc::new(model())).hold(1).start().unwrap();
    let (mut raw, mut plain) = (start(), start());
    raw.push_raw(RawFrame::new(&buffer, SIDE, SIDE, RawFormat::Grey8).stride(SIDE + 4), 0.0).unwrap();
    plain.push(frame.clone(), 0.0).unwrap();
    assert_eq!((raw.latest(), raw.state()), (plain.latest(), Some(&State::Class("c".into()))));
    assert!(Stream::params(Arc::new(model())).hold(0).start().is_err());
}

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fewshot_core::augment::{Blend, Lookback, Pixels, RawFormat, RawFrame, TimeWindow};
use fewshot_core::stream::EventKind::{Change, Flicker, Frozen, Lost, Resumed, Unknown};
use fewshot_core::stream::{Arrival, Event, EventKind, Span, State, Stream, StreamParams};
use fewshot_core::{Classifier, Image, Prediction};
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

/// The events of these states at so many frames a second, by the rules for video.
fn watch_video(states: &[usize], rate: f64, rules: impl FnOnce(StreamParams) -> StreamParams) -> Vec<Event> {
    let mut stream = rules(Stream::params(Arc::new(model())).video(true)).start().unwrap();
    states.iter().zip(0..).flat_map(|(&state, n)| stream.push(scene(state, n), n as f64 / rate).unwrap()).collect()
}

#[test]
fn a_hold_in_time_lasts_as_long_at_any_frame_rate() {
    let delay = |rate: f64, hold: Option<Span>| {
        let states = [vec![0; 5 * rate as usize], vec![1; 5 * rate as usize]].concat();
        let events = watch_video(&states, rate, |params| hold.into_iter().fold(params, StreamParams::hold));
        assert_eq!(events.len(), 2);
        events[1].seconds - 5.0
    };
    for rate in [10.0, 25.0, 100.0] {
        assert!((0.19..0.26).contains(&delay(rate, None)), "{rate}");
        assert!((1.89..2.1).contains(&delay(rate, Some(Duration::from_secs(2).into()))), "{rate}");
    }
    assert_eq!(watch_video(&[[0; 8], [1; 8]].concat(), 25.0, |params| params).len(), 2);
    // A slow camera still needs three frames.
    assert_eq!(delay(1.0, None), 2.0);
    assert_eq!("1.5s".parse::<Span>().unwrap(), Duration::from_millis(1500).into());
    assert!(["1.5", "-1s", "s", "NaNs"].iter().all(|text| text.parse::<Span>().is_err()));
}

#[test]
fn a_flicker_is_one_event_with_its_shares_and_hides_no_third_state() {
    let flicker = [0, 0, 0, 1, 1].repeat(100);
    let states = [&[0; 50][..], &flicker, &[1; 150], &[1, 1, 1, 0, 0].repeat(100), &[2; 25]].concat();
    let events = watch_video(&states, 25.0, |params| params);
    let kinds: Vec<_> = events.iter().map(|event| (event.kind, event.trouble)).collect();
    assert_eq!(kinds[..3], [(Change, None), (Flicker, Some(Flicker)), (Change, None)]);
    assert!((events[1].shares["a"] - 0.6).abs() < 0.07 && (events[1].shares["b"] - 0.4).abs() < 0.07);
    assert_eq!([&events[1].class, &events[2].class].map(Option::as_deref), [Some("a"), Some("b")]);
    let last = events.last().unwrap();
    assert!(events.len() == 5 && last.class.as_deref() == Some("c") && last.frame <= 1210, "{:?}", brief(&events));
}

#[test]
fn borderline_answers_raise_three_events_at_most_and_clean_swings_one_each() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for share in [0.2, 0.3, 0.5] {
        for _ in 0..10 {
            // Runs of three frames on average, as a borderline flame gives.
            let mut state = 0;
            let states = [(); 300].map(|()| {
                state ^= usize::from(rng.random_bool(if state == 1 { 1.0 } else { share / (1.0 - share) } / 3.0));
                state
            });
            let events = watch_video(&states, 30.0, |params| params);
            assert!(events.len() <= 3, "{share}: {:?}", brief(&events));
        }
    }
    for (frames, rate) in [(25, 25.0), (6, 10.0)] {
        let events = watch_video(&[vec![0; frames], vec![1; frames]].concat().repeat(10), rate, |params| params);
        assert!(events.len() == 20 && events.iter().all(|event| event.kind == Change), "{:?}", brief(&events));
    }
}

#[test]
fn a_camera_is_not_lost_between_rare_frames_and_an_outage_is_not_its_pace() {
    let mut stream = Stream::params(Arc::new(model())).video(true).start().unwrap();
    let mut losses = Vec::new();
    for second in 0..300 {
        match second % 7 == 0 && !(71..175).contains(&second) && second < 180 {
            true => drop(stream.push(scene(0, second), second as f64).unwrap()),
            false => losses.extend(stream.wait(second as f64).map(|event| event.seconds)),
        }
    }
    assert_eq!(losses, [70.0 + 21.0, 175.0 + 21.0]);
}

#[test]
fn a_swapped_model_answers_at_once_and_keeps_the_state_and_the_count() {
    let mut stream = Stream::params(Arc::new(model().remove("c").unwrap())).source("line 1").start().unwrap();
    (0..3).for_each(|n| drop(stream.push(scene(0, n), 0.0).unwrap()));
    stream.push(scene(2, 3), 0.0).unwrap();
    stream.swap(Arc::new(model()));
    let frame = |seed| Arrival::Frame { image: Ok(scene(2, seed)), seconds: 0.0, id: Some(format!("{seed}.png")) };
    let events: Vec<_> = (3..6).flat_map(|seed| stream.take(frame(seed)).0).collect();
    assert_eq!(brief(&events), [(Change, 4, 6, Some("c"))]);
    let json = serde_json::to_value(&events[0]).unwrap();
    assert_eq!([&json["previous"], &json["source"], &json["file"]], ["a", "line 1", "5.png"]);
    assert!(json["novelty"].is_f64() && json["time"].as_str().unwrap().ends_with('Z'));
}

#[test]
fn repeats_between_key_frames_mean_frozen_only_if_the_scene_has_not_always_had_them() {
    let redrawn = |seed| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let samples = bytes(&scene(0, 0)).iter().map(|level| level + rng.random_range(0..2)).collect();
        Image::new(SIDE, SIDE, 1, Pixels::U8(samples)).unwrap()
    };
    let key_frames = (100..200).map(|n| redrawn(n / 25 * 25));
    assert_eq!(brief(&watch(key_frames.clone())).len(), 1);
    let events = watch((0..50).map(redrawn).chain(key_frames));
    assert!(matches!(brief(&events)[..], [(Change, ..), (Frozen, ..)]), "{:?}", brief(&events));
}

/// Looks across frames, and counts its answers. The nth of them is wrong.
struct Counting(Vec<String>, AtomicUsize, usize);

impl Classifier for Counting {
    fn classes(&self) -> &[String] {
        &self.0
    }

    fn classify(&self, _: &[Image]) -> fewshot_core::Result<Vec<Prediction>> {
        let wrong = f32::from(self.1.fetch_add(1, Ordering::Relaxed) == self.2);
        Ok(vec![Prediction::new(&self.0, vec![1.0 - wrong, wrong])?])
    }

    fn lookback(&self) -> Option<Lookback> {
        Some(Lookback::new(TimeWindow { seconds: 0.5, blend: Blend::Mean }, usize::MAX))
    }
}

#[test]
fn a_stream_that_is_behind_answers_half_as_often_and_one_wrong_answer_is_still_no_event() {
    let [prompt, behind] = [false, true].map(|is_behind| {
        let classifier = Arc::new(Counting(vec!["right".into(), "wrong".into()], AtomicUsize::new(0), 20));
        let mut stream = Stream::params(classifier.clone()).video(true).start().unwrap();
        stream.set_behind(is_behind);
        let events = (0..300).flat_map(|n| stream.push(scene(0, n), n as f64 / 30.0).unwrap());
        assert_eq!(Vec::from_iter(events.map(|event| event.class)), [Some("right".into())]);
        classifier.1.load(Ordering::Relaxed)
    });
    assert_eq!((prompt, behind), (61, 31));
}

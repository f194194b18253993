//! A real burner: cool at first, and then with a hot cap and visible pilot flames.

use std::sync::{Arc, LazyLock};

use fewshot_core::augment::{Affine, Intake};
use fewshot_core::stream::{Arrival, EventKind, Stream, Video};
use fewshot_core::{Memory, SceneChange};
use fewshot_proto::Learner;
use pseudo_metric::Error;
use pseudo_metric::adapt::Adapter;

use super::*;

pub(super) const COOL_STABLE: [u8; 13] = [1, 9, 17, 25, 5, 8, 10, 13, 15, 16, 23, 29, 31];
pub(super) const COOL_UNSTABLE: [u8; 4] = [2, 22, 26, 30];
const HOT_STABLE: [u8; 11] = [32, 35, 39, 42, 43, 45, 46, 48, 49, 51, 53];
const HOT_UNSTABLE: [u8; 2] = [36, 40];

/// Every `step`th frame of a clip, halved as the model would halve it, with its time.
pub(super) fn footage(clip: u8, step: usize) -> Vec<(Image, f64)> {
    let frames =
        Video::open(data(&format!("flames/clips/{clip:02}.mp4"))).unwrap().filter_map(|arrival| match arrival {
            Ok(Arrival::Frame { image, seconds, .. }) => Some((image.unwrap(), seconds)),
            _ => None,
        });
    let halve = Intake::default().reduce_to(224);
    frames.skip(step / 2).step_by(step).map(|(frame, seconds)| (halve.apply(&frame, 0).unwrap(), seconds)).collect()
}

fn stills(clip: u8) -> &'static [Image] {
    static CLIPS: [std::sync::OnceLock<Vec<Image>>; 54] = [const { std::sync::OnceLock::new() }; 54];
    CLIPS[usize::from(clip)].get_or_init(|| footage(clip, 14).into_iter().map(|(frame, _)| frame).collect())
}

/// So many evenly spaced frames of each state, from its stable and unstable clips. Each clip is a group.
fn set(clips: [&[u8]; 2], counts: [usize; 2], change: impl Fn(&Image) -> Image) -> Memory {
    let (mut frames, mut groups) = (Vec::new(), Vec::new());
    for ((state, clips), count) in ["stable", "unstable"].into_iter().zip(clips).zip(counts) {
        let all = Vec::from_iter(clips.iter().flat_map(|&clip| stills(clip).iter().map(move |frame| (frame, clip))));
        let count = count.min(all.len());
        for (frame, clip) in (0..count).map(|n| all[(2 * n + 1) * all.len() / (2 * count)]) {
            frames.push((change(frame), state));
            groups.push(usize::from(clip));
        }
    }
    Memory::new(frames).with_groups(groups).unwrap()
}

fn train(stable: &[u8], unstable: &[u8]) -> Model {
    Learner::default().fit(&set([stable, unstable], [20, 20], Image::clone)).unwrap()
}

fn healthy(clips: &[u8]) -> Memory {
    set([clips, &[]], [60, 0], Image::clone)
}

fn nudged(frame: &Image, by: f32) -> Image {
    Affine::default().shift(by, by).rotation(2.0).apply(frame, 0).unwrap()
}

static MODEL: LazyLock<Arc<Model>> = LazyLock::new(|| Arc::new(train(&COOL_STABLE[..4], &COOL_UNSTABLE[..3])));

#[test]
#[ignore = "needs the flames"]
fn separate_runs_are_separate_groups() {
    let estimate = MODEL.cross_validation();
    assert_eq!((estimate.groups, estimate.warnings()), (7, Vec::new()));
    let copies = Vec::from_iter(COOL_STABLE[4..].iter().flat_map(|&clip| MODEL.training_copies(stills(clip)).unwrap()));
    assert!(20 * copies.iter().flatten().count() < copies.len(), "frames of other runs are seldom near copies");
}

#[test]
#[ignore = "needs the flames"]
fn a_few_stills_of_a_fixed_scene_keep_the_recipe_that_survives_a_drift() {
    let clips = COOL_STABLE[..4].iter().map(|&clip| (clip, "stable"));
    let clips = clips.chain(COOL_UNSTABLE[..3].iter().map(|&clip| (clip, "unstable")));
    let frames =
        clips.flat_map(|(clip, state)| footage(clip, 55).into_iter().map(move |at| ((at.0, state), usize::from(clip))));
    let (frames, groups): (Vec<_>, Vec<_>) = frames.unzip();
    let model = Learner::default().fit(&Memory::new(frames).with_groups(groups).unwrap()).unwrap();
    assert!(model.description().starts_with("texture"), "{}", model.description());
}

#[test]
#[ignore = "needs the flames"]
fn a_nudged_camera_is_still_right() {
    for by in [0.05, -0.05] {
        let found =
            shares(&MODEL, &set([&COOL_STABLE[4..7], &COOL_UNSTABLE[3..]], [18, 12], |frame| nudged(frame, by)));
        assert!(found.wrong <= 0.05 && found.right >= 0.8, "{found:?}");
    }
}

#[test]
#[ignore = "needs the flames"]
fn healthy_frames_after_a_drift_give_no_all_clear() {
    let healthy = set([&HOT_STABLE[..3], &[]], [24, 0], Image::clone);
    let guessed = Adapter::default().adapt(&MODEL, &healthy);
    assert!(matches!(guessed, Err(Error::NotAdapted(_))), "{guessed:?}");

    let (told, _) = Adapter::default().all_are("Stable").adapt(&MODEL, &healthy).unwrap();
    let found = shares(&told, &set([&HOT_STABLE[3..7], &HOT_UNSTABLE], [24, 24], Image::clone));
    assert!(found.wrong <= 0.1 && found.right >= 0.85, "{found:?}");
    let estimate = told.cross_validation();
    assert_eq!((estimate.balanced_accuracy, &estimate.unseen_classes[..]), (None, &["unstable".to_owned()][..]));
}

/// The causes that a stream reports when a clip is changed from 3 s on, with their times.
fn scene_events(
    model: &Arc<Model>,
    footage: &[(Image, f64)],
    change: impl Fn(&Image) -> Image,
) -> Vec<(SceneChange, f64)> {
    let mut stream = Stream::new(model.clone());
    let mut push = |(frame, seconds): &(Image, f64)| {
        stream.push(if *seconds < 3.0 { frame.clone() } else { change(frame) }, *seconds).unwrap()
    };
    footage
        .iter()
        .flat_map(&mut push)
        .filter(|event| event.kind == EventKind::Scene)
        .map(|event| (event.cause.unwrap(), event.seconds))
        .collect()
}

/// How long the stream takes to report a nudge, a soiled lens and lost colour, each once and by its right name.
fn delays(model: &Arc<Model>, footage: &[(Image, f64)], seed: u64) -> [Option<f64>; 3] {
    let grey = |frame: &Image| {
        let levels = frame.unit_samples();
        let luma = |pixel: &[f32]| 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
        paint(frame.width(), frame.height(), 3, |x, y, _| luma(&levels[3 * (y * frame.width() + x)..]))
    };
    let footage = &footage[..footage.partition_point(|frame| frame.1 < 6.0)];
    let by = if seed.is_multiple_of(2) { 0.05 } else { -0.05 };
    [
        (SceneChange::Moved, scene_events(model, footage, |frame| nudged(frame, by))),
        (SceneChange::Soiled, scene_events(model, footage, |frame| soiled(frame, seed))),
        (SceneChange::ColourLost, scene_events(model, footage, grey)),
    ]
    .map(|(expected, events)| match events[..] {
        [(cause, seconds)] if cause == expected && seconds >= 3.0 => Some(seconds - 3.0),
        _ => None,
    })
}

#[test]
#[ignore = "needs the flames"]
fn a_stream_says_what_happened_to_the_camera() {
    let footage = footage(10, 8);
    assert_eq!(scene_events(&MODEL, &footage, Image::clone), []);
    let delays = delays(&MODEL, &footage, 1);
    assert!(delays.iter().all(|delay| delay.is_some_and(|seconds| seconds <= 2.0)), "{delays:?}");
}

/// The clips in a seeded order.
fn shuffled<const N: usize>(mut clips: [u8; N], seed: u64) -> [u8; N] {
    clips.sort_by_key(|&clip| mix_seed(seed, clip.into()));
    clips
}

/// Prints the figures of `docs/accuracy.md`. Run it with `--nocapture`.
#[test]
#[ignore = "takes minutes"]
fn slow_ten_draws_of_clips() {
    let draw = |seed| {
        let (stable, unstable, hot) =
            (shuffled(COOL_STABLE, seed), shuffled(COOL_UNSTABLE, seed), shuffled(HOT_STABLE, seed));
        let model = train(&stable[..4], &unstable[..3]);
        let added = model.add("stable", &healthy(&hot[..3]), &Progress::default()).unwrap();
        let found = [
            shares(&model, &set([&stable[4..], &unstable[3..]], [72, 24], Image::clone)),
            shares(&model, &set([&hot, &HOT_UNSTABLE], [55, 40], Image::clone)),
            shares(&added, &set([&hot[3..], &HOT_UNSTABLE], [64, 40], Image::clone)),
        ];
        println!("{found:.2?}, with clip {} unseen: {}", unstable[3], model.description());
        found
    };
    let draws = Vec::from_iter((10..20).map(draw));
    let [cool, hot, added] = [0, 1, 2].map(|stage| {
        let all = || draws.iter().map(|draw| draw[stage]);
        let mean = Shares { right: all().map(|s| s.right / 10.0).sum(), wrong: all().map(|s| s.wrong / 10.0).sum() };
        let worst =
            Shares { right: all().fold(1.0, |a, s| s.right.min(a)), wrong: all().fold(0.0, |a, s| s.wrong.max(a)) };
        println!("{}: mean {mean:.3?}, worst {worst:.3?}", ["cool", "hot", "hot, after adding"][stage]);
        (mean, worst)
    });
    assert!(cool.0.right >= 0.97);
    assert!(hot.0.wrong <= 0.08 && hot.1.wrong <= 0.15);
    assert!(added.0.right >= 0.85 && added.0.wrong <= 0.08);
}

/// Prints the figures of `docs/monitoring.md`. The scene is judged from thumbnails, whatever the features, so the
/// quickest encoder serves.
#[test]
#[ignore = "takes minutes"]
fn slow_scene_events_on_every_cool_clip() {
    let learn = |seed| {
        let clips = [&shuffled(COOL_STABLE, seed)[..4], &shuffled(COOL_UNSTABLE, seed)[..3]];
        Arc::new(Learner::fast().size(32).fit(&set(clips, [20, 20], Image::clone)).unwrap())
    };
    let (models, mut false_events, mut all) = (Vec::from_iter((0..3).map(learn)), Vec::new(), Vec::new());
    for (n, clip) in COOL_STABLE.into_iter().chain(COOL_UNSTABLE).enumerate() {
        let footage = footage(clip, 3);
        false_events.extend(models.iter().flat_map(|model| scene_events(model, &footage, Image::clone)));
        all.push(delays(&models[n % 3], &footage, clip.into()));
    }
    println!("events on untouched clips: {false_events:?}");
    for (cause, name) in ["nudge", "soil", "grey"].into_iter().enumerate() {
        let found = Vec::from_iter(all.iter().filter_map(|delays| delays[cause]));
        println!(
            "{name}: {} of {} clips, the slowest after {:.2} s",
            found.len(),
            all.len(),
            found.iter().fold(0.0f64, |a, &b| a.max(b))
        );
    }
    assert!(false_events.is_empty() && all.iter().flatten().all(|delay| delay.is_some_and(|seconds| seconds <= 2.0)));
}

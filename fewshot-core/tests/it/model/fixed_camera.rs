//! A flame of one of two heights, in front of a wall that never changes.

use fewshot_core::augment::{Affine, Blur, Brightness};
use fewshot_core::{Progress, SceneChange};

use super::*;

const WIDTH: usize = 96;
const HEIGHT: usize = 64;

fn view(state: usize, seed: u64, change: impl Fn(f32, usize, usize) -> f32) -> Image {
    let [tall, wide, middle] =
        [[0.08, 0.2][state], 0.06, 0.6].map(|usual| usual * (1.0 + 0.1 * noise(seed, (usual * 100.0) as usize)));
    let sample = |index: usize| {
        let (row, column) = (index / 3 / WIDTH, index / 3 % WIDTH);
        let (y, x) = (row as f32 / HEIGHT as f32, column as f32 / WIDTH as f32);
        let wall = 0.35 + 0.15 * noise(7, row / 3 * WIDTH + column / 3);
        let flame = (-((x - middle) / wide).powi(2) - ((y - 0.5) / tall).powi(2)).exp();
        let level = wall * [0.7, 0.9, 1.1][index % 3] + flame * [0.5, 0.3, 0.0][index % 3] + 0.01 * noise(seed, index);
        (255.0 * change(level, row, column)) as u8
    };
    Image::new(WIDTH, HEIGHT, 3, Pixels::U8((0..WIDTH * HEIGHT * 3).map(sample).collect())).unwrap()
}

fn plain(state: usize, seed: u64) -> Image {
    view(state, seed, |level, _, _| level)
}

fn grey(frame: &Image) -> Image {
    let levels = frame.unit_samples();
    let samples = levels.chunks(3).map(|pixel| (pixel.iter().sum::<f32>() * 85.0) as u8);
    Image::new(WIDTH, HEIGHT, 1, Pixels::U8(samples.collect())).unwrap()
}

struct Small;

impl Embedder for Small {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        let grey = |image: &Image| if image.channels() == 3 { grey(image) } else { image.clone() };
        Cells.embed(&Vec::from_iter(images.iter().map(grey)))
    }
}

fn footage() -> Memory {
    Memory::new((0..40).map(|n| (plain(n / 20, n as u64), ["low", "high"][n / 20])))
}

fn watcher(train: &Memory) -> Model {
    Model::params(Arc::new(Small), Prototypes::squared()).fit(train).unwrap()
}

#[test]
fn its_clips_stay_apart() {
    let loose = watcher(&footage());
    assert!(loose.is_fixed_scene() && !fit(&set(&[9, 9])).is_fixed_scene());

    let clips = watcher(&footage().with_groups((0..40).map(|n| n / 5).collect()).unwrap());
    assert_eq!((clips.cross_validation().groups, clips.cross_validation().warnings()), (8, Vec::new()));
}

#[test]
fn each_change_to_the_camera_gets_its_own_cause() {
    let (model, frame) = (watcher(&footage()), plain(1, 100));
    let through = |transform: &dyn Transform| transform.apply(&frame, 0).unwrap();
    let smeared = view(1, 100, |level, y, x| if y.abs_diff(15) + x.abs_diff(20) < 9 { 0.3 * level } else { level });
    for (frame, expected) in [
        (frame.clone(), None),
        (through(&Affine::default().shift(0.01, 0.0)), None),
        (through(&Brightness::new(1.08)), None),
        (through(&Affine::default().shift(0.05, 0.0).rotation(2.0)), Some(SceneChange::Moved)),
        (through(&Affine::default().shift(0.0, -0.2)), Some(SceneChange::Moved)),
        (smeared, Some(SceneChange::Soiled)),
        (through(&Blur::new(2.5)), Some(SceneChange::Blurred)),
        (through(&Brightness::new(0.4)), Some(SceneChange::Light)),
        (grey(&frame), Some(SceneChange::ColourLost)),
    ] {
        assert_eq!(model.scene_change(&frame).unwrap(), expected);
    }
}

#[test]
fn a_grey_frame_is_unknown_though_the_embedder_is_blind_to_colour() {
    assert_eq!(unknown_share(&watcher(&footage()), &[grey(&plain(0, 3))]), 1.0);
}

#[test]
fn a_new_view_is_in_order_once_its_frames_are_added() {
    let moved = |state, seed| Affine::default().shift(-0.2, 0.0).apply(&plain(state, seed), 0).unwrap();
    let added = Memory::unlabelled((50..60).map(|seed| moved(0, seed)));
    let model = watcher(&footage()).add("low", &added, &Progress::default()).unwrap();
    assert_eq!([moved(1, 70), plain(1, 70)].map(|frame| model.scene_change(&frame).unwrap()), [None; 2]);
}

#[test]
fn a_stream_reports_a_lasting_change_once_and_its_end() {
    use fewshot_core::stream::{EventKind, Stream};

    let mut stream = Stream::new(Arc::new(watcher(&footage())));
    // At ten frames a second: a shadow for half a second, and then a knock that is put right four seconds later.
    let push = |n: u64| {
        let frame = match n {
            10..15 => Brightness::new(0.4).apply(&plain(0, n), 0).unwrap(),
            30..70 => Affine::default().shift(0.05, 0.0).apply(&plain(0, n), 0).unwrap(),
            _ => plain(0, n),
        };
        stream.push(frame, n as f64 / 10.0).unwrap()
    };
    let events =
        (0..100).flat_map(push).filter(|event| matches!(event.kind, EventKind::Scene | EventKind::SceneRestored));
    let found = Vec::from_iter(events.map(|event| (event.cause, event.frame)));
    assert!(matches!(found[..], [(Some(SceneChange::Moved), 38..=42), (None, 78..=82)]), "{found:?}");
}

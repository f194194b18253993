//! Videos as data sets. Each frame of the test videos shows its own number.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use fewshot_core::augment::{Blend, Intake, Pixels, TimeWindow};
use fewshot_core::internal::read_images;
use fewshot_core::ndarray::Array2;
use fewshot_core::report::Page;
use fewshot_core::source::Source;
use fewshot_core::stream::Stream;
use fewshot_core::*;

const SIDE: usize = 32;

/// Writes a grey video at 25 frames a second, whose left half has a level for each frame.
fn film(path: &Path, levels: impl IntoIterator<Item = u8>, options: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args("-v error -f rawvideo -pix_fmt gray -s 32x32 -r 25 -i -".split(' ')).args(options.split(' '));
    let mut ffmpeg = ffmpeg.arg(path).stdin(Stdio::piped()).spawn().unwrap();
    let frame = |level| (0..SIDE * SIDE).map(move |n| if n % SIDE < SIDE / 2 { level } else { (n / SIDE * 8) as u8 });
    ffmpeg.stdin.take().unwrap().write_all(&Vec::from_iter(levels.into_iter().flat_map(frame))).unwrap();
    assert!(ffmpeg.wait().unwrap().success());
}

fn level(image: &Image) -> f32 {
    255.0 * image.unit_samples()[0]
}

fn over(blend: Blend) -> Intake {
    Intake::default().over(TimeWindow { seconds: 0.5, blend })
}

struct Level;

impl Embedder for Level {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        Ok(Array2::from_shape_fn((images.len(), 1), |(n, _)| level(&images[n])))
    }
}

#[test]
fn a_frame_that_is_sought_equals_the_one_that_is_played_in_every_container() {
    let folder = tempfile::tempdir().unwrap();
    let h264 = "-c:v libx264 -g 40 -bf 2 -pix_fmt yuv420p";
    let kinds = [("mp4", h264), ("MKV", h264), ("ts", h264), ("avi", h264), ("h264", h264), ("mov", "-c:v mjpeg")];
    for (extension, options) in kinds {
        let path = folder.path().join(format!("12:30.{extension}"));
        // The levels climb, with a cut after every 100 frames.
        film(&path, (0..700).map(|n| (20 + n % 100 * 2) as u8), options);
        let intake = over(Blend::Motion);
        let played: Vec<_> = Playback::open(&path, &intake).unwrap().collect::<Result<_>>().unwrap();
        assert_eq!((played.len(), count_frames(&path).unwrap()), (700, 700), "{extension}");
        for frames in [2, 7] {
            let set = Recordings::params().frames(frames).unlabelled([&path]).unwrap();
            let mut images = read_images(&set, 0..frames - 1).unwrap();
            images.push(set.image(frames - 1).unwrap());
            for (index, image) in images.iter().enumerate() {
                let moment = set.moment(index).unwrap();
                let (at, frame) = &played[moment.frame as usize];
                assert!((at.seconds - moment.seconds).abs() < 1e-3, "{extension}: {at:?} {moment:?}");
                assert!(image == frame, "{extension}: {moment:?}");
            }
        }
    }
}

#[test]
fn long_files_are_read_through_with_uneven_times_or_none() {
    let folder = tempfile::tempdir().unwrap();
    // As where recordings were joined: some frames share their neighbour's time, or follow it by a millisecond.
    let uneven = "-vf settb=1/1000,setpts=40*N-40*eq(mod(N\\,101)\\,50)-39*eq(mod(N\\,7)\\,3) -fps_mode passthrough \
                  -enc_time_base 1/1000 -c:v ffv1";
    for (name, options) in [("joined.mkv", uneven), ("raw.h264", "-c:v libx264 -qp 0 -pix_fmt yuv420p")] {
        let path = folder.path().join(name);
        film(&path, (0..1500).map(|n| (n / 6) as u8), options);
        let set = Recordings::params().window(0.0).throughout().unlabelled([&path]).unwrap();
        for (index, image) in read_images(&set, 0..set.len()).unwrap().iter().enumerate() {
            let expected = (set.moment(index).unwrap().frame / 6) as f32;
            assert!((255.0 * image.unit_samples()[0] - expected).abs() < 2.5, "{name}: {:?}", set.moment(index));
        }
    }
}

#[test]
fn class_folders_may_hold_videos_beside_stills() {
    let folder = tempfile::tempdir().unwrap();
    for (name, level) in [("off/a.mkv", 20), ("off/monday/b.mkv", 22), ("on/c.mkv", 200), ("loose.mkv", 0)] {
        film(&folder.path().join(name), [level; 50], "-c:v ffv1");
    }
    let still = Image::new(2, 2, 1, Pixels::U8(vec![201; 4])).unwrap();
    fs::write(folder.path().join("on/d.png"), still.to_png().unwrap()).unwrap();
    let set = Recordings::params().frames(6).open(folder.path()).unwrap();
    assert_eq!((set.classes(), set.skipped().len()), (&["off", "on"].map(String::from)[..], 1));
    let found = Vec::from_iter((0..set.len()).map(|n| (level(&set.image(n).unwrap()) as u8, set.label(n).unwrap())));
    assert_eq!(found, [&[(201, 1)][..], &[(20, 0); 3], &[(22, 0); 3], &[(200, 1); 6]].concat());
    let groups = Vec::from_iter((1..set.len()).map(|n| set.group(n).unwrap()));
    assert_eq!(groups.chunk_by(usize::eq).map(<[_]>::len).collect::<Vec<_>>(), [3, 3, 6]);
    assert_eq!(set.short_id(4), "off/monday/b.mkv@0.720s");
}

fn with_table<T>(test: impl FnOnce(&dyn Fn(&str, RecordingsParams) -> Result<Recordings>) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    film(&folder.path().join("run 1/a.mkv"), 0..200, "-c:v ffv1");
    fs::write(folder.path().join("b.png"), Image::new(1, 1, 1, Pixels::U8(vec![7])).unwrap().to_png().unwrap())
        .unwrap();
    test(&|text, params| {
        fs::write(folder.path().join("log.csv"), text).unwrap();
        params.frames(2).open(folder.path().join("log.csv"))
    })
}

#[test]
fn a_table_gives_the_same_frames_however_it_is_saved() {
    with_table(|open| {
        for text in [
            "file,start,end,state\nrun 1/a.mkv,0,2.5,lean\nrun 1/a.mkv,4,8,rich\nb.png,,,rich\n",
            "\u{feff}Monday\r\n\r\nFile;Start (s);End (s);State;\r\nrun 1\\a.mkv;0;2,5;lean;\r\n;;;;\r\nrun 1/a.mkv;4;;RICH;\r\nb.png;;;rich;",
            "state\tend\tstart\tfile\nlean\t0:00:02.5\t0:00:00\trun 1/a.mkv\nrich\t0:06\t0:04\trun 1/a.mkv\nrich\t8\t5\t./run 1/a.mkv\nrich\t\t\tb.png",
        ] {
            let set = open(text, Recordings::params()).unwrap();
            assert_eq!(set.classes(), ["lean", "rich"]);
            let found =
                Vec::from_iter((0..set.len()).map(|n| (level(&set.image(n).unwrap()).round(), set.label(n).unwrap())));
            assert_eq!(found, [(7.0, 1), (24.0, 0), (50.0, 0), (134.0, 1), (178.0, 1)], "{text}");
        }
        let text = "file;flow;note\nrun 1/a.mkv;-1,5;calm\nb.png;;unread";
        let set = open(text, Recordings::params().column("Flow").quantity(true)).unwrap();
        assert_eq!((values(&set).unwrap(), set.quantity(), set.skipped().len()), (vec![-1.5; 2], Some("flow"), 1));
    });
}

#[test]
fn a_faulty_row_is_named() {
    with_table(|open| {
        for (row, cause) in [
            ("run 1/a.mkv,7,9,rich", "lies outside"),
            ("run 1/a.mkv,8.1,,rich", "lies outside"),
            ("run 1/a.mkv,1.9,3,rich", "overlaps line 2"),
            ("run 1/a.mkv,5,4,rich", "not after its start"),
            ("run 1/a.mkv,-3,4,rich", "not a time"),
            ("run 1/a.mkv,0:75,,rich", "not a time"),
            ("run 1/a.mkv,3,4,5,rich", "more cells"),
            ("c.mkv,,,rich", "no file"),
            ("b.png,1,2,rich", "not a video"),
        ] {
            let text = format!("file,start,end,state\nrun 1/a.mkv,0,2,lean\n{row}");
            let error = open(&text, Recordings::params()).unwrap_err().to_string();
            assert!(error.contains("line 3") && error.contains(cause), "{error}");
        }
        for (text, params, cause) in [
            ("b.png,0,1,lean", Recordings::params(), "needs a header"),
            ("file,start (ms),state\nb.png,0,lean", Recordings::params(), "start (ms)"),
            ("file,state\nb.png,lean", Recordings::params().column("flow"), "no column of labels `flow`"),
            ("file,flow\nb.png,NaN", Recordings::params().quantity(true), "line 2"),
            ("file,state\nb.png,lean", Recordings::params().window(-1.0), "time window"),
        ] {
            let error = open(text, params).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    });
}

#[test]
fn states_that_differ_only_in_motion_mean_the_same_in_a_set_a_playback_and_a_stream() {
    let folder = tempfile::tempdir().unwrap();
    let flicker = |middle: u8, swing: u8| (0..60).map(move |n| middle - swing + 2 * swing * (n % 2));
    for n in 0..3 {
        film(&folder.path().join(format!("calm/{n}.mkv")), flicker(98 + 2 * n, 1), "-c:v ffv1");
        film(&folder.path().join(format!("wild/{n}.mkv")), flicker(98 + 2 * n, 9), "-c:v ffv1");
    }
    let (set, progress) = (Recordings::open(folder.path()).unwrap(), Progress::default());
    let intake = fit_intake(&over(Blend::Motion), &set).unwrap();
    let model = Model::params(Arc::new(Level), Prototypes::euclidean()).intake(intake).fit(&set).unwrap();

    let path = folder.path().join("wild/1.mkv");
    let answers = Playback::open(&path, model.intake()).unwrap().answers(|frames| model.classify(frames));
    let answers = Vec::from_iter(answers.map(|answer| answer.unwrap().1));
    assert!(answers[..7].iter().all(|answer| answer.unknown), "the window is still filling");
    assert!(answers[7..].iter().all(|answer| answer.class == "wild" && !answer.unknown));
    let (mut stream, mut events) = (Stream::params(Arc::new(model.clone())).video(true).start().unwrap(), Vec::new());
    for (arrival, answer) in Source::open(&path).unwrap().zip(&answers) {
        events.extend(stream.take(arrival.unwrap()).0);
        assert_eq!(stream.latest(), Some(answer));
    }
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.class.as_deref())), [Some("wild")]);

    let test = Recordings::params().suiting(model.intake()).throughout().open(folder.path()).unwrap();
    let evaluation = Evaluation::of_model(&model, &test, &progress).unwrap();
    let clips = Vec::from_iter(evaluation.clips.iter().map(|clip| (&*clip.answer, clip.accuracy)));
    assert_eq!(clips, [[("calm", 1.0); 3], [("wild", 1.0); 3]].concat());
    assert!(Page::new("").evaluation(&model, &test, &evaluation, &progress).unwrap().to_html().contains("Timeline"));

    let still = Memory::unlabelled([Image::new(SIDE, SIDE, 1, Pixels::U8(vec![99; SIDE * SIDE])).unwrap()]);
    assert!(matches!(model.add("calm", &still, &progress), Err(Error::Model(ModelError::LacksPast { .. }))));
    let slow =
        |n: u32| stream.take(source::Arrival::Frame { image: still.image(0), seconds: f64::from(9 + n), id: None }).1;
    assert_eq!((0..9).filter_map(slow).filter(|warning| warning.to_string().contains("too seldom")).count(), 1);
}

#[test]
fn a_rare_state_is_suggested_and_can_be_added() {
    let folder = tempfile::tempdir().unwrap();
    let (path, progress) = (folder.path().join("day.mkv"), Progress::default());
    let state = |n: u64| if (1500..1540).contains(&n) { 140 } else { [40, 90][n as usize / 1000] };
    film(&path, (0..2000).map(|n| state(n) + (mix_seed(0, n) % 9) as u8), "-c:v ffv1");
    let set = Recordings::params().window(0.0).throughout().unlabelled([&path]).unwrap();
    let found = suggest(&Level, &Intake::default(), &set, 9, &progress).unwrap();
    let groups = found.chunk_by(|a, b| a.group == b.group);
    let states =
        groups.map(|group| Vec::from_iter(group.iter().map(|each| state(set.moment(each.index).unwrap().frame))));
    let states = Vec::from_iter(states);
    assert!(states.iter().all(|group| group.iter().all(|&state| state == group[0])), "{states:?}");
    assert_eq!((found.len(), Vec::from_iter(states.iter().map(|group| group[0]))), (9, vec![40, 90, 140]));
    assert_eq!(Image::open(set.save(&found[8], folder.path()).unwrap()).unwrap(), set.image(found[8].index).unwrap());

    fs::write(folder.path().join("log.csv"), "file,start,end,state\nday.mkv,0,39,low\nday.mkv,41,59,high").unwrap();
    let train = Recordings::open(folder.path().join("log.csv")).unwrap();
    let intake = fit_intake(&over(Blend::Mean), &train).unwrap();
    let model = Model::params(Arc::new(Level), Prototypes::euclidean()).intake(intake).fit(&train).unwrap();
    let params = Recordings::params().suiting(model.intake());
    let set = params.clone().throughout().unlabelled([&path]).unwrap();
    let first = &AnyModel::from(model.clone()).suggest(&set, 1, &progress).unwrap()[0];
    assert_eq!(state(set.moment(first.index).unwrap().frame), 140);
    let clip = params.unlabelled([set.save(first, folder.path()).unwrap()]).unwrap();
    let taught = model.add("flare", &clip, &progress).unwrap();
    assert_eq!(taught.classify(&[set.image(first.index).unwrap()]).unwrap()[0].class, "flare");
}

#[test]
fn large_images_are_read_a_few_at_a_time() {
    let large = Image::new(4000, 3000, 3, Pixels::U8(vec![0; 36_000_000])).unwrap();
    let (set, mut sizes) = (Memory::unlabelled(vec![large; 5]), Vec::new());
    internal::for_each_batch(&set, usize::MAX, "", &Progress::default(), |indices, _| {
        sizes.push(indices.to_vec());
        Ok(())
    })
    .unwrap();
    assert_eq!(sizes, [vec![0, 1], vec![2, 3], vec![4]]);
}

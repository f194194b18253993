use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::channel;

use fewshot_core::augment::{Frames, Pixels};
use fewshot_core::source::Source;
use fewshot_core::stream::{Arrival, Inbox, Live, Video};
use fewshot_core::{Error, Image, Result};

use crate::flat;
use crate::scenes::{bytes, deep, scene};

fn next_frame(source: &mut impl Iterator<Item = Result<Arrival>>) -> Result<Image> {
    let frame = |arrival: Result<Arrival>| match arrival.unwrap() {
        Arrival::Frame { image, .. } => Some(image),
        _ => None,
    };
    source.take(200).find_map(frame).expect("a frame comes")
}

fn is_silent(source: &mut impl Iterator<Item = Result<Arrival>>) -> bool {
    matches!(source.next(), Some(Ok(Arrival::Silence { .. })))
}

#[test]
fn a_folder_gives_each_frame_once_as_it_fills() {
    let folder = tempfile::tempdir().unwrap();
    let png = |level| flat(level).to_png().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write("frame10.png", &png(10));
    write("frame2.png", &png(2));
    write("notes.txt", b"shift B");
    let mut inbox = Inbox::follow(&folder).unwrap();
    assert_eq!([(); 2].map(|()| next_frame(&mut inbox).unwrap()), [flat(2), flat(10)]);
    assert!(is_silent(&mut inbox));

    write("frame1.png.part", &png(1));
    assert!(is_silent(&mut inbox));
    fs::rename(folder.path().join("frame1.png.part"), folder.path().join("frame1.png")).unwrap();
    assert_eq!(next_frame(&mut inbox).unwrap(), flat(1));

    write("frame11.png", &png(11)[..40]);
    write("frame12.png", &png(12));
    let (good, bad): (Vec<_>, Vec<_>) = (0..2).map(|_| next_frame(&mut inbox)).partition(Result::is_ok);
    assert_eq!(good[0].as_ref().unwrap(), &flat(12));
    assert!(bad[0].as_ref().unwrap_err().to_string().contains("frame11.png"));
    assert!(is_silent(&mut inbox));
    write("frame11.png", &png(11));
    assert_eq!(next_frame(&mut inbox).unwrap(), flat(11));
    assert!(is_silent(&mut inbox));
    assert_eq!(Inbox::once(&folder).unwrap().count(), 5);
}

/// The levels of the frames that come before the next silence.
fn levels_now(source: &mut Inbox) -> Vec<u8> {
    let arrivals = source.map(Result::unwrap).take_while(|arrival| !matches!(arrival, Arrival::Silence { .. }));
    let level = |arrival| match arrival {
        Arrival::Frame { image, .. } => Some(bytes(&image.unwrap())[0]),
        Arrival::Dropped(_) => None,
        other => panic!("{other:?}"),
    };
    arrivals.filter_map(level).collect()
}

fn save(folder: &Path, levels: std::ops::Range<u8>) {
    fs::create_dir_all(folder).unwrap();
    levels.for_each(|level| fs::write(folder.join(format!("{level}.png")), flat(level).to_png().unwrap()).unwrap());
}

#[test]
fn a_folder_never_replays() {
    let root = tempfile::tempdir().unwrap();
    let [folder, away, bookmark] = ["inbox", "away", "state/bookmark"].map(|name| root.path().join(name));
    save(&folder, 0..3);
    let mut inbox = Inbox::follow(&folder).unwrap().bookmark(&bookmark);
    assert_eq!(levels_now(&mut inbox), [0, 1, 2]);

    fs::create_dir(folder.join("archive")).unwrap();
    fs::rename(folder.join("0.png"), folder.join("archive/0.png")).unwrap();
    assert!(is_silent(&mut inbox));

    // A share that blinks is missing at first, and then an empty mount point.
    fs::rename(&folder, &away).unwrap();
    assert!(is_silent(&mut inbox));
    fs::create_dir(&folder).unwrap();
    assert!(is_silent(&mut inbox));
    fs::remove_dir(&folder).unwrap();
    fs::rename(&away, &folder).unwrap();
    save(&folder, 3..6);
    assert_eq!(next_frame(&mut inbox).unwrap(), flat(3));

    drop(inbox);
    save(&folder, 6..7);
    assert_eq!(levels_now(&mut Inbox::follow(&folder).unwrap().bookmark(&bookmark)), [4, 5, 6]);
}

#[test]
fn a_stack_that_grows_gives_only_its_new_frames() {
    let folder = tempfile::tempdir().unwrap();
    let stack = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/five_pages.tiff");
    let (whole, mut inbox) = (fs::read(&stack).unwrap(), Inbox::follow(&folder).unwrap());
    let mut frames = Vec::new();
    for twelfths in 1..=12 {
        fs::write(folder.path().join("stack.tif"), &whole[..whole.len() * twelfths / 12]).unwrap();
        while let Some(Ok(Arrival::Frame { image, .. })) = inbox.next() {
            frames.extend(image);
        }
        assert!(twelfths != 9 || (1..5).contains(&frames.len()), "it should be part way, not at {}", frames.len());
    }
    assert_eq!(frames, Frames::open(stack).unwrap().iter().map(Result::unwrap).collect::<Vec<_>>());
}

#[test]
fn a_live_folder_goes_straight_to_its_newest_frames() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), 0..200);
    let mut inbox = Inbox::follow(&folder).unwrap().live(true);
    assert!(matches!(inbox.next(), Some(Ok(Arrival::Dropped(196)))));
    assert_eq!(levels_now(&mut inbox), [196, 197, 198, 199]);
}

#[test]
fn a_stack_that_is_cut_short_and_counts_that_cannot_be_read_end_with_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let stack = include_bytes!("../fixtures/five_pages.tiff");
    for (name, bytes, format) in [("run.tif", &stack[..stack.len() / 2], "TIFF"), ("run.ravi", b"RIFF", "RAVI")] {
        fs::write(folder.path().join(name), bytes).unwrap();
        let arrivals: Vec<_> = Source::open(folder.path().join(name)).unwrap().collect();
        let [.., Ok(Arrival::Frame { image: Err(cause), .. }), Err(_)] = &arrivals[..] else { panic!("{arrivals:?}") };
        assert!(cause.to_string().contains(format), "{cause}");
    }
}

#[test]
fn a_live_source_keeps_the_newest_frames_and_counts_the_rest() {
    let ((camera, frames), (finished, wait)) = (channel(), channel());
    let frames = frames.into_iter().map(|level| Ok(Arrival::Frame { image: Ok(flat(level)), seconds: 0.0, id: None }));
    let mut live = Live::new(frames.chain(std::iter::from_fn(move || finished.send(()).ok().and(None))));
    assert!(is_silent(&mut live));
    (0..100).for_each(|level| camera.send(level).unwrap());
    drop(camera);
    wait.recv().unwrap();
    assert!(matches!(live.next(), Some(Ok(Arrival::Dropped(96)))));
    assert!((96..100).all(|level| next_frame(&mut live).unwrap() == flat(level)));
    assert!(live.all(|arrival| matches!(arrival, Ok(Arrival::Silence { .. }))));
}

/// Saves frames as a lossless video, with a gap of two seconds before the third.
fn film(frames: &[Image], video: &Path) {
    let folder = tempfile::tempdir().unwrap();
    for (n, frame) in frames.iter().enumerate() {
        fs::write(folder.path().join(format!("{n}.png")), frame.to_png().unwrap()).unwrap();
    }
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-framerate", "10", "-i"]).arg(folder.path().join("%d.png"));
    ffmpeg.args(["-vf", "setpts=PTS+gte(N\\,2)*2/TB", "-fps_mode", "passthrough", "-c:v", "ffv1"]).arg(video);
    assert!(ffmpeg.status().unwrap().success());
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_video_gives_its_exact_samples_and_times() {
    let grey: Vec<Image> = (0..4).map(|seed| scene(0, seed)).collect();
    let colour =
        grey.iter().map(|frame| Image::new(8, 8, 3, Pixels::U8(bytes(frame)[..192].to_vec())).unwrap()).collect();
    for frames in [grey.iter().map(deep).collect(), colour, grey] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run 1.mkv");
        film(&frames, &path);
        let read = Video::open(&path).unwrap().map(|arrival| match arrival.unwrap() {
            Arrival::Frame { image, seconds, .. } => (image.unwrap(), seconds),
            other => panic!("{other:?}"),
        });
        assert_eq!(read.unzip(), (frames, vec![0.0, 0.1, 2.2, 2.3]));
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_file_that_is_no_video_ends_with_an_error_after_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.mp4");
    fs::write(&path, "not yet copied").unwrap();
    let arrivals: Vec<_> = Video::open(&path).unwrap().collect();
    assert!(matches!(&arrivals[..], [Ok(Arrival::Warning(_)), .., Err(Error::Video { .. })]), "{arrivals:?}");
}

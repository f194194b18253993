use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::channel;

use fewshot_core::augment::Pixels;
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

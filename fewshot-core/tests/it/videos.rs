//! Video files, which ffmpeg writes and reads.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use fewshot_core::augment::{Depth, Mosaic, Pixels, RawFormat, RawFrame, Samples};
use fewshot_core::source::{Arrival, Source};
use fewshot_core::stream::EventKind::{Change, Frozen, Resumed};
use fewshot_core::stream::Stream;
use fewshot_core::{Classifier, Image, Memory, Model, Prediction, Prototypes, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::scenes::{NAMES, Quarters, SIDE, bytes, scene};

/// Runs ffmpeg on these bytes, and gives the file that it writes.
pub fn encode(input: &[u8], options: &str, file: PathBuf) -> PathBuf {
    let mut command = Command::new("ffmpeg");
    command.args(["-v", "error", "-y"]).args(options.split_whitespace()).arg(&file);
    let mut ffmpeg = command.stdin(Stdio::piped()).spawn().unwrap();
    ffmpeg.stdin.take().unwrap().write_all(input).unwrap();
    assert!(ffmpeg.wait().unwrap().success(), "{options}");
    file
}

fn frames_of(video: &Path) -> Vec<Image> {
    let image = |arrival: Result<Arrival>| match arrival.unwrap() {
        Arrival::Frame { image, .. } => image.unwrap(),
        other => panic!("{other:?}"),
    };
    Source::open(video).unwrap().map(image).collect()
}

fn answers(model: &Model, video: &Path) -> Vec<Prediction> {
    let mut stream = Stream::params(Arc::new(model.clone())).video(true).start().unwrap();
    let answer = |frame| stream.push(frame, 0.0).map(|_| stream.latest().unwrap().clone()).unwrap();
    frames_of(video).into_iter().map(answer).collect()
}

#[test]
#[ignore = "needs ffmpeg"]
fn lossless_video_of_any_depth_gets_the_answers_of_its_frames_as_files() {
    let folder = tempfile::tempdir().unwrap();
    let scenes: Vec<Image> = (0..30).map(|n| scene(n / 10, n as u64)).collect();
    for (bits, format) in [(8, "gray"), (10, "gray10le"), (12, "gray12le"), (16, "gray16le")] {
        let white = (1_u32 << bits) - 1;
        let counts =
            |scene: &Image| bytes(scene).iter().map(|&level| u32::from(level) * white / 255).collect::<Vec<_>>();
        let raw = scenes.iter().flat_map(counts).flat_map(|count| count.to_le_bytes().into_iter().take(bits / 9 + 1));
        let options = format!("-f rawvideo -pix_fmt {format} -s {SIDE}x{SIDE} -i - -c:v ffv1");
        let video = encode(&raw.collect::<Vec<_>>(), &options, folder.path().join("run.mkv"));
        // The files declare the camera's own depth, hold its counts in 16 bits, or stretch them to 16 or 8 bits.
        for (declared, stretched) in [(white, false), (65535, false), (65535, true), (255, true)] {
            let file = |scene| {
                let samples = counts(scene).into_iter().map(|count| match stretched {
                    true => (f64::from(count) * f64::from(declared) / f64::from(white)).round() as u16,
                    false => count as u16,
                });
                let samples =
                    samples.flat_map(|sample| sample.to_be_bytes().into_iter().skip(usize::from(declared == 255)));
                Image::decode(&format!("P5 {SIDE} {SIDE} {declared}\n").bytes().chain(samples).collect::<Vec<_>>())
                    .unwrap()
            };
            if bits > 8 || declared == 255 {
                let files: Vec<Image> = scenes.iter().map(file).collect();
                let train = Memory::new(files.iter().cloned().zip((0..30).map(|n| NAMES[n / 10])));
                let model = Model::params(Arc::new(Quarters), Prototypes::euclidean()).fit(&train).unwrap();
                let expected: Vec<_> = files.chunks(1).flat_map(|file| model.classify(file).unwrap()).collect();
                assert!(
                    answers(&model, &video) == expected,
                    "{bits} bits in files to {declared}, stretched: {stretched}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn floats_bayer_and_deep_colour_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let through = |raw: Vec<u8>, format: &str| {
        let file = folder.path().join("run.raw");
        fs::write(&file, raw).unwrap();
        let options = ["-f", "rawvideo", "-s", "2x2", "-pixel_format", format];
        let first = Source::params(file).video(|video| video.options(options)).open().unwrap().next();
        let Some(Ok(Arrival::Frame { image, .. })) = first else { panic!("{format}: {first:?}") };
        image.unwrap()
    };
    let (degrees, counts) = ([-40.5_f32, 21.25, 900.0, 0.5], [60001_u16, 7001, 7003, 257]);
    assert_eq!(through(degrees.map(f32::to_le_bytes).concat(), "grayf32le").pixels(), &Pixels::F32(degrees.into()));
    assert_eq!(through(degrees.map(f32::to_be_bytes).concat(), "grayf32be").pixels(), &Pixels::F32(degrees.into()));
    assert_eq!(through(counts.map(u16::to_be_bytes).concat(), "gray16be").pixels(), &Pixels::U16(counts.into()));

    let mosaic = counts.map(u16::to_le_bytes).concat();
    let expected = Image::from_raw(RawFrame::new(&mosaic, 2, 2, RawFormat::Bayer(Mosaic::Grbg, Samples::Unpacked(16))));
    assert_eq!(through(mosaic.clone(), "bayer_grbg16le"), expected.unwrap());

    let planes = [[1001_u16; 4], [3; 4], [502; 4]].concat().into_iter().flat_map(u16::to_le_bytes).collect();
    assert_eq!(through(planes, "gbrp10le").pixels(), &Pixels::U16([502, 1001, 3].repeat(4)));
    let planes = [[0.5_f32; 4], [-3.0; 4], [70.0; 4]].concat().into_iter().flat_map(f32::to_le_bytes).collect();
    assert_eq!(through(planes, "gbrpf32le").pixels(), &Pixels::F32([70.0, 0.5, -3.0].repeat(4)));
}

/// A textured wall behind a flame of some height, with a sensor's noise, at 160×120.
fn flame(height: f32, rng: &mut ChaCha8Rng) -> Vec<u8> {
    let pixel = |index: usize| {
        let (x, y) = ((index % 160) as f32 / 160.0, (index / 160) as f32 / 120.0);
        let glow = (-((x - 0.6) / 0.08).powi(2) - ((y - 0.55) / height).powi(2)).exp();
        let wall = 70.0 + 18.0 * (40.0 * x).sin() * (27.0 * y).sin() + 25.0 * y;
        [170.0, 110.0, 10.0].map(|colour| (wall + glow * colour + rng.random_range(-5.0..5.0)) as u8)
    };
    (0..160 * 120).flat_map(pixel).collect()
}

const FLAMES: &str = "-f rawvideo -pix_fmt rgb24 -s 160x120 -i -";

fn mean_difference(a: &Image, b: &Image) -> f32 {
    bytes(a).iter().zip(bytes(b)).map(|(a, b)| f32::from(a.abs_diff(*b))).sum::<f32>() / bytes(a).len() as f32
}

#[test]
#[ignore = "needs ffmpeg"]
fn colour_comes_out_as_from_an_image_decoder() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut ChaCha8Rng::seed_from_u64(0));
    let (frame, file) = (flame(0.2, rng), |name: &str| folder.path().join(name));
    for sampling in ["420", "422", "444"] {
        let jpeg =
            fs::read(encode(&frame, &format!("{FLAMES} -q:v 2 -pix_fmt yuvj{sampling}p"), file("0.jpg"))).unwrap();
        fs::write(file("run.mjpeg"), jpeg.repeat(2)).unwrap();
        let difference = mean_difference(&frames_of(&file("run.mjpeg"))[1], &Image::decode(&jpeg).unwrap());
        assert!(difference < 0.2, "{sampling}: {difference}");
    }

    let original = Image::new(160, 120, 3, Pixels::U8(frame.clone())).unwrap();
    let intake = fewshot_core::augment::Intake::default().fit([Ok::<_, fewshot_core::Error>(&original)]).unwrap();
    let deep = encode(&frame, &format!("{FLAMES} -c:v ffv1 -pix_fmt yuv444p10le"), file("deep.mkv"));
    let difference = mean_difference(&intake.match_depth(frames_of(&deep).remove(0)), &original);
    assert!(difference < 0.2, "10 bits: {difference}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn every_standard_of_colour_gives_back_the_picture() {
    let folder = tempfile::tempdir().unwrap();
    // Odd sides, and smooth but strong colours, which halving them keeps and a wrong standard does not.
    let (width, height) = (61, 47);
    let picture = Vec::from_iter(
        (0..height).flat_map(|y| (0..width).flat_map(move |x| [240 - x / 2, 20 + y / 2, 90 + (x + y) / 2])),
    );
    let original = Image::new(width.into(), height.into(), 3, Pixels::U8(picture.clone())).unwrap();
    let spaces =
        [("bt601", "bt470bg"), ("bt709", "bt709"), ("bt2020", "bt2020nc"), ("smpte240m", "smpte240m"), ("fcc", "fcc")];
    for ((matrix, space), format) in spaces.into_iter().zip(["420", "422", "444", "440", "420"]) {
        for range in ["tv", "pc"] {
            let options = format!(
                "-f rawvideo -pix_fmt rgb24 -s {width}x{height} -i - -c:v ffv1 -colorspace {space} -color_range {range} \
                 -vf scale=out_color_matrix={matrix}:out_range={range}:flags=accurate_rnd+full_chroma_inp,format=yuv{format}p"
            );
            let frame = frames_of(&encode(&picture, &options, folder.path().join("run.mkv"))).remove(0);
            let difference = mean_difference(&frame, &original);
            assert!(difference < 0.9, "{space}, {range}, {format}: {difference}");
        }
    }
}

/// Tells a burning flame from none.
struct Lit(Vec<String>);

impl Classifier for Lit {
    fn classes(&self) -> &[String] {
        &self.0
    }

    fn classify(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        let lit = images.iter().map(|image| f32::from(bytes(image)[3 * (60 * 160 + 96)] > 150));
        lit.map(|lit| Prediction::new(&self.0, vec![1.0 - lit, lit])).collect()
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_picture_that_freezes_behind_an_encoder_is_frozen_and_a_flame_that_goes_out_is_not() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut ChaCha8Rng::seed_from_u64(0));
    let burning: Vec<u8> = (0..25).flat_map(|_| flame(rng.random_range(0.15..0.25), rng)).collect();
    let out: Vec<u8> = (0..100).flat_map(|_| flame(0.001, rng)).collect();
    let frames = [&burning[..], &flame(0.2, rng).repeat(130), &burning, &out].concat();
    for encoder in ["-tune zerolatency -g 25", "-g 50", "-preset ultrafast -g 10", "-tune zerolatency -g 25 -b:v 150k"]
    {
        let video = encode(
            &frames,
            &format!("{FLAMES} -c:v libx264 -pix_fmt yuv420p {encoder}"),
            folder.path().join("run.mkv"),
        );
        let mut stream = Stream::params(Arc::new(Lit(vec!["out".into(), "lit".into()]))).video(true).start().unwrap();
        let events: Vec<_> = Source::open(video).unwrap().flat_map(|arrival| stream.take(arrival.unwrap()).0).collect();
        let brief: Vec<_> = events.iter().map(|event| (event.kind, event.frame)).collect();
        println!("{encoder}: {brief:?}");
        assert!(
            matches!(brief[..], [(Change, _), (Frozen, 50..=110), (Resumed, 155..=165), (Change, _)]),
            "{encoder}: {brief:?}"
        );
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_file_that_is_cut_short_ends_with_an_error_and_a_whole_one_does_not() {
    let folder = tempfile::tempdir().unwrap();
    for (name, options) in [("run.mkv", ""), ("run.mp4", "-movflags faststart"), ("run.avi", ""), ("run.ts", "")] {
        let options = format!("-f lavfi -i testsrc=d=4:s=160x120 -pix_fmt yuv420p {options}");
        let video = encode(&[], &options, folder.path().join(name));
        assert_eq!(frames_of(&video).len(), 100);
        let whole = fs::read(&video).unwrap();
        fs::write(&video, &whole[..whole.len() * 6 / 10]).unwrap();
        let last = Source::open(&video).unwrap().last().unwrap();
        assert!(last.as_ref().is_err_and(|error| error.to_string().contains("cut short")), "{name}: {last:?}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn every_pixel_format_keeps_its_depth_and_its_levels() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        (8, 1, "gray ya8"),
        (8, 3, "yuv420p yuv411p yuv444p nv12 yuyv422 bgr0 bgra yuva420p"),
        (10, 3, "gbrp10le gbrap10le"),
        (12, 3, "gbrp12le gbrap12le"),
        (16, 3, "yuv420p9le yuv420p10le yuva444p10le yuv422p12le yuv444p16le rgb48be rgba64le"),
    ];
    for (bits, channels, formats) in cases {
        for format in formats.split(' ') {
            let options = format!("-f lavfi -i color=white:d=0.04:s=16x16 -c:v rawvideo -pix_fmt {format}");
            let frame = frames_of(&encode(&[], &options, folder.path().join("run.nut"))).remove(0);
            // ffmpeg 5 makes 16-bit RGB of deep YUV, and ffmpeg 9 keeps its depth.
            let kept = [9, 10, 12]
                .into_iter()
                .find(|bits| format.starts_with("yuv") && format.ends_with(&format!("p{bits}le")));
            let bits = kept.filter(|&kept| frame.depth() == Depth::Bits(kept)).unwrap_or(bits);
            assert_eq!((frame.depth(), frame.channels()), (Depth::Bits(bits), channels), "{format}");
            let white = if bits == 8 { 1.0 } else { f32::from(u16::MAX >> (16 - bits)) / 65535.0 };
            assert!(frame.unit_samples().iter().all(|sample| (sample / white - 1.0).abs() < 0.02), "{format}");
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_change_of_size_and_a_jump_in_time_are_no_error() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.ts");
    let part = |size| fs::read(encode(&[], &format!("-f lavfi -i testsrc=d=1:s={size} -c:v libx264"), file.clone()));
    fs::write(&file, ["32x32", "64x48"].map(|size| part(size).unwrap()).concat()).unwrap();
    assert_eq!(frames_of(&file).iter().map(Image::width).collect::<Vec<_>>(), [32; 50]);
    let options = "-f lavfi -i testsrc=d=1:s=16x16 -c:v ffv1 -bsf:v setts=ts=0";
    assert_eq!(frames_of(&encode(&[], options, folder.path().join("run.mkv"))).len(), 25);
}

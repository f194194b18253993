//! What the work is done on. Generated images serve for timing only.

use fewshot_core::augment::{Pixels, Resize};
use fewshot_core::{Folder, Image, Progress, Transform};
use fewshot_nn::{Architecture, Device, Network, Weights};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

/// An 8-bit image of uniform noise.
pub fn noise(width: usize, height: usize, channels: usize, seed: u64) -> Image {
    let samples = ChaCha8Rng::seed_from_u64(seed).random_iter().take(width * height * channels).collect();
    Image::new(width, height, channels, Pixels::U8(samples)).unwrap()
}

/// An encoder that ends where the paper's does, if it is a plain one.
pub fn network(architecture: Architecture, channels: usize) -> Network {
    let network = if architecture.is_pretrained() {
        Network::pretrained(architecture, &Weights::Hub, &Device::Cpu, &Progress::default())
    } else {
        Network::random(architecture, channels, 0, &Device::Cpu)
    };
    let last = match architecture {
        Architecture::Conv4 => "pool4",
        Architecture::Vgg16 | Architecture::Vgg16Bn => "pool5",
        _ => "pooled",
    };
    network.unwrap().up_to(last).unwrap()
}

/// Like the one in `speed.py`: smooth colours with a sensor's noise.
pub(crate) fn camera_frame(width: usize, height: usize) -> Image {
    let smooth = Resize::new(width, height).bicubic().apply(&noise(20, 16, 3, 0), 0).unwrap().unit_samples();
    let grain = ChaCha8Rng::seed_from_u64(0).random_iter::<f32>();
    let samples = smooth.iter().zip(grain).map(|(level, grain)| (255.0 * level + 14.0 * (grain - 0.5)) as u8);
    Image::new(width, height, 3, Pixels::U8(samples.collect())).unwrap()
}

/// 16-bit counts in a sliver of their range.
pub(crate) fn thermal_frame(width: usize, height: usize) -> Image {
    let counts = ChaCha8Rng::seed_from_u64(0).random_iter::<u8>().map(|count| 6800 + u16::from(count));
    Image::new(width, height, 1, Pixels::U16(counts.take(width * height).collect())).unwrap()
}

/// At quality 90 with halved chroma.
pub(crate) fn jpeg(frame: &Image) -> Vec<u8> {
    let (Pixels::U8(samples), mut jpeg) = (frame.pixels(), Vec::new()) else { panic!("a JPEG has 8 bits") };
    let mut encoder = jpeg_encoder::Encoder::new(&mut jpeg, 90);
    encoder.set_sampling_factor(jpeg_encoder::SamplingFactor::R_4_2_0);
    encoder.encode(samples, frame.width() as u16, frame.height() as u16, jpeg_encoder::ColorType::Rgb).unwrap();
    jpeg
}

/// A temporary folder with so many copies of a file.
pub(crate) fn folder(file: &[u8], copies: usize) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    (0..copies).for_each(|index| std::fs::write(folder.path().join(index.to_string()), file).unwrap());
    folder
}

pub(crate) fn open(folder: &TempDir) -> Folder {
    Folder::unlabelled([folder.path()]).unwrap()
}

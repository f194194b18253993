//! The crate as its users see it, in one binary because linking is slow.

mod cameras;
mod data;
mod evaluation;
mod metrics;
mod model;
mod recordings;
mod sampling;
mod saving;
mod scenes;
mod sources;
mod stream;
mod videos;

use fewshot_core::augment::Pixels;
use fewshot_core::{Image, Memory};

/// A small grey image of one level.
fn flat(level: u8) -> Image {
    Image::new(4, 4, 1, Pixels::U8(vec![level; 16])).unwrap()
}

/// Classes `c0`, `c1`, … of these sizes, in which each image's level is its label.
fn classes_of(sizes: &[usize]) -> Memory {
    let class = |(label, &size)| vec![(flat(label as u8), format!("c{label}")); size];
    Memory::new(sizes.iter().enumerate().flat_map(class))
}

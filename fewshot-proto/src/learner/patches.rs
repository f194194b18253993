//! Features for each patch of a frame, which keeps its shape and is covered in tiles if it is large.

use std::sync::Arc;

use fewshot_core::augment::{self, Pixels, Region, Resize};
use fewshot_core::ndarray::{Array2, Array3, Axis, concatenate, s, stack};
use fewshot_core::{Embedder, Image, Part, Registry, Result, Transform, mix_seed};
use fewshot_nn::{Architecture, Encoder, Network};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::pooling::{Pooling, cell_means};
use super::recipe::{REFERENCE_SPEED, pass_ms};

/// The patches of a frame by default: 280 × 280 pixels for DINOv2.
pub(super) const PATCHES: usize = 400;
/// The most patches of a frame.
pub(super) const MOST_PATCHES: usize = 16_384;
/// The most patches along the side of a square tile. Attention costs the square of a tile's patches.
const TILE: usize = 24;
/// A fault must keep so many pixels across, to show in its patch.
const FAULT_PIXELS: f64 = 2.0;

/// The standard deviation of a grain that every frame gets, always the same. Without it, the network tells a flat area from
/// one with a trace of noise as sharply as it does a fault, and compression or saturation raises alarms.
const GRAIN: f32 = 0.02;
/// A frame that is reduced to under this share of its pixels gets none. Its small faults are faint by then, and the marks
/// of compression have averaged out.
const LEAST_SHARE_FOR_GRAIN: f64 = 1.0 / 16.0;

/// The side of a patch in pixels, and the layers that describe it: a shallow one for texture and a deeper one for form.
fn usage(encoder: Architecture) -> (usize, [&'static str; 2]) {
    match encoder {
        Architecture::Dinov2Small => (14, ["block4", "block8"]),
        Architecture::ResNet18 => (16, ["layer2", "layer3"]),
        Architecture::InceptionV3 => (19, ["Mixed_5d", "Mixed_6e"]),
        _ => (16, ["block3", "block4"]),
    }
}

#[derive(Clone)]
pub(crate) struct PatchEmbedder {
    network: Arc<Network>,
    config: Config,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Config {
    /// About how many patches cover a frame.
    patches: usize,
    /// The width and height of a typical frame, before any reduction.
    frame: [usize; 2],
    grain: f32,
}

/// How one side of a frame is covered, in patches.
#[derive(Clone, Copy)]
struct Cover {
    whole: usize,
    tile: usize,
}

impl Cover {
    /// The last tile overlaps its neighbour, so that all have one size.
    fn starts(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.whole).step_by(self.tile).map(move |start| start.min(self.whole - self.tile))
    }
}

impl PatchEmbedder {
    pub(crate) const KIND: &str = "patches";

    pub(super) fn new(network: Network, frame: [usize; 2]) -> fewshot_nn::Result<Self> {
        let (_, [_, deepest]) = usage(network.architecture());
        Ok(Self { network: Arc::new(network.up_to(deepest)?), config: Config { patches: PATCHES, frame, grain: 0.0 } })
    }

    pub(super) fn with_patches(&self, patches: usize) -> Self {
        Self { config: Config { patches: patches.clamp(1, MOST_PATCHES), ..self.config }, ..self.clone() }
    }

    /// With a [`GRAIN`], for a model that has no labels from which to learn that noise does not matter.
    pub(super) fn blind_to_noise(mut self) -> Self {
        let is_detailed = self.count() >= self.patches_in(LEAST_SHARE_FOR_GRAIN * self.pixels());
        self.config.grain = if is_detailed { GRAIN } else { 0.0 };
        self
    }

    pub(super) fn count(&self) -> usize {
        self.config.patches
    }

    /// The patches that so many pixels make.
    pub(super) fn patches_in(&self, pixels: f64) -> usize {
        (pixels / self.side().pow(2) as f64).ceil() as usize
    }

    pub(super) fn pixels(&self) -> f64 {
        self.config.frame[0] as f64 * self.config.frame[1] as f64
    }

    /// The patches at which a frame still shows a fault of so many pixels across.
    pub(super) fn patches_to_show(&self, fault: f64) -> usize {
        self.patches_in(self.pixels() * (FAULT_PIXELS / fault).min(1.0).powi(2))
    }

    fn side(&self) -> usize {
        usage(self.network.architecture()).0
    }

    /// How the width and the height of a frame are covered.
    fn cover(&self, [width, height]: [usize; 2]) -> [Cover; 2] {
        let (patches, least) = (self.config.patches, if self.side() > 16 { 4 } else { 1 });
        let along = |own: usize, other: usize| {
            ((patches as f64 * own as f64 / other as f64).sqrt().round() as usize).min(patches).max(least)
        };
        let grid = [along(width, height), along(height, width)];
        let is_one_tile = grid[0] * grid[1] <= TILE * TILE;
        grid.map(|whole| Cover { whole, tile: if is_one_tile { whole } else { whole.div_ceil(whole.div_ceil(TILE)) } })
    }

    /// The shorter side that frames must keep. Some may be squarer than the typical one, and then need more.
    pub(super) fn least_side(&self) -> usize {
        let shorter = |[across, down]: [Cover; 2]| across.whole.min(down.whole) * self.side();
        shorter(self.cover(self.config.frame)).max(shorter(self.cover([3, 2])))
    }

    /// The time for a frame on two cores, from counts and not from a clock.
    pub(super) fn cost_ms(&self, speed: f64) -> fewshot_nn::Result<f64> {
        let ([across, down], (side, [_, deepest])) =
            (self.cover(self.config.frame), usage(self.network.architecture()));
        let tile = pass_ms(&self.network, [across.tile * side, down.tile * side], deepest, speed)?;
        // The search of the bank adds about a sixth.
        Ok(1.15 * tile * (across.starts().count() * down.starts().count()) as f64)
    }

    /// Such as `dinov2-small at 812 × 616 px in 6 tiles, up to about 250 ms a frame`.
    pub(super) fn describe(&self) -> fewshot_nn::Result<String> {
        let [across, down] = self.cover(self.config.frame);
        let [width, height] = [across, down].map(|cover| cover.whole * self.side());
        let tiles = match across.starts().count() * down.starts().count() {
            1 => String::new(),
            tiles => format!(" in {tiles} tiles, up to about {:.0} ms a frame", self.cost_ms(REFERENCE_SPEED)?),
        };
        Ok(format!("{} at {width} × {height} px{tiles}", self.network.architecture()))
    }

    /// Each layer is scaled to the same length at each patch, and together they have length 1.
    fn of_tile(&self, tile: Image, grid: (usize, usize)) -> Result<Array3<f32>> {
        let maps = self
            .network
            .feature_maps(&[with_grain(&tile, self.config.grain)?], &usage(self.network.architecture()).1)?;
        let mut layers = Vec::from_iter(maps.iter().map(|map| cell_means(map.index_axis(Axis(0), 0), grid)));
        for mut patch in layers.iter_mut().flat_map(|layer| layer.rows_mut()) {
            patch *= (maps.len() as f32 * patch.dot(&patch) + 1e-12).sqrt().recip();
        }
        Ok(concatenate(Axis(2), &Vec::from_iter(layers.iter().map(Array3::view))).expect("one grid"))
    }

    pub(crate) fn load(part: &Part, registry: &Registry) -> augment::Result<Self> {
        let embedder = Self { network: registry.load::<Network>(part.child(0)?)?, config: part.config()? };
        Ok(embedder.with_patches(embedder.config.patches))
    }
}

fn with_grain(image: &Image, deviation: f32) -> Result<Image> {
    let mut samples = image.unit_samples();
    for (pixel, number) in samples.chunks_mut(image.channels()).zip(0..) {
        let uniform = (mix_seed(0, number) % 1024) as f32 / 1023.0 - 0.5;
        pixel.iter_mut().for_each(|sample| *sample += 12_f32.sqrt() * deviation * uniform);
    }
    Ok(Image::new(image.width(), image.height(), image.channels(), Pixels::F32(samples))?)
}

impl Embedder for PatchEmbedder {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        let mean = |image| Ok(Pooling::Mean.apply(self.patches(image)?.view()));
        let rows = images.par_iter().map(mean).collect::<Result<Vec<_>>>()?;
        Ok(stack(Axis(0), &Vec::from_iter(rows.iter().map(|row| row.view()))).unwrap_or_default())
    }

    fn patches(&self, image: &Image) -> Result<Array3<f32>> {
        let ([across, down], side) = (self.cover([image.width(), image.height()]), self.side());
        let resized = Resize::new(across.whole * side, down.whole * side).bicubic().apply(image, 0)?;
        let corners = Vec::from_iter(down.starts().flat_map(|top| across.starts().map(move |left| (left, top))));
        let tile = |&(left, top): &(usize, usize)| {
            let region = Region::new(left * side, top * side, across.tile * side, down.tile * side);
            self.of_tile(region.apply(&resized, 0)?, (down.tile, across.tile))
        };
        let tiles = corners.par_iter().map(tile).collect::<Result<Vec<_>>>()?;
        let mut patches = Array3::zeros((down.whole, across.whole, tiles[0].dim().2));
        for ((left, top), tile) in corners.into_iter().zip(tiles) {
            patches.slice_mut(s![top..top + down.tile, left..left + across.tile, ..]).assign(&tile);
        }
        Ok(patches)
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new(Self::KIND, &self.config)?.with_child(self.network.to_part()?))
    }
}

//! Features pooled from several layers of one or more frozen networks.

use std::collections::BTreeMap;
use std::sync::Arc;

use fewshot_core::augment::{self, Pixels, Resize};
use fewshot_core::ndarray::{Array1, Array2, ArrayView3, Axis, aview1, stack};
use fewshot_core::stats::median;
use fewshot_core::{Embedder, Image, Part, Registry, Result, Transform};
use fewshot_nn::{Architecture, Encoder, Network};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::mixer::{Mixer, Share};
use super::pooling::Pooling;

/// The images that one thread resizes and embeds at a time.
const BATCH: usize = 8;
/// The longest side that a network is given.
pub(super) const LARGEST_SIZE: usize = 1024;
/// The level and contrast of the photographs that the networks were trained on.
const USUAL_LEVEL: f32 = 0.45;
const USUAL_CONTRAST: f32 = 0.2;
const MOST_GAIN: f32 = 8.0;

pub(super) type Networks = BTreeMap<Architecture, Arc<Network>>;

/// One run of a network on the whole frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pass {
    pub(super) encoder: Architecture,
    pub(super) size: usize,
    /// When set, the frame's median is moved to a middle grey and its contrast is multiplied by this.
    pub(super) gain: Option<f32>,
}

/// One pooling of one layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Block {
    pub(super) pass: Pass,
    pub(super) layer: String,
    pub(super) pooling: Pooling,
}

/// The gain that gives the typical image of a set the contrast that the networks know.
pub(super) fn fit_gain<'a>(images: impl Iterator<Item = &'a Image>) -> f32 {
    let contrasts: Vec<f32> = images.map(|image| aview1(&image.unit_samples()).std(0.0)).collect();
    (USUAL_CONTRAST / median(contrasts)).min(MOST_GAIN)
}

impl Pass {
    fn input(&self, image: &Image) -> Result<Image> {
        let resized = Resize::new(self.size, self.size).bicubic().apply(image, 0)?;
        let Some(gain) = self.gain else { return Ok(resized) };
        let samples = resized.unit_samples();
        let level = median(samples.clone());
        let samples = samples.into_iter().map(|sample| USUAL_LEVEL + gain * (sample - level)).collect();
        Ok(Image::new(self.size, self.size, resized.channels(), Pixels::F32(samples))?)
    }
}

impl Block {
    fn row(&self, map: ArrayView3<f32>) -> Array1<f32> {
        let row = self.pooling.apply(map);
        // Rectified activations have long tails, which a square root draws in.
        if self.pass.encoder == Architecture::Dinov2Small { row } else { row.mapv_into(|value| value.max(0.0).sqrt()) }
    }
}

/// For each block, one row an image. Blocks that share a pass share its cost.
pub(super) fn pool(networks: &Networks, blocks: &[Block], images: &[Image]) -> Result<Vec<Array2<f32>>> {
    let size = images.len().div_ceil(2).clamp(1, BATCH);
    let batches: Vec<_> =
        images.par_chunks(size).map(|batch| pool_batch(networks, blocks, batch)).collect::<Result<_>>()?;
    let join = |block: usize| {
        let rows: Vec<_> = batches.iter().flat_map(|batch| &batch[block]).map(Array1::view).collect();
        stack(Axis(0), &rows).unwrap_or_default()
    };
    Ok((0..blocks.len()).map(join).collect())
}

fn pool_batch(networks: &Networks, blocks: &[Block], images: &[Image]) -> Result<Vec<Vec<Array1<f32>>>> {
    let mut pooled = vec![Vec::new(); blocks.len()];
    for pass in distinct(blocks.iter().map(|block| &block.pass)) {
        let layers = distinct(blocks.iter().filter(|block| block.pass == *pass).map(|block| &block.layer));
        let inputs: Vec<Image> = images.iter().map(|image| pass.input(image)).collect::<Result<_>>()?;
        let rows = networks[&pass.encoder].summarise_maps(&inputs, &layers, |layer, map| {
            let reading =
                blocks.iter().enumerate().filter(|(_, block)| (&block.pass, &block.layer) == (pass, layers[layer]));
            Vec::from_iter(reading.map(|(index, block)| (index, block.row(map))))
        })?;
        rows.into_iter().flatten().flatten().for_each(|(block, row)| pooled[block].push(row));
    }
    Ok(pooled)
}

/// The items without repeats, in order.
pub(super) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// The default learner's embedder.
pub(crate) struct PooledEmbedder {
    pub(super) networks: Networks,
    pub(super) blocks: Vec<Block>,
    pub(super) mixer: Mixer,
}

#[derive(Serialize, Deserialize)]
struct Config {
    blocks: Vec<Block>,
    shares: Vec<Share>,
}

impl PooledEmbedder {
    pub(crate) const KIND: &str = "pooled";

    pub(crate) fn load(part: &Part, registry: &Registry) -> augment::Result<Self> {
        let Config { blocks, shares } = part.config()?;
        let network = |child| registry.load::<Network>(child).map(|network| (network.architecture(), network));
        let networks: Networks = part.children.iter().map(network).collect::<augment::Result<_>>()?;
        let runs = |pass: &Pass| networks.contains_key(&pass.encoder) && (1..=LARGEST_SIZE).contains(&pass.size);
        if blocks.is_empty() || !blocks.iter().all(|block| runs(&block.pass)) {
            return Err(part.damaged("its blocks do not fit its networks"));
        }
        Ok(Self { networks, blocks, mixer: Mixer::load(part, shares)? })
    }
}

impl Embedder for PooledEmbedder {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        if images.is_empty() {
            return Ok(Array2::zeros((0, self.mixer.centre.len())));
        }
        let pooled = pool(&self.networks, &self.blocks, images)?;
        self.mixer.apply(&pooled.iter().map(Array2::view).collect::<Vec<_>>())
    }

    fn to_part(&self) -> Result<Part> {
        let config = Config { blocks: self.blocks.clone(), shares: self.mixer.shares.clone() };
        let part = self.mixer.save_into(Part::new(Self::KIND, &config)?);
        self.networks.values().try_fold(part, |part, network| Ok(part.with_child(network.to_part()?)))
    }
}

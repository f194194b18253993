//! The sets of features that the learner chooses among, and what each costs a frame.
//!
//! They are few, because a choice among many on 20 images a class mostly picks luck.

use fewshot_nn::Architecture::{self, Dinov2Small, InceptionV3, ResNet18, Vgg16};
use fewshot_nn::{Network, Result};

use super::embedder::{Block, Networks, Pass, distinct};
use super::pooling::Pooling::{self, FoldedGrid, Grid, Mean, Spread};
use crate::Ridge;

/// Costs are reckoned for floats with AVX-512, which is so much quicker than AVX2, so that every processor makes the same choices.
pub(super) const REFERENCE_SPEED: f64 = 2.3;
/// What a pass over a single frame costs at any size.
const READING_WEIGHTS_MS: f64 = 3.0;

const PENALTY: f32 = 0.05;
/// A blend of frames has little noise for a penalty to hold back, and its classes may differ very slightly.
pub(super) const BLEND_PENALTY: f32 = 0.005;

/// The kind of difference between classes that a recipe is good at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Statistics of every depth, on the frame as it is.
    Texture,
    /// Raised contrast, and how far from the middle things lie.
    FaintPattern,
    /// Raised contrast, and where things lie.
    Shape,
    /// The network's own summary, which needs a large image.
    Object,
}

/// Blocks of features, each with its share of the whole.
#[derive(Clone, Debug)]
pub(super) struct Recipe {
    pub(super) kind: Kind,
    pub(super) blocks: Vec<(Block, f32)>,
    /// That of the linear head.
    pub(super) penalty: f32,
}

/// How the learner uses an encoder.
struct Usage {
    /// From shallow to deep. The last is left out of grids, where it adds much width and no accuracy.
    layers: &'static [&'static str],
    /// The sizes for texture, for grids, and for objects. Smaller ones often tie on held-out images, and are not tried:
    /// they hold far less well when the scene drifts.
    sizes: [usize; 3],
    smallest: usize,
    step: usize,
    /// Millions of multiply-adds a millisecond, on two cores with AVX2.
    rate: f64,
}

fn usage(encoder: Architecture) -> Usage {
    let (layers, sizes, smallest, step, rate): (&[&str], _, _, _, _) = match encoder {
        ResNet18 => (&["stem", "layer1", "layer2", "layer3", "layer4"], [128, 64, 224], 32, 16, 125.0),
        Dinov2Small => (&["block3", "block6", "block9", "block12"], [154, 112, 224], 28, 14, 75.0),
        InceptionV3 => (&["stem", "Mixed_5d", "Mixed_6e", "Mixed_7c"], [203, 139, 299], 75, 32, 80.0),
        _ => (&["block1", "block2", "block3", "block4", "block5"], [128, 64, 224], 32, 16, 170.0),
    };
    Usage { layers, sizes, smallest, step, rate }
}

fn blocks(pass: &Pass, layers: &[&str], poolings: &[Pooling], share: f32) -> Vec<(Block, f32)> {
    let each = share / (layers.len() * poolings.len()) as f32;
    let block = |layer: &str, pooling| (Block { pass: pass.clone(), layer: layer.into(), pooling }, each);
    layers.iter().flat_map(|layer| poolings.iter().map(|&pooling| block(layer, pooling))).collect()
}

impl Recipe {
    /// One recipe of each kind on one encoder.
    pub(super) fn on(encoder: Architecture, gain: f32) -> Vec<Self> {
        let Usage { layers, sizes: [texture, grid, object], .. } = usage(encoder);
        let plain = |size| Pass { encoder, size, gain: None };
        let raised = Pass { encoder, size: grid, gain: Some(gain) };
        let shallow = &layers[..layers.len() - 1];
        let with =
            |grid| [blocks(&raised, shallow, &[Mean, Spread], 0.5), blocks(&raised, shallow, &[grid], 0.5)].concat();
        vec![
            Self {
                penalty: PENALTY,
                kind: Kind::Texture,
                blocks: blocks(&plain(texture), layers, &[Mean, Spread], 1.0),
            },
            Self { penalty: PENALTY, kind: Kind::FaintPattern, blocks: with(FoldedGrid) },
            Self { penalty: PENALTY, kind: Kind::Shape, blocks: with(Grid) },
            Self { penalty: PENALTY, kind: Kind::Object, blocks: blocks(&plain(object), &["pooled"], &[Mean], 1.0) },
        ]
    }

    /// VGG16 for texture and shape, DINOv2 for objects, and both with ResNet-18 for faint patterns.
    pub(super) fn best(gain: f32) -> Vec<Self> {
        let mut recipes = Self::on(Vgg16, gain);
        let Usage { layers, sizes: [_, size, _], .. } = usage(Dinov2Small);
        let small = Pass { encoder: Dinov2Small, size, gain: None };
        let residual = Self::on(ResNet18, gain)[1].resized(|_| 128);
        let faint = &mut recipes[1].blocks;
        faint.extend(residual.blocks.into_iter().chain(blocks(&small, &layers[..3], &[Mean, Spread], 1.0)));
        faint.iter_mut().for_each(|(_, share)| *share /= 3.0);
        recipes[3] = Self::on(Dinov2Small, gain).remove(3);
        recipes
    }

    /// The recipe without its encoder's last layer. That layer says what object a picture shows, which in a fixed scene
    /// never changes, so it adds only noise there.
    pub(super) fn without_deepest(mut self) -> Self {
        let before = self.blocks.len() as f32;
        self.blocks.retain(|(block, _)| usage(block.pass.encoder).layers.last() != Some(&&*block.layer));
        let growth = before / self.blocks.len() as f32;
        self.blocks.iter_mut().for_each(|(_, share)| *share *= growth);
        self
    }

    pub(super) fn blocks(&self) -> Vec<Block> {
        self.blocks.iter().map(|(block, _)| block.clone()).collect()
    }

    /// The heads to try, with the one that is usually best first.
    pub(super) fn heads(&self) -> Vec<Ridge> {
        let (linear, damped, gaussian) = (Ridge::linear(self.penalty), Ridge::linear(0.4), Ridge::gaussian(0.1, 0.7));
        match self.kind {
            Kind::Texture | Kind::Shape => vec![linear, damped, gaussian],
            Kind::Object => vec![gaussian, damped, linear],
            // Where classes overlap this much, the loss is too noisy to rank heads.
            Kind::FaintPattern => vec![gaussian],
        }
    }

    pub(super) fn passes(&self) -> Vec<&Pass> {
        distinct(self.blocks.iter().map(|(block, _)| &block.pass))
    }

    /// The recipe with each pass at another size, rounded down to one that its encoder takes.
    pub(super) fn resized(&self, size: impl Fn(&Pass) -> usize) -> Self {
        let mut recipe = self.clone();
        for (Block { pass, .. }, _) in &mut recipe.blocks {
            let multiple = if pass.encoder == Dinov2Small { 14 } else { 1 };
            pass.size = (size(pass) / multiple * multiple).max(usage(pass.encoder).smallest);
        }
        recipe
    }

    /// A cheaper stand-in to compare with the other recipes. Objects stand out even at a small size.
    pub(super) fn trial(&self) -> Self {
        self.resized(|pass| if self.kind == Kind::Object { pass.size.min(112) } else { pass.size })
    }

    /// The recipe at the largest sizes that keep to the budget, or else at the smallest.
    pub(super) fn within(mut self, budget_ms: f64, speed: f64, networks: &Networks) -> Result<Self> {
        while self.cost_ms(networks, speed)? > budget_ms {
            let smaller = self.resized(|pass| pass.size.saturating_sub(usage(pass.encoder).step));
            if smaller.blocks == self.blocks {
                break;
            }
            self = smaller;
        }
        Ok(self)
    }

    /// The last of the network's layers that the recipe reads.
    pub(super) fn deepest(&self, network: &Network, is_read: impl Fn(&Pass) -> bool) -> Option<String> {
        let reads = |layer: &String| self.blocks.iter().any(|(block, _)| is_read(&block.pass) && block.layer == *layer);
        network.layers().into_iter().rfind(reads)
    }

    /// The time for a frame on two cores, from counts and not from a clock, so that the choice can be repeated.
    pub(super) fn cost_ms(&self, networks: &Networks, speed: f64) -> Result<f64> {
        let cost = |pass: &Pass| {
            let network = &networks[&pass.encoder];
            let layer = self.deepest(network, |other| other == pass).unwrap_or_default();
            pass_ms(network, [pass.size; 2], &layer, speed)
        };
        let networks: f64 = self.passes().into_iter().map(cost).sum::<Result<_>>()?;
        // Resizing, pooling, the head and novelty.
        Ok(1.05 * networks + 0.5)
    }

    /// Such as `texture from vgg16 at 112 px`.
    pub(super) fn describe(&self) -> String {
        let kind = match self.kind {
            Kind::Texture => "texture",
            Kind::FaintPattern => "faint patterns",
            Kind::Shape => "shapes",
            Kind::Object => "objects",
        };
        let passes: Vec<_> = self.passes().iter().map(|pass| format!("{} at {} px", pass.encoder, pass.size)).collect();
        format!("{kind} from {}", passes.join(", "))
    }
}

/// The time that a network takes to reach a layer from one image of this width and height, on a processor
/// that is `speed` times as quick as one with floats and AVX2.
pub(super) fn pass_ms(network: &Network, [width, height]: [usize; 2], layer: &str, speed: f64) -> Result<f64> {
    let millions = network.multiply_adds(width, height, layer)? as f64 / 1e6;
    Ok(READING_WEIGHTS_MS + millions / (usage(network.architecture()).rate * speed))
}

/// How much quicker than with floats and AVX2 this processor runs a network.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn own_speed(int8: bool) -> f64 {
    #[cfg(target_arch = "x86_64")]
    if int8 && is_x86_feature_detected!("avx512vnni") {
        return 2.0 * REFERENCE_SPEED;
    } else if is_x86_feature_detected!("avx512f") {
        return REFERENCE_SPEED;
    } else if is_x86_feature_detected!("avx2") {
        return 1.0;
    }
    0.5
}

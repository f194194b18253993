//! DINOv2-small, with transformers' names for the weights. Tokens are `[batch, 1, tokens, width]`, so that each linear
//! layer is a 1×1 convolution; the class token comes first.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{Result, Tensor, Var};

use super::builder::Builder;
use super::layer::Layer;
use super::pass::Pass;
use crate::kernels::finish::Activation;
use crate::ops::inference::{attention, layer_norm};
use crate::ops::{Window, linear};

pub(super) const PATCH: usize = 14;
const HEADS: usize = 6;
const HEAD_WIDTH: usize = 64;
const BLOCKS: usize = 12;

pub(super) fn build(builder: &mut Builder) -> crate::Result<()> {
    let final_norm = Arc::new(LayerNorm::new(builder, "layernorm")?);
    builder.stage(&[], |builder| {
        let embedding = Embedding::new(builder)?;
        Ok(move |images: &Tensor, pass: &mut Pass| embedding.forward(images, pass))
    })?;
    for number in 1..=BLOCKS {
        let (patches, class) = (format!("block{number}"), format!("block{number}.cls"));
        let layers =
            [patches, class].into_iter().chain((number == BLOCKS).then(|| "pooled".into())).collect::<Vec<String>>();
        builder.stage(&layers.clone().iter().map(String::as_str).collect::<Vec<_>>(), |builder| {
            let (block, final_norm) =
                (Block::new(builder, &format!("encoder.layer.{}", number - 1))?, final_norm.clone());
            Ok(move |tokens: &Tensor, pass: &mut Pass| {
                let class_only = pass.wants_only(&layers[1..]);
                let tokens = block.forward(tokens, if class_only { 1 } else { tokens.dim(2)? }, pass)?;
                if layers.iter().any(|layer| pass.wants(layer)) {
                    let ([rows, columns], normed) =
                        (pass.image_size.map(|side| side / PATCH), final_norm.forward(&tokens)?);
                    if !class_only {
                        let map = normed.narrow(2, 1, rows * columns)?.reshape((tokens.dim(0)?, rows, columns, ()))?;
                        pass.offer(&layers[0], &map);
                    }
                    for layer in &layers[1..] {
                        pass.offer(layer, &normed.narrow(2, 0, 1)?);
                    }
                }
                Ok(tokens)
            })
        })?;
    }
    Ok(())
}

struct LayerNorm(Var, Var);

impl LayerNorm {
    fn new(builder: &mut Builder, name: &str) -> crate::Result<Self> {
        Ok(Self(builder.weight(&format!("{name}.weight"))?, builder.weight(&format!("{name}.bias"))?))
    }

    fn forward(&self, tokens: &Tensor) -> Result<Tensor> {
        layer_norm(tokens, &self.0, &self.1, 1e-6)
    }
}

struct Block {
    norms: [LayerNorm; 2],
    query: Layer,
    key: Layer,
    value: Layer,
    project: Layer,
    expand: Layer,
    contract: Layer,
}

impl Block {
    fn new(builder: &mut Builder, name: &str) -> crate::Result<Self> {
        let norms =
            [LayerNorm::new(builder, &format!("{name}.norm1"))?, LayerNorm::new(builder, &format!("{name}.norm2"))?];
        let [first, second] = [1, 2].map(|number| builder.weight(&format!("{name}.layer_scale{number}.lambda1")));
        let (first, second) = (first?.detach(), second?.detach());
        let query_scale = Tensor::new((HEAD_WIDTH as f32).sqrt().recip(), first.device())?;
        let mut dense =
            |part, scale, activation| builder.biased(&format!("{name}.{part}"), Window::new(1, 0), scale, activation);
        Ok(Self {
            norms,
            query: dense("attention.attention.query", Some(query_scale), Activation::NONE)?,
            key: dense("attention.attention.key", None, Activation::NONE)?,
            value: dense("attention.attention.value", None, Activation::NONE)?,
            project: dense("attention.output.dense", Some(first), Activation::NONE)?,
            expand: dense("mlp.fc1", None, Activation::Gelu)?,
            contract: dense("mlp.fc2", Some(second), Activation::NONE)?,
        })
    }

    /// The first `wanted` tokens of the result.
    fn forward(&self, tokens: &Tensor, wanted: usize, pass: &mut Pass) -> Result<Tensor> {
        let normed = self.norms[0].forward(tokens)?;
        let queries = self.query.forward(&normed.narrow(2, 0, wanted)?, pass)?;
        let [keys, values] = [&self.key, &self.value].map(|layer| layer.forward(&normed, pass));
        let attended = attention([&queries, &keys?, &values?], HEADS)?;
        pass.multiply_adds += (2 * attended.elem_count() * tokens.dim(2)?) as u64;
        let tokens = self.project.forward_and_add(&attended, &tokens.narrow(2, 0, wanted)?, pass)?;
        let hidden = self.expand.forward(&self.norms[1].forward(&tokens)?, pass)?;
        self.contract.forward_and_add(&hidden, &tokens, pass)
    }
}

struct Embedding {
    patches: Layer,
    class: Tensor,
    positions: Tensor,
    /// The positions for the latest grid of patches.
    resized: Mutex<Option<([usize; 2], Tensor)>>,
}

impl Embedding {
    fn new(builder: &mut Builder) -> crate::Result<Self> {
        Ok(Self {
            patches: builder.biased(
                "embeddings.patch_embeddings.projection",
                Window::new(PATCH, 0),
                None,
                Activation::NONE,
            )?,
            class: builder.weight("embeddings.cls_token")?.detach(),
            positions: builder.weight("embeddings.position_embeddings")?.detach(),
            resized: Mutex::default(),
        })
    }

    fn forward(&self, images: &Tensor, pass: &mut Pass) -> Result<Tensor> {
        let (batch, grid) = (images.dim(0)?, pass.image_size.map(|side| side / PATCH));
        let for_each_image = |tokens: Tensor| Tensor::stack(&vec![tokens; batch], 0);
        let patches = self.patches.forward_and_add(images, &for_each_image(self.positions_for(grid)?)?, pass)?;
        let class = for_each_image((&self.class + self.positions.narrow(1, 0, 1)?)?)?;
        Tensor::cat(&[class, patches.flatten(1, 2)?.unsqueeze(1)?], 2)
    }

    fn positions_for(&self, grid: [usize; 2]) -> Result<Tensor> {
        let resized = || self.resized.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, positions)) = resized().as_ref().filter(|(latest, _)| *latest == grid) {
            return Ok(positions.clone());
        }
        let (_, count, width) = self.positions.dims3()?;
        let side = count.saturating_sub(1).isqrt();
        let mut map = self.positions.narrow(1, 1, side * side)?.reshape((side, side, width))?;
        for len in grid {
            let weights = Tensor::from_vec(bicubic(side, len), (len, side), map.device())?;
            map = linear(&weights, &map.flatten_from(1)?)?.reshape((len, (), width))?.transpose(0, 1)?;
        }
        let positions = map.contiguous()?;
        *resized() = Some((grid, positions.clone()));
        Ok(positions)
    }
}

/// The `to × from` matrix of PyTorch's bicubic interpolation, without antialiasing or aligned corners.
fn bicubic(from: usize, to: usize) -> Vec<f32> {
    const A: f32 = -0.75;
    let mut matrix = vec![0.0; to * from];
    for (index, row) in matrix.chunks_mut(from.max(1)).enumerate() {
        let centre = (index as f32 + 0.5) * from as f32 / to as f32 - 0.5;
        for tap in [-1.0, 0.0, 1.0, 2.0].map(|offset| centre.floor() + offset) {
            row[(tap as usize).min(from - 1)] += match (tap - centre).abs() {
                near @ ..=1.0 => ((A + 2.0) * near - (A + 3.0)) * near * near + 1.0,
                far => A * (((far - 5.0) * far + 8.0) * far - 4.0),
            };
        }
    }
    matrix
}

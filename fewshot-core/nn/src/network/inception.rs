//! Inception-v3, with timm's names for the weights. Kernel sizes and widths are those of the weights.

use candle_core::Tensor;

use super::builder::Builder;
use super::layer::Layer;
use super::pass::Pass;
use crate::Result;
use crate::kernels::finish::Activation;
use crate::ops::inference::{finish, join_channels};
use crate::ops::{Window, max_pool, mean_pool};
use Step::{Fork, MaxPool, OfMeans, Reduce, Same, Valid};

/// The layer that the pseudo-supervised metrics paper clusters: a convolution's output before its batch norm.
const PAPER_LAYER: &str = "Mixed_7c.branch_pool.conv";

enum Step {
    /// A convolution padded to keep the size.
    Same(&'static str),
    /// One without padding.
    Valid(&'static str),
    /// One without padding, at stride 2.
    Reduce(&'static str),
    MaxPool,
    /// A pointwise convolution of 3×3 means.
    OfMeans(&'static str),
    /// Branches from one input, their channels joined.
    Fork(&'static [&'static [Step]]),
}

const STEM: &[Step] = &[
    Reduce("Conv2d_1a_3x3"),
    Valid("Conv2d_2a_3x3"),
    Same("Conv2d_2b_3x3"),
    MaxPool,
    Valid("Conv2d_3b_1x1"),
    Valid("Conv2d_4a_3x3"),
    MaxPool,
];
const POINTWISE: &[Step] = &[Same("branch1x1")];
const POOL: &[Step] = &[OfMeans("branch_pool")];
const A: &[Step] = &[Fork(&[
    POINTWISE,
    &[Same("branch5x5_1"), Same("branch5x5_2")],
    &[Same("branch3x3dbl_1"), Same("branch3x3dbl_2"), Same("branch3x3dbl_3")],
    POOL,
])];
const B: &[Step] = &[Fork(&[
    &[Reduce("branch3x3")],
    &[Same("branch3x3dbl_1"), Same("branch3x3dbl_2"), Reduce("branch3x3dbl_3")],
    &[MaxPool],
])];
const C: &[Step] = &[Fork(&[
    POINTWISE,
    &[Same("branch7x7_1"), Same("branch7x7_2"), Same("branch7x7_3")],
    &[
        Same("branch7x7dbl_1"),
        Same("branch7x7dbl_2"),
        Same("branch7x7dbl_3"),
        Same("branch7x7dbl_4"),
        Same("branch7x7dbl_5"),
    ],
    POOL,
])];
const D: &[Step] = &[Fork(&[
    &[Same("branch3x3_1"), Reduce("branch3x3_2")],
    &[Same("branch7x7x3_1"), Same("branch7x7x3_2"), Same("branch7x7x3_3"), Reduce("branch7x7x3_4")],
    &[MaxPool],
])];
const E: &[Step] = &[Fork(&[
    POINTWISE,
    &[Same("branch3x3_1"), Fork(&[&[Same("branch3x3_2a")], &[Same("branch3x3_2b")]])],
    &[Same("branch3x3dbl_1"), Same("branch3x3dbl_2"), Fork(&[&[Same("branch3x3dbl_3a")], &[Same("branch3x3dbl_3b")]])],
    POOL,
])];

pub(super) fn build(builder: &mut Builder) -> Result<()> {
    let mut stage = |layers: &[&str], prefix: &str, steps| {
        builder.stage(layers, |builder| {
            let nodes = nodes(builder, prefix, steps)?;
            Ok(move |input: &Tensor, pass: &mut Pass| forward(&nodes, input, pass))
        })
    };
    stage(&["stem"], "", STEM)?;
    let mixed = ["5b", "5c", "5d", "6a", "6b", "6c", "6d", "6e", "7a", "7b"].map(|number| format!("Mixed_{number}"));
    for (name, steps) in mixed.iter().zip([A, A, A, B, C, C, C, C, D, E]) {
        stage(&[name], &format!("{name}."), steps)?;
    }
    stage(&[PAPER_LAYER, "Mixed_7c"], "Mixed_7c.", E)?;
    builder.pooled()
}

enum Node {
    Conv(Layer),
    MaxPool,
    /// With its name, and its convolution alone. That commutes with the means, and leaves far fewer channels to average.
    OfMeans {
        name: String,
        linear: Layer,
        affine: Tensor,
    },
    Fork(Vec<Vec<Node>>),
}

fn nodes(builder: &mut Builder, prefix: &str, steps: &[Step]) -> Result<Vec<Node>> {
    let node = |step: &Step| match step {
        Same(name) | Valid(name) | Reduce(name) | OfMeans(name) => {
            let (conv, norm) = (format!("{prefix}{name}.conv"), format!("{prefix}{name}.bn"));
            let window = Window::new(if matches!(step, Reduce(_)) { 2 } else { 1 }, 0);
            let mut layer = builder.normed([&conv, &norm], window, 1e-3, false)?;
            if matches!(step, Same(_)) {
                layer.window.padding = [layer.weights.dim(0)? / 2, layer.weights.dim(1)? / 2];
            }
            if !matches!(step, OfMeans(_)) {
                return Ok(Node::Conv(layer));
            }
            let (linear, affine) = layer.split()?;
            Ok(Node::OfMeans { name: conv, linear, affine })
        }
        MaxPool => Ok(Node::MaxPool),
        Fork(branches) => {
            branches.iter().map(|steps| nodes(builder, prefix, steps)).collect::<Result<_>>().map(Node::Fork)
        }
    };
    steps.iter().map(node).collect()
}

fn forward(nodes: &[Node], input: &Tensor, pass: &mut Pass) -> candle_core::Result<Tensor> {
    nodes.iter().try_fold(input.clone(), |map, node| match node {
        Node::Conv(layer) => layer.forward(&map, pass),
        Node::MaxPool => max_pool(&map, 3, Window::new(2, 0)),
        Node::OfMeans { name, linear, affine } => {
            let means = mean_pool(&linear.forward(&map, pass)?, 3, Window::new(1, 1))?;
            pass.offer(name, &means);
            finish(&means, affine, Activation::RELU)
        }
        Node::Fork(branches) => {
            let maps = branches.iter().map(|branch| forward(branch, &map, pass));
            join_channels(&maps.collect::<candle_core::Result<Vec<_>>>()?)
        }
    })
}

//! Differentiable operations on `f32` images of shape `[batch, height, width, channels]`.
//!
//! On the CPU they run on this crate's kernels; on a GPU they are built from candle's own operations. Use them in
//! your own [`Encoder`](crate::Encoder) in place of candle's convolution, which trains about ten times slower, and its
//! max pooling, whose gradient is wrong.

mod block;
mod bridge;
mod conv;
mod graph;
pub(crate) mod inference;
mod pool;
mod portable;
#[cfg(test)]
mod tests;

pub use crate::kernels::norm::Norm;
pub use block::{Block, add};
pub(crate) use bridge::{update, with_values};
pub use conv::{Window, conv, conv_transposed, linear};
pub(crate) use pool::mean_pool;
pub use pool::{max_pool, max_pool2d};

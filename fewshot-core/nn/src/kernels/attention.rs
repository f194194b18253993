//! What a vision transformer needs besides its linear layers, for inference.

use rten_simd::SimdOp;
use rten_vecmath::{Normalize, NormalizeOptions, Softmax, Sum, SumSquareSub};

use super::buffer::{Scratch, by_pieces, chunks, side_by_side};
use super::matmul::{matrix, multiply, pack};

pub(crate) fn layer_norm(input: &[f32], scale: &[f32], shift: &[f32], epsilon: f32) -> Vec<f32> {
    let (width, piece_len) = (scale.len(), 32 * scale.len());
    let normalise = |row: &mut [f32]| {
        let mean = Sum::new(row).dispatch() / width as f32;
        let variance = SumSquareSub::new(row, mean).dispatch() / width as f32;
        let options = NormalizeOptions {
            pre_scale_bias: mean,
            scale: (variance + epsilon).sqrt().recip(),
            element_scale: Some(scale),
            bias: 0.0,
            element_bias: Some(shift),
        };
        Normalize::new_mut(row, options).dispatch();
    };
    by_pieces(chunks(input.len(), piece_len), |piece, output| {
        output.copy_from_slice(&input[piece * piece_len..][..output.len()]);
        output.chunks_mut(width).for_each(normalise);
    })
}

/// `softmax(q · kᵀ) · v` for each head, from `[batch, tokens, heads · depth]` to `[batch, asked, heads · depth]`.
pub(crate) fn attention(
    [queries, keys, values]: [&[f32]; 3],
    [asked, tokens]: [usize; 2],
    heads: usize,
    depth: usize,
) -> Vec<f32> {
    const QUERIES: usize = 66;
    let (width, batch) = (heads * depth, queries.len() / (asked * heads * depth));
    let attend = |image: usize, head: usize, output: &mut [f32]| {
        let [start, first_query] = [tokens, asked].map(|rows| image * rows * width + head * depth);
        let keys = pack(matrix(&keys[start..], tokens, depth, width).transposed());
        let values = pack(matrix(&values[start..], tokens, depth, width));
        for (piece, output) in output.chunks_mut(QUERIES * depth).enumerate() {
            let rows = output.len() / depth;
            let mut scores = Scratch::new(rows * tokens);
            multiply(&mut scores, matrix(&queries[first_query + piece * QUERIES * width..], rows, depth, width), &keys);
            for row in scores.chunks_mut(tokens) {
                Softmax::new_mut(row).dispatch();
            }
            multiply(output, matrix(&scores, rows, tokens, tokens), &values);
        }
    };
    // Head by head, and within each image by image.
    let by_head =
        by_pieces(chunks(queries.len(), asked * depth), |index, output| attend(index % batch, index / batch, output));
    side_by_side(&Vec::from_iter(by_head.chunks(by_head.len() / heads)), batch * asked)
}

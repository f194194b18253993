use candle_core::{DType, Result, Tensor, Var};
use proptest::prelude::*;

use super::conv::Convolution;
use super::*;
use crate::kernels::conv::{Algorithm, Arithmetic, Precision};
use crate::kernels::finish::Activation;
use crate::testing::{assert_close, noise_tensor, seeded, values};

type Op<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;

/// Checks that a kernel and its portable twin agree, and that the gradients of both match finite differences, which
/// are taken in `f64` so that a step can be too small to cross a kink.
fn check(shapes: &[&[usize]], fast: Op, portable: Op) {
    let inputs: Vec<_> = shapes.iter().zip(1..).map(|(shape, seed)| noise_tensor(shape, seed)).collect();
    let expected = portable(&inputs).unwrap();
    let project = |output: Tensor| (noise_tensor(expected.dims(), 0).to_dtype(output.dtype())? * output)?.sum_all();
    let [fast_gradients, portable_gradients] = [fast, portable].map(|op| {
        let variables: Vec<_> = inputs.iter().map(|input| Var::from_tensor(input).unwrap().into_inner()).collect();
        let output = op(&variables).unwrap();
        assert_eq!(output.dims(), expected.dims());
        assert_close(&values(&output), &values(&expected), 1e-4);
        let gradients = project(output).unwrap().backward().unwrap();
        variables.iter().map(|variable| values(gradients.get(variable).unwrap())).collect::<Vec<_>>()
    });
    for (index, gradient) in fast_gradients.iter().enumerate() {
        assert_close(gradient, &portable_gradients[index], 1e-3);
        let direction = noise_tensor(shapes[index], 9);
        let moved = |step: f64| -> Result<f64> {
            let mut inputs = inputs.iter().map(|input| input.to_dtype(DType::F64)).collect::<Result<Vec<_>>>()?;
            inputs[index] = (&inputs[index] + (direction.to_dtype(DType::F64)? * step)?)?;
            project(portable(&inputs)?)?.to_scalar()
        };
        let numeric = (moved(1e-8).unwrap() - moved(-1e-8).unwrap()) / 2e-8;
        let analytic: f32 = gradient.iter().zip(values(&direction)).map(|(a, b)| a * b).sum();
        let length = gradient.iter().map(|value| value * value).sum::<f32>().sqrt();
        assert!(
            (analytic - numeric as f32).abs() <= 1e-3 * length + 1e-5,
            "input {index}: {analytic} against {numeric}"
        );
    }
}

fn weight_shape(kernel: [usize; 2], from: usize, to: usize, transposed: bool) -> [usize; 4] {
    if transposed { [kernel[0], kernel[1], to, from] } else { [kernel[0], kernel[1], from, to] }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn convolutions_pass_a_gradient_check(
        size in [4..10usize, 4..10], kernel in [1..5usize, 1..5], stride in 1..4usize, padding in [0..2usize, 0..2],
        transposed: bool,
    ) {
        let window = Window { stride, padding: [0, 1].map(|axis| padding[axis].min(kernel[axis] - 1)) };
        check(
            &[&[2, size[0], size[1], 3], &weight_shape(kernel, 3, 5, transposed)],
            &|x| if transposed { conv_transposed(&x[0], &x[1], window) } else { conv(&x[0], &x[1], window) },
            &|x| Convolution::new(&x[0], &x[1], window, transposed)?.portable(&x[0], &x[1]),
        );
    }

    #[test]
    fn blocks_pass_a_gradient_check(
        size in [3..12usize, 3..12], channels in prop::sample::select(&[3, 16][..]), transposed: bool, pool: bool,
        norm in prop::sample::select(&[Norm::None, Norm::Batch, Norm::Instance][..]),
        slope in prop::sample::select(&[0.0, 0.2, 1.0][..]),
    ) {
        let block = Block { window: Window::new(1, 1), transposed, norm, slope, pool };
        check(
            &[&[3, size[0], size[1], channels], &weight_shape([3, 3], channels, 16, transposed), &[2, 16]],
            &|x| block.apply(&x[0], &x[1], &x[2]),
            &|x| {
                let convolved = Convolution::new(&x[0], &x[1], block.window, transposed)?.portable(&x[0], &x[1])?;
                Ok(portable::finish_block(&block, &convolved, &x[2])?.0)
            },
        );
    }

    #[test]
    fn max_pooling_passes_a_gradient_check(size in [3..10usize, 3..10], side in 2..4usize, stride in 1..3usize, padding in 0..2usize) {
        let window = Window::new(stride, padding);
        check(
            &[&[2, size[0], size[1], 5]],
            &|x| max_pool(&x[0], side, window),
            &|x| portable::max_pool(&x[0], &window.pooling(&x[0], side)?),
        );
    }
}

#[test]
fn a_result_that_kernels_and_candle_both_read_passes_a_gradient_check() {
    let window = Window::new(1, 1);
    let network =
        |x: &[Tensor], conv: &dyn Fn(&Tensor) -> Result<Tensor>, add: fn(&Tensor, &Tensor) -> Result<Tensor>| {
            let shared = conv(&x[0])?;
            add(&add(&conv(&shared)?, &shared)?, &conv(&shared.sin()?)?)? * add(&shared, &shared)?
        };
    check(&[&[2, 5, 4, 3], &[3, 3, 3, 3]], &|x| network(x, &|map| conv(map, &x[1], window), add), &|x| {
        network(x, &|map| Convolution::new(map, &x[1], window, false)?.portable(map, &x[1]), Tensor::add)
    });
}

#[test]
fn a_block_whose_output_is_remade_passes_a_gradient_check() {
    let block = Block { window: Window::new(1, 1), transposed: false, norm: Norm::Batch, slope: 0.2, pool: true };
    let portable = |map: &Tensor, x: &[Tensor]| -> Result<Tensor> {
        let convolved = Convolution::new(map, &x[1], block.window, false)?.portable(map, &x[1])?;
        Ok(portable::finish_block(&block, &convolved, &x[2])?.0)
    };
    check(
        &[&[2, 9, 8, 4], &[3, 3, 4, 4], &[2, 4]],
        &|x| block.apply(&block.apply(&x[0], &x[1], &x[2])?, &x[1], &x[2]),
        &|x| portable(&portable(&x[0], x)?, x),
    );
}

#[test]
fn a_tied_window_passes_its_gradient_on_once() -> Result<()> {
    let ones = |shape: &[usize]| Var::ones(shape, DType::F32, &candle_core::Device::Cpu);
    let input = ones(&[1, 2, 2, 1])?;
    let block = Block { window: Window::new(1, 0), transposed: false, norm: Norm::None, slope: 0.0, pool: true };
    for output in [max_pool(&input, 2, Window::new(2, 0))?, block.apply(&input, &*ones(&[1; 4])?, &*ones(&[2, 1])?)?] {
        assert_eq!(values(output.backward()?.get(&input).unwrap()), [1.0, 0.0, 0.0, 0.0]);
    }
    Ok(())
}

#[test]
fn inference_kernels_match_their_portable_twins() -> Result<()> {
    let same = |a: Tensor, b: Tensor| assert_close(&values(&a), &values(&b), 1e-5);
    let [input, residual] = [1, 2].map(|seed| noise_tensor(&[2, 13, 9, 32], seed));
    let (weights, affine, window) = (noise_tensor(&[3, 3, 32, 32], 3), noise_tensor(&[2, 32], 4), Window::new(1, 1));
    let geometry = window.geometry(input.dims(), weights.dims())?;
    let (patches, quickest) = (Arithmetic::Floats(Algorithm::Patches), Arithmetic::new(&geometry, Precision::Floats));
    for (arithmetic, tolerance) in [(patches, 1e-5), (quickest, 1e-5), (Arithmetic::Bytes { has_means: true }, 0.02)] {
        let same = |a: Tensor, b: Tensor| assert_close(&values(&a), &values(&b), tolerance);
        let prepared = inference::PreparedConv::new(arithmetic, &geometry, &weights, &affine)?;
        for (residual, activation) in [(Some(&residual), Activation::RELU), (None, Activation::Gelu)] {
            let expected =
                portable::finish(&portable::conv(&input, &weights, &geometry)?, &affine, residual, activation)?;
            let pooled = portable::max_pool(&expected, &geometry.halving())?;
            same(prepared.apply(&geometry, &input, residual, activation, true)?, pooled);
            same(prepared.apply(&geometry, &input, residual, activation, false)?, expected);
        }
    }
    same(inference::channel_means(&input)?, input.mean_keepdim((1, 2))?);
    let parts = [input.clone(), residual.narrow(3, 0, 5)?];
    same(inference::join_channels(&parts)?, Tensor::cat(&parts, 3)?);
    same(mean_pool(&input, 3, window)?, portable::mean_pool(&input, &window.pooling(&input, 3)?)?);

    let [queries, keys, tokens] = [5, 6, 7].map(|seed| noise_tensor(&[2, 1, 70, 32], seed));
    let parts = [&queries, &keys, &tokens];
    same(inference::attention(parts, 4)?, portable::attention(parts, 4)?.transpose(1, 2)?);
    let first = inference::attention([&queries.narrow(2, 0, 1)?, &keys, &tokens], 4)?;
    same(first, inference::attention(parts, 4)?.narrow(2, 0, 1)?);
    let (scale, shift) = (affine.get(0)?, affine.get(1)?);
    same(
        inference::layer_norm(&tokens, &scale, &shift, 1e-6)?,
        candle_nn::ops::layer_norm_slow(&tokens, &scale, &shift, 1e-6)?,
    );
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_errors() {
    let input = noise_tensor(&[1, 2, 2, 3], 0);
    for (weights, window) in
        [([3, 3, 3, 4], (1, 0)), ([1, 1, 4, 4], (1, 0)), ([1, 1, 3, 4], (0, 0)), ([1, 1, 3, 4], (1, 1))]
    {
        assert!(conv(&input, &noise_tensor(&weights, 1), Window::new(window.0, window.1)).is_err());
    }
}

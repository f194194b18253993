//! What the unit tests share.

use candle_core::{Device, Tensor};
use proptest::test_runner::{Config, RngSeed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Uniform from −1 to 1.
pub fn noise(shape: &[usize], seed: u64) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.0)).collect()
}

pub fn noise_tensor(shape: &[usize], seed: u64) -> Tensor {
    Tensor::from_vec(noise(shape, seed), shape, &Device::Cpu).unwrap()
}

pub fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// The error's length is at most `tolerance` times the expected vector's.
#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    let error = actual.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
    let length = expected.iter().map(|value| value * value).sum::<f32>().sqrt();
    assert!(error <= tolerance * length + 1e-6, "off by {error} in {length}");
}

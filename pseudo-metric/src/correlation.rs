use serde::Serialize;

use crate::stats::{mean, ranks};
use crate::{Result, check};

/// How two series of scores go together. Each figure equals SciPy's, and is NaN if either series is constant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Correlation {
    /// The share of variance that the least-squares line explains.
    pub r_squared: f64,
    /// Pearson's r.
    pub pearson: f64,
    /// Spearman's ρ, with mean ranks for ties.
    pub spearman: f64,
    /// Kendall's τ-b.
    pub kendall: f64,
}

impl Correlation {
    /// The correlations of two equally long series. Fails if their lengths differ.
    pub fn new(x: &[f64], y: &[f64]) -> Result<Self> {
        check::count("the second series", "values", y.len(), x.len())?;
        let (x_ranks, y_ranks) = (ranks(x.iter().copied()), ranks(y.iter().copied()));
        let spearman = pearson(&x_ranks, &y_ranks);
        // The mean of a constant series may be off by a rounding, while that of its ranks is exact.
        let pearson = if spearman.is_nan() { f64::NAN } else { pearson(x, y) };
        Ok(Self { r_squared: pearson * pearson, pearson, spearman, kendall: kendall(&x_ranks, &y_ranks) })
    }
}

fn pearson(x: &[f64], y: &[f64]) -> f64 {
    let (x_mean, y_mean) = (mean(x.iter().copied()), mean(y.iter().copied()));
    cosine(x.iter().zip(y).map(|(x, y)| (x - x_mean, y - y_mean)))
}

/// It visits every pair, which is quick enough for as many candidates as anyone can train.
fn kendall(x: &[f64], y: &[f64]) -> f64 {
    let sign = |values: &[f64], a: usize, b: usize| f64::from(values[a].total_cmp(&values[b]) as i8);
    cosine((0..x.len()).flat_map(|a| (0..a).map(move |b| (sign(x, a, b), sign(y, a, b)))))
}

fn cosine(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (xy, xx, yy) = pairs.fold((0.0, 0.0, 0.0_f64), |(xy, xx, yy), (x, y)| (xy + x * y, xx + x * x, yy + y * y));
    (xy / (xx * yy).sqrt()).clamp(-1.0, 1.0)
}

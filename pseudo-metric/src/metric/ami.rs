use std::collections::BTreeMap;

use super::{Direction, Evidence, Metric};
use crate::stats::entropy;
use crate::{Result, check};

/// The adjusted mutual information between a candidate's answers and clusters that ignore the candidates.
///
/// It needs no matching, and so cannot see that a candidate swaps two classes.
#[derive(Clone, Copy, Debug)]
pub struct Ami;

impl Metric for Ami {
    fn name(&self) -> &str {
        "ami"
    }

    fn direction(&self) -> Direction {
        Direction::HigherIsBetter
    }

    fn score(&self, evidence: &Evidence) -> Result<f64> {
        adjusted_mutual_information(evidence.labels()?.blind_labels(), evidence.candidate().answers())
    }
}

/// How much two labellings of the same images agree, whatever their names: 1 if fully, 0 at chance.
///
/// It is normalised by the arithmetic mean of the two entropies, as scikit-learn's is. Fails if their lengths differ.
pub fn adjusted_mutual_information(a: &[usize], b: &[usize]) -> Result<f64> {
    check::count("the second labelling", "rows", b.len(), a.len())?;
    let (a_sizes, b_sizes, joint_sizes) = (group_sizes(a), group_sizes(b), group_sizes(a.iter().zip(b)));
    if joint_sizes.len() == a_sizes.len() && joint_sizes.len() == b_sizes.len() {
        return Ok(1.0);
    }
    let entropy = |sizes: &[usize]| entropy(sizes.iter().map(|&size| size as f64 / a.len() as f64));
    let entropies = entropy(&a_sizes) + entropy(&b_sizes);
    let expected = expected_information(&a_sizes, &b_sizes, a.len());
    Ok((entropies - entropy(&joint_sizes) - expected) / (entropies / 2.0 - expected).max(f64::EPSILON))
}

fn group_sizes<T: Ord>(labels: impl IntoIterator<Item = T>) -> Vec<usize> {
    let mut sizes = BTreeMap::new();
    labels.into_iter().for_each(|label| *sizes.entry(label).or_default() += 1);
    sizes.into_values().collect()
}

/// The mean mutual information of random labellings with these group sizes, whose overlaps are hypergeometric.
fn expected_information(a_sizes: &[usize], b_sizes: &[usize], total: usize) -> f64 {
    let log_factorials: Vec<f64> = (0..=total).map(|n| libm::lgamma(n as f64 + 1.0)).collect();
    let log_choose = |n: usize, k: usize| log_factorials[n] - log_factorials[k] - log_factorials[n - k];
    let term = |a: usize, b: usize, shared: usize| {
        let chance = (log_choose(a, shared) + log_choose(total - a, b - shared) - log_choose(total, b)).exp();
        chance * shared as f64 / total as f64 * (total as f64 * shared as f64 / (a as f64 * b as f64)).ln()
    };
    let pairs = a_sizes.iter().flat_map(|&a| b_sizes.iter().map(move |&b| (a, b)));
    pairs
        .flat_map(|(a, b)| ((a + b).saturating_sub(total).max(1)..=a.min(b)).map(move |shared| term(a, b, shared)))
        .sum()
}

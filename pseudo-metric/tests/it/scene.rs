//! Generated target images and candidates, whose truth is known.

use pseudo_metric::metric::Pseudo;
use pseudo_metric::ndarray::Array2;
use pseudo_metric::{Candidate, PseudoLabels, Ranker, RankerParams, Ranking};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

pub fn noise(shape: (usize, usize), seed: u64) -> Array2<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    Array2::from_shape_simple_fn(shape, || rng.sample(StandardNormal))
}

pub struct Scene {
    pub features: Array2<f32>,
    pub truth: Vec<usize>,
    pub classes: usize,
}

impl Scene {
    /// Gaussian classes of these sizes in 48 dimensions, whose centres lie about `10 × distance` deviations apart.
    pub fn new(sizes: &[usize], distance: f32) -> Self {
        let truth: Vec<usize> = sizes.iter().enumerate().flat_map(|(class, &size)| vec![class; size]).collect();
        let centres = noise((sizes.len(), 48), 1) * distance;
        let features = noise((truth.len(), 48), 2) + centres.select(pseudo_metric::ndarray::Axis(0), &truth);
        Self { features, truth, classes: sizes.len() }
    }

    /// A candidate that gives image `n` the class `answer(n)` at this rate, and otherwise guesses.
    pub fn candidate(&self, name: &str, rate: f64, answer: impl Fn(usize) -> usize) -> Candidate {
        let mut rng = ChaCha8Rng::seed_from_u64(rate.to_bits());
        let mut probabilities = Array2::from_elem((self.truth.len(), self.classes), 0.2 / self.classes as f32);
        for (image, mut row) in probabilities.rows_mut().into_iter().enumerate() {
            row[if rng.random_bool(rate) { answer(image) } else { rng.random_range(0..self.classes) }] += 0.8;
        }
        Candidate::new(name, probabilities).unwrap()
    }

    /// The untranslated images and three better candidates, of which `best` is best.
    pub fn candidates_answering(&self, answer: impl Fn(usize) -> usize) -> Vec<Candidate> {
        let rates = [(Candidate::UNTRANSLATED, 0.3), ("poor", 0.5), ("best", 0.95), ("fair", 0.7)];
        rates.into_iter().map(|(name, rate)| self.candidate(name, rate, &answer)).collect()
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        self.candidates_answering(|image| self.truth[image])
    }

    pub fn ranker(&self, params: RankerParams, candidates: Vec<Candidate>) -> Ranker {
        let mut ranker = params.fit(self.features.view()).unwrap();
        candidates.into_iter().for_each(|candidate| ranker.add(candidate).unwrap());
        ranker
    }

    pub fn rank(&self, params: RankerParams) -> Ranking {
        self.ranker(params, self.candidates()).rank().unwrap()
    }

    /// The balanced accuracy of pseudo labels.
    pub fn quality(&self, labels: &PseudoLabels) -> f64 {
        fewshot_core::Confusion::new(self.classes, &self.truth, labels.labels()).unwrap().balanced_accuracy()
    }

    pub fn true_score(&self, candidate: &Candidate) -> f64 {
        PseudoLabels::new(self.truth.clone(), self.classes)
            .unwrap()
            .score(&Pseudo::BalancedAccuracy, candidate)
            .unwrap()
    }
}

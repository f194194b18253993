use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::copies::{CANDIDATES, Signatures, copy_correlation};
use super::{Example, Split};

/// Each fold is made of two halves, which calibration may hold out one at a time.
const FOLDS: usize = 5;
const HALF_FOLDS: usize = 2 * FOLDS;
/// Past this many images, a fifth fewer hardly weakens a head.
const MOST_FOR_HALF_FOLDS: usize = 320;
/// High, because holding out two distinct images together costs little and parting two copies flatters the model.
const COPY_DIFFERENCE: f32 = 0.1;
/// Chains of near copies stop here, or a large class of similar images would become one group.
const LONGEST_CHAIN: usize = 32;
/// Copies are sought within runs of this many images of a class, which keeps the time linear.
const RUN: usize = 512;

/// Training images in up to five folds, so that no image is scored by a head that has seen its like.
///
/// A data set's own groups stay whole and apart. Among other images, near copies are sought. Groups fill the folds in order, so each fold is
/// also a block of time. A class that is all one group is cut into blocks anyway, and one image is never held out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Folds {
    half_fold: Vec<Option<usize>>,
    calibration_folds: usize,
    pub(crate) group: Vec<usize>,
    pub(crate) single_group_classes: Vec<usize>,
}

impl Folds {
    pub(crate) fn new(examples: &[Example], usual_likeness: f32, is_fixed_scene: bool) -> Self {
        // A class is split under each of its conditions, so that no fold takes all that is known of it there.
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (image, example) in examples.iter().enumerate() {
            members.entry((example.label, example.conditions)).or_default().push(image);
        }
        let members: Vec<Vec<usize>> = members.into_values().collect();
        let is_one_clip = |images: &[usize]| {
            images
                .iter()
                .all(|&image| examples[image].group.is_some() && examples[image].group == examples[images[0]].group)
        };

        let (mut groups, mut first_of_clip, mut repeats) = (Groups::new(examples.len()), HashMap::new(), Vec::new());
        for images in &members {
            let is_one_clip = is_one_clip(images);
            let mut loose = Vec::new();
            for &image in images {
                match examples[image].group.filter(|_| !is_one_clip) {
                    Some(clip) => groups.join(image, *first_of_clip.entry(clip).or_insert(image), usize::MAX),
                    None => loose.push(image),
                }
            }
            let longest = LONGEST_CHAIN.min(images.len().div_ceil(2));
            let pairs = copies(examples, &loose, copy_correlation(COPY_DIFFERENCE, usual_likeness));
            pairs.iter().for_each(|&(a, b)| groups.join(a, b, longest));
            repeats.push(is_one_clip || (loose.len() == images.len() && is_one_take(images, &pairs)));
        }

        let group: Vec<usize> = (0..examples.len()).map(|image| groups.root(image)).collect();
        let half_fold = assign(&members, &group);
        let mut single: BTreeSet<usize> = examples.iter().map(|example| example.label).collect();
        for (images, repeats) in members.iter().zip(repeats) {
            if !repeats && half_fold[images[0]].is_some() {
                single.remove(&examples[images[0]].label);
            }
        }
        // A head that lacks a fifth of a few images is weaker than the model's, and would set a lax threshold. But
        // neighbouring frames of a fixed scene are alike, and shorter blocks would part more of them.
        let is_small = examples.len() <= MOST_FOR_HALF_FOLDS;
        let calibration_folds = if is_small && !is_fixed_scene { HALF_FOLDS } else { FOLDS };
        Self { single_group_classes: single.into_iter().collect(), half_fold, calibration_folds, group }
    }

    /// The positions of the images to fit on and of those to hold out, for each fold that holds any out.
    pub(crate) fn splits(&self) -> Vec<Split> {
        self.splits_into(FOLDS)
    }

    pub(crate) fn calibration_splits(&self) -> Vec<Split> {
        self.splits_into(self.calibration_folds)
    }

    fn splits_into(&self, folds: usize) -> Vec<Split> {
        let fold_of = move |image: usize| self.half_fold[image].map(|half| half * folds / HALF_FOLDS);
        let split = move |fold| (0..self.group.len()).partition::<Vec<usize>, _>(|&image| fold_of(image) != Some(fold));
        (0..folds).map(split).filter(|(_, held_out)| !held_out.is_empty()).collect()
    }
}

/// The pairs of near copies among `images`, closest first.
fn copies(examples: &[Example], images: &[usize], least_correlation: f32) -> Vec<(usize, usize)> {
    let mut links = Vec::new();
    for run in images.chunks(RUN) {
        let signatures = Signatures::new(run.iter().map(|&image| &examples[image].thumbnail));
        links.par_extend((0..run.len()).into_par_iter().flat_map_iter(|a| {
            let link = move |(b, correlation): (usize, f32)| {
                let same = examples[run[a]].thumbnail == examples[run[b]].thumbnail;
                (run[a], run[b], if same { 1.0 } else { correlation })
            };
            signatures.matches(a, &signatures).into_iter().map(link).filter(|link| link.2 >= least_correlation)
        }));
    }
    links.sort_by(|a, b| b.2.total_cmp(&a.2));
    links.into_iter().map(|(a, b, _)| (a, b)).collect()
}

/// Whether most images are near copies of the next, or of very many. That a chain of copies joins them all says less:
/// one can be found among any frames of a scene that varies in few ways.
fn is_one_take(images: &[usize], copies: &[(usize, usize)]) -> bool {
    let copies = BTreeSet::from_iter(copies);
    let in_a_row = images.windows(2).filter(|pair| copies.contains(&(pair[0], pair[1]))).count();
    let most_found = images.len() * images.len().min(CANDIDATES);
    5 * in_a_row >= 4 * (images.len() - 1) || 5 * copies.len() >= 4 * most_found
}

/// Gives each group the half fold in which its middle falls, when a class's groups are laid end to end.
fn assign(members: &[Vec<usize>], group: &[usize]) -> Vec<Option<usize>> {
    let mut fold_of_group = vec![None; group.len()];
    let mut fold = vec![None; group.len()];
    for images in members {
        let mut sizes = HashMap::new();
        images.iter().for_each(|&image| *sizes.entry(group[image]).or_insert(0) += 1);
        let mut before = 0;
        for &image in images {
            if let Some(size) = sizes.remove(&group[image]) {
                fold_of_group[group[image]].get_or_insert(HALF_FOLDS * (2 * before + size) / (2 * images.len()));
                before += size;
            }
        }
        // Holding out a whole class would leave nothing to recognise it by.
        let whole_fold = |image: usize| fold_of_group[group[image]].map(|half| half / 2);
        if images.iter().any(|&image| whole_fold(image) != whole_fold(images[0])) {
            images.iter().for_each(|&image| fold[image] = fold_of_group[group[image]]);
        }
    }
    fold
}

/// Disjoint sets whose size can be capped.
pub(super) struct Groups {
    parent: Vec<usize>,
    size: Vec<usize>,
}

impl Groups {
    pub(super) fn new(images: usize) -> Self {
        Self { parent: (0..images).collect(), size: vec![1; images] }
    }

    pub(super) fn root(&self, mut image: usize) -> usize {
        while self.parent[image] != image {
            image = self.parent[image];
        }
        image
    }

    pub(super) fn join(&mut self, a: usize, b: usize, largest: usize) {
        let (a, b) = (self.root(a), self.root(b));
        let (small, large) = if self.size[a] < self.size[b] { (a, b) } else { (b, a) };
        if a != b && self.size[a] + self.size[b] <= largest {
            self.parent[small] = large;
            self.size[large] += self.size[small];
        }
    }
}

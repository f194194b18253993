use std::collections::HashMap;

use rayon::prelude::*;

use super::Example;
use super::copies::Signatures;

const FOLDS: usize = 5;
/// Low, because holding out two distinct images together costs little and parting two copies flatters the model.
const COPY_CORRELATION: f32 = 0.9;
/// Chains of near copies stop here, or a large class of similar images would become one group.
const LONGEST_CHAIN: usize = 32;
/// Copies are sought within runs of this many images of a class, which keeps the time linear.
const RUN: usize = 512;

/// Training images in up to five folds, so that no image is scored by a head that has seen its like.
///
/// A data set's own groups stay whole, as do detected near copies. Groups fill the folds in order, so each fold is
/// also a block of time. A class that is all one group is cut into blocks anyway, and one image is never held out.
#[derive(Clone, Debug, PartialEq)]
pub struct Folds {
    fold: Vec<Option<usize>>,
    pub(super) group: Vec<usize>,
    pub(super) single_group_classes: Vec<usize>,
}

impl Folds {
    pub(super) fn new(examples: &[Example], classes: usize) -> Self {
        let mut members = vec![Vec::new(); classes];
        examples.iter().enumerate().for_each(|(image, example)| members[example.label].push(image));
        let is_one_clip = |images: &[usize]| {
            images
                .iter()
                .all(|&image| examples[image].group.is_some() && examples[image].group == examples[images[0]].group)
        };
        let one_clip: Vec<bool> = members.iter().map(|images| is_one_clip(images)).collect();

        let mut groups = Groups::new(examples.len());
        let mut first_of_clip = HashMap::new();
        for (image, example) in examples.iter().enumerate() {
            if let Some(clip) = example.group.filter(|_| !one_clip[example.label]) {
                groups.join(image, *first_of_clip.entry(clip).or_insert(image), usize::MAX);
            }
        }
        let mut unlimited = groups.clone();
        for images in &members {
            for (a, b) in copies(examples, images) {
                groups.join(a, b, LONGEST_CHAIN.min(images.len().div_ceil(2)));
                unlimited.join(a, b, usize::MAX);
            }
        }

        let group: Vec<usize> = (0..examples.len()).map(|image| groups.root(image)).collect();
        let fold = assign(&members, &group);
        let is_single = |&class: &usize| {
            let images = &members[class];
            let one_group = images.iter().all(|&image| unlimited.root(image) == unlimited.root(images[0]));
            one_clip[class] || one_group || fold[images[0]].is_none()
        };
        Self { single_group_classes: (0..classes).filter(is_single).collect(), fold, group }
    }

    /// The positions of the images to fit on and of those to hold out, for each fold that holds any out.
    pub fn splits(&self) -> impl Iterator<Item = (Vec<usize>, Vec<usize>)> + '_ {
        let split = |fold| (0..self.fold.len()).partition::<Vec<usize>, _>(|&image| self.fold[image] != Some(fold));
        (0..FOLDS).map(split).filter(|(_, held_out)| !held_out.is_empty())
    }
}

/// The pairs of near copies among `images`, closest first.
fn copies(examples: &[Example], images: &[usize]) -> Vec<(usize, usize)> {
    let mut links = Vec::new();
    for run in images.chunks(RUN) {
        let signatures = Signatures::new(run.iter().map(|&image| &examples[image].thumbnail));
        links.par_extend((0..run.len()).into_par_iter().flat_map_iter(|a| {
            let link = move |(b, correlation): (usize, f32)| {
                let same = examples[run[a]].thumbnail == examples[run[b]].thumbnail;
                (run[a], run[b], if same { 1.0 } else { correlation })
            };
            signatures.matches(a, &signatures).into_iter().map(link).filter(|link| link.2 >= COPY_CORRELATION)
        }));
    }
    links.sort_by(|a, b| b.2.total_cmp(&a.2));
    links.into_iter().map(|(a, b, _)| (a, b)).collect()
}

/// Gives each group the fold in which its middle falls, when a class's groups are laid end to end.
fn assign(members: &[Vec<usize>], group: &[usize]) -> Vec<Option<usize>> {
    let mut fold_of_group = vec![None; group.len()];
    let mut fold = vec![None; group.len()];
    for images in members {
        let mut sizes = HashMap::new();
        images.iter().for_each(|&image| *sizes.entry(group[image]).or_insert(0) += 1);
        let mut before = 0;
        for &image in images {
            if let Some(size) = sizes.remove(&group[image]) {
                fold_of_group[group[image]].get_or_insert(FOLDS * (2 * before + size) / (2 * images.len()));
                before += size;
            }
        }
        // Holding out a whole class would leave nothing to recognise it by.
        if images.iter().any(|&image| fold_of_group[group[image]] != fold_of_group[group[images[0]]]) {
            images.iter().for_each(|&image| fold[image] = fold_of_group[group[image]]);
        }
    }
    fold
}

/// Disjoint sets whose size can be capped.
#[derive(Clone)]
struct Groups {
    parent: Vec<usize>,
    size: Vec<usize>,
}

impl Groups {
    fn new(images: usize) -> Self {
        Self { parent: (0..images).collect(), size: vec![1; images] }
    }

    fn root(&self, mut image: usize) -> usize {
        while self.parent[image] != image {
            image = self.parent[image];
        }
        image
    }

    fn join(&mut self, a: usize, b: usize, largest: usize) {
        let (a, b) = (self.root(a), self.root(b));
        let (small, large) = if self.size[a] < self.size[b] { (a, b) } else { (b, a) };
        if a != b && self.size[a] + self.size[b] <= largest {
            self.parent[small] = large;
            self.size[large] += self.size[small];
        }
    }
}

use std::collections::HashSet;

use fewshot_core::sample::{Episodes, Pairs, split};
use fewshot_core::{Dataset, Error, Subset, labels, mix_seed};
use proptest::prelude::*;

use crate::classes_of;

fn sizes(range: std::ops::Range<usize>) -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(range, 2..6)
}

fn groups(dataset: &dyn Dataset) -> HashSet<Option<usize>> {
    (0..dataset.len()).map(|index| dataset.group(index)).collect()
}

proptest! {
    #[test]
    fn episodes_shrink_to_fit_and_repeat_no_image(sizes in sizes(1..14), shots in 1..6_usize, queries in 1..6_usize, seed: u64) {
        let data = classes_of(&sizes);
        let episodes = Episodes::at_most(&data, 3, shots, queries).unwrap();
        let episode = episodes.draw(seed);
        prop_assert_eq!(&episode, &episodes.draw(seed));
        prop_assert_eq!(episode.classes.len(), sizes.len().min(3));
        let mut seen = HashSet::new();
        for ((&class, support), asked) in episode.classes.iter().zip(&episode.support).zip(&episode.queries) {
            prop_assert_eq!(support.len() + asked.len(), sizes[class].min(shots + queries));
            prop_assert!((1..=shots).contains(&support.len()) && asked.len() <= queries);
            prop_assert_eq!(asked.is_empty(), sizes[class] == 1);
            prop_assert!(support.iter().chain(asked).all(|&i| data.label(i) == Some(class) && seen.insert(i)));
        }
    }

    #[test]
    fn pairs_match_and_differ(sizes in sizes(1..5), seed: u64) {
        let data = classes_of(&sizes);
        let labels = labels(&data).unwrap();
        let triplets = Pairs::new(&data, 15).unwrap().draw(seed);
        prop_assert_eq!(triplets.len(), 15);
        for triplet in triplets {
            let class = labels[triplet.anchor];
            prop_assert!(labels[triplet.positive] == class && labels[triplet.negative] != class);
            prop_assert_eq!(triplet.anchor == triplet.positive, sizes[class] == 1);
        }
    }

    #[test]
    fn a_split_takes_its_share_of_each_class(sizes in sizes(2..30), share in 0.05..0.95, seed: u64) {
        let data = classes_of(&sizes);
        let (kept, held_out) = split(&data, share, seed).unwrap();
        let mut all = [kept.indices(), held_out.indices()].concat();
        all.sort_unstable();
        prop_assert_eq!(all, (0..data.len()).collect::<Vec<_>>());
        for (class, &size) in sizes.iter().enumerate() {
            let count = labels(&held_out).unwrap().into_iter().filter(|&label| label == class).count();
            prop_assert_eq!(count, ((share * size as f64).round() as usize).clamp(1, size - 1));
        }
    }

    #[test]
    fn a_split_keeps_blocks_of_time_whole(sizes in sizes(6..30), seed: u64) {
        let data = classes_of(&sizes);
        let blocks = Subset::time_blocks(&data, 5).unwrap();
        prop_assert_eq!(groups(&blocks).len(), sizes.iter().map(|size| size.div_ceil(5)).sum::<usize>());
        let (kept, held_out) = split(&blocks, 0.3, seed).unwrap();
        prop_assert!(groups(&kept).is_disjoint(&groups(&held_out)));
    }
}

#[test]
fn seeds_reach_every_image_equally() {
    let episodes = Episodes::new(&classes_of(&[4, 4, 4]), 2, 1, 1).unwrap();
    let mut uses = [0; 12];
    (0..6000).flat_map(|n| episodes.draw(mix_seed(7, n)).support.concat()).for_each(|index| uses[index] += 1);
    assert!(uses.iter().all(|count| (880..1120).contains(count)), "{uses:?}");
}

#[test]
fn impossible_requests_name_the_class_and_the_numbers() {
    let data = classes_of(&[10, 3]);
    assert_eq!(
        Episodes::new(&data, 2, 5, 5).unwrap_err().to_string(),
        "class `c1` has 3 images, but an episode of 5 support and 5 query images needs 10"
    );
    assert!(matches!(Episodes::new(&data, 3, 1, 1), Err(Error::Setting { name: "ways", .. })));
    assert!(matches!(Pairs::new(&classes_of(&[4]), 1), Err(Error::TooFewClasses { .. })));
    let one_clip = classes_of(&[2, 2]).with_groups(vec![0, 1, 2, 2]).unwrap();
    assert!(matches!(split(&one_clip, 0.5, 0), Err(Error::CannotSplit { class, images: 2 }) if class == "c1"));
}

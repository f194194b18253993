//! A data set as the network sees it.

use std::hash::{DefaultHasher, Hash, Hasher};

use fewshot_core::augment::{Intake, Pixels};
use fewshot_core::internal::for_each_batch;
use fewshot_core::{Dataset, Image, Progress, Transform};
use rayon::prelude::*;

use crate::Result;

/// Beyond this many bytes, images are read again each time they are drawn.
const KEPT_BYTES: usize = 1 << 30;

/// Another set's images after the intake. All have been read once, so a bad file shows before training starts.
pub(super) struct Admitted<'a> {
    data: &'a dyn Dataset,
    intake: &'a Intake,
    kept: Vec<Image>,
    /// Changes with any image or label.
    pub fingerprint: u64,
}

impl<'a> Admitted<'a> {
    pub fn new(data: &'a dyn Dataset, intake: &'a Intake, progress: &Progress) -> Result<Self> {
        let (mut hasher, mut bytes, mut kept) = (DefaultHasher::new(), 0, Vec::new());
        for_each_batch(data, intake.least_side(), "reading", progress, |indices, images| {
            let admitted = images.par_iter().map(|image| intake.apply(image, 0)).collect::<Result<Vec<_>, _>>()?;
            for (&index, image) in indices.iter().zip(admitted) {
                (data.label(index), &image).hash(&mut hasher);
                // An intake gives bytes or floats.
                let sample_size = if matches!(image.pixels(), Pixels::U8(_)) { 1 } else { 4 };
                bytes += image.width() * image.height() * image.channels() * sample_size;
                kept.extend((bytes <= KEPT_BYTES).then_some(image));
            }
            Ok(())
        })?;
        Ok(Self { data, intake, kept, fingerprint: hasher.finish() })
    }

    pub fn transformed(&self, index: usize, transform: &dyn Transform, seed: u64) -> Result<Image> {
        Ok(transform.apply(&self.image(index)?, seed)?)
    }

    /// Changes with any image or label, and with what an augmentation does to some.
    pub fn fingerprint_with(&self, augmentation: &dyn Transform) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        self.fingerprint.hash(&mut hasher);
        for seed in 0..32 {
            self.transformed(seed * self.len() / 32, augmentation, seed as u64)?.hash(&mut hasher);
        }
        Ok(hasher.finish())
    }
}

impl Dataset for Admitted<'_> {
    fn len(&self) -> usize {
        self.data.len()
    }

    fn image(&self, index: usize) -> fewshot_core::Result<Image> {
        if let Some(image) = self.kept.get(index) {
            return Ok(image.clone());
        }
        Ok(self.intake.apply(&self.data.reduced_image(index, self.intake.least_side())?, 0)?)
    }

    fn id(&self, index: usize) -> String {
        self.data.id(index)
    }

    fn classes(&self) -> &[String] {
        self.data.classes()
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.data.label(index)
    }
}

//! A data set as the network sees it.

use std::hash::{DefaultHasher, Hash, Hasher};

use fewshot_core::augment::{Intake, Pixels};
use fewshot_core::{Dataset, Image, ModelError, Progress, Transform};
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
        let mut this = Self { data, intake, kept: Vec::new(), fingerprint: 0 };
        let (mut hasher, mut bytes) = (DefaultHasher::new(), 0);
        for start in (0..data.len()).step_by(16) {
            let indices = start..data.len().min(start + 16);
            let images: Vec<_> = indices.clone().into_par_iter().map(|index| this.image(index)).collect();
            for (index, image) in indices.clone().zip(images) {
                let image = image?;
                (data.label(index), &image).hash(&mut hasher);
                // An intake gives bytes or floats.
                let sample_size = if matches!(image.pixels(), Pixels::U8(_)) { 1 } else { 4 };
                bytes += image.width() * image.height() * image.channels() * sample_size;
                if bytes <= KEPT_BYTES {
                    this.kept.push(image);
                }
            }
            progress.report("reading", indices.end, data.len())?;
        }
        Ok(Self { fingerprint: hasher.finish(), ..this })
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
        let admitted = self.intake.apply(&self.data.reduced_image(index, self.intake.least_side())?, 0);
        Ok(admitted.map_err(|cause| ModelError::Image { id: self.id(index), cause: Box::new(cause.into()) })?)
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

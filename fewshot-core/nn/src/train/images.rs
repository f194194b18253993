//! A data set as the network sees it.

use std::hash::{DefaultHasher, Hash, Hasher};

use fewshot_core::augment::{Intake, Pixels};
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
        let mut this = Self { data, intake, kept: Vec::new(), fingerprint: 0 };
        let (mut hasher, mut bytes) = (DefaultHasher::new(), 0);
        for start in (0..data.len()).step_by(16) {
            let indices = start..data.len().min(start + 16);
            let images: Vec<_> = indices.clone().into_par_iter().map(|index| this.image(index)).collect();
            for (index, image) in indices.clone().zip(images) {
                let image = image?;
                data.label(index).hash(&mut hasher);
                bytes += hash_pixels(image.pixels(), &mut hasher);
                if bytes <= KEPT_BYTES {
                    this.kept.push(image);
                }
            }
            progress.report("reading", indices.end, data.len())?;
        }
        Ok(Self { fingerprint: hasher.finish(), ..this })
    }

    pub fn transformed(&self, index: usize, transform: &dyn Transform, seed: u64) -> Result<Image> {
        Ok(match self.kept.get(index) {
            Some(image) => transform.apply(image, seed)?,
            None => transform.apply(&self.image(index)?, seed)?,
        })
    }
}

/// Gives the samples' size in bytes.
fn hash_pixels(pixels: &Pixels, hasher: &mut DefaultHasher) -> usize {
    let bytes: &[u8] = match pixels {
        Pixels::U8(samples) => samples,
        Pixels::U16(samples) => bytemuck::cast_slice(samples),
        Pixels::F32(samples) => bytemuck::cast_slice(samples),
    };
    hasher.write(bytes);
    bytes.len()
}

impl Dataset for Admitted<'_> {
    fn len(&self) -> usize {
        self.data.len()
    }

    fn image(&self, index: usize) -> fewshot_core::Result<Image> {
        match self.kept.get(index) {
            Some(image) => Ok(image.clone()),
            None => self.intake.apply(&self.data.image(index)?, 0).map_err(|error| fewshot_core::Error::Setting {
                name: "image",
                reason: format!("{}: {error}", self.data.id(index)),
            }),
        }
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

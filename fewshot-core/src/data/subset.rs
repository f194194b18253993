use std::collections::HashMap;

use crate::error::item;
use crate::{Dataset, Error, Image, Moment, Result};

/// Some images of another data set, with all of its class names.
#[derive(Clone, Debug)]
pub struct Subset<'a> {
    dataset: &'a dyn Dataset,
    indices: Vec<usize>,
    /// Groups that stand in for the data set's own.
    blocks: Option<Vec<usize>>,
}

impl<'a> Subset<'a> {
    /// The images at these indices, in this order. Fails if an index is past the last image.
    pub fn new(dataset: &'a dyn Dataset, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let indices: Vec<usize> = indices.into_iter().collect();
        if let Some(&index) = indices.iter().find(|&&index| index >= dataset.len()) {
            return Err(Error::Index { what: "image", index, count: dataset.len() });
        }
        Ok(Self { dataset, indices, blocks: None })
    }

    /// All the images, grouped into blocks of `frames` consecutive ones from the same class and clip.
    ///
    /// Use it on long recordings, so that splits and cross-validation hold out whole stretches of time. Fails if
    /// `frames` is 0.
    pub fn time_blocks(dataset: &'a dyn Dataset, frames: usize) -> Result<Self> {
        if frames == 0 {
            return Err(Error::Setting { name: "block of time", reason: "it needs at least 1 frame".into() });
        }
        let mut open_blocks = HashMap::new();
        let blocks = (0..dataset.len()).map(|index| {
            let (first, size) = open_blocks.entry((dataset.label(index), dataset.group(index))).or_insert((index, 0));
            if *size == frames {
                (*first, *size) = (index, 0);
            }
            *size += 1;
            *first
        });
        Ok(Self { dataset, indices: (0..dataset.len()).collect(), blocks: Some(blocks.collect()) })
    }

    /// Each image's index in the other data set.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }
}

impl Dataset for Subset<'_> {
    fn len(&self) -> usize {
        self.indices.len()
    }

    fn image(&self, index: usize) -> Result<Image> {
        self.dataset.image(*item("image", &self.indices, index)?)
    }

    fn reduced_image(&self, index: usize, least_side: usize) -> Result<Image> {
        self.dataset.reduced_image(*item("image", &self.indices, index)?, least_side)
    }

    fn reduced_images(&self, indices: &[usize], least_side: usize) -> Vec<Result<Image>> {
        match indices.iter().map(|&index| self.indices.get(index).copied()).collect::<Option<Vec<_>>>() {
            Some(own) => self.dataset.reduced_images(&own, least_side),
            None => indices.iter().map(|&index| self.reduced_image(index, least_side)).collect(),
        }
    }

    fn id(&self, index: usize) -> String {
        self.indices.get(index).map(|&index| self.dataset.id(index)).unwrap_or_default()
    }

    fn short_id(&self, index: usize) -> String {
        self.indices.get(index).map(|&index| self.dataset.short_id(index)).unwrap_or_default()
    }

    fn classes(&self) -> &[String] {
        self.dataset.classes()
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.dataset.label(*self.indices.get(index)?)
    }

    fn value(&self, index: usize) -> Option<f64> {
        self.dataset.value(*self.indices.get(index)?)
    }

    fn quantity(&self) -> Option<&str> {
        self.dataset.quantity()
    }

    fn moment(&self, index: usize) -> Option<Moment> {
        self.dataset.moment(*self.indices.get(index)?)
    }

    fn group(&self, index: usize) -> Option<usize> {
        self.blocks
            .as_ref()
            .map_or_else(|| self.dataset.group(*self.indices.get(index)?), |blocks| blocks.get(index).copied())
    }
}

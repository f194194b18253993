use std::collections::HashMap;

use crate::{Dataset, Error, Image, Result};

/// Some images of another data set, with all of its class names.
#[derive(Clone)]
pub struct Subset<'a> {
    dataset: &'a dyn Dataset,
    indices: Vec<usize>,
    /// Groups that stand in for the data set's own.
    blocks: Option<Vec<usize>>,
}

impl<'a> Subset<'a> {
    /// The images at these indices, in this order.
    pub fn new(dataset: &'a dyn Dataset, indices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let indices: Vec<usize> = indices.into_iter().collect();
        if let Some(index) = indices.iter().find(|&&index| index >= dataset.len()) {
            let reason = format!("{index} is past the end of a set of {} images", dataset.len());
            return Err(Error::Setting { name: "index", reason });
        }
        Ok(Self { dataset, indices, blocks: None })
    }

    /// All the images, grouped into blocks of `frames` consecutive ones from the same class and clip.
    ///
    /// Use it on long recordings, so that splits and cross-validation hold out whole stretches of time.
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
        self.dataset.image(self.indices[index])
    }

    fn reduced_image(&self, index: usize, least_side: usize) -> Result<Image> {
        self.dataset.reduced_image(self.indices[index], least_side)
    }

    fn id(&self, index: usize) -> String {
        self.dataset.id(self.indices[index])
    }

    fn short_id(&self, index: usize) -> String {
        self.dataset.short_id(self.indices[index])
    }

    fn classes(&self) -> &[String] {
        self.dataset.classes()
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.dataset.label(self.indices[index])
    }

    fn group(&self, index: usize) -> Option<usize> {
        self.blocks.as_ref().map_or_else(|| self.dataset.group(self.indices[index]), |blocks| Some(blocks[index]))
    }
}

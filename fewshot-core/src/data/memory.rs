use super::one_each;
use crate::error::item;
use crate::{Dataset, Image, Result};

/// Images held in memory.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    images: Vec<Image>,
    classes: Vec<String>,
    labels: Vec<usize>,
    values: Vec<f64>,
    groups: Vec<usize>,
}

impl Memory {
    /// Images with the names of their classes. The images keep their order, and the classes are sorted.
    pub fn new(examples: impl IntoIterator<Item = (Image, impl Into<String>)>) -> Self {
        let (images, names): (_, Vec<String>) = examples.into_iter().map(|(image, name)| (image, name.into())).unzip();
        let (classes, labels) = super::names::sort_classes(&names);
        Self { images, classes, labels, ..Self::default() }
    }

    /// Images with the [values](Dataset::value) of a quantity.
    pub fn measured(examples: impl IntoIterator<Item = (Image, f64)>) -> Self {
        let (images, values) = examples.into_iter().unzip();
        Self { images, values, ..Self::default() }
    }

    /// Images without labels.
    pub fn unlabelled(images: impl IntoIterator<Item = Image>) -> Self {
        Self { images: images.into_iter().collect(), ..Self::default() }
    }

    /// Gives each image its [`Dataset::group`]. Fails if there is not one group for each image.
    pub fn with_groups(self, groups: Vec<usize>) -> Result<Self> {
        one_each("groups", groups.len(), self.len())?;
        Ok(Self { groups, ..self })
    }
}

impl Dataset for Memory {
    fn len(&self) -> usize {
        self.images.len()
    }

    fn image(&self, index: usize) -> Result<Image> {
        item("image", &self.images, index).cloned()
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.labels.get(index).copied()
    }

    fn value(&self, index: usize) -> Option<f64> {
        self.values.get(index).copied()
    }

    fn group(&self, index: usize) -> Option<usize> {
        self.groups.get(index).copied()
    }
}

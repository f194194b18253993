use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis};

use crate::model::check;
use crate::{Error, Result, stats};

/// Labelled features for a [`Head`](super::Head) to fit: at least two classes, each with at least one image.
///
/// Each image has the same number of views. The first is the image itself, and the rest are augmented copies.
#[derive(Clone, Debug, PartialEq)]
pub struct Support {
    classes: Vec<String>,
    labels: Vec<usize>,
    /// Views × images × dimensions, in standard layout.
    features: Array3<f32>,
}

impl Support {
    /// One row of features and one position in `classes` for each image. Fails if there are under two classes, a class
    /// is empty, or the features are not finite or not one row a label.
    pub fn new(classes: Vec<String>, features: Array2<f32>, labels: Vec<usize>) -> Result<Self> {
        Self::with_views(classes, features.insert_axis(Axis(0)), labels)
    }

    /// As [`new`](Self::new), with features of shape views × images × dimensions. Fails if they have another shape, or
    /// as `new` does.
    pub fn with_views(classes: Vec<String>, features: Array3<f32>, labels: Vec<usize>) -> Result<Self> {
        check_classes(&classes, &labels)?;
        let (views, _, dimensions) = features.dim();
        check("the support features", features.view(), &[views.max(1), labels.len(), dimensions.max(1)])?;
        let features = if features.is_standard_layout() { features } else { features.as_standard_layout().to_owned() };
        Ok(Self { classes, labels, features })
    }

    /// The class names that labels index.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The class of each image.
    pub fn labels(&self) -> &[usize] {
        &self.labels
    }

    /// The number of images in each class.
    pub fn counts(&self) -> Vec<usize> {
        stats::counts(&self.labels, self.classes.len())
    }

    /// The length of a feature vector.
    pub fn dimensions(&self) -> usize {
        self.features.dim().2
    }

    /// The number of views of each image.
    pub fn views(&self) -> usize {
        self.features.dim().0
    }

    /// One row an image, without the augmented copies.
    pub fn features(&self) -> ArrayView2<'_, f32> {
        self.features.index_axis(Axis(0), 0)
    }

    /// One row for each view of each image: every image's first view, then every image's second, and so on.
    pub fn rows(&self) -> ArrayView2<'_, f32> {
        let shape = (self.views() * self.labels.len(), self.dimensions());
        self.features.view().into_shape_with_order(shape).expect("standard layout")
    }

    /// The class of each of [`rows`](Self::rows).
    pub fn row_labels(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.views()).flat_map(|_| self.labels.iter().copied())
    }

    pub(crate) fn all(&self) -> ArrayView3<'_, f32> {
        self.features.view()
    }

    /// The features of these images, as views × images × dimensions.
    pub(crate) fn features_of(&self, images: &[usize]) -> Result<Array3<f32>> {
        match images.iter().find(|&&image| image >= self.labels.len()) {
            Some(&index) => Err(Error::Index { what: "image", index, count: self.labels.len() }),
            None => Ok(select(self.all(), images)),
        }
    }

    /// The support set of these images alone. Every class must keep one.
    pub(crate) fn select(&self, images: &[usize]) -> Result<Self> {
        let features = self.features_of(images)?;
        Self::with_views(self.classes.clone(), features, images.iter().map(|&image| self.labels[image]).collect())
    }
}

/// Copies images row by row, which is quicker than `select` along a middle axis and keeps the standard layout.
pub(crate) fn select(features: ArrayView3<f32>, images: &[usize]) -> Array3<f32> {
    let mut selected = Array3::zeros((features.dim().0, images.len(), features.dim().2));
    for (mut slot, &image) in selected.axis_iter_mut(Axis(1)).zip(images) {
        slot.assign(&features.index_axis(Axis(1), image));
    }
    selected
}

/// Checks that there is something to tell apart, and something to learn each class from.
pub(crate) fn check_classes(classes: &[String], labels: &[usize]) -> Result<()> {
    if classes.len() < 2 {
        return Err(Error::TooFewClasses { found: classes.to_vec() });
    }
    if let Some(&index) = labels.iter().find(|&&label| label >= classes.len()) {
        return Err(Error::Index { what: "class", index, count: classes.len() });
    }
    match stats::counts(labels, classes.len()).iter().position(|&count| count == 0) {
        Some(empty) => {
            Err(Error::ClassTooSmall { class: classes[empty].clone(), found: 0, needed: 1, purpose: "learning".into() })
        }
        None => Ok(()),
    }
}

use std::collections::BTreeMap;

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis};

use super::error::check;
use super::held_out::thin;
use crate::{Embedder, Error, Image, Result};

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
    /// One row of features and one position in `classes` for each image.
    pub fn new(classes: Vec<String>, features: Array2<f32>, labels: Vec<usize>) -> Result<Self> {
        Self::with_views(classes, features.insert_axis(Axis(0)), labels)
    }

    /// As [`new`](Self::new), with features of shape views × images × dimensions.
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
        count(&self.labels, self.classes.len())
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

    pub(super) fn all(&self) -> ArrayView3<'_, f32> {
        self.features.view()
    }

    /// The support set of these images alone. Every class must keep one.
    ///
    /// # Panics
    ///
    /// If a position is past the last image.
    pub fn select(&self, images: &[usize]) -> Result<Self> {
        let labels = images.iter().map(|&image| self.labels[image]).collect();
        Self::with_views(self.classes.clone(), select(self.all(), images), labels)
    }
}

/// The positions of up to `per_class` labels of each class, evenly spaced within it, class by class.
pub fn spread_over_classes(labels: impl IntoIterator<Item = usize>, per_class: usize) -> Vec<usize> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    labels.into_iter().enumerate().for_each(|(position, label)| members.entry(label).or_default().push(position));
    members.values().flat_map(|positions| thin(positions, per_class)).collect()
}

/// Copies images row by row, which is quicker than `select` along a middle axis and keeps the standard layout.
pub(super) fn select(features: ArrayView3<f32>, images: &[usize]) -> Array3<f32> {
    let mut selected = Array3::zeros((features.dim().0, images.len(), features.dim().2));
    for (mut slot, &image) in selected.axis_iter_mut(Axis(1)).zip(images) {
        slot.assign(&features.index_axis(Axis(1), image));
    }
    selected
}

pub(super) fn count(labels: &[usize], classes: usize) -> Vec<usize> {
    let mut counts = vec![0; classes];
    labels.iter().for_each(|&label| counts[label] += 1);
    counts
}

/// Checks that there is something to tell apart, and something to learn each class from.
pub(super) fn check_classes(classes: &[String], labels: &[usize]) -> Result<()> {
    if classes.len() < 2 {
        return Err(Error::TooFewClasses { found: classes.to_vec() });
    }
    if let Some(label) = labels.iter().find(|&&label| label >= classes.len()) {
        let reason = format!("{label} is not the position of one of {} classes", classes.len());
        return Err(Error::Setting { name: "label", reason });
    }
    match count(labels, classes.len()).iter().position(|&count| count == 0) {
        Some(empty) => {
            Err(Error::ClassTooSmall { class: classes[empty].clone(), found: 0, needed: 1, purpose: "learning".into() })
        }
        None => Ok(()),
    }
}

pub(super) fn embed_checked(embedder: &dyn Embedder, images: &[Image], width: Option<usize>) -> Result<Array2<f32>> {
    let features = embedder.embed(images)?;
    check("the embedder's features", features.view(), &[images.len(), width.unwrap_or(features.ncols().max(1))])?;
    Ok(features)
}

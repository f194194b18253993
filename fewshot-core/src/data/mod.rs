//! Data sets, and passes over them in bounded memory.

mod folder;
mod listing;
mod memory;
mod names;
mod subset;

pub use folder::Folder;
pub use listing::list_folder;
pub(crate) use listing::{natural_key, sort_paths, walk};
pub use memory::Memory;
pub(crate) use names::{class_name, match_classes};
pub use names::{find_class, labels_among};
use ndarray::Array2;
use rayon::prelude::*;
pub use subset::Subset;

use crate::augment::{Pixels, Resize};
use crate::{Classifier, Dataset, Embedder, Error, Image, Prediction, Progress, Result, Transform};

/// How many decoded images a pass over a data set holds at once.
pub(crate) const BATCH: usize = 32;

/// Every image's position in [`Dataset::classes`], or an error that names the first image without one.
pub fn labels(dataset: &dyn Dataset) -> Result<Vec<usize>> {
    let label = |index| dataset.label(index).filter(|&label| label < dataset.classes().len());
    (0..dataset.len()).map(|index| label(index).ok_or_else(|| Error::Unlabelled { id: dataset.id(index) })).collect()
}

/// The images at these indices, read in parallel. An error is that of the first bad image.
pub fn read_images(dataset: &dyn Dataset, indices: &[usize]) -> Result<Vec<Image>> {
    read_reduced(dataset, indices, usize::MAX)
}

/// As [`read_images`], by [`Dataset::reduced_image`].
pub fn read_reduced(dataset: &dyn Dataset, indices: &[usize], least_side: usize) -> Result<Vec<Image>> {
    let images: Vec<_> = indices.par_iter().map(|&index| dataset.reduced_image(index, least_side)).collect();
    images.into_iter().collect()
}

/// One row of features for each image of a data set.
pub fn embed_all(embedder: &dyn Embedder, dataset: &dyn Dataset, progress: &Progress) -> Result<Array2<f32>> {
    let mut all: Option<Array2<f32>> = None;
    for_each_batch(dataset, usize::MAX, "embedding", progress, |indices, images| {
        let features = embedder.embed(images)?;
        let all = all.get_or_insert_with(|| Array2::zeros((dataset.len(), features.ncols())));
        one_each("rows of features", features.nrows(), images.len())?;
        if features.ncols() != all.ncols() {
            let (id, found, expected) = (dataset.id(indices[0]), features.ncols(), all.ncols());
            let reason = format!("it gave {found} features for {id}, but {expected} for earlier images");
            return Err(Error::Setting { name: "embedder", reason });
        }
        all.slice_mut(ndarray::s![indices[0]..indices[0] + images.len(), ..]).assign(&features);
        Ok(())
    })?;
    Ok(all.unwrap_or_default())
}

/// One prediction for each image of a data set.
pub fn classify_all(
    classifier: &dyn Classifier,
    dataset: &dyn Dataset,
    progress: &Progress,
) -> Result<Vec<Prediction>> {
    let mut all = Vec::with_capacity(dataset.len());
    for_each_batch(dataset, classifier.least_side(), "classifying", progress, |_, images| {
        let predictions = classifier.classify(images)?;
        one_each("predictions", predictions.len(), images.len())?;
        all.extend(predictions);
        Ok(())
    })?;
    Ok(all)
}

/// The prediction for each image of a data set, or an error that names the image; the rest go on.
///
/// The work is done a batch at a time, as the iterator is read.
pub fn classify_each<'a>(
    classifier: &'a dyn Classifier,
    dataset: &'a dyn Dataset,
) -> impl Iterator<Item = Result<Prediction>> + 'a {
    (0..dataset.len()).step_by(BATCH).flat_map(move |start| {
        let indices = start..dataset.len().min(start + BATCH);
        let read: Vec<_> = indices
            .clone()
            .into_par_iter()
            .map(|index| dataset.reduced_image(index, classifier.least_side()))
            .collect();
        let mut images = Vec::new();
        let read: Vec<Result<()>> = read.into_iter().map(|image| image.map(|image| images.push(image))).collect();
        let mut answers = match classifier.classify(&images) {
            Ok(predictions) if predictions.len() == images.len() => predictions.into_iter().map(Ok).collect(),
            _ => images.iter().map(|image| classify_one(classifier, image)).collect::<Vec<_>>(),
        }
        .into_iter();
        indices.zip(read).map(move |(index, read)| {
            read?;
            answers.next().expect("one for each image read").map_err(|error| error.about(dataset.id(index)))
        })
    })
}

pub(crate) fn classify_one(classifier: &dyn Classifier, image: &Image) -> Result<Prediction> {
    let mut predictions = classifier.classify(std::slice::from_ref(image))?;
    one_each("predictions", predictions.len(), 1)?;
    Ok(predictions.remove(0))
}

/// Hands `work` each batch of a data set in order, with its indices.
pub(crate) fn for_each_batch(
    dataset: &dyn Dataset,
    least_side: usize,
    stage: &str,
    progress: &Progress,
    mut work: impl FnMut(&[usize], &[Image]) -> Result<()>,
) -> Result<()> {
    let total = dataset.len();
    for start in (0..total).step_by(BATCH) {
        progress.report(stage, start, total)?;
        let indices: Vec<usize> = (start..total.min(start + BATCH)).collect();
        let images = read_reduced(dataset, &indices, least_side)?;
        match work(&indices, &images) {
            // The error says what is wrong with an image, such as its bit depth, but not with which.
            Err(error @ Error::Image(_)) => {
                let culprit = (0..images.len()).find(|&n| work(&indices[n..=n], &images[n..=n]).is_err());
                return Err(error.about(dataset.id(start + culprit.unwrap_or(0))));
            }
            outcome => outcome?,
        }
    }
    progress.report(stage, total, total)
}

/// An image in 8 bits, shrunk if need be so that no side is over `side`.
pub(crate) fn thumbnail(image: &Image, side: usize) -> Result<Image> {
    let longest = image.width().max(image.height()).max(side);
    let [width, height] = [image.width(), image.height()].map(|length| (length * side).div_ceil(longest));
    let samples = Resize::new(width, height).apply(image, 0)?.unit_samples();
    let bytes = samples.into_iter().map(|sample| (sample * 255.0).round() as u8).collect();
    Ok(Image::new(width, height, image.channels(), Pixels::U8(bytes))?)
}

/// Checks that an implementation of one of our traits answered for every image.
pub(crate) fn one_each(what: &'static str, found: usize, images: usize) -> Result<()> {
    if found == images { Ok(()) } else { Err(Error::Count { what, found, images }) }
}

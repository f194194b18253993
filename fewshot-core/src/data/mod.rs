//! Data sets, and passes over them in bounded memory.

mod folder;
mod listing;
mod memory;
mod names;
mod subset;
mod transformed;

pub use folder::Folder;
pub use listing::list_folder;
pub(crate) use listing::{natural_key, sort_paths, walk};
pub use memory::Memory;
pub(crate) use names::{class_name, escaped, match_classes, sort_classes};
pub use names::{find_class, labels_among};
use ndarray::Array2;
pub use subset::Subset;
pub use transformed::Transformed;

use crate::augment::{self, Intake, Pixels, Resize};
use crate::model::check;
use crate::{Classifier, Dataset, Embedder, Error, Image, Prediction, Progress, Result, Transform};

/// How many decoded images a pass over a data set holds at once.
pub(crate) const BATCH: usize = 32;
/// Large images come in smaller batches, of about this size.
pub(crate) const BATCH_BYTES: usize = 96 << 20;

/// Every image's position in [`Dataset::classes`], or an error that names the first image without one.
pub fn labels(dataset: &dyn Dataset) -> Result<Vec<usize>> {
    let label = |index| dataset.label(index).filter(|&label| label < dataset.classes().len());
    (0..dataset.len()).map(|index| label(index).ok_or_else(|| Error::Unlabelled { id: dataset.id(index) })).collect()
}

/// Every image's [value](Dataset::value), or an error that names the first image without a finite one.
pub fn values(dataset: &dyn Dataset) -> Result<Vec<f64>> {
    let value = |index| dataset.value(index).filter(|value| value.is_finite());
    (0..dataset.len()).map(|index| value(index).ok_or_else(|| Error::NoValue { id: dataset.id(index) })).collect()
}

/// The images at these indices, read in parallel. An error is that of the first bad image.
pub fn read_images(dataset: &dyn Dataset, indices: impl IntoIterator<Item = usize>) -> Result<Vec<Image>> {
    batches(&Subset::new(dataset, indices)?, usize::MAX).flat_map(|(_, images)| images).collect()
}

/// The one pass over a data set: the indices and images of each batch, which is read in parallel when it is reached.
fn batches(dataset: &dyn Dataset, least_side: usize) -> impl Iterator<Item = (Vec<usize>, Vec<Result<Image>>)> {
    let fitting = |images: &[Result<Image>]| {
        let largest = images.iter().flatten().map(Image::bytes).max().unwrap_or_default();
        (BATCH_BYTES / largest.max(1)).clamp(2, BATCH)
    };
    let (mut start, mut size) = (0, None);
    std::iter::from_fn(move || {
        (start < dataset.len()).then(|| {
            // The first image shows how large they are.
            let mut images = if size.is_none() { dataset.reduced_images(&[0], least_side) } else { Vec::new() };
            let indices = Vec::from_iter(start..dataset.len().min(start + size.unwrap_or_else(|| fitting(&images))));
            images.extend(dataset.reduced_images(&indices[images.len()..], least_side));
            (start, size) = (start + indices.len(), Some(fitting(&images)));
            (indices, images)
        })
    })
}

/// Fits an intake's intensity window on every image of a set, holding only a few in memory.
///
/// Fails on an image that cannot be read, or whose bit depth or size does not suit the others, and names it.
pub fn fit_intake(intake: &Intake, data: &dyn Dataset) -> Result<Intake> {
    // The intake takes frames in order, so an error of its own is about the last one taken.
    let mut taken = 0;
    let frames = batches(data, intake.least_side()).flat_map(|(_, images)| images).inspect(|_| taken += 1);
    intake.fit(frames).map_err(|cause| match cause {
        Error::Image(augment::Error::Depth { .. } | augment::Error::Setting { name: "frame size", .. }) => {
            cause.about(data.id(taken - 1))
        }
        _ => cause,
    })
}

/// One row of features for each image of a data set. Fails if an image cannot be read, the embedder fails, or
/// `progress` cancels.
pub fn embed_all(embedder: &dyn Embedder, dataset: &dyn Dataset, progress: &Progress) -> Result<Array2<f32>> {
    let mut all: Option<Array2<f32>> = None;
    for_each_batch(dataset, usize::MAX, "embedding", progress, |indices, images| {
        let features = embedder.embed(images)?;
        let all = all.get_or_insert_with(|| Array2::zeros((dataset.len(), features.ncols())));
        one_each("rows of features", features.nrows(), images.len())?;
        check("the embedder's features", features.view(), &[images.len(), all.ncols()])?;
        all.slice_mut(ndarray::s![indices[0]..indices[0] + images.len(), ..]).assign(&features);
        Ok(())
    })?;
    Ok(all.unwrap_or_default())
}

/// One prediction for each image of a data set. Fails if an image cannot be read, the classifier fails, or `progress`
/// cancels.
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
    answer_each(dataset, classifier.least_side(), |images| classifier.classify(images))
}

/// As [`classify_each`], for whatever `answer` makes of a batch of images that are reduced to `least_side`.
pub fn answer_each<'a, A: 'a>(
    dataset: &'a dyn Dataset,
    least_side: usize,
    answer: impl Fn(&[Image]) -> Result<Vec<A>> + 'a,
) -> impl Iterator<Item = Result<A>> + 'a {
    batches(dataset, least_side).flat_map(move |(indices, read)| {
        let answers = indices.into_iter().zip(answer_batch(read, &answer));
        answers.map(move |(index, answer)| answer?.map_err(|error| error.about(dataset.id(index))))
    })
}

/// For each image, whether it was read and then its answer. One that fails does not cost the others theirs.
pub(crate) fn answer_batch<A>(
    read: Vec<Result<Image>>,
    answer: impl Fn(&[Image]) -> Result<Vec<A>>,
) -> Vec<Result<Result<A>>> {
    let mut images = Vec::new();
    let read: Vec<Result<()>> = read.into_iter().map(|image| image.map(|image| images.push(image))).collect();
    let mut answers = match answer(&images) {
        Ok(answers) if answers.len() == images.len() => answers.into_iter().map(Ok).collect(),
        _ => images.iter().map(|image| answer_one(&answer, image)).collect::<Vec<_>>(),
    }
    .into_iter();
    read.into_iter().map(|read| read.map(|()| answers.next().expect("one for each image read"))).collect()
}

pub(crate) fn answer_one<A>(answer: impl Fn(&[Image]) -> Result<Vec<A>>, image: &Image) -> Result<A> {
    let mut answers = answer(std::slice::from_ref(image))?;
    one_each("predictions", answers.len(), 1)?;
    Ok(answers.remove(0))
}

/// Hands `work` each batch of a data set in order, with its indices. Fails if an image cannot be read, `work` fails, or
/// `progress` cancels.
pub fn for_each_batch(
    dataset: &dyn Dataset,
    least_side: usize,
    stage: &str,
    progress: &Progress,
    mut work: impl FnMut(&[usize], &[Image]) -> Result<()>,
) -> Result<()> {
    let total = dataset.len();
    progress.report(stage, 0, total)?;
    for (indices, images) in batches(dataset, least_side) {
        let images = images.into_iter().collect::<Result<Vec<_>>>()?;
        match work(&indices, &images) {
            // The error says what is wrong with an image, such as its bit depth, but not with which.
            Err(error @ Error::Image(_)) => {
                let culprit = (0..images.len()).find(|&n| work(&indices[n..=n], &images[n..=n]).is_err());
                return Err(error.about(dataset.id(indices[culprit.unwrap_or(0)])));
            }
            outcome => outcome?,
        }
        progress.report(stage, indices[0] + indices.len(), total)?;
    }
    Ok(())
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

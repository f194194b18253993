use ndarray::{Array2, Array3, Axis};
use rayon::prelude::*;
use serde::Serialize;

use crate::stats::argmax;
use crate::{Error, FaultMap, Image, Part, Result, SceneChange, augment};

/// Images by index, read on demand.
pub trait Dataset: Send + Sync {
    /// The number of images.
    fn len(&self) -> usize;

    /// Whether there are no images.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The image at an index, or an error if it cannot be read or the index is not below [`len`](Self::len).
    fn image(&self, index: usize) -> Result<Image>;

    /// The same image, perhaps smaller if that is quicker to read: see [`Image::open_reduced`].
    fn reduced_image(&self, index: usize, _least_side: usize) -> Result<Image> {
        self.image(index)
    }

    /// The [reduced image](Self::reduced_image) at each of these indices. They are read in parallel, unless the set has a
    /// quicker way.
    fn reduced_images(&self, indices: &[usize], least_side: usize) -> Vec<Result<Image>> {
        indices.par_iter().map(|&index| self.reduced_image(index, least_side)).collect()
    }

    /// What errors and reports call the image, such as its path.
    fn id(&self, index: usize) -> String {
        format!("image {index}")
    }

    /// What a model that learns from the image calls it: the id, less whatever says where the set happens to lie.
    fn short_id(&self, index: usize) -> String {
        self.id(index)
    }

    /// The class names that labels index; none for an unlabelled set.
    fn classes(&self) -> &[String] {
        &[]
    }

    /// The image's position in [`classes`](Self::classes), if it is known.
    fn label(&self, _index: usize) -> Option<usize> {
        None
    }

    /// The measured quantity that the image shows, if it is known.
    fn value(&self, _index: usize) -> Option<f64> {
        None
    }

    /// The name of that quantity.
    fn quantity(&self) -> Option<&str> {
        None
    }

    /// The clip or block of time that the image comes from. A group is always held out as a whole.
    fn group(&self, _index: usize) -> Option<usize> {
        None
    }

    /// Where the image lies in a recording, if it is a frame of one.
    fn moment(&self, _index: usize) -> Option<Moment> {
        None
    }
}

/// A frame's place in a recording.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Moment {
    /// The recording's name, such as its path.
    #[serde(rename = "path")]
    pub recording: String,
    /// The frame's number, from 0.
    pub frame: u64,
    /// Its time.
    pub seconds: f64,
}

/// Turns images into feature vectors.
pub trait Embedder: Send + Sync {
    /// One row an image, for images of any size and channel count. A row does not depend on the other images.
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>>;

    /// The features of each patch of one image, as rows × columns × features, for a [`Detector`](crate::Detector). The
    /// patches cover the image evenly. By default the whole image is one patch.
    fn patches(&self, image: &Image) -> Result<Array3<f32>> {
        Ok(self.embed(std::slice::from_ref(image))?.insert_axis(Axis(0)))
    }

    /// The saved form, which a loader in the [`Registry`](crate::Registry) restores.
    fn to_part(&self) -> Result<Part> {
        Err(augment::PartError::NotSaveable(std::any::type_name::<Self>()).into())
    }
}

/// A classifier's answer for one image.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The name of the most probable class.
    pub class: String,
    /// That class's position in [`Classifier::classes`].
    pub label: usize,
    /// That class's probability.
    pub confidence: f32,
    /// The probability of each of [`Classifier::classes`].
    pub probabilities: Vec<f32>,
    /// How unlike the training images this one is, where the classifier can tell; higher is stranger.
    pub novelty: Option<f32>,
    /// Whether the image is too strange for `class` to be trusted.
    pub unknown: bool,
}

impl Prediction {
    /// The answer that one probability a class amounts to, with no novelty. The first class wins a tie. Fails if there
    /// is not one number from 0 to 1 for each class.
    pub fn new(classes: &[String], probabilities: Vec<f32>) -> Result<Self> {
        let is_valid = probabilities.len() == classes.len() && probabilities.iter().all(|p| (0.0..=1.0).contains(p));
        if classes.is_empty() || !is_valid {
            return Err(Error::Probabilities { found: probabilities, classes: classes.len() });
        }
        let label = argmax(&probabilities);
        let (class, confidence) = (classes[label].clone(), probabilities[label]);
        Ok(Self { class, label, confidence, probabilities, novelty: None, unknown: false })
    }
}

/// What a classifier knows of a frame beyond its class.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Detail {
    /// The quantity that a [`Gauge`](crate::Gauge) has read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// Its prediction interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<(f64, f64)>,
    /// The left, top, width and height of the place that a [`Detector`](crate::Detector) finds most unusual.
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    pub region: Option<[usize; 4]>,
    /// Its map of the frame.
    #[serde(skip)]
    pub map: Option<FaultMap>,
}

/// Any model that names the class of an image.
pub trait Classifier: Send + Sync {
    /// The class names, in the order of [`Prediction::probabilities`].
    fn classes(&self) -> &[String];

    /// One prediction an image.
    fn classify(&self, images: &[Image]) -> Result<Vec<Prediction>>;

    /// The prediction for one frame of a [`Stream`](crate::stream::Stream), with whatever else its events should carry.
    fn examine(&self, frame: &Image) -> Result<(Prediction, Detail)> {
        Ok((crate::data::answer_one(|frame| self.classify(frame), frame)?, Detail::default()))
    }

    /// What gives each frame its past, if the classifier looks across frames: see [`augment::Lookback::for_intake`].
    fn lookback(&self) -> Option<augment::Lookback> {
        None
    }

    /// The shorter side beyond which frames are of no more use, for [`Image::open_reduced`].
    fn least_side(&self) -> usize {
        usize::MAX
    }

    /// How the view in one frame differs from the training images', where the classifier can tell. A passing shadow
    /// may set it off, so a [`Stream`](crate::stream::Stream) reports only what lasts.
    fn scene_change(&self, _frame: &Image) -> Result<Option<SceneChange>> {
        Ok(None)
    }

    /// A video's or a camera's frame at the bit depth of the training frames: see [`augment::Intake::match_depth`].
    fn match_depth(&self, frame: Image) -> Image {
        frame
    }
}

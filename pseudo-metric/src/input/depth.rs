use fewshot_core::augment::{Depth, Intake, Pixels, Result};
use fewshot_core::{Image, Transform};

/// Brings images to the bit depth of the classifier's camera, where one of the two has 8 bits and the other more.
pub(super) struct ToDepth {
    pub classifier: Intake,
    /// Fitted on the target images, if they are deep and the classifier is not.
    pub target: Option<Intake>,
}

impl Transform for ToDepth {
    fn apply(&self, image: &Image, seed: u64) -> Result<Image> {
        let Some(target) = self.target.as_ref().filter(|target| target.depth() == Some(image.depth())) else {
            return Ok(if image.depth() == Depth::Bits(8) { self.classifier.to_raw(image) } else { image.clone() });
        };
        let bytes = target.apply(image, seed)?.unit_samples().into_iter().map(|level| (255.0 * level).round() as u8);
        Image::new(image.width(), image.height(), image.channels(), Pixels::U8(bytes.collect()))
    }
}

use crate::{Dataset, Error, Image, Result, Transform};

/// Another data set's images through a transform, with their names, labels and groups. The transform gets the seed 0.
#[derive(Clone, Copy, Debug)]
pub struct Transformed<'a>(pub &'a dyn Dataset, pub &'a dyn Transform);

impl Dataset for Transformed<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn image(&self, index: usize) -> Result<Image> {
        self.1.apply(&self.0.image(index)?, 0).map_err(|cause| Error::from(cause).about(self.id(index)))
    }

    fn id(&self, index: usize) -> String {
        self.0.id(index)
    }

    fn short_id(&self, index: usize) -> String {
        self.0.short_id(index)
    }

    fn classes(&self) -> &[String] {
        self.0.classes()
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.0.label(index)
    }

    fn group(&self, index: usize) -> Option<usize> {
        self.0.group(index)
    }
}

use rayon::prelude::*;

use crate::{Dataset, Error, Image, Moment, Result, Transform};

/// Another data set's images through a transform, with their names, labels and groups. The transform gets the seed 0.
#[derive(Clone, Copy, Debug)]
pub struct Transformed<'a>(pub &'a dyn Dataset, pub &'a dyn Transform);

impl Dataset for Transformed<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn image(&self, index: usize) -> Result<Image> {
        self.reduced_images(&[index], usize::MAX).remove(0)
    }

    fn reduced_images(&self, indices: &[usize], _least_side: usize) -> Vec<Result<Image>> {
        let apply = |(image, &index): (Result<Image>, &usize)| {
            self.1.apply(&image?, 0).map_err(|cause| Error::from(cause).about(self.id(index)))
        };
        self.0.reduced_images(indices, usize::MAX).into_par_iter().zip(indices).map(apply).collect()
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

    fn value(&self, index: usize) -> Option<f64> {
        self.0.value(index)
    }

    fn quantity(&self) -> Option<&str> {
        self.0.quantity()
    }

    fn moment(&self, index: usize) -> Option<Moment> {
        self.0.moment(index)
    }

    fn group(&self, index: usize) -> Option<usize> {
        self.0.group(index)
    }
}

use std::sync::Arc;

use crate::{Image, Part, PartError, Reframe, Result};

/// Makes one image from another: an augmentation, a preprocessing step or a translator.
pub trait Transform: Send + Sync {
    /// The transformed image. The same image and seed always give the same result.
    fn apply(&self, image: &Image, seed: u64) -> Result<Image>;

    /// The saved form, which a loader in the [`Registry`](crate::Registry) restores.
    fn to_part(&self) -> Result<Part> {
        Err(PartError::NotSaveable(std::any::type_name::<Self>()).into())
    }

    /// What [`apply`](Self::apply) would do to an image of this size, if that is only to crop or resize it.
    /// A [`Pipeline`](crate::Pipeline) joins such steps, and never computes pixels that a later one drops.
    fn reframe(&self, _width: usize, _height: usize, _seed: u64) -> Result<Option<Reframe>> {
        Ok(None)
    }
}

impl<T: Transform + ?Sized> Transform for Arc<T> {
    fn apply(&self, image: &Image, seed: u64) -> Result<Image> {
        T::apply(self, image, seed)
    }

    fn to_part(&self) -> Result<Part> {
        T::to_part(self)
    }

    fn reframe(&self, width: usize, height: usize, seed: u64) -> Result<Option<Reframe>> {
        T::reframe(self, width, height, seed)
    }
}

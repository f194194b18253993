use crate::{Error, Image, Part, Result};

/// Makes one image from another: an augmentation, a preprocessing step or a translator.
pub trait Transform: Send + Sync {
    /// The transformed image. The same image and seed always give the same result.
    fn apply(&self, image: &Image, seed: u64) -> Result<Image>;

    /// The saved form, which a loader in the [`Registry`](crate::Registry) restores.
    fn to_part(&self) -> Result<Part> {
        Err(Error::NotSaveable(std::any::type_name::<Self>()))
    }
}

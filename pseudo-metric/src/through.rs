use fewshot_core::{Dataset, Image, Transform};

/// A set's images through a transform, without their labels or groups.
pub(crate) struct Through<'a>(pub &'a dyn Dataset, pub &'a dyn Transform);

impl Dataset for Through<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn image(&self, index: usize) -> fewshot_core::Result<Image> {
        self.1.apply(&self.0.image(index)?, 0).map_err(|cause| {
            fewshot_core::ModelError::Image { id: self.id(index), cause: Box::new(cause.into()) }.into()
        })
    }

    fn id(&self, index: usize) -> String {
        self.0.id(index)
    }

    fn short_id(&self, index: usize) -> String {
        self.0.short_id(index)
    }
}

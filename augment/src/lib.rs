//! Images as cameras save them, and seeded, composable transforms.

mod error;
mod image;
mod part;
mod transform;

pub use error::{Error, Result};
pub use image::{Image, Pixels};
pub use part::{Part, Registry, Values};
pub use transform::Transform;

use maud::{Markup, html};
use ndarray::ArrayView2;

use super::page::data_url;
use crate::augment::{Pixels, Region};
use crate::data::thumbnail;
use crate::model::glowing;
use crate::{Image, Result};

/// The side of a square picture on the page, in pixels.
const SIDE: usize = 128;

/// A small copy of an image with a caption.
#[derive(Clone, Debug)]
pub struct Picture {
    png: Vec<u8>,
    caption: String,
    width: usize,
}

impl Picture {
    /// Shows [`Image::unit_samples`], so pass a thermal frame through its intake first. A caption may have lines. Fails
    /// if the image cannot be encoded.
    pub fn new(image: &Image, caption: impl Into<String>) -> Result<Self> {
        Self::sized(image, SIDE, caption.into())
    }

    /// As [`new`](Self::new), at twice the size.
    pub(crate) fn large(image: &Image, caption: impl Into<String>) -> Result<Self> {
        Self::sized(image, 2 * SIDE, caption.into())
    }

    /// As [`new`](Self::new), large enough to judge a fine crack.
    pub(crate) fn huge(image: &Image, caption: impl Into<String>) -> Result<Self> {
        Self::sized(image, 3 * SIDE, caption.into())
    }

    fn sized(image: &Image, side: usize, caption: String) -> Result<Self> {
        let longer = longer_side(image, side);
        let width = (longer * image.width()).div_ceil(image.width().max(image.height()));
        Ok(Self { png: thumbnail(image, longer)?.to_png()?, caption, width })
    }

    /// The [large](Self::large) image in grey, glowing from red to yellow where `heat`, a grid over all of it, goes from 0
    /// to 1. Fails if the image cannot be encoded.
    pub(crate) fn with_heat(image: &Image, heat: ArrayView2<f32>, caption: impl Into<String>) -> Result<Self> {
        let image = thumbnail(image, longer_side(image, 2 * SIDE))?;
        let (width, height) = (image.width(), image.height());
        let pixels = glowing(&image, heat, Region::new(0, 0, width, height))?;
        Self::large(&Image::new(width, height, 3, Pixels::U8(pixels))?, caption)
    }

    pub(super) fn to_html(&self) -> Markup {
        html! {
            figure.picture {
                img src=(data_url("image/png", &self.png)) width=(self.width) alt=(self.caption);
                figcaption { (self.caption) }
            }
        }
    }
}

/// The longer side at which an image takes as much room as a square of this side, so that a strip stays wide enough to
/// read. It is at most twice that side.
fn longer_side(image: &Image, side: usize) -> usize {
    let stretch = image.width().max(image.height()) as f64 / image.width().min(image.height()) as f64;
    (side as f64 * stretch.sqrt().min(2.0)) as usize
}

use maud::{Markup, html};
use ndarray::ArrayView2;

use super::page::data_url;
use crate::augment::{Pixels, Resize};
use crate::data::thumbnail;
use crate::{Image, Result, Transform};

/// The longer side of a picture on the page, in pixels.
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

    fn sized(image: &Image, side: usize, caption: String) -> Result<Self> {
        let width = (side * image.width()).div_ceil(image.width().max(image.height()));
        Ok(Self { png: thumbnail(image, side)?.to_png()?, caption, width })
    }

    /// The image in grey, glowing from red to yellow where `heat`, a grid over all of it, goes from 0 to 1. Fails if
    /// the image cannot be encoded.
    pub(crate) fn with_heat(image: &Image, heat: ArrayView2<f32>, caption: impl Into<String>) -> Result<Self> {
        let image = thumbnail(image, SIDE)?;
        let heat = Image::new(heat.ncols(), heat.nrows(), 1, Pixels::F32(heat.iter().copied().collect()))?;
        let heat = Resize::new(image.width(), image.height()).bicubic().apply(&heat, 0)?.unit_samples();
        let glow = |(pixel, heat): (&[f32], f32)| {
            let (grey, heat) = (0.8 * pixel.iter().sum::<f32>() / pixel.len() as f32, heat.clamp(0.0, 1.0));
            [1.0, 0.9 * heat * heat, 0.0].map(|colour| grey + 0.7 * heat * (colour - grey))
        };
        let samples = image.unit_samples().chunks(image.channels()).zip(heat).flat_map(glow).collect();
        Self::new(&Image::new(image.width(), image.height(), 3, Pixels::F32(samples))?, caption)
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

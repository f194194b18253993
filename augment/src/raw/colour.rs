//! Makes RGB of the other ways in which cameras deliver colour.

use demosaic::{Algorithm, CfaPattern, demosaic_interleaved};
use yuv::{YuvBiPlanarImage, YuvConversionMode, YuvPackedImage, YuvRange, YuvStandardMatrix};

use crate::pixels::{Sample, with_samples};
use crate::{Error, Pixels, Result};

/// The colours of a Bayer sensor's top left 2×2 pixels, row by row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Mosaic {
    Rggb,
    Bggr,
    Grbg,
    Gbrg,
}

/// Interpolates each pixel's two missing colours, and keeps the type of sample.
pub(super) fn from_bayer(samples: &Pixels, width: usize, height: usize, mosaic: Mosaic) -> Result<Pixels> {
    fn like<S: Sample>(_like: &[S], values: Vec<f32>) -> Pixels {
        S::pixels(values.into_iter().map(S::nearest).collect())
    }
    let pattern = match mosaic {
        Mosaic::Rggb => CfaPattern::bayer_rggb(),
        Mosaic::Bggr => CfaPattern::bayer_bggr(),
        Mosaic::Grbg => CfaPattern::bayer_grbg(),
        Mosaic::Gbrg => CfaPattern::bayer_gbrg(),
    };
    let mut rgb = vec![0.0; 3 * samples.len()];
    demosaic_interleaved(&samples.values(), width, height, &pattern, Algorithm::Bilinear, &mut rgb).map_err(refused)?;
    Ok(with_samples!(samples, samples => like(samples, rgb)))
}

pub(super) fn from_yuyv(bytes: &[u8], width: usize, height: usize) -> Result<Pixels> {
    let mut rgb = vec![0; 3 * width * height];
    let (width, height) = (width as u32, height as u32);
    let frame = YuvPackedImage { yuy: bytes, yuy_stride: 2 * width, width, height };
    yuv::yuyv422_to_rgb(&frame, &mut rgb, 3 * width, YuvRange::Limited, YuvStandardMatrix::Bt601).map_err(refused)?;
    Ok(Pixels::U8(rgb))
}

pub(super) fn from_nv12(bytes: &[u8], width: usize, height: usize) -> Result<Pixels> {
    let (mut rgb, (y_plane, uv_plane)) = (vec![0; 3 * width * height], bytes.split_at(width * height));
    let (width, height) = (width as u32, height as u32);
    let frame = YuvBiPlanarImage { y_plane, y_stride: width, uv_plane, uv_stride: width, width, height };
    let (range, matrix) = (YuvRange::Limited, YuvStandardMatrix::Bt601);
    yuv::yuv_nv12_to_rgb(&frame, &mut rgb, 3 * width, range, matrix, YuvConversionMode::Balanced).map_err(refused)?;
    Ok(Pixels::U8(rgb))
}

fn refused(error: impl ToString) -> Error {
    Error::Setting { name: "raw frame", reason: error.to_string() }
}

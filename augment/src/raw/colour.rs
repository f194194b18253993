//! Makes RGB of the other ways in which cameras deliver colour.

use demosaic::{Algorithm, CfaPattern, demosaic_interleaved};

use super::Yuv;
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

pub(super) fn from_yuyv(bytes: &[u8]) -> Pixels {
    let pairs = bytes.as_chunks().0.iter().map(|&[left, blue, right, red]| pair_to_rgb([left, right], [blue, red]));
    Pixels::U8(Vec::from_iter(pairs).into_flattened().into_flattened())
}

pub(super) fn from_nv12(bytes: &[u8], width: usize, height: usize) -> Pixels {
    let ((lumas, chromas), mut pairs) = (bytes.split_at(width * height), Vec::with_capacity(width / 2 * height));
    for (y, lumas) in lumas.chunks(width).enumerate() {
        let row = lumas.as_chunks().0.iter().zip(chromas[y / 2 * width..].as_chunks().0);
        pairs.extend(row.map(|(&lumas, &chroma)| pair_to_rgb(lumas, chroma)));
    }
    Pixels::U8(pairs.into_flattened().into_flattened())
}

/// Two pixels that share their colour.
fn pair_to_rgb(lumas: [u8; 2], [blue, red]: [u8; 2]) -> [[u8; 3]; 2] {
    lumas.map(|luma| Yuv::BT601.to_rgb([luma, blue, red]))
}

fn refused(error: impl ToString) -> Error {
    Error::Setting { name: "raw frame", reason: error.to_string() }
}

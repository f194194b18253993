//! Makes RGB of a sensor's mosaic.

use demosaic::{Algorithm, CfaPattern, demosaic_interleaved};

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
    demosaic_interleaved(&samples.values(), width, height, &pattern, Algorithm::Bilinear, &mut rgb)
        .map_err(|error| Error::Setting { name: "raw frame", reason: error.to_string() })?;
    Ok(with_samples!(samples, samples => like(samples, rgb)))
}

//! Makes RGB of a sensor's mosaic.

use std::hint::select_unpredictable;

use crate::error::require;
use crate::{Pixels, Result, vectorised};

/// The colours of a Bayer sensor's top left 2×2 pixels, row by row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Mosaic {
    Rggb,
    Bggr,
    Grbg,
    Gbrg,
}

/// Gives each pixel the mean of its nearest neighbours in the two colours that it lacks, and keeps the type of sample.
pub(super) fn from_bayer(samples: &Pixels, width: usize, height: usize, mosaic: Mosaic) -> Result<Pixels> {
    require(width.min(height) >= 2, "raw frame", || format!("{width}×{height} pixels do not hold every colour"))?;
    Ok(match samples {
        Pixels::U8(samples) => Pixels::U8(interpolate(samples, width, mosaic, |a, b, c, d| {
            ((u16::from(a) + u16::from(b) + u16::from(c) + u16::from(d) + 2) / 4) as u8
        })),
        Pixels::U16(samples) => Pixels::U16(interpolate(samples, width, mosaic, |a, b, c, d| {
            ((u32::from(a) + u32::from(b) + u32::from(c) + u32::from(d) + 2) / 4) as u16
        })),
        Pixels::F32(samples) => {
            Pixels::F32(interpolate(samples, width, mosaic, |a, b, c, d| ((a + b) + (c + d)) / 4.0))
        }
    })
}

fn interpolate<S: Copy + Default>(
    samples: &[S],
    width: usize,
    mosaic: Mosaic,
    mean: impl Fn(S, S, S, S) -> S,
) -> Vec<S> {
    let (height, mut rgb) = (samples.len() / width, Vec::with_capacity(samples.len()));
    // Mirroring about the edge pixels keeps the pattern of colours.
    let padded = |y: usize| {
        let row = &samples[y * width..][..width];
        [&row[1..2], row, &row[width - 2..width - 1]].concat()
    };
    let greens = Vec::from_iter((0..=width).map(|x| (x % 2 == 0) == matches!(mosaic, Mosaic::Grbg | Mosaic::Gbrg)));
    // A row's own colour besides green, its green, and the colour of the rows around it.
    let mut planes = [0, 1, 2].map(|_| vec![S::default(); width]);
    let mut rows = [padded(1), padded(0), Vec::new()];
    for y in 0..height {
        rows[2] = padded(if y + 1 < height { y + 1 } else { y - 1 });
        rgb.resize((y + 1) * width, [S::default(); 3]);
        let has_red = (y % 2 == 0) == matches!(mosaic, Mosaic::Rggb | Mosaic::Grbg);
        // Each neighbour as a row of its own, so that the loop is all vector code.
        let [[a, up, b], [left, here, right], [c, down, d]] =
            rows.each_ref().map(|row| [0, 1, 2].map(|x| &row[x..][..width]));
        let (pixels, greens, mean) = (&mut rgb[y * width..][..width], &greens[y % 2..][..width], &mean);
        let [near, green, far] = planes.each_mut().map(|plane| &mut plane[..width]);
        vectorised(
            #[inline(always)]
            move || {
                for x in 0..width {
                    let across = mean(left[x], right[x], left[x], right[x]);
                    near[x] = select_unpredictable(greens[x], across, here[x]);
                }
                for x in 0..width {
                    let cross = mean(left[x], right[x], up[x], down[x]);
                    green[x] = select_unpredictable(greens[x], here[x], cross);
                }
                for x in 0..width {
                    let (along, corners) = (mean(up[x], down[x], up[x], down[x]), mean(a[x], b[x], c[x], d[x]));
                    far[x] = select_unpredictable(greens[x], along, corners);
                }
                let (red, blue) = if has_red { (near, far) } else { (far, near) };
                for (((pixel, red), green), blue) in pixels.iter_mut().zip(red).zip(green).zip(blue) {
                    *pixel = [*red, *green, *blue];
                }
            },
        );
        rows.rotate_left(1);
    }
    rgb.into_flattened()
}
